"""Run a window in time on a long table: sort its rows by series, run, and restore their order."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpureg._containers.keys import Key
from gpureg._containers.long_format.blocks import DenseBlock
from gpureg._containers.long_format.execution import LongColumns
from gpureg._containers.long_format.rows import MAX_ROW_COUNT, RowIndex, index_rows
from gpureg._containers.operation import Operation
from gpureg._execution.timeline import (
    Timeline,
    are_ticks_valid,
    check_times_present,
    convert_to_ticks,
)
from gpureg._lib import devices
from gpureg._lib.typing import Array
from gpureg._types.windows import Expanding

if TYPE_CHECKING:
    from gpureg._engines.cpu.grouping import Grouping

# Labels that are integers from 0 up to a limit within these bounds need no hash table.
MIN_DIRECT_KEY_COUNT, MAX_DIRECT_KEY_COUNT, ROWS_PER_DIRECT_KEY = 2**10, 2**17, 64


class PermutedBlock(DenseBlock):
    """A block with a cell for each row and no others, so that no cell needs a missing value."""

    def _is_supported(self, array: Array) -> bool:
        return type(array) is np.ndarray and array.dtype == np.float64

    def scatter_rows(self, column: Array) -> Array:
        from gpureg._engines.cpu.grouping import permute_values

        if self.cell_indices is None or not self._is_supported(column):
            return super().scatter_rows(column)
        return permute_values(column, self.cell_indices)[..., None, :]

    def gather_rows(self, dense: Array) -> Array:
        from gpureg._engines.cpu.grouping import permute_values

        if self.cell_indices is None or not self._is_supported(dense):
            return super().gather_rows(dense)
        return permute_values(dense[..., 0, :], self.cell_indices, is_inverse=True)


class SortedRows(NamedTuple):
    """A long table's keys, and the layout in which each series' rows are adjacent and in order."""

    by: list[Key]
    block: DenseBlock

    @property
    def rows(self) -> RowIndex:
        """Each row's series, in the order of `block`. It is computed on each access."""
        return index_rows(self.by, None)


def _group_ticks(by: list[Key], ticks: Array) -> "Grouping":
    """Return the order in which each series' rows are adjacent, and `ticks` in that order."""
    from gpureg._engines.cpu.grouping import group_rows

    if len(by) == 1 and len(ticks) <= MAX_ROW_COUNT:
        key_count = min(len(ticks) // ROWS_PER_DIRECT_KEY, MAX_DIRECT_KEY_COUNT)
        labels = by[0].encode_labels()
        if grouping := group_rows(labels, max(key_count, MIN_DIRECT_KEY_COUNT), ticks):
            return grouping
        by = [Key(by[0].name, labels)]  # Encoding text again would be slow.
    rows = index_rows(by, None)
    grouping = group_rows(rows.series_indices, len(rows.row_counts), ticks)
    assert grouping
    return grouping


def sort_rows(by: list[Key], time: Key, times: Array) -> tuple[SortedRows, Timeline]:
    """Return the sorted rows of the series `by`, and their timeline.

    `times` are the values of `time`. Rows with equal times keep their order.
    """
    ticks, time_dtype = convert_to_ticks(time.name, times)
    offsets, targets, sorted_ticks = _group_ticks(by, ticks)
    if not are_ticks_valid(sorted_ticks, offsets):
        check_times_present(time.name, ticks, time_dtype)
        is_decrease = sorted_ticks[1:] < sorted_ticks[:-1]
        is_decrease[offsets[1:] - 1] = False
        if is_decrease.any():
            is_unsorted = np.logical_or.reduceat(np.r_[is_decrease, False], offsets)
            order = _sort_by_time(index_rows(by, None), time, ticks, is_unsorted)
            sorted_ticks, targets = ticks[order], np.empty(len(order), np.int32)
            targets[order] = np.arange(len(order))
    block = PermutedBlock(np.zeros(1, int), len(ticks), None, targets)
    return SortedRows(by, block), Timeline(sorted_ticks, time_dtype, time.get_timezone(), offsets)


def _sort_by_time(rows: RowIndex, time: Key, ticks: Array, is_unsorted: Array) -> Array:
    """Return the rows by series and time. A series that `is_unsorted` must not repeat a time."""
    order: Array = np.lexsort((ticks, rows.series_indices))
    series, ticks = rows.series_indices[order], ticks[order]
    is_repeat = (ticks[1:] == ticks[:-1]) & (series[1:] == series[:-1])
    if (repeated_rows := order[1:][is_repeat & is_unsorted[series[1:]]]).size:
        row = int(repeated_rows[0])
        raise ValueError(
            f"series {', '.join(key.format_label(row) for key in rows.by)} is not sorted by time, "
            f"and has {time.format_label(row)} more than once, as in row {row}, so the order of "
            "those rows is unknown; sort the table by time"
        )
    return order


def adapt_to_sorted_rows(operation: Operation, block: DenseBlock, timeline: Timeline) -> Operation:
    """Return an operation that gives each row the result of its own series' rows.

    The other arguments are from `sort_rows`.
    """

    def run_on_sorted_rows(y: Array, x: object, axis: int, pad: bool) -> Array:
        columns = LongColumns(y, axis)
        with devices.use_device_of(columns.array_info, y):
            inputs = block.scatter_rows(columns.y), columns.scatter_regressors(block, x)
            stacked_outputs = operation.run(*inputs, -1, True, timeline)
            del inputs  # Lowers the peak memory of the gather.
            return columns.assemble_result([(block, block.gather_rows(stacked_outputs))])

    # The window is unbounded, since any row may depend on any other.
    return Operation(run_on_sorted_rows, Expanding(), stacked_axis_name=operation.stacked_axis_name)
