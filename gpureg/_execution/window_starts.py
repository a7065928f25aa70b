"""Find the first row of each window in time.

Times have the axes (series, rows), are int64 or float64, and do not decrease within a series.
`series_offsets` is a NumPy array. If it is given, the times have one row of consecutive series,
which begin at those increasing offsets, the first of which is 0.
"""

from math import inf

import numpy as np

from gpureg._execution.timeline import MAX_TICK, MIN_TICK
from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import from_host
from gpureg._lib.typing import Array, DType


def find_window_starts(
    times: Array, duration: int | float, series_offsets: Array | None = None, engine: str = "array"
) -> Array:
    """Return, for each row at time t, the first row of its series that is after t - `duration`."""
    if engine == "cpu":
        limit = _get_max_age(duration) if times.dtype == np.int64 else duration
        return _search_on_cpu(times, limit, series_offsets)
    return search_window_starts(times, compute_earliest_times(times, duration), series_offsets)


def _get_max_age(duration: int | float) -> int:
    return min(int(duration) - 1, MAX_TICK)


def compute_earliest_times(times: Array, duration: int | float) -> Array:
    """Return, for each time t, the earliest time that is after t - `duration`.

    For integer times, `duration` is a positive int, which may exceed int64. For floats,
    t - `duration` is rounded, and the rows at t itself are always in the window.
    """
    xp = get_array_info(times).xp
    if times.dtype == xp.int64:
        max_age = _get_max_age(duration)
        earliest_ticks: Array = xp.maximum(times, MIN_TICK + max_age) - max_age
        return earliest_ticks
    with np.errstate(all="ignore"):
        earliest: Array = xp.minimum(xp.nextafter(times - duration, times + inf), times)
    return earliest


def search_window_starts(
    times: Array, earliest: Array, series_offsets: Array | None, engine: str = "array"
) -> Array:
    """Return, for each row, the first row of its series whose time is at least `earliest`.

    `earliest` has the shape of `times`, and does not exceed them. If `engine` is "cpu", both must
    be int64.
    """
    if engine == "cpu":
        return _search_on_cpu(times, earliest, series_offsets)
    xp = get_array_info(times).xp
    starts: Array
    if times.shape[0] == 1 and series_offsets is None:
        starts = xp.searchsorted(times[0, :], earliest[0, :])[None, :]
    else:
        starts = _bisect_each_series(times, earliest, series_offsets)
    narrow_starts: Array = xp.astype(starts, _get_index_dtype(times), copy=False)
    return narrow_starts


def find_series_starts(times: Array, series_offsets: Array | None) -> Array:
    """Return the first row of each row's series, which starts an unbounded window.

    The result has one series, and may be a broadcast view.
    """
    info, row_count = get_array_info(times), times.shape[1]
    xp, dtype = info.xp, _get_index_dtype(times)
    starts: Array
    if series_offsets is None:
        starts = xp.broadcast_to(xp.zeros(1, dtype=dtype, device=times.device), (1, row_count))
    else:
        offsets = series_offsets.astype(np.int32 if dtype == xp.int32 else np.int64)
        starts = from_host(
            info, np.repeat(offsets, np.diff(offsets, append=row_count))[None], times
        )
    return starts


def _search_on_cpu(times: Array, limit: Array | float, series_offsets: Array | None) -> Array:
    from gpureg._engines.cpu.window_starts import search_starts

    return search_starts(times, limit, series_offsets, _get_index_dtype(times))


def _get_index_dtype(times: Array) -> DType:
    xp = get_array_info(times).xp
    dtype: DType = xp.int32 if times.shape[1] < 2**31 else xp.int64
    return dtype


def _bisect_each_series(times: Array, earliest: Array, series_offsets: Array | None) -> Array:
    """Search all series at once. `searchsorted` would take a call for each of them."""
    xp, row_count = get_array_info(times).xp, times.shape[1]
    series_starts = find_series_starts(times, series_offsets)
    max_length = row_count
    if series_offsets is not None:
        max_length = int(np.diff(series_offsets, append=row_count).max())
    indices = xp.arange(row_count, dtype=series_starts.dtype, device=times.device)
    starts: Array = xp.broadcast_to(indices, times.shape)
    for bit in reversed(range((max_length - 1).bit_length())):
        candidates = xp.maximum(starts - (1 << bit), series_starts)
        is_inside = xp.take_along_axis(times, candidates, axis=1) >= earliest
        starts = xp.where(is_inside, candidates, starts)
    return starts
