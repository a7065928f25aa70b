"""Plan how the CPU kernels traverse a `RangeJob`. A plan is a pure function of shapes.

The last bits of a result depend on the segments, so those ignore the thread count.
"""

from functools import lru_cache
from itertools import pairwise
from math import gcd
from typing import NamedTuple

import numpy as np

from gpureg._engines.cpu.memory import CACHE_LINE_BYTES
from gpureg._engines.cpu.plan import MIN_TASK_SIZE, TASK_SIZE, Variant
from gpureg._engines.interface import BLOCK_LENGTH
from gpureg._engines.layout import ceil_div
from gpureg._engines.range_interface import RangeJob
from gpureg._lib.typing import Array, DType, Shape

LANE_COUNT = 4
# For bounded windows; see `templates/range_windows.py`.
SPAN_LENGTH, LEAF_BITS = 2**14, 10
MIN_PANEL_SIZE = 2**16  # With fewer values, the kernel for shared times is not worth compiling.
MAX_CHECKPOINT_BYTES = 2**19  # Larger states get a shorter span.
# A segment reads up to one span before its first row, so it is short only to occupy more threads.
MIN_SEGMENT_LENGTH, MAX_SEGMENT_LENGTH, MIN_ITEM_COUNT = 2**13, 2**16, 64
# The kernel's scratch memory, apart from what it needs for each row of a block.
CURSOR_TABLE_ROW_COUNT, EXTRA_STATE_COUNT = 21, 5
# A scan of fewer series than this is split in time, into about as many series segments.
SCAN_ITEM_COUNT = 128
MIN_SCAN_SEGMENT_LENGTH = 2**10
MAX_REUSED_DECAY_COUNT = 2**13  # The decays of this many rows stay in a core's cache.
MIN_PARALLEL_SCAN_LENGTH = 2**17  # Unless lanes would be unused, a shorter series is not split.

COMPUTE_WINDOWS = 0
BUILD_LEAVES, BUILD_NODES, ACCUMULATE_SEGMENTS, CARRY_STATES = PREPARATORY_OPERATIONS = 1, 2, 3, 4


class RangeParameters(NamedTuple):
    """The kernels' scalar arguments. They receive them as a record of `PARAMETERS_DTYPE`."""

    min_r2: float
    ridge: float
    decay_rate: float
    min_periods: int
    segment_length: int
    segment_count: int  # In each series. In a scan, only whole segments count.
    first_segment: int = 0  # In a scan, the index of the first of those segments.
    span_length: int = 0
    leaf_bits: int = 0
    checkpoint_count: int = 0
    reuses_decays: int = 0  # In a scan, whether all lane groups have the same times.


PARAMETERS_DTYPE = np.dtype(list(RangeParameters.__annotations__.items()))


class Launch(NamedTuple):
    """A kernel's parameters as an array of one record, and each task's start and stop."""

    parameter_record: Array
    tasks: list[tuple[int, int]]


class RangePlan(NamedTuple):
    """The kernel for a job, and its launches.

    Attributes
    ----------
    shares_rows
        Whether a lane group's lanes are consecutive series at the same row.
    segments
        The launch over all series segments.
    series
        The launch over whole series, which builds a tree's nodes or carries a scan's states.
    remainders
        The launch for the rows of a scan that follow its whole segments, if there are any.
    state_shape
        The shape of the trees, or of the states before a scan's segments.
    """

    variant: Variant
    shares_rows: bool
    scratch_bytes: int
    segments: Launch
    series: Launch
    remainders: Launch | None
    state_shape: Shape


