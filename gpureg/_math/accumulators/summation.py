"""The base of the accumulators whose state is a `Sums`."""

from collections import defaultdict
from itertools import combinations, islice
from math import nan

from gpureg._math.accumulators.base import Accumulator, State
from gpureg._math.fit import Fit
from gpureg._math.model import Model, Row, Term, Window
from gpureg._math.statistics import get_statistic
from gpureg._math.sums import (
    NOBS,
    NONZERO_WEIGHT_COUNT,
    SQUARED_WEIGHT,
    VARIATION,
    WEIGHT,
    WEIGHT_PAIRS,
    Sums,
    Totals,
    get_peak_term,
)
from gpureg._math.underflow import compute_variation
from gpureg._math.values import FormulaNamespace, Mask, Value


class _NanNamespace:
    """The namespace of a dry run, in which every value is NaN."""

    def where(self, condition: Mask, if_true: Value, if_false: Value) -> float:
        return nan

    def isfinite(self, value: Value) -> bool:
        return False

    def sqrt(self, value: Value) -> float:
        return nan

    zeros_like = sqrt


class SumAccumulator(Accumulator):
    """A state is the reference values of `reference_columns`, then the sums of `stored_terms`."""

    reference_columns: list[str]
    stored_terms: list[Term]
    fit_class = Fit

    def __init__(self, model: Model) -> None:
        self.model, self.is_weighted = model, model.is_weighted
        # A dry run of the formulas finds the terms that they read.
        totals: Totals = defaultdict(lambda: nan, {(name,): nan for name in model.column_names})
        observation = [nan] * (model.input_count + self.precomputed_count)
        row = model.create_row(observation, nan)
        window = Window(observation, nan, nan, nan, nan, nan)
        fit = self.fit_class(_NanNamespace(), model, Sums(row, totals), window)
        self.output_counts = [
            len(get_statistic(name).evaluate_formula(fit)) for name in model.stats
        ]
        self.output_count = sum(self.output_counts)
        # Moving a reference value needs every divisor of those terms.
        self.terms = sorted(
            {
                part
                for term in totals
                for n in range(len(term) + 1)
                for part in combinations(term, n)
            }
        )
        self.reference_sizes = {column: len(parts) for column, parts in row.items()}

    def _get_summed_columns(self) -> list[str]:
        """Return the columns that occur in `terms`."""
        return [column for column in self.reference_sizes if (column,) in self.terms]

    def _set_fields(self, reference_columns: list[str], stored_terms: list[Term]) -> None:
        self.reference_columns, self.stored_terms = reference_columns, stored_terms
        reference_size = sum(self.reference_sizes[column] for column in reference_columns)
        self.state_size = reference_size + len(stored_terms)

    def _unpack_state(self, state: State) -> Sums:
        fields = iter(state)
        references: Row = {
            column: tuple(islice(fields, self.reference_sizes[column]))
            for column in self.reference_columns
        }
        return Sums(references, dict(zip(self.stored_terms, fields, strict=True)))

    def _pack_state(self, sums: Sums) -> State:
        references = (part for column in self.reference_columns for part in sums.references[column])
        return [*references, *(sums.totals[term] for term in self.stored_terms)]

    def _select_references(
        self, xp: FormulaNamespace, condition: Mask, if_true: Row, if_false: Row
    ) -> Row:
        return {
            column: tuple(
                xp.where(condition, a, b)
                for a, b in zip(if_true[column], if_false[column], strict=True)
            )
            for column in self.reference_columns
        }

    def _add_deviations(
        self,
        xp: FormulaNamespace,
        sums: Sums,
        deviations: dict[str, Value],
        count: Value,
        weight: Value,
    ) -> State:
        """Add an observation if `count` is 1. If it is 0, all `deviations` must be 0 too."""
        products: Totals
        if self.is_weighted:
            nonzero_count, weight = xp.where(weight > 0, count, 0), weight * count
            products = {
                WEIGHT: weight,
                NOBS: count,
                NONZERO_WEIGHT_COUNT: nonzero_count,
                SQUARED_WEIGHT: weight * weight,
            }
            products |= {get_peak_term(name): 0 for name in self.model.column_names}
            if WEIGHT_PAIRS in sums.totals:
                products[WEIGHT_PAIRS] = sums.totals[WEIGHT] * weight
        else:
            products = {WEIGHT: count, **{(name,): value for name, value in deviations.items()}}
        if VARIATION in sums.totals:
            products[VARIATION] = compute_variation(
                xp, deviations["y"], weight if self.is_weighted else None
            )
        return self._pack_state(sums.add_observation(deviations, products))
