"""One window's fit: its sums of squares, residual variance and standard errors."""

from functools import cached_property
from math import nan
from typing import NamedTuple

from gpureg._math.normal_equations import NormalEquations
from gpureg._math.sums import (
    MAX_WEIGHT,
    NONZERO_WEIGHT_COUNT,
    SQUARED_WEIGHT,
    SQUARED_WINDOW_WEIGHT,
    WEIGHT,
    WINDOW_WEIGHT,
    Y,
    multiply_terms,
)
from gpureg._math.tolerances import (
    COLLINEARITY_TOLERANCE,
    EPSILON,
    MIN_RESOLVED_FRACTION,
    MIN_SQUARES,
    PERFECT_FIT_TOLERANCE,
)
from gpureg._math.underflow import do_squares_underflow
from gpureg._math.values import (
    FormulaNamespace,
    Mask,
    Value,
    sum_products,
    sum_scaled_squares,
    sum_values,
)

MAX_LEVERAGE = 0.9999  # Above this, an observation's residual is near 0 whatever the noise.
DOF_FACTOR = 2.5  # Calibrates the degrees of freedom of weighted fits; see `Fit.dof`.


class SquaredWeightSums(NamedTuple):
    """Sums with weights kw, of regressors a and b as `center_regressors` measures them."""

    linear: list[Value]  # Σkwa.
    quadratic: list[list[Value]]  # Σkwab.


def _approximate_log_mean(xp: FormulaNamespace, value: Value) -> Value:
    """Return about 4 (1 - value) / ln(1 / value), with an error that grows as `value` nears 0."""
    square_root = xp.sqrt(value)
    fourth_root = xp.sqrt(square_root)
    return (1 + square_root) * (1 + fourth_root) * xp.sqrt(fourth_root)


