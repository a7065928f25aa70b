"""The accumulator for windows that have a result only if no value is missing."""

from math import comb

from gpureg._math.accumulators.base import State
from gpureg._math.accumulators.summation import SumAccumulator
from gpureg._math.model import Model, Observation, Window
from gpureg._math.statistics import evaluate_statistics
from gpureg._math.sums import VARIATION, Sums, Totals, Y, add_totals
from gpureg._math.underflow import compute_variation
from gpureg._math.values import FormulaNamespace, Value, subtract_parts, sum_values


class FullWindowAccumulator(SumAccumulator):
    """Sums about the observation that the state was created from, and about the time 0.

    With equal weights, the sums of powers of time have closed forms, so they are not stored. A
    missing value makes its column's sum NaN or infinite in exactly the windows that contain it, so
    only `finalize_state` checks for one.
    """

    skips_missing = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.time_terms = [] if self.is_weighted else [t for t in self.terms if set(t) <= {"t"}]
        self._set_fields(model.column_names, [t for t in self.terms if t not in self.time_terms])
        self.constant_field_count = self.state_size - len(self.stored_terms)

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        references = self.model.create_row(observation, 0)
        return self._pack_state(Sums(references, dict.fromkeys(self.stored_terms, 0)))

    def start_block(self, xp: FormulaNamespace, total: State) -> State:
        return [*total[: self.constant_field_count], *[0] * len(self.stored_terms)]

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        sums, row = self._unpack_state(state), self.model.create_row(observation, time)
        deviations = {"t": time} | {
            column: subtract_parts(row[column], parts) for column, parts in sums.references.items()
        }
        count = xp.zeros_like(weight) + 1 if self.is_weighted else 1
        return self._add_deviations(xp, sums, deviations, count, weight)

    def merge_shifted(
        self,
        xp: FormulaNamespace,
        left: State,
        right: State,
        time_offset: Value,
        right_center: Value,
        right_length: Value,
    ) -> State:
        if self.is_weighted:  # `right` can only be a block that was started from `left`.
            return self.merge_aligned(xp, left, right)
        references = self._unpack_state(left).references
        # The reference values move while time is centered, where the sums are smallest.
        later = self._center_time(right, right_center, right_length).move_references(references)
        totals = {term: later.totals[term] for term in self.stored_terms}
        if VARIATION in totals:
            shift = subtract_parts(self._unpack_state(right).references["y"], references["y"])
            totals[VARIATION] = totals[VARIATION] + compute_variation(xp, shift)
        totals = _move_time_reference(totals, right_center + time_offset, 0)
        return self.merge_aligned(xp, left, self._pack_state(Sums(references, totals)))

    def merge_aligned(self, xp: FormulaNamespace, left: State, right: State) -> State:
        totals = add_totals(self._unpack_state(left).totals, self._unpack_state(right).totals)
        return [*right[: self.constant_field_count], *totals.values()]

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        sums = self._unpack_state(state)
        checksum, y_sum = (
            sum_values(self._get_missing_value_indicators(sums, window)),
            sums.totals[Y],
        )
        # Each flag is NaN if a value that its statistic reads is missing, and otherwise 0.
        nan_flag = y_flag = checksum - checksum
        if len(self.model.column_names) > 1:
            y_flag = y_sum - y_sum
        if not self.is_weighted:
            sums = self._center_time(state, window.center_time, window.length)
            window = window._replace(center_time=0)
        sums = Sums(sums.references | {"t": (0,)}, sums.totals)
        fit = self.fit_class(xp, self.model, sums, window)
        return evaluate_statistics(
            fit, lambda statistic: y_flag if statistic.is_univariate else nan_flag
        )

    def _get_missing_value_indicators(self, sums: Sums, window: Window) -> list[Value]:
        """Return values that are all finite only if `window` has no missing value."""
        return [sums.totals[name,] for name in self.model.column_names]

    def _center_time(self, state: State, center_time: Value, length: Value) -> Sums:
        """Return all sums of `state`, which has `length` positions, about their `center_time`."""
        sums = self._unpack_state(state)
        totals = _move_time_reference(sums.totals, 0, center_time)
        power_sums = _compute_power_sums(length, len(self.time_terms))
        return Sums(sums.references, totals | dict(zip(self.time_terms, power_sums, strict=True)))


def _move_time_reference(totals: Totals, old_time: Value, new_time: Value) -> Totals:
    return Sums({"t": (old_time,)}, totals).move_references({"t": (new_time,)}).totals


def _compute_power_sums(length: Value, count: int) -> list[Value]:
    """Return Σuᵖ for each p below `count`, over `length` consecutive times u centered on 0.

    Σ((u + ½)ᵖ⁺¹ - (u - ½)ᵖ⁺¹) telescopes to 2(length / 2)ᵖ⁺¹, which gives each sum from the lower
    ones.
    """
    sums, telescoped = [length], length
    for p in range(1, count):
        telescoped = telescoped * (length * 0.5)
        lower_terms = [comb(p + 1, j) * 0.5 ** (p - j) * sums[j] for j in range(0, p, 2)]
        sums.append(0 if p % 2 else (telescoped - sum_values(lower_terms)) / (p + 1))
    return sums
