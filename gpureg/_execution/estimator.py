"""Validate the keywords that modify the least-squares estimator of a moving fit."""

from math import inf
from numbers import Real

from gpureg._execution.request import RobustCovariance, StatisticsRequest
from gpureg._inference.student import DERIVED_STATISTICS
from gpureg._lib.validation import to_nearest_float, validate_integer
from gpureg._math.statistics import ERROR_STATISTICS
from gpureg._types.decay import Decay
from gpureg._types.time_window import is_time_window
from gpureg._types.windows import Expanding, Weights

MOVING_COVARIANCES = ("classic", "HC0", "HC1", "HAC")
MAX_LAGS = 2**60  # Larger values are clamped, so that they convert to a float.
_UNBIASED_STATISTICS = {"resid_std", *ERROR_STATISTICS, *DERIVED_STATISTICS}


def add_ridge(request: StatisticsRequest, ridge: object) -> StatisticsRequest:
    """Validate `ridge`, and return `request` with that penalty."""
    if isinstance(ridge, bool) or not isinstance(ridge, Real):
        raise TypeError(f"ridge={ridge!r} is not a number; pass one that is at least 0")
    if not 0 <= (penalty := to_nearest_float(ridge)) < inf:
        raise ValueError(f"ridge={ridge!r} is out of range; pass a finite number of at least 0")
    rejected = [name for name in request.stats if name in _UNBIASED_STATISTICS]
    if penalty and rejected:
        raise ValueError(
            f"stats has {rejected[0]!r}, which assumes unbiased slopes, but ridge={ridge!r} "
            "shrinks them; omit either"
        )
    return request._replace(ridge=penalty)


def add_covariance(
    request: StatisticsRequest, cov: object, lags: object, win: object, method: object
) -> StatisticsRequest:
    """Validate `cov` and `lags` against the other arguments, and return `request` with them."""
    if not isinstance(cov, str) or cov not in MOVING_COVARIANCES:
        choices = ", ".join(map(repr, MOVING_COVARIANCES))
        raise ValueError(f"cov={cov!r} is not available for moving fits; use one of {choices}")
    if lags is not None and cov != "HAC":
        raise ValueError(f"lags={lags!r} has no effect with cov={cov!r}; pass cov='HAC'")
    if cov == "classic":
        return request
    if method != "ols" or request.ridge:
        other = f"ridge={request.ridge!r}" if request.ridge else f"method={method!r}"
        raise ValueError(f"cov={cov!r} is for standard errors, which {other} lacks; omit either")
    if isinstance(win, Weights | Decay | Expanding) or is_time_window(win):
        raise TypeError(
            f"cov={cov!r} needs equally weighted windows of a fixed length, but win={win!r}; "
            "pass an int as win, or omit cov"
        )
    lag_count = None if cov == "HAC" else 0
    if lags is not None:
        lag_count = min(validate_integer("lags", lags, minimum=0), MAX_LAGS)
    return request._replace(covariance=RobustCovariance(cov, lag_count))
