"""One window's least-squares coefficients, from its sums.

The normal equations are centered, and solved by factoring the Gram matrix as G = LDLᵀ. The rows of
L⁻¹ turn the regressors into an orthogonal basis. Each quantity is computed when it is first read,
so a state stores only the sums that the requested statistics depend on.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from math import nan
from typing import NamedTuple, Self

from gpureg._math.model import Model, Row, Term, Window
from gpureg._math.sums import NOBS, WEIGHT, Sums, Totals, Y, get_peak_term, multiply_terms
from gpureg._math.tolerances import COLLINEARITY_TOLERANCE, MIN_SQUARES, ROUNDING_TOLERANCE
from gpureg._math.values import (
    FormulaNamespace,
    Value,
    add_offset,
    subtract_parts,
    sum_products,
    sum_scaled_squares,
    sum_values,
)


class LdlRow(NamedTuple):
    """The factors for one basis vector: a regressor less its projection on the earlier ones."""

    lower_row: list[Value]  # The row of L, without its diagonal 1.
    inverse_row: list[Value]  # The row of L⁻¹, with its diagonal 1.
    inverse_pivot: Value  # 1 / the vector's sum of squares, or NaN if the regressor is collinear.


class Projection(NamedTuple):
    """The projection of y on the orthogonal basis, with a value for each basis vector."""

    cross_products: list[Value]
    basis_coefficients: list[Value]


class DesignFactors(NamedTuple):
    """The part of a fit that depends on the regressors alone."""

    centered_last: list[Value]  # Each regressor's last value less its mean.
    ldl_rows: list[LdlRow]

    @staticmethod
    def count_values(regressor_count: int) -> int:
        """Return the length of the result of `pack_values`."""
        return regressor_count * (regressor_count + 1)

    def pack_values(self) -> list[Value]:
        """Return the factors as a flat list, without the diagonal ones."""
        rows = ((*r.lower_row, *r.inverse_row[:-1], r.inverse_pivot) for r in self.ldl_rows)
        return [*self.centered_last, *(value for row in rows for value in row)]

    @classmethod
    def from_values(cls, values: Sequence[Value], regressor_count: int) -> Self:
        """Return the factors that `pack_values` turned into `values`."""
        remaining = iter(values[regressor_count:])
        rows = [
            LdlRow(list(islice(remaining, i)), [*islice(remaining, i), 1], next(remaining))
            for i in range(regressor_count)
        ]
        return cls(list(values[:regressor_count]), rows)


class NormalEquations:
    """The coefficients of `model` for the observations in `sums`."""

    def __init__(self, xp: FormulaNamespace, model: Model, sums: Sums, window: Window) -> None:
        self.xp, self.model, self.sums, self.window = xp, model, sums, window
        self.references, self.totals = sums.references, sums.totals
        self.regressors, self.is_weighted = model.regressors, model.is_weighted
        self._means: Totals = {}

    @property
    def nobs(self) -> Value:
        """The number of observations."""
        return self.totals[NOBS if self.is_weighted else WEIGHT]

    @cached_property
    def origin(self) -> Row:
        """The point at the window's start at which y and every regressor column are 0."""
        start_time = self.window.compute_start_time(self.xp, self.model)
        return {"t": (start_time,), **dict.fromkeys(self.model.column_names, (0,))}

    @cached_property
    def last_row(self) -> Row:
        """The observation at the window's last position."""
        return self.model.create_row(self.window.last_observation, self.window.end_time)

    @cached_property
    def inverse_weight(self) -> Value:
        """1 / Σw."""
        return 1 / self.totals[WEIGHT]

    def compute_mean(self, term: Term) -> Value:
        """Return the weighted mean of `term`, relative to the reference values."""
        if term not in self._means:
            self._means[term] = self.totals[term] * self.inverse_weight
        return self._means[term]

    def compute_absolute_mean(self, term: Term) -> Value:
        """Return the weighted mean of the one column in `term`, relative to `origin`."""
        reference = subtract_parts(self.references[term[0]], self.origin[term[0]])
        return reference + self.compute_mean(term)

    def compute_centered_product(self, a: Term, b: Term) -> Value:
        """Return Σw(a - ā)(b - b̄)."""
        return self.totals[multiply_terms(a, b)] - self.compute_mean(a) * self.totals[b]

    def _compute_gram_entry(self, a: Term, b: Term) -> Value:
        """Return Σwab about the means, or about 0 if the model has no intercept."""
        centered = self.compute_centered_product(a, b)
        if self.model.intercept:
            return centered
        weighted_mean = self.totals[WEIGHT] * self.compute_absolute_mean(a)
        return centered + weighted_mean * self.compute_absolute_mean(b)

    def _compute_cross_products(self, term: Term, ldl_rows: list[LdlRow]) -> list[Value]:
        """Return the cross-product of `term` with the basis vector of each of `ldl_rows`."""
        products: list[Value] = []
        for regressor, row in zip(self.regressors, ldl_rows, strict=False):
            entry = self._compute_gram_entry(regressor, term)
            products.append(entry - sum_products(row.lower_row, products) if products else entry)
        return products

    def compute_raw_squares(self, term: Term) -> Value:
        """Return the squares of `term` as they were summed, which scale its rounding errors.

        With sample weights, a block's reference value may have been an outlier of tiny weight.
        """
        if self.model.has_sample_weights and self.is_weighted and not self.model.has_centered_sums:
            return self.totals[term * 2] + self.totals[get_peak_term(*term)]
        return self.totals[term * 2]

    def _sum_stored_squares(self, term: Term) -> Value:
        """Return `compute_raw_squares`, plus the squares about 0 if the model has no intercept."""
        raw_squares = self.compute_raw_squares(term)
        return raw_squares + (0 if self.model.intercept else self._compute_gram_entry(term, term))

    def compute_error_scale(self, coefficients: list[Value]) -> Value:
        """Return the stored squares that enter a combination of regressors with `coefficients`."""
        return sum_scaled_squares(coefficients, [*map(self._sum_stored_squares, self.regressors)])

    def compute_min_pivot(self, inverse_row: list[Value]) -> Value:
        """Return the sum of squares below which the basis vector of `inverse_row` counts as 0."""
        terms = self.regressors[: len(inverse_row)]
        limits = [ROUNDING_TOLERANCE * self._sum_stored_squares(t) + MIN_SQUARES for t in terms]
        if len(inverse_row) == 1:
            return limits[0]
        limits = [
            limit + COLLINEARITY_TOLERANCE * self._compute_gram_entry(term, term)
            for limit, term in zip(limits, terms, strict=True)
        ]
        for i, column in enumerate(self.model.x_columns[: len(inverse_row)]):
            if column.rounding_error:
                error = column.rounding_error * self.compute_absolute_mean(terms[i])
                limits[i] = limits[i] + self.totals[WEIGHT] * error * error
        return sum_scaled_squares(inverse_row, limits)

    @cached_property
    def penalties(self) -> list[Value]:
        """What a ridge adds to each diagonal entry of G. It penalizes the public slopes."""
        ridge = self.window.ridge
        if self.model.window == "weights":
            ridge = ridge / self.window.weight_scale
        return [ridge * (unit * unit) for unit in self.model.slope_units]

    @cached_property
    def ldl_rows(self) -> list[LdlRow]:
        """The factors of G, with a row for each regressor."""
        rows: list[LdlRow] = []
        for term in self.regressors:
            products = self._compute_cross_products(term, rows)
            lower_row = [p * row.inverse_pivot for p, row in zip(products, rows, strict=True)]
            inverse_row = [
                -sum_products(lower_row[i:], [row.inverse_row[i] for row in rows[i:]])
                for i in range(len(lower_row))
            ] + [1]
            pivot = self._compute_gram_entry(term, term) - sum_products(lower_row, products)
            if self.model.has_ridge:
                pivot = pivot + self.penalties[len(rows)]
            inverse_pivot = 1 / pivot
            # Two positions always differ, but sums with listed weights may round one away.
            model = self.model
            may_be_constant = model.window == "weights" or model.timestamp_dtype
            if term != ("t",) or may_be_constant or not model.intercept:
                is_independent = pivot > self.compute_min_pivot(inverse_row)
                inverse_pivot = self.xp.where(is_independent, inverse_pivot, nan)
            rows.append(LdlRow(lower_row, inverse_row, inverse_pivot))
        return rows

    @property
    def singularity_flag(self) -> Value:
        """NaN if the regressors are constant or collinear, and otherwise 0."""
        return self.ldl_rows[-1].inverse_pivot - self.ldl_rows[-1].inverse_pivot

    def _back_substitute(self, basis_coefficients: list[Value]) -> list[Value]:
        """Return the regressors' coefficients that equal these coefficients of the basis."""
        rows = self.ldl_rows
        return [
            sum_products(basis_coefficients[i:], [row.inverse_row[i] for row in rows[i:]])
            for i in range(len(rows))
        ]

    def solve_gram(self, vector: list[Value]) -> list[Value]:
        """Return G⁻¹ `vector`."""
        return self._back_substitute(
            [sum_products(row.inverse_row, vector) * row.inverse_pivot for row in self.ldl_rows]
        )

    @cached_property
    def projection(self) -> Projection:
        """The projection of y on the orthogonal basis."""
        products = self._compute_cross_products(Y, self.ldl_rows)
        pairs = zip(products, self.ldl_rows, strict=True)
        return Projection(products, [product * row.inverse_pivot for product, row in pairs])

    @cached_property
    def slopes(self) -> list[Value]:
        """The coefficient of each regressor. Powers of time are about the reference time."""
        return self._back_substitute(self.projection.basis_coefficients)

    def center_regressors(self, point: Row) -> list[Value]:
        """Return the regressors at `point` less their means, or less `origin` with no intercept."""
        if not self.model.intercept:
            return [subtract_parts(point[name], self.origin[name]) for (name,) in self.regressors]
        return [self.center_column(point, name) for (name,) in self.regressors]

    def center_column(self, point: Row, name: str) -> Value:
        """Return the column `name` at `point`, less its mean."""
        return subtract_parts(point[name], self.references[name]) - self.compute_mean((name,))

    def predict_relative(self, point: Row, baseline: Row) -> Value:
        """Return the fitted value at `point`, less the y of `baseline`."""
        rise = sum_products(self.slopes, self.center_regressors(point))
        if not self.model.intercept:
            return rise - sum_values(baseline["y"])
        if baseline is self.origin:
            return add_offset(self.references["y"], self.compute_mean(Y) + rise)
        return subtract_parts(self.references["y"], baseline["y"]) + (self.compute_mean(Y) + rise)
