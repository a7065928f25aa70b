"""Lay out a long table's inputs as a dense block, without copying the columns of a large design."""

from dataclasses import replace

import numpy as np

from gpureg._containers.long_format.blocks import DenseBlock, run_in_chunks
from gpureg._containers.long_format.execution import LongColumns
from gpureg._engines.gram_interface import IndexedColumn
from gpureg._lib.array_info import get_array_info, is_engine_ready
from gpureg._lib.typing import Array
from gpureg._ols.sample import MAX_COPIED_SIZE
from gpureg._types.regressors import Regressor, align_regressor
from gpureg._types.x_structure import map_regressors


def pivot_inputs(
    columns: LongColumns, block: DenseBlock, x: object, weights: object, uses_gram: bool
) -> tuple[Array, object, object]:
    """Return y, `x` and `weights` in the layout of `block`.

    If the fit `uses_gram`, a large column of floats becomes an `IndexedColumn`. Its empty cells
    repeat the table's first row, which has no effect because y is missing there.
    """
    y = block.scatter_rows(columns.y)
    if not uses_gram or block.cell_indices is None or columns.array_info.library != "numpy":
        dense_weights = columns.scatter_regressors(block, weights, "weights")
        return y, columns.scatter_regressors(block, x), dense_weights
    row_indices = _locate_cell_rows(block).reshape(*[1] * (y.ndim - 2), *y.shape[-2:])

    def pivot_regressor(name: str, values: object) -> Regressor:
        regressor = align_regressor(
            name, values, columns.array_info, columns.original_y, columns.axis
        )
        column = np.moveaxis(regressor.array, columns.axis, -1)
        if column.size != column.shape[-1] or not column.size:
            return replace(regressor, array=block.scatter_rows(column))
        column = column[(0,) * (column.ndim - 1)]
        is_indexed = len(column) > MAX_COPIED_SIZE and is_engine_ready(
            get_array_info(column), column
        )
        indexed = IndexedColumn(column, row_indices)
        return replace(regressor, array=indexed.as_array() if is_indexed else column[row_indices])

    dense_weights = None if weights is None else pivot_regressor("weights", weights)
    return y, map_regressors(pivot_regressor, x), dense_weights


def _locate_cell_rows(block: DenseBlock) -> Array:
    """Return the table's row for each (series, position) of `block`, or 0 for an empty cell."""
    cell_indices, shape = block.cell_indices, (len(block.series_indices), block.length)
    assert cell_indices is not None
    rows = np.zeros(shape, np.int32, order="F" if block.time_major else "C")

    def scatter_chunk(chunk: slice) -> None:
        cells = cell_indices[chunk].astype(np.intp, copy=False)
        if block.rows is None:
            rows.ravel("K")[cells] = np.arange(
                chunk.start, chunk.start + len(cells), dtype=np.int32
            )
        else:
            rows.ravel("K")[cells] = block.rows[chunk]

    run_in_chunks(scatter_chunk, len(cell_indices))
    return rows
