"""The accumulator for full windows whose regressors many series share, and are factored once."""

from functools import cached_property

from gpureg._math.accumulators.full_windows import FullWindowAccumulator
from gpureg._math.fit import Fit
from gpureg._math.model import Model, Term, Window
from gpureg._math.normal_equations import DesignFactors, LdlRow
from gpureg._math.sums import Sums, Y
from gpureg._math.values import Value, subtract_parts, sum_products


def _read_design(model: Model, window: Window) -> DesignFactors:
    values = window.last_observation[model.input_count :]
    return DesignFactors.from_values(values, len(model.regressors))


class _SharedDesignFit(Fit):
    """A fit that takes the regressors' means and factors from the window, and not from sums."""

    @cached_property
    def _design(self) -> DesignFactors:
        return _read_design(self.model, self.window)

    @cached_property
    def ldl_rows(self) -> list[LdlRow]:
        return self._design.ldl_rows

    def compute_mean(self, term: Term) -> Value:
        if term not in self.regressors:
            return super().compute_mean(term)
        deviation = subtract_parts(self.last_row[term[0]], self.references[term[0]])
        return deviation - self._design.centered_last[self.regressors.index(term)]

    def compute_raw_squares(self, term: Term) -> Value:
        if term not in self.regressors:
            return super().compute_raw_squares(term)
        lower_row = [*self.ldl_rows[self.regressors.index(term)].lower_row, 1]
        pairs = zip(lower_row, self.ldl_rows, strict=False)
        return sum_products(lower_row, [entry / row.inverse_pivot for entry, row in pairs])


class SharedDesignAccumulator(FullWindowAccumulator):
    """Each window's last observation is followed by its results for the statistic "design".

    The fit then reads no sum of the regressors alone, so a state stores none of their products.
    """

    fit_class = _SharedDesignFit

    def __init__(self, model: Model) -> None:
        self.precomputed_count = DesignFactors.count_values(len(model.regressors))
        super().__init__(model)

    def _get_missing_value_indicators(self, sums: Sums, window: Window) -> list[Value]:
        return [sums.totals[Y], _read_design(self.model, window).centered_last[0]]
