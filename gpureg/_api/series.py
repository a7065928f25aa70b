"""The public functions that need no engine: a series' windows and its returns."""

from functools import partial
from typing import Any, SupportsIndex, TypedDict, Unpack, overload

import numpy as np

from gpureg._api.docstrings import fill_docstring
from gpureg._containers import apply_operation
from gpureg._containers.operation import Operation
from gpureg._containers.registry import ARRAY_ADAPTERS, find_container_adapter
from gpureg._execution.returns import compute_returns, compute_traced_returns
from gpureg._execution.sliding_windows import create_window_view, stack_window_positions
from gpureg._lib.tracing import get_tensor_library
from gpureg._lib.typing import Array
from gpureg._lib.validation import validate_bool, validate_integer
from gpureg._types.arguments import Axis, Container, FloatArray, Input, NumPyInput


class ReturnsKeywords(TypedDict, total=False):
    """The keywords of `returns`, for its overloads."""

    log: bool
    axis: Axis
    by: object
    time: object
    calendar: object


def _has_adapter(value: object) -> bool:
    return bool(find_container_adapter(value) or ARRAY_ADAPTERS.find(value))


@overload
def windows(y: NumPyInput, win: SupportsIndex, *, axis: Axis = None) -> np.ndarray[Any, Any]: ...
@overload
def windows(y: Container, win: SupportsIndex, *, axis: Axis = None) -> Any: ...
@fill_docstring
def windows(y: Input, win: SupportsIndex, *, axis: Axis = None) -> Any:
    """Return the values of each window, along a new last axis.

    Parameters
    ----------
    %(y)s
    win : int
        The number of positions in a window, at least 1.
    %(axis)s

    Returns
    -------
    array or table
        For NumPy, a read-only view. For CuPy and torch, which have no read-only arrays, a view
        that must not be written to. For a library without strides, a copy. Labelled data has one
        window for each position, with NaN before the start of the series.

    Raises
    ------
    %(errors)s

    Examples
    --------
    >>> windows([1, 2, 3, 4], 3)
    array([[1, 2, 3],
           [2, 3, 4]])
    """
    length = validate_integer("win", win, minimum=1)
    if get_tensor_library(y) or not _has_adapter(y):
        return create_window_view(y, length, axis)
    operation = Operation(
        partial(_run_windows, length), length, min_periods=1, stacked_axis_name="position"
    )
    return apply_operation(operation, y, None, axis, False, None, None)[1][0]


def _run_windows(win: int, y: Array, x: None, axis: int, pad: bool) -> Array:
    return stack_window_positions(y, win, axis, pad)


@overload
def returns(prices: NumPyInput, **keywords: Unpack[ReturnsKeywords]) -> FloatArray: ...
@overload
def returns[Prices: Container](prices: Prices, **keywords: Unpack[ReturnsKeywords]) -> Prices: ...
@fill_docstring
def returns(
    prices: Input,
    *,
    log: bool = False,
    axis: Axis = None,
    by: object = None,
    time: object = None,
    calendar: object = None,
) -> Any:
    """Return the change from each price to the next, as a fraction of the earlier price.

    Parameters
    ----------
    prices : array_like or table
        One series or many, in any container that `slope` accepts as `y`.
    log : bool, default False
        If true, return ln(price / earlier price), which needs both prices to be positive.
    %(axis)s
    %(labels)s

    Returns
    -------
    array or table
        The returns, in the shape of `prices`. The first is NaN. Missing prices are not filled, so
        each gives NaN at its own position and the next. A return that is not finite, as after a
        price of 0, is NaN too.
        %(container)s

    Raises
    ------
    %(errors)s

    Examples
    --------
    >>> returns([100, 110, 99])
    array([ nan,  0.1, -0.1])
    """
    log = validate_bool("log", log)
    if by is time is calendar is None and not _has_adapter(prices):
        return compute_returns(prices, log, axis)
    operation = Operation(partial(_run_returns, log), 2)
    return apply_operation(operation, prices, None, axis, True, by, time, calendar)[1][0]


def _run_returns(log: bool, prices: Array, x: None, axis: int, pad: bool) -> Array:
    compute = compute_traced_returns if get_tensor_library(prices) else compute_returns
    return compute(prices, log, axis)[None, ...]