def _create_launch(
    parameters: RangeParameters, item_count: int, cost: int, max_threads: int
) -> Launch:
    """Divide `item_count` items among tasks. `cost` is about their number of values."""
    thread_count = max(1, min(max_threads, cost // MIN_TASK_SIZE))
    task_count = min(item_count, thread_count * max(1, cost // (TASK_SIZE * thread_count)))
    bounds = [item_count * task // task_count for task in range(task_count + 1)]
    return Launch(np.array([tuple(parameters)], PARAMETERS_DTYPE), list(pairwise(bounds)))


def _estimate_cost(job: RangeJob, shape: Shape) -> int:
    return shape[0] * shape[1] * ceil_div(job.accumulator.state_size, 2)


def _plan_scan(
    job: RangeJob, shape: Shape, dtype: DType, shares_times: bool, max_threads: int
) -> RangePlan:
    (series_count, row_count), segment_count = shape, 1
    if series_count < LANE_COUNT or row_count >= MIN_PARALLEL_SCAN_LENGTH:
        max_count = min(SCAN_ITEM_COUNT // series_count, row_count // MIN_SCAN_SEGMENT_LENGTH)
        segment_count = max(1, max_count // LANE_COUNT * LANE_COUNT)
    length = row_count // segment_count
    if segment_count > 1 and length % BLOCK_LENGTH == 0:  # The lanes would share cache sets.
        length -= 1
    parameters = RangeParameters(
        job.min_r2, job.ridge, job.decay_rate, job.min_periods, length, segment_count
    )
    block_count = 1  # The blocks whose time offsets and decays the scratch memory holds.
    if shares_times and segment_count == 1 and row_count <= MAX_REUSED_DECAY_COUNT:
        parameters = parameters._replace(reuses_decays=1)
        block_count = ceil_div(row_count, BLOCK_LENGTH)
    group_count = ceil_div(series_count * segment_count, LANE_COUNT)
    series_group_count, remainders = ceil_div(series_count, LANE_COUNT), None
    if length * segment_count < row_count:
        last_segment = parameters._replace(first_segment=segment_count, segment_count=1)
        remainders = _create_launch(last_segment, series_group_count, 0, 1)
    state_shape = (job.accumulator.state_size, series_count, segment_count + 1)
    return RangePlan(
        Variant(job.accumulator, "scan", dtype.name, "float64", LANE_COUNT),
        shares_rows=False,
        scratch_bytes=8 * 2 * (1 + block_count * BLOCK_LENGTH) * LANE_COUNT + 2 * CACHE_LINE_BYTES,
        segments=_create_launch(parameters, group_count, _estimate_cost(job, shape), max_threads),
        series=_create_launch(parameters, series_group_count, 0, 1),
        remainders=remainders,
        state_shape=state_shape if segment_count > 1 else (0, 0, 0),
    )


def _count_segments(series_count: int, row_count: int) -> int:
    """Return the number of segments in each series, for bounded windows."""
    count = ceil_div(row_count, MAX_SEGMENT_LENGTH)
    if series_count >= MIN_ITEM_COUNT:
        return count
    count = max(count, min(MIN_ITEM_COUNT // series_count, row_count // MIN_SEGMENT_LENGTH))
    # Fill the lanes, and give two threads equal shares.
    multiple = 2 * LANE_COUNT if series_count * count > LANE_COUNT else LANE_COUNT
    multiple //= gcd(multiple, series_count)
    return ceil_div(count, multiple) * multiple


def _plan_windows(
    job: RangeJob, shape: Shape, dtype: DType, shares_rows: bool, max_threads: int
) -> RangePlan:
    (series_count, row_count), field_count = shape, job.accumulator.state_size
    width = LANE_COUNT if shares_rows else 1
    series_count = ceil_div(series_count, width) * width  # Unused lanes repeat the last series.
    max_span_length = MAX_CHECKPOINT_BYTES // (8 * field_count * LANE_COUNT) * BLOCK_LENGTH
    span_length = max(2**LEAF_BITS, min(SPAN_LENGTH, max_span_length))
    segment_count = _count_segments(series_count, row_count)
    parameters = RangeParameters(
        job.min_r2,
        job.ridge,
        job.decay_rate,
        job.min_periods,
        ceil_div(row_count, segment_count),
        segment_count,
        span_length=span_length,
        leaf_bits=LEAF_BITS,
        checkpoint_count=ceil_div(min(span_length, row_count), BLOCK_LENGTH) + 1,
    )
    state_count = EXTRA_STATE_COUNT + BLOCK_LENGTH + parameters.checkpoint_count
    lane_size = state_count * field_count + CURSOR_TABLE_ROW_COUNT + BLOCK_LENGTH
    group_count = ceil_div(series_count * segment_count, LANE_COUNT)
    whole_series = parameters._replace(segment_count=1)
    return RangePlan(
        Variant(job.accumulator, "prefix_suffix", dtype.name, "float64", LANE_COUNT),
        shares_rows=shares_rows,
        scratch_bytes=8 * lane_size * LANE_COUNT + 2 * CACHE_LINE_BYTES,
        segments=_create_launch(parameters, group_count, _estimate_cost(job, shape), max_threads),
        series=_create_launch(whole_series, ceil_div(series_count, LANE_COUNT), 0, 1),
        remainders=None,
        state_shape=(series_count // width, 2 * (row_count >> LEAF_BITS) * field_count * width),
    )


@lru_cache(256)
def create_range_plan(
    job: RangeJob, shape: Shape, dtype: DType, shares_times: bool, max_threads: int
) -> RangePlan:
    """Plan `job` for a y of `shape` and `dtype`. `shares_times` refers to the starts as well."""
    model = job.accumulator.model
    if model.has_decay and model.window == "expanding":
        return _plan_scan(job, shape, dtype, shares_times, max_threads)
    is_panel = shape[0] >= LANE_COUNT and shape[0] * shape[1] >= MIN_PANEL_SIZE
    return _plan_windows(job, shape, dtype, shares_times and is_panel, max_threads)
