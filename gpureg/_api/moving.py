"""The moving statistics: their signatures and docstrings.

Each function builds a `StatisticsRequest` and its `MovingOptions`, and calls `dispatch_moving`. Its
overloads give type checkers the result's type for each kind of input.
"""

__lazy_modules__ = ["gpureg._containers.regression"]

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Literal, SupportsIndex, TypedDict, Unpack, overload

import numpy as np

from gpureg._api.dispatch import dispatch_moving
from gpureg._api.docstrings import fill_docstring
from gpureg._containers.regression import Regression
from gpureg._execution.estimator import add_covariance, add_ridge
from gpureg._execution.options import MovingOptions
from gpureg._execution.request import (
    StatisticsRequest,
    create_regression_request,
    group_outputs,
    is_per_regressor,
)
from gpureg._execution.robust_method import parse_method
from gpureg._lib.validation import validate_bool, validate_fraction, validate_integer
from gpureg._types.arguments import (
    Axis,
    Container,
    Engine,
    FloatArray,
    Input,
    Method,
    NumPyInput,
    SupportsShape,
    Window,
)
from gpureg._types.windows import Expanding
from gpureg._types.x_structure import count_slopes, pack_like_x

_SLOPE = StatisticsRequest(("slope",))
_RISE_OVER_RUN = StatisticsRequest(("rise_over_run",))


class Default(Enum):
    """A default value that depends on the other arguments."""

    STATS = "slope, intercept and, for least squares, r2"


class MovingKeywords(TypedDict, total=False):
    """The keywords of every moving function, for its overloads."""

    axis: Axis
    min_periods: SupportsIndex | None
    pad: bool
    by: object
    time: object
    calendar: object
    engine: Engine


class OutKeywords(MovingKeywords, total=False):
    """The keywords of a moving function that takes `out`."""

    out: SupportsShape | None


class PolyfitKeywords(MovingKeywords, total=False):
    """The keywords of `polyfit`."""

    weights: object


class MomentKeywords(OutKeywords, total=False):
    """The keywords of a moment, except for `x`."""

    weights: object


class SlopeKeywords(MomentKeywords, total=False):
    """The keywords of `slope`, except for `x`."""

    min_r2: float | None
    method: Method
    keep: float | None
    fit_intercept: bool
    ridge: float | None


