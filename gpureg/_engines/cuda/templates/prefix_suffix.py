"""Kernels for windows of a fixed length, as a suffix, a middle and a prefix.

A thread owns a block of `items_per_thread` observations, and the windows that start in it:

    | own block: suffix scan | middle: other threads' blocks, merged | the rest: prefix scan |

Its times count from the start of its block. The block's last observation lies in all of its
windows, so it is their reference value.
"""

from collections.abc import Sequence

from gpureg._engines.cuda.expansion import template
from gpureg._engines.cuda.templates.design import get_design_rows, locate_design_row
from gpureg._engines.cuda.templates.memory import Cursor, store_if_in_bounds
from gpureg._engines.cuda.templates.states import accumulate_rows, merge_blocks, merge_range
from gpureg._engines.cuda.templates.thread import Thread
from gpureg._engines.cuda.templates.tiles import (
    flush_results,
    get_result_rows,
    load_items,
    load_tile,
    wait_for_tile,
)
from gpureg._engines.cuda.tracing import Index
from gpureg._math.accumulators.base import State
from gpureg._math.model import Observation, Window
from gpureg._math.values import Value


def compute_results(
    thread: Thread,
    own_rows: Sequence[Observation],
    middle_state: State,
    prefix_state: State,
    last_row: Observation,
    later_rows: Cursor,
) -> list[list[Value]]:
    """Return the results of a thread's windows.

    The first ends with `last_row`, which the two states include. `later_rows` follow that one.
    """
    xp, accumulator, arguments = thread.xp, thread.accumulator, thread.arguments
    suffix_states = [middle_state]
    for item, row in reversed(list(enumerate(own_rows))):
        state = accumulator.prepend_observation(xp, suffix_states[-1], row, item, arguments.decay)
        suffix_states.append(state)

    block = thread.index + thread.tile * arguments.output_threads
    design = get_design_rows(thread, block, thread.item_count, accumulator.precomputed_count)
    length = thread.to_real(arguments.window)
    first_end = block * thread.item_count + (arguments.window - arguments.left_padding)
    position_count = thread.to_real(first_end)
    results = []
    for item in range(thread.item_count):
        if item:
            last_row, time = later_rows.load(item - 1), length + (item - 1)
            prefix_state = accumulator.append_observation(
                xp, prefix_state, last_row, time, arguments.decay
            )
        last, center_time = [*last_row, *design.load(item)], (length - 1) * 0.5 + item
        window = Window(
            last,
            center_time,
            length,
            position_count + item,
            arguments.min_periods,
            arguments.min_r2,
            arguments.ridge,
        )
        state = accumulator.merge_aligned(xp, suffix_states.pop(), prefix_state)
        results.append(accumulator.finalize_state(xp, state, window))
    return results


@template
def store_results(
    thread: Thread, results: list[list[Value]], first_window: Index, window_count: Index
) -> None:
    """Write a thread's results to the tile, to the output, or to a shared design's table."""
    if thread.variant.design_items_per_thread:
        rows = thread.get_outputs(first_window, window_count).advance(thread.first_item)
        for item in range(thread.item_count):
            if rows.contains(item):
                window_index = thread.xp.to_integer(first_window + thread.first_item + item)
                locate_design_row(thread, window_index).store(0, results[item])
    else:
        rows = get_result_rows(thread, first_window, window_count)
        for item in range(thread.item_count):
            store_if_in_bounds(rows, item, results[item])


@template
def short_windows(thread: Thread) -> None:
    """Compute windows that fit in a tile."""
    xp, accumulator, arguments = thread.xp, thread.accumulator, thread.arguments
    window, item_count = xp.to_integer(arguments.window), thread.item_count
    window_count = arguments.output_threads * item_count
    first_window = thread.tile * window_count
    tile = load_tile(thread, first_window)
    wait_for_tile(thread)
    own_rows = load_items(thread, tile)
    has_windows = thread.get_outputs(first_window, window_count).contains(thread.first_item)

    block_count = divmod(window, item_count)[0]
    middle_state = prefix_state = accumulator.create_state(xp, own_rows[-1])
    if thread.variant.merge_method != "none":
        middle_state = merge_blocks(
            thread,
            middle_state,
            own_state=accumulate_rows(thread, own_rows),
            first_thread=thread.index + 1,
            count=block_count - 1,
            max_count=block_count - 1,
            time=item_count,
            is_active=has_windows,
        )
    if has_windows:
        if thread.variant.uses_tile and len(own_rows[0]) > 1:
            own_rows = load_items(thread, tile)  # That frees their registers during the merges.
        rows, time = tile.advance(thread.first_item), xp.to_integer(block_count * item_count)
        while time < window:
            row, real_time = rows.advance(time).load(0), thread.to_real(time)
            prefix_state = accumulator.append_observation(
                xp, prefix_state, row, real_time, arguments.decay
            )
            time += 1
        later_rows = rows.advance(window)
        last_row = later_rows.load(-1)
        results = compute_results(
            thread, own_rows, middle_state, prefix_state, last_row, later_rows
        )
        if not thread.variant.transposes_results:
            store_results(thread, results, first_window, window_count)
    if thread.variant.transposes_results:
        xp.sync_threads()  # The results replace rows that other threads read.
        if has_windows:
            store_results(thread, results, first_window, window_count)
        flush_results(thread, first_window, window_count)


