"""The slope of the newest window, one time step at a time. Each time is for one update."""

from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from typing import Literal

import numpy as np

import gpureg
from benchmarks.implementations.filters import compute_filter_weights
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import Problem
from gpureg._lib.typing import Array

UPDATES_PER_CALL = 128  # A multiple of 16, since a stream does extra work at every 16th update.


def _make_variant(update: Callable[[Array], Array], problem: Problem) -> Variant:
    """Time `update` without keeping its results. The check replays every time step through it."""
    time_steps = list(np.ascontiguousarray(problem.rows.T))
    repeating_steps = cycle(time_steps)

    def run_updates() -> None:
        for time_step in islice(repeating_steps, UPDATES_PER_CALL):
            update(time_step)

    def replay_updates(_: None) -> Array:
        return np.array([update(time_step) for time_step in time_steps]).T

    return Variant(run_updates, replay_updates, UPDATES_PER_CALL)


def make_stream_variants(engine: Literal["array", "cpu"] | None, problem: Problem) -> list[Variant]:
    """Call `Stream.update` on `engine`, and read the slope of its result."""
    stream = gpureg.Stream(problem.window_length, stats="slope", engine=engine)
    return [_make_variant(lambda time_step: stream.update(time_step).slope, problem)]


def _make_ring_buffer_variant(problem: Problem, order: Literal["C", "F"]) -> Variant:
    """Overwrite the oldest time step, and rotate the weights to match, so that no value moves."""
    win = problem.window_length
    buffer = np.full((win, len(problem.rows)), np.nan, order=order)
    (weights,) = compute_filter_weights(problem)
    rotations = cycle([(buffer[index], np.roll(weights, index + 1)) for index in range(win)])

    def update_buffer(time_step: Array) -> Array:
        oldest_row, rotated_weights = next(rotations)
        oldest_row[:] = time_step
        slopes: Array = rotated_weights @ buffer
        return slopes

    return _make_variant(update_buffer, problem)


STREAM = Implementation("gpureg Stream.update", partial(make_stream_variants, None), is_gpureg=True)
RING_BUFFER = Implementation(
    "NumPy on the last window",
    lambda problem: [_make_ring_buffer_variant(problem, order) for order in ("C", "F")],
)
