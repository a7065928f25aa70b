"""The parts of the saved format that only a stream with a window in time has.

Every string literal here is part of the file format, and must never change.
"""

from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from fractions import Fraction
from typing import TypedDict
from zoneinfo import ZoneInfo

import numpy as np

from gpureg._lib.typing import Shape
from gpureg._stream.archive import Members
from gpureg._stream.range_aggregator import RangeState
from gpureg._types.duration import Duration, DurationUnit, create_duration


class SavedDuration(TypedDict):
    """A duration in the header."""

    length: str  # A fraction, such as "3/2".
    unit: DurationUnit


def encode_duration(duration: Duration | None) -> SavedDuration | None:
    """Return the header entry for `duration`."""
    return {"length": str(duration.length), "unit": duration.unit} if duration else None


def decode_duration(saved: SavedDuration | None) -> Duration | None:
    """Return the duration that the header entry `saved` describes."""
    if saved is None:
        return None
    if saved["unit"] not in ("ns", "mo", "") or (length := Fraction(saved["length"])) <= 0:
        raise ValueError(f"{saved} is not a duration")
    return create_duration(length, saved["unit"])


def encode_timezone(zone: tzinfo | None) -> str | float | tzinfo | None:
    """Return the IANA name of `zone`, or its fixed offset in seconds, or else `zone` itself."""
    if zone is None:
        return None
    if (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds()
    with suppress(LookupError, ValueError):  # pytz calls the name `zone`.
        return ZoneInfo(str(getattr(zone, "key", None) or getattr(zone, "zone", None))).key
    return zone


def decode_timezone(saved: str | float | tzinfo | None) -> tzinfo | None:
    """Return the zone that `encode_timezone` returned `saved` for."""
    if isinstance(saved, int | float):
        return timezone(timedelta(seconds=saved))
    return ZoneInfo(saved) if isinstance(saved, str) else saved


def encode_range_state(state: RangeState) -> Members:
    """Return copies of the arrays of `state`, which is on the host."""
    members = {
        "state": state.states,
        "counts": state.counts,
        "origins": state.origins,
        "times": state.ticks,
        "values": state.values,
    }
    return {name: array.copy() for name, array in members.items()}


def decode_range_state(
    members: Members, is_shared: bool, is_bounded: bool, shape: Shape
) -> RangeState:
    """Validate `members`, and return their state. `shape` counts inputs, fields and series."""
    input_count, field_count, series_count = shape
    timeline_count, width = (1, series_count) if is_shared else (series_count, 1)
    counts = members["counts"].astype(np.int64, casting="same_kind")
    tick_dtype = np.int64 if members["times"].dtype.kind == "i" else np.float64
    state = RangeState(
        is_shared,
        counts,
        members["origins"].astype(tick_dtype, casting="same_kind"),
        members["times"].astype(tick_dtype),
        members["values"].astype(np.float64),
        members["state"].astype(np.float64),
    )
    row_counts, suffix_counts, _ = counts
    row_count = row_counts.sum()
    expected_shapes = [
        (3, timeline_count),
        (2, timeline_count),
        (row_count,),
        (input_count, row_count, width),
        (2, field_count, series_count),
    ]
    has_valid_suffixes = (
        counts.min() >= 0
        and np.all(suffix_counts <= row_counts)
        and np.array_equal(suffix_counts > 0, (row_counts > 0) & is_bounded)
    )
    if [array.shape for array in state[1:]] != expected_shapes or not has_valid_suffixes:
        raise ValueError("its arrays do not match its header")
    return state
