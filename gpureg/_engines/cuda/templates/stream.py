"""The kernels of a stream, one for each method of `Stepper`. A thread takes one series."""

from typing import NamedTuple

from gpureg._codegen.trace import Symbol
from gpureg._engines.cuda.expansion import template
from gpureg._engines.cuda.templates.memory import Cursor, Field
from gpureg._engines.cuda.tracing import Integer, KernelTrace
from gpureg._math.accumulators.base import Accumulator
from gpureg._math.model import Window

STREAM_BLOCK_SIZE = 128


class StreamArguments[Int, Real](NamedTuple):
    """The scalars of a launch. The later ones are the parameters of the `Stepper` methods."""

    series_count: Int
    window_length: Real
    min_periods: Real
    min_r2: Real
    ridge: Real
    decay: Real
    row_count: Int
    ring_start: Int
    ring_length: Int
    time: Real
    center: Real
    length: Real  # Of the right operand of a merge, or of the series so far.


class StreamThread:
    """A thread's series in the contiguous arrays of a stream, whose last axis is the series."""

    def __init__(
        self, xp: KernelTrace, accumulator: Accumulator, arguments: StreamArguments[Integer, Symbol]
    ) -> None:
        self.xp, self.accumulator, self.arguments = xp, accumulator, arguments
        block = xp.to_integer(xp.get_builtin("blockIdx.x"), "int64")
        self.series = xp.get_builtin("threadIdx.x") + block * STREAM_BLOCK_SIZE
        self.has_series = self.series < arguments.series_count

    def get_cursor(self, name: str, field_count: int) -> Cursor:
        """Return the series' entries in the array `name`, of shape (..., `field_count`, series)."""
        pointer, stride = (
            self.xp.get_array(name, "float64") + self.series,
            self.arguments.series_count,
        )
        return Cursor(
            [Field(pointer, field_count * stride, i * stride) for i in range(field_count)]
        )

    def get_states(self, name: str) -> Cursor:
        """Return the series' states in the array `name`."""
        return self.get_cursor(name, self.accumulator.state_size)

    def get_rows(self) -> Cursor:
        """Return the series' observations in the array "rows"."""
        return self.get_cursor("rows", self.accumulator.model.input_count)


@template
def create_stream_state(thread: StreamThread) -> None:
    """Write to "out" the empty state for the first of "rows"."""
    if thread.has_series:
        state = thread.accumulator.create_state(thread.xp, thread.get_rows().load(0))
        thread.get_states("out").store(0, state)


@template
def append_stream_rows(thread: StreamThread) -> None:
    """Append `row_count` of "rows" to "right", in place."""
    xp, arguments, states = thread.xp, thread.arguments, thread.get_states("right")
    if thread.has_series:
        state, index = states.load(0), xp.to_integer(0, "int64")
        while index < arguments.row_count:
            row, time = thread.get_rows().load(index), arguments.time + xp.to_real(index)
            state = list(
                thread.accumulator.append_observation(xp, state, row, time, arguments.decay)
            )
            index = index + 1
        states.store(0, state)


@template
def compute_stream_suffixes(thread: StreamThread) -> None:
    """Prepend `row_count` rows of the ring buffer "rows" to "right", with each state in "out"."""
    xp, arguments = thread.xp, thread.arguments
    if thread.has_series:
        state, index = thread.get_states("right").load(0), arguments.row_count
        while index > 0:
            index = index - 1
            ring_index = index + arguments.ring_start
            if ring_index >= arguments.ring_length:
                ring_index = ring_index - arguments.ring_length
            row, time = thread.get_rows().load(ring_index), arguments.time + xp.to_real(index)
            state = list(
                thread.accumulator.prepend_observation(xp, state, row, time, arguments.decay)
            )
            thread.get_states("out").store(index, state)


@template
def merge_stream_states(thread: StreamThread) -> None:
    """Write to "out" the merge of "left" and "right", whose origin is `time` later."""
    arguments = thread.arguments
    if thread.has_series:
        left, right = thread.get_states("left").load(0), thread.get_states("right").load(0)
        extent = (arguments.time, arguments.center, arguments.length)
        merged = thread.accumulator.merge_shifted(thread.xp, left, right, *extent)
        thread.get_states("out").store(0, merged)


@template
def step_stream(thread: StreamThread) -> None:
    """Append a row to "right", and write to "out" the results of its merge with "left"."""
    xp, accumulator, arguments = thread.xp, thread.accumulator, thread.arguments
    if thread.has_series:
        row, prefix_states = thread.get_rows().load(0), thread.get_states("right")
        suffix, prefix = thread.get_states("left").load(0), prefix_states.load(0)
        appended = accumulator.append_observation(xp, prefix, row, arguments.time, arguments.decay)
        prefix_states.store(0, appended)
        extent = (arguments.center, arguments.window_length, arguments.length)
        window = Window(row, *extent, arguments.min_periods, arguments.min_r2, arguments.ridge)
        results = accumulator.finalize_state(
            xp, accumulator.merge_aligned(xp, suffix, appended), window
        )
        thread.get_cursor("out", accumulator.output_count).store(0, results)
