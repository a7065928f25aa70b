"""Pivot the rows of a long table into dense (series, time) arrays, and gather results from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import nan

import numpy as np

from gpureg._containers.long_format.rows import RowIndex
from gpureg._lib import devices, sequences, threads
from gpureg._lib.array_info import cast_to_float, get_array_info
from gpureg._lib.exact_floats import exceeds_float64
from gpureg._lib.typing import Array

CHUNK_ROW_COUNT = 2**16  # Rows that a thread moves at a time.
# A table becomes one block if that has at most this many cells for each row, plus the allowance.
MAX_CELLS_PER_ROW = 4
CELL_ALLOWANCE = 2**12
MAX_BLOCK_CELLS = 2**22  # The size of each of several blocks, unless one series needs more.


def run_in_chunks(task: Callable[[slice], None], row_count: int, on_host: bool = True) -> None:
    """Call `task` on slices that cover `row_count` rows: in parallel on the host, or else once."""
    step = CHUNK_ROW_COUNT if on_host else max(row_count, 1)
    chunks = [slice(start, start + step) for start in range(0, row_count, step)]
    threads.run_parallel(task, chunks, threads.get_threads() if chunks[1:] else 1)


@dataclass(frozen=True)
class DenseBlock:
    """The layout of some series as one dense array, `length` positions long.

    Attributes
    ----------
    series_indices
        The series in the block.
    rows
        The table's rows that are in the block, or None for all.
    cell_indices
        The flat index of each of those rows, or None if the table already has the block's layout.
    time_major
        Whether the series of one position are adjacent in memory.
    time_index
        If the gaps were left out, each cell's position in the wide table.
    """

    series_indices: Array
    length: int
    rows: Array | None
    cell_indices: Array | None
    time_major: bool = False
    time_index: Array | None = None

    def scatter_rows(self, column: Array) -> Array:
        """Return `column`, whose last axis is the table's rows, with shape (..., series, time)."""
        series_count = len(self.series_indices)
        flat = column = column if self.rows is None else column[..., self.rows]
        if self.cell_indices is not None:
            flat, column = _allocate_missing(column, series_count * self.length)
            cell_indices = _copy_to_device(self.cell_indices, column)

            def scatter_chunk(chunk: slice) -> None:
                for index in np.ndindex(column.shape[:-1]):
                    targets = cell_indices[chunk].astype(np.intp, copy=False)
                    flat[index][targets] = column[index][chunk]

            run_in_chunks(scatter_chunk, len(cell_indices), type(column) is np.ndarray)
        if self.time_major:
            return flat.reshape(*flat.shape[:-1], self.length, series_count).swapaxes(-1, -2)
        return flat.reshape(*flat.shape[:-1], series_count, self.length)

    def gather_rows(self, dense: Array) -> Array:
        """Return the values of `rows` along a last axis. This is the inverse of `scatter_rows`."""
        dense = np.ma.getdata(dense) if sequences.is_masked(dense) else dense
        dense = dense.swapaxes(-1, -2) if self.time_major else dense
        flat = dense.reshape(*dense.shape[:-2], len(self.series_indices) * self.length)
        if self.cell_indices is None:
            return flat
        cell_indices = _copy_to_device(self.cell_indices, flat)
        if not isinstance(flat, np.ndarray):
            return flat.take(cell_indices, axis=-1)
        column = np.empty((*flat.shape[:-1], len(cell_indices)), flat.dtype)
        pairs = [(np.ascontiguousarray(flat[i]), column[i]) for i in np.ndindex(flat.shape[:-1])]

        def gather_chunk(chunk: slice) -> None:
            for source, target in pairs:
                source.take(cell_indices[chunk], out=target[chunk], mode="clip")

        run_in_chunks(gather_chunk, len(cell_indices))
        return column


def _copy_to_device(indices: Array, reference: Array) -> Array:
    return devices.from_host(get_array_info(reference), indices, reference)


def _allocate_missing(column: Array, cell_count: int) -> tuple[Array, Array]:
    """Return `cell_count` missing values for each row vector of `column`, and it in their dtype."""
    info, shape = get_array_info(column), (*column.shape[:-1], cell_count)
    if column.dtype.kind != "f":
        if exceeds_float64(column):
            if info.library != "numpy":
                raise TypeError(
                    "by= would round integers beyond 2**53 on a GPU, which has no masked arrays; "
                    "subtract their offset first, or pass them in NumPy"
                )
            return np.ma.array(np.zeros(shape, column.dtype), mask=True), column
        column = cast_to_float(info, column, info.dtype)
    elif sequences.is_masked(column):
        column = np.ma.filled(column, nan)
    missing = info.xp.empty(shape, dtype=column.dtype)
    run_in_chunks(lambda chunk: missing[..., chunk].fill(nan), cell_count, info.library == "numpy")
    return missing, column


def assemble_rows(parts: list[tuple[DenseBlock, Array]], row_count: int) -> Array:
    """Return a value for each row, given what each block gathered. Rows in no block get NaN."""
    first_block, first_values = parts[0]
    if first_block.rows is None:
        return first_values
    shape = (*first_values.shape[:-1], row_count)
    result: Array = get_array_info(first_values).xp.full(shape, nan, dtype=first_values.dtype)
    for block, values in parts:
        result[..., block.rows] = values
    return result


