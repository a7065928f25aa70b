"""The accumulator for a trend whose intercept lies at the window's first observation."""

from math import inf

from gpureg._math.accumulators.base import Accumulator, State
from gpureg._math.model import Observation, Window
from gpureg._math.values import FormulaNamespace, Value


def _select_earlier(xp: FormulaNamespace, a: Value, b: Value) -> Value:
    return xp.where(a < b, a, b)


class FirstTimeAccumulator(Accumulator):
    """A wrapper whose state ends with the time of the first complete observation, or with +inf."""

    def __init__(self, inner: Accumulator) -> None:
        self.model, self.inner = inner.model, inner
        self.state_size, self.output_count = inner.state_size + 1, inner.output_count

    def _update_time(
        self, xp: FormulaNamespace, state: State, observation: Observation, time: Value
    ) -> Value:
        return xp.where(
            self.model.is_complete(xp, observation) & (time < state[-1]), time, state[-1]
        )

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        return [*self.inner.create_state(xp, observation), xp.zeros_like(observation[0]) + inf]

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        fields = self.inner.append_observation(xp, state[:-1], observation, time, weight)
        return [*fields, self._update_time(xp, state, observation, time)]

    def prepend_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        fields = self.inner.prepend_observation(xp, state[:-1], observation, time, weight)
        return [*fields, self._update_time(xp, state, observation, time)]

    def shift_time(self, state: State, offset: Value) -> State:
        return [*self.inner.shift_time(state[:-1], offset), state[-1] + offset]

    def merge_shifted(
        self, xp: FormulaNamespace, left: State, right: State, time_offset: Value, *extent: Value
    ) -> State:
        fields = self.inner.merge_shifted(xp, left[:-1], right[:-1], time_offset, *extent)
        return [*fields, _select_earlier(xp, left[-1], right[-1] + time_offset)]

    def merge_aligned(self, xp: FormulaNamespace, left: State, right: State) -> State:
        fields = self.inner.merge_aligned(xp, left[:-1], right[:-1])
        return [*fields, _select_earlier(xp, left[-1], right[-1])]

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        return self.inner.finalize_state(xp, state[:-1], window._replace(first_time=state[-1]))
