"""A thread's position in its block and in the arrays.

A block processes one tile of time for several series. Consecutive threads take values that are
consecutive in global memory: along time, or in a time-major array along the series.
"""

import numpy as np

from gpureg._codegen.trace import Operand, Symbol
from gpureg._engines.cuda.specification import WARP_SIZE, Arguments, Variant
from gpureg._engines.cuda.templates.memory import Cursor, Field
from gpureg._engines.cuda.tracing import Index, Integer, KernelTrace, Pointer

MAX_DISTANCE = 2**30  # Bounds are clamped to this many rows from a tile's start, to fit int32.


class Thread:
    """The context that every template takes."""

    def __init__(
        self, xp: KernelTrace, variant: Variant, arguments: Arguments[Integer, Symbol]
    ) -> None:
        self.xp, self.variant, self.arguments = xp, variant, arguments
        self.accumulator, self.item_count = variant.accumulator, variant.items_per_thread
        self.threads_per_series = xp.to_integer(arguments.threads_per_series)
        self.series_per_block = xp.to_integer(arguments.series_per_block)
        self.block_size = self.threads_per_series * self.series_per_block

        x, y = xp.get_builtin("threadIdx.x"), xp.get_builtin("threadIdx.y")
        # `index` counts the threads of one series, along time.
        self.column, self.index = (x, y) if variant.is_time_major else (y, x)
        self.first_item = self.index * self.item_count
        self._locate_block()

        self._shared_stride = self.series_per_block if variant.is_time_major else 1
        self._shared_states = xp.get_shared_memory(variant.compute_dtype)
        self._shared_tiles = xp.get_shared_memory(variant.storage_dtype)

    def _locate_block(self) -> None:
        """Consecutive blocks are close in memory, so that a halo is still in the L2 cache."""
        xp, variant, arguments = self.xp, self.variant, self.arguments
        rest = xp.get_builtin("blockIdx.x")
        group_offset: Index = 0
        if variant.is_time_major:
            rest, group_offset = divmod(rest, arguments.swizzle_size)
        rest, tile = divmod(rest, arguments.tile_count)
        self.outer: Index = 0
        if variant.has_outer_axis:
            self.outer, rest = divmod(rest, arguments.swizzle_count)
        group = rest * arguments.swizzle_size + group_offset if variant.is_time_major else rest
        self.tile = xp.to_integer(tile, variant.index_dtype)
        self.series = self.column + group * arguments.series_per_block
        self.has_series = self.series < arguments.series_count
        self.flat_series = self.series + self.outer * arguments.series_count

    def to_real(self, value: Index) -> Operand:
        """Convert a time or a count to the compute dtype."""
        return self.xp.to_real(value)

    def _clamp_distance(self, distance: Integer) -> Integer:
        if self.variant.index_dtype == "int32":
            return distance
        return self.xp.to_integer(distance.at_most(MAX_DISTANCE).at_least(-MAX_DISTANCE))

    def _get_stop(self, distance: Integer) -> Integer:
        """A thread without a series has no rows, however far back it reads."""
        distance = self._clamp_distance(distance)
        return self.xp.select_integer(self.has_series, distance, -MAX_DISTANCE)

    def _get_field(self, pointer: Pointer, array_index: int, time: Index) -> Field:
        strides = self.arguments.strides[array_index]
        time_stride = 1 if self.variant.has_unit_time_stride[array_index] else strides.time
        offset = self.series * strides.series + time * time_stride + self.outer * strides.outer
        return Field(pointer + offset, time_stride)

    def get_inputs(self, position: Index) -> Cursor:
        """Return the series' observations from `position`, which counts the left padding."""
        variant, arguments = self.variant, self.arguments
        time, start = position, None
        if variant.has_left_padding:
            time = position - arguments.left_padding
            start = self._clamp_distance(arguments.left_padding - position)
        fields = [
            self._get_field(self.xp.get_array(f"input{i}", variant.storage_dtype), 1 + i, time)
            for i in range(self.accumulator.model.input_count)
        ]
        return Cursor(fields, start, self._get_stop(arguments.length - time))

    def get_input_column(self, input_index: int, dtype: str) -> Cursor:
        """Return the series' values in an input that has its own `dtype`, without bounds."""
        pointer = self.xp.get_array(f"input{input_index}", dtype)
        return Cursor([self._get_field(pointer, 1 + input_index, 0)])

    def get_outputs(self, first_window: Index, max_count: Index | None = None) -> Cursor:
        """Return the results of the series' windows from `first_window`, at most `max_count`."""
        arguments = self.arguments
        pointer = self.xp.get_array("output", self.variant.storage_dtype)
        field = self._get_field(pointer, 0, first_window)
        fields = [
            field._replace(pointer=field.pointer + i * arguments.output_stride)
            for i in range(self.accumulator.output_count)
        ]
        count = arguments.window_count - first_window
        count = count if max_count is None else count.at_most(max_count)
        return Cursor(fields, stop=self._get_stop(count))

    def get_global_states(self, name: str, index: Index) -> Cursor:
        """Return the series' states in the scratch array `name`, from `index` along time."""
        series_count, width = self.arguments.total_series_count, self.accumulator.state_size
        pointer = self.xp.get_array(name, self.variant.compute_dtype) + self.flat_series
        fields = [Field(pointer, width * series_count, i * series_count) for i in range(width)]
        return Cursor(fields).advance(index)

    def _get_column_offset(self, items_per_thread: int) -> Index:
        if self.variant.is_time_major:
            return self.column
        return self.column * (self.threads_per_series * items_per_thread)

    def get_shared_states(self) -> Cursor:
        """Return the series' states in shared memory, which has one for each thread."""
        stride = self.variant.state_stride
        pointer = self._shared_states + self._get_column_offset(1) * stride
        width = self.accumulator.state_size
        return Cursor([Field(pointer, self._shared_stride * stride, i) for i in range(width)])

    def get_shared_tile(self, field_count: int, first_field: int = 0) -> Cursor:
        """Return the series' rows in the tile, which follows the states in shared memory."""
        variant = self.variant
        size_ratio = np.dtype(variant.compute_dtype).itemsize
        size_ratio //= np.dtype(variant.storage_dtype).itemsize
        state_size = 0 if variant.merge_method == "none" else variant.state_stride * size_ratio
        pointer = self._shared_tiles + self._get_column_offset(self.item_count)
        offsets = (
            self.block_size * (state_size + (first_field + i) * self.item_count)
            for i in range(field_count)
        )
        return Cursor([Field(pointer + offset, self._shared_stride) for offset in offsets])

    def get_coalesced_rows(self) -> tuple[Index, Index]:
        """Return the first row and the step with which this thread copies its part of a tile."""
        if self.variant.is_time_major:
            return self.first_item, 1
        if not self.variant.has_whole_warps:
            return self.index, self.threads_per_series
        warp_start = self.index & -WARP_SIZE
        return self.index + warp_start * (self.item_count - 1), WARP_SIZE
