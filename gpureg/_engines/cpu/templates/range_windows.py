"""The kernel for windows that are ranges of rows. A *cursor* advances through one segment.

Each lane has a cursor of its own, or else all lanes share one, for series that share their times.

This is the prefix-suffix algorithm on two levels. A *span* is the consecutive windows that contain
one row, the *anchor*, and start within `span_length` rows. A *batch* is up to `BLOCK_LENGTH` of its
windows that start in one block. Such a window consists of:

    | block, scanned backward | checkpoint ...... | anchor, earlier batches | batch's prefix |

A checkpoint is the state from the end of a block up to the anchor. If a window is longer than
`span_length`, most of that comes from a tree. Its leaves hold `2 ** leaf_bits` rows, each node
merges two children, and a node's origin is its first row. Every other origin is the anchor.

All cursors take one batch at a time. One with a shorter batch than the others treats the further
rows as missing, and its next batch overwrites their results. One that has finished its segment
repeats the work of another. Checkpoints and nodes are built for one cursor at a time.
"""

from typing import TYPE_CHECKING

from numpy import uint64

from gpureg._engines.cpu.lanes import scatter_lanes
from gpureg._engines.cpu.memory import Pointer, get_pointer, offset_pointer
from gpureg._engines.cpu.range_plan import RangeParameters
from gpureg._engines.cpu.vectors import Vectors, inline_formula
from gpureg._lib.typing import Array
from gpureg._math.values import Value

if TYPE_CHECKING:
    from gpureg._engines.cpu.templates.elapsed_decay import compute_decay
    from gpureg._engines.cpu.templates.generated import (
        BLOCK_LENGTH,
        BUILD_LEAVES,
        BUILD_NODES,
        CURSOR_COUNT,
        CURSOR_WIDTH,
        FIELD_COUNT,
        INPUT_COUNT,
        LANE_COUNT,
        STATE_SIZE,
        VECTOR_TYPE,
        align_compute_pointer,
        align_int_pointer,
        align_start_pointer,
        append_observation,
        create_state,
        gather_inputs,
        gather_state,
        gather_times,
        inline,
        jit,
        load_counts,
        load_cursor_state,
        load_lanes,
        locate_starts,
        merge_and_finalize,
        merge_shifted,
        nan,
        prepend_observation,
        real,
        shift_time,
        store_cursor_state,
        store_live_fields,
        store_vectors,
        subtract_times,
        where,
    )

type Source = tuple[tuple[Array, ...], Array, float]  # The inputs, the times and the decay rate.

# The offsets of the rows of the *cursor table*, each of which has an integer for each cursor. Those
# up to `START` describe the cursor's own segment. The others are arguments of the current batch.
# A row `*_LANES` has the series, and the next row has the first rows, which together are `Lanes`.
(
    SERIES, ROW, STOP, ANCHOR, MIN_START, MAX_START, BLOCK_STOP, CHECKPOINT, START,
    SUFFIX_COUNT, PREFIX_COUNT, CHECKPOINT_OFFSET, EARLIER_OFFSET,
    SUFFIX_LANES, _, PREFIX_LANES, _, PREVIOUS_LANES, _, ANCHOR_LANES, _,
    SUFFIX_OFFSETS,  # From here, each cursor has an integer for each window of its batch.
) = range(0, 22 * LANE_COUNT, LANE_COUNT)  # fmt: skip
TABLE_SIZE = SUFFIX_OFFSETS + BLOCK_LENGTH * LANE_COUNT
# The offsets of the states in the scratch memory.
# Each state from the last batch follows an empty one, which a cursor reads in a new span.
EMPTY_STATE, EARLIER_STATE, EMPTY_PREFIX_STATE, PREFIX_STATE, SUFFIX_STATES = range(
    0, 5 * STATE_SIZE, STATE_SIZE
)
CHECKPOINTS = SUFFIX_STATES + (BLOCK_LENGTH + 1) * STATE_SIZE
CHECKPOINT_SIZE = FIELD_COUNT * CURSOR_WIDTH  # A cursor's state, as a checkpoint or a node.


@inline_formula(VECTOR_TYPE, INPUT_COUNT + 2)
def mask_row(index: Value, count: Value, time: Value, decay: Value, *values: Value) -> list[Value]:
    """Return the arguments that add a row. From `count` on, it is missing and has no decay."""
    y, *others = values
    if CURSOR_COUNT == 1:  # No loop passes its only cursor's count.
        return [*values, time, decay]
    return [where(index < count, y, real(nan)), *others, time, where(index < count, decay, real(1))]


