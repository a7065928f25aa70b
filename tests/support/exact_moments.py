"""The reference for moments: their textbook definitions, in exact arithmetic."""

from fractions import Fraction
from math import inf, nan, sqrt
from operator import mul

import numpy as np

from tests.support.exact import ERROR_BOUNDS, cache_by_value, to_common_denominator
from tests.support.exact_fits import iter_exact_windows

UNIVARIATE_STATS = ("mean", "sum", "var", "std", "zscore", "skew", "kurt")
MOMENT_STATS = (*UNIVARIATE_STATS, "cov")
RELATIVE_BOUND = 1e-12  # Documented for windows of up to 100 observations.


def _center_exactly(values, weights):
    """Return the weighted mean, and integers that are the deviations times a third result."""
    values, denominator = to_common_denominator(values)
    weighted_sum, total = sum(map(mul, weights, values)), sum(weights)
    deviations = [value * total - weighted_sum for value in values]
    return Fraction(weighted_sum, total * denominator), deviations, total * denominator


def compute_moments(window, dtype="f8"):
    """Return each moment that an `ExactWindow` has, as its value and the bound of its error.

    The window's design has no constant. `dtype` is that of the results.
    """
    weights, weight_denominator = to_common_denominator(window.weights)
    if not (total := sum(weights)):
        return {"sum": (0, 0)}
    mean, deviations, scale = _center_exactly(window.y, weights)
    m2, m3, m4 = (
        Fraction(sum(w * d**k for w, d in zip(weights, deviations, strict=True)), total * scale**k)
        for k in (2, 3, 4)
    )
    size = Fraction(total**2, sum(map(mul, weights, weights)))
    total_weight = Fraction(total, weight_denominator)
    mean_bound = ERROR_BOUNDS[np.dtype(dtype)] * np.ptp(window.y)
    relative = RELATIVE_BOUND * max(1, len(weights) / 100)
    moments = {
        "mean": (mean, mean_bound),
        "sum": (mean * total_weight, (mean_bound + 1e-13 * abs(mean)) * total_weight),
    }
    if size == 1:
        return moments
    correction = size / (size - 1)
    variance, std = m2 * correction, sqrt(m2 * correction)
    moments |= {"var": (variance, relative * variance), "std": (std, relative * std)}
    covariances, bounds = [], []
    for x in window.design.T:
        _, x_deviations, x_scale = _center_exactly(x, weights)
        weighted = list(map(mul, weights, x_deviations))
        covariance = Fraction(sum(map(mul, weighted, deviations)), total * scale * x_scale)
        x_variance = Fraction(sum(map(mul, weighted, x_deviations)), total * x_scale**2)
        covariances.append(covariance * correction)
        bounds.append(relative * std * sqrt(x_variance * correction))
    moments["cov"] = (covariances, bounds)
    if not m2:
        return moments
    if window.last_row[0] is not None:
        zscore = float(window.last_row[0] - mean) / std
        moments["zscore"] = (zscore, relative * (1 + abs(zscore)))
    kurtosis = float(m4 / m2**2)
    # The corrections have a pole at a size of 2 or 3. Close to it, a result may be NaN.
    if len(weights) > 2 and size > 2:
        factor, amplification = sqrt(size * (size - 1)) / float(size - 2), float(size / (size - 2))
        bound = 10 * relative * factor * sqrt(kurtosis) * amplification
        moments["skew"] = (
            factor * float(m3 / m2) / sqrt(m2),
            bound if amplification < 1e8 else inf,
        )
    if len(weights) > 3 and size > 3:
        factor, amplification = (size - 1) / ((size - 2) * (size - 3)), float(size / (size - 3))
        bound = 10 * relative * factor * (size + 1) * kurtosis * amplification
        excess = factor * ((size + 1) * m4 / m2**2 - 3 * (size - 1))
        moments["kurt"] = (excess, bound if amplification < 1e8 else inf)
    return moments


@cache_by_value
def _compute_all_moments(y, xs, win, dtype, min_periods, *options):
    """Return the moments of each window. Only "cov" depends on `xs`, or on time without them."""

    def compute_windows(xs, degree):
        windows = iter_exact_windows(y, xs, win, degree, 0, min_periods, *options, min_nobs=0)
        return [compute_moments(window, dtype) if window else {} for window in windows]

    pairs = zip(compute_windows((), 0), compute_windows(xs, 1), strict=True)
    return [alone | {"cov": paired.get("cov", (nan, 0))} for alone, paired in pairs]


def assert_moments(
    results, y, win, xs=(), *, min_periods=None, pad=False, indices=None, sample_weights=None
):
    """Check `results`, which maps moments to one series' values. Return how many are not NaN."""
    dtype = np.array(next(iter(results.values()))).dtype
    exact = _compute_all_moments(y, xs, win, dtype, min_periods, pad, indices, sample_weights)
    return assert_matches_exact_moments(results, exact)


def assert_matches_exact_moments(results, windows):
    """Like `assert_moments`, given the result of `compute_moments` for each window."""
    value_count = 0
    for name, result in results.items():
        result = np.array(result)
        assert result.shape[-1] == len(windows)
        for index, moments in enumerate(windows):
            actual = result[..., index]
            expected, bound = (np.array(item, float) for item in moments.get(name, (nan, 0)))
            tolerance = bound + np.spacing(abs(expected).astype(result.dtype))
            is_close = (abs(actual - expected) <= tolerance) | (
                np.isnan(actual) & np.isnan(expected)
            )
            assert (is_close | (bound == inf)).all(), (name, index, actual, expected, tolerance)
            value_count += np.count_nonzero(~np.isnan(expected))
    return value_count
