"""The second pass over the observations, for the statistics that depend on the residuals."""

from collections.abc import Callable
from functools import cached_property
from math import nan

from gpureg._lib.typing import Array
from gpureg._math.tolerances import EPSILON
from gpureg._ols.absorption import compute_category_means, fit_effects
from gpureg._ols.categories import Categories, Grouping
from gpureg._ols.sample import ColumnParts, Sample, SeriesIndex
from gpureg._ols.solution import Solution

type ResidualFunction = Callable[["Residuals"], Array]


class Residuals:
    """The residuals of one chunk of a sample, computed on first access."""

    def __init__(
        self, sample: Sample, solution: Solution, columns: list[ColumnParts] | None = None
    ) -> None:
        """`columns` default to those of `sample`."""
        self.sample, self.solution, self.xp = sample, solution, solution.xp
        self.columns = columns or sample.convert_columns()
        self.regressors = self.columns[1 : 1 + solution.regressor_count]

    @cached_property
    def with_effects(self) -> Array:
        """The residuals plus any fixed effects."""
        residuals = self.solution.subtract_reference(0, self.columns[0])
        residuals -= self.solution.predict_relative(self.regressors)
        return residuals

    @cached_property
    def observation_effects(self) -> Array:
        """The sum of each observation's fixed effects, or NaN if that is not determined."""
        return fit_effects(self.sample.absorbed, self.weights, self.with_effects)

    @cached_property
    def unweighted(self) -> Array:
        """The residuals e. They are not finite where y, a regressor or a category is missing."""
        if self.sample.absorbed:
            return self.with_effects - self.observation_effects
        return self.with_effects

    @cached_property
    def weights(self) -> Array:
        """The weights w, which are 0 for missing observations."""
        return self.sample.compute_weights(self.columns)

    @cached_property
    def weighted(self) -> Array:
        """√w e, which has a constant variance if the weights are right. It is 0 where missing."""
        residuals = self.xp.where(self.weights > 0, self.unweighted, 0.0)
        if self.sample.model.has_sample_weights:
            residuals *= self.xp.sqrt(self.weights)
        verify_residual_ss(self.solution, self.xp.vecdot(residuals, residuals))
        return residuals

    def verify_inputs(self) -> None:
        """Raise if the inputs were modified after the fit. Computing `weighted` checks that."""
        _ = self.weighted

    def center_regressors(self) -> Array:
        """Return the regressors along axis -2, minus their means or their own fixed effects."""
        centered = self.solution.center_points(self.regressors)
        if not self.sample.absorbed:
            return centered
        absorbed = [Categories(codes[..., None, :], size) for codes, size in self.sample.absorbed]
        return centered - fit_effects(absorbed, self.weights[..., None, :], centered)

    def compute_basis(self) -> Array:
        """Return the orthonormal basis of the weighted design, as rows. It is 0 where missing."""
        weights = self.weights[..., None, :]
        centered = self.center_regressors() if self.regressors else None
        rows = self.solution.transform_centered(centered, self.sample.model.intercept)
        return self.xp.where(weights > 0, rows * self.xp.sqrt(weights), 0.0)


def verify_residual_ss(solution: Solution, residual_ss: Array) -> None:
    """Raise if a recomputed `residual_ss` differs from that of `solution` by more than rounding."""
    xp = solution.xp
    magnitude = solution.explained_ss + solution.total_weight * solution.mean_offsets[..., 0] ** 2
    magnitude = magnitude + solution.absorbed_ss
    rounding_error = (100 * EPSILON) ** 2 * (1e8 + solution.condition_estimate) * magnitude
    tolerance = 1e-4 * solution.residual_ss + rounding_error + 1e-290
    if xp.any(xp.abs(residual_ss - solution.residual_ss) > tolerance):
        raise RuntimeError(
            "y, x or weights has been written to since the fit, and the residuals are computed "
            "from those arrays on first access; pass a copy to ols, or fit again"
        )


def map_residuals(
    sample: Sample, solution: Solution, function: ResidualFunction, temporary_count: int, out: Array
) -> Array:
    """Fill `out` with the result of `function` for each chunk of `sample`, and return it.

    `temporary_count` is as in `Sample.run_on_chunks`.
    """

    def process_chunk(chunk: Sample, index: SeriesIndex) -> None:
        result = function(Residuals(chunk, solution[index]))
        casts_on_assignment = sample.array_info.is_strided
        out[index] = result if casts_on_assignment else solution.xp.astype(result, out.dtype)

    sample.run_on_chunks(process_chunk, temporary_count)
    return out


def compute_fitted(residuals: Residuals) -> Array:
    """Return the fitted values, or NaN where a regressor is missing or they are not estimable."""
    residuals.verify_inputs()
    xp, solution, sample = residuals.xp, residuals.solution, residuals.sample
    relative_values = solution.predict_relative(residuals.regressors)
    if sample.absorbed:
        relative_values = relative_values + residuals.observation_effects
    values = solution.reference_values[..., :1] + relative_values
    is_defined = xp.isfinite(values)
    if solution.is_any_rank_deficient:  # An observation of the sample is always estimable.
        is_estimable = solution.is_estimable(residuals.center_regressors(), sample.model.intercept)
        is_defined = is_defined & (is_estimable | (residuals.weights > 0))
    return xp.where(is_defined, values, nan)


def compute_effects(residuals: Residuals) -> Array:
    """Return the effect of each category of the one absorbed column, or NaN if not estimable."""
    residuals.verify_inputs()
    xp, solution, (categories,) = residuals.xp, residuals.solution, residuals.sample.absorbed
    grouping = Grouping(categories, residuals.with_effects.shape)

    def tabulate_means(values: Array) -> Array:
        means = compute_category_means(grouping, residuals.weights, values)
        return grouping.tabulate_groups(means)[..., : categories.size]

    effects = tabulate_means(residuals.with_effects)
    if not solution.is_any_rank_deficient:
        return effects
    columns = xp.unstack(solution.center_points(residuals.regressors), axis=-2)
    centered_means = xp.stack([tabulate_means(column) for column in columns], axis=-2)
    return xp.where(solution.is_estimable(centered_means, has_intercept=True), effects, nan)


def compute_resid(residuals: Residuals) -> Array:
    """Return y minus the fitted values, or NaN where either is missing."""
    residuals.verify_inputs()
    xp = residuals.xp
    is_defined = xp.isfinite(residuals.unweighted)
    sample = residuals.sample
    if sample.model.has_sample_weights or sample.clusters:  # A dropped point may not be estimable.
        is_defined = is_defined & xp.isfinite(compute_fitted(residuals))
    return xp.where(is_defined, residuals.unweighted, nan)
