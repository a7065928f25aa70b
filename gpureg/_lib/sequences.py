"""Convert Python sequences, numbers and dates to NumPy without losing a digit or a time unit."""

import sys
from datetime import UTC, date, datetime, timedelta
from math import nan
from numbers import Integral
from typing import Any, TypeGuard

import numpy as np

from gpureg._lib.typing import Array

MAX_EXACT_INTEGER = 2**53  # float64 holds every integer up to this.


def is_masked(value: object) -> TypeGuard["np.ma.MaskedArray[Any, Any]"]:
    """Return whether `value` is a masked array, without importing `numpy.ma`, which is slow."""
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def to_numpy_time(value: date | timedelta) -> np.datetime64 | np.timedelta64:
    """Return `value` as a timedelta64 or a datetime64, which is in UTC if it has a time zone."""
    if hasattr(value, "to_numpy"):  # pandas' Timestamp and Timedelta hold nanoseconds.
        scalar: np.datetime64 | np.timedelta64 = value.to_numpy()
        return scalar
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return np.timedelta64(value) if isinstance(value, timedelta) else np.datetime64(value)


def convert_sequence(sequence: object) -> Array:
    """Return a nested `sequence` as an array.

    Missing values become NaN, or are masked if the other values are times or large integers.
    """
    array = np.asarray(_fill_masked(sequence) if "numpy.ma" in sys.modules else sequence)
    if array.dtype == np.float64 and (abs(array) >= MAX_EXACT_INTEGER).any():
        return _restore_integers(np.array(_fill_masked(sequence), object), array)
    return _convert_objects(array) if array.dtype == object else array


def drop_broadcast_copies(array: Array) -> Array:
    """Return a view of the strided `array` with length 1 along each axis whose stride is 0."""
    return array[*(slice(None if stride else 1) for stride in array.strides), ...]


def _convert_objects(objects: Array) -> Array:
    """Return an array of Python objects, some of which may be missing, in a NumPy dtype."""
    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    flags = (item is not None and item is not pandas_na and item == item for item in objects.flat)
    is_present = np.fromiter(flags, bool, objects.size).reshape(objects.shape)
    items = [
        to_numpy_time(item) if isinstance(item, date | timedelta) else item
        for item in objects[is_present]
    ]
    values = np.array(items)
    kind = values.dtype.kind
    result: Array
    if kind in "mM" or (kind in "iu" and abs(values).max() >= MAX_EXACT_INTEGER):
        from gpureg._lib.nullable import NullableArray

        result = NullableArray(np.zeros(objects.shape, values.dtype), mask=True)
    elif any(isinstance(item, np.datetime64 | np.timedelta64) for item in items):
        raise TypeError("it has both times and numbers")
    else:
        result = np.full(objects.shape, nan)
    result[is_present] = values
    if result.dtype == np.float64 and (abs(result) >= MAX_EXACT_INTEGER).any():
        return _restore_integers(objects, result)
    return result


def _restore_integers(objects: Array, rounded: Array) -> Array:
    """Return the float64 array `rounded`, as long double if `objects` has large 64-bit integers."""
    is_large = (abs(rounded) >= MAX_EXACT_INTEGER) & (abs(rounded) <= 2.0**64)
    large_values = objects[is_large]
    if not any(isinstance(value, Integral) for value in large_values):
        return rounded
    result = rounded.astype(np.longdouble)
    result[is_large] = large_values
    if list(map(int, result[is_large])) != list(map(int, large_values)):
        raise ValueError(
            "it mixes floats with integers above 2**53, which this platform's long double would "
            "round; use None for missing values, and no floats"
        )
    return result


def _fill_masked(value: object) -> object:
    """Replace the masked elements in a nested sequence, since `np.asarray` would drop the masks."""
    if is_masked(value):
        kind = value.dtype.kind
        missing: Any = None if kind in "iu" else nan
        if kind in "mM":
            missing = np.array("NaT", value.dtype)
        return np.where(np.ma.getmaskarray(value), missing, value.data)
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
        return [_fill_masked(item) for item in value]
    return value