class Fit(NormalEquations):
    """The coefficients of a window, and their uncertainty.

    An observation's weight w is its window weight k times its sample weight, and its variance is σ²
    over the sample weight. F is the Gram matrix of the design with its constant, with weights w,
    and K is the same with weights kw. The covariance of the coefficients is σ² F⁻¹KF⁻¹.
    """

    @property
    def _window_weight(self) -> Value:
        """Σk."""
        if not self.model.has_window_weights:
            return self.nobs
        return self.totals[WINDOW_WEIGHT if self.model.has_sample_weights else WEIGHT]

    @property
    def _squared_window_weight(self) -> Value:
        """Σk², in a window that has weights."""
        has_sample_weights = self.model.has_sample_weights
        return self.totals[SQUARED_WINDOW_WEIGHT if has_sample_weights else SQUARED_WEIGHT]

    @cached_property
    def explained_ss(self) -> Value:
        """The sum of squares that the regressors explain: y's, less that of the residuals."""
        explained = sum_products(self.projection.cross_products, self.projection.basis_coefficients)
        if self.model.has_ridge:
            return explained + sum_scaled_squares(self.slopes, self.penalties)
        return explained

    @cached_property
    def unmasked_residual_ss(self) -> Value:
        """Σwe², over the residuals e. It is 0 if it is below its rounding error."""
        xp, regressors = self.xp, self.regressors
        centered_ss = self.compute_centered_product(Y, Y)
        mean_ss: Value = 0
        if self.model.intercept:
            centered_ss = centered_ss - self.explained_ss
        else:  # The residuals' variance and mean are separate, since y's offset would swamp both.
            for a, slope in zip(regressors, self.slopes, strict=True):
                row = [self.compute_centered_product(a, b) for b in regressors]
                fitted = sum_products(self.slopes, row)
                increment = slope * (fitted - 2 * self.compute_centered_product(a, Y))
                centered_ss = centered_ss + increment
            y_mean = self.compute_absolute_mean(Y)
            x_means = [self.compute_absolute_mean(a) for a in regressors]
            mean = y_mean - sum_products(self.slopes, x_means)
            is_perfect = mean * mean < (PERFECT_FIT_TOLERANCE / 4) ** 2 * y_mean * y_mean
            mean_ss = xp.where(is_perfect, 0, self.totals[WEIGHT] * mean * mean)
        total = centered_ss + mean_ss
        overflow_flag = total - total  # NaN after an overflow, and otherwise 0.
        if regressors or self.model.has_sample_weights:  # Otherwise, nothing cancels.
            is_rounding_error = centered_ss < PERFECT_FIT_TOLERANCE * self.totals[Y * 2]
            centered_ss = xp.where(is_rounding_error, 0, centered_ss)
        return centered_ss + mean_ss + overflow_flag

    @property
    def residual_ss(self) -> Value:
        """Σwe² for a ratio with `explained_ss`: NaN if their sum is 0 or underflows."""
        return self.xp.where(self._has_no_squares, nan, self.unmasked_residual_ss)

    @property
    def _has_no_squares(self) -> Mask:
        """Whether the total sum of squares is 0 or underflows."""
        return self.explained_ss + self.unmasked_residual_ss < MIN_SQUARES

    def mask_underflow(self, value: Value, underflows: Mask) -> Value:
        """Return `value`, or NaN where y's sum of squares `underflows`, or the fit's does."""
        xp = self.xp
        value = xp.where(underflows, nan, value)
        if not self.regressors:
            return value
        is_flat = sum_values(self.projection.cross_products) == 0
        return xp.where(is_flat, value, xp.where(self._has_no_squares, nan, value))

    def _mask_cancellation(self, residual_ss: Value) -> Value:
        """Return `residual_ss` if the sums resolve it, 0 for a perfect fit, and otherwise NaN.

        The sums resolve residuals down to 1e-6 of y's range. The last observation's residual is
        accurate to 1e-15 of it, so it distinguishes a perfect fit from one with less noise.
        """
        xp, squares, last_row = self.xp, self.compute_raw_squares(Y), self.last_row
        if self.regressors[1:]:  # The terms of nearly collinear regressors cancel.
            x_squares = [*map(self.compute_raw_squares, self.regressors)]
            squares = squares + sum_scaled_squares(self.slopes, x_squares)
        residual = self.predict_relative(last_row, last_row) * (1 / PERFECT_FIT_TOLERANCE)
        relative_unit = EPSILON / PERFECT_FIT_TOLERANCE if self.model.intercept else 0.25
        rounding_unit = last_row["y"][0] * relative_unit
        leverage = self.compute_variance_factor(
            self.center_regressors(last_row), self.model.intercept
        )
        if "w" in last_row:  # A last observation without weight counts as one of the mean weight.
            weight, mean_weight = (
                sum_values(last_row["w"]),
                self.totals[WEIGHT] / self._window_weight,
            )
            leverage = leverage * xp.where(weight > 0, weight, mean_weight)
        is_perfect = (
            (residual * residual < squares * self.inverse_weight + rounding_unit * rounding_unit)
            & (residual_ss < PERFECT_FIT_TOLERANCE * squares)
            & (leverage < MAX_LEVERAGE)
        )
        resolved_ss = xp.where(residual_ss < MIN_RESOLVED_FRACTION * squares, nan, residual_ss)
        return xp.where(is_perfect, 0, resolved_ss)

    def compute_variance_factor(self, slope_factors: list[Value], includes_mean: bool) -> Value:
        """Return vᵀF⁻¹v, for the combination v that `compute_stderr` describes."""
        basis_factors = [sum_products(row.inverse_row, slope_factors) for row in self.ldl_rows]
        variance = sum_scaled_squares(basis_factors, [row.inverse_pivot for row in self.ldl_rows])
        return variance + (self.inverse_weight if includes_mean else 0)

    @cached_property
    def _squared_weight_sums(self) -> SquaredWeightSums:
        shifts = self.center_regressors(self.references)
        raw = [self.totals[SQUARED_WEIGHT + a] for a in self.regressors]
        pairs = zip(raw, shifts, strict=True)
        linear = [total + self.totals[SQUARED_WEIGHT] * shift for total, shift in pairs]
        quadratic = [
            [
                self.totals[multiply_terms(SQUARED_WEIGHT, a, b)]
                + shifts[i] * linear[j]
                + raw[i] * shifts[j]
                for j, b in enumerate(self.regressors)
            ]
            for i, a in enumerate(self.regressors)
        ]
        return SquaredWeightSums(linear, quadratic)

    def compute_stderr(self, slope_factors: list[Value], includes_mean: bool = False) -> Value:
        """Return the standard error of Σ factor × slope, plus y's mean if `includes_mean`."""
        xp = self.xp
        if not self.model.has_window_weights:
            return self.residual_std * xp.sqrt(
                self.compute_variance_factor(slope_factors, includes_mean)
            )
        mean_factor = self.inverse_weight if includes_mean else 0
        solved, sums = self.solve_gram(slope_factors), self._squared_weight_sums
        variance = sum_products(solved, [sum_products(row, solved) for row in sums.quadratic])
        variance = variance + mean_factor * (
            mean_factor * self.totals[SQUARED_WEIGHT] + 2 * sum_products(solved, sums.linear)
        )
        return self.residual_std * xp.sqrt(variance)

    @cached_property
    def _residual_dof(self) -> Value:
        """The number of observations with a nonzero weight, less the number of parameters."""
        count = self.totals[NONZERO_WEIGHT_COUNT] if self.model.has_window_weights else self.nobs
        return count - self.model.parameter_count

    @cached_property
    def _residual_weight(self) -> Value:
        """Σk - tr(F⁻¹K), which is the expectation of Σwe² for unit noise. NaN if it is 0."""
        xp, totals = self.xp, self.totals
        if not self.model.has_window_weights:
            return xp.where(self._residual_dof > 0, self._residual_dof, nan)
        rows, total = self._squared_weight_sums.quadratic, self._window_weight
        weight = total - sum_values([self.solve_gram(r)[i] for i, r in enumerate(rows)])
        if self.model.intercept:
            weight = weight - totals[SQUARED_WEIGHT] * self.inverse_weight
        is_positive = (self._residual_dof > 0) & (weight > COLLINEARITY_TOLERANCE * total)
        return xp.where(is_positive, weight, nan)

    @cached_property
    def residual_std(self) -> Value:
        """The square root of σ², the unbiased estimate of one observation's variance."""
        residual_ss, weight = self.unmasked_residual_ss, self._residual_weight
        residual_ss = self._mask_cancellation(residual_ss)
        underflows = do_squares_underflow(self.xp, self.model, self.sums)
        residual_ss = self.mask_underflow(residual_ss, underflows)
        return self.xp.sqrt(residual_ss * (1 / weight))

    @property
    def _effective_count(self) -> Value:
        """The number of terms m of the geometric series with this Σk and Σk², or slightly more.

        Observations of negligible weight do not raise it. With a largest weight of 1, the ratio
        is λ = (Σk + r - 2) / (Σk - r), where r = Σk² / Σk, and λᵐ = r (1 + λ) - 1.

        Weights that decay with irregular times are not geometric, so they get Kish's (Σk)² / Σk².
        """
        xp, total = self.xp, self._window_weight
        mean_weight = self._squared_window_weight * (1 / total)
        if self.model.timestamp_dtype:
            return total / mean_weight
        if self.model.has_decay and self.model.window != "expanding":
            scale = 1 / self.totals[MAX_WEIGHT]
            total, mean_weight = total * scale, mean_weight * scale
        ratio = (total + mean_weight - 2) / (total - mean_weight)
        power = mean_weight * (1 + ratio) - 1
        power = xp.where(power < 0, -power, power)  # Irregular weights can make it negative.
        return total * _approximate_log_mean(xp, ratio) / _approximate_log_mean(xp, power)

    @property
    def dof(self) -> Value:
        """The degrees of freedom of Student's t."""
        if not self.model.has_window_weights:
            return self._residual_weight
        xp = self.xp
        dof = DOF_FACTOR * self._residual_weight * self._window_weight / self._squared_window_weight
        limit = self._effective_count - self.model.parameter_count
        dof = xp.where(limit < dof, limit, dof)
        dof = xp.where(dof < 1, 1, dof)  # No fit has less than one residual.
        return xp.where(self._residual_dof < dof, self._residual_dof, dof)
