"""Solve least squares by the Cholesky factorization of the Gram matrix, where that is accurate."""

from collections.abc import Callable
from math import nan
from typing import NamedTuple

from gpureg._engines.gram_interface import CrossProducts, DesignBatch, GramEngine, LinearPredictors
from gpureg._lib.typing import Array
from gpureg._math.solution import SolutionFields
from gpureg._ols import cross_products
from gpureg._ols.design_batches import BatchView, convert_batch, run_on_batches
from gpureg._ols.qr import list_storage_epsilons
from gpureg._ols.residuals import compute_resid, map_residuals, verify_residual_ss
from gpureg._ols.sample import Sample
from gpureg._ols.solution import Solution, count_packed_fields, get_field_slices, locate_null_space

# Cross-products are accepted if they amplify rounding errors by less than this.
MAX_CONDITION = 1e5
# Sums of squares must lie between this and its reciprocal. QR scales the others.
MAX_SQUARES = 1e200


class GramFit(NamedTuple):
    """The fits of a batch. Each array broadcasts to the axes (design, response, value)."""

    is_solved: Array  # Whether the fit is accurate, or all NaN for lack of any observation.
    has_own_gaps: Array  # Whether the response lacks an observation that another one has.
    fields: SolutionFields[Array]
    absorbed_fields: list[Array]
    predictors: LinearPredictors


# `consume(view, batch, designs, fit)` takes the `fit` of the `designs`, which index `batch`.
type FitConsumer = Callable[[BatchView, DesignBatch, Array, GramFit], None]


def can_solve_by_gram(sample: Sample) -> bool:
    """Return whether `fit_batches` supports the fixed effects and the library of `sample`."""
    has_valid_effects = sample.stores_effects or not sample.absorbed
    is_supported = sample.array_info.is_strided and 0 not in sample.y.shape
    return has_valid_effects and is_supported


def load_gram_engine(sample: Sample) -> GramEngine:
    """Return the module that reads the observations of `sample`."""
    if sample.engine != "cpu":
        return cross_products
    from gpureg._engines.cpu import gram as cpu_gram

    return cpu_gram


def solve_by_gram(sample: Sample) -> tuple[Solution, Array]:
    """Return the solution of each series, and the mask of those that QR must still solve."""
    regressor_count = len(sample.model.regressors)
    packed = sample.allocate_result(count_packed_fields(sample))
    null_space = locate_null_space(regressor_count)

    def store_fit(view: BatchView, _: DesignBatch, designs: Array, fit: GramFit) -> None:
        rows, start = view.select_batch(packed), null_space.stop
        for field, values in zip(get_field_slices(regressor_count), fit.fields, strict=True):
            rows[designs, :, field] = values
        rows[designs, :, null_space] = fit.fields.total_weight - fit.fields.total_weight
        for values in fit.absorbed_fields:
            rows[designs, :, start : (start := start + values.shape[-1])] = values

    return Solution(regressor_count, packed), fit_batches(sample, store_fit)


def fit_batches(sample: Sample, consume: FitConsumer) -> Array:
    """Pass each fit to `consume`, and return the mask of the series whose fit is not accurate.

    A response with gaps of its own is passed a second time, after a fit on its own observations.
    """
    xp = sample.array_info.xp
    needs_qr, is_pending = xp.ones((2, *sample.y.shape[:-1], 1), dtype=xp.bool)
    compute_cross_products = load_gram_engine(sample).compute_cross_products

    def fit_batch(view: BatchView) -> None:
        batch_is_pending = view.select_batch(is_pending)
        (designs,) = xp.nonzero(xp.any(batch_is_pending, axis=(1, 2)))
        if len(designs) and (batch := convert_batch(view.sample)):
            fit = _solve_cross_products(view.sample, compute_cross_products(batch, designs))
            consume(view, batch, designs, fit)
            view.select_batch(needs_qr)[designs] = ~fit.is_solved
            batch_is_pending[designs] = fit.has_own_gaps

    run_on_batches(sample, fit_batch)
    if xp.any(is_pending):
        run_on_batches(sample, fit_batch, shares_designs=False)
    return needs_qr[..., 0]


