"""Kernels for windows that are ranges of rows; see `range_interface.py`.

A tree in global memory holds the states of aligned ranges: leaves of `LEAF_LENGTH` rows, and nodes
of four children. A node's origin is its last row. A thread computes consecutive windows. It keeps
the prefix states from its first row, the pivot, in shared memory, and extends one suffix state
backward from the pivot, by the largest nodes that fit.

float64 rounds a time that is over 2⁵³ ticks from its origin. With a decay, only the newest rows
count, however long the window is, so each prefix state has its own last row as its origin.
"""

from gpureg._codegen.trace import Operand, Symbol
from gpureg._engines.cuda.expansion import template
from gpureg._engines.cuda.templates.memory import Cursor, Field
from gpureg._engines.cuda.templates.thread import Thread
from gpureg._engines.cuda.tracing import Index, Integer
from gpureg._math.accumulators.base import State
from gpureg._math.model import Window

LEAF_BITS, LEVEL_BITS = 4, 2
LEAF_LENGTH, CHILD_COUNT = 2**LEAF_BITS, 2**LEVEL_BITS


class SeriesRows:
    """The rows, timestamps and tree of a thread's series. No access checks its bounds."""

    def __init__(self, thread: Thread) -> None:
        model, variant = thread.accumulator.model, thread.variant
        self.thread, self.xp, self.accumulator = thread, thread.xp, thread.accumulator
        self.inputs = Cursor(thread.get_inputs(0).fields)
        self.times = thread.get_input_column(model.input_count, model.timestamp_dtype)
        self.starts = thread.get_input_column(model.input_count + 1, variant.start_dtype)

    def load_start(self, row: Index) -> Integer:
        """Return the index at which the window of `row` starts."""
        (start,) = self.starts.load_stored(row)
        return self.xp.to_integer(start, self.thread.variant.index_dtype)

    def load_time(self, row: Index) -> Symbol:
        """Return the timestamp of `row`, in its stored dtype."""
        return self.times.load_stored(row)[0]

    def compute_elapsed(self, row: Index, origin: Symbol) -> Operand:
        """Return the timestamp of `row` less `origin`, subtracted before the conversion."""
        return self.xp.to_real(self.load_time(row) - origin)

    def _compute_decay(self, row: Integer) -> Operand:
        if not self.accumulator.model.has_decay:
            return 1
        elapsed = self.compute_elapsed(row, self.load_time((row - 1).at_least(0)))
        elapsed = self.xp.where(self.xp.apply("{} > {}", elapsed, 0), elapsed, 0)
        return self.xp.apply("exp({})", elapsed * -self.thread.arguments.decay)

    def create_state(self, row: Index) -> State:
        """Return an empty state for windows that contain `row`."""
        return self.accumulator.create_state(self.xp, self.inputs.load(row))

    def append_row(self, state: State, row: Integer, origin: Symbol) -> State:
        """Add `row` after the last row of `state`."""
        time, decay = self.compute_elapsed(row, origin), self._compute_decay(row)
        return self.accumulator.append_observation(
            self.xp, state, self.inputs.load(row), time, decay
        )

    def extend_prefix(self, state: State, row: Integer, pivot: Integer, origin: Symbol) -> State:
        """Add `row` to the `state` of the rows from `pivot`. With a decay, it is the new origin."""
        if self.accumulator.model.has_decay:
            origin = self.load_time(row)
            offset = self.compute_elapsed((row - 1).at_least(pivot), origin)
            state = self.accumulator.shift_time(state, offset)
        return self.append_row(state, row, origin)

    def prepend_row(self, state: State, row: Integer, origin: Symbol) -> State:
        """Add `row` before the first row of `state`."""
        time, decay = self.compute_elapsed(row, origin), self._compute_decay(row)
        observation = self.inputs.load(row)
        return self.accumulator.prepend_observation(self.xp, state, observation, time, decay)

    def get_node(self, row: Integer, length_bits: Integer) -> Cursor:
        """Return the node of 2 ** `length_bits` rows that contains `row`."""
        capacity = self.thread.arguments.tree_capacity
        level_offset = capacity - (capacity >> (length_bits - LEAF_BITS))
        return self.thread.get_global_states("tree", level_offset + (row >> length_bits))

    def prepend_node(
        self, state: State, last_row: Integer, length_bits: Integer, origin: Symbol
    ) -> State:
        """Merge the node that ends at `last_row` with the later `state`."""
        node = self.get_node(last_row, length_bits).load(0)
        shifted = self.accumulator.shift_time(node, self.compute_elapsed(last_row, origin))
        return self.accumulator.merge_shifted(self.xp, shifted, state, 0, 0, 0)


def _get_first_row(thread: Thread) -> Integer:
    """Return the first of the `chunk_length` rows that this thread processes."""
    task_index = thread.index + thread.tile * thread.threads_per_series
    return thread.xp.to_integer(
        task_index * thread.arguments.chunk_length, thread.variant.index_dtype
    )