def plan_blocks(
    rows: RowIndex, window_length: int | None, min_rows: int = 0, min_length: int = 0
) -> Iterator[DenseBlock]:
    """Return the wide table as one block, or if it is sparse, blocks that give the same results.

    The results are those of windows of `window_length` positions, or of unbounded ones, that need
    `min_rows` observations. No block is shorter than `min_length`.
    """
    length = max(rows.position_count, min_length)
    max_cell_count = MAX_CELLS_PER_ROW * len(rows.series_indices) + CELL_ALLOWANCE
    if len(rows.row_counts) * length <= max_cell_count:
        return iter([_plan_single_block(rows, length)])
    return _plan_packed_blocks(rows, window_length, min_rows, min_length)


def _plan_single_block(rows: RowIndex, length: int) -> DenseBlock:
    series_count, row_count = len(rows.row_counts), len(rows.series_indices)
    cell_count = series_count * length
    # The block takes the order that most rows have in memory.
    sample = rows.series_indices[: 2 * series_count + 1]
    time_major = 2 * int(np.count_nonzero(sample[1:] != sample[:-1])) > len(sample)
    cell_indices: Array = np.empty(row_count, np.int32 if cell_count < 2**31 else np.intp)
    needs_scatter = row_count != cell_count

    def index_chunk(chunk: slice) -> None:
        nonlocal needs_scatter
        series, positions = rows.series_indices[chunk], rows.get_positions(chunk)
        outer, inner, stride = (
            (positions, series, series_count) if time_major else (series, positions, length)
        )
        indices = cell_indices[chunk]
        np.add(np.multiply(outer, stride, out=indices, dtype=indices.dtype), inner, out=indices)
        if not needs_scatter and (indices != np.arange(*chunk.indices(row_count))).any():
            needs_scatter = True

    run_in_chunks(index_chunk, row_count)
    if needs_scatter and rows.time:
        is_filled = np.zeros(cell_count, bool)
        run_in_chunks(lambda chunk: is_filled.put(cell_indices[chunk], True, "clip"), row_count)
        if np.count_nonzero(is_filled) < row_count:
            order = np.argsort(cell_indices, kind="stable")
            raise rows.make_repeated_date_error(order[1:][np.diff(cell_indices[order]) == 0].min())
    series_indices = np.arange(series_count)
    return DenseBlock(
        series_indices, length, None, cell_indices if needs_scatter else None, time_major
    )


def _plan_packed_blocks(
    rows: RowIndex, window_length: int | None, min_rows: int, min_length: int
) -> Iterator[DenseBlock]:
    """Yield blocks in which each gap is shortened.

    No window spans a gap of `window_length`, so longer ones shrink to that. For an unbounded window
    the gaps are removed, and `time_index` keeps the positions.
    """
    window_length = window_length and min(window_length, rows.position_count)
    # With this stride, the keys of two series are further apart than any window is long.
    stride = 2 * rows.position_count
    sort_keys = rows.series_indices * np.int64(stride) + rows.get_positions()
    order = np.argsort(sort_keys, kind="stable")
    sort_keys = sort_keys[order]
    if (repeated_rows := order[1:][sort_keys[1:] == sort_keys[:-1]]).size:
        raise rows.make_repeated_date_error(repeated_rows.min())
    if window_length and min_rows > 1:
        is_used = _find_used_rows(sort_keys, window_length, min_rows)
        order, sort_keys = order[is_used], sort_keys[is_used]
    if not len(order):
        yield DenseBlock(np.arange(0), 0, order, order)
        return

    series_indices, positions = np.divmod(sort_keys, stride)
    starts = np.flatnonzero(np.diff(series_indices, prepend=-1))
    steps = np.diff(positions, prepend=0)
    steps[starts] = positions[starts] + 1
    packed_positions = np.cumsum(np.minimum(steps, window_length or 1)) - 1
    row_counts = np.diff(starts, append=len(order))
    packed_positions -= np.repeat(np.r_[0, packed_positions[starts[1:] - 1] + 1], row_counts)
    lengths = np.maximum(packed_positions[starts + row_counts - 1] + 1, min_length)

    exponents = np.frexp(lengths)[1]  # Series whose lengths are within a factor of 2 share blocks.
    for exponent in np.unique(exponents).tolist():
        bucket = np.flatnonzero(exponents == exponent)
        max_series_count = max(1, MAX_BLOCK_CELLS >> exponent)
        for batch in np.split(bucket, range(max_series_count, len(bucket), max_series_count)):
            counts, length = row_counts[batch], int(lengths[batch].max())
            offsets = starts[batch] - (np.cumsum(counts) - counts)
            indices = np.arange(counts.sum()) + np.repeat(offsets, counts)
            cells = np.repeat(np.arange(len(batch)) * length, counts) + packed_positions[indices]
            time_index = None
            if not window_length and rows.time:
                time_index = np.full((len(batch), length), float(rows.position_count))
                time_index.reshape(-1)[cells] = positions[indices]
            batch_series = series_indices[starts[batch]]
            yield DenseBlock(batch_series, length, order[indices], cells, time_index=time_index)


def _find_used_rows(sort_keys: Array, window_length: int, min_rows: int) -> Array:
    """Return whether each row lies in a window that ends at a row and has `min_rows` rows."""
    ends = sort_keys[min_rows - 1 :]
    ends = ends[ends - sort_keys[: len(ends)] < window_length]
    next_ends = np.append(ends, sort_keys[-1] + window_length)[np.searchsorted(ends, sort_keys)]
    is_used: Array = next_ends - sort_keys < window_length
    return is_used
