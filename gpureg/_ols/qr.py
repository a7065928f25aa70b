"""Solve least squares by QR factorization, for designs of any rank and any scale."""

from math import nan
from typing import NamedTuple

from gpureg._lib.array_info import get_array_info
from gpureg._lib.typing import Array, Namespace
from gpureg._math.solution import SolutionFields
from gpureg._math.tolerances import EPSILON, MIN_SQUARES
from gpureg._math.values import sum_values
from gpureg._ols.absorbed_rank import compute_dummy_rank
from gpureg._ols.absorption import remove_effects
from gpureg._ols.categories import Categories
from gpureg._ols.linalg import (
    Orthogonalization,
    count_dependent,
    is_slope_estimable,
    normalize_magnitude,
    orthogonalize_columns,
)
from gpureg._ols.sample import ColumnParts, Sample, get_stored_values

# A regressor is collinear with the others if its distance from their span is below this fraction
# of its norm, or within the rounding error of the stored values.
COLLINEARITY_TOLERANCE = 1e-12
# The same with several absorbed columns, whose effects an iteration removes.
ITERATIVE_COLLINEARITY_TOLERANCE = 1e-9
MAX_SLOPE_SCALE = 1e303  # The scale of a slope must lie between this and its reciprocal.


class _CenteredColumn(NamedTuple):
    """y or a regressor. Its mean is `reference + mean_offset`."""

    reference: Array
    mean_offset: Array
    values: Array  # √w (value - mean), or 0 for a missing observation.


class _FactoredDesign(NamedTuple):
    """The centred, weighted regressors, each divided by its `scale`, factored as `q @ r`."""

    q: Array
    r_factors: Orthogonalization
    column_norms: Array  # Before any fixed effects are removed.
    scale: Array


def solve_by_qr(sample: Sample, columns: list[ColumnParts]) -> Array:
    """Return a row of `Solution.packed` for each row of y in `columns`.

    `sample` gives the model, the stored dtypes, and category codes in the layout of `columns`. A
    design that all rows share is factored once. The result ends before `Solution.effects`.
    """
    xp, model = sample.array_info.xp, sample.model
    regressor_count, weights = len(model.regressors), sample.compute_weights(columns)
    centered = [
        _center_column(xp, parts, weights, model.intercept)
        for parts in columns[: 1 + regressor_count]
    ]
    nobs = xp.sum(xp.astype(weights > 0, xp.float64), axis=-1, keepdims=True)
    total_weight = xp.sum(weights, axis=-1, keepdims=True)
    residuals, y_scale = normalize_magnitude(xp, centered[0].values, -1)
    # The sum of squares of y and of the fit's terms, which bounds the residuals' rounding error.
    magnitude = xp.vecdot(residuals, residuals)[:, None]
    parameter_count: Array | int = model.parameter_count
    absorbed_fields = []
    if sample.absorbed:
        absorbed_rank = compute_dummy_rank(sample.absorbed, weights)[:, None] - 1
        within = remove_effects(sample.absorbed, weights, residuals)
        absorbed_ss = xp.vecdot(residuals - within, residuals - within)[:, None] * y_scale * y_scale
        residuals, absorbed_fields = within, [absorbed_rank, absorbed_ss]
        parameter_count = model.parameter_count + xp.maximum(absorbed_rank, 0.0)
    is_solved, condition_estimate = nobs >= parameter_count, xp.zeros_like(total_weight)
    basis_coefficients = basis_matrix = null_space = total_weight[:, :0]

    if regressor_count:
        design = _factor_design(sample, centered[1:], weights, total_weight)
        inverse, scaled_null_space = design.r_factors.inverse, design.r_factors.null_space
        condition_terms = (design.column_norms[..., None] * inverse) ** 2
        condition_estimate = xp.sum(condition_terms, axis=(-2, -1))[:, None]
        rank = parameter_count - count_dependent(xp, scaled_null_space)[:, None]
        has_slope = xp.any(is_slope_estimable(xp, scaled_null_space, inverse), axis=-1)[:, None]
        is_solved = is_solved | (nobs > rank) | ((nobs == rank) & has_slope)

        coefficients, residuals = _project_onto_design(xp, residuals, design)
        term_norms = xp.sum(inverse * coefficients[:, None, :], axis=-1) * design.column_norms
        magnitude = magnitude + xp.vecdot(term_norms, term_norms)[:, None]
        slope_scale = y_scale / design.scale[..., 0]
        is_in_range = (slope_scale > 1 / MAX_SLOPE_SCALE) & (slope_scale < MAX_SLOPE_SCALE)
        is_representable = xp.all((term_norms == 0) | is_in_range, axis=-1, keepdims=True)
        y_scale = xp.where(is_representable, y_scale, nan)
        basis_coefficients = coefficients * y_scale
        basis_matrix = xp.reshape(inverse / design.scale, (-1, regressor_count**2))
        null_space = xp.reshape(scaled_null_space / design.scale, (-1, regressor_count**2))

    fields = SolutionFields(
        nobs=nobs,
        total_weight=total_weight,
        residual_ss=_compute_residual_ss(xp, residuals, magnitude, y_scale),
        condition_estimate=condition_estimate,
        reference_values=_concat_columns(xp, [column.reference for column in centered]),
        mean_offsets=_concat_columns(xp, [column.mean_offset for column in centered]),
        basis_coefficients=basis_coefficients,
        basis_matrix=basis_matrix,
    )
    fields = SolutionFields._make(xp.where(is_solved, field, nan) for field in fields)
    further_fields = (xp.where(is_solved, field, nan) for field in (null_space, *absorbed_fields))
    blocks = [*fields._replace(nobs=nobs), *further_fields]
    row_count = residuals.shape[0]
    return xp.concat([xp.broadcast_to(b, (row_count, b.shape[-1])) for b in blocks], axis=-1)


