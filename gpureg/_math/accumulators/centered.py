"""The accumulator whose sums are about the weighted mean, for weights of any magnitude.

A merge only adds squares, so no digits are lost to an outlier that has almost no weight. The mean
is stored as an observation plus a difference, so y's magnitude costs no digits either.
"""

from gpureg._math.accumulators.base import State
from gpureg._math.accumulators.summation import SumAccumulator
from gpureg._math.model import Model, Observation, Row, Window
from gpureg._math.statistics import evaluate_statistics
from gpureg._math.sums import (
    MAX_WEIGHT,
    NOBS,
    NONZERO_WEIGHT_COUNT,
    SQUARED_WEIGHT,
    SQUARED_WINDOW_WEIGHT,
    VARIATION,
    WEIGHT,
    WINDOW_WEIGHT,
    Sums,
    Totals,
    add_totals,
)
from gpureg._math.underflow import is_tiny_change
from gpureg._math.values import FormulaNamespace, Mask, Value, subtract_parts, sum_values


class CenteredAccumulator(SumAccumulator):
    """The last part of each reference value is the mean less the observation in the other parts."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        columns = self._get_summed_columns()
        self.reference_sizes = {column: self.reference_sizes[column] + 1 for column in columns}
        self.zero_totals: Totals = {(column,): 0 for column in columns}
        terms = {*self.terms, NOBS, *([self.window_weight_term] if model.has_decay else [])}
        self._set_fields(columns, sorted(terms - set(self.zero_totals)))

    @property
    def window_weight_term(self) -> tuple[str, ...]:
        """The term that sums the window's weights, without the sample weights."""
        return WINDOW_WEIGHT if self.model.has_sample_weights else WEIGHT

    def _unpack_state(self, state: State) -> Sums:
        sums = super()._unpack_state(state)
        return Sums(sums.references, sums.totals | self.zero_totals)

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        return [xp.zeros_like(observation[0])] * self.state_size

    def _create_single_sums(
        self, xp: FormulaNamespace, row: Row, is_valid: Mask, listed_weight: Value = 1
    ) -> Sums:
        """Return the sums of the one position `row`."""
        count = weight = nonzero_count = xp.where(is_valid, 1, xp.zeros_like(row["y"][0]))
        if "w" in row:
            weight = xp.where(is_valid, sum_values(row["w"]), 0)
        window_weight, squared_weight, squared_window_weight = count, weight, count
        if self.model.window == "weights":
            nonzero_count = xp.where(listed_weight > 0, count, 0)
            weight, window_weight = weight * listed_weight, count * listed_weight
            squared_weight = weight * listed_weight
            squared_window_weight = window_weight * listed_weight
        totals: Totals = dict.fromkeys(self.terms, 0)
        totals |= {
            WEIGHT: weight,
            NOBS: count,
            NONZERO_WEIGHT_COUNT: nonzero_count,
            SQUARED_WEIGHT: squared_weight,
            MAX_WEIGHT: count,
            WINDOW_WEIGHT: window_weight,
            SQUARED_WINDOW_WEIGHT: squared_window_weight,
        }
        return Sums({column: (*row[column], 0) for column in self.reference_columns}, totals)

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        row, is_valid = (
            self.model.create_row(observation, time),
            self.model.is_complete(xp, observation),
        )
        new = self._create_single_sums(xp, row, is_valid, weight)
        has_new = new.totals[WEIGHT] > 0 if self.model.window == "weights" else is_valid
        old = self._unpack_state(state)
        return self._pack_state(self._merge_sums(xp, old, new, has_new, new.totals[WEIGHT]))

    def shift_time(self, state: State, offset: Value) -> State:
        return self._pack_state(self._unpack_state(state).shift_time(offset))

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
        new_weight = new.totals[WEIGHT]
        return self._pack_state(self._merge_sums(xp, old, new, new_weight > 0, new_weight))

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        fit = self.fit_class(xp, self.model, self._unpack_state(state), window)
        return self._apply_min_periods(xp, evaluate_statistics(fit), fit.nobs, window)

    def _merge_sums(
        self, xp: FormulaNamespace, old: Sums, new: Sums, has_new: Mask, new_weight: Value
    ) -> Sums:
        """Return the sums of both about their common mean.

        `new_weight` is the total weight of `new` where `has_new`. Elsewhere `new` is empty.
        """
        newest = self._select_references(xp, has_new, new.references, old.references)
        mean_differences = {
            name: subtract_parts((*parts[:-1], new.references[name][-1]), old.references[name])
            for name, parts in newest.items()
        }
        # The common mean is the new mean plus `new_shifts`, and the old mean less `old_shifts`.
        old_weight = old.totals[WEIGHT]
        negative_total = -new_weight - old_weight
        other_terms = [t for t in self.stored_terms if t[2:] or (t[1:] and t[:1] == SQUARED_WEIGHT)]
        old_factor: Value = 0
        if self.model.has_sample_weights:  # Both factors are needed, and a division is slow.
            inverse_total = xp.where(has_new, 1 / negative_total, 0)
            new_factor, old_factor = old_weight * inverse_total, new_weight * inverse_total
        else:
            new_factor = xp.where(has_new, old_weight / negative_total, 0)
            if other_terms:
                old_factor = xp.where(has_new, new_weight / negative_total, 0)
        new_shifts = {name: value * new_factor for name, value in mean_differences.items()}
        old_shifts = {
            name: value * old_factor
            for name, value in mean_differences.items()
            if other_terms or self.model.has_sample_weights
        }

        totals = add_totals({term: old.totals[term] for term in self.stored_terms}, new.totals)
        if MAX_WEIGHT in totals:
            totals[MAX_WEIGHT] = xp.where(has_new, new.totals[MAX_WEIGHT], old.totals[MAX_WEIGHT])
        if VARIATION in totals:
            change = subtract_parts(new.references["y"][:-1], old.references["y"][:-1])
            variation = xp.where(has_new & is_tiny_change(change), old_weight, 0)
            totals[VARIATION] = totals[VARIATION] + variation
        # Chan's formula, to which the general case below reduces.
        for a, b in (t for t in self.stored_terms if t[1:] and t not in other_terms):
            totals[a, b] = totals[a, b] - mean_differences[a] * (new_shifts[b] * new_weight)
        if other_terms:
            old_totals = old.shift_totals(old_shifts)
            new_totals = new.shift_totals({name: -value for name, value in new_shifts.items()})
            totals |= {term: old_totals[term] + new_totals[term] for term in other_terms}

        means: Row = {}
        for name, (*new_parts, new_difference) in new.references.items():
            *old_parts, old_difference = old.references[name]
            new_difference, uses_new = new_difference + new_shifts[name], has_new
            if self.model.has_sample_weights:
                # The newest observation may be an outlier of tiny weight, so the nearer one stays.
                old_difference = old_difference - old_shifts[name]
                is_new_nearer = old_difference * old_difference >= new_difference * new_difference
                uses_new = has_new & is_new_nearer
            pairs = zip((*new_parts, new_difference), (*old_parts, old_difference), strict=True)
            means[name] = tuple(xp.where(uses_new, a, b) for a, b in pairs)
        return Sums(means, totals)
