"""The statistics that a public function requests for each window."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple, Self

from gpureg._inference.student import DERIVED_STATISTICS
from gpureg._lib.typing import Array
from gpureg._lib.validation import validate_bool, validate_choices, validate_fraction
from gpureg._math.statistics import STATISTICS, get_statistic


class RobustCovariance(NamedTuple):
    """The validated arguments `cov` and `lags` of `regress`, unless `cov` is "classic"."""

    name: str
    lags: int | None  # None is the default for each window's number of observations.


class StatisticsRequest(NamedTuple):
    """The validated statistics and model of a call, independent of its window and its arrays."""

    stats: tuple[str, ...]
    degree: int = 1  # Of the polynomial in time. It applies only if there is no regressor.
    fit_intercept: bool = True
    min_r2: float = 0
    confidence_level: float | None = None  # None unless a statistic needs Student's t.
    has_sample_weights: bool = False  # Whether the last regressor holds observation weights.
    is_pairwise: bool = False  # Whether each regressor is fitted to y apart from the others.
    # These two are passed on to `Model`, which documents them.
    squares_residuals: bool = False
    has_explicit_time: bool = False
    ridge: float = 0  # The penalty on Σ slope².
    covariance: RobustCovariance | None = None

    @property
    def is_stacked(self) -> bool:
        """Whether the outputs form one result, along a new last axis."""
        return self.stats == ("coefficients",)

    def select_statistic(self, name: str) -> Self:
        """Return this request for the statistic `name` alone."""
        confidence_level = self.confidence_level if name in DERIVED_STATISTICS else None
        degree = 0 if is_univariate(name) else self.degree
        return self._replace(stats=(name,), degree=degree, confidence_level=confidence_level)


def create_regression_request(
    stats: object, fit_intercept: object, level: object
) -> StatisticsRequest:
    """Validate these arguments of `regress` or `Stream`, and return their request."""
    try:
        if type(stats) in (tuple, str):  # Other iterables may be mutated or exhausted.
            return _create_cached_request(stats, fit_intercept, level)
    except TypeError:  # An argument is unhashable or invalid. The uncached call tells which.
        pass
    return _create_request(stats, fit_intercept, level)


def _create_request(stats: object, fit_intercept: object, level: object) -> StatisticsRequest:
    names = validate_choices("stats", stats, [*STATISTICS, *DERIVED_STATISTICS])
    has_intercept = validate_bool("fit_intercept", fit_intercept)
    confidence_level = validate_fraction("level", level)
    if not has_intercept and (undefined := {"intercept_stderr", "intercept_tstat"} & set(names)):
        raise ValueError(f"stats has {min(undefined)!r}, but fit_intercept=False; omit either")
    return StatisticsRequest(
        names,
        degree=0 if all(map(is_univariate, names)) else 1,
        fit_intercept=has_intercept,
        confidence_level=confidence_level if DERIVED_STATISTICS.keys() & names else None,
    )


_create_cached_request = lru_cache(256, typed=True)(_create_request)


@cache
def is_per_regressor(name: str) -> bool:
    """Return whether the statistic `name` has one output for each regressor."""
    return name in DERIVED_STATISTICS or get_statistic(name).is_per_regressor


def is_univariate(name: str) -> bool:
    """Return whether the statistic `name` reads y alone."""
    return name in STATISTICS and STATISTICS[name].is_univariate


def count_outputs(stats: Sequence[str], slope_count: int) -> int:
    """Return the total number of outputs of `stats`."""
    return sum(slope_count if is_per_regressor(name) else 1 for name in stats)


def group_outputs(
    outputs: Array | Sequence[Array], stats: Sequence[str], slope_count: int
) -> dict[str, list[Array]]:
    """Return the `outputs` of each statistic, given that they are in the order of `stats`."""
    outputs_by_name, start = {}, 0
    for name in stats:
        stop = start + (slope_count if is_per_regressor(name) else 1)
        # Indexing a CuPy array is faster than iterating over it.
        outputs_by_name[name] = [outputs[index] for index in range(start, stop)]
        start = stop
    return outputs_by_name
