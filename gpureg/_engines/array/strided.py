"""Sliding windows, which the array API lacks."""

import sys

from array_api_compat import array_namespace, is_cupy_array, is_numpy_array, is_torch_array
from numpy.lib.stride_tricks import as_strided

from gpureg._lib.tracing import get_device, unshard_axis
from gpureg._lib.typing import Array


def get_sliding_windows(y: Array, window_length: int, axis: int, step: int = 1) -> Array:
    """Return every `step`-th window of `y` along `axis`, with its values on a new last axis.

    The result is a view for NumPy, CuPy and torch, and a copy for other libraries.
    """
    axis %= y.ndim
    window_count = (y.shape[axis] - window_length) // step + 1
    leading_shape, trailing_shape = (*y.shape[:axis], window_count), y.shape[axis + 1 :]
    windows: Array
    if is_numpy_array(y) or is_cupy_array(y):
        shape, time_stride = (*leading_shape, *trailing_shape, window_length), y.strides[axis]
        strides = (*y.strides[:axis], step * time_stride, *y.strides[axis + 1 :], time_stride)
        if is_numpy_array(y):
            windows = as_strided(y, shape, strides, writeable=False)
        else:  # CuPy's `sliding_window_view` synchronizes with the device.
            windows = sys.modules["cupy"].lib.stride_tricks.as_strided(y, shape, strides)
    elif is_torch_array(y):
        windows = y.unfold(axis, window_length, step)  # type: ignore[attr-defined]
    else:
        xp, device = array_namespace(y), get_device(y)
        starts = xp.arange(window_count, device=device)[:, None] * step
        indices = xp.reshape(starts + xp.arange(window_length, device=device), (-1,))
        values = xp.take(unshard_axis(y, axis), indices, axis=axis)
        values = xp.reshape(values, (*leading_shape, window_length, *trailing_shape))
        windows = xp.moveaxis(values, axis + 1, -1)
    return windows
