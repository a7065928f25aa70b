"""The public signatures of full-sample regression."""

from typing import Any, SupportsIndex, get_args

from gpureg._lib.validation import validate_bool, validate_integer
from gpureg._ols.dispatch import dispatch_ols
from gpureg._ols.interface import OLS
from gpureg._ols.residualize import dispatch_residualize
from gpureg._ols.specification import Covariance
from gpureg._types.arguments import Axis, Engine, Input

_COVARIANCES = get_args(Covariance.__value__)


def ols(
    y: Input,
    x: object,
    *,
    weights: Input | str | None = None,
    absorb: object = None,
    fit_intercept: bool = True,
    cov: Covariance = "classic",
    lags: SupportsIndex | None = None,
    clusters: object = None,
    axis: Axis = None,
    by: object = None,
    time: object = None,
    calendar: object = None,
    engine: Engine = None,
) -> OLS:
    """Fit each series in `y` by least squares, over all of its observations.

    Parameters
    ----------
    y
        One series or many, as an array, a tensor or a table. NaN, ±inf and masked values are
        missing, in `x` too, and drop their observation.
    x
        The regressors: one series for all, an array that broadcasts to `y`, or a tuple or dict of
        those. `()` fits the intercept alone. Slopes on datetimes are per day.
    weights
        The inverse variance of each observation, up to a factor, in either shape of a regressor.
        An observation whose weight is 0 or missing is dropped.
    absorb
        Each observation's category, in either shape of a regressor, or a list of several such
        columns. The fit is that with a dummy for each category. A missing label drops its
        observation.
    fit_intercept
        If false, the fit passes through the origin, and R² is uncentred.
    cov
        The estimator of the coefficients' covariance: "classic"; "HC0" to "HC3", which allow
        heteroskedasticity; Newey and West's "HAC", which also allows autocorrelation; or "cluster",
        which allows any correlation within each of `clusters`.
    lags
        For "HAC", the largest lag with a nonzero weight. The default is 4 (n / 100)^(2/9), rounded
        down, for a series of n observations.
    clusters
        For "cluster", each observation's cluster, in the forms of one column of `absorb`.
    axis
        The axis of the observations. The default is the last axis of an array, or the rows of a
        table. Pass the stocks' axis to fit each day's cross-section.
    by, time
        For a long table, the group and the date of each row. There is one fit for each group,
        sorted by label. The order in `time` affects only "HAC" and `durbin_watson`.
    calendar
        The dates that count as positions in time, as in `slope`. It too affects only "HAC" and
        `durbin_watson`.
    engine
        "cpu" or "cuda" for one fused pass, or "array" for QR. The default is the fastest for `y`.

    Returns
    -------
    OLS
        The fits, whose statistics come in the container of `y`. A series without a fit has NaN
        statistics, and a `reason`.

    Raises
    ------
    ValueError
        If an option is invalid, `x` or `weights` does not match the shape of `y`, a weight is
        negative, or `y` has fewer values along `axis` than there are coefficients.
    TypeError
        If an input is not real, or `y` is a lazy query, a Dataset or a traced tensor.
    RuntimeError
        If the iteration that absorbs several columns does not converge.
    EngineUnavailableError
        If `engine` cannot run on this machine.

    Examples
    --------
    >>> fit = ols([[1, 3, 5, 8], [4, 3, None, 1]], [0, 1, 2, 3])
    >>> fit.slope.round(2), fit.nobs
    (array([ 2.3, -1. ]), array([4., 3.]))
    """
    if not isinstance(cov, str) or cov not in _COVARIANCES:
        choices = ", ".join(map(repr, _COVARIANCES))
        raise ValueError(f"cov={cov!r} is unknown; use one of {choices}")
    if lags is not None and cov != "HAC":
        raise ValueError(f"lags={lags!r} has no effect with cov={cov!r}; pass cov='HAC'")
    if cov == "cluster" and clusters is None:
        raise ValueError("cov='cluster' needs each observation's cluster; pass clusters=")
    if clusters is not None and cov != "cluster":
        raise ValueError(f"clusters has no effect with cov={cov!r}; pass cov='cluster'")
    return dispatch_ols(
        y,
        x,
        weights=weights,
        absorb=absorb,
        clusters=clusters,
        lags=None if lags is None else validate_integer("lags", lags, minimum=0),
        fit_intercept=validate_bool("fit_intercept", fit_intercept),
        cov=cov,
        axis=axis,
        by=by,
        time=time,
        calendar=calendar,
        engine=engine,
    )


def residualize(
    y: Input,
    x: object = (),
    *,
    absorb: object = None,
    weights: Input | str | None = None,
    fit_intercept: bool = True,
    axis: Axis = None,
    by: object = None,
    engine: Engine = None,
) -> Any:
    """Return the residuals of `ols`, without keeping the fits.

    Series of `y` that share their regressors and their missing values share one factorization.

    Parameters
    ----------
    y
        One series or many, as in `ols`. It may also be a polars expression for one or more
        columns, a LazyFrame, or a pandas expression.
    x
        The regressors, as in `ols`. The default is none, which subtracts the mean.
    absorb
        Each observation's category, or a list of several such columns, as in `ols`.
    weights
        The inverse variance of each observation. An observation whose weight is 0 or missing does
        not affect the fit, but has a residual. The residuals are not multiplied by the weights.
    fit_intercept
        If false, the fit passes through the origin, unless `absorb` is given.
    axis
        The axis of the observations. Pass the stocks' axis for each day's cross-section.
    by
        For a long table, the group of each row, such as its date. There is one fit for each group.
    engine
        "cpu", "cuda" or "array", as in `ols`.

    Returns
    -------
    array, table or expression
        The residuals, in the shape and the container of `y`. They are missing where `y`, a
        regressor or a label is, and in a series without a fit.

    Raises
    ------
    ValueError
        If an option is invalid, an argument does not match the shape of `y`, a weight is negative,
        or `y` has fewer values along `axis` than there are coefficients.
    TypeError
        If an input is not real, or `y` is a Dataset or a traced tensor.
    RuntimeError
        If the iteration that absorbs several columns does not converge.
    EngineUnavailableError
        If `engine` cannot run on this machine.

    Examples
    --------
    >>> residualize([1, 3, 10, 20], absorb=["bank", "bank", "oil", "oil"])
    array([-1.,  1., -5.,  5.])
    """
    has_intercept = validate_bool("fit_intercept", fit_intercept)
    return dispatch_residualize(
        y, x, absorb, weights, by, fit_intercept=has_intercept, axis=axis, engine=engine
    )
