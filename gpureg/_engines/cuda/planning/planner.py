"""Fit a block's shape to the device and to the arrays, and describe a launch."""

from typing import NamedTuple

import numpy as np

from gpureg._engines.cuda.build import Template
from gpureg._engines.cuda.parameters import (
    Parameters,
)
from gpureg._engines.cuda.specification import (
    WARP_SIZE,
    Arguments,
    Geometry,
    Strides,
    Variant,
)
from gpureg._engines.cuda.templates.thread import MAX_DISTANCE
from gpureg._engines.interface import Job
from gpureg._engines.layout import Layout, ceil_div
from gpureg._math.statistics import is_linear_in_y

SCRATCH_BYTES = 2**24  # The most global memory to use, or 5% of the input if that is more.
SECTOR_BYTES = 32  # The smallest transaction with global memory.
REGISTERS_PER_BLOCK, MAX_BLOCK_SIZE = 2**16, 1024
DEFAULT_BLOCK_SIZE = 256  # It can be launched at any register count.
SWIZZLE_GROUP_SIZE = 32  # The most series groups that go through their tiles together.
MAX_INT32_OFFSET = 2**31 - 1


class Launch(NamedTuple):
    """One kernel call."""

    template: Template
    variant: Variant
    geometry: Geometry
    arguments: Arguments[int, float]


class Plan(NamedTuple):
    """The launches, and the lengths of their scratch arrays, which have the compute dtype.

    If y has more than `max_value_count` values, the scratch is too large; split the job.
    """

    parameters: Parameters
    launches: tuple[Launch, ...]
    scratch_lengths: dict[str, int]
    max_value_count: int = 2**63


def round_up(count: int, unit: int) -> int:
    """Return the least multiple of `unit` that is at least `count`."""
    return ceil_div(count, unit) * unit


def get_shared_bytes_per_thread(variant: Variant, tile_field_count: int) -> int:
    """Return the size of a thread's state, and of its rows in a tile of so many fields."""
    state_size = 0 if variant.merge_method == "none" else variant.state_stride
    tile_size = tile_field_count * variant.items_per_thread * variant.uses_tile
    state_bytes = state_size * np.dtype(variant.compute_dtype).itemsize
    return int(state_bytes + tile_size * np.dtype(variant.storage_dtype).itemsize)


