"""Read a long table as time steps of a stream's series, without a dense copy of the whole table."""

from math import prod
from typing import NamedTuple

import numpy as np

from gpureg._containers.adapters.frames import FrameTable
from gpureg._containers.base import Table
from gpureg._containers.keys import Key, to_column
from gpureg._containers.labels import list_labels
from gpureg._containers.long_format.calendar import find_shared_dates
from gpureg._containers.long_format.rows import RowIndex
from gpureg._execution.window_spec import WindowSpec
from gpureg._lib.typing import Array
from gpureg._math.statistics import reads_start_time
from gpureg._stream.labels import LabelState, SeriesAxis, map_axes
from gpureg._types.x_structure import name_regressors


class Cells(NamedTuple):
    """The rows of a long table as cells of a grid of `step_count` time steps by `series_count`."""

    series_count: int
    step_count: int
    flat_indices: Array  # The cells that have a row, in increasing order.
    row_indices: Array  # The row of each of those cells.
    rows: RowIndex
    # The most time steps by which a series was shifted, so that all series end in the last step.
    max_shift: int

    def locate_rows(self, steps: Array) -> Array:
        """Return the row of each series at each of `steps`, or -1 if there is none.

        `steps` are consecutive, apart from entries of -1 that select no row.
        """
        stop = int(steps.max(initial=-1)) + 1
        start = int(steps.min(initial=stop, where=steps >= 0))
        bounds = np.array([start, stop]) * self.series_count
        selection = slice(*np.searchsorted(self.flat_indices, bounds))
        grid = np.full((stop - start + 1, self.series_count), -1)
        grid.put(self.flat_indices[selection] - bounds[0], self.row_indices[selection])
        return grid[np.where(steps < 0, -1, steps - start)].T

    def check_shift(self, window: WindowSpec, position_count: int) -> None:
        """Raise if the shift changes a result of a stream that has `position_count` positions."""
        has_full_windows = window.model.window != "expanding" and (
            window.min_periods == window.window_length
            or window.window_length <= self.step_count - self.max_shift
        )
        moves_origin = reads_start_time(window.model) and not has_full_windows
        if not self.max_shift or not (position_count or moves_origin):
            return
        cause, remedy = "time=False, and y's series have unequal row counts", "time= with the dates"
        if self.rows.time:
            cause = "y has dates on which under 5% of the listed series have a row"
            remedy = "calendar= to make those dates positions of every series, or drop their rows"
        condition = "after its first call" if position_count else "if it reports a trend's origin"
        raise ValueError(
            f"{cause}, but a stream's series share their positions {condition}; pass {remedy}"
        )


def select_value_column(table: Table, x: object) -> Array:
    """Return the one column of values in `table` that `x` and its weights do not name."""
    values, shape = table.values, tuple(table.values.shape)
    if (
        isinstance(table, FrameTable)
        and table.has_named_columns
        and not table.axis
        and shape[1] > 1
    ):
        names = [name for name in name_regressors(x).values() if isinstance(name, str)]
        values = values[:, [name not in names for name in table.columns]]
    if values.shape[table.axis] != prod(values.shape):
        raise ValueError(
            f"y has values of shape {shape}, but a stream takes one column with by=; select it, "
            "and use a separate stream for each other column"
        )
    return values


def map_series(rows: RowIndex, labels: LabelState, adds_labels: bool) -> tuple[SeriesAxis, Array]:
    """Return the axis of a stream with `labels` after `rows`, and their series' indices in it."""
    order = rows.sort_series()
    levels = [list_labels(key.take_rows(rows.first_rows[order])) or [] for key in rows.by]
    table_axis = SeriesAxis(rows.by[0].label, levels[0])
    if levels[1:]:
        table_axis = SeriesAxis(None, list(zip(*levels, strict=True)))
    mapping = map_axes("y", (table_axis,), labels.axes, adds_labels)
    (axis,), (indexer,) = mapping.axes, mapping.indexers
    stream_indices = np.argsort(order)
    if indexer is not None:
        stream_indices[order[indexer[indexer >= 0]]] = np.flatnonzero(indexer >= 0)
    return axis, stream_indices


def locate_cells(
    rows: RowIndex, series_indices: Array, series_count: int
) -> tuple[Cells, Key | None]:
    """Return the cells of `rows` in a stream whose series are `series_indices`, and their dates.

    The dates are those of the time steps. If series were shifted, they are the first and the last.
    """
    max_shift, date_rows = 0, None
    if rows.date_positions is not None:
        distinct_positions, date_steps = np.unique_inverse(rows.date_positions)
        steps, step_count = date_steps.take(rows.date_indices), len(distinct_positions)
        date_rows = np.empty(step_count, np.intp)
        date_rows[steps] = np.arange(len(steps))
    else:
        shared_count, own_counts = 0, np.bincount(series_indices, minlength=series_count)
        if rows.time:
            timestamps, dates = np.unique_inverse(rows.time.to_sort_keys())
            is_shared = find_shared_dates(series_indices, dates, len(timestamps))
            shared_count, date_rows = is_shared.sum(), np.array([dates.argmin(), dates.argmax()])
            own_counts = np.bincount(series_indices[~is_shared[dates]], minlength=series_count)
        shifts = own_counts.max() - own_counts
        steps, max_shift = rows.date_indices + shifts[series_indices], int(shifts.max())
        step_count = int(shared_count + own_counts.max())

    flat_indices = steps * np.int64(series_count) + series_indices
    order = np.argsort(flat_indices, kind="stable")
    flat_indices = flat_indices[order]
    if (repeated_rows := order[1:][flat_indices[1:] == flat_indices[:-1]]).size:
        raise rows.make_repeated_date_error(repeated_rows.min())
    cells = Cells(series_count, step_count, flat_indices, order, rows, max_shift)
    if not rows.time or date_rows is None:
        return cells, None
    return cells, rows.time._replace(column=to_column(rows.time.take_rows(date_rows)))
