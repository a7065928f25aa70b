"""The kernels of a stream in time, one for each method of `RangeStepper`.

A thread takes one column of the arrays, which it treats as a series.
"""

from gpureg._engines.cuda.expansion import template
from gpureg._engines.cuda.templates.stream import StreamThread
from gpureg._math.model import Window


@template
def create_range_states(thread: StreamThread) -> None:
    """Write to "out" the state of "rows" alone, for its entries in "times" and "decays"."""
    xp, accumulator = thread.xp, thread.accumulator
    if thread.has_series:
        row, time = thread.get_rows().load(0), thread.get_cursor("times", 1).load(0)[0]
        empty, decay = accumulator.create_state(xp, row), thread.get_cursor("decays", 1).load(0)[0]
        thread.get_states("out").store(
            0, accumulator.append_observation(xp, empty, row, time, decay)
        )


@template
def merge_range_states(thread: StreamThread) -> None:
    """Write to "out" the merge of "right" and "left", whose origin is "times" later."""
    xp, accumulator = thread.xp, thread.accumulator
    if thread.has_series:
        left, right = thread.get_states("left").load(0), thread.get_states("right").load(0)
        shifted = accumulator.shift_time(left, thread.get_cursor("times", 1).load(0)[0])
        thread.get_states("out").store(0, accumulator.merge_shifted(xp, shifted, right, 0, 0, 0))


@template
def finalize_range_states(thread: StreamThread) -> None:
    """Write to "out" the results of "left", whose last row is "rows" at "times"."""
    accumulator, arguments = thread.accumulator, thread.arguments
    if thread.has_series:
        row, time = thread.get_rows().load(0), thread.get_cursor("times", 1).load(0)[0]
        window = Window(row, time, 1, 1, arguments.min_periods, arguments.min_r2, arguments.ridge)
        results = accumulator.finalize_state(thread.xp, thread.get_states("left").load(0), window)
        thread.get_cursor("out", accumulator.output_count).store(0, results)
