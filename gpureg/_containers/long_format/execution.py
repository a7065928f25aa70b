"""Run an operation on a long table: scatter its rows into dense blocks, run, and gather."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpureg._containers.long_format.blocks import DenseBlock, assemble_rows, plan_blocks
from gpureg._containers.long_format.calendar import has_window_with_rows
from gpureg._containers.long_format.rows import SHARED_CALENDAR_NAME, RowIndex
from gpureg._containers.operation import Operation
from gpureg._lib import devices, unwrapping
from gpureg._lib.array_info import ArrayInfo, get_array_info
from gpureg._lib.typing import Array
from gpureg._types import regressors, x_structure
from gpureg._types.regressors import Regressor
from gpureg._types.windows import Expanding


class LongColumns:
    """The values of a long table. `y` is `original_y` with its axis of rows, `axis`, moved last."""

    def __init__(self, y: Array, axis: int) -> None:
        self.original_y, self.axis = y, axis
        if not self.array_info.is_strided:
            raise TypeError(
                f"by= and calendar= cannot work on {self.array_info.library} arrays that are "
                "traced or differentiated; pass a wide array, with NaN for its gaps"
            )
        self.y: Array = self.array_info.xp.moveaxis(y, axis, -1)

    @property
    def array_info(self) -> ArrayInfo:
        """The library and dtype of y. It is not stored, since a module cannot be pickled."""
        return get_array_info(self.original_y)

    def scatter_regressors(self, block: DenseBlock, x: object, argument_name: str = "") -> Any:
        """Return each regressor in `x` laid out as `block`. Errors use `argument_name`, if set."""

        def scatter_regressor(name: str, values: object) -> Regressor:
            regressor = regressors.align_regressor(
                argument_name or name, values, self.array_info, self.original_y, self.axis
            )
            column = get_array_info(regressor.array).xp.moveaxis(regressor.array, self.axis, -1)
            return replace(regressor, array=block.scatter_rows(column))

        return x_structure.map_regressors(scatter_regressor, x)

    def assemble_result(self, parts: list[tuple[DenseBlock, Array]]) -> Array:
        """Join the rows that each block gathered, with the axis of rows where y has it."""
        rows_last = assemble_rows(parts, self.y.shape[-1])
        result = self.array_info.xp.moveaxis(rows_last, -1, self.axis - self.y.ndim)
        return unwrapping.restore_mask(result, self.original_y)


def check_windows_have_rows(rows: RowIndex, window_length: int, min_rows: int) -> None:
    """Raise if the calendar's gaps leave no window with `min_rows` rows in any series."""
    max_count = int(rows.row_counts.max(initial=0))
    # A calendar that the caller chose may leave a short series without a result.
    enough_rows = min_rows if rows.calendar_name == SHARED_CALENDAR_NAME else 2 * window_length
    block_count, remainder = divmod(rows.position_count, window_length)
    max_sparse_count = block_count * (min_rows - 1) + min(remainder, min_rows - 1)
    if not rows.time or min_rows < 2 or not enough_rows <= max_count <= max_sparse_count:
        return
    longest_series = np.flatnonzero(rows.series_indices == rows.row_counts.argmax())
    for subset in longest_series, slice(None):  # The first is cheap, and nearly always decides.
        series_indices, positions = rows.series_indices[subset], rows.get_positions(subset)
        length = min(window_length, rows.position_count)
        if has_window_with_rows(series_indices, positions, length, min_rows):
            return
    raise ValueError(
        f"no window of {window_length} positions has {min_rows} rows, though a series has "
        f"{max_count}: {rows.calendar_name} has {rows.position_count} dates, and each that a "
        "series lacks is a gap; pass time=False to count each series' own rows, oldest first, or "
        "the trading dates in calendar=, or a lower min_periods; or use a duration window, such as "
        "win='30min', which needs no calendar"
    )


def adapt_to_rows(operation: Operation, rows: RowIndex) -> Operation:
    """Return an operation that gives each of `rows` its result in the equivalent wide table."""
    window_length = operation.window_length
    min_rows = int((window_length if operation.min_periods is None else operation.min_periods) or 0)
    if window_length:
        check_windows_have_rows(rows, window_length, min_rows)

    def run_on_blocks(y: Array, x: object, axis: int, pad: bool) -> Array:
        columns, parts = LongColumns(y, axis), []
        with devices.use_device_of(columns.array_info, y):
            for block in plan_blocks(rows, window_length, min_rows):
                extra_arguments = () if block.time_index is None else (block.time_index,)
                inputs = block.scatter_rows(columns.y), columns.scatter_regressors(block, x)
                stacked_outputs = operation.run(*inputs, -1, True, *extra_arguments)
                del inputs  # Lowers the peak memory of the gather.
                parts.append((block, block.gather_rows(stacked_outputs)))
            return columns.assemble_result(parts)

    # The window is unbounded, since any row may depend on any other.
    return Operation(run_on_blocks, Expanding(), stacked_axis_name=operation.stacked_axis_name)