@template
def reduce_tiles(thread: Thread) -> None:
    """For long windows: store the state of each tile after the first, and of its prefix."""
    xp, accumulator, arguments = thread.xp, thread.accumulator, thread.arguments
    tile = load_tile(thread, (thread.tile + 1) * (thread.threads_per_series * thread.item_count))
    wait_for_tile(thread)
    own_rows, last_thread = load_items(thread, tile), thread.threads_per_series - 1
    state = merge_blocks(
        thread,
        accumulator.create_state(xp, tile.load(0)),
        own_state=accumulate_rows(thread, own_rows),
        first_thread=0,
        count=thread.index,
        max_count=last_thread,
        time=0,
    )
    if thread.has_series:
        for item in range(thread.item_count):
            time = thread.first_item + item
            state = accumulator.append_observation(
                xp, state, own_rows[item], thread.to_real(time), arguments.decay
            )
            if arguments.prefix_length - 1 == time:
                thread.get_global_states("prefix_states", thread.tile).store(0, state)
        if (thread.index == last_thread) & (arguments.middle_tile_count > 0):
            thread.get_global_states("tile_states", thread.tile).store(0, state)


@template
def merge_tiles(thread: Thread) -> None:
    """For long windows: replace each prefix's state by that of the middle that ends in it.

    A thread takes one middle. `chunk_length` is the tile length of the other two kernels.
    """
    arguments = thread.arguments
    first_tile = thread.index + thread.tile * thread.threads_per_series
    tile_length, tile_count = arguments.chunk_length, arguments.middle_tile_count
    if thread.has_series & (first_tile * tile_length < arguments.window_count):
        tile_states = thread.get_global_states("tile_states", first_tile)
        state: State = tile_states.load(0)
        index = thread.xp.to_integer(1, thread.variant.index_dtype)
        while index < tile_count:
            other = tile_states.advance(index).load(0)
            state = merge_range(thread, state, other, index * tile_length, tile_length)
            index += 1
        prefix = thread.get_global_states("prefix_states", first_tile + tile_count)
        time, length = tile_count * tile_length, arguments.prefix_length
        prefix.store(0, merge_range(thread, state, prefix.load(0), time, length))


@template
def long_windows(thread: Thread) -> None:
    """Compute windows longer than a tile. They start in one, span a middle and end in another."""
    xp, accumulator, arguments = thread.xp, thread.accumulator, thread.arguments
    window, first_item = arguments.window, thread.first_item
    tile_length = thread.threads_per_series * thread.item_count
    first_window, last_thread = thread.tile * tile_length, thread.threads_per_series - 1
    start_tile = load_tile(thread, first_window)
    end_tile = load_tile(thread, first_window + window, accumulator.model.input_count)
    wait_for_tile(thread)
    own_rows = load_items(thread, start_tile)
    empty_state = accumulator.create_state(xp, own_rows[-1])

    state = merge_blocks(
        thread,
        empty_state,
        own_state=accumulate_rows(thread, own_rows),
        first_thread=thread.index + 1,
        count=last_thread - thread.index,
        max_count=last_thread,
        time=thread.item_count,
    )
    if thread.has_series:
        middle_index = thread.tile + arguments.middle_tile_count
        middle = thread.get_global_states("prefix_states", middle_index).load(0)
        state = merge_range(thread, state, middle, tile_length - first_item, window - tile_length)
    xp.sync_threads()  # The second merge reuses the shared states.
    end_state = merge_blocks(
        thread,
        empty_state,
        own_state=accumulate_rows(thread, load_items(thread, end_tile)),
        first_thread=0,
        count=thread.index,
        max_count=last_thread,
        time=window - first_item,
    )
    if thread.get_outputs(first_window).contains(first_item):
        length = thread.to_real(first_item)
        center = thread.to_real(window) - (length + 1) * 0.5
        middle_state = accumulator.merge_shifted(xp, state, end_state, 0, center, length)
        # For the first thread, the first window's last observation lies before `end_tile`.
        last_row = thread.get_inputs(first_window + window - 1 + first_item).load(0)
        later_rows = end_tile.advance(first_item)
        results = compute_results(thread, own_rows, middle_state, empty_state, last_row, later_rows)
        store_results(thread, results, first_window, tile_length)
    flush_results(thread, first_window, tile_length)
