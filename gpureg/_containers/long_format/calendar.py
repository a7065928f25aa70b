"""The shared calendar of many series: which dates are positions in time, and for which series.

A series is listed from its first row to its last. A date is shared if at least 5% of the series
listed on it have a row. A shared date is a position for every series, and so a gap for those that
lack it. Any other date is a stray date: a position only for the series that have a row on it.

Everything here works on integer indices. Date indices count the distinct dates in increasing
order. For a dense (dates, series) mask, `np.nonzero(mask)` gives both arrays of indices.
"""

import numpy as np

from gpureg._lib.typing import Array

MIN_LISTED_PERCENT = 5


def has_enough_rows(row_counts: Array, listed_counts: Array | int) -> Array:
    """Return whether dates with `row_counts` rows are shared among `listed_counts` series."""
    return 100 * row_counts >= MIN_LISTED_PERCENT * listed_counts


def find_shared_dates(series_indices: Array, date_indices: Array, date_count: int) -> Array:
    """Return whether each of `date_count` dates is shared, given each row's series and date."""
    series_count = int(series_indices.max(initial=-1)) + 1
    first_dates = np.full(series_count, date_count, date_indices.dtype)
    last_dates = np.full(series_count, -1, date_indices.dtype)
    np.minimum.at(first_dates, series_indices, date_indices)
    np.maximum.at(last_dates, series_indices, date_indices)
    has_rows, dates = last_dates >= 0, np.arange(date_count)
    started_counts = np.searchsorted(np.sort(first_dates[has_rows]), dates, "right")
    ended_counts = np.searchsorted(np.sort(last_dates[has_rows]), dates, "left")
    row_counts = np.bincount(date_indices, minlength=date_count)
    return has_enough_rows(row_counts, started_counts - ended_counts)


def compute_row_positions(series_indices: Array, date_indices: Array, is_shared: Array) -> Array:
    """Return each row's position: the earlier shared dates, plus its series' earlier stray dates.

    `is_shared` is the result of `find_shared_dates`. Rows may be in any order.
    """
    positions = (np.cumsum(is_shared, dtype=np.int32) - is_shared).take(date_indices)
    date_count = np.int64(len(is_shared))
    stray_rows = np.flatnonzero((~is_shared).take(date_indices))
    stray_keys = np.unique(series_indices[stray_rows] * date_count + date_indices[stray_rows])
    rows = np.flatnonzero(np.isin(series_indices, series_indices[stray_rows]))
    first_keys = series_indices[rows] * date_count
    positions[rows] += np.searchsorted(stray_keys, first_keys + date_indices[rows])
    positions[rows] -= np.searchsorted(stray_keys, first_keys)
    return positions


def has_window_with_rows(
    series_indices: Array, positions: Array, window_length: int, min_rows: int
) -> bool:
    """Return whether any series has `min_rows` rows within `window_length` adjacent positions."""
    stride = np.int64(positions.max(initial=0)) + window_length
    keys = np.sort(series_indices * stride + positions)
    window_ends = keys[min_rows - 1 :]
    return bool((window_ends - keys[: len(window_ends)] < window_length).any())
