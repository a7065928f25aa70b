"""The moving moments: their signatures and docstrings. `sum` hides the builtin in this module."""

from collections.abc import Mapping
from typing import Any, SupportsIndex, Unpack, overload

import numpy as np

from gpureg._api.dispatch import dispatch_moving
from gpureg._api.docstrings import fill_docstring
from gpureg._api.moving import MomentKeywords
from gpureg._execution.options import MovingOptions
from gpureg._execution.request import StatisticsRequest
from gpureg._types.arguments import (
    Axis,
    Container,
    Engine,
    FloatArray,
    Input,
    NumPyInput,
    SupportsShape,
    Window,
)
from gpureg._types.x_structure import pack_like_x

_REQUESTS = {
    name: StatisticsRequest((name,), degree=0)
    for name in ("mean", "sum", "var", "std", "zscore", "skew", "kurt")
} | {name: StatisticsRequest((name,), is_pairwise=True) for name in ("cov", "corr")}


@overload
def mean(y: NumPyInput, win: Window, **keywords: Unpack[MomentKeywords]) -> FloatArray: ...
@overload
def mean[Y: Container](y: Y, win: Window, **keywords: Unpack[MomentKeywords]) -> Y: ...
@fill_docstring
def mean(
    y: Input,
    win: Window,
    *,
    weights: object = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return the mean of the observations in each window. With a `Decay`, this is the EWMA.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(weights)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The mean, weighted by the window's weights and by `weights`.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> mean([1, 3, 5, 4, 3], 2)
    array([2. , 4. , 4.5, 3.5])
    >>> mean([10, 13, 12], 2, weights=[2, 1, 3])
    array([11.  , 12.25])
    """
    options = MovingOptions(_REQUESTS["mean"], win, axis, min_periods, pad, engine)
    return dispatch_moving(
        options, y, weights=weights, by=by, time=time, calendar=calendar, out=out
    )[1][0]


@overload
def sum(y: NumPyInput, win: Window, **keywords: Unpack[MomentKeywords]) -> FloatArray: ...
@overload
def sum[Y: Container](y: Y, win: Window, **keywords: Unpack[MomentKeywords]) -> Y: ...
@fill_docstring
def sum(
    y: Input,
    win: Window,
    *,
    weights: object = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return the sum of the observations in each window.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(weights)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The sum, Σwy with weights. A `Decay` gives the window's last position a weight of 1.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> sum([1, 3, 5, 4, 3], 2)
    array([4., 8., 9., 7.])
    """
    options = MovingOptions(_REQUESTS["sum"], win, axis, min_periods, pad, engine)
    return dispatch_moving(
        options, y, weights=weights, by=by, time=time, calendar=calendar, out=out
    )[1][0]


@overload
def var(y: NumPyInput, win: Window, **keywords: Unpack[MomentKeywords]) -> FloatArray: ...
@overload
def var[Y: Container](y: Y, win: Window, **keywords: Unpack[MomentKeywords]) -> Y: ...
@fill_docstring
def var(
    y: Input,
    win: Window,
    *,
    weights: object = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return the sample variance of the observations in each window.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(weights)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The variance. It divides by n - 1, or with weights by Σw - Σw² / Σw.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> var([1, 3, 5, 5, 5], 3).round(3)
    array([4.   , 1.333, 0.   ])
    """
    options = MovingOptions(_REQUESTS["var"], win, axis, min_periods, pad, engine)
    return dispatch_moving(
        options, y, weights=weights, by=by, time=time, calendar=calendar, out=out
    )[1][0]


@overload
def std(y: NumPyInput, win: Window, **keywords: Unpack[MomentKeywords]) -> FloatArray: ...
@overload
def std[Y: Container](y: Y, win: Window, **keywords: Unpack[MomentKeywords]) -> Y: ...
@fill_docstring
def std(
    y: Input,
    win: Window,
    *,
    weights: object = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return the sample standard deviation of the observations in each window.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(weights)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The standard deviation. The variance divides by n - 1, or with weights by Σw - Σw² / Σw.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> std([1, 3, 5, 5, 5], 3).round(3)
    array([2.   , 1.155, 0.   ])
    """
    options = MovingOptions(_REQUESTS["std"], win, axis, min_periods, pad, engine)
    return dispatch_moving(
        options, y, weights=weights, by=by, time=time, calendar=calendar, out=out
    )[1][0]


@overload
def zscore(y: NumPyInput, win: Window, **keywords: Unpack[MomentKeywords]) -> FloatArray: ...
@overload
def zscore[Y: Container](y: Y, win: Window, **keywords: Unpack[MomentKeywords]) -> Y: ...
@fill_docstring
def zscore(
    y: Input,
    win: Window,
    *,
    weights: object = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return `(last - mean) / std` for each window.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(weights)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The z-score. It is NaN if the window is constant or its last value is missing.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> zscore([1, 3, 5, 5, 5], 3).round(3)
    array([1.   , 0.577,   nan])
    """
    options = MovingOptions(_REQUESTS["zscore"], win, axis, min_periods, pad, engine)
    return dispatch_moving(
        options, y, weights=weights, by=by, time=time, calendar=calendar, out=out
    )[1][0]


@overload
def skew(y: NumPyInput, win: Window, **keywords: Unpack[MomentKeywords]) -> FloatArray: ...
@overload
def skew[Y: Container](y: Y, win: Window, **keywords: Unpack[MomentKeywords]) -> Y: ...
@fill_docstring
def skew(
    y: Input,
    win: Window,
    *,
    weights: object = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return the bias-corrected skewness of the observations in each window.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(weights)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The skewness, as pandas defines it. It is NaN if the window is constant.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> skew([1, 2, 3, 7, 7], 4).round(3)
    array([ 1.443, -0.124])
    """
    options = MovingOptions(_REQUESTS["skew"], win, axis, min_periods, pad, engine)
    return dispatch_moving(
        options, y, weights=weights, by=by, time=time, calendar=calendar, out=out
    )[1][0]


@overload
def kurt(y: NumPyInput, win: Window, **keywords: Unpack[MomentKeywords]) -> FloatArray: ...
@overload
def kurt[Y: Container](y: Y, win: Window, **keywords: Unpack[MomentKeywords]) -> Y: ...
@fill_docstring
def kurt(
    y: Input,
    win: Window,
    *,
    weights: object = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return the bias-corrected excess kurtosis of the observations in each window.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(weights)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The kurtosis, as pandas defines it. It is NaN if the window is constant.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> kurt([1, 2, 3, 4, 4], 4).round(3)
    array([-1.2  , -1.289])
    """
    options = MovingOptions(_REQUESTS["kurt"], win, axis, min_periods, pad, engine)
    return dispatch_moving(
        options, y, weights=weights, by=by, time=time, calendar=calendar, out=out
    )[1][0]


@overload
def cov[Key](
    y: NumPyInput, win: Window, *, x: Mapping[Key, object], **keywords: Unpack[MomentKeywords]
) -> dict[Key, FloatArray]: ...
@overload
def cov(
    y: NumPyInput, win: Window, *, x: tuple[object, ...], **keywords: Unpack[MomentKeywords]
) -> tuple[FloatArray, ...]: ...
@overload
def cov(
    y: NumPyInput,
    win: Window,
    *,
    x: np.ndarray[Any, Any] | list[Any],
    **keywords: Unpack[MomentKeywords],
) -> FloatArray: ...
@overload
def cov(y: Input, win: Window, *, x: object, **keywords: Unpack[MomentKeywords]) -> Any: ...
@fill_docstring
def cov(
    y: Input,
    win: Window,
    *,
    x: object,
    weights: object = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return the sample covariance of `y` and `x` in each window.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(paired_x)s
    %(weights)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The covariance, or a tuple or dict of them. It is 0 if either series is constant.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> cov([1, 3, 5, 5, 5], 3, x=[1, 2, 3, 1, 2])
    array([2., 0., 0.])
    """
    options = MovingOptions(_REQUESTS["cov"], win, axis, min_periods, pad, engine)
    return _compute_pairwise(
        options, y, x, weights=weights, by=by, time=time, calendar=calendar, out=out
    )


@overload
def corr[Key](
    y: NumPyInput, win: Window, *, x: Mapping[Key, object], **keywords: Unpack[MomentKeywords]
) -> dict[Key, FloatArray]: ...
@overload
def corr(
    y: NumPyInput, win: Window, *, x: tuple[object, ...], **keywords: Unpack[MomentKeywords]
) -> tuple[FloatArray, ...]: ...
@overload
def corr(
    y: NumPyInput,
    win: Window,
    *,
    x: np.ndarray[Any, Any] | list[Any],
    **keywords: Unpack[MomentKeywords],
) -> FloatArray: ...
@overload
def corr(y: Input, win: Window, *, x: object, **keywords: Unpack[MomentKeywords]) -> Any: ...
@fill_docstring
def corr(
    y: Input,
    win: Window,
    *,
    x: object,
    weights: object = None,
    axis: Axis = None,
    min_periods: SupportsIndex | None = None,
    pad: bool = False,
    by: object = None,
    time: object = None,
    calendar: object = None,
    out: SupportsShape | None = None,
    engine: Engine = None,
) -> Any:
    """Return Pearson's correlation of `y` and `x` in each window.

    Parameters
    ----------
    %(y)s
    %(win)s
    %(paired_x)s
    %(weights)s
    %(axis)s
    %(window_options)s
    %(labels)s
    %(out)s
    %(engine)s

    Returns
    -------
    array or table
        The correlation, or a tuple or dict of them. It is NaN if either series is constant.
        %(container)s

    Raises
    ------
    %(errors)s
    %(engine_error)s

    Examples
    --------
    >>> corr([1, 3, 5, 4], 3, x=[1, 2, 3, 1]).round(3)
    array([1. , 0.5])
    """
    options = MovingOptions(_REQUESTS["corr"], win, axis, min_periods, pad, engine)
    return _compute_pairwise(
        options, y, x, weights=weights, by=by, time=time, calendar=calendar, out=out
    )


def _compute_pairwise(options: MovingOptions, y: object, x: object, **keywords: object) -> object:
    """Return a statistic of `y` with each series in `x`, in the structure of `x`."""
    if x is None:
        raise TypeError("x=None names no series; pass one, or for time use regress with stats=")
    x_structure, results = dispatch_moving(options, y, x, **keywords)
    return pack_like_x(x_structure, results)
