"""The earliest time in a window of calendar months, in any time zone."""

from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, partial

import numpy as np

from gpureg._execution.timeline import MAX_TICK, MIN_TICK
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array
from gpureg._types.duration import get_tick_nanoseconds

# A day's first UTC offset, the second at which it changes, and the day's last offset.
type OffsetChange = tuple[int, int, int]

CHUNK_LENGTH = 2**15  # The temporary arrays of this many rows stay in cache.
SECONDS_PER_DAY = 86_400
MAX_MONTH_COUNT = 12 * 10**9  # A longer window starts before every date, as this one does.
# Python's time zones are defined for the years 1 to 9999. Other dates get the nearest offset.
MIN_ZONED_DAY, MAX_ZONED_DAY = -719_160, 2_932_893
_EPOCH = datetime(1970, 1, 1)


def compute_earliest_ticks(
    ticks: Array, time_dtype: str, month_count: int, timezone: tzinfo | None = None
) -> Array:
    """Return the first tick after the same local time, `month_count` months before each of `ticks`.

    `ticks` is a NumPy array of UTC dates of `time_dtype`. A day that the earlier month lacks
    becomes its last day. A local time that a change of clocks skips or repeats has the offset from
    before that change.
    """
    tick_seconds = get_tick_nanoseconds(np.dtype(time_dtype)) / 10**9
    numerator, denominator = tick_seconds.as_integer_ratio()
    max_seconds = min((2**64 - 1) // denominator, MAX_TICK)
    flat_ticks, earliest = ticks.reshape(-1), np.empty(ticks.size, np.int64)
    if timezone:
        find_utc_change, find_local_change = (
            cache(partial(_find_offset_change, partial(get_offset, timezone)))
            for get_offset in (_get_offset_at_utc, _get_offset_at_local)
        )

    def compute_chunk(start: int) -> None:
        chunk = flat_ticks[start : start + CHUNK_LENGTH]
        # Months are subtracted in whole seconds, which cannot overflow where nanoseconds would.
        seconds = chunk // denominator
        if numerator > 1:
            seconds = seconds * numerator + chunk % denominator * numerator // denominator
        local = seconds + _look_up_offsets(find_utc_change, seconds) if timezone else seconds
        earlier = _subtract_months(local, min(month_count, MAX_MONTH_COUNT))
        if timezone:
            earlier -= _look_up_offsets(find_local_change, earlier)

        # The window has the ticks that are less than `seconds - earlier` seconds old.
        length = (seconds - earlier).clip(1, max_seconds).view(np.uint64)
        max_age = (length * np.uint64(denominator) - np.uint64(1)) // np.uint64(numerator)
        headroom = chunk.view(np.uint64) ^ np.uint64(-MIN_TICK)  # The ticks above `MIN_TICK`.
        earliest[start : start + CHUNK_LENGTH] = chunk - np.minimum(max_age, headroom).view(
            np.int64
        )

    starts = range(0, ticks.size, CHUNK_LENGTH)
    run_parallel(compute_chunk, starts, get_threads() if starts[1:] else 1)
    return earliest.reshape(ticks.shape)


def _subtract_months(seconds: Array, month_count: int) -> Array:
    """Return `seconds` since 1970, moved `month_count` months back at the same time of day."""
    days, indices = _find_distinct_days(seconds)
    dates = days.astype("M8[D]")
    months = dates.astype("M8[M]")
    earlier_months = months - np.timedelta64(month_count, "M")
    last_dates = earlier_months + np.timedelta64(1, "M") - np.timedelta64(1, "D")
    earlier_dates = np.minimum(earlier_months + (dates - months), last_dates)
    earlier: Array = seconds - ((dates - earlier_dates).view(np.int64) * SECONDS_PER_DAY)[indices]
    return earlier


def _find_distinct_days(seconds: Array) -> tuple[Array, Array]:
    """Return increasing days since 1970 that include those of `seconds`, and the index of each."""
    days = seconds // SECONDS_PER_DAY
    first, last = int(days.min()), int(days.max())
    if last - first < days.size:  # This avoids a sort.
        return np.arange(first, last + 1), days - first
    distinct_days, indices = np.unique_inverse(days)
    return distinct_days, indices


def _look_up_offsets(find_change: Callable[[int], OffsetChange], seconds: Array) -> Array | int:
    """Return the UTC offset at each of `seconds`. `find_change` describes a day's offsets."""
    seconds = seconds.clip(MIN_ZONED_DAY * SECONDS_PER_DAY, MAX_ZONED_DAY * SECONDS_PER_DAY)
    days, indices = _find_distinct_days(seconds)
    before, change_times, after = np.array(list(map(find_change, days.tolist()))).T
    if (before == before[0]).all() and (after == before[0]).all():
        return int(before[0])
    offsets: Array = np.where(seconds < change_times[indices], before[indices], after[indices])
    return offsets


def _find_offset_change(get_offset: Callable[[int], int], day_number: int) -> OffsetChange:
    """Return the offsets of one day since 1970, in which they may change once."""
    start = day_number * SECONDS_PER_DAY
    day = range(start, start + SECONDS_PER_DAY)
    before, after = get_offset(day[0]), get_offset(day[-1])
    if before == after:
        return before, start, after
    return before, start + bisect_left(day, True, key=lambda time: get_offset(time) == after), after


def _get_offset_at_utc(timezone: tzinfo, seconds: int) -> int:
    return _count_offset_seconds(
        (_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=UTC).astimezone(timezone)
    )


def _get_offset_at_local(timezone: tzinfo, seconds: int) -> int:
    """Return the offset of a local time, which is the earlier one until both clocks have passed."""
    before = _get_offset_at_utc(timezone, seconds - SECONDS_PER_DAY)
    after = _get_offset_at_utc(timezone, seconds + SECONDS_PER_DAY)
    return before if before == after else _get_offset_at_utc(timezone, seconds - max(before, after))


def _count_offset_seconds(time: datetime) -> int:
    return (time.utcoffset() or timedelta()) // timedelta(seconds=1)
