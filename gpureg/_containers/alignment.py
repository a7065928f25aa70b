"""Detect dates of `x` and `y` that label one time step but differ, so that alignment drops it."""

from typing import Any, NamedTuple

import numpy as np

from gpureg._containers.dates import format_timestamp, is_same_kind
from gpureg._lib.typing import Array

# Between two frequencies, holidays explain up to this fraction of unmatched coarse dates.
MAX_HOLIDAY_FRACTION = 0.15


class NearMatches(NamedTuple):
    """The number of dates that nearly match, and one such pair as text."""

    date_count: int
    x_date: str
    y_date: str

    def describe(self, x_name: str, y_name: str) -> str:
        """Return the cause of an error, for the two inputs of these names."""
        return (
            f"{x_name} and {y_name} have {self.date_count} dates that nearly match, such as "
            f"{self.x_date} in {x_name} and {self.y_date} in {y_name}"
        )


def check_near_matches(name: str, x_timestamps: Array, y_timestamps: Array) -> None:
    """Raise ValueError if the dates of the argument `name` nearly match those of y."""
    if matches := find_near_matches(x_timestamps, y_timestamps):
        raise ValueError(
            f"{matches.describe(name, 'y')} (zoned dates are shown in UTC); give both the same "
            "labels: for monthly bars to_period('M') or polars' dt.truncate('1mo'), and likewise "
            "for weeks and quarters; for time zones each one's local date; for ticks an as-of join"
        )


def find_near_matches(x_timestamps: Array, y_timestamps: Array) -> NearMatches | None:
    """Return the unmatched dates of x and y that are under half a step apart, if there are any.

    Month ends and last trading days are such a pair. A holiday is not: the nearest date that only
    the other side has is at least a whole step away. Timestamps may repeat, in any order.
    """
    if not is_same_kind(x_timestamps, y_timestamps):
        return None
    dtype = np.result_type(x_timestamps, y_timestamps)
    x_dates, y_dates = (
        np.unique(timestamps[timestamps == timestamps].astype(dtype))  # Without NaT and NaN.
        for timestamps in (x_timestamps, y_timestamps)
    )
    if min(len(x_dates), len(y_dates)) < 2:
        return None
    x_step, y_step = _estimate_step(x_dates), _estimate_step(y_dates)
    is_x_finer = x_step < y_step
    fine, coarse = (x_dates, y_dates) if is_x_finer else (y_dates, x_dates)
    fine_step, coarse_step = sorted([x_step, y_step])
    tolerance, allowed_count = fine_step, 0.0
    if coarse_step >= 2 * fine_step:
        coarse = coarse[(coarse > fine[0]) & (coarse < fine[-1])]
        tolerance, allowed_count = coarse_step, max(1, MAX_HOLIDAY_FRACTION * len(coarse))
    fine_only, coarse_only = np.setdiff1d(fine, coarse), np.setdiff1d(coarse, fine)
    if not len(fine_only):
        return None
    nearest = _find_nearest(fine_only, coarse_only)
    is_near = 2 * (np.maximum(nearest, coarse_only) - np.minimum(nearest, coarse_only)) < tolerance
    if (near_count := int(is_near.sum())) > allowed_count:
        pair = nearest[is_near][0], coarse_only[is_near][0]
        return NearMatches(near_count, *map(format_timestamp, pair if is_x_finer else pair[::-1]))
    return None


def _estimate_step(dates: Array) -> Any:
    """Return the lower quartile of the intervals, which weekends and gaps do not affect."""
    intervals = np.sort(np.diff(dates))
    return intervals[(len(intervals) - 1) // 4]


def _find_nearest(candidates: Array, targets: Array) -> Array:
    """Return the nearest of the sorted `candidates` to each of `targets`."""
    midpoints = candidates[:-1] + np.diff(candidates) / 2
    return candidates[np.searchsorted(midpoints, targets)]
