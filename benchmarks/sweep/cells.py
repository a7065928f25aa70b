"""The cells of the sweep's tables: how one is checked and timed."""

import timeit
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks import inputs
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.measure import MIN_BATCH_SECONDS, check_result
from benchmarks.problem import Problem, TimeWindow, Window, Workload
from gpureg._lib.typing import Array

# No result depends on a later value, so the check needs only the start of each series.
CHECKED_LENGTH, CHECKED_WINDOW_COUNT = 20_000, 50
LARGE_INPUT_SIZE = 5 * 10**7  # Above this, a peer's temporary arrays may not fit in memory.
SLOW_CALL_SECONDS = 0.1
HALF_HOUR, TEN_MINUTE_DECAY = TimeWindow(30, "min"), TimeWindow(10, "min", is_halflife=True)


class Timing(NamedTuple):
    """The times of gpureg, of a copy for each of its outputs, and of the fastest peer."""

    seconds: float
    copy_seconds: float
    peer_seconds: float | None = None
    peer_name: str = ""


# The name of a row, and a function that measures its cell, or returns None if it does not apply.
type Cell = tuple[str, Callable[[], Timing | None]]


class Shape(NamedTuple):
    """A column of a table, of which one cell in `sample_step` is measured.

    `transform` converts (series, time) random walks to the input, with time along `axis`.
    """

    series_count: int
    series_length: int
    sample_step: int = 1
    transform: Callable[[Array], Array] = np.asarray
    axis: int = -1
    regressor_count: int = 0  # For cross-sections.

    def make_values(self, scale: float) -> Array:
        """Return the input, with both dimensions times `scale`."""
        sizes = [max(round(size * scale), min(size, 53)) for size in self[:2]]
        steps = np.random.default_rng(0).normal(0, 0.01, sizes)
        steps[:, 0] += 1000
        return self.transform(np.cumsum(steps, axis=1, out=steps))


class Grid(NamedTuple):
    """A table of the report. `iterate_cells` takes one of `shapes` and the input of that shape."""

    title: str
    shapes: Mapping[str, Shape]
    iterate_cells: Callable[[Shape, Array], Iterator[Cell]]


class SweepCase(NamedTuple):
    """A `workload` at one window, and the `peers` that support it on arrays."""

    workload: Workload
    win: Window
    peers: tuple[Implementation, ...] = ()
    has_x: bool = False
    has_weights: bool = False

    def make_problem(self, y: Array, axis: int) -> Problem | None:
        """Return this case's problem on `y`, or None if the series are too short or too long."""
        length, is_timed = y.shape[axis], isinstance(self.win, TimeWindow)
        if isinstance(self.win, int) and self.win > length:
            return None
        if (self.win is None or is_timed) and length > LARGE_INPUT_SIZE:
            return None
        problem = Problem(self.workload, y, self.win, axis, sample_count=CHECKED_WINDOW_COUNT)
        if self.has_x:
            problem = replace(problem, x=(np.random.default_rng(2).normal(size=length),))
        if self.has_weights:
            problem = replace(problem, weights=inputs.make_weights(y).astype(y.dtype, copy=False))
        if is_timed:  # The command reads times to the microsecond.
            nanoseconds = inputs.make_shared_nanoseconds(problem.rows) // 1000 * 1000
            return replace(problem, time=nanoseconds.view("M8[ns]"))
        if np.isnan(problem.rows[:9]).any() and self.win is not None and problem.window.is_bounded:
            min_periods = max(problem.regressor_count + 1, problem.window_length // 2)
            return replace(problem, min_periods=min_periods)
        return problem


def time_call(call: Callable[[], object]) -> float:
    """Return the minimum time of `call` in four batches, or the time of one slow call."""
    first_seconds = timeit.timeit(call, number=1)
    if first_seconds > SLOW_CALL_SECONDS:
        return first_seconds
    batch_size = max(1, int(MIN_BATCH_SECONDS / first_seconds))
    return min(first_seconds, min(timeit.repeat(call, number=batch_size, repeat=3)) / batch_size)


def _is_correct(implementation: Implementation, variant: Variant, problem: Problem) -> bool:
    """Return whether the result of `variant` is correct in the first `CHECKED_LENGTH` positions."""
    assert variant.to_rows
    dropped_count = 0 if problem.win is None else max(0, problem.series_length - CHECKED_LENGTH)

    def truncate_time(array: Array, axis: int = problem.axis) -> Array:
        axis %= array.ndim
        return array[*(slice(None),) * axis, : array.shape[axis] - dropped_count]

    rows = variant.to_rows(variant.run())
    outputs = [truncate_time(row, 1) for row in ([rows] if isinstance(rows, np.ndarray) else rows)]
    checked_problem = (variant.checked_problem or problem).convert_arrays(truncate_time)
    return bool(np.isfinite(check_result(implementation, checked_problem, outputs)))


def _time_implementation(implementation: Implementation, problem: Problem) -> float | None:
    """Return the time of the fastest correct variant, or None if there is none."""
    try:
        seconds = [
            time_call(variant.run) / variant.work_ratio
            for variant in implementation.make_variants(problem)
            if _is_correct(implementation, variant, problem)
        ]
    except Exception:  # Peers reject some inputs, with exceptions of any type.
        if implementation.is_gpureg:
            raise
        return None
    return min(seconds, default=None)


def measure_problem(
    problem: Problem, implementation: Implementation, peers: Iterable[Implementation]
) -> Timing:
    """Check and time gpureg's `implementation` and its `peers`."""
    seconds = _time_implementation(implementation, problem)
    assert seconds
    if problem.win is None:  # The results are small, so the inputs are copied.
        copy_seconds = time_call(lambda: [array.copy("K") for array in (problem.y, *problem.x)])
    else:
        copy_seconds = time_call(problem.y.copy) * len(problem.outputs)
    peer_times = [(_time_implementation(peer, problem), peer.name) for peer in peers]
    fastest = min(((time, name) for time, name in peer_times if time), default=(None, ""))
    return Timing(seconds, copy_seconds, *fastest)


def measure_case(
    case: SweepCase, implementation: Implementation, y: Array, axis: int
) -> Timing | None:
    """Check and time `case` on `y`, or return None if it does not apply."""
    problem = case.make_problem(y, axis)
    peers = case.peers[:1] if y.size > LARGE_INPUT_SIZE else case.peers
    return measure_problem(problem, implementation, peers) if problem else None