def _center_column(
    xp: Namespace, parts: ColumnParts, weights: Array, has_intercept: bool
) -> _CenteredColumn:
    """Weight the column in `parts`, and centre it if the model has an intercept."""
    reference = mean_offset = xp.zeros_like(weights[:, :1])
    if has_intercept:
        # The reference is the value of largest weight, so a constant column becomes exactly 0.
        high_part = xp.broadcast_arrays(parts[0], weights)[0]
        index = xp.broadcast_to(xp.argmax(weights, axis=-1, keepdims=True), (high_part.shape[0], 1))
        reference, *low_references = (
            xp.take_along_axis(xp.broadcast_to(array, high_part.shape), index, axis=-1)
            for array in parts
        )
        low_parts = (array - low for array, low in zip(parts[1:], low_references, strict=True))
        values = xp.where(weights > 0, sum_values([high_part - reference, *low_parts]), 0.0)
        mean = xp.vecdot(weights, values)[:, None] / xp.sum(weights, axis=-1, keepdims=True)
        values, mean_offset = values - mean, sum_values([mean, *low_references])
    else:
        values = sum_values(parts)
    weighted_values = xp.where(weights > 0, values * xp.sqrt(weights), 0.0)
    return _CenteredColumn(reference, mean_offset, weighted_values)


def _factor_design(
    sample: Sample, regressors: list[_CenteredColumn], weights: Array, total_weight: Array
) -> _FactoredDesign:
    """Factor the `regressors` of `sample`, and find those that depend on earlier ones."""
    xp = sample.array_info.xp
    design = xp.stack(xp.broadcast_arrays(*(column.values for column in regressors)), axis=-2)
    design, scale = normalize_magnitude(xp, design, -1)
    absorbed = [Categories(codes[:, None, :], size) for codes, size in sample.absorbed]
    within = remove_effects(absorbed, weights[:, None, :], design) if absorbed else design
    q, r = xp.linalg.qr(xp.matrix_transpose(within))
    column_norms = xp.linalg.vector_norm(xp.matrix_transpose(design) if absorbed else r, axis=-2)

    # The rounding error of a stored value is relative to its magnitude before centring.
    references = _concat_columns(xp, [column.reference for column in regressors])
    reference_norms = xp.abs(references / scale[..., 0] * xp.sqrt(total_weight))
    epsilons = xp.asarray(list_storage_epsilons(sample), device=r.device)
    tolerance = ITERATIVE_COLLINEARITY_TOLERANCE if absorbed[1:] else COLLINEARITY_TOLERANCE
    tolerances = tolerance * column_norms + epsilons * (reference_norms + column_norms)
    return _FactoredDesign(q, orthogonalize_columns(xp, r, tolerances), column_norms, scale)


def _project_onto_design(xp: Namespace, y: Array, design: _FactoredDesign) -> tuple[Array, Array]:
    """Return the coefficients of `y` on the orthonormal basis of `design`, and the residuals."""
    q, basis, corrections = design.q, design.r_factors.basis, []
    for _ in range(2):  # The second pass removes the part of the fit that rounding left in y.
        correction = y[:, None, :] @ q @ basis
        projection = correction @ xp.matrix_transpose(basis) @ xp.matrix_transpose(q)
        corrections.append(correction[:, 0, :])
        y = y - projection[:, 0, :]
    return 0.0 + corrections[0] + corrections[1], y  # Adding 0 turns -0 into 0.


def _compute_residual_ss(
    xp: Namespace, residuals: Array, magnitude: Array, y_scale: Array
) -> Array:
    """Return Σwe² in y's units: 0 if it is only rounding error, and NaN if it is out of range.

    `residuals` are in units of `y_scale`, and `magnitude` is in units of its square.
    """
    scaled_ss = xp.vecdot(residuals, residuals)[:, None]
    is_perfect_fit = scaled_ss <= (2 * EPSILON) ** 2 * magnitude
    residual_ss, total_ss = scaled_ss * y_scale * y_scale, magnitude * y_scale * y_scale
    residual_ss = xp.where(residual_ss < MIN_SQUARES, nan, residual_ss)
    is_in_range = xp.isfinite(total_ss) & ((total_ss >= MIN_SQUARES) | (magnitude == 0))
    return xp.where(is_in_range, xp.where(is_perfect_fit, 0.0, residual_ss), nan)


def _concat_columns(xp: Namespace, columns: list[Array]) -> Array:
    """Join arrays of one column each, which have a row for each series or one row for all."""
    return xp.concat(xp.broadcast_arrays(*columns), axis=-1)


def list_storage_epsilons(sample: Sample) -> list[float]:
    """Return the relative error by which rounding could hide each regressor's collinearity."""
    count = len(sample.model.regressors)
    has_other_columns = count > 1 or bool(sample.absorbed)
    return [_get_storage_epsilon(x) * has_other_columns for x in sample.arrays[1 : 1 + count]]


def _get_storage_epsilon(array: Array) -> float:
    """Return the relative rounding error of the dtype of `array`. It is 0 for integers."""
    xp = get_array_info(get_stored_values(array)).xp
    return float(xp.finfo(array.dtype).eps) if xp.isdtype(array.dtype, "real floating") else 0.0
