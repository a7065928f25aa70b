"""The moments of a window. All are about the weighted means, whatever the model's intercept.

An observation's weight w is the product of its window weight and its sample weight. A correction
for the sample size uses the effective size (Σw)² / Σw², which is n if the weights are equal.
"""

from math import nan

from gpureg._math.fit import Fit
from gpureg._math.sums import WEIGHT, WEIGHT_PAIRS, Y
from gpureg._math.tolerances import MIN_SQUARES
from gpureg._math.underflow import do_squares_underflow
from gpureg._math.values import Value, add_offset, mask_infinite, sum_values

# The correction of the moment of order k divides by 1 - (k - 1) / size. Below this, that divisor
# has lost most of its digits.
MIN_CORRECTION_DIVISOR = 1e-9


def compute_mean(fit: Fit) -> Value:
    """Return Σwy / Σw."""
    return add_offset(fit.references["y"], fit.totals[Y] / fit.totals[WEIGHT])


def compute_sum(fit: Fit) -> Value:
    """Return Σwy."""
    weight = fit.totals[WEIGHT]
    reference_sums = [part * weight for part in fit.references["y"]]
    return add_offset(reference_sums, fit.totals[Y]) * fit.window.weight_scale


def _compute_inverse_divisor(fit: Fit) -> Value:
    """Return 1 / (Σw - Σw² / Σw), or NaN if fewer than two observations have weight."""
    if not fit.is_weighted:
        return 1 / (fit.totals[WEIGHT] - 1)  # `Statistic.min_nobs` excludes one observation.
    pairs = fit.totals[WEIGHT_PAIRS]
    if fit.model.has_sample_weights:  # Their scale is arbitrary.
        pairs = fit.xp.where(pairs > MIN_SQUARES, mask_infinite(pairs), 0)
    return 1 / fit.xp.where(pairs > 0, 2 * pairs * fit.inverse_weight, nan)


def compute_variance(fit: Fit) -> Value:
    """Return the sample variance of y."""
    return mask_infinite(fit.compute_centered_product(Y, Y)) * _compute_inverse_divisor(fit)


def compute_std(fit: Fit) -> Value:
    """Return the sample standard deviation of y, or NaN if its square underflows."""
    underflows = do_squares_underflow(fit.xp, fit.model._replace(intercept=True), fit.sums)
    return fit.xp.sqrt(fit.xp.where(underflows, nan, compute_variance(fit)))


def compute_zscore(fit: Fit) -> Value:
    """Return the last y less the mean, in standard deviations."""
    xp, is_constant = fit.xp, fit.compute_centered_product(Y, Y) < MIN_SQUARES
    std = xp.sqrt(xp.where(is_constant, nan, compute_variance(fit)))
    return mask_infinite(fit.center_column(fit.last_row, "y") / std)


def compute_covariances(fit: Fit) -> list[Value]:
    """Return the sample covariance of y with each regressor, in `Column.unit` of that regressor."""
    inverse_divisor = _compute_inverse_divisor(fit)
    return [
        mask_infinite(fit.compute_centered_product(term, Y)) * (inverse_divisor * (1 / unit))
        for term, unit in zip(fit.regressors, fit.model.slope_units, strict=True)
    ]


def _compute_central_moment(fit: Fit, order: int) -> Value:
    """Return Σw(y - ȳ)ᵏ / Σw for an `order` k of 3 or 4."""
    mean, variance = fit.compute_mean(Y), _compute_population_variance(fit)
    third = fit.compute_mean(Y * 3) - mean * (3 * variance + mean * mean)
    if order == 3:
        return third
    lower_terms = sum_values([4 * third, mean * (6 * variance + mean * mean)])
    return fit.compute_mean(Y * 4) - mean * lower_terms


def _compute_population_variance(fit: Fit) -> Value:
    return fit.compute_centered_product(Y, Y) * fit.inverse_weight


def _standardize_moment(fit: Fit, order: int) -> Value:
    """Return the central moment over σᵏ, or NaN if either is out of range or y is constant."""
    xp, variance = fit.xp, _compute_population_variance(fit)
    scale = variance * (xp.sqrt(variance) if order == 3 else variance)
    is_resolved = scale > MIN_SQUARES
    if fit.is_weighted:  # The terms of the sum are smaller by their weights.
        is_resolved = is_resolved & (scale * fit.totals[WEIGHT] > MIN_SQUARES)
    return mask_infinite(_compute_central_moment(fit, order) / xp.where(is_resolved, scale, nan))


def _compute_inverse_size(fit: Fit, order: int) -> Value:
    """Return Σw² / (Σw)², or NaN if the effective size is too small for a moment of `order`."""
    if not fit.is_weighted:
        return fit.inverse_weight
    inverse_size = 1 - fit.inverse_weight / _compute_inverse_divisor(fit)
    return fit.xp.where(1 - (order - 1) * inverse_size > MIN_CORRECTION_DIVISOR, inverse_size, nan)


def compute_skewness(fit: Fit) -> Value:
    """Return the adjusted Fisher-Pearson coefficient G₁."""
    inverse_size = _compute_inverse_size(fit, 3)
    return _standardize_moment(fit, 3) * (fit.xp.sqrt(1 - inverse_size) / (1 - 2 * inverse_size))


def compute_kurtosis(fit: Fit) -> Value:
    """Return the bias-corrected excess kurtosis G₂."""
    inverse_size = _compute_inverse_size(fit, 4)
    excess = (1 + inverse_size) * _standardize_moment(fit, 4) - 3 * (1 - inverse_size)
    return excess * ((1 - inverse_size) / ((1 - 2 * inverse_size) * (1 - 3 * inverse_size)))
