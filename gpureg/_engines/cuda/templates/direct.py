"""The kernel for windows that share no partial states, such as those with `Weights`."""

from collections.abc import Sequence

from gpureg._engines.cuda.expansion import template
from gpureg._engines.cuda.templates.memory import store_if_in_bounds
from gpureg._engines.cuda.templates.thread import Thread
from gpureg._engines.cuda.tracing import Index
from gpureg._engines.interface import BLOCK_LENGTH
from gpureg._math.model import Observation, Window


def _load_rows(thread: Thread, position: Index) -> Sequence[Observation]:
    """The observation at `position` in the first of a thread's windows, and so for the others."""
    rows = thread.get_inputs(position)
    return [rows.load(item * thread.threads_per_series) for item in range(thread.item_count)]


@template
def direct_windows(thread: Thread) -> None:
    """Accumulate each window from `taps`: its positions and weights, in the order to append them.

    A thread's windows lie `threads_per_series` apart. Neighbouring threads read neighbouring
    values, so the L1 cache serves all loads of a value but the first.
    """
    xp, accumulator, arguments = thread.xp, thread.accumulator, thread.arguments
    index_dtype, step = thread.variant.index_dtype, thread.threads_per_series
    taps = xp.get_array("taps", "float64")
    first_window = thread.index + thread.tile * (step * thread.item_count)
    outputs = thread.get_outputs(first_window)
    if outputs.contains(0):
        origin, tap = taps.load(0), xp.to_integer(0, index_dtype)
        first_rows = _load_rows(thread, first_window + xp.to_integer(origin, index_dtype))
        states = block_states = [accumulator.create_state(xp, row) for row in first_rows]
        while tap < arguments.window:
            if (tap > 0) & ((tap & (BLOCK_LENGTH - 1)) == 0):
                pairs = zip(states, block_states, strict=True)
                states = [accumulator.merge_block(xp, *pair, False) for pair in pairs]
                block_states = [accumulator.start_block(xp, state) for state in states]
            position, weight = taps.load(tap + tap), taps.load(tap + tap + 1)
            rows = _load_rows(thread, first_window + xp.to_integer(position, index_dtype))
            block_states = [
                accumulator.append_observation(xp, state, row, position - origin, weight)
                for state, row in zip(block_states, rows, strict=True)
            ]
            tap += 1
        length = thread.to_real(arguments.window)
        last_rows = _load_rows(thread, first_window + (arguments.window - 1))
        first_end = first_window + (arguments.window - arguments.left_padding)
        for item in range(thread.item_count):
            position_count = thread.to_real(first_end + item * step)
            center_time = (length - 1) * 0.5 - origin
            window = Window(
                last_rows[item],
                center_time,
                length,
                position_count,
                arguments.min_periods,
                arguments.min_r2,
                arguments.ridge,
            )
            state = accumulator.merge_block(xp, states[item], block_states[item], True)
            store_if_in_bounds(outputs, item * step, accumulator.finalize_state(xp, state, window))
