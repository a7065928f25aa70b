"""The computation of `gpureg.returns`."""

from collections.abc import Iterable
from math import nan
from typing import Literal

import numpy as np

from gpureg._engines.chunking import iter_chunk_slices
from gpureg._lib.allocation import allocate_like
from gpureg._lib.array_info import ArrayInfo, cast_to_float, get_array_info
from gpureg._lib.devices import use_device_of
from gpureg._lib.exact_floats import split_into_floats
from gpureg._lib.indexing import index_along_axis
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.tracing import move_axis, stop_gradient
from gpureg._lib.typing import Array, Namespace
from gpureg._lib.unwrapping import restore_mask, unwrap_array
from gpureg._lib.validation import normalize_axis

HOST_CHUNK_SIZE = 2**16  # NumPy's temporary arrays stay in the CPU cache.
DEVICE_CHUNK_SIZE = 2**22  # A GPU needs few launches.
MIN_PARALLEL_SIZE = 2**18
MAX_FLATTENED_LENGTH = 64
MAX_THREAD_COUNT = 6  # More would wait for the GIL, and their chunks would exceed the memory bound.


def compute_returns(prices: object, log: bool, axis: object) -> Array:
    """Return the simple or `log` returns of an array or a sequence, computed in chunks."""
    array = unwrap_array(prices, "prices")
    info = get_array_info(array, "prices")
    time_axis = normalize_axis(axis, array.shape, "prices")
    is_on_host = info.library == "numpy"
    if _has_short_contiguous_series(array, time_axis):
        # NumPy loops slowly over a short axis. The returns between two series are discarded.
        order: Literal["C", "F"] = "C" if time_axis else "F"
        result = compute_returns(array.ravel(order), log, 0).reshape(array.shape, order=order)
        result[index_along_axis(time_axis, 0)] = nan
        return result
    earlier_index = index_along_axis(time_axis, slice(-1))
    later_index = index_along_axis(time_axis, slice(1, None))

    @np.errstate(all="ignore")
    def run_chunk(slices: tuple[slice, ...]) -> None:
        before, times, after = slices[:time_axis], slices[time_axis], slices[time_axis + 1 :]
        chunk = array[*before, slice(times.start, times.stop + 1), *after]
        output_index = (*before, slice(times.start + 1, times.stop + 1), *after)
        values = cast_to_float(info, chunk, info.dtype)
        earlier, later = values[earlier_index], values[later_index]
        out = result[output_index] if is_on_host else None
        difference = _subtract_exactly(info, chunk, time_axis)
        change = _compute_change(info.xp, earlier, later, log, difference, out)
        if not is_on_host or np.isinf(change).any():
            change += change * 0  # Turns ±inf into NaN, faster than `where`.
        if change is not out:
            result[output_index] = change

    with use_device_of(info, array):
        result = allocate_like(info, array, tuple(array.shape), info.dtype)
        if 0 not in array.shape:
            if return_count := array.shape[time_axis] - 1:
                chunk_size = HOST_CHUNK_SIZE if is_on_host else DEVICE_CHUNK_SIZE
                chunks: Iterable[tuple[slice, ...]] = [(slice(0, return_count),)]
                if array.ndim > 1 or return_count > chunk_size:
                    chunks = iter_chunk_slices(array, time_axis, return_count, chunk_size, 1)
                is_parallel = is_on_host and array.size > MIN_PARALLEL_SIZE
                thread_count = min(get_threads(), MAX_THREAD_COUNT) if is_parallel else 1
                run_parallel(run_chunk, chunks, thread_count)
            result[index_along_axis(time_axis, 0)] = nan
    return restore_mask(result, prices)


def _has_short_contiguous_series(array: Array, axis: int) -> bool:
    """Return whether a NumPy `array` holds short series end to end."""
    if type(array) is not np.ndarray or array.ndim < 2 or not array.size:
        return False
    is_inner_axis = axis == array.ndim - 1 and array.flags.c_contiguous
    is_inner_axis |= axis == 0 and array.flags.f_contiguous
    return is_inner_axis and array.shape[axis] <= MAX_FLATTENED_LENGTH


def compute_traced_returns(prices: Array, log: bool, axis: int) -> Array:
    """Like `compute_returns`, but with no in-place write, so that torch and JAX can trace it."""
    info = get_array_info(prices, "prices")
    xp = info.xp
    values = move_axis(xp, cast_to_float(info, prices, info.dtype), axis, -1)
    earlier, later = values[..., :-1], values[..., 1:]
    is_valid = xp.isfinite(_compute_change(xp, stop_gradient(earlier), stop_gradient(later), log))
    # A missing value must not reach the arithmetic, or its gradient of 0 would become NaN.
    earlier, later = xp.where(is_valid, earlier, 1.0), xp.where(is_valid, later, 1.0)
    difference = _subtract_exactly(info, move_axis(xp, prices, axis, -1), values.ndim - 1)
    change = xp.where(is_valid, _compute_change(xp, earlier, later, log, difference), nan)
    return move_axis(xp, xp.concat([xp.full_like(values[..., :1], nan), change], axis=-1), -1, axis)


def _subtract_exactly(info: ArrayInfo, prices: Array, axis: int) -> Array | None:
    """Return the differences along `axis` if float64 may round `prices`, or else None."""
    if prices.dtype == info.dtype:
        return None
    high, *low = split_into_floats(info, info.dtype, prices, prices)
    return info.xp.diff(high, axis=axis) + info.xp.diff(low[0], axis=axis) if low else None


def _compute_change(
    xp: Namespace,
    earlier: Array,
    later: Array,
    log: bool,
    difference: Array | None = None,
    out: Array | None = None,
) -> Array:
    """Return the simple or `log` return, which is not finite where it is undefined.

    `difference` replaces `later - earlier`. The NumPy array `out` may be used for the result.
    """
    change = difference
    if change is None:
        change = later - earlier if out is None else np.subtract(later, earlier, out=out)
    change /= earlier
    if not log:
        return change
    if out is not None:
        is_exceptional = (change < -0.5) | (earlier < 0)
        if not is_exceptional.any():
            return np.log1p(change, out=out)
        indices = np.nonzero(is_exceptional)
        exceptions = _convert_to_log(xp, change[indices], earlier[indices], later[indices])
        np.log1p(change, out=out)
        out[indices] = exceptions
        return out
    return _convert_to_log(xp, change, earlier, later)


def _convert_to_log(xp: Namespace, change: Array, earlier: Array, later: Array) -> Array:
    """Return the log return, given the simple return `change`."""
    # `log` of the ratio is inaccurate for a small change, and `log1p` for a ratio near 0.
    is_large_drop = change < -0.5
    log_change = xp.where(
        is_large_drop, xp.log(later / earlier), xp.log1p(xp.where(is_large_drop, 0.0, change))
    )
    result: Array = xp.where(earlier > 0, log_change, nan)
    return result
