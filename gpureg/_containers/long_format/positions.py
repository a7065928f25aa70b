"""Find each date's position in an explicit calendar: `calendar=`, or the dates' own periods."""

from math import gcd
from typing import NamedTuple

import numpy as np

from gpureg._containers.dates import format_timestamp, is_same_kind
from gpureg._containers.keys import Key
from gpureg._lib.typing import Array

MAX_PERIOD_COUNT = 2**31 - 1


class Positions(NamedTuple):
    """The `indices` of some dates in a calendar of `length` dates, which errors call `name`."""

    indices: Array
    length: int
    name: str


def locate_dates(
    time: Key, calendar: Array | None, rows: Array | None = None, after: np.generic | None = None
) -> Positions | None:
    """Return the positions of `rows` of `time`, or None if it has no explicit calendar.

    `calendar` holds sorted timestamps. Position 0 is the first date later than `after`, if that is
    given; otherwise the start of `calendar`, or the earliest period.
    """
    if calendar is not None:
        return _locate_in_calendar(time, calendar, rows, after)
    if not hasattr(time.column.dtype, "freq"):  # Only pandas' PeriodDtype has this attribute.
        return None
    return _locate_periods(time, rows, after)


def _locate_in_calendar(
    time: Key, calendar: Array, rows: Array | None, after: np.generic | None
) -> Positions:
    timestamps = time.to_timestamps(rows)
    if not is_same_kind(timestamps, calendar):
        raise TypeError(
            f"calendar has dtype {calendar.dtype}, but {time.name} has dtype {timestamps.dtype}; "
            "pass dates for both, or numbers for both"
        )
    indices = np.searchsorted(calendar, timestamps)
    if (is_absent := calendar.take(indices, mode="clip") != timestamps).any():
        index = int(is_absent.argmax())
        raise ValueError(
            f"row {index if rows is None else rows[index]} has the date "
            f"{format_timestamp(timestamps[index])}, which is not in calendar; drop such rows, or "
            "add their dates to calendar, with the same time of day and time zone"
        )
    start = 0 if after is None else int(np.searchsorted(calendar, after, "right"))
    return Positions(indices - start, len(calendar) - start, "calendar")


def _locate_periods(time: Key, rows: Array | None, after: np.generic | None) -> Positions:
    periods = (time.column if rows is None else time.take_rows(rows)).array
    ordinals = periods.asi8
    first_ordinal = int(ordinals.min())
    # The ordinals of a frequency such as "5min" count minutes.
    step = gcd(periods.freq.n, int(np.gcd.reduce(ordinals - first_ordinal)))
    indices = (ordinals - first_ordinal) // step
    if after is not None:
        previous_ordinal = periods.dtype.type(after, periods.freq).ordinal
        indices += max(0, (first_ordinal - previous_ordinal) // step - 1)
    if (length := int(indices.max()) + 1) > MAX_PERIOD_COUNT:
        raise ValueError(
            f"y's dates span {length} periods of dtype {periods.dtype}, but at most "
            f"{MAX_PERIOD_COUNT} are supported; convert them with to_timestamp()"
        )
    return Positions(indices, length, f"the calendar of dtype {periods.dtype}")
