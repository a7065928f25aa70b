"""The dates of all stocks, under the library's rule for the calendar of a long table."""

import numpy as np

from gpureg._containers.long_format.calendar import (
    compute_row_positions,
    find_shared_dates,
    has_enough_rows,
)
from gpureg._lib.typing import Array
from gpureg.cli.readers.rows import Rows


class Calendar:
    """The sorted `dates` on which any stock has a price, and the mask `is_shared` over them.

    `report_date` is the last date that has enough rows, relative to the date with the most. Every
    date after the other stocks' last rows is shared, so one stock could otherwise unrank them all.
    `end_date` serves the same purpose for ticks: it is the last date that enough stocks reach.
    """

    def __init__(self, rows: Rows) -> None:
        ordered = np.sort(rows.dates.view(np.int64))  # np.unique hashes, which is slower on ticks.
        starts = np.flatnonzero(np.concat([[True], ordered[1:] != ordered[:-1]]))
        self.dates = ordered[starts].view(rows.dates.dtype)
        row_counts = np.diff(starts, append=len(ordered))
        del ordered
        self.report_date = self.dates[has_enough_rows(row_counts, row_counts.max())][-1]
        stops = np.unique(rows.compute_offsets())[1:]
        last_dates = np.sort(rows.dates[stops - 1])[::-1]
        self.end_date = last_dates[has_enough_rows(np.arange(len(stops)) + 1, len(stops))][0]
        self.is_shared = has_enough_rows(row_counts, len(rows.tickers))
        if not self.is_shared.all():
            date_indices = self._find_date_indices(rows)
            self.is_shared = find_shared_dates(rows.stock_indices, date_indices, len(self.dates))

    def _find_date_indices(self, rows: Rows) -> Array:
        return np.searchsorted(self.dates.view(np.int64), rows.dates.view(np.int64))

    def compute_positions(self, rows: Rows) -> tuple[Array, int]:
        """Return the time positions of `rows`, and the largest position count of any stock."""
        date_indices = self._find_date_indices(rows)
        if self.is_shared.all():
            return date_indices, len(self.dates)
        is_unshared = ~self.is_shared[date_indices]
        unshared_counts = np.bincount(rows.stock_indices[is_unshared], minlength=1)
        positions = compute_row_positions(rows.stock_indices, date_indices, self.is_shared)
        return positions, int(np.count_nonzero(self.is_shared) + unshared_counts.max())

    def list_dates(self, rows: Rows) -> Array:
        """Return the date of each position of the one stock in `rows`."""
        return np.union1d(self.dates[self.is_shared], rows.dates)
