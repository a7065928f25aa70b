"""Convert arrays to floats without rounding, using two float arrays where one is not enough."""

import numpy as np

from gpureg._lib.array_info import ArrayInfo, cast_to_float, get_array_info
from gpureg._lib.devices import from_host
from gpureg._lib.sequences import MAX_EXACT_INTEGER, drop_broadcast_copies, is_masked
from gpureg._lib.typing import Array, DType

LOW_PART_MODULUS = 2**11  # float64 holds every multiple of this up to 2**64.


def exceeds_float64(array: Array) -> bool:
    """Return whether float64 may round the values of a NumPy or CuPy `array`."""
    if array.dtype.kind in "iu" and array.itemsize == 8 and array.size:
        values = drop_broadcast_copies(np.ma.getdata(array) if is_masked(array) else array)
        return bool((values.max() >= MAX_EXACT_INTEGER) | (values.min() <= -MAX_EXACT_INTEGER))
    return array.itemsize > 8


def split_into_floats(
    info: ArrayInfo, dtype: DType, values: Array, prototype: Array
) -> list[Array]:
    """Return one or two arrays of `dtype` that sum to `values`, on the device of `prototype`.

    `info` describes `prototype`. `values` is in the same library, or in NumPy.
    """
    values_info = get_array_info(values)
    if values_info.library == info.library:
        return _split_exactly(values_info, values, dtype)
    parts = _split_exactly(values_info, values, np.dtype(np.float64))
    return [cast_to_float(info, from_host(info, part, prototype), dtype) for part in parts]


def _split_exactly(info: ArrayInfo, values: Array, dtype: DType) -> list[Array]:
    """Return a high and a low part if float64 would round `values`, and otherwise one array."""
    xp, rounded = info.xp, cast_to_float(info, values, dtype)
    is_on_host = info.library == "numpy"  # On a device, inspecting the values would synchronize.
    if xp.isdtype(values.dtype, "integral") and xp.iinfo(values.dtype).bits == 64:
        if is_on_host and not exceeds_float64(values):
            return [rounded]
        is_large = xp.abs(rounded) >= MAX_EXACT_INTEGER
        low = values % LOW_PART_MODULUS * xp.astype(is_large, values.dtype)
        if is_on_host and not low.any():  # For example whole days, in nanoseconds.
            return [rounded]
        return [cast_to_float(info, values - low, dtype), cast_to_float(info, low, dtype)]
    if is_on_host and values.dtype.itemsize > 8:
        return [rounded, cast_to_float(info, values - rounded, dtype)]
    return [rounded]
