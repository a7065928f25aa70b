"""The accumulator for listed weights, in windows that may have missing values."""

from gpureg._math.accumulators.base import Accumulator, State
from gpureg._math.model import Observation, Window
from gpureg._math.values import FormulaNamespace, Value


class ListedWeightsAccumulator(Accumulator):
    """A wrapper whose state ends with its first observation's weight, which is the largest.

    The sums use weights relative to that one. Otherwise the squared weights would underflow where
    only small ones have an observation.
    """

    def __init__(self, inner: Accumulator) -> None:
        self.model, self.inner = inner.model, inner
        self.state_size, self.output_count = inner.state_size + 1, inner.output_count
        self.output_counts = inner.output_counts

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        return [*self.inner.create_state(xp, observation), xp.zeros_like(observation[0])]

    def start_block(self, xp: FormulaNamespace, total: State) -> State:
        return [*self.inner.start_block(xp, total[:-1]), total[-1]]

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        is_first = self.model.is_complete(xp, observation) & (state[-1] == 0)
        max_weight = xp.where(is_first, weight, state[-1])
        relative_weight = xp.where(max_weight > 0, weight / max_weight, 0)
        fields = self.inner.append_observation(xp, state[:-1], observation, time, relative_weight)
        return [*fields, max_weight]

    def merge_shifted(
        self, xp: FormulaNamespace, left: State, right: State, *extent: Value
    ) -> State:
        return [*self.inner.merge_shifted(xp, left[:-1], right[:-1], *extent), right[-1]]

    def merge_aligned(self, xp: FormulaNamespace, left: State, right: State) -> State:
        return [*self.inner.merge_aligned(xp, left[:-1], right[:-1]), right[-1]]

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        return self.inner.finalize_state(xp, state[:-1], window._replace(weight_scale=state[-1]))