@inline
def set_cursor(table: Pointer[int], offset: int, series: int, row: int) -> None:
    """Set one cursor's series and first row, in the rows of `table` that hold `Lanes`."""
    table[offset], table[offset + LANE_COUNT] = series, row


@inline
def gather_first_times(times: Array, lanes_ptr: Pointer[int]) -> object:
    """Return the timestamp of each lane's first row."""
    return gather_times(times, load_lanes(lanes_ptr, len(times)), 0)


@jit
def prepend_rows(
    source: Source, table: Pointer[int], states: Pointer[float], checkpoints: Pointer[float],
    series: int, start: int, stop: int, origin_row: int,
) -> Pointer[float]:  # fmt: skip
    """Prepend the rows from `start` to `stop` to the first of `checkpoints`, in parallel blocks.

    The state after each block is the next checkpoint. Return the last one.
    """
    inputs, times, decay_rate = source
    state = load_cursor_state(checkpoints, CURSOR_WIDTH)
    buffer = offset_pointer(states, SUFFIX_STATES)  # They are unused between batches.
    while stop > start:
        cursor = 0
        while cursor < CURSOR_COUNT:
            block_stop = stop - cursor * BLOCK_LENGTH
            row = block_stop - BLOCK_LENGTH if block_stop - BLOCK_LENGTH > start else start
            set_cursor(table, PREFIX_LANES + cursor, series, row)
            set_cursor(table, PREVIOUS_LANES + cursor, series, row - (row > 0))
            set_cursor(table, ANCHOR_LANES + cursor, series, origin_row)
            table[PREFIX_COUNT + cursor] = block_stop - row
            cursor += 1
        lanes = load_lanes(offset_pointer(table, PREFIX_LANES), len(inputs[0]))
        counts, max_count = load_counts(offset_pointer(table, PREFIX_COUNT), 0), table[PREFIX_COUNT]
        origins = gather_first_times(times, offset_pointer(table, ANCHOR_LANES))
        previous = gather_first_times(times, offset_pointer(table, PREVIOUS_LANES))
        block_state, index = create_state(gather_inputs(inputs, lanes, 0)), 0
        while index < max_count:
            time = gather_times(times, lanes, index)
            decay, previous = compute_decay(subtract_times(previous, time), decay_rate), time
            values = subtract_times(time, origins), decay, gather_inputs(inputs, lanes, index)
            block_state = append_observation(block_state, mask_row(index, counts, values))
            index += 1
        store_vectors(buffer, LANE_COUNT, block_state)
        cursor = 0
        while (cursor < CURSOR_COUNT) & (stop > start):
            block_state = load_cursor_state(offset_pointer(buffer, cursor), LANE_COUNT)
            state = merge_shifted(block_state, state, 0, 0, 0)
            checkpoints = offset_pointer(checkpoints, CHECKPOINT_SIZE)
            store_cursor_state(checkpoints, CURSOR_WIDTH, state)
            cursor, stop = cursor + 1, stop - BLOCK_LENGTH
    return checkpoints


@inline
def get_node_offset(first_leaf: int, leaf_count: int) -> int:
    """Return the offset of the node of `leaf_count` leaves. A tree's nodes are stored in order."""
    return (2 * first_leaf + leaf_count - 1) * CHECKPOINT_SIZE


@jit
def prepend_leaves(
    times: Array, tree: Pointer[float], leaf_bits: int, state_ptr: Pointer[float],
    start: int, stop: int, max_count: int, origin_row: int,
) -> Vectors:  # fmt: skip
    """Return a state with the leaves from `start` to `stop` prepended, in nodes to `max_count`."""
    state = load_cursor_state(state_ptr, CURSOR_WIDTH)
    while stop > start:
        count = stop & -stop
        while (count > stop - start) | (count > max_count):
            count >>= 1
        stop -= count
        node = load_cursor_state(offset_pointer(tree, get_node_offset(stop, count)), CURSOR_WIDTH)
        node = shift_time(node, times[uint64(stop << leaf_bits)] - times[uint64(origin_row)])
        state = merge_shifted(node, state, 0, 0, 0)
    return state


