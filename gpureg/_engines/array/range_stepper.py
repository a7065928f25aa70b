"""The operations of a stream in time, with array operations."""

from collections.abc import Sequence

import numpy as np
from array_api_compat import array_namespace

from gpureg._engines.range_stepper import RangeStepper
from gpureg._lib.typing import Array
from gpureg._math.model import Window


def _stack_fields(fields: Sequence[Array | float], like: Array) -> Array:
    """Return a matrix with a row for each of `fields`, and the columns of `like`."""
    xp = array_namespace(like)
    stacked: Array = xp.empty((len(fields), like.shape[1]), dtype=like.dtype, device=like.device)
    for index, field in enumerate(fields):
        stacked[index, :] = field
    return stacked


class ArrayRangeStepper(RangeStepper):
    """A `RangeStepper` for any library that follows the array API."""

    @np.errstate(all="ignore")
    def create_states(self, rows: Array, times: Array, decays: Array) -> Array:
        xp, accumulator = array_namespace(rows), self.job.accumulator
        observation = xp.unstack(rows)
        empty = accumulator.create_state(xp, observation)
        state = accumulator.append_observation(xp, empty, observation, times[0, :], decays[0, :])
        return _stack_fields(state, rows)

    @np.errstate(all="ignore")
    def merge_states(self, left: Array, right: Array, offsets: Array) -> Array:
        xp, accumulator = array_namespace(left), self.job.accumulator
        shifted = accumulator.shift_time(xp.unstack(left), offsets[0, :])
        merged = accumulator.merge_shifted(xp, shifted, xp.unstack(right), 0, 0, 0)
        return _stack_fields(merged, left)

    @np.errstate(all="ignore")
    def finalize_states(self, states: Array, rows: Array, times: Array) -> Array:
        xp, job = array_namespace(states), self.job
        window = Window(xp.unstack(rows), times[0, :], 1, 1, job.min_periods, job.min_r2, job.ridge)
        return _stack_fields(job.accumulator.finalize_state(xp, xp.unstack(states), window), rows)
