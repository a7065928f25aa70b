"""Assign each row of a long table to a series and to a position in time."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpureg._containers.keys import Key
from gpureg._containers.long_format import calendar as shared_calendar
from gpureg._containers.long_format.positions import locate_dates
from gpureg._lib import threads
from gpureg._lib.typing import Array

if TYPE_CHECKING:
    from gpureg._engines.cpu.factorization import Factorization

MAX_ROW_COUNT = 2**31 - 1
MIN_PARALLEL_ROW_COUNT = 2**16
SHARED_CALENDAR_NAME = "the calendar that the series share"


class RowIndex(NamedTuple):
    """Where each row lies in the equivalent wide table.

    Row i is in series `series_indices[i]`, at position `date_positions[date_indices[i]]`. If
    `date_positions` is None, its position is `date_indices[i]`.
    """

    by: list[Key]
    time: Key | None
    series_indices: Array
    date_indices: Array
    date_positions: Array | None
    first_rows: Array  # The first row of each series.
    row_counts: Array  # The number of rows of each series.
    position_count: int  # The length of the wide table.
    calendar_name: str = SHARED_CALENDAR_NAME  # For error messages.

    def get_positions(self, rows: Array | slice = slice(None)) -> Array:
        """Return the positions of `rows` in the wide table."""
        date_indices = self.date_indices[rows]
        if self.date_positions is None:
            return date_indices
        return self.date_positions.take(date_indices)

    def sort_series(self) -> Array:
        """Return the indices of the series, in the order of their labels."""
        try:
            ranks = [np.unique_inverse(key.to_numpy(self.first_rows))[1] for key in self.by]
        except TypeError as error:
            raise TypeError(f"by has labels that cannot be sorted: {error}") from None
        return np.lexsort(ranks[::-1])

    def make_repeated_date_error(self, row: int) -> ValueError:
        """Return the error for a `row` whose date occurs twice in its series."""
        assert self.time
        series = ", ".join(key.format_label(row) for key in self.by)
        return ValueError(
            f"series {series} has {self.time.format_label(row)} more than once, as in row {row}; "
            "drop the repeats, or pass time=False if each series' rows are in order and consecutive"
        )


def locate_wide_rows(
    time: Key, calendar: Array | None, after: np.generic | None = None
) -> RowIndex | None:
    """Return a wide table's rows as one series, or None if no gap precedes any of them.

    `calendar` and `after` are those of `locate_dates`.
    """
    row_count = len(time.column)
    positions = locate_dates(time, calendar, after=after) if row_count else None
    if positions is None or positions.indices[-1] == row_count - 1:
        return None
    return RowIndex(
        by=[],
        time=time,
        series_indices=np.zeros(row_count, np.int32),
        date_indices=positions.indices,
        date_positions=None,
        first_rows=np.zeros(1, int),
        row_counts=np.array([row_count]),
        position_count=positions.length,
        calendar_name=positions.name,
    )


def index_rows(
    by: list[Key], time: Key | None, calendar: Array | None = None, is_time_optional: bool = False
) -> RowIndex:
    """Number the series, and find each row's position in `calendar` or in the shared calendar.

    Without `time`, each series' rows are consecutive. With `is_time_optional`, so are they if a
    date repeats within a group, since the groups are then not series in time.
    """
    from gpureg._engines.cpu.factorization import factorize_keys

    if (row_count := len(by[0].column)) > MAX_ROW_COUNT:
        raise ValueError(f"y has {row_count} rows; pass at most {MAX_ROW_COUNT} at a time")
    columns = [key.encode_labels() for key in [*by, time] if key]
    factorizations: dict[int, Factorization] = {}
    threads.run_parallel(
        lambda index: factorizations.update({index: factorize_keys(columns[index])}),
        range(len(columns)),
        threads.get_threads() if row_count > MIN_PARALLEL_ROW_COUNT else 1,
    )
    series = factorizations[0]
    for level in (factorizations[index] for index in range(1, len(by))):
        series = factorize_keys(_combine_codes(series, level))
    undated = RowIndex(
        by=by,
        time=None,
        series_indices=series.codes,
        date_indices=series.group_ranks,
        date_positions=None,
        first_rows=series.first_indices,
        row_counts=series.counts,
        position_count=int(series.counts.max(initial=0)),
    )
    if not time or not row_count:
        return undated
    dates = factorizations[len(by)]
    if is_time_optional and _has_repeated_date(series, dates):
        return undated
    dated = undated._replace(time=time, date_indices=dates.codes)
    if positions := locate_dates(time, calendar, dates.first_indices):
        return dated._replace(
            date_positions=positions.indices,
            position_count=positions.length,
            calendar_name=positions.name,
        )
    return _apply_shared_calendar(dated, time.to_sort_keys(dates.first_indices), dates.counts)


def _combine_codes(outer: "Factorization", inner: "Factorization") -> Array:
    """Return one integer for each row, which is equal where both codes are."""
    return outer.codes * np.int64(len(inner.first_indices)) + inner.codes


def _has_repeated_date(series: "Factorization", dates: "Factorization") -> bool:
    """Return whether any series has a date twice."""
    cell_indices = _combine_codes(series, dates)
    if (cell_count := len(series.first_indices) * len(dates.first_indices)) > 8 * len(cell_indices):
        return bool((np.diff(np.sort(cell_indices)) == 0).any())
    is_filled = np.zeros(cell_count, bool)
    is_filled[cell_indices] = True
    return bool(np.count_nonzero(is_filled) < len(cell_indices))


def _apply_shared_calendar(rows: RowIndex, timestamps: Array, date_row_counts: Array) -> RowIndex:
    """Return `rows` with their positions in the shared calendar.

    `rows.date_indices` index `timestamps` and `date_row_counts`. Two spellings of one date have
    equal timestamps, and become one position.
    """
    if (timestamps[1:] > timestamps[:-1]).all():
        distinct, date_positions = timestamps, np.arange(len(timestamps))
    else:
        distinct, date_positions = np.unique_inverse(timestamps)
    rows = rows._replace(date_positions=date_positions, position_count=len(distinct))
    position_row_counts = np.bincount(date_positions, date_row_counts)
    is_dense = shared_calendar.has_enough_rows(position_row_counts, len(rows.row_counts))
    if is_dense.all() or (is_shared := _find_shared_dates(rows, is_dense)).all():
        return rows
    row_dates = date_positions.astype(np.int32).take(rows.date_indices)
    positions = shared_calendar.compute_row_positions(rows.series_indices, row_dates, is_shared)
    return rows._replace(
        date_indices=positions, date_positions=None, position_count=int(positions.max()) + 1
    )


def _find_shared_dates(rows: RowIndex, is_dense: Array) -> Array:
    """Return which dates are shared. Those in `is_dense` are, even if every series is listed.

    In the longest run of dense dates, one row for each series replaces all of its rows. That
    changes no other date's listed series, and leaves few rows of a universe that grows.
    """
    bounds = np.flatnonzero(np.r_[True, ~is_dense, True])
    longest = np.diff(bounds).argmax()
    start, stop = bounds[longest], bounds[longest + 1] - 1
    assert rows.date_positions is not None
    is_outside = (rows.date_positions < start) | (rows.date_positions >= stop)
    outside_rows = np.flatnonzero(is_outside.take(rows.date_indices, mode="clip"))
    outside_series = rows.series_indices[outside_rows]
    outside_counts = np.bincount(outside_series, minlength=len(rows.row_counts))
    inside_series = np.flatnonzero(rows.row_counts > outside_counts)
    series_indices = np.r_[outside_series, inside_series]
    date_indices = np.r_[rows.get_positions(outside_rows), np.full(len(inside_series), start)]
    return is_dense | shared_calendar.find_shared_dates(series_indices, date_indices, len(is_dense))
