"""Heteroskedasticity- and autocorrelation-consistent errors of one window's coefficients.

A coefficient's error is Σuᵢ, over the scores uᵢ = wᵢeᵢgᵢ. Here e is the residual, and g is the
coefficient's row of F⁻¹ times the observation's regressors. Both are lines in the regressors. A
first pass computes those lines from the window's sums, and a second pass sums the scores.

A score is also a linear combination of products of the columns, with coefficients that depend on
the window. Sums of fourth order can therefore replace the second pass. They cancel as R² nears 1,
so they come with a bound on their rounding error, and they serve only a few regressors.

With Bartlett's weights, Newey and West's variance is ΣS² / (lags + 1), where S runs over the sums
of `lags + 1` consecutive scores, and scores outside the window are 0. With 0 lags it is HC0.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, islice
from math import comb
from typing import TYPE_CHECKING

from gpureg._math.fit import Fit
from gpureg._math.model import Model, Observation, Row
from gpureg._math.tolerances import EPSILON, MIN_SQUARES
from gpureg._math.underflow import do_squares_underflow
from gpureg._math.values import (
    FormulaNamespace,
    Value,
    evaluate_line,
    subtract_parts,
    sum_products,
    sum_scaled_squares,
    sum_values,
)

if TYPE_CHECKING:
    from gpureg._lib.typing import Array


def compute_default_lags[T: (float, Array)](nobs: T) -> T:
    """Return Newey and West's number of lags for `nobs` observations."""
    lags: T = 4 * (nobs / 100) ** (2 / 9) // 1
    return lags


def _get_part_counts(model: Model) -> dict[str, int]:
    """Return the number of parts of y and of each regressor, by name."""
    counts = dict(zip(model.column_names, (c.part_count for c in model.columns), strict=False))
    return counts if model.column_names[1:] else counts | {"t": 1}


def count_line_values(model: Model) -> tuple[int, int]:
    """Return the number of values of a residual line, and of one coefficient's influence line."""
    line_size = 1 + len(model.regressors)
    return sum(_get_part_counts(model).values()) + line_size, line_size


def _get_reference_point(fit: Fit) -> Row:
    """Return the reference values with as many parts as the inputs. Centered sums have one more."""
    return {
        name: (*fit.references[name][: count - 1], sum_values(fit.references[name][count - 1 :]))
        for name, count in _get_part_counts(fit.model).items()
    }


def compute_residual_line(fit: Fit) -> list[Value]:
    """Return the reference values, and then the fitted line relative to them.

    Time is 0 at the window's last position.
    """
    point = _get_reference_point(fit)
    references: list[Value] = []
    for name, parts in point.items():
        references += [parts[0] - fit.window.end_time] if name == "t" else parts
    return [*references, fit.predict_relative(point, point), *fit.slopes]


def _compute_influence(
    fit: Fit, slope_factors: list[Value], includes_mean: bool, unit: float = 1
) -> list[Value]:
    """Return a scale, and then the line g divided by it, as in `Fit.compute_stderr`.

    Scores then have the magnitude of y, whatever that of the regressors. The scale also carries
    the rules of `Fit.residual_std`: it is 0 for a perfect fit, and NaN where squares underflow.
    """
    xp, slopes = fit.xp, fit.solve_gram(slope_factors)
    mean_factor = fit.inverse_weight if includes_mean else 0
    bias = sum_products(slopes, fit.center_regressors(_get_reference_point(fit))) + mean_factor
    norm = xp.sqrt(fit.compute_variance_factor(slope_factors, includes_mean))
    scale = xp.where(fit.residual_std == 0, 0, norm * unit)
    scale = fit.mask_underflow(scale, do_squares_underflow(xp, fit.model, fit.sums))
    inverse_norm = 1 / norm
    return [scale, *(value * inverse_norm for value in (bias, *slopes))]


def compute_slope_influences(fit: Fit) -> list[Value]:
    """Return the scale and the influence line of each slope in turn."""
    indices, values = range(len(fit.regressors)), []
    for index, unit in zip(indices, fit.model.slope_units, strict=True):
        values += _compute_influence(fit, [int(index == other) for other in indices], False, unit)
    return values


def compute_intercept_influence(fit: Fit) -> list[Value]:
    """Return the scale and the influence line of the intercept."""
    return _compute_influence(fit, fit.center_regressors(fit.origin), True)


