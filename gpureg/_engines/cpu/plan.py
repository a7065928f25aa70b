"""Plan how the CPU kernel traverses a job. A plan is a pure function of shapes and strides.

Each series is split in time into segments, and each *series segment* occupies one SIMD lane. A
*lane group* is one vector of them. A *series group* is several lane groups that move through time
together, one *tile* of windows at a time. A *task* is a range of lane groups for one thread.
"""

from functools import cache, lru_cache
from itertools import pairwise
from math import isqrt
from typing import NamedTuple

import numpy as np
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import ArrayLike

from gpureg._engines.cpu.memory import CACHE_LINE_BYTES
from gpureg._engines.interface import BLOCK_LENGTH, Algorithm, Job
from gpureg._engines.layout import Axis, Layout, ceil_div, create_layout
from gpureg._lib.typing import Array, DType, Shape
from gpureg._math.accumulators.base import Accumulator
from gpureg._math.accumulators.selection import select_accumulator
from gpureg._math.merge_schedule import build_merge_schedule, choose_block_length
from gpureg._math.statistics import is_linear_in_y

MAX_SCAN_LENGTH = 64  # A longer sequential scan exceeds the error bound in float32.
MIN_CHUNK_LENGTH = 16  # See `templates/missing_values.py`.
TILE_BYTES = 3 * 2**16  # A tile should fit the L2 cache.
TIME_MAJOR_TILE_LENGTH = 128
SERIES_GROUP_BYTES = 2**21  # One window of a time-major series group, which is read twice.
MIN_TASK_SIZE = 2**16  # With fewer values, waking a thread costs more than it saves.
TASK_SIZE = 2**21  # Values in a task. Ctrl-C takes effect between tasks.

# When a scan is split in time, and into how many series segments; see `parallel_scan.py`.
PARALLEL_SCAN_MAX_SERIES = 4
PARALLEL_SCAN_MIN_LENGTH = 2**18
PARALLEL_SCAN_SEGMENT_COUNT = 128
SINGLE_PASS, FIRST_PASS, SECOND_PASS = 0, 1, 2


class Variant(NamedTuple):
    """What a kernel is compiled for. It excludes window lengths, shapes and strides."""

    accumulator: Accumulator
    algorithm: Algorithm
    storage_dtype: str  # Of the arrays.
    compute_dtype: str  # Of the states.
    lane_count: int
    # If set, it computes the windows that have missing values, and `accumulator` the others.
    masked: "Variant | None" = None

    @property
    def input_count(self) -> int:
        """The number of input arrays. Regressors in a design table are not among them."""
        return 1 if self.accumulator.precomputed_count else self.accumulator.model.input_count


class KernelParameters(NamedTuple):
    """The kernel's scalar arguments. It receives them as a record of `PARAMETERS_DTYPE`."""

    min_r2: float
    ridge: float
    decay: float
    series_length: int
    window_count: int  # In each series.
    window_length: int
    min_periods: int
    left_padding: int
    block_length: int
    middle_block_count: int  # The whole blocks in a window, less one.
    remainder: int  # The window's length beyond whole blocks.
    merge_count: int  # The merges for each middle state, or -1 if it grows block by block.
    state_count: int  # The states that a lane group keeps between tiles.
    group_state_size: int  # The elements of the compute dtype that a lane group keeps.
    temporary_size: int  # The elements of that dtype that all lane groups share.
    chunk_length: int  # A tile has a whole number of these; see `templates/missing_values.py`.
    tile_length: int  # The windows in a tile.
    pivot_row: int  # The tile's row for the first window's last value.
    column_stride: int  # From one input or output to the next, in the tile.
    prefetch_stride: int  # The elements of the next lane group to prefetch for each window.
    scan_pass: int  # `SINGLE_PASS`, `FIRST_PASS` or `SECOND_PASS`.
    array_count: int  # The output and the inputs.
    series_count: int
    padded_series_count: int  # The lanes that one segment of all series occupies.
    inner_size: int
    segment_length: int  # The windows in a segment.
    series_segment_count: int
    series_group_size: int  # In lane groups.
    output_stride: int


PARAMETERS_DTYPE = np.dtype(list(KernelParameters.__annotations__.items()))


class Plan(NamedTuple):
    """The kernel for a job, its arguments, and the tasks for each panel of `loop_axes`."""

    variant: Variant
    parameters: KernelParameters
    parameter_record: Array  # `parameters`, as an array of one record.
    int_table: Array  # Each array's outer, inner and time stride, and then the algorithm's table.
    float_table: Array
    scratch_bytes: int
    loop_axes: tuple[Axis, ...]
    tasks: list[tuple[int, int]]  # The start and the stop of each task's lane groups.


