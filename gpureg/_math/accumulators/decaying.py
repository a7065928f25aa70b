"""The accumulators for weights that decay exponentially with age.

A state's window weights are 1 at its last position. Its sums are about the weighted mean, so no
digits are lost when an old outlier or an earlier offset has almost no weight left.
"""

from math import nan

from gpureg._math.accumulators.base import State
from gpureg._math.accumulators.centered import CenteredAccumulator
from gpureg._math.model import Model, Observation, Window
from gpureg._math.statistics import evaluate_statistics
from gpureg._math.sums import (
    NOBS,
    NONZERO_WEIGHT_COUNT,
    SQUARED_WEIGHT,
    SQUARED_WINDOW_WEIGHT,
    WEIGHT,
    WEIGHT_PAIRS,
    Sums,
)
from gpureg._math.tolerances import FLUSH_THRESHOLD
from gpureg._math.values import FormulaNamespace, Mask, Value

MIN_TOTAL_WEIGHT = 1e-110  # With less weight, a window may have lost significant observations.
MAX_SQUARE = 1e304  # A value with a larger square could overflow a sum, and inf never decays.


class DecayAccumulator(CenteredAccumulator):
    """A state ends with the cumulative decay across all of its positions, missing ones included.

    The `weight` of an added observation is the decay across one position.

    In an unbounded window, a value whose square exceeds `max_squares` is summed as 0, and the
    cumulative decay becomes the negative of that value's weight. Results are NaN until that weight
    is flushed. Older observations are flushed before it, so their decay is not needed.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.state_size += 1
        # For each guarded column, the largest square whose highest power cannot overflow.
        self.max_squares: dict[str, float] = {}
        for name in model.column_names if model.window == "expanding" else ():
            power = max(term.count(name) for term in self.terms)
            if power > 1 or (power and "cov" in model.stats):
                self.max_squares[name] = MAX_SQUARE ** (2 / max(power, 2))

    def _unpack_state(self, state: State) -> Sums:
        return super()._unpack_state(state[:-1])

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        zero = xp.zeros_like(observation[0])
        return [*[zero] * (self.state_size - 1), zero + 1]

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        old, is_valid = self._unpack_state(state), self.model.is_complete(xp, observation)
        # Between two timestamps, the decay may be arbitrarily strong.
        old_weight = old.totals[self.window_weight_term]
        old_weight = old_weight * (weight if self.model.timestamp_dtype else 1)
        old = self._apply_decay(xp, old, weight, old_weight > FLUSH_THRESHOLD)
        row, cumulative_decay = self.model.create_row(observation, time), state[-1] * weight
        for column, max_square in self.max_squares.items():
            overflows = row[column][0] * row[column][0] > max_square
            row[column] = tuple(xp.where(overflows, 0, part) for part in row[column])
            cumulative_decay = xp.where(overflows & is_valid, -1, cumulative_decay)
        new = self._create_single_sums(xp, row, is_valid)
        new_weight = new.totals[WEIGHT] if self.model.has_sample_weights else 1
        sums = self._merge_sums(xp, old, new, is_valid, new_weight)
        return [*self._pack_state(sums), cumulative_decay]

    def prepend_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        is_valid = self.model.is_complete(xp, observation)
        row = self.model.create_row([xp.where(is_valid, value, 0) for value in observation], time)
        single = self._create_single_sums(xp, row, is_valid)
        return self.merge_aligned(xp, [*self._pack_state(single), weight], state)

    def shift_time(self, state: State, offset: Value) -> State:
        return [*super().shift_time(state, offset), state[-1]]

    def merge_aligned(self, xp: FormulaNamespace, left: State, right: State) -> State:
        old, new, decay = self._unpack_state(left), self._unpack_state(right), right[-1]
        is_kept = old.totals[self.window_weight_term] * decay > FLUSH_THRESHOLD
        old = self._apply_decay(xp, old, decay, is_kept)
        sums = self._merge_sums(xp, old, new, new.totals[WEIGHT] > 0, new.totals[WEIGHT])
        left_decay = xp.where(decay < 0, 1, left[-1]) if self.max_squares else left[-1]
        return self._flush_decay(xp, [*self._pack_state(sums), left_decay * decay])

    def _flush_decay(self, xp: FormulaNamespace, state: State) -> State:
        """Replace a tiny cumulative decay with 0, since subnormal numbers are slow."""
        decay = state[-1]
        if self.max_squares:
            is_kept = decay * decay > FLUSH_THRESHOLD**2
        else:
            is_kept = decay > FLUSH_THRESHOLD
        return [*state[:-1], xp.where(is_kept, decay, 0)]

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        fit = self.fit_class(xp, self.model, self._unpack_state(state), window)
        results, nobs = evaluate_statistics(fit), fit.nobs
        if self.model.window != "expanding":
            weight = fit.totals[self.window_weight_term]
            if "sum" in self.model.stats:  # An empty window has lost nothing, and its sum is 0.
                weight = xp.where(nobs > 0, weight, 1)
            has_weight = weight > MIN_TOTAL_WEIGHT
            results = [xp.where(has_weight, result, nan) for result in results]
        if self.max_squares:
            nobs = xp.where(state[-1] < -FLUSH_THRESHOLD, 0, nobs)
        return self._apply_min_periods(xp, results, nobs, window)

    def _apply_decay(self, xp: FormulaNamespace, sums: Sums, decay: Value, is_kept: Mask) -> Sums:
        """Multiply the weights in `sums` by `decay` where `is_kept`, and elsewhere by 0."""
        decay, totals = xp.where(is_kept, decay, xp.zeros_like(sums.totals[WEIGHT])), {}
        for term, value in sums.totals.items():
            if term == NONZERO_WEIGHT_COUNT:
                value = xp.where(is_kept, value, 0)
            elif term != NOBS and term not in self.zero_totals:
                is_quadratic = term[:1] in (SQUARED_WEIGHT, SQUARED_WINDOW_WEIGHT, WEIGHT_PAIRS)
                value = value * (decay * decay if is_quadratic else decay)
            totals[term] = value
        return Sums(sums.references, totals)


class FastDecayAccumulator(DecayAccumulator):
    """For a short half-life. Rounding errors decay with the weights, so a scan needs no blocks."""

    def start_block(self, xp: FormulaNamespace, total: State) -> State:
        return total

    def merge_block(self, xp: FormulaNamespace, total: State, block: State, is_last: bool) -> State:
        return self._flush_decay(xp, block)
