"""The formulas of the statistics, on float64 arrays in the layout of the sample."""

from functools import cached_property, partial
from math import log, nan, pi
from typing import cast

import numpy as np

from gpureg._inference import distributions
from gpureg._lib.devices import to_host
from gpureg._lib.typing import Array, Namespace
from gpureg._math.statistics import compute_r2
from gpureg._ols import diagnostics
from gpureg._ols.covariance import compute_robust_covariance, count_clusters
from gpureg._ols.linalg import is_slope_estimable, normalize_magnitude
from gpureg._ols.prediction_points import PredictionPoints
from gpureg._ols.queries import RANK_DEFICIENT, Prediction
from gpureg._ols.residuals import ResidualFunction, compute_effects, map_residuals
from gpureg._ols.sample import ColumnParts, Sample
from gpureg._ols.solution import Solution
from gpureg._ols.specification import Covariance

# The Wald statistic is NaN if the ratio of its covariance's extreme eigenvalues is below this.
MIN_EIGENVALUE_RATIO = 1e-12
# With more series, they become the innermost axis, since NumPy reduces short inner axes slowly.
MIN_INNER_SERIES_COUNT = 256


class Estimates:
    """The statistics of a `solution`. Each is computed on first access.

    The coefficients and their statistics lie along a last axis, with any intercept first. The
    caller selects the device of the sample, and suppresses floating-point warnings.
    """

    cluster_count: Array | None = None

    def __init__(
        self, sample: Sample, solution: Solution, cov: Covariance, lags: int | None
    ) -> None:
        self.sample, self.solution = sample, solution
        # This is computed now, so that later writes to the inputs change no standard error.
        # None stands for the classic covariance: `residual_variance` times the identity.
        self.basis_covariance = None if cov == "classic" else self._estimate_covariance(cov, lags)
        if sample.clusters:
            self.cluster_count = self._reduce_residuals(count_clusters, 4 + len(sample.arrays))

    @property
    def xp(self) -> Namespace:
        return self.solution.xp

    @property
    def has_intercept(self) -> bool:
        return self.sample.model.intercept

    def _reduce_residuals(
        self, function: ResidualFunction, temporary_count: int, *trailing_shape: int
    ) -> Array:
        """Return the result of `function`, which has `trailing_shape`, for each series."""
        out = self.sample.allocate_result(*trailing_shape)
        return map_residuals(self.sample, self.solution, function, temporary_count, out)

    # The variances.

    @cached_property
    def rank(self) -> Array:
        """The rank of the design, with any constant and fixed effects."""
        return self.solution.slope_rank + int(self.has_intercept) + self.solution.absorbed_rank

    @cached_property
    def residual_dof(self) -> Array:
        """The residual degrees of freedom, or NaN if there are none."""
        residual_dof = self.solution.nobs - self.rank
        return self.xp.where(residual_dof > 0, residual_dof, nan)

    @property
    def inference_dof(self) -> Array:
        """The degrees of freedom of t, and of the denominator of F."""
        if self.cluster_count is None:
            return self.residual_dof
        return self.xp.where(self.cluster_count > 1, self.cluster_count - 1, nan)

    @cached_property
    def residual_variance(self) -> Array:
        return self.solution.residual_ss / self.residual_dof

    def _estimate_covariance(self, cov: Covariance, lags: int | None) -> Array:
        """Return the robust covariance on the basis, or NaN where `residual_variance` is NaN."""
        size = self.sample.model.parameter_count
        estimator = partial(compute_robust_covariance, cov=cov, lags=lags)
        temporary_count = 4 + (4 + 4 * len(self.sample.absorbed)) * size
        covariance = self._reduce_residuals(estimator, temporary_count, size, size)
        return covariance + (self.residual_variance - self.residual_variance)[..., None, None]

    def _compute_stderr(self, combinations: Array) -> Array:
        """Return the standard error of each linear combination of the basis coefficients.

        Each column of `combinations` holds the multipliers of one combination.
        """
        xp, covariance = self.xp, self.basis_covariance
        if covariance is None and xp is np and self.solution.nobs.size > MIN_INNER_SERIES_COUNT:
            combinations = np.asfortranarray(combinations)
        # Without the scale, the variances could underflow.
        combinations, scale = normalize_magnitude(xp, combinations, -2)
        if covariance is None:
            squared_norms = xp.sum(combinations * combinations, axis=-2)
            variances = self.residual_variance[..., None] * squared_norms
        else:
            variances = xp.abs(xp.sum(combinations * (covariance @ combinations), axis=-2))
        return xp.sqrt(variances) * scale[..., 0, :]

    # The coefficients.

    @cached_property
    def _slope_units(self) -> Array:
        """For each regressor, the number of stored units in the unit of its reported slope."""
        columns = self.sample.model.columns[1 : 1 + self.solution.regressor_count]
        units = [column.unit for column in columns]
        return self.xp.asarray(units, dtype=self.xp.float64, device=self.sample.y.device)

    @property
    def _origin(self) -> list[ColumnParts]:
        """The point at which every regressor is 0."""
        zeros = self.xp.zeros_like(self.solution.reference_values[..., :1])
        return [[zeros]] * self.solution.regressor_count

    @cached_property
    def coefficients(self) -> Array:
        """The coefficients, with NaN for those that are not estimable."""
        solution, xp = self.solution, self.xp
        slopes = solution.slopes * self._slope_units
        if solution.is_any_rank_deficient:
            is_defined = is_slope_estimable(xp, solution.null_space, solution.basis_matrix)
            slopes = xp.where(is_defined, slopes, nan)
        if not self.has_intercept:
            return slopes
        intercept = solution.predict_values(self._origin, has_intercept=True)
        return xp.concat([intercept, slopes], axis=-1)

    @cached_property
    def stderr(self) -> Array:
        solution, xp = self.solution, self.xp
        combinations = xp.matrix_transpose(solution.basis_matrix) * self._slope_units
        if self.has_intercept:
            constant_row = xp.zeros_like(solution.basis_coefficients[..., None, :])
            slope_columns = xp.concat([constant_row, combinations], axis=-2)
            intercept_column = solution.transform_to_basis(self._origin, has_intercept=True)
            combinations = xp.concat([intercept_column, slope_columns], axis=-1)
        return xp.where(xp.isfinite(self.coefficients), self._compute_stderr(combinations), nan)

    @cached_property
    def tstat(self) -> Array:
        return self.coefficients / self.stderr

    @cached_property
    def pvalue(self) -> Array:
        dof = self.inference_dof[..., None]
        return distributions.compute_t_pvalue(self.sample.array_info, self.tstat, dof)

    def _compute_critical_values(self, level: float) -> Array:
        """Return each series' two-sided critical t at `level`, on a last axis of size 1."""
        xp, dof = self.xp, self.inference_dof
        # Each value takes an iterative search, and most series have the same degrees of freedom.
        unique_dofs, indices = xp.unique_inverse(xp.where(dof > 0, dof, 0.0))
        values = distributions.compute_t_critical(self.sample.array_info, level, unique_dofs)
        return xp.reshape(xp.take(values, xp.reshape(indices, (-1,))), (*dof.shape, 1))

    def compute_intervals(self, level: float) -> Array:
        """Return the lower and the upper confidence bounds, along a new last axis."""
        half_width = self._compute_critical_values(level) * self.stderr
        bounds = [self.coefficients - half_width, self.coefficients + half_width]
        return self.xp.stack(bounds, axis=-1)

    def compute_correlations(self) -> Array:
        """Return the correlation of y with each regressor, along a last axis."""
        if not (count := self.solution.regressor_count):
            return self.sample.allocate_result(0)
        return self._reduce_residuals(diagnostics.compute_correlations, 8, count)

    def compute_effects(self) -> Array:
        """Return the effect of each category of the one absorbed column, along a last axis."""
        if self.sample.stores_effects:
            return self.solution.effects
        temporary_count = 8 + 2 * len(self.sample.arrays)
        return self._reduce_residuals(
            compute_effects, temporary_count, self.sample.absorbed[0].size
        )

    # The statistics of the whole model. Each has the name of its attribute in `OLS`.

    @property
    def nobs(self) -> Array:
        return self.solution.nobs

    @property
    def resid_std(self) -> Array:
        return self.xp.sqrt(self.residual_variance)

    @property
    def r2(self) -> Array:
        return cast(Array, compute_r2(self))

    @property
    def explained_ss(self) -> Array:
        """The sum of squares that the regressors and any fixed effects explain."""
        return self.solution.explained_ss + self.solution.absorbed_ss

    @property
    def residual_ss(self) -> Array:
        return self.solution.residual_ss

    @property
    def adj_r2(self) -> Array:
        total_dof = self.nobs - int(self.has_intercept)
        return 1 - self.residual_variance / ((self.explained_ss + self.residual_ss) / total_dof)

    @cached_property
    def f(self) -> Array:
        solution, xp, count = self.solution, self.xp, self.solution.regressor_count
        if self.basis_covariance is None or not count:
            return solution.explained_ss / self.residual_variance / solution.slope_rank
        covariance = self.basis_covariance[..., -count:, -count:]
        # A dependent regressor's coefficient is 0, so any variance for it gives the same statistic,
        # and makes the matrix invertible.
        is_dependent = xp.all(solution.basis_matrix == 0, axis=-2, keepdims=True)
        identity = xp.eye(count, dtype=xp.bool, device=solution.packed.device)
        max_variance = xp.max(covariance, axis=(-2, -1), keepdims=True)
        covariance = xp.where(is_dependent & identity, max_variance, covariance)
        finite_covariance = xp.where(xp.isfinite(covariance), covariance, 0.0)
        eigenvalues, eigenvectors = xp.linalg.eigh(finite_covariance)
        rotated = xp.sum(eigenvectors * solution.basis_coefficients[..., None], axis=-2)
        wald = xp.sum(rotated * rotated / eigenvalues, axis=-1) / solution.slope_rank
        is_invertible = eigenvalues[..., 0] >= MIN_EIGENVALUE_RATIO * eigenvalues[..., -1]
        return xp.where(is_invertible & xp.isfinite(xp.sum(covariance, axis=(-2, -1))), wald, nan)

    @property
    def f_pvalue(self) -> Array:
        slope_rank = self.solution.slope_rank
        return distributions.compute_f_pvalue(
            self.sample.array_info, self.f, slope_rank, self.inference_dof
        )

    @cached_property
    def loglik(self) -> Array:
        ml_variance = self.residual_variance * self.residual_dof / self.nobs
        loglik = -self.nobs / 2 * (self.xp.log(ml_variance) + log(2 * pi) + 1)
        if not self.sample.model.has_sample_weights:
            return loglik
        return loglik + self._reduce_residuals(diagnostics.sum_log_weights, 4) / 2

    @property
    def aic(self) -> Array:
        return 2 * (self.rank - self.loglik)

    @property
    def bic(self) -> Array:
        return self.rank * self.xp.log(self.nobs) - 2 * self.loglik

    @cached_property
    def durbin_watson(self) -> Array:
        return self._reduce_residuals(diagnostics.compute_durbin_watson, 8)

    def find_reasons(self) -> Array:
        """Return the `reason` of each series, as a NumPy array of strings."""
        copy_to_host = partial(to_host, self.sample.array_info)
        nobs, rank = copy_to_host(self.nobs), copy_to_host(self.rank)
        conditions = {  # The first that holds is reported.
            "too few observations": np.isnan(copy_to_host(self.solution.total_weight)),
            RANK_DEFICIENT: copy_to_host(self.solution.slope_rank) < self.solution.regressor_count,
            "no observations to spare for the errors": nobs == rank,
            "y is too large or too small to square": np.isnan(copy_to_host(self.residual_variance)),
            "fewer than two clusters": np.isnan(copy_to_host(self.inference_dof)),
            "an observation has a leverage of 1": np.isnan(copy_to_host(self.stderr[..., 0])),
        }
        indices = np.select(list(conditions.values()), range(len(conditions)), len(conditions))
        return np.array([*conditions, ""], object)[indices]

    def compute_prediction(self, points: PredictionPoints, level: float) -> Prediction:
        """Return the fitted values and intervals, with the `points` along the last axis."""
        solution, xp = self.solution, self.xp
        critical_values = self._compute_critical_values(level)
        fitted = solution.predict_values(points.regressors, self.has_intercept)
        stderr = self._compute_stderr(
            solution.transform_to_basis(points.regressors, self.has_intercept)
        )
        error_std = xp.sqrt(self.residual_variance[..., None]) / xp.sqrt(points.weights)
        ci_half_width = critical_values * stderr
        pi_half_width = critical_values * xp.hypot(stderr, error_std)
        prediction = Prediction(
            fitted=fitted,
            stderr=stderr,
            ci_low=fitted - ci_half_width,
            ci_high=fitted + ci_half_width,
            pi_low=fitted - pi_half_width,
            pi_high=fitted + pi_half_width,
        )
        results = xp.broadcast_arrays(*prediction)
        return Prediction(*(xp.where(xp.isfinite(fitted), result, nan) for result in results))