@template
def build_leaves(thread: Thread) -> None:
    """Store the state of each whole range of `LEAF_LENGTH` rows."""
    rows, first_row = SeriesRows(thread), _get_first_row(thread)
    stop = first_row + LEAF_LENGTH
    if thread.has_series & (stop <= thread.arguments.length):
        origin, state, row = rows.load_time(stop - 1), rows.create_state(first_row), first_row
        while row < stop:
            state, row = rows.append_row(state, row, origin), row + 1
        rows.get_node(first_row, thread.xp.to_integer(LEAF_BITS)).store(0, state)


@template
def build_nodes(thread: Thread) -> None:
    """Store the nodes of `chunk_length` rows, from their children."""
    rows, first_row, arguments = SeriesRows(thread), _get_first_row(thread), thread.arguments
    child_bits, child_length = (
        arguments.node_bits - LEVEL_BITS,
        arguments.chunk_length >> LEVEL_BITS,
    )
    if thread.has_series & (first_row <= arguments.length - arguments.chunk_length):
        row = first_row + arguments.chunk_length
        origin, state = rows.load_time(row - 1), rows.create_state(first_row)
        while row > first_row:
            state = rows.prepend_node(state, row - 1, child_bits, origin)
            row = row - child_length
        rows.get_node(first_row, arguments.node_bits).store(0, state)


@template
def extend_suffix(
    rows: SeriesRows, state: State, cursor: Integer, start: Integer, origin: Symbol
) -> State:
    """Prepend to `state` the rows from `start` to `cursor`."""
    xp, index_dtype = rows.xp, rows.thread.variant.index_dtype
    while cursor > start:
        fits_leaf = ((cursor & (LEAF_LENGTH - 1)) == 0) & (cursor - start >= LEAF_LENGTH)
        if fits_leaf:
            length, bits = xp.to_integer(LEAF_LENGTH, index_dtype), xp.to_integer(LEAF_BITS)
            while (((cursor - start) >> LEVEL_BITS) >= length) & (
                (cursor & (length * CHILD_COUNT - 1)) == 0
            ):
                length, bits = length * CHILD_COUNT, bits + LEVEL_BITS
            state = rows.prepend_node(state, cursor - 1, bits, origin)
            cursor = cursor - length
        if xp.apply("not {}", fits_leaf):
            cursor = cursor - 1
            state = rows.prepend_row(state, cursor, origin)
    return state


def _get_prefix_states(thread: Thread) -> Cursor:
    """Return this thread's states in shared memory, where a field's threads are adjacent."""
    size, block_size = thread.accumulator.state_size, thread.block_size
    x, y = thread.xp.get_builtin("threadIdx.x"), thread.xp.get_builtin("threadIdx.y")
    width = thread.series_per_block if thread.variant.is_time_major else thread.threads_per_series
    pointer = thread.xp.get_shared_memory("float64") + (x + y * width)
    return Cursor([Field(pointer, size * block_size, i * block_size) for i in range(size)])


@template
def range_windows(thread: Thread) -> None:
    """Compute the windows of `chunk_length` rows, the last one first."""
    xp, accumulator, arguments = thread.xp, thread.accumulator, thread.arguments
    rows, pivot, prefixes = SeriesRows(thread), _get_first_row(thread), _get_prefix_states(thread)
    if thread.has_series & (pivot < arguments.length):
        pivot_time, empty = rows.load_time(pivot), rows.create_state(pivot)
        row, stop, state = pivot, (pivot + arguments.chunk_length).at_most(arguments.length), empty
        while row < stop:
            state = rows.extend_prefix(state, row, pivot, pivot_time)
            prefixes.store(row - pivot, state)
            row = row + 1
        suffix, cursor = empty, pivot
        while row > pivot:
            row = row - 1
            start, origin = rows.load_start(row), pivot_time
            prefix: State = prefixes.load(row - pivot)
            if start > cursor:  # The window excludes the pivot, or starts after the next row's.
                suffix, cursor = empty, pivot
            if start > pivot:
                origin, prefix, index = rows.load_time(row), empty, start
                while index <= row:
                    prefix, index = rows.append_row(prefix, index, origin), index + 1
            suffix, cursor = (
                extend_suffix(rows, suffix, cursor, start, origin),
                cursor.at_most(start),
            )
            end_time, observation = rows.compute_elapsed(row, origin), rows.inputs.load(row)
            earlier = suffix
            if accumulator.model.has_decay:
                earlier, end_time = accumulator.shift_time(suffix, -end_time), 0
            window = Window(
                observation,
                end_time,
                1,
                1,
                arguments.min_periods,
                arguments.min_r2,
                arguments.ridge,
            )
            state = accumulator.merge_aligned(xp, earlier, prefix)
            thread.get_outputs(row).store(0, accumulator.finalize_state(xp, state, window))