class _Blocking(NamedTuple):
    """How an algorithm divides a window into blocks, and the two tables that it reads."""

    block_length: int
    middle_block_count: int = 0
    remainder: int = 0
    int_table: ArrayLike = ()
    float_table: ArrayLike = ()


@cache
@global_compiler_lock  # llvmlite takes its own lock, which a forked child must not inherit.
def _has_avx512() -> bool:
    return bool(binding.get_host_cpu_features().get("avx512f"))


def select_variant(job: Job, dtype: DType) -> Variant:
    """Return the kernel variant for `job` on arrays of `dtype`."""
    accumulator = job.accumulator
    # With missing values, a block's reference value can be far from its other values, and float32
    # would lose too many digits.
    allows_float32 = is_linear_in_y(accumulator.model) and not accumulator.skips_missing
    compute_dtype = dtype.name if allows_float32 else "float64"
    # Two AVX2 registers for each field hide the latency of an addition, but a large state that also
    # tests for missing values would spill.
    max_wide_size = (
        9 if accumulator.model.has_fast_decay else 4
    )  # That scan has one state, not two.
    is_wide = (
        not accumulator.skips_missing or accumulator.state_size <= max_wide_size or _has_avx512()
    )
    lane_count = (64 if is_wide else 32) // np.dtype(compute_dtype).itemsize
    return Variant(accumulator, job.algorithm, dtype.name, compute_dtype, lane_count)


@cache
def select_full_accumulator(accumulator: Accumulator) -> Accumulator | None:
    """Return a faster accumulator for the windows without a missing value, if there is one."""
    model = accumulator.model
    is_full_sample = "solution" in model.stats or model.squares_residuals
    if model.window != "plain" or model.is_weighted or is_full_sample:
        return None
    if not (model.allows_missing and accumulator.is_mergeable):
        return None
    return select_accumulator(model._replace(allows_missing=False))


def _get_max_scan_length(job: Job) -> int:
    if job.window_length > 2**14:  # The error bound ends here, so keep the ring buffers small.
        return isqrt(job.window_length)
    # With missing values, a scan may extend a middle state that has one distant value.
    has_sparse_middle = job.accumulator.skips_missing and job.window_length > MAX_SCAN_LENGTH
    return BLOCK_LENGTH if has_sparse_middle else MAX_SCAN_LENGTH


def _choose_blocking(job: Job) -> _Blocking:
    if job.algorithm == "scan":
        return _Blocking(BLOCK_LENGTH)
    if job.algorithm == "direct":
        indices, weights = job.compute_taps()
        taps = np.stack([indices - indices[0], weights], axis=1)
        return _Blocking(BLOCK_LENGTH, int_table=indices, float_table=taps)
    window_length = job.window_length
    block_length = choose_block_length(window_length, _get_max_scan_length(job))
    block_count, remainder = divmod(window_length, block_length)
    # Times count from the middle of a block of windows, which keeps the sums small.
    suffix_times = np.arange(block_length + remainder) - (window_length + block_length) // 2
    prefix_times = suffix_times[:block_length] + window_length
    center_times = suffix_times[:block_length] + (window_length - 1) / 2
    times = np.concatenate([prefix_times, center_times, suffix_times])
    return _Blocking(
        block_length, block_count - 1, remainder, build_merge_schedule(block_count - 1), times
    )


