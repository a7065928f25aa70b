"""Split a job into launches of the interpreter. A task is one block of one series' windows."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import nan, prod
from typing import NamedTuple

import numpy as np

from gpureg._engines import shared_design
from gpureg._engines.chunking import slice_broadcast
from gpureg._engines.interface import MAX_CACHED_WEIGHT_BYTES, Job
from gpureg._engines.interpreted.programs import JOB_CONSTANTS
from gpureg._engines.interpreted.schedule import Schedule, build_range_schedule, build_schedule
from gpureg._engines.layout import ceil_div, get_strides
from gpureg._engines.range_interface import RangeJob
from gpureg._lib.typing import Array, Shape

MAX_BLOCK_LENGTH = 2**13  # It bounds the size of a schedule, except that of a scan.
MIN_RANGE_WINDOW_COUNT = 2**12  # The windows in time in one schedule, unless fewer remain.
MAX_OFFSET_COUNT = 2**17  # The size of a launch's table of series.
MAX_SHARED_HISTORY_SIZE = 2**19  # The most values of shared regressors in one window.
MIN_SHARED_SERIES_COUNT = 6  # With fewer, a design table costs more than it saves.

_get_cached_schedule = lru_cache(16)(build_schedule)


class Backend(NamedTuple):
    """An engine's part in planning a job."""

    base: Array  # It has the inputs' dtype, and their offsets count from its first element.
    get_address: Callable[[Array], int]
    allocate_table: Callable[[Shape], Array]  # It returns an uninitialized float64 array.
    max_table_size: int  # The most values in a design table.
    min_task_count: int  # Below this, windows are split into shorter blocks.


class SharedTables(NamedTuple):
    """The float64 tables of the regressors that all series share, for whole blocks of windows."""

    design: Array  # The `DesignFactors` of each window.
    regressors: Array  # The regressors at each time, from the first window's start.

    @property
    def history_length(self) -> int:
        """The row of `regressors` at which the first window ends."""
        return len(self.regressors) - len(self.design)


class Launch(NamedTuple):
    """The tasks for some series of a job, and a range of their windows.

    Offsets and strides count elements. Those of `out` come first, and count from its start. Those
    of every input count from the start of `base`, so that one kernel takes any number of arrays.
    """

    schedule: Schedule
    constants: Array
    base: Array
    out: Array
    tables: SharedTables | None
    offsets: Array  # For each series and array, the offset of its first element.
    time_strides: Array  # For each array.
    output_stride: int
    series_length: int
    first_end: int  # The time at which the first window ends. It is the first one in `out`.
    window_count: int
    block_length: int

    @property
    def block_count(self) -> int:
        """The number of blocks in each series."""
        return ceil_div(self.window_count, self.block_length)


def iter_launches(
    backend: Backend, job: Job, inputs: Sequence[Array], out: Array
) -> Iterator[Launch]:
    """Yield the launches that fill `out`. Each must be queued before the next one is requested."""
    y, *xs = inputs
    length, history_length = y.shape[job.axis], job.window_length - 1
    first_end = history_length - job.left_padding
    if (
        all(x.size == length for x in xs)
        and y.size >= MIN_SHARED_SERIES_COUNT * length
        and history_length * len(xs) <= MAX_SHARED_HISTORY_SIZE
        and shared_design.supports_model(job.accumulator.model)
    ):
        yield from _iter_shared_launches(backend, job, inputs, out, first_end)
    else:
        yield from _iter_series_batches(backend, job, inputs, out, first_end)


def _iter_shared_launches(
    backend: Backend, job: Job, inputs: Sequence[Array], out: Array, first_end: int
) -> Iterator[Launch]:
    """For each range of windows, fill the tables of the shared regressors, and then use them."""
    y, *xs = inputs
    table_job = job._replace(accumulator=shared_design.get_accumulator(job.accumulator.model))
    design_job = shared_design.create_design_job(job)
    x_series = [x[(0,) * job.axis + (slice(None),) + (0,) * (y.ndim - job.axis - 1)] for x in xs]

    window_count, row_size = out.shape[1 + job.axis], table_job.accumulator.precomputed_count
    max_row_count = backend.max_table_size // row_size
    max_block_length = min(job.window_length, MAX_BLOCK_LENGTH, max_row_count)
    block_length = _balance_length(window_count, max_block_length)
    block_count = _balance_length(
        ceil_div(window_count, block_length), max_row_count // block_length
    )
    row_count = block_count * block_length
    tables = SharedTables(
        design=backend.allocate_table((row_count, row_size)),
        regressors=backend.allocate_table((row_count + job.window_length - 1, len(xs))),
    )
    for start in range(0, window_count, row_count):
        first_time = start - job.left_padding
        tables.regressors[...] = nan
        for index, x in enumerate(x_series):
            values = x[max(first_time, 0) : first_time + len(tables.regressors)]
            tables.regressors[max(-first_time, 0) :][: len(values), index] = values
        end, design_inputs = first_end + start, [x_series[0], *x_series]
        yield from _iter_series_batches(backend, design_job, design_inputs, tables.design.T, end)
        part = out[(slice(None),) * (1 + job.axis) + (slice(start, start + row_count),)]
        yield from _iter_series_batches(backend, table_job, [y], part, end, tables, block_length)


