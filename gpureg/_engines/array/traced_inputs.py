"""A job's inputs in a library that traces or differentiates the operations on them."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from array_api_compat import array_namespace

from gpureg._engines.array.gradient_safe import GradientSafeArray, GradientSafeNamespace
from gpureg._engines.array.inputs import (
    Append,
    JobInputs,
    LoopBody,
    Merge,
    SizedMerge,
    States,
    slice_states,
)
from gpureg._engines.interface import Job
from gpureg._lib.tracing import get_device
from gpureg._lib.typing import Array
from gpureg._math.merge_schedule import build_merge_schedule
from gpureg._math.statistics import is_linear_in_y


class TracedInputs(JobInputs):
    """Inputs that are read as a `GradientSafeArray` wherever `has_gradients` is true."""

    def __init__(self, job: Job, arrays: Sequence[Array], has_gradients: Sequence[bool]) -> None:
        y = arrays[0]
        self.base_xp, self.has_gradients = array_namespace(y), has_gradients
        xp = GradientSafeNamespace(self.base_xp, y.dtype, get_device(y))
        super().__init__(xp, job, arrays, y.dtype)
        self.padded_arrays = super().read_range(0, job.left_padding + y.shape[-1])

    def _wrap_arrays(self, arrays: Sequence[Array], has_gradients: Sequence[bool]) -> list[Any]:
        """Return `arrays`, or wrappers that the algorithms can use in their place."""
        return [
            GradientSafeArray(self.base_xp, array) if has_gradient else array
            for array, has_gradient in zip(arrays, has_gradients, strict=True)
        ]

    def read_range(self, start: int, stop: int) -> list[Array]:
        ranges = [array[..., start:stop] for array in self.padded_arrays]
        return self._wrap_arrays(ranges, self.has_gradients)


class JaxScanInputs(TracedInputs):
    """Inputs whose loops are `jax.lax.scan`s, so that the graph does not grow with the window."""

    def _wrap_states(self, fields: Sequence[Array]) -> States:
        return self._wrap_arrays(fields, [any(self.has_gradients)] * len(fields))

    def _roll_states(self, states: States, start: int | Array) -> States:
        return self._wrap_states(_roll_arrays([self.xp.to_array(field) for field in states], start))

    def _run_scan[Item](
        self,
        body: Callable[[States, Item], States],
        states: States,
        items: object,
        length: int,
        keeps_history: bool = False,
    ) -> States:
        """Apply `body` to `states`, which have `length` times, for each row of the pytree `items`.

        Return the last states, or if `keeps_history` those of every step, on a new first axis.
        """
        jax, shape = sys.modules["jax"], (*self.arrays[0].shape[:-1], length)

        def to_carry(states: States) -> list[Array]:  # Its type must be the same in every step.
            return [self.base_xp.broadcast_to(self.xp.to_array(field), shape) for field in states]

        def run_step(carry: list[Array], item: Item) -> tuple[list[Array], list[Array] | None]:
            carry = to_carry(body(self._wrap_states(carry), item))
            return carry, carry if keeps_history else None

        # The backward pass stores only the states, and recomputes the rest of each step.
        checkpointed_step = jax.checkpoint(run_step, prevent_cse=False)
        last, history = jax.lax.scan(checkpointed_step, to_carry(states), items)
        return self._wrap_states(history if keeps_history else last)

    def convert_indices(self, indices: Array) -> Array:
        return self.create_constant(indices)

    def read_tap(self, index: int) -> list[Array]:
        taps = [
            array[..., : self.window_count] for array in _roll_arrays(self.padded_arrays, index)
        ]
        return self._wrap_arrays(taps, self.has_gradients)

    def run_loop(self, body: LoopBody, states: States, start: int, count: int) -> States:
        indices = start + self.base_xp.arange(count, dtype="int32")
        return self._run_scan(body, states, indices, self.window_count) if count else states

    def scan_sequentially(self, append: Append, states: States, start: int, stop: int) -> States:
        def append_item(states: States, item: tuple[list[Array], Array]) -> States:
            observation, time = item
            return append(states, self._wrap_arrays(observation, self.has_gradients), time)

        moveaxis = self.base_xp.moveaxis
        rows = [moveaxis(array[..., start:stop, None], -2, 0) for array in self.padded_arrays]
        items = rows, self.create_times(start, stop)
        history = self._run_scan(append_item, states, items, 1, keeps_history=True)
        fields = (self.xp.to_array(field)[..., 0] for field in history)
        return self._wrap_states([moveaxis(field, 0, -1) for field in fields])

    def scan_in_parallel(self, merge: Merge, states: States) -> States:
        length = states[0].shape[-1]
        times = self.create_times(0, length)
        distances = [2**power for power in range((length - 1).bit_length())]

        def merge_at_distance(states: States, distance: Array) -> States:
            merged = merge(self._roll_states(states, length - distance), states)
            pairs = zip(merged, states, strict=True)
            return [self.xp.where(times >= distance, *pair) for pair in pairs]

        return self._run_scan(merge_at_distance, states, self.create_constant(distances), length)

    def merge_ranges(self, merge: SizedMerge, unit_states: States, length: int) -> States:
        model = self.job.accumulator.model
        # A loop with so few operations is fastest unrolled.
        if length <= 2 or (is_linear_in_y(model) and not model.allows_missing):
            return super().merge_ranges(merge, unit_states, length)

        def extend_ranges(states: States, lengths: Array) -> States:
            left_length, right_length = lengths
            pairs = zip(unit_states, states, strict=True)
            right = [self.xp.where(right_length == 1, *pair) for pair in pairs]
            return merge(states, self._roll_states(right, left_length), left_length, right_length)

        schedule = self.create_constant(build_merge_schedule(length))
        unit_count = self.window_count + length - 1
        states = self._run_scan(extend_ranges, unit_states, schedule, unit_count)
        return slice_states(states, None, self.window_count)  # Later ranges wrap around the end.


def _roll_arrays(arrays: list[Array], start: Any) -> list[Array]:
    """Rotate the last axis of `arrays` so that the traced scalar `start` becomes index 0.

    JAX transposes a slice only in the backward pass, when float64 may be disabled again. So the
    roll is expressed as the solution of the inverse roll, together with its transpose.
    """
    jax = sys.modules["jax"]

    def create_roll(shift: Array) -> Callable[..., Array]:
        return lambda *arguments: jax.numpy.roll(arguments[-1], shift, -1)

    shift = start.astype("int32")
    roll_right, roll_left = create_roll(shift), create_roll(-shift)
    return [
        jax.lax.custom_linear_solve(roll_right, array, roll_left, roll_right) for array in arrays
    ]