def _partition_work(job: Job, layout: Layout, lane_count: int, max_threads: int) -> tuple[int, int]:
    """Return the number of segments in each series, and the number of tasks."""
    series_count, window_count = layout.series_count, job.count_windows(layout.time.size)
    # The prefix-suffix algorithm reads one window before a segment's first result, so a series
    # with few windows allows few segments.
    warmup, appends_per_window = (
        (1, job.window_length) if job.algorithm == "direct" else (job.window_length, 1)
    )
    append_count = series_count * (window_count + warmup) * appends_per_window
    cost = append_count * ceil_div(job.accumulator.state_size, 8)
    thread_count = max(1, min(max_threads, cost // MIN_TASK_SIZE))
    task_count = thread_count * max(1, cost // (TASK_SIZE * thread_count))
    if job.algorithm == "scan":
        is_long = window_count >= PARALLEL_SCAN_MIN_LENGTH
        if series_count <= PARALLEL_SCAN_MAX_SERIES and is_long and job.accumulator.is_mergeable:
            # The segment count ignores the thread count, since the results' last bits depend on it.
            segment_count = 1 if layout.loop_axes else PARALLEL_SCAN_SEGMENT_COUNT // series_count
            return segment_count, task_count
        has_one_task_per_thread = layout.is_time_major and task_count < 16 * thread_count
        return 1, thread_count if has_one_task_per_thread else task_count
    has_adjacent_lanes = layout.is_time_major and layout.inner.size >= lane_count
    if has_adjacent_lanes and window_count >= thread_count * warmup // 2:
        # Split time, because threads that write to the same new pages would each zero them.
        segments_per_thread = max(1, window_count // (16 * warmup * thread_count))
        segment_count = min(task_count, thread_count * segments_per_thread)
        return segment_count, max(segment_count, task_count // 16)
    if series_count >= 4 * lane_count * task_count:
        return 1, task_count
    min_task_windows = 8 * warmup * lane_count
    tasks_per_thread = max(1, series_count * window_count // (min_task_windows * thread_count))
    task_count = min(task_count, thread_count * tasks_per_thread)
    return ceil_div(lane_count * task_count, series_count), task_count


def _choose_parameters(
    job: Job, variant: Variant, layout: Layout, blocking: _Blocking, segment_count: int
) -> KernelParameters:
    """Size the segments, the tiles and the series groups."""
    accumulator, lane_count, time = variant.accumulator, variant.lane_count, layout.time
    window_count, series_count = job.count_windows(time.size), layout.series_count
    itemsize = np.dtype(variant.storage_dtype).itemsize
    is_scan = job.algorithm == "scan"

    # Segments start at a block boundary, so no result depends on the layout or the thread count.
    alignment = 1 if job.algorithm == "direct" else blocking.block_length
    segment_length = ceil_div(window_count, segment_count * alignment) * alignment
    segment_length = min(window_count, segment_length)
    # With padding, all lanes of a lane group are at the same time, as a design table requires.
    # Among many series, it wastes few lanes.
    is_padded = accumulator.precomputed_count or series_count >= 16 * lane_count
    padded_count = ceil_div(series_count, lane_count) * lane_count if is_padded else series_count
    series_segment_count = padded_count * ceil_div(window_count, segment_length)

    merge_count = len(build_merge_schedule(blocking.middle_block_count))
    state_count = blocking.middle_block_count + is_scan
    # These statistics use float64, which is accurate enough for a long sequence of merges.
    if (
        window_count == 1
        and blocking.middle_block_count
        and not is_linear_in_y(job.accumulator.model)
    ):
        merge_count, state_count = -1, 1

    chunk_length = (
        alignment * ceil_div(MIN_CHUNK_LENGTH, alignment) if variant.masked else alignment
    )
    group_state_size, temporary_size = _size_states(variant, blocking, state_count, chunk_length)
    if layout.is_time_major and layout.inner.size >= lane_count:
        window_bytes = min(job.window_length, window_count) * variant.input_count * itemsize
        group_bytes = max(lane_count * window_bytes, 8 * group_state_size)
        max_group_size = min(ceil_div(series_segment_count, lane_count), 1024)
        series_group_size = min(max_group_size, max(1, SERIES_GROUP_BYTES // group_bytes))
        tile_length = TIME_MAJOR_TILE_LENGTH
    else:
        row_bytes = _count_tile_columns(variant) * lane_count * itemsize
        max_length = max(segment_length, blocking.middle_block_count * blocking.block_length)
        series_group_size, tile_length = 1, min(max(TILE_BYTES // row_bytes, 256), max_length)
    tile_length = ceil_div(tile_length, chunk_length) * chunk_length
    pivot_row = job.window_length - 1
    if job.algorithm == "prefix_suffix":  # It does not read the middle of a window again.
        pivot_row = min(pivot_row, tile_length + blocking.remainder)
    # If the next lane group is contiguous, it is prefetched while this one is computed.
    is_contiguous = (time.y_stride, layout.inner.y_stride) == (1, time.size)

    return KernelParameters(
        min_r2=job.min_r2,
        ridge=job.ridge,
        decay=job.decay,
        series_length=time.size,
        window_count=window_count,
        window_length=job.window_length,
        min_periods=job.min_periods,
        left_padding=job.left_padding,
        block_length=blocking.block_length,
        middle_block_count=blocking.middle_block_count,
        remainder=blocking.remainder,
        merge_count=merge_count,
        state_count=state_count,
        group_state_size=group_state_size,
        temporary_size=temporary_size,
        chunk_length=chunk_length,
        tile_length=tile_length,
        pivot_row=pivot_row,
        # An odd number of rows maps the columns to different cache sets.
        column_stride=((pivot_row + 1 + tile_length) | 1) * lane_count,
        prefetch_stride=lane_count if window_count <= tile_length and is_contiguous else 0,
        scan_pass=FIRST_PASS if is_scan and segment_count > 1 else SINGLE_PASS,
        array_count=1 + variant.input_count,
        series_count=series_count,
        padded_series_count=padded_count,
        inner_size=layout.inner.size,
        segment_length=segment_length,
        series_segment_count=series_segment_count,
        series_group_size=series_group_size,
        output_stride=layout.output_stride,
    )


def _size_states(
    variant: Variant, blocking: _Blocking, state_count: int, chunk_length: int
) -> tuple[int, int]:
    """Return `group_state_size` and `temporary_size` of `KernelParameters`."""
    accumulator, lane_count = variant.accumulator, variant.lane_count
    suffix_count, state_size = blocking.block_length + blocking.remainder, accumulator.state_size
    if not variant.masked:
        return state_count * state_size * lane_count, suffix_count * state_size * lane_count
    # These count vectors. Each has at least a cache line, so three cover the alignment of the
    # sections in `templates/missing_values.py`, and the indices of the ring buffers.
    itemsize = np.dtype(variant.compute_dtype).itemsize
    masked_size = variant.masked.accumulator.state_size * 8 // itemsize
    history_size, padding = 2, 3
    group_size = history_size + state_count * (state_size + masked_size) + padding
    results_size = chunk_length * (1 + accumulator.output_count)
    temporary_size = results_size + suffix_count * max(state_size, masked_size) + padding
    return group_size * lane_count, temporary_size * lane_count


def _count_tile_columns(variant: Variant) -> int:
    """Return the number of outputs and inputs in a tile, where y shares the first output's."""
    return variant.accumulator.output_count + variant.input_count - 1


def _count_scratch_bytes(variant: Variant, parameters: KernelParameters) -> int:
    """Return the size of the states, the offset tables and the tile, each on a cache line."""
    states_size = (
        parameters.temporary_size + parameters.series_group_size * parameters.group_state_size
    )
    table_size = (2 + variant.input_count) * (variant.lane_count + 1)
    tile_size = _count_tile_columns(variant) * parameters.column_stride
    element_count = states_size + parameters.series_group_size * table_size + tile_size
    return 8 * element_count + 3 * CACHE_LINE_BYTES


def pack_parameters(parameters: KernelParameters) -> Array:
    """Return `parameters` as the record array that the kernel takes."""
    return np.array([tuple(parameters)], PARAMETERS_DTYPE)


@lru_cache(256)
def create_plan(
    job: Job,
    masked_accumulator: Accumulator | None,
    shape: Shape,
    strides: tuple[tuple[int, ...], ...],
    dtype: DType,
    max_threads: int,
) -> Plan:
    """Plan `job` for a y of `shape` and `dtype`. `strides` is from `get_strides`, in bytes.

    If there is a `masked_accumulator`, that of `job` is from `select_full_accumulator`.
    """
    variant = select_variant(job, dtype)
    if masked_accumulator:
        job = job._replace(accumulator=masked_accumulator)
        variant = variant._replace(masked=select_variant(job, dtype))
    blocking = _choose_blocking(job)
    element_strides = [[stride // dtype.itemsize for stride in row] for row in strides]
    layout = create_layout(shape, element_strides, job.axis)
    segment_count, task_count = _partition_work(job, layout, variant.lane_count, max_threads)
    parameters = _choose_parameters(job, variant, layout, blocking, segment_count)

    stride_table = np.transpose([layout.outer.strides, layout.inner.strides, layout.time.strides])
    algorithm_table = np.array(blocking.int_table, np.intp)
    lane_group_count = ceil_div(parameters.series_segment_count, variant.lane_count)
    task_count = min(task_count, lane_group_count)
    task_bounds = [lane_group_count * task // task_count for task in range(task_count + 1)]
    return Plan(
        variant=variant,
        parameters=parameters,
        parameter_record=pack_parameters(parameters),
        int_table=np.concatenate([stride_table.ravel(), algorithm_table.ravel()]),
        float_table=np.array(blocking.float_table, variant.compute_dtype).ravel(),
        scratch_bytes=_count_scratch_bytes(variant, parameters),
        loop_axes=layout.loop_axes,
        tasks=list(pairwise(task_bounds)),
    )
