"""The computation of `gpureg.windows`."""

__lazy_modules__ = ["gpureg._engines.array.strided"]

from math import nan

import numpy as np

from gpureg._engines.array.strided import get_sliding_windows
from gpureg._lib.array_info import cast_to_float, get_array_info
from gpureg._lib.devices import use_device_of
from gpureg._lib.indexing import index_along_axis
from gpureg._lib.sequences import is_masked
from gpureg._lib.typing import Array
from gpureg._lib.unwrapping import unwrap_keeping_tensor
from gpureg._lib.validation import normalize_axis, validate_window_fits

# A padded window may be longer than its series only up to this length.
MAX_PADDING = 2**20


def create_window_view(values: object, win: int, axis: object) -> Array:
    """Return the full windows of `values` along `axis`, on a new last axis. A mask is kept."""
    y = unwrap_keeping_tensor(values)
    get_array_info(y)  # Validates the dtype.
    time_axis = normalize_axis(axis, y.shape)
    validate_window_fits(win, y.shape, time_axis)
    view: Array
    if is_masked(y):
        mask = get_sliding_windows(np.ma.getmaskarray(y), win, time_axis)
        view = np.ma.array(get_sliding_windows(np.ma.getdata(y), win, time_axis), mask=mask)
    else:
        view = get_sliding_windows(y, win, time_axis)
    return view


def stack_window_positions(y: Array, win: int, axis: int, pad: bool) -> Array:
    """Return one output for each position in a window, stacked along a new first axis."""
    info = get_array_info(y)
    xp, axis = info.xp, axis % y.ndim
    if pad:
        if win > max(y.shape[axis], MAX_PADDING):
            raise ValueError(
                f"win={win} is far longer than the {y.shape[axis]} values of y; use a shorter one"
            )
        # `win` NaNs are one too many, so that even an empty series has a first window to drop.
        shape = (*y.shape[:axis], win, *y.shape[axis + 1 :])
        with use_device_of(info, y):
            padding = xp.full(shape, nan, dtype=info.dtype, device=getattr(y, "device", None))
            y = xp.concat([padding, cast_to_float(info, y, info.dtype)], axis=axis)
    windows = create_window_view(y, win, axis)[index_along_axis(axis, slice(int(pad), None))]
    outputs: Array = xp.moveaxis(windows, -1, 0)
    return outputs
