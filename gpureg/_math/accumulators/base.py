"""The interface through which every engine computes a model's statistics."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import nan
from typing import Any

from gpureg._math.model import Model, Observation, Window
from gpureg._math.values import FormulaNamespace, Value

# The partial sums of a range of a series. Its times count from an origin that the engine chooses.
type State = Sequence[Value]


class Accumulator(ABC):
    """The operations on states from which an engine builds windows. None removes an observation.

    A returned field has the type of the engine's own values, or is a Python number. It is `Any`
    in this interface for that reason, and is checked as a `Value` in each implementation.
    """

    model: Model
    state_size: int  # The number of fields in a state.
    output_count: int  # The number of results for each window.
    output_counts: Sequence[int]  # That of each statistic, in a part of a `CombinedAccumulator`.
    constant_field_count = 0  # The number of leading fields that only `create_state` sets.
    precomputed_count = 0  # The number of precomputed values after a window's last observation.
    skips_missing = True  # If not, a missing value makes the results of its windows NaN.
    is_mergeable = True  # If not, there is no `merge_shifted` or `merge_aligned`.

    @abstractmethod
    def create_state(self, xp: FormulaNamespace, observation: Observation) -> Sequence[Any]:
        """Return an empty state. `observation` must lie in every window that uses the state."""

    def start_block(self, xp: FormulaNamespace, total: State) -> Sequence[Any]:
        """Return the state for a block of further observations, which `merge_block` merges."""
        return self.create_state(xp, [total[0]] * self.model.input_count)

    def merge_block(
        self, xp: FormulaNamespace, total: State, block: State, is_last: bool
    ) -> Sequence[Any]:
        """Merge `total` and the `block` started from it. If `is_last`, it is only finalized."""
        if is_last:
            return self.merge_aligned(xp, total, block)
        return self.merge_shifted(xp, total, block, 0, 0, 0)

    @abstractmethod
    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> Sequence[Any]:
        """Add `observation` after the last position of `state`.

        With listed weights, the largest `weight` must come first, at `time` 0.
        """

    def prepend_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> Sequence[Any]:
        """Add `observation` before the first position of `state`."""
        return self.append_observation(xp, state, observation, time, weight)

    def shift_time(self, state: State, offset: Value) -> Sequence[Any]:
        """Return `state` with its times `offset` later. Only models with timestamps need it."""
        raise NotImplementedError

    def merge_shifted(
        self,
        xp: FormulaNamespace,
        left: State,
        right: State,
        time_offset: Value,
        right_center: Value,
        right_length: Value,
    ) -> Sequence[Any]:
        """Merge `left` and the next state in time, keeping the time origin of `left`.

        The origin of `right` is `time_offset` later. In a plain window, `right` covers the
        `right_length` positions around the time `right_center`.
        """
        raise NotImplementedError

    def merge_aligned(self, xp: FormulaNamespace, left: State, right: State) -> Sequence[Any]:
        """Merge two states that have one time origin and were created from one observation.

        It is cheaper than `merge_shifted`, and as accurate only if `right` is short.
        """
        raise NotImplementedError

    @abstractmethod
    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Any]:
        """Return the results for `window`, whose observations are those of `state`."""

    def _apply_min_periods(
        self, xp: FormulaNamespace, results: list[Value], nobs: Value, window: Window
    ) -> list[Value]:
        """Return `results`, or NaN if `nobs` is too low or an unbounded window ends on a NaN."""
        is_valid = nobs >= window.min_periods
        if self.model.window == "expanding":
            is_valid = is_valid & self.model.is_complete(xp, window.last_observation)
        return [xp.where(is_valid, result, nan) for result in results]