def _solve_cross_products(sample: Sample, sums: CrossProducts) -> GramFit:
    """Centre the `sums` within their groups, factor them, and estimate the condition."""
    xp, count = sample.array_info.xp, len(sample.model.regressors)
    transpose = xp.matrix_transpose
    nobs, group_weights = sums.nobs[:, None, None], sums.group_weights[:, None, :]
    total_weight = xp.where(nobs > 0, xp.sum(group_weights, axis=-1, keepdims=True), nan)
    group_sums = sums.group_sums if sample.model.intercept else xp.zeros_like(sums.group_sums)
    group_means = group_sums / xp.where(group_weights > 0, group_weights, 1.0)
    means = xp.sum(group_sums, axis=-1, keepdims=True) / total_weight
    products = sums.products - group_sums @ transpose(group_means[:, :count])
    x_squares, y_squares = sums.squares[:, None, :count], sums.squares[:, count:, None]

    def sum_last_axis(values: Array) -> Array:
        return xp.sum(values, axis=-1, keepdims=True)

    basis_matrix = cross_products.invert_cholesky_factors(products[:, :count])
    basis_coefficients = products[:, count:] @ basis_matrix
    slopes = basis_coefficients @ transpose(basis_matrix)
    within_ss = y_squares - sum_last_axis(group_sums[:, count:] * group_means[:, count:])
    residual_ss = within_ss - sum_last_axis(basis_coefficients**2) + (total_weight - total_weight)

    # The rounding errors of the sums are relative to the squares before centring.
    inverse_diagonal = xp.einsum("dij,dij->di", basis_matrix, basis_matrix)[:, None, :]
    condition = sum_last_axis(x_squares * inverse_diagonal)
    condition = condition + (y_squares + sum_last_axis(x_squares * slopes**2)) / xp.abs(residual_ss)
    # QR decides whether the rounding of the stored values could account for a regressor.
    x_references, y_references = sums.references[:, None, :count], sums.references[:, count:, None]
    epsilons = xp.asarray(list_storage_epsilons(sample), dtype=xp.float64)
    rounding_errors = epsilons * (xp.abs(x_references) * xp.sqrt(total_weight) + xp.sqrt(x_squares))
    is_resolved = sum_last_axis(rounding_errors**2 * inverse_diagonal) < 0.25

    def is_in_range(squares: Array) -> Array:
        return (squares > 1 / MAX_SQUARES) & (squares < MAX_SQUARES)

    is_accurate = (condition < MAX_CONDITION) & is_resolved & is_in_range(y_squares)
    is_accurate &= is_in_range(total_weight) & xp.all(is_in_range(x_squares), axis=-1)[..., None]

    def join_columns(values: Array) -> Array:
        """Return each response's value and then the regressors', given one for each column."""
        x_values = xp.broadcast_to(transpose(values[:, :count]), slopes.shape)
        return xp.concat([values[:, count:], x_values], axis=-1) + (total_weight - total_weight)

    fields = SolutionFields(
        nobs=nobs,
        total_weight=total_weight,
        residual_ss=residual_ss,
        condition_estimate=condition,
        reference_values=join_columns(sums.references[..., None]),
        mean_offsets=join_columns(means),
        basis_coefficients=basis_coefficients,
        basis_matrix=basis_matrix.reshape(len(nobs), 1, count**2),
    )
    absorbed_fields, effects = [], slopes[..., :0]
    if sample.absorbed:
        deviations = group_means - means
        effects = deviations[:, count:] - slopes @ deviations[:, :count]
        effects = xp.where(group_weights > 0, effects, nan)
        absorbed_rank = sum_last_axis(group_weights > 0) - total_weight / total_weight
        absorbed_ss = sum_last_axis(group_weights * deviations[:, count:] ** 2)
        absorbed_fields = [absorbed_rank, absorbed_ss, effects[..., : sample.absorbed[0].size]]
    intercepts = means[:, count:] - slopes @ means[:, :count]
    return GramFit(
        is_solved=is_accurate | (nobs == 0),
        has_own_gaps=~xp.isfinite(y_squares) & (y_squares.shape[1] > 1),
        fields=fields,
        absorbed_fields=absorbed_fields,
        predictors=LinearPredictors(x_references, y_references, intercepts, slopes, effects),
    )


def compute_resid_by_kernel(sample: Sample, solution: Solution) -> Array | None:
    """Return the residuals in the layout of `sample.y`, or None if the CPU kernel cannot."""
    if sample.is_fusable or sample.engine != "cpu" or not can_solve_by_gram(sample):
        return None
    write_residuals, out = load_gram_engine(sample).write_residuals, sample.allocate_observations()

    def write_batch(view: BatchView) -> None:
        part = Solution(solution.regressor_count, view.select_batch(solution.packed))
        batch_out = view.select_batch(out)
        if part.is_any_rank_deficient or not (batch := convert_batch(view.sample)):
            map_residuals(view.sample, part, compute_resid, 5 + len(sample.arrays), batch_out)
            return
        y_references, x_references = part.reference_values[..., :1], part.reference_values[..., 1:]
        predictors = LinearPredictors(
            x_references, y_references, part.relative_intercept, part.slopes, part.effects
        )
        designs = part.xp.arange(len(batch_out))
        verify_residual_ss(part, write_residuals(batch, designs, predictors, batch_out))

    run_on_batches(sample, write_batch, shares_designs=False)  # Each series has its own references.
    return out
