"""Validate scalar arguments. Each error names the argument, its value and the remedy."""

import operator
from collections.abc import Collection, Iterable
from math import inf
from numbers import Real

import numpy as np

from gpureg._lib.typing import Shape


def validate_integer(
    name: str, value: object, minimum: int | None = None, remedy: str = "pass an int"
) -> int:
    """Return `value` as an int of at least `minimum`. Floats and booleans are rejected."""
    try:
        if isinstance(value, bool | np.bool_):
            raise TypeError
        number = operator.index(value)  # type: ignore[arg-type]  # It raises the TypeError.
    except TypeError:
        raise TypeError(f"{name}={value!r} is not an integer; {remedy}") from None
    if minimum is not None and number < minimum:
        raise ValueError(f"{name}={number} is too small; use at least {minimum}")
    return number


def to_nearest_float(value: Real) -> float:
    """Return `float(value)`, or an infinity where that would overflow."""
    try:
        return float(value)
    except OverflowError:
        return -inf if value < 0 else inf


def validate_fraction(name: str, value: object, inclusive: bool = False) -> float:
    """Return `value` as a float in (0, 1), or in [0, 1] if `inclusive` is true."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name}={value!r} is not a number; pass one between 0 and 1")
    if not (0 < (number := to_nearest_float(value)) < 1 or (inclusive and number in (0, 1))):
        raise ValueError(f"{name}={value!r} is out of range; pass a number between 0 and 1")
    return number


def validate_choices(name: str, value: object, choices: Collection[str]) -> tuple[str, ...]:
    """Return the one or more strings in `value`, deduplicated and in the order of `choices`."""
    if not isinstance(value, Iterable):
        raise TypeError(
            f"{name}={value!r} is neither a string nor an iterable; use {', '.join(choices)}"
        )
    selected = [value] if isinstance(value, str) else list(value)
    for item in selected:
        if not isinstance(item, str) or item not in choices:
            raise ValueError(f"{name} has {item!r}, which is unknown; use {', '.join(choices)}")
    if not selected:
        raise ValueError(f"{name}={value!r} is empty; use one or more of {', '.join(choices)}")
    return tuple(choice for choice in choices if choice in selected)


def validate_bool(name: str, value: object) -> bool:
    """Return `value` as a bool. Other types are rejected, since `pad="no"` would be true."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name}={value!r} is not a bool; pass True or False")
    return bool(value)


def normalize_axis(axis: object, shape: Shape, name: str = "y") -> int:
    """Return `axis` as a non-negative index into `shape`. None selects the last axis."""
    index = -1 if axis is None else validate_integer("axis", axis)
    if not shape:
        raise ValueError(f"{name} is a single number; pass a series or an array of series")
    if not -len(shape) <= index < len(shape):
        raise ValueError(
            f"axis={index} is not an axis of {name}, whose shape is {shape}; "
            f"use {-len(shape)} to {len(shape) - 1}"
        )
    return index % len(shape)


def validate_window_fits(win: int, shape: Shape, axis: int, remedy: str = "") -> None:
    """Raise if `win` exceeds `shape[axis]`. `remedy` precedes the standard advice."""
    if win > shape[axis]:
        raise ValueError(
            f"win={win} is longer than the {shape[axis]} values along axis {axis} of y, whose "
            f"shape is {shape}; {remedy}use a shorter window, or name the time axis with axis="
        )


def validate_min_periods(min_periods: object, win: int | None) -> int:
    """Return `min_periods`, which defaults to `win`, or to 0 if the window is unbounded (None)."""
    if min_periods is None:
        return win or 0
    count = validate_integer("min_periods", min_periods, minimum=0)
    if win is not None and count > win:
        raise ValueError(f"min_periods={count} exceeds the window length; use at most win={win}")
    return count
