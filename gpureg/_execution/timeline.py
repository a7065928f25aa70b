"""The times of a window in time, as validated ticks, and a window's lengths in those ticks."""

from datetime import tzinfo
from fractions import Fraction
from functools import lru_cache
from math import ceil, inf, log
from typing import NamedTuple

import numpy as np

from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import to_host
from gpureg._lib.indexing import Index
from gpureg._lib.sequences import is_masked
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array
from gpureg._types.duration import NANOSECONDS_BY_UNIT, Duration, get_tick_nanoseconds
from gpureg._types.time_window import TimeWindow

MIN_TICK, MAX_TICK = -(2**63), 2**63 - 1  # NaT is the minimum.
MAX_DAYS_PER_MONTH = 32  # This leaves room for a change of clocks.
CHECK_CHUNK_LENGTH = 2**18
MAX_DECAY_RATE = 1e300  # An infinite rate would give NaN for rows with equal times.


class Timeline(NamedTuple):
    """Each row's time. No time is missing, and none decreases within a series.

    Attributes
    ----------
    ticks
        int64 or float64 values in NumPy, or in the library of y. They have one axis, or broadcast
        against y. If y is a Dask array they may be one too, which its tasks validate.
    time_dtype
        The NumPy dtype of dates or timedeltas, such as "M8[ns]", or "" for numbers.
    timezone
        The zone whose calendar defines months. `ticks` are in UTC.
    series_offsets
        For a long table that is sorted by series, the first row of each series, in NumPy.
    """

    ticks: Array
    time_dtype: str = ""
    timezone: tzinfo | None = None
    series_offsets: Array | None = None


def create_empty_timeline(window: TimeWindow) -> Timeline:
    """Return times without rows that suit `window`, for a dry run."""
    return Timeline(np.empty(0, np.int64), "" if window.is_numeric else "M8[ns]")


def convert_to_ticks(name: str, times: Array) -> tuple[Array, str]:
    """Return `times` as int64 or float64, and the `Timeline.time_dtype` of those ticks.

    A masked time raises an error here. NaT and NaN are kept, for `check_times_present`.
    """
    if is_masked(times):
        if (is_missing := np.ma.getmaskarray(times)).any():
            raise _make_missing_time_error(name, is_missing)
        times = np.ma.getdata(times)
    if isinstance(times, np.ndarray) and times.dtype.kind in "mM":
        dtype = times.dtype.newbyteorder("=")
        if np.datetime_data(dtype)[0] in ("Y", "M", "generic"):  # These have no fixed length.
            dtype = np.dtype(f"{dtype.kind}8[D]")
        return np.require(times, dtype, "A").view(np.int64), dtype.str[1:]
    xp = get_array_info(times, name).xp
    if xp.isdtype(times.dtype, "bool"):
        raise TypeError(f"{name} has dtype bool; pass dates, timedeltas or numbers")
    dtype = xp.int64 if xp.isdtype(times.dtype, "integral") else xp.float64
    ticks: Array = xp.astype(times, dtype, copy=False)
    if xp.isdtype(times.dtype, "unsigned integer") and xp.any(ticks < 0):
        raise ValueError(f"{name} has a value above {MAX_TICK}; subtract an offset from it")
    return np.require(ticks, requirements="A") if xp is np else ticks, ""


def check_times_present(name: str, ticks: Array, time_dtype: str) -> None:
    """Raise if any of `ticks` stands for NaT, or is not finite."""
    xp = get_array_info(ticks).xp
    if 0 in ticks.shape:
        return
    if time_dtype and xp.min(ticks) == MIN_TICK:
        raise _make_missing_time_error(name, ticks == MIN_TICK)
    if ticks.dtype == xp.float64 and not xp.isfinite(xp.min(ticks)) & xp.isfinite(xp.max(ticks)):
        raise _make_missing_time_error(name, ~xp.isfinite(ticks))


def are_ticks_valid(ticks: Array, series_offsets: Array | None = None) -> bool:
    """Return True if one threaded pass finds a NumPy column finite, and sorted in each series.

    It does not locate a fault, and it returns False for some valid columns too.
    """
    if not isinstance(ticks, np.ndarray) or ticks.ndim != 1 or not len(ticks):
        return False
    # NaN fails a comparison, and NaT or an infinity would be at an end of a sorted series.
    if series_offsets is None:
        results = [ticks[0] > MIN_TICK and ticks[-1] < inf]
    else:
        results = [ticks[series_offsets].min() > MIN_TICK and ticks[series_offsets - 1].max() < inf]

    def check_chunk(start: int) -> None:
        chunk = ticks[start : start + CHECK_CHUNK_LENGTH + 1]
        is_ordered = chunk[1:] >= chunk[:-1]
        if series_offsets is not None:
            first, stop = series_offsets.searchsorted([start + 1, start + len(chunk)])
            is_ordered[series_offsets[first:stop] - (start + 1)] = True
        results.append(is_ordered.all())

    if len(ticks) <= CHECK_CHUNK_LENGTH:
        check_chunk(0)
    else:
        run_parallel(check_chunk, range(0, len(ticks), CHECK_CHUNK_LENGTH), get_threads())
    return all(results)


