"""The statistic "solution": everything that `ols` needs from one pass over a whole series."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

from gpureg._math.fit import Fit
from gpureg._math.sums import WEIGHT, Y
from gpureg._math.underflow import may_squares_underflow
from gpureg._math.values import Value, sum_values


class SolutionFields[T](NamedTuple):
    """The fields of a solution for k regressors, in the order of the engine's outputs."""

    nobs: T
    total_weight: T  # Σw.
    residual_ss: T  # Σwe².
    condition_estimate: T  # The factor by which cross-products amplify rounding errors.
    # The weighted means of y and the regressors are the sums of these two, of k + 1 values each.
    # Both are 0 without an intercept.
    reference_values: T
    mean_offsets: T
    basis_coefficients: T  # The k coefficients of y in the orthonormal basis.
    basis_matrix: T  # k × k, by rows. The centered regressors times this matrix are that basis.


def get_solution_slices(regressor_count: int) -> SolutionFields[slice]:
    """Return the range of each field among the outputs."""
    sizes = SolutionFields(
        nobs=1,
        total_weight=1,
        residual_ss=1,
        condition_estimate=1,
        reference_values=regressor_count + 1,
        mean_offsets=regressor_count + 1,
        basis_coefficients=regressor_count,
        basis_matrix=regressor_count**2,
    )
    return SolutionFields._make(slice(*ends) for ends in pairwise(accumulate(sizes, initial=0)))


def flatten_solution[T](fields: SolutionFields[Iterable[T]]) -> list[T]:
    """Return the values of `fields` in the order of the outputs."""
    return [value for field in fields for value in field]


def compute_solution(fit: Fit) -> list[Value]:
    """Return the `SolutionFields` of `fit`, flattened."""
    xp, names = fit.xp, fit.model.column_names
    squares = fit.compute_raw_squares(Y) + fit.compute_error_scale(fit.slopes)
    rows = fit.ldl_rows
    conditions = [fit.compute_error_scale(row.inverse_row) * row.inverse_pivot for row in rows]
    # NaN sends a series to QR, which tells a constant y from an underflow.
    residual_ss = fit.mask_underflow(fit.unmasked_residual_ss, may_squares_underflow(fit.sums))
    condition = sum_values(
        [xp.where(squares == 0, residual_ss, squares / residual_ss), *conditions]
    )
    references: list[Value] = [0] * len(names)
    offsets = references
    if fit.model.intercept:
        references = [fit.references[name][0] for name in names]
        offsets = [sum_values([fit.compute_mean((n,)), *fit.references[n][1:]]) for n in names]
    scales = [xp.sqrt(row.inverse_pivot) for row in rows]
    products = fit.projection.cross_products
    return flatten_solution(
        SolutionFields(
            nobs=[fit.nobs],
            total_weight=[fit.totals[WEIGHT]],
            residual_ss=[residual_ss],
            condition_estimate=[condition],
            reference_values=references,
            mean_offsets=offsets,
            basis_coefficients=[p * scale for p, scale in zip(products, scales, strict=True)],
            basis_matrix=[
                row.inverse_row[i] * scale if i < len(row.inverse_row) else 0
                for i in range(len(rows))
                for row, scale in zip(rows, scales, strict=True)
            ],
        )
    )