@inline
def compute_batches(
    source: Source, out: Array, thresholds: tuple[int, float, float], table: Pointer[int],
    states: Pointer[float], suffix_count: int, prefix_count: int, continues_span: bool,
) -> None:  # fmt: skip
    """Compute one batch in each cursor. The two counts are the maxima of those in `table`."""
    inputs, times, decay_rate = source
    origins = gather_first_times(times, offset_pointer(table, ANCHOR_LANES))
    lanes = load_lanes(offset_pointer(table, PREFIX_LANES), len(inputs[0]))
    earlier_state = prefix_state = create_state(gather_inputs(inputs, lanes, 0))
    state = gather_state(states, offset_pointer(table, CHECKPOINT_OFFSET), 1, CURSOR_WIDTH)
    if continues_span:
        offsets = offset_pointer(table, EARLIER_OFFSET)
        earlier_state = gather_state(states, offsets, 1, LANE_COUNT)
        last_state = gather_state(
            offset_pointer(states, EMPTY_PREFIX_STATE), offsets, 1, LANE_COUNT
        )
        earlier_state = merge_shifted(earlier_state, last_state, 0, 0, 0)
        state = merge_shifted(state, earlier_state, 0, 0, 0)
    store_vectors(offset_pointer(states, EARLIER_STATE), LANE_COUNT, earlier_state)

    suffix_states, index = offset_pointer(states, SUFFIX_STATES), suffix_count
    store_live_fields(offset_pointer(suffix_states, index * STATE_SIZE), LANE_COUNT, state)
    suffix_lanes = load_lanes(offset_pointer(table, SUFFIX_LANES), len(inputs[0]))
    counts = load_counts(offset_pointer(table, SUFFIX_COUNT), 0)
    while index > 0:
        index -= 1
        time = gather_times(times, suffix_lanes, index)
        # The decay before the first row affects no result.
        previous = gather_times(times, suffix_lanes, index - (index > 0))
        decay = compute_decay(subtract_times(previous, time), decay_rate)
        values = subtract_times(time, origins), decay, gather_inputs(inputs, suffix_lanes, index)
        state = prepend_observation(state, mask_row(index, counts, values))
        store_live_fields(offset_pointer(suffix_states, index * STATE_SIZE), LANE_COUNT, state)

    counts = load_counts(offset_pointer(table, PREFIX_COUNT), 0)
    previous = gather_first_times(times, offset_pointer(table, PREVIOUS_LANES))
    while index < prefix_count:
        time = gather_times(times, lanes, index)
        decay, previous = compute_decay(subtract_times(previous, time), decay_rate), time
        elapsed, observation = subtract_times(time, origins), gather_inputs(inputs, lanes, index)
        row = mask_row(index, counts, elapsed, decay, observation)
        prefix_state = append_observation(prefix_state, row)
        offsets = offset_pointer(table, SUFFIX_OFFSETS + index)
        state = gather_state(suffix_states, offsets, BLOCK_LENGTH, LANE_COUNT)
        window = elapsed, 1, 0, 1
        results = merge_and_finalize(state, prefix_state, observation, window, thresholds)
        scatter_lanes(out, lanes, index, results)
        index += 1
    store_vectors(offset_pointer(states, PREFIX_STATE), LANE_COUNT, prefix_state)


@inline
def get_tree(trees: Array, series: int) -> Pointer[float]:
    """Return the tree of the cursor whose first series is `series`."""
    tree: Pointer[float] = offset_pointer(
        get_pointer(trees), series // CURSOR_WIDTH * trees.shape[1]
    )
    return tree


@inline
def build_tree(
    operation: int, source: Source, table: Pointer[int], states: Pointer[float],
    tree: Pointer[float], leaf_bits: int, series: int, start: int, stop: int,
) -> None:  # fmt: skip
    """Build the leaves that begin from row `start` to `stop`, or else all nodes above the leaves.

    The first checkpoint in `states` must be empty.
    """
    times, checkpoints = source[1], offset_pointer(states, CHECKPOINTS)
    leaf_count = times.shape[1] >> leaf_bits
    leaf, count = -(-start >> leaf_bits), 2
    while (operation == BUILD_LEAVES) & (leaf << leaf_bits < stop) & (leaf < leaf_count):
        row = leaf << leaf_bits
        total = prepend_rows(
            source, table, states, checkpoints, series, row, row + (1 << leaf_bits), row
        )
        node = offset_pointer(tree, get_node_offset(leaf, 1))
        store_cursor_state(node, CURSOR_WIDTH, load_cursor_state(total, CURSOR_WIDTH))
        leaf += 1
    while (operation == BUILD_NODES) & (count <= leaf_count):
        state = prepend_leaves(
            times[series * (len(times) > 1)], tree, leaf_bits, checkpoints,
            leaf, leaf + count, count >> 1, leaf << leaf_bits,
        )  # fmt: skip
        store_cursor_state(offset_pointer(tree, get_node_offset(leaf, count)), CURSOR_WIDTH, state)
        leaf += count
        if leaf + count > leaf_count:
            leaf, count = 0, 2 * count