@overload
def slope[Key](
    y: NumPyInput, win: Window, *, x: Mapping[Key, object], **keywords: Unpack[SlopeKeywords]
) -> dict[Key, FloatArray]: ...
@overload
def slope(
    y: NumPyInput, win: Window, *, x: tuple[object, ...], **keywords: Unpack[SlopeKeywords]
) -> tuple[FloatArray, ...]: ...
@overload
def slope(
    y: NumPyInput,
    win: Window,
    *,
    x: np.ndarray[Any, Any] | list[Any] | None = None,
    **keywords: Unpack[SlopeKeywords],
) -> FloatArray: ...
@overload
def slope[Y: Container](
    y: Y, win: Window, *, x: None = None, **keywords: Unpack[SlopeKeywords]
) -> Y: ...
@overload
def slope(y: Input, win: Window, *, x: object, **keywords: Unpack[SlopeKeywords]) -> Any: ...
@fill_docstring
def slope(
    y: Input,
    win: Window,
    *,
    x: object = None,
    weights: object = None,
    min_r2: float | None = None,
    method: Method = "ols",
    keep: float | None = None,
    fit_intercept: bool = True,
    ridge: float | None = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return the regression slope of each window, per position or per unit of `x`.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(x)s
    %(weights)s
    min_r2 : float, optional
        The slope is NaN where R² is below this, or is undefined as in a constant window.
    %(method)s
    %(ridge)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The slope, or a tuple or dict of slopes if `x` has several regressors.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> slope([1, 3, 5, 4, 3], 3)
    array([ 2. ,  0.5, -1. ])
    >>> slope([2, 6, 4, 10], 3, x=[1, 3, 2, 5])
    array([2., 2.])
    """
    request = _SLOPE
    if min_r2 is not None:
        threshold = validate_fraction("min_r2", min_r2, inclusive=True)
        request = StatisticsRequest(("slope_above_min_r2",), min_r2=threshold)
    if fit_intercept is not True:
        request = request._replace(fit_intercept=validate_bool("fit_intercept", fit_intercept))
    if ridge is not None:
        request = add_ridge(request, ridge)
    robust_method = None if method == "ols" and keep is None else parse_method(method, keep)
    options = MovingOptions(request, win, axis, min_periods, pad, engine, robust_method)
    x, slopes = dispatch_moving(
        options, y, x, weights=weights, by=by, time=time, calendar=calendar, out=out
    )
    return slopes[0] if x is None else pack_like_x(x, slopes)


@fill_docstring
def regress(
    y: Input,
    win: Window,
    *,
    x: object = None,
    weights: object = None,
    stats: str | Iterable[str] | Default = Default.STATS,
    fit_intercept: bool = True,
    method: Method = "ols",
    keep: float | None = None,
    ridge: float | None = None,
    cov: Literal["classic", "HC0", "HC1", "HAC"] = "classic",
    lags: SupportsIndex | None = None,
    level: float = 0.95,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    engine: Engine = None,
) -> Regression:
    """Return several statistics of each window's regression, computed in one pass.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(x)s
    %(weights)s
    stats : str or iterable of str, optional
        Any of `slope`, `intercept`, `fitted` and `resid` (both at the window's last position),
        `forecast` (one position later), `r2`, `corr`, `resid_std`, `stderr`, `tstat`, `pvalue`,
        `ci_low` and `ci_high` (these five describe the slope), `intercept_stderr`,
        `intercept_tstat`, `nobs` and `cov`; and `mean`, `sum`, `var`, `std`, `zscore`, `skew` and
        `kurt`, which read y alone. The default is `slope`, `intercept` and, for least squares,
        `r2`. Classic errors and p-values assume independent noise, so on prices they are scores
        and not tests.
    %(method)s
    %(ridge)s
    cov : {"classic", "HC0", "HC1", "HAC"}, default "classic"
        The estimator of the standard errors, as in `ols`. "HC0" and "HC1" allow for unequal
        variances, and "HAC" (Newey-West) also for autocorrelation. They take an int `win`.
    lags : int, optional
        For "HAC", the last lag. The default is ⌊4 (n / 100)^(2/9)⌋ for a window of n observations.
    level : float, default 0.95
        The confidence level of `ci_low` and `ci_high`.
    %(axis)s
    %(window_options)s
    %(labels)s
    %(engine)s

    Returns
    -------
    Regression
        One attribute for each of `stats`. If `x` has several regressors, `slope`, `cov`, `corr` and
        the five statistics of the slope are tuples or dicts. Each is like a result of `slope`.

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> fit = regress([1, 3, 5, 4], 3, stats=("slope", "r2"))
    >>> fit.slope, fit.r2
    (array([2. , 0.5]), array([1.  , 0.25]))
    """
    robust_method = parse_method(method, keep)
    if stats is Default.STATS:
        stats = ("slope", "intercept") if robust_method else ("slope", "intercept", "r2")
    request = create_regression_request(stats, fit_intercept, level)
    if ridge is not None:
        request = add_ridge(request, ridge)
    if not isinstance(cov, str) or cov != "classic" or lags is not None:
        request = add_covariance(request, cov, lags, win, method)
    if x is not None and "forecast" in request.stats:
        raise ValueError("stats has 'forecast', but the next x is unknown; use intercept and slope")
    options = MovingOptions(request, win, axis, min_periods, pad, engine, robust_method)
    x_structure, results = dispatch_moving(
        options, y, x, weights=weights, by=by, time=time, calendar=calendar
    )
    results_by_name = group_outputs(results, request.stats, count_slopes(x_structure))
    return Regression(
        (axis, by, time),
        x,
        **{
            name: pack_like_x(x_structure, values) if is_per_regressor(name) else values[0]
            for name, values in results_by_name.items()
        },
    )


@overload
def polyfit(
    y: NumPyInput, win: Window, deg: SupportsIndex, **keywords: Unpack[PolyfitKeywords]
) -> FloatArray: ...
@overload
def polyfit(
    y: Container, win: Window, deg: SupportsIndex, **keywords: Unpack[PolyfitKeywords]
) -> Any: ...
@fill_docstring
def polyfit(
    y: Input,
    win: Window,
    deg: SupportsIndex,
    *,
    weights: object = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    engine: Engine = None,
) -> Any:
    """Return the coefficients of each window's least-squares polynomial in time.

    Parameters
    ----------
    %(y)s
    %(win)s
    deg : int
        The degree, which must be below the window's length. Time is 0 at a window's first position.
    %(weights)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(engine)s

    Returns
    -------
    array or table
        The coefficients along a new last axis, lowest power first.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> polyfit([1, 2, 5, 10], 3, 2).round(12) + 0
    array([[1., 0., 1.],
           [2., 2., 1.]])
    """
    request = StatisticsRequest(("coefficients",), degree=validate_integer("deg", deg, minimum=0))
    options = MovingOptions(request, win, axis, min_periods, pad, engine)
    return dispatch_moving(options, y, weights=weights, by=by, time=time, calendar=calendar)[1][0]


@overload
def rise_over_run(
    y: NumPyInput, win: SupportsIndex | Expanding, **keywords: Unpack[OutKeywords]
) -> FloatArray: ...
@overload
def rise_over_run[Y: Container](
    y: Y, win: SupportsIndex | Expanding, **keywords: Unpack[OutKeywords]
) -> Y: ...
@fill_docstring
def rise_over_run(
    y: Input,
    win: SupportsIndex | Expanding,
    *,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return `(last - first) / (win - 1)` for each window.

    Parameters
    ----------
    %(y)s
    win : int or Expanding
        The window. An int is its number of positions, at least 2.
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The slope of the line through the window's first and last observations. They are its two
        ends, unless `min_periods` allows those to be missing.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> rise_over_run([1, 3, 5, 4, 3], 3)
    array([ 2. ,  0.5, -1. ])
    """
    options = MovingOptions(_RISE_OVER_RUN, win, axis, min_periods, pad, engine)
    return dispatch_moving(options, y, by=by, time=time, calendar=calendar, out=out)[1][0]
