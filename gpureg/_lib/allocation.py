"""Allocate outputs on the device of an input, and in its memory order."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from math import prod

import numpy as np

from gpureg._lib import buffer_pool
from gpureg._lib.array_info import ArrayInfo, get_array_info
from gpureg._lib.strides import sort_axes_by_stride
from gpureg._lib.tracing import move_axis
from gpureg._lib.typing import Array, DType, Shape

# If nonzero, `allocate_outputs` aligns NumPy arrays to this number of bytes.
OUTPUT_ALIGNMENT = ContextVar("output_alignment", default=0)
# NumPy outputs with fewer values bypass the buffer pool, since malloc recycles small blocks.
MIN_POOLED_SIZE = 2**20


def allocate_like(info: ArrayInfo, prototype: Array, shape: Shape, dtype: DType) -> Array:
    """Return an uninitialized array with the device and the memory order of `prototype`."""
    array: Array
    if info.library == "numpy":
        if prod(shape) >= MIN_POOLED_SIZE:
            return _allocate_pooled(prototype, 1, shape, dtype)[0, ...]
        array = np.empty_like(prototype, dtype, "K", False, shape)
    elif info.library == "cupy":
        array = sys.modules["cupy"].empty_like(prototype, dtype, shape=shape)
    else:
        array = info.xp.empty(shape, dtype=dtype, device=prototype.device)
    return array


def allocate_outputs(
    info: ArrayInfo, prototype: Array, count: int, shape: Shape, dtype: DType
) -> Array:
    """Return `count` arrays like that of `allocate_like`, stacked along a new first axis."""
    if not info.is_strided:
        return allocate_like(info, prototype, (count, *shape), dtype=dtype)
    if (alignment := OUTPUT_ALIGNMENT.get()) and info.library == "numpy":
        byte_count = count * prod(shape) * np.dtype(dtype).itemsize
        buffer = np.empty(byte_count + alignment, np.uint8)
        return np.ndarray((count, *shape), dtype, buffer, -buffer.ctypes.data % alignment)
    if count * prod(shape) >= MIN_POOLED_SIZE and info.library == "numpy":
        return _allocate_pooled(prototype, count, shape, dtype)
    outputs: Array
    if prototype.ndim == 1:
        outputs = info.xp.empty((count,) + shape, dtype=dtype)  # noqa: RUF005  It is faster.
    elif count == 1:
        outputs = allocate_like(info, prototype, shape, dtype)[None]
    else:
        outputs = _allocate_in_order(info.xp.empty, prototype, count, shape, dtype)
    return outputs


def _allocate_pooled(prototype: Array, count: int, shape: Shape, dtype: DType) -> Array:
    return _allocate_in_order(buffer_pool.allocate_array, prototype, count, shape, dtype)


def _allocate_in_order(
    allocate: Callable[..., Array],
    prototype: Array,
    count: int,
    shape: Shape,
    dtype: DType,
) -> Array:
    """Return `count` stacked arrays of `shape`, each with the memory order of `prototype`."""
    order = sort_axes_by_stride(prototype.strides)
    outputs = allocate((count, *(shape[axis] for axis in order)), dtype=dtype)
    return outputs.transpose(0, *(1 + order.index(axis) for axis in range(prototype.ndim)))


def move_output_axis_last(stacked_outputs: Array) -> Array:
    """Return a view of `stacked_outputs` with its first axis moved to the end."""
    return move_axis(get_array_info(stacked_outputs).xp, stacked_outputs, 0, -1)
