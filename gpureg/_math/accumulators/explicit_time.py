"""The accumulator for unbounded windows of series that are stored without their missing values."""

from math import nan

from gpureg._math.accumulators.base import Accumulator, State
from gpureg._math.model import Model, Observation, Window
from gpureg._math.values import FormulaNamespace, Value


class ExplicitTimeAccumulator(Accumulator):
    """A wrapper that replaces the engine's count of positions with two more inputs.

    Each observation ends with its time index, and with the decay across the missing positions
    before it.
    """

    def __init__(self, model: Model, inner: Accumulator) -> None:
        self.model, self.inner = model, inner
        self.state_size, self.output_count = inner.state_size, inner.output_count
        self.is_mergeable = inner.is_mergeable

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        return self.inner.create_state(xp, observation[:-2])

    def start_block(self, xp: FormulaNamespace, total: State) -> State:
        return self.inner.start_block(xp, total)

    def merge_block(self, xp: FormulaNamespace, total: State, block: State, is_last: bool) -> State:
        return self.inner.merge_block(xp, total, block, is_last)

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        *observation, time_index, skipped_decay = observation
        if self.model.has_decay:  # All skipped positions are added as one missing observation.
            missing = [value + nan for value in observation]
            state = self.inner.append_observation(xp, state, missing, time_index, skipped_decay)
        return self.inner.append_observation(xp, state, observation, time_index, weight)

    def merge_shifted(
        self, xp: FormulaNamespace, left: State, right: State, *extent: Value
    ) -> State:
        return self.inner.merge_shifted(xp, left, right, 0, 0, 0)

    def merge_aligned(self, xp: FormulaNamespace, left: State, right: State) -> State:
        return self.inner.merge_aligned(xp, left, right)

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        *observation, time_index, _ = window.last_observation
        window = window._replace(
            last_observation=observation, center_time=time_index, position_count=time_index + 1
        )
        return self.inner.finalize_state(xp, state, window)
