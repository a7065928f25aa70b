"""What a plan tells a kernel: the variant that it is compiled for, and a launch's arguments."""

from typing import Literal, NamedTuple

from gpureg._math.accumulators.base import Accumulator

WARP_SIZE, MAX_REGISTERS = 32, 255


class Variant(NamedTuple):
    """The compile-time constants of a kernel. None of them is a window length or a shape."""

    accumulator: Accumulator
    storage_dtype: str
    compute_dtype: str
    index_dtype: str  # "int32" if every offset fits it.
    is_time_major: bool  # Whether consecutive threads take consecutive series.
    has_outer_axis: bool
    has_left_padding: bool
    has_unit_time_stride: tuple[bool, ...]  # For the output, and then each input.
    items_per_thread: int = 1
    max_registers: int = MAX_REGISTERS
    uses_tile: bool = False  # Whether inputs pass through shared memory.
    has_whole_warps: bool = False  # Whether a series' threads are a multiple of `WARP_SIZE`.
    # How the states of whole blocks are merged: there are none, at most three, or any number.
    merge_method: Literal["none", "sequential", "doubling"] = "none"
    # If set, the results are a shared design's table, for a kernel with this `items_per_thread`.
    design_items_per_thread: int = 0
    start_dtype: str = ""  # For ranges of rows: that of the array of their starts.

    @property
    def state_stride(self) -> int:
        """Elements between two threads' states in shared memory. Odd, to avoid bank conflicts."""
        return self.accumulator.state_size | 1

    @property
    def transposes_results(self) -> bool:
        """Whether results pass through the tile, so that their stores are coalesced."""
        return self.uses_tile and not self.is_time_major


class Strides[T](NamedTuple):
    """An array's strides, in elements."""

    outer: T
    series: T
    time: T


class Arguments[Int, Real](NamedTuple):
    """The values that differ between launches of one kernel. A template gets them as symbols."""

    window: Int
    left_padding: Int
    length: Int
    window_count: Int
    series_count: Int  # For each outer index.
    total_series_count: Int
    min_periods: Real
    min_r2: Real
    ridge: Real
    decay: Real
    output_stride: Int  # Between the arrays of two statistics.
    strides: tuple[Strides[Int], ...]  # Of the output, and then of each input.
    # The geometry of a thread block, and of the grid.
    series_per_block: Int
    threads_per_series: Int
    output_threads: Int  # The others only load the halo, which overlaps the next tile.
    tile_count: Int
    swizzle_size: Int  # Series groups that go through their tiles together.
    swizzle_count: Int
    # For windows longer than a tile: whole tiles, then a prefix of one, lie between their ends.
    middle_tile_count: Int
    prefix_length: Int
    chunk_length: (
        Int  # The positions that a scan's thread block, or a range kernel's thread, takes.
    )
    # For ranges of rows: the nodes for each series, and log₂ of the rows in a node of this level.
    tree_capacity: Int
    node_bits: Int


class Kernel(NamedTuple):
    """What cupyx.jit makes of a function. Its parameters are the arrays, and then scalars."""

    name: str
    code: str
    options: tuple[str, ...]
    array_names: tuple[str, ...]
    parameter_types: tuple[str, ...]


class Geometry(NamedTuple):
    """The size of a launch."""

    block_count: int
    block_shape: tuple[int, int]
    shared_bytes: int = 0