class Planner:
    """What the planners of all algorithms share."""

    def __init__(
        self, job: Job, layout: Layout, dtype: str, shared_limit: int, parameters: Parameters
    ) -> None:
        self.job, self.layout, self.parameters = job, layout, parameters
        self.default_block_size = DEFAULT_BLOCK_SIZE
        self.shared_limit, self.itemsize = shared_limit, np.dtype(dtype).itemsize
        self.window_count = job.count_windows(layout.time.size)
        self.item_count = parameters.items_per_thread
        self.strides = tuple(
            Strides(*(axis.strides[i] // self.itemsize * (axis.size > 1) for axis in layout[1:4]))
            for i in range(len(layout.time.strides))
        )
        self.output_stride = layout.output_stride // self.itemsize
        self.variant = Variant(
            accumulator=job.accumulator,
            storage_dtype=dtype,
            compute_dtype=dtype if is_linear_in_y(job.accumulator.model) else "float64",
            index_dtype="int32" if self.fits_int32() else "int64",
            is_time_major=layout.is_time_major,
            has_outer_axis=layout.outer.size > 1,
            has_left_padding=job.left_padding > 0
            or (job.accumulator.model.allows_missing and job.algorithm != "scan"),
            has_unit_time_stride=tuple(strides.time == 1 for strides in self.strides),
            items_per_thread=self.item_count,
            max_registers=parameters.max_registers,
            uses_tile=bool(parameters.uses_tile),
            merge_method="doubling",
        )
        input_bytes = layout.series_count * layout.time.size * self.itemsize
        compute_size = np.dtype(self.variant.compute_dtype).itemsize
        self.max_scratch_length = max(SCRATCH_BYTES, input_bytes // 20) // compute_size
        # A time-major tile should have a sector in each row.
        self.min_series_per_block = SECTOR_BYTES // self.itemsize if layout.is_time_major else 1

    def fits_int32(self) -> bool:
        """Whether the offsets of all elements do. Those of masked rows may wrap around."""
        layout = self.layout
        sizes = (layout.outer.size, layout.inner.size, layout.time.size + self.job.left_padding)
        extents = [
            sum(abs(stride) * size for stride, size in zip(each, sizes, strict=True))
            for each in self.strides
        ]
        extents[0] += abs(self.output_stride) * self.job.accumulator.output_count
        counts = (layout.series_count, layout.time.size + self.job.window_length)
        return max(extents) <= MAX_INT32_OFFSET and max(counts) <= MAX_DISTANCE // 2

    def count_tile_fields(self, input_tile_count: int = 1) -> int:
        """The arrays in shared memory, where the results replace the inputs."""
        accumulator = self.job.accumulator
        result_count = accumulator.output_count * self.variant.transposes_results
        return max(input_tile_count * accumulator.model.input_count, result_count)

    def get_max_block_size(self, field_count: int) -> int:
        """The largest block whose registers and shared memory fit."""
        # Each quarter of a multiprocessor has its own registers, in units of 8 for each thread.
        size = REGISTERS_PER_BLOCK // round_up(self.variant.max_registers, 8)
        size = min(MAX_BLOCK_SIZE, size - size % (4 * WARP_SIZE))
        size_each = get_shared_bytes_per_thread(self.variant, field_count)
        return min(size, self.shared_limit // max(1, size_each))

    def limit_threads(self, thread_count: int, max_block_size: int, series_per_block: int) -> int:
        """The most threads for a series, up to `thread_count`."""
        count = min(self.align_threads(thread_count), max_block_size // series_per_block)
        is_aligned = self.layout.is_time_major or count < WARP_SIZE
        return max(1, count if is_aligned else count - count % WARP_SIZE)

    def align_threads(self, count: int) -> int:
        """With time last, a series has whole warps, or else whole sectors."""
        if self.layout.is_time_major:
            return count
        return round_up(count, WARP_SIZE if count > 16 else SECTOR_BYTES // self.itemsize)

    def fill_block(self, thread_count: int, series_per_block: int, max_block_size: int) -> int:
        """The series for each block, where a short series has only `thread_count` threads."""
        tuned_size = self.parameters.threads_per_series * self.parameters.series_per_block
        while 2 * series_per_block * thread_count <= min(
            max_block_size, tuned_size, DEFAULT_BLOCK_SIZE
        ):
            series_per_block *= 2
        return min(series_per_block, self.layout.inner.size)

    def create_launch(
        self,
        template: Template,
        series_per_block: int,
        thread_count: int,
        tile_count: int,
        field_count: int = 0,
        variant: Variant | None = None,
        **overrides: int,
    ) -> Launch:
        """A launch of `tile_count` tiles of each series. `overrides` are fields of `Arguments`."""
        job, layout, variant = self.job, self.layout, variant or self.variant
        if variant.transposes_results and thread_count % WARP_SIZE == 0:
            variant = variant._replace(has_whole_warps=True)
        group_count = ceil_div(layout.inner.size, series_per_block)
        swizzle_count = ceil_div(group_count, SWIZZLE_GROUP_SIZE if variant.is_time_major else 1)
        swizzle_size = ceil_div(group_count, swizzle_count)
        arguments = Arguments(
            window=job.window_length,
            left_padding=job.left_padding,
            length=layout.time.size,
            window_count=self.window_count,
            series_count=layout.inner.size,
            total_series_count=layout.series_count,
            min_periods=float(job.min_periods),
            min_r2=job.min_r2,
            ridge=job.ridge,
            decay=job.decay,
            output_stride=self.output_stride,
            strides=self.strides,
            series_per_block=series_per_block,
            threads_per_series=thread_count,
            output_threads=thread_count,
            tile_count=tile_count,
            swizzle_size=swizzle_size,
            swizzle_count=swizzle_count,
            middle_tile_count=0,
            prefix_length=0,
            chunk_length=layout.time.size,
            tree_capacity=0,
            node_bits=0,
        )._replace(**overrides)  # type: ignore[arg-type]
        shape = (series_per_block, thread_count)
        geometry = Geometry(
            layout.outer.size * swizzle_count * swizzle_size * tile_count,
            shape if variant.is_time_major else shape[::-1],
            series_per_block * thread_count * get_shared_bytes_per_thread(variant, field_count),
        )
        return Launch(template, variant, geometry, arguments)

    def create_flat_launch(
        self, template: Template, thread_count: int, variant: Variant, **overrides: int
    ) -> Launch:
        """A launch of independent threads, `thread_count` for each series."""
        variant = variant._replace(uses_tile=False, merge_method="none")
        width = min(WARP_SIZE, self.layout.inner.size) if variant.is_time_major else 1
        threads = min(DEFAULT_BLOCK_SIZE // width, thread_count)
        block_size = DEFAULT_BLOCK_SIZE if thread_count > 1 else 2 * WARP_SIZE
        width = min(block_size // threads, self.layout.inner.size)
        tile_count = ceil_div(thread_count, threads)
        return self.create_launch(template, width, threads, tile_count, 0, variant, **overrides)

    def create_plan(self, *launches: Launch, **scratch_lengths: int) -> Plan:
        return Plan(self.parameters, launches, scratch_lengths)