def _subtract_references(
    model: Model, row: Row, references: Iterator[Value]
) -> tuple[Value, list[Value]]:
    """Return y and the regressors of `row`, less the parts that it takes from `references`."""
    y, *xs = [
        subtract_parts(row[name], list(islice(references, part_count)))
        for name, part_count in _get_part_counts(model).items()
    ]
    return y, xs


def _evaluate_lines(
    model: Model, row: Row, residual_line: Sequence[Value], influence_line: Sequence[Value]
) -> tuple[Value, Value]:
    """Return e and g at `row`."""
    values = iter(residual_line)
    y, xs = _subtract_references(model, row, values)
    residual = y - evaluate_line(next(values), list(values), xs)
    return residual, evaluate_line(influence_line[0], influence_line[1:], xs)


def compute_score(
    xp: FormulaNamespace,
    model: Model,
    observation: Observation,
    time: Value,
    residual_line: Sequence[Value],
    influence_line: Sequence[Value],
) -> Value:
    """Return the score of `observation`, which is 0 if the model skips it as missing."""
    row = model.create_row(observation, time)
    residual, influence = _evaluate_lines(model, row, residual_line, influence_line)
    score = residual * influence
    if model.has_sample_weights:
        score = xp.where(row["w"][0] > 0, score * sum_values(row["w"]), 0)
    return xp.where(xp.isfinite(score), score, 0) if model.allows_missing else score


def list_index_pairs(count: int) -> list[tuple[int, int]]:
    """Return the indices of the upper triangle of a `count` × `count` matrix, by rows."""
    return list(combinations_with_replacement(range(count), 2))


def count_products(model: Model) -> int:
    """Return the length of the result of `compute_products`."""
    return comb(len(model.regressors) + 3, 2) - 1


def compute_products(
    xp: FormulaNamespace, model: Model, observation: Observation, time: Value, pivot: Observation
) -> list[Value]:
    """Return the products that the score of `observation` is a linear combination of.

    Their factors are 1, the regressors and y, relative to `pivot`, whose time is 0.
    """
    row, pivot_row = model.create_row(observation, time), model.create_row(pivot, 0)
    references = (part for name in _get_part_counts(model) for part in pivot_row[name])
    y, xs = _subtract_references(model, row, references)
    factors: list[Value] = [1, *xs, y]
    weight = sum_values(row["w"]) if model.has_sample_weights else 1
    products = [weight * factors[i] * factors[j] for i, j in list_index_pairs(len(factors))[:-1]]
    if not model.allows_missing:
        return products
    is_complete = model.is_complete(xp, observation)
    return [xp.where(is_complete, product, 0) for product in products]


def compute_product_coefficients(
    model: Model,
    pivot: Observation,
    pivot_time: Value,
    residual_line: Sequence[Value],
    influence_line: Sequence[Value],
) -> list[Value]:
    """Return the coefficient of each of `compute_products` in the scores of one window."""
    row, slope_count = model.create_row(pivot, pivot_time), len(model.regressors)
    residual, influence = _evaluate_lines(model, row, residual_line, influence_line)
    e: list[Value] = [residual, *(-slope for slope in residual_line[-slope_count:]), 1]
    g: list[Value] = [influence, *influence_line[1:], 0]
    pairs = list_index_pairs(len(e))[:-1]
    return [e[i] * g[j] + (e[j] * g[i] if i != j else 0) for i, j in pairs]


def evaluate_quadratic_form(
    coefficients: Sequence[Value], sums: Sequence[Value]
) -> tuple[Value, Value]:
    """Return cᵀMc, and the magnitude that scales its rounding error, underflow included.

    `sums` is the upper triangle of M, which holds sums of outer products.
    """
    entries, rows, diagonal = iter(sums), [], []
    for index, coefficient in enumerate(coefficients):
        diagonal.append(next(entries))
        others = sum_products(
            coefficients[index + 1 :], list(islice(entries, len(coefficients) - index - 1))
        )
        rows.append(coefficient * diagonal[-1] + 2 * others)
    floors = [entry + MIN_SQUARES / EPSILON for entry in diagonal]
    return sum_products(coefficients, rows), sum_scaled_squares(coefficients, floors)