def _balance_length(total_length: int, max_length: int) -> int:
    """Return the least part length that needs no more parts than `max_length` does."""
    return ceil_div(total_length, ceil_div(total_length, max_length))


def _choose_block_length(job: Job, window_count: int, max_block_count: int) -> int:
    """Return the windows in a task, if more than `max_block_count` blocks would add no speed."""
    if job.algorithm == "direct":
        return 1
    block_length = ceil_div(window_count, max_block_count)
    if job.algorithm == "scan":  # An explicit time has no value for a row before the series.
        return window_count if job.accumulator.model.has_explicit_time else block_length
    return _balance_length(window_count, min(block_length, job.window_length, MAX_BLOCK_LENGTH))


def _iter_series_batches(
    backend: Backend, job: Job, inputs: Sequence[Array], out: Array, first_end: int,
    tables: SharedTables | None = None, block_length: int = 0,
) -> Iterator[Launch]:  # fmt: skip
    y, window_count = inputs[0], out.shape[1 + job.axis]
    series_count = y.size // y.shape[job.axis]
    max_block_count = max(1, backend.min_task_count // series_count)
    block_length = block_length or _choose_block_length(job, window_count, max_block_count)
    history_length = (window_count - 1) // block_length * block_length * (job.algorithm == "scan")
    is_small = max(history_length, block_length) <= MAX_BLOCK_LENGTH
    is_cacheable = is_small and len(job.weights) <= MAX_CACHED_WEIGHT_BYTES
    schedule = (_get_cached_schedule if is_cacheable else build_schedule)(
        job._replace(axis=0, min_periods=0, left_padding=0, min_r2=0, ridge=0),
        block_length,
        history_length,
    )
    return _create_launches(backend, job, schedule, inputs, out, first_end, block_length, tables)


def iter_range_launches(
    backend: Backend, range_job: RangeJob, inputs: Sequence[Array], times: Array, starts: Array,
    out: Array,
) -> Iterator[Launch]:  # fmt: skip
    """Like `iter_launches`, for a `RangeRunner` with `times` and `starts` on the host.

    A schedule depends on those two, so only series that share them run side by side.
    """
    accumulator, min_periods, min_r2, decay_rate, ridge = range_job
    job = Job(accumulator, 1, 1, min_periods, min_r2=min_r2, decay=decay_rate, ridge=ridge)
    times, starts = np.broadcast_arrays(times, starts)
    for index in range(len(times)):
        series = slice(index, index + 1) if len(times) > 1 else slice(None)
        arrays, row = [slice_broadcast(array, (series, slice(None))) for array in inputs], 0
        while row < times.shape[1]:
            schedule, count = build_range_schedule(
                job, starts[index], times[index], row, MIN_RANGE_WINDOW_COUNT
            )
            part = out[:, series, row : row + count]
            yield from _create_launches(backend, job, schedule, arrays, part, row, count, None)
            row += count


def _create_launches(
    backend: Backend, job: Job, schedule: Schedule, inputs: Sequence[Array], out: Array,
    first_end: int, block_length: int, tables: SharedTables | None,
) -> Iterator[Launch]:  # fmt: skip
    y, axis = inputs[0], job.axis
    series_shape, window_count = (*y.shape[:axis], 1, *y.shape[axis + 1 :]), out.shape[1 + axis]
    series_count = prod(series_shape)
    constants = np.array([*(getattr(job, n) for n in JOB_CONSTANTS), *schedule.programs.constants])

    (output_stride, *out_strides), *input_strides = get_strides(inputs, out)
    strides = np.array(
        [np.array(out_strides) // out.itemsize, *np.array(input_strides) // y.itemsize]
    )
    addresses = np.array(
        [backend.get_address(array) for array in (backend.base, *inputs)], np.int64
    )
    starts = (addresses - addresses[0]) // y.itemsize
    batch_size = max(1, MAX_OFFSET_COUNT // len(strides))
    for start in range(0, series_count, batch_size):
        series = np.arange(start, min(start + batch_size, series_count))
        yield Launch(
            schedule=schedule,
            constants=constants,
            base=backend.base,
            out=out,
            tables=tables,
            offsets=np.stack(np.unravel_index(series, series_shape), axis=1) @ strides.T + starts,
            time_strides=strides[:, axis].copy(),
            output_stride=output_stride // out.itemsize,
            series_length=y.shape[axis],
            first_end=first_end,
            window_count=window_count,
            block_length=block_length,
        )