@inline
def begin_span(
    source: Source, trees: Array, span_length: int, leaf_bits: int, table: Pointer[int],
    states: Pointer[float], checkpoints: Pointer[float], series: int, start: int, anchor: int,
) -> int:  # fmt: skip
    """Fill the `checkpoints` of the span whose first window is from `start` to `anchor`.

    The first checkpoint must be empty. Return the last row at which the span's windows may start.
    """
    times, max_start = source[1], anchor
    if anchor - start > span_length:
        leaf, leaf_stop = (start + span_length) >> leaf_bits, anchor >> leaf_bits
        max_start, row = leaf << leaf_bits, leaf_stop << leaf_bits
        total = prepend_rows(source, table, states, checkpoints, series, row, anchor, anchor)
        state = prepend_leaves(
            times[series * (len(times) > 1)], get_tree(trees, series), leaf_bits, total,
            leaf, leaf_stop, leaf_stop, anchor,
        )  # fmt: skip
        store_cursor_state(checkpoints, CURSOR_WIDTH, state)
    if max_start - start > BLOCK_LENGTH:
        row = max_start - (max_start - start - 1) // BLOCK_LENGTH * BLOCK_LENGTH
        prepend_rows(source, table, states, checkpoints, series, row, max_start, anchor)
    return max_start


@inline
def locate_batches(
    starts: Array, table: Pointer[int], states: Pointer[float],
    active_cursor: int, suffix_count: int, max_count: int,
) -> tuple[int, bool]:  # fmt: skip
    """Write the arguments of each cursor's batch, of at most `max_count` windows, to `table`.

    Return the largest count of windows, and whether any batch is not the first of its span.
    """
    prefix_count, continues_span, cursor = 0, False, 0
    while cursor < CURSOR_COUNT:
        owner = cursor if table[ROW + cursor] < table[STOP + cursor] else active_cursor
        series, row, anchor = table[SERIES + owner], table[ROW + owner], table[ANCHOR + owner]
        min_start, block_stop = table[START + owner], table[BLOCK_STOP + owner]
        first_row = block_stop - suffix_count if block_stop > suffix_count else 0
        set_cursor(table, SUFFIX_LANES + cursor, series, first_row)
        set_cursor(table, PREFIX_LANES + cursor, series, row)
        set_cursor(table, PREVIOUS_LANES + cursor, series, row - (row > 0))
        set_cursor(table, ANCHOR_LANES + cursor, series, anchor)
        table[CHECKPOINT_OFFSET + cursor] = table[CHECKPOINT + owner]
        table[EARLIER_OFFSET + cursor] = EARLIER_STATE + owner if row > anchor else EMPTY_STATE

        series_starts = starts[series * (len(starts) > 1)]
        batch_starts = offset_pointer(get_pointer(series_starts), row)
        if (row + BLOCK_LENGTH > starts.shape[1]) | (starts.strides[1] != starts.itemsize):
            batch_starts, count = align_start_pointer(offset_pointer(states, SUFFIX_STATES)), 0
            while count < max_count:
                batch_starts[count], count = series_starts[uint64(row + count)], count + 1
        offsets = offset_pointer(table, SUFFIX_OFFSETS + cursor * BLOCK_LENGTH)
        offset = (min_start - first_row) * STATE_SIZE + cursor
        count = locate_starts(batch_starts, min_start, block_stop, offsets, offset)
        table[PREFIX_COUNT + cursor] = count = count if count < max_count else max_count
        table[SUFFIX_COUNT + cursor] = block_stop - first_row
        prefix_count = count if count > prefix_count else prefix_count
        continues_span, cursor = continues_span | (row > anchor), cursor + 1
    return prefix_count, continues_span


