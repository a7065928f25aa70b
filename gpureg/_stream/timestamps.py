"""The times of a stream whose window is measured in time, as ticks in one unit."""

from datetime import datetime, tzinfo
from fractions import Fraction
from typing import NamedTuple, cast

import numpy as np

from gpureg._execution.calendar_months import compute_earliest_ticks
from gpureg._execution.timeline import (
    MAX_TICK,
    MIN_TICK,
    check_window_suits_times,
    convert_duration_to_ticks,
)
from gpureg._execution.window_starts import compute_earliest_times
from gpureg._lib.sequences import to_numpy_time
from gpureg._lib.typing import Array
from gpureg._types.duration import NANOSECONDS_BY_UNIT, Duration, get_tick_nanoseconds
from gpureg._types.time_window import TimeWindow

# A later window of calendar months can start earlier: by under a day, plus a change of clocks.
MAX_START_DECREASE = 2 * NANOSECONDS_BY_UNIT["d"]
_NANOSECONDS_BY_DTYPE = {
    np.dtype(f"M8[{unit}]"): NANOSECONDS_BY_UNIT[unit] for unit in ("ns", "us", "ms", "s")
}
_TIME_KINDS = {"M8[ns]": "dates", "m8[ns]": "timedeltas", "": "numbers"}


class TimeFormat(NamedTuple):
    """What a stream's ticks stand for. Dates and timedeltas are stored in nanoseconds."""

    dtype: str  # "M8[ns]", "m8[ns]", or "" for numbers.
    timezone: tzinfo | None  # The zone whose calendar defines months, if the window has any.
    is_naive: bool  # Whether they are dates without a zone.

    def check_compatible(self, other: "TimeFormat") -> None:
        """Raise unless a stream with this format accepts times in the `other`."""
        if other.dtype != self.dtype:
            actual, expected = _TIME_KINDS[other.dtype], _TIME_KINDS[self.dtype]
            raise TypeError(f"time holds {actual}, but it held {expected} before; pass {expected}")
        if other.is_naive != self.is_naive:
            actual, expected = ("without", "with") if other.is_naive else ("with", "without")
            raise TypeError(
                f"time holds dates {actual} a time zone, but it held dates {expected} one before; "
                f"pass datetimes or a column {expected} a time zone"
            )

    def convert_scalar(self, time: object) -> int | float | None:
        """Return the tick of a common type of `time`, or None if it needs a full validation."""
        if not self.dtype:
            is_plain = type(time) in (int, float, np.int64, np.float64)
            return cast("float", time) if is_plain and abs(cast("float", time)) < MAX_TICK else None
        if (getattr(time, "tzinfo", None) is None) != self.is_naive:
            return None
        if isinstance(time, datetime):
            time = to_numpy_time(time)
        if not isinstance(time, np.datetime64) or self.dtype != "M8[ns]":
            return None
        factor = _NANOSECONDS_BY_DTYPE.get(time.dtype)
        return (
            tick if factor and abs(tick := int(time.view(np.int64)) * factor) < MAX_TICK else None
        )

    def format_tick(self, tick: np.generic) -> str:
        """Return `tick` as text, for an error message."""
        return str(tick.astype(self.dtype) if self.dtype else tick)


class SeriesRuns(NamedTuple):
    """The rows of a long table in a stream's order: by series, and then oldest first."""

    series_indices: Array  # Of the series that have rows, in increasing order.
    row_counts: Array  # Of each of those series.
    row_indices: Array


class RowTimes(NamedTuple):
    """The times of the rows of one call, as int64 or float64 ticks on the host.

    With `runs`, `ticks` has one for each of those rows. Otherwise it broadcasts to y, with time
    last, and is masked for each series that has no row in the call.
    """

    ticks: Array
    time_format: TimeFormat
    runs: SeriesRuns | None = None


def create_row_times(
    window: TimeWindow, ticks: Array, time_dtype: str, timezone: tzinfo | None
) -> RowTimes:
    """Validate `ticks` of `time_dtype` for `window`, and convert them to a stream's unit."""
    check_window_suits_times(window, time_dtype)
    if time_dtype and time_dtype[2:] != "[ns]":
        ticks = _convert_to_nanoseconds(
            ticks, time_dtype, get_tick_nanoseconds(np.dtype(time_dtype))
        )
    has_months = window.duration is not None and window.duration.unit == "mo"
    stream_dtype = time_dtype and f"{time_dtype[:2]}[ns]"
    is_naive = stream_dtype == "M8[ns]" and timezone is None
    return RowTimes(ticks, TimeFormat(stream_dtype, timezone if has_months else None, is_naive))


def _convert_to_nanoseconds(ticks: Array, time_dtype: str, tick_length: Fraction) -> Array:
    factor = tick_length.numerator
    if tick_length.denominator > 1 or abs(np.ma.filled(ticks, 0)).max() > MAX_TICK // factor:
        raise ValueError(
            f"time has values of dtype {np.dtype(time_dtype)} that int64 nanoseconds cannot hold, "
            "which is a stream's unit; pass numbers as time, with a Duration(number) as win"
        )
    return ticks * factor


class WindowBounds:
    """The start of a window of `duration`, which is None if the window is unbounded."""

    def __init__(self, duration: Duration | None, time_format: TimeFormat) -> None:
        self.duration, self.time_format = duration, time_format
        self.has_months = duration is not None and duration.unit == "mo"
        self._lengths = {  # In ticks, by the kind of their dtype.
            kind: convert_duration_to_ticks(duration, time_format.dtype, kind == "i")
            for kind in "if"
            if duration and not self.has_months
        }

    def compute_bounds(self, ticks: Array) -> tuple[Array, Array]:
        """Return the earliest tick in any window that ends from `ticks` on, and in those windows.

        They are the same array unless the window has calendar months.
        """
        if self.duration and self.has_months:
            (time_dtype, timezone, _), month_count = self.time_format, int(self.duration.length)
            earliest = compute_earliest_ticks(ticks, time_dtype, month_count, timezone)
            return earliest.clip(MIN_TICK + MAX_START_DECREASE) - MAX_START_DECREASE, earliest
        earliest = compute_earliest_times(ticks, self._lengths[ticks.dtype.kind])
        return earliest, earliest
