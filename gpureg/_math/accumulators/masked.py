"""The accumulator for windows that may have missing values."""

from gpureg._math.accumulators.base import State
from gpureg._math.accumulators.summation import SumAccumulator
from gpureg._math.model import Model, Observation, Window
from gpureg._math.statistics import evaluate_statistics, get_statistic, is_linear_in_y
from gpureg._math.sums import NOBS, VARIATION, WEIGHT, Sums, get_peak_term
from gpureg._math.underflow import compute_variation
from gpureg._math.values import FormulaNamespace, Value, subtract_parts, sum_values

INTEGER_ROUNDING_OFFSET = 1.5 * 2.0**52  # Floats around it are 1 apart.


class MaskedAccumulator(SumAccumulator):
    """Sums of the complete observations. The first of them gives the reference values."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        count_term = NOBS if self.is_weighted else WEIGHT
        self._set_fields(self._get_summed_columns(), sorted({*self.terms, count_term}))

    def create_state(self, xp: FormulaNamespace, observation: Observation) -> State:
        return [xp.zeros_like(observation[0])] * self.state_size

    def append_observation(
        self,
        xp: FormulaNamespace,
        state: State,
        observation: Observation,
        time: Value,
        weight: Value = 1,
    ) -> State:
        sums, row = self._unpack_state(state), self.model.create_row(observation, time)
        is_valid = self.model.is_complete(xp, observation)
        is_first = is_valid & (sums.totals[WEIGHT] == 0)
        references = self._select_references(xp, is_first, row, sums.references)
        deviations = {
            column: xp.where(is_valid, subtract_parts(row[column], parts), 0)
            for column, parts in references.items()
        }
        count = xp.where(is_valid, 1, xp.zeros_like(observation[0]))
        if "w" in row:
            weight = xp.where(is_valid, sum_values(row["w"]), 0)
        return self._add_deviations(xp, Sums(references, sums.totals), deviations, count, weight)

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
        later = self._unpack_state(right).shift_time(time_offset)
        right = self._pack_state(later)
        # The heavier side's references stay, since a single outlier as reference would cost digits.
        is_right_heavier = self._unpack_state(left).totals[WEIGHT] < later.totals[WEIGHT]
        heavier = [xp.where(is_right_heavier, b, a) for a, b in zip(left, right, strict=True)]
        lighter = [xp.where(is_right_heavier, a, b) for a, b in zip(left, right, strict=True)]
        sums = self._merge_sums(xp, self._unpack_state(heavier), self._unpack_state(lighter))
        # Without squares, an observation serves as the reference, and keeps sums of integers exact.
        is_plain_sum = "sum" in self.model.stats and max(map(len, self.terms)) == 1
        if not (is_linear_in_y(self.model) or is_plain_sum):
            sums = _center_on_mean(xp, sums, self.model.timestamp_dtype == "int64")
        return self._pack_state(sums)

    def merge_aligned(self, xp: FormulaNamespace, left: State, right: State) -> State:
        first, second = self._unpack_state(left), self._unpack_state(right)
        is_empty = first.totals[WEIGHT] == 0
        references = self._select_references(xp, is_empty, second.references, first.references)
        return self._pack_state(self._merge_sums(xp, Sums(references, first.totals), second))

    def finalize_state(self, xp: FormulaNamespace, state: State, window: Window) -> list[Value]:
        fit = self.fit_class(xp, self.model, self._unpack_state(state), window)
        results = self._apply_min_periods(xp, evaluate_statistics(fit), fit.nobs, window)
        if get_statistic(self.model.stats[0]).starts_with_nobs:
            return [fit.nobs, *results[1:]]
        return results

    def _merge_sums(self, xp: FormulaNamespace, first: Sums, second: Sums) -> Sums:
        """Return the sums of both about the references of `first`."""
        sums = first.merge_with(second)
        if VARIATION in sums.totals:
            shift = subtract_parts(second.references["y"], first.references["y"])
            variation = compute_variation(xp, shift, second.totals[WEIGHT])
            sums.totals[VARIATION] = sums.totals[VARIATION] + variation
        for name in self.model.column_names:
            if (peak_term := get_peak_term(name)) in sums.totals:
                squares = first.totals[name, name] + second.totals[name, name]
                peak = sums.totals[peak_term]
                sums.totals[peak_term] = xp.where(peak < squares, squares, peak)
        return sums


def _center_on_mean(xp: FormulaNamespace, sums: Sums, has_integer_times: bool) -> Sums:
    """Return `sums` about the means.

    Squares about an outlier would lose a digit for each tenfold growth in the observations.
    """
    inverse_weight = xp.where(sums.totals[WEIGHT] > 0, 1 / sums.totals[WEIGHT], 0)
    means = {column: sums.totals[column,] * inverse_weight for column in sums.references}
    if has_integer_times and "t" in means:  # An integer reference stays exact when time is shifted.
        means["t"] = (means["t"] + INTEGER_ROUNDING_OFFSET) - INTEGER_ROUNDING_OFFSET
    return sums.move_references(
        {
            column: (*parts[:-1], parts[-1] + means[column])
            for column, parts in sums.references.items()
        }
    )