def run_kernel(
    operation: int, inputs: tuple[Array, ...], times: Array, starts: Array, out: Array,
    trees: Array, parameter_record: Array, scratch: Array, group: int, group_stop: int,
) -> int:  # fmt: skip
    """Apply `operation` to the lane groups of series segments up to `group_stop`.

    `trees` has a row for each `CURSOR_WIDTH` series, or no rows. Return `group_stop`, or else the
    first lane group that needs a missing tree.
    """
    parameters: RangeParameters = parameter_record[0]
    thresholds = parameters.min_periods, parameters.min_r2, parameters.ridge
    source, row_count = (inputs, times, parameters.decay_rate), out.shape[2]
    span_length, leaf_bits = parameters.span_length, parameters.leaf_bits
    series_group_count = -(-out.shape[1] // CURSOR_WIDTH)
    table = align_int_pointer(get_pointer(scratch))
    states = align_compute_pointer(offset_pointer(table, TABLE_SIZE))
    cursor = 0
    while cursor < 2 * LANE_COUNT:
        table[cursor], cursor = 0, cursor + 1
    # An accumulator that skips missing values ignores this argument.
    empty = create_state(gather_inputs(inputs, load_lanes(table, out.shape[1]), 0))
    store_vectors(offset_pointer(states, EMPTY_STATE), LANE_COUNT, empty)
    store_vectors(offset_pointer(states, EMPTY_PREFIX_STATE), LANE_COUNT, empty)
    while group < group_stop:
        cursor = 0
        while cursor < CURSOR_COUNT:
            item = group * CURSOR_COUNT + cursor
            series, segment = item % series_group_count * CURSOR_WIDTH, item // series_group_count
            row = segment * parameters.segment_length
            stop = row + parameters.segment_length * (segment < parameters.segment_count)
            stop = stop if stop < row_count else row_count
            if (row < stop) & ((operation == BUILD_LEAVES) | (operation == BUILD_NODES)):
                store_cursor_state(offset_pointer(states, CHECKPOINTS), CURSOR_WIDTH, empty)
                tree = get_tree(trees, series)
                build_tree(operation, source, table, states, tree, leaf_bits, series, row, stop)
                row = stop
            table[SERIES + cursor], table[ROW + cursor], table[STOP + cursor] = series, row, stop
            table[MIN_START + cursor], table[MAX_START + cursor] = 0, -1
            cursor += 1

        while True:
            # Find the block in which each cursor's next window starts, in a new span if need be.
            active_cursor, suffix_count, max_count, cursor = -1, 0, BLOCK_LENGTH, 0
            while cursor < CURSOR_COUNT:
                series, row = table[SERIES + cursor], table[ROW + cursor]
                remaining_count = table[STOP + cursor] - row
                if remaining_count > 0:
                    start = starts[uint64(series * (len(starts) > 1)), uint64(row)] + 0
                    offset = CHECKPOINTS + cursor * parameters.checkpoint_count * CHECKPOINT_SIZE
                    max_start = table[MAX_START + cursor]
                    if (start < table[MIN_START + cursor]) | (start > max_start):
                        if (row - start > span_length) & (len(trees) == 0):
                            return group
                        checkpoints = offset_pointer(states, offset)
                        store_cursor_state(checkpoints, CURSOR_WIDTH, empty)
                        table[MAX_START + cursor] = max_start = begin_span(
                            source, trees, span_length, leaf_bits, table,
                            states, checkpoints, series, start, row,
                        )  # fmt: skip
                        table[MIN_START + cursor], table[ANCHOR + cursor] = start, row
                    block = (max_start - start - (start < max_start)) // BLOCK_LENGTH
                    table[BLOCK_STOP + cursor] = block_stop = max_start - block * BLOCK_LENGTH
                    table[CHECKPOINT + cursor] = offset + block * CHECKPOINT_SIZE
                    table[START + cursor], active_cursor = start, cursor
                    if block_stop - start > suffix_count:
                        suffix_count = block_stop - start
                    if remaining_count < max_count:
                        max_count = remaining_count
                cursor += 1
            if active_cursor < 0:
                break
            prefix_count, continues_span = locate_batches(
                starts, table, states, active_cursor, suffix_count, max_count
            )
            compute_batches(
                source, out, thresholds, table, states, suffix_count, prefix_count, continues_span
            )
            cursor = 0
            while cursor < CURSOR_COUNT:  # A finished cursor passes its stop, which does no harm.
                table[ROW + cursor] += table[PREFIX_COUNT + cursor]
                cursor += 1
        group += 1
    return group
