"""The sequence of program calls that computes a block of consecutive windows.

Window `i` of the block ends at time `i`. A state of k regressors has about k² / 2 fields, so the
prefix-suffix algorithm's stored suffixes would not fit a cache. Fixed-length windows are instead
halved recursively: each half adds the rows that only its windows share. That keeps a logarithmic
number of states, on a stack.
"""

from array import array
from math import exp
from typing import NamedTuple

import numpy as np

from gpureg._engines.interface import BLOCK_LENGTH, Job
from gpureg._engines.interpreted.programs import Programs, compile_programs
from gpureg._engines.layout import ceil_div
from gpureg._lib.typing import Array


class Schedule(NamedTuple):
    """The calls of `programs`, which need a stack of `slot_count` slots."""

    programs: Programs
    calls: Array  # For each call: the start and stop of its code, its first slot, and its time.
    arguments: Array  # One float for each call.
    slot_count: int


class _ScheduleBuilder:
    """Records calls. A `depth` is the index of a state in the stack."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.programs = compile_programs(job.accumulator, job.algorithm == "direct")
        self.calls, self.arguments = array("i"), array("d")

    def get_start(self, window: int) -> int:
        """Return the time of the first row of `window`."""
        return window + 1 - self.job.window_length

    def get_decay(self, time: int) -> float:
        """Return the weight argument of the row at `time`."""
        return self.job.decay

    def create_schedule(self) -> Schedule:
        calls = np.frombuffer(self.calls, np.int32).reshape(-1, 4)
        slot_count = int(calls[:, 2].max()) + self.programs.frame_size
        return Schedule(self.programs, calls, np.frombuffer(self.arguments), slot_count)

    def add_call(self, name: str, depth: int, time: int = 0, argument: float = 0) -> None:
        self.calls.extend((*self.programs.ranges[name], depth * self.programs.state_size, time))
        self.arguments.append(argument)

    def copy_state(self, source_depth: int, depth: int) -> None:
        self.add_call("copy", depth, depth - source_depth)

    def append_rows(self, depth: int, start: int, stop: int) -> None:
        for row_count in self.programs.row_counts:
            while start + row_count <= stop:
                self.add_call(f"append{row_count}", depth, start, self.get_decay(start))
                start += row_count

    def prepend_rows(self, depth: int, start: int, stop: int) -> None:
        if "prepend1" not in self.programs.ranges:
            self.append_rows(depth, start, stop)
            return
        for time in reversed(range(start, stop)):
            self.add_call("prepend1", depth, time, self.get_decay(time))

    def accumulate_range(self, depth: int, start: int, stop: int) -> None:
        """Put the state of the rows from `start` to `stop` at `depth`, by pairwise merges."""
        if stop - start <= BLOCK_LENGTH:
            is_shared = self.job.accumulator.precomputed_count > 0
            self.add_call("create", depth, 0 if is_shared else start)
            self.append_rows(depth, start, stop)
            return
        middle = start + BLOCK_LENGTH * ceil_div(stop - start, 2 * BLOCK_LENGTH)
        self.accumulate_range(depth, start, middle)
        self.merge_range(depth, middle, stop)

    def merge_range(self, depth: int, start: int, stop: int) -> None:
        """Merge the later rows from `start` to `stop` into the state at `depth`."""
        self.accumulate_range(depth + 1, start, stop)
        self.add_call("merge", depth, argument=stop - start)

    def compute_windows(self, first: int, stop: int) -> None:
        """Compute the windows from `first` to `stop`, which all contain the row `first`."""
        self.accumulate_range(0, self.get_start(stop - 1), first + 1)
        self.split_windows(0, first, stop)

    def split_windows(self, depth: int, first: int, stop: int) -> None:
        """Compute the windows from `first` to `stop`. The rows that they share are at `depth`."""
        if stop - first == 1:
            self.add_call("finalize", depth, first)
            return
        middle = first + (1 << (stop - first - 1).bit_length() - 1)
        older_start, shared_start = self.get_start(middle - 1), self.get_start(stop - 1)
        if shared_start - older_start < BLOCK_LENGTH:
            self.copy_state(depth, depth + 1)
            self.prepend_rows(depth + 1, older_start, shared_start)
        else:
            self.accumulate_range(depth + 1, older_start, shared_start)
            self.copy_state(depth, depth + 2)
            self.add_call("merge", depth + 1, argument=first + 1 - shared_start)
        self.split_windows(depth + 1, first, middle)
        add_rows = self.append_rows if middle - first < BLOCK_LENGTH else self.merge_range
        add_rows(depth, first + 1, middle + 1)
        self.split_windows(depth, middle, stop)

    def scan_windows(self, window_count: int, history_length: int) -> None:
        """Compute unbounded windows that start `history_length` rows before the block."""
        self.accumulate_range(0, -history_length, 0)
        for start in range(0, window_count, BLOCK_LENGTH):
            if start:
                self.merge_range(0, start - BLOCK_LENGTH, start)
            self.copy_state(0, 1)
            for time in range(start, min(start + BLOCK_LENGTH, window_count)):
                self.append_rows(1, time, time + 1)
                self.add_call("finalize", 1, time)

    def accumulate_taps(self) -> None:
        """Compute one window with listed weights."""
        indices, weights = self.job.compute_taps()
        times = (indices - (self.job.window_length - 1)).tolist()
        for depth in 0, 1:
            self.add_call("create", depth, times[0])
        for count, (time, weight) in enumerate(zip(times, weights.tolist(), strict=True)):
            if count and not count % BLOCK_LENGTH:
                self.add_call("merge_block", 0)
            self.add_call("append1", 1, time, weight)
        self.add_call("merge_last_block", 0)
        self.add_call("finalize", 0)


class _RangeScheduleBuilder(_ScheduleBuilder):
    """For windows in time. The time 0 is the row `origin` of `starts` and `times`."""

    def __init__(self, job: Job, starts: Array, times: Array, origin: int) -> None:
        super().__init__(job)
        self.starts, self.times, self.origin = starts, times, origin

    def get_start(self, window: int) -> int:
        return int(self.starts.item(self.origin + window)) - self.origin

    def get_decay(self, time: int) -> float:
        if not self.job.decay:
            return 1
        row = self.origin + time
        return exp(
            -self.job.decay * max(0, self.times.item(row) - self.times.item(max(row - 1, 0)))
        )


def build_range_schedule(
    job: Job, starts: Array, times: Array, origin: int, min_window_count: int
) -> tuple[Schedule, int]:
    """Return a schedule for the windows from the row `origin`, and their number.

    `starts` and `times` are those of one series in a `RangeRunner`, and `job.decay` is the rate.
    """
    builder = _RangeScheduleBuilder(job, starts, times, origin)
    # Each schedule accumulates its first window anew, so a long window needs many followers.
    window_count = min(len(starts) - origin, max(min_window_count, -builder.get_start(0) // 8))
    first = 0
    for stop in range(1, window_count + 1):
        if (
            stop == window_count
            or not builder.get_start(stop - 1) <= builder.get_start(stop) <= first
        ):
            builder.compute_windows(first, stop)
            first = stop
    return builder.create_schedule(), window_count


def build_schedule(job: Job, window_count: int, history_length: int) -> Schedule:
    """Return the schedule for a block of `window_count` windows of `job`.

    It must be 1 for a direct job, and at most the window's length for a prefix-suffix job.
    `history_length` is the most rows that precede a block of a scan.
    """
    builder = _ScheduleBuilder(job)
    if job.algorithm == "direct":
        builder.accumulate_taps()
    elif job.algorithm == "scan":
        builder.scan_windows(window_count, history_length)
    else:
        builder.compute_windows(0, window_count)
    return builder.create_schedule()