def create_timeline(
    name: str, times: Array, axis: int, sort_hint: str, timezone: tzinfo | None = None
) -> Timeline:
    """Validate `times`, which run along `axis`. Errors call them `name`."""
    ticks, time_dtype = convert_to_ticks(name, times)
    if are_ticks_valid(ticks):
        return Timeline(ticks, time_dtype, timezone)
    check_times_present(name, ticks, time_dtype)
    info, leading = get_array_info(ticks), (slice(None),) * axis
    if ticks.shape[axis] < 2:
        return Timeline(ticks, time_dtype, timezone)
    later: Index = (*leading, slice(1, None), ...)
    earlier: Index = (*leading, slice(-1), ...)
    is_decrease = ticks[later] < ticks[earlier]
    if info.xp.any(is_decrease):
        previous = _find_first(is_decrease)
        index = (*previous[:axis], previous[axis] + 1, *previous[axis + 1 :])
        values = to_host(info, ticks).view(time_dtype) if time_dtype else to_host(info, ticks)
        raise ValueError(
            f"{name} must not decrease, but {_describe_index(index)} has {values[index]} after "
            f"{values[previous]}; {sort_hint}"
        )
    return Timeline(ticks, time_dtype, timezone)


def check_window_suits_times(window: TimeWindow, time_dtype: str) -> None:
    """Raise unless `window` is in a unit that times of `time_dtype` have."""
    length = window.duration or window.halflife
    if window.is_numeric and time_dtype:
        raise TypeError(
            f"{length!r} has no unit, but the times have dtype {np.dtype(time_dtype)}; pass a "
            "duration with a unit, such as '30min' or '5d'"
        )
    if not window.is_numeric and not time_dtype:
        raise TypeError(
            f"the duration '{length}' needs dates or timedeltas, but the times are numbers; "
            "convert them to datetimes, or pass Duration(number) in their own unit"
        )
    if length and length.unit == "mo" and not time_dtype.startswith("M"):
        raise TypeError(
            f"the duration '{length}' is in calendar months, but the times are timedeltas; use a "
            "fixed length, such as '30d'"
        )


@lru_cache(256)
def _divide_by_tick(length: Fraction | int, time_dtype: str) -> Fraction:
    return Fraction(length) / (get_tick_nanoseconds(np.dtype(time_dtype)) if time_dtype else 1)


def get_time_unit(time_dtype: str) -> float:
    """Return `Model.time_unit`: the ticks in one day, or 1 for numbers."""
    return float(_divide_by_tick(NANOSECONDS_BY_UNIT["d"], time_dtype)) if time_dtype else 1.0


@lru_cache(256)
def convert_duration_to_ticks(duration: Duration, time_dtype: str, is_integer: bool) -> int | float:
    """Return a `duration` of fixed length in ticks.

    For integer ticks it is rounded up, which selects the same rows. It may exceed int64.
    """
    length = _divide_by_tick(duration.length, time_dtype)
    return ceil(length) if is_integer else float(length)


def bound_duration(window: TimeWindow, ticks: Array, time_dtype: str) -> int | float:
    """Return the length of `window` in `ticks`, or for calendar months an upper bound."""
    if (duration := window.duration) is None:
        return inf
    if duration.unit == "mo":
        duration = Duration(f"{duration.length * MAX_DAYS_PER_MONTH}d")
    is_integer = ticks.dtype == get_array_info(ticks).xp.int64
    return convert_duration_to_ticks(duration, time_dtype, is_integer)


def compute_decay_rate(halflife: Duration, time_dtype: str) -> float:
    """Return `RangeJob.decay_rate`, which is per tick."""
    return min(log(2) / float(_divide_by_tick(halflife.length, time_dtype)), MAX_DECAY_RATE)


def _find_first(mask: Array) -> tuple[int, ...]:
    host_mask = to_host(get_array_info(mask), mask)
    return tuple(map(int, np.unravel_index(host_mask.argmax(), host_mask.shape)))


def _describe_index(index: tuple[int, ...]) -> str:
    return f"row {index[0]}" if len(index) == 1 else f"index {index}"


def _make_missing_time_error(name: str, is_missing: Array) -> ValueError:
    return ValueError(
        f"{_describe_index(_find_first(is_missing))} has no value in {name}; drop such rows, or "
        "fill them in"
    )
