"""A `GramEngine` and the Cholesky factorization in array operations, for NumPy and CuPy."""

from math import nan
from typing import cast

from gpureg._engines.gram_interface import (
    CrossProducts,
    DesignBatch,
    DesignColumn,
    LinearPredictors,
)
from gpureg._lib.array_info import get_array_info
from gpureg._lib.typing import Array
from gpureg._ols.categories import Categories, Grouping


def _load_designs(batch: DesignBatch, designs: Array) -> tuple[Array, Array, list[Array]]:
    """Return the columns of the `designs`, their weights with 0 where missing, and their codes."""
    xp, regressor_count = get_array_info(batch.y).xp, len(batch.regressors)

    def select_designs(column: DesignColumn) -> Array:
        array = xp.broadcast_to(cast("Array", column), (len(batch.y), *column.shape[1:]))
        return array if len(designs) == len(array) else array[designs]

    columns = xp.concat([select_designs(c) for c in (*batch.regressors, batch.y)], axis=1)
    is_finite, codes = xp.isfinite(columns), list(map(select_designs, batch.codes))
    is_present = xp.all(is_finite[:, :regressor_count], axis=1, keepdims=True)
    is_present &= xp.any(is_finite[:, regressor_count:], axis=1, keepdims=True)
    for array in codes:
        is_present &= array >= 0
    weights = xp.ones(1) if batch.weights is None else select_designs(batch.weights)
    weights = xp.where(is_present, weights, 0.0)
    return columns, xp.where(xp.isfinite(weights) & (weights > 0), weights, 0.0), codes


def compute_cross_products(batch: DesignBatch, designs: Array) -> CrossProducts:
    """Return the sums of the `designs`, which are indices into a float64 `batch`."""
    xp, regressor_count = get_array_info(batch.y).xp, len(batch.regressors)
    columns, weights, codes = _load_designs(batch, designs)
    is_present, references = weights > 0, xp.zeros_like(columns[..., :1])
    if batch.has_intercept:
        first_rows = xp.broadcast_to(xp.argmax(is_present, axis=-1)[..., None], references.shape)
        references = xp.take_along_axis(columns, first_rows, axis=-1)
    root_weights = xp.sqrt(weights)
    columns = xp.where(is_present, columns - references, 0.0)
    columns *= root_weights
    if batch.category_count:
        categories = Categories(codes[0], batch.category_count)
        group_weights = _sum_categories(categories, weights)[:, 0]
        group_sums = _sum_categories(categories, columns * root_weights)
    else:
        group_weights = xp.sum(weights, axis=-1)
        group_sums = columns @ xp.matrix_transpose(root_weights)
    return CrossProducts(
        nobs=xp.sum(is_present, axis=(1, 2), dtype=xp.float64),
        references=references[..., 0],
        group_weights=group_weights,
        group_sums=group_sums,
        squares=xp.einsum("dci,dci->dc", columns, columns),
        products=columns @ xp.matrix_transpose(columns[:, :regressor_count]),
    )


def write_residuals(
    batch: DesignBatch, designs: Array, predictors: LinearPredictors, out: Array
) -> Array:
    """Fill the `designs` of `out`, which is shaped like `batch.y`. Return each response's Σwe²."""
    xp, regressor_count = get_array_info(batch.y).xp, len(batch.regressors)
    columns, weights, codes = _load_designs(batch, designs)
    x = columns[:, :regressor_count] - xp.matrix_transpose(predictors.x_references)
    residuals = columns[:, regressor_count:] - predictors.y_references - predictors.intercepts
    if batch.category_count:
        indices = xp.broadcast_to(xp.maximum(codes[0], 0), residuals.shape)
        effects = xp.take_along_axis(predictors.effects, indices, axis=-1)
        residuals -= xp.where(codes[0] >= 0, effects, nan)
    residuals -= predictors.slopes @ x
    is_finite = xp.isfinite(residuals)
    out[designs] = xp.where(is_finite, residuals, nan)
    return xp.sum(xp.where(is_finite & (weights > 0), weights * residuals**2, 0.0), axis=-1)


def _sum_categories(categories: Categories, values: Array) -> Array:
    grouping = Grouping(categories, values.shape)
    return grouping.tabulate_groups(grouping.sum_groups(values), fill_value=0.0)


def invert_cholesky_factors(gram: Array) -> Array:
    """Return the upper triangular U with U'GU = I, given the lower triangle of each G in `gram`.

    A matrix that is not positive definite gets values that are not finite. A library's `cholesky`
    would raise for the whole batch instead.
    """
    xp = get_array_info(gram).xp
    inverse = xp.zeros(gram.shape)
    for index in range(gram.shape[-1]):
        leading = inverse[:, :index, :index]
        factor_row = gram[:, index : index + 1, :index] @ leading
        scale = 1 / xp.sqrt(gram[:, index, index] - xp.sum(factor_row * factor_row, axis=(1, 2)))
        column = (leading @ xp.matrix_transpose(factor_row))[..., 0]
        inverse[:, :index, index], inverse[:, index, index] = column * -scale[:, None], scale
    return inverse
