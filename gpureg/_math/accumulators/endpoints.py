"""The accumulators for `rise_over_run`, which reads a window's first and last observation."""

from math import inf, nan
from typing import NamedTuple

from gpureg._math.accumulators.base import Accumulator, State
from gpureg._math.model import Model, Observation, Window
from gpureg._math.values import FormulaNamespace, Mask, Parts, Value, subtract_parts


class Endpoint(NamedTuple):
    """The earliest or the latest observation of a range."""

    time: Value
    y: Parts


class Endpoints(NamedTuple):
    """The state of a `MaskedEndpointAccumulator`. An empty one starts at +inf and ends at -inf."""

    nobs: Value
    first: Endpoint
    last: Endpoint

    def pack_state(self) -> State:
        return [self.nobs, self.first.time, *self.first.y, self.last.time, *self.last.y]


def _select_endpoint(
    xp: FormulaNamespace, condition: Mask, if_true: Endpoint, if_false: Endpoint
) -> Endpoint:
    time = xp.where(condition, if_true.time, if_false.time)
    pairs = zip(if_true.y, if_false.y, strict=True)
    return Endpoint(time, [xp.where(condition, a, b) for a, b in pairs])


class MaskedEndpointAccumulator(Accumulator):
    """For windows that may have missing values. A state is a packed `Endpoints`."""

    output_count = 1

    def __init__(self, model: Model) -> None:
        self.model, self.state_size = model, 3 + 2 * model.input_count

    def _unpack_state(self, state: State) -> Endpoints:
        first, last = state[1 : 2 + self.model.input_count], state[2 + self.model.input_count :]
        return Endpoints(state[0], Endpoint(first[0], first[1:]), Endpoint(last[0], last[1:]))

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        zero = xp.zeros_like(observation[0])
        y = [zero] * len(observation)
        return Endpoints(zero, Endpoint(zero + inf, y), Endpoint(zero - inf, y)).pack_state()

    def _create_single_state(
        self, xp: FormulaNamespace, observation: Observation, time: Value
    ) -> State:
        point, is_valid = Endpoint(time, observation), self.model.is_complete(xp, observation)
        single, empty = Endpoints(1, point, point).pack_state(), self.create_state(xp, observation)
        return [xp.where(is_valid, a, b) for a, b in zip(single, empty, strict=True)]

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        return self.merge_aligned(xp, state, self._create_single_state(xp, observation, time))

    def prepend_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        return self.merge_aligned(xp, self._create_single_state(xp, observation, time), state)

    def shift_time(self, state: State, offset: Value) -> State:
        nobs, first, last = self._unpack_state(state)
        first, last = (Endpoint(time + offset, y) for time, y in (first, last))
        return Endpoints(nobs, first, last).pack_state()

    def merge_shifted(
        self,
        xp: FormulaNamespace,
        left: State,
        right: State,
        time_offset: Value,
        right_center: Value,
        right_length: Value,
    ) -> State:
        return self.merge_aligned(xp, left, self.shift_time(right, time_offset))

    def merge_aligned(self, xp: FormulaNamespace, left: State, right: State) -> State:
        old, new = self._unpack_state(left), self._unpack_state(right)
        # Of rows with equal timestamps, those of `right` are the later.
        is_earlier, is_later = new.first.time < old.first.time, new.last.time >= old.last.time
        return Endpoints(
            old.nobs + new.nobs,
            _select_endpoint(xp, is_earlier, new.first, old.first),
            _select_endpoint(xp, is_later, new.last, old.last),
        ).pack_state()

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        nobs, first, last = self._unpack_state(state)
        slope = subtract_parts(last.y, first.y) / (last.time - first.time)
        if self.model.timestamp_dtype:
            slope = xp.where(first.time < last.time, slope * self.model.time_unit, nan)
        return self._apply_min_periods(xp, [slope], nobs, window)


class FullEndpointAccumulator(Accumulator):
    """For full windows. A state is the earliest y, then a flag: NaN if a value is missing, or 0."""

    output_count, skips_missing = 1, False

    def __init__(self, model: Model) -> None:
        self.model, self.state_size = model, model.input_count + 1

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        return [*observation, 0]

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        *first_y, nan_flag = state
        return [*first_y, nan_flag + (observation[0] - observation[0])]

    def prepend_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        return self.append_observation(xp, [*observation, state[-1]], observation, time)

    def merge_shifted(
        self, xp: FormulaNamespace, left: State, right: State, *extent: Value
    ) -> State:
        return self.merge_aligned(xp, left, right)

    def merge_aligned(self, xp: FormulaNamespace, left: State, right: State) -> State:
        *first_y, nan_flag = left
        return [*first_y, nan_flag + right[-1]]

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        *first_y, nan_flag = state
        return [subtract_parts(window.last_observation, first_y) / (window.length - 1) + nan_flag]
