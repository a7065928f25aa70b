"""A job's input arrays, and the loops that the algorithms run over them."""

from collections.abc import Callable, Sequence
from math import nan
from typing import Any

from numpy.typing import ArrayLike

from gpureg._engines.interface import Job
from gpureg._lib.tracing import get_device
from gpureg._lib.typing import Array, DType
from gpureg._math.merge_schedule import build_merge_schedule, scan_inclusive
from gpureg._math.model import Window
from gpureg._math.values import Value

# One state for each series and time: an array for each field, with time as the last axis.
type States = Sequence[Array]
# An index is an int, or a traced scalar in the loops of `JaxScanInputs`.
type LoopBody = Callable[[States, int], States]
type Append = Callable[[States, list[Array], Value], States]  # (states, observation, time)
type Merge = Callable[[States, States], States]
type SizedMerge = Callable[[States, States, int, int], States]  # Then the two ranges' lengths.


def slice_states(states: States, start: int | None, stop: int | None) -> States:
    """Return `states` at the times from `start` to `stop`."""
    return [field[..., start:stop] for field in states]


class JobInputs:
    """The inputs of `job`, with time as the last axis of each of `arrays`, read as `dtype`.

    Time 0 is the first position of the job's left padding. The algorithms' loops are methods, so
    that a subclass can replace them with the loops of a tracing library. `xp` is an array
    namespace, or a wrapper of one.
    """

    def __init__(self, xp: Any, job: Job, arrays: Sequence[Array], dtype: DType) -> None:
        self.xp, self.job, self.arrays, self.dtype = xp, job, arrays, dtype
        self.window_count = job.count_windows(arrays[0].shape[-1])
        self._creation_options = {"dtype": dtype, "device": get_device(arrays[0])}
        self.decay = self._create_scalar(job.decay)

    def _create_scalar(self, value: float) -> Array:
        scalar: Array = self.xp.full((), value, **self._creation_options)
        return scalar

    def create_constant(self, values: ArrayLike) -> Array:
        """Return `values` as an array of `dtype`, on the inputs' device."""
        constant: Array = self.xp.asarray(values, **self._creation_options)
        return constant

    def create_times(self, start: int, stop: int) -> Array:
        """Return the times from `start` to `stop` as an array of `dtype`."""
        times: Array = self.xp.arange(start, stop, **self._creation_options)
        return times

    def convert_indices(self, indices: Array) -> Sequence[int] | Array:
        """Return the NumPy array `indices` in a form that a `LoopBody` can subscript."""
        converted: list[int] = indices.tolist()
        return converted

    def read_range(self, start: int, stop: int) -> list[Array]:
        """Return each input at the times from `start` to `stop`, with NaN in the left padding."""
        xp, padding, ranges = self.xp, self.job.left_padding, []
        for array in self.arrays:
            values = array[..., max(start - padding, 0) : max(stop - padding, 0)]
            values = xp.astype(values, self.dtype, copy=False)
            if start < padding:
                # `full_like` keeps JAX's sharding, which must match in a concatenation.
                nans = xp.full_like(array[..., :1], nan, dtype=self.dtype)
                nans = xp.broadcast_to(nans, (*array.shape[:-1], min(stop, padding) - start))
                values = xp.concat([nans, values], axis=-1)
            ranges.append(values)
        return ranges

    def read_tap(self, index: int) -> list[Array]:
        """Return each input at position `index` of every window."""
        return self.read_range(index, index + self.window_count)

    def run_loop(self, body: LoopBody, states: States, start: int, count: int) -> States:
        """Apply `body` to `states` for each of `count` consecutive indices from `start`."""
        for index in range(start, start + count):
            states = body(states, index)
        return states

    def scan_sequentially(self, append: Append, states: States, start: int, stop: int) -> States:
        """Append each time from `start` to `stop` to `states`, and return the state after each."""
        history = []
        for time in range(start, stop):
            states = append(states, self.read_range(time, time + 1), time)
            history.append(states)
        return [self.xp.concat(fields, axis=-1) for fields in zip(*history, strict=True)]

    def scan_in_parallel(self, merge: Merge, states: States) -> States:
        """Return the inclusive scan of `states` along time."""
        return scan_inclusive(self.xp, merge, states)

    def merge_ranges(self, merge: SizedMerge, unit_states: States, length: int) -> States:
        """Return the state of each range of `length` consecutive `unit_states`."""
        states = unit_states
        for left_length, right_length in build_merge_schedule(length):
            left = slice_states(states, None, -right_length)
            right = slice_states(unit_states if right_length == 1 else states, left_length, None)
            states = merge(left, right, left_length, right_length)
        return states

    def finalize_windows(
        self, states: States, start: int, stop: int, center_time: Value
    ) -> list[Array]:
        """Return the outputs of the windows from `start` to `stop`, given their `states`."""
        job = self.job
        end_start, end_stop = start + job.window_length - 1, stop + job.window_length - 1
        count_offset = 1 - job.left_padding
        window = Window(
            last_observation=self.read_range(end_start, end_stop),
            center_time=center_time,
            length=self._create_scalar(job.window_length),
            position_count=self.create_times(end_start + count_offset, end_stop + count_offset),
            min_periods=self._create_scalar(job.min_periods),
            min_r2=self._create_scalar(job.min_r2),
            ridge=self._create_scalar(job.ridge),
        )
        return job.accumulator.finalize_state(self.xp, states, window)
