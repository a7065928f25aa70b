"""Kernels for unbounded windows. Times count from the start of the series.

A thread block goes through a chunk of time a tile after another, and carries the state of all
earlier positions. Only a few long series are cut into several chunks.
"""

from collections.abc import Sequence

from gpureg._engines.cuda.expansion import template
from gpureg._engines.cuda.templates.memory import store_if_in_bounds
from gpureg._engines.cuda.templates.states import accumulate_rows, append_rows, scan_states
from gpureg._engines.cuda.templates.thread import Thread
from gpureg._engines.cuda.templates.tiles import (
    flush_results,
    get_result_rows,
    load_items,
    load_tile,
    wait_for_tile,
)
from gpureg._engines.interface import BLOCK_LENGTH
from gpureg._math.accumulators.base import State
from gpureg._math.model import Observation, Window
from gpureg._math.values import Value


def compute_result(
    thread: Thread, state: State, block_state: State, row: Observation, time: Value
) -> list[Value]:
    """Return the results at `time`, where `block_state` ends with `row` and follows `state`."""
    xp, accumulator, arguments = thread.xp, thread.accumulator, thread.arguments
    window = Window(
        row, time, 1, time + 1, arguments.min_periods, arguments.min_r2, arguments.ridge
    )
    return accumulator.finalize_state(
        xp, accumulator.merge_block(xp, state, block_state, True), window
    )


def accumulate_block(thread: Thread, rows: Sequence[Observation], time: Value) -> State:
    """Return the state of `rows`, the first of which is at `time`."""
    xp, accumulator = thread.xp, thread.accumulator
    empty_state = accumulator.create_state(xp, rows[0])
    if not accumulator.model.has_decay:
        return append_rows(thread, xp, empty_state, rows, time)
    # At times from 0, the sums over time alone are uniform too.
    return accumulator.merge_shifted(xp, empty_state, accumulate_rows(thread, rows), time, 0, 0)


@template
def scan_chunk(thread: Thread, initial_state: State, writes_results: bool) -> None:
    """Scan this block's chunk. It leaves the final state in the first of the shared states."""
    xp, accumulator, arguments = thread.xp, thread.accumulator, thread.arguments
    tile_length = thread.threads_per_series * thread.item_count
    states, is_last_thread = (
        thread.get_shared_states(),
        thread.index == thread.threads_per_series - 1,
    )
    if is_last_thread:
        states.store(0, initial_state)
    position = thread.tile * arguments.chunk_length
    stop = (arguments.length - position).at_most(arguments.chunk_length) + position
    while position < stop:
        tile = load_tile(thread, position)
        wait_for_tile(thread)
        rows, time = load_items(thread, tile), thread.to_real(position + thread.first_item)
        own_state = accumulate_block(thread, rows, time)
        if thread.index < thread.threads_per_series - 1:  # So that the scan is exclusive.
            states.advance(thread.index).store(1, own_state)
        state = scan_states(thread, states)
        block_state = accumulator.start_block(xp, state)
        for item in range(thread.item_count):
            block_state = append_rows(thread, xp, block_state, [rows[item]], time + item)
            if writes_results:
                result = compute_result(thread, state, block_state, rows[item], time + item)
                store_if_in_bounds(get_result_rows(thread, position, tile_length), item, result)
        if is_last_thread:
            states.store(0, accumulator.merge_block(xp, state, block_state, False))
        if writes_results:
            flush_results(thread, position, tile_length)
        position += tile_length


def _create_empty_state(thread: Thread) -> State:
    """An accumulator of unbounded windows takes no reference value before its first observation."""
    return thread.accumulator.create_state(thread.xp, [0] * thread.accumulator.model.input_count)


def scan_series(thread: Thread) -> None:
    """Compute the results of series that are one chunk each."""
    scan_chunk(thread, _create_empty_state(thread), True)


@template
def reduce_chunks(thread: Thread) -> None:
    """Store the state of each chunk but the last."""
    scan_chunk(thread, _create_empty_state(thread), False)
    if thread.has_series & (thread.index == thread.threads_per_series - 1):
        state = thread.get_shared_states().load(0)
        thread.get_global_states("chunk_states", thread.tile).store(0, state)


@template
def merge_chunks(thread: Thread) -> None:
    """Merge into each chunk's state all before it. A thread takes one chunk."""
    state, states = _create_empty_state(thread), thread.get_shared_states()
    chunk_state = thread.get_global_states("chunk_states", thread.index)
    if thread.has_series:
        state = chunk_state.load(0)
    states.advance(thread.index).store(0, state)
    state = scan_states(thread, states)
    if thread.has_series:
        chunk_state.store(0, state)


@template
def scan_chunks(thread: Thread) -> None:
    """Compute the results of each chunk, from the state of those before it."""
    state = _create_empty_state(thread)
    if thread.has_series & (thread.tile > 0):
        state = thread.get_global_states("chunk_states", thread.tile - 1).load(0)
    scan_chunk(thread, state, True)


@template
def scan_sequentially(thread: Thread) -> None:
    """Compute a whole series in each thread, for states that cannot be merged."""
    xp, accumulator, arguments = thread.xp, thread.accumulator, thread.arguments
    if thread.has_series:
        state, position = _create_empty_state(thread), xp.to_integer(0, thread.variant.index_dtype)
        while position < arguments.length:
            block_state = accumulator.start_block(xp, state)
            stop = (arguments.length - position).at_most(BLOCK_LENGTH) + position
            while position < stop:
                row, time = thread.get_inputs(position).load(0), thread.to_real(position)
                block_state = append_rows(thread, xp, block_state, [row], time)
                result = compute_result(thread, state, block_state, row, time)
                thread.get_outputs(position).store(0, result)
                position += 1
            state = accumulator.merge_block(xp, state, block_state, False)
