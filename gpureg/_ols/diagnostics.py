"""Statistics that read the observations again: residual tests, correlations and log-weights."""

from dataclasses import replace
from math import nan

from gpureg._inference import distributions
from gpureg._lib.typing import Array
from gpureg._ols.linalg import compute_norm
from gpureg._ols.queries import BreuschPagan
from gpureg._ols.residuals import Residuals, verify_residual_ss
from gpureg._ols.sample import Sample
from gpureg._ols.solution import Solution
from gpureg._ols.solver import solve_sample


def compute_durbin_watson(residuals: Residuals) -> Array:
    """Return Σ(eᵢ - eᵢ₋₁)² / Σeᵢ², over successive observations."""
    xp, errors, residual_ss = residuals.xp, residuals.weighted, residuals.solution.residual_ss
    is_present = xp.broadcast_to(residuals.weights > 0, errors.shape)
    if not xp.all(is_present):  # Move the missing observations to the end.
        order = xp.argsort(xp.astype(~is_present, xp.int8), axis=-1, stable=True)
        errors = xp.take_along_axis(errors, order, axis=-1)
        is_present = xp.take_along_axis(is_present, order, axis=-1)
    differences = xp.where(is_present[..., 1:], errors[..., 1:] - errors[..., :-1], 0.0)
    return xp.vecdot(differences, differences) / xp.where(residual_ss > 0, residual_ss, nan)


def compute_correlations(residuals: Residuals) -> Array:
    """Return the Pearson correlation of y with each regressor, along a last axis."""
    residuals.verify_inputs()
    xp, weights, solution = residuals.xp, residuals.weights, residuals.solution

    def standardize_column(column_index: int) -> Array:
        values = solution.subtract_reference(column_index, residuals.columns[column_index])
        values = xp.where(weights > 0, values, 0.0)
        mean = xp.vecdot(weights, values) / solution.total_weight
        values = (values - mean[..., None]) * xp.sqrt(weights)
        return values / compute_norm(xp, values, -1)[..., None]

    y = standardize_column(0)
    correlations = [
        xp.vecdot(y, standardize_column(1 + index)) for index in range(solution.regressor_count)
    ]
    return xp.clip(xp.stack(correlations, axis=-1), -1.0, 1.0)


def sum_log_weights(residuals: Residuals) -> Array:
    """Return Σ ln w over the observations that are present."""
    xp, weights = residuals.xp, residuals.weights
    total = xp.sum(xp.log(xp.where(weights > 0, weights, 1.0)), axis=-1)
    return xp.broadcast_to(total, residuals.weighted.shape[:-1])


def compute_breusch_pagan(sample: Sample, solution: Solution, koenker: bool) -> BreuschPagan:
    """Return the Breusch-Pagan test of each series; see `OLS.breusch_pagan`."""
    if not solution.regressor_count:
        raise ValueError("this fit has no regressor that the variance could depend on")
    xp, array_info = solution.xp, sample.array_info
    auxiliary = _regress_squared_residuals(sample, solution)
    rank, residual_ss = auxiliary.slope_rank, auxiliary.residual_ss
    residual_dof = solution.nobs - rank - 1
    is_defined = (solution.residual_ss > 0) & (rank > 0) & (residual_dof > 0)
    explained_ss = xp.where(is_defined, auxiliary.explained_ss, nan)
    f = explained_ss / rank / (residual_ss / residual_dof)
    # For normal errors, the variance of a squared residual divided by its mean is 2.
    lm = explained_ss / ((explained_ss + residual_ss) / solution.nobs if koenker else 2)
    return BreuschPagan(
        lm=lm,
        lm_pvalue=distributions.compute_chi2_pvalue(array_info, lm, rank),
        f=f,
        f_pvalue=distributions.compute_f_pvalue(array_info, f, rank, residual_dof),
    )


def _regress_squared_residuals(sample: Sample, solution: Solution) -> Solution:
    """Regress the we² of `solution`, divided by their mean, on a constant and the regressors."""
    xp, nobs, residual_ss = solution.xp, solution.nobs, solution.residual_ss
    scale = xp.where(residual_ss > 0, xp.sqrt(nobs) / xp.sqrt(residual_ss), 1.0)
    # The kernel computes the residuals from these constants, in the order that `Model` defines.
    fields = (
        solution.relative_intercept,
        solution.reference_values,
        solution.slopes,
        scale[..., None],
    )
    constants = [field[..., i : i + 1] for field in fields for i in range(field.shape[-1])]
    model = sample.model._replace(squares_residuals=True, intercept=True)
    squared_sample = replace(sample, model=model, arrays=(*sample.arrays, *constants))
    auxiliary = solve_sample(squared_sample, has_missing=bool(xp.any(nobs < sample.y.shape[-1])))

    mean_square = auxiliary.reference_values[..., 0] + auxiliary.mean_offsets[..., 0]
    verify_residual_ss(solution, auxiliary.nobs * mean_square / scale / scale)
    return auxiliary
