"""The reference for regressions: the textbook matrix formulas, in exact arithmetic."""

from fractions import Fraction
from math import inf, nan, sqrt
from operator import mul
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit
from scipy.stats import t as student

import gpureg
from tests.support.exact import cache_by_value, to_common_denominator

PER_REGRESSOR_STATS = ("slope", "corr", "stderr", "tstat", "pvalue", "ci_low", "ci_high")
INTERCEPT_STATS = ("intercept_stderr", "intercept_tstat")
ALL_STATS = (
    *PER_REGRESSOR_STATS,
    *("intercept", "fitted", "resid", "r2", "resid_std", "nobs"),
    *INTERCEPT_STATS,
)
MAX_CONDITIONING = 1e8  # A design with a larger one may or may not count as collinear.
MAX_IMBALANCE = 9e10  # If Σw is more than this times the residual weight, errors may be NaN.


class ExactWindow(NamedTuple):
    """The complete observations of a window, as exact numbers."""

    y: np.ndarray
    weights: np.ndarray
    design: np.ndarray
    last_row: list  # y, the weight and the design row at the last position; None where missing.

    @property
    def window_weights(self):
        """The factors of `weights` that are not inverse variances."""
        return self.weights


class SampleWeightedWindow(ExactWindow):
    """A window whose `weights` are its `window_weights` times the observations' own."""

    window_weights = None


def apply_sample_weights(window, sample_weights):
    """Return `window` with the positive `sample_weights` of its observations."""
    weighted = SampleWeightedWindow(*window._replace(weights=window.weights * sample_weights))
    weighted.window_weights = window.weights
    return weighted


def list_stats(regressor_count, fit_intercept=True):
    """Return all statistics that a call allows. Each set is a kernel, so most tests use this."""
    stats = [name for name in ALL_STATS if fit_intercept or name not in INTERCEPT_STATS]
    return stats if regressor_count else [*stats, "forecast"]


def to_fractions(values):
    """Return `values` as exact numbers, with None for those that are missing."""
    return [Fraction(v) if np.isfinite(v) else None for v in np.asarray(values).tolist()]


def invert_matrix(matrix):
    """Invert the Gram `matrix` by Gauss-Jordan elimination. Return None if it is singular."""
    size = len(matrix)
    rows = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for i in range(size):
        if rows[i, i] == 0:
            return None
        rows[i] /= Fraction(rows[i, i])
        for j in set(range(size)) - {i}:
            rows[j] -= rows[j, i] * rows[i]
    return rows[:, size:]


def is_unbounded(win):
    return isinstance(win, gpureg.Expanding) or (isinstance(win, gpureg.Decay) and not win.win)


def get_window_weights(win, length):
    """Return the weights of the longest window in a series of `length`, oldest first."""
    if isinstance(win, gpureg.Weights):
        return to_fractions(win.values)
    if isinstance(win, gpureg.Decay):
        return [Fraction(win.lam) ** age for age in reversed(range(win.win or length))]
    return [1] * (length if is_unbounded(win) else win)


def list_windows(length, win, pad, indices=None):
    """Return the positions and the weights of each window, or of those at `indices`."""
    weights = get_window_weights(win, length)
    stops = range(1 if pad or is_unbounded(win) else len(weights), length + 1)
    stops = stops if indices is None else [stops[index] for index in indices]
    return [(range(max(stop - len(weights), 0), stop), weights[-stop:]) for stop in stops]


def iter_exact_windows(
    y,
    xs,
    win,
    degree,
    intercept,
    min_periods,
    pad,
    indices=None,
    sample_weights=None,
    min_nobs=None,
):
    """Yield an `ExactWindow` for each window, or None for one that has no result.

    `min_nobs` defaults to the number of coefficients.
    """
    precisions = [1] * len(y) if sample_weights is None else to_fractions(sample_weights)
    y, xs, is_expanding = to_fractions(y), [to_fractions(x) for x in xs], is_unbounded(win)
    if min_periods is None:
        lam = getattr(win, "lam", 0)
        mean_memory = round((1 + lam) / (1 - lam)) if is_expanding else None
        min_periods = mean_memory or len(get_window_weights(win, 0))
    for times, weights in list_windows(len(y), win, pad, indices):
        powers = [[(t - times[0]) ** p for p in range(1, degree + 1)] for t in times]
        regressors = [[x[t] for x in xs] for t in times] if xs else powers
        rows = [
            [y[t], weight, *[1] * intercept, *values]
            for t, weight, values in zip(times, weights, regressors, strict=True)
        ]
        is_complete = [
            bool(precisions[t]) and None not in row for t, row in zip(times, rows, strict=True)
        ]
        complete = np.array(rows, object)[is_complete]
        min_count = max(min_periods, len(rows[0]) - 2 if min_nobs is None else min_nobs)
        if len(complete) < min_count or (is_expanding and not is_complete[-1]):
            yield None
        else:
            window = ExactWindow(complete[:, 0], complete[:, 1], complete[:, 2:], rows[-1])
            yield apply_sample_weights(
                window, np.array(precisions[times.start : times.stop], object)[is_complete]
            )


def compute_cross_products(weights, *columns):
    """Return the matrix of Σ weight × a × b, for each pair of `columns` a and b."""
    weights, weight_denominator = to_common_denominator(weights)
    columns = [to_common_denominator(column) for column in columns]
    sums = np.empty((len(columns),) * 2, object)
    for i, (a, a_denominator) in enumerate(columns):
        weighted = list(map(mul, weights, a))
        for j, (b, b_denominator) in enumerate(columns[: i + 1]):
            denominator = weight_denominator * a_denominator * b_denominator
            sums[i, j] = sums[j, i] = Fraction(sum(map(mul, weighted, b)), denominator)
    return sums


@cache_by_value
def _fit_polynomials(y, win, degree, *options):
    def solve_window(window):
        sums = compute_cross_products(window.weights, *window.design.T, window.y)
        inverse_gram = invert_matrix(sums[:-1, :-1])
        return None if inverse_gram is None else inverse_gram @ sums[:-1, -1]

    windows = iter_exact_windows(y, (), win, degree, 1, *options)
    fits = (window and solve_window(window) for window in windows)
    return [[nan] * (degree + 1) if fit is None else fit for fit in fits]


def fit_polynomials(y, win, degree, min_periods=None, pad=False, indices=None, sample_weights=None):
    """Return each window's coefficients, lowest power first."""
    return _fit_polynomials(y, win, degree, min_periods, pad, indices, sample_weights)


def _divide_floats(numerator, denominator):
    return float(numerator) / denominator if denominator else inf * float(numerator)


def compute_effective_count(weight_sum, squared_weight_sum, max_weight):
    """Return the documented `m*`. The tests of coverage check that this definition is adequate."""
    total, mean = weight_sum / max_weight, squared_weight_sum / weight_sum / max_weight
    ratio = (total + mean - 2) / (total - mean)
    log_means = [
        v**0.125 * (1 + v**0.25) * (1 + v**0.5) for v in (ratio, abs(mean * (1 + ratio) - 1))
    ]
    return total * log_means[0] / log_means[1] if log_means[1] else inf


def compute_statistics(
    y, weights, design, last_row, intercept, is_timed=False, window_weights=None
):
    """Return the statistics that an `ExactWindow` has, and these scales for their errors.

    "conditioning" is the factor by which the design amplifies errors, "cancellation" is the total
    sum of squares over the residual one, and "imbalance" is Σw over the residual weight.
    """
    ones = [1] * len(y)
    sums = compute_cross_products(weights, *design.T, y, ones)
    gram, moments, total_weight = sums[:-2, :-2], sums[:-2, -2], sums[-1, -1]
    results, inverse_gram = {"nobs": len(y)}, invert_matrix(gram)
    if inverse_gram is None:
        return results
    beta = inverse_gram @ moments
    # These are for the regressors and then y. Nothing is rounded, so subtraction loses nothing.
    totals, raw_ss = sums[intercept:-1, -1], sums.diagonal()[intercept:-1]
    means = totals / total_weight
    centered_ss = raw_ss - totals * means
    centered_xy = sums[intercept:-2, -2] - totals[:-1] * means[-1]
    residual_ss = raw_ss[-1] - beta @ moments
    *x_ss, total_ss = centered_ss if intercept else raw_ss
    results |= {
        "slope": beta[intercept:],
        "intercept": beta[0] * intercept,
        "r2": 1 - residual_ss / total_ss if total_ss else nan,
        "corr": [
            _divide_floats(xy, sqrt(xx) * sqrt(centered_ss[-1]))
            for xy, xx in zip(centered_xy, centered_ss[:-1], strict=True)
        ],
        "forecast": beta[0] * intercept + beta[-1] * ((last_row[-1] or 0) + 1),
        "conditioning": max(map(mul, x_ss, inverse_gram.diagonal()[intercept:]), default=1),
        "cancellation": total_ss / residual_ss if residual_ss else inf,
        "slope_scales": [sqrt(total_ss / xx) for xx in x_ss],
        "x_means": means[:-1] * intercept,
        "range": np.ptp(y),
    }
    if None not in last_row[2:]:
        results["fitted"] = beta @ last_row[2:]
        results["resid"] = nan if last_row[0] is None else last_row[0] - results["fitted"]

    # An observation's variance is σ² over its sample weight, which is `weights / window_weights`.
    window_weights = weights if window_weights is None else window_weights
    half_sandwich = inverse_gram @ compute_cross_products(window_weights * weights, *design.T)
    total_weight, squared_weight = Fraction(sum(window_weights)), window_weights @ window_weights
    residual_weight = total_weight - np.trace(half_sandwich)
    if not residual_weight:
        return results
    variance = residual_ss / residual_weight
    stderr = np.array([sqrt(v * variance) for v in (half_sandwich * inverse_gram).sum(axis=1)])
    tstat = np.array([_divide_floats(b, error) for b, error in zip(beta, stderr, strict=True)])
    if is_timed:
        effective_count = total_weight**2 / squared_weight
    else:
        effective_count = compute_effective_count(total_weight, squared_weight, max(window_weights))
    effective_dof = min(
        Fraction(5, 2) * residual_weight * total_weight / squared_weight,
        effective_count - len(beta),
    )
    dof = float(min(int(np.count_nonzero(weights)) - len(beta), max(1, effective_dof)))
    t = stdtrit(dof, 0.975)  # Old SciPy releases give 10 digits, so a Newton step follows.
    margin = (t - (stdtr(dof, t) - 0.975) / student.pdf(t, dof)) * stderr
    # With one degree of freedom, SciPy's area has an error of up to 1e-8 where t is near 0.
    tail = np.arctan2(1, abs(tstat)) / np.pi if dof == 1 else stdtr(dof, -abs(tstat))
    per_coefficient = {"stderr": stderr, "tstat": tstat, "pvalue": 2 * tail}
    per_coefficient |= {"ci_low": beta - margin, "ci_high": beta + margin}
    results |= {name: values[intercept:] for name, values in per_coefficient.items()}
    return results | {
        "resid_std": sqrt(variance),
        "imbalance": total_weight / residual_weight,
        "intercept_stderr": stderr[0],
        "intercept_tstat": tstat[0],
    }


def compute_tolerance(name, expected, exact, last_row, intercept, allows_imbalance=False):
    """Return a few thousand roundings at the scale of statistic `name`, times the conditioning."""
    slope_scales, relative = np.array(exact["slope_scales"]), 1e-12 * float(exact["conditioning"])
    if name in ("intercept", "fitted", "resid", "forecast"):
        point = np.array([0 if name == "intercept" else value or 0 for value in last_row[2:]])
        distances = abs(point[intercept:] - exact["x_means"])
        return relative * float(exact["range"] + distances @ slope_scales)
    if name in ("slope", "r2", "corr", "nobs"):
        return relative * (slope_scales if name == "slope" else 1)
    # The others follow from the residual sum of squares, which is a difference of larger sums.
    relative *= 1 + (exact["cancellation"] / 10 if exact["range"] or not intercept else 0)
    if allows_imbalance:  # The residual weight is such a difference too.
        relative += 1e-14 * float(exact["conditioning"] * exact["imbalance"])
        relative = inf if exact["imbalance"] > MAX_IMBALANCE else relative
    scales = dict.fromkeys(("pvalue", "tstat", "intercept_tstat"), 1)
    scales |= {"ci_low": slope_scales, "ci_high": slope_scales}
    return inf if relative > 0.01 else relative * (scales.get(name, 0) + abs(expected))


@cache_by_value
def _compute_exact_fits(y, xs, win, degree, intercept, *options):
    """Return each window's statistics and its last row."""
    return [
        (
            compute_statistics(*window, intercept, window_weights=window.window_weights),
            window.last_row,
        )
        if window
        else ({}, None)
        for window in iter_exact_windows(y, xs, win, degree, intercept, *options)
    ]


def assert_fits(
    fit, y, win, xs=(), *, fit_intercept=True, min_periods=None, pad=False, degree=1, indices=None,
    allows_imbalance=False, sample_weights=None,
):  # fmt: skip
    """Check `fit`, which maps statistics to one series' results. Return the number of fits.

    With `allows_imbalance`, a few observations may have nearly all weight, as in a decay after many
    missing values. The residuals' statistics then lose digits, and are NaN once few are left.
    """
    intercept = int(fit_intercept)
    windows = _compute_exact_fits(
        y, xs, win, degree, intercept, min_periods, pad, indices, sample_weights
    )
    return assert_matches_exact_fits(fit, windows, intercept, allows_imbalance)


def assert_matches_exact_fits(fit, windows, intercept, allows_imbalance):
    """Like `assert_fits`, given each window's exact statistics and its last row."""
    assert {np.shape(result)[-1] for result in fit.values()} == {len(windows)}
    checked = [
        index
        for index, (exact, _) in enumerate(windows)
        if exact.get("conditioning", 1) <= MAX_CONDITIONING
    ]
    windows = [windows[index] for index in checked]
    is_perfect = [bool(exact.get("range")) and exact["cancellation"] > 1e9 for exact, _ in windows]
    with np.errstate(invalid="ignore"):
        for name, result in fit.items():
            actual = np.array(result)[..., checked]
            expected, tolerance = np.full(actual.shape, nan), np.zeros(actual.shape)
            is_exempt = np.zeros(len(windows), bool)
            for i, (exact, last_row) in enumerate(windows):
                if name in exact:
                    expected[..., i] = value = np.array(exact[name], float)
                    if "slope" in exact:
                        tolerance[..., i] = compute_tolerance(
                            name, value, exact, last_row, intercept, allows_imbalance
                        )
                        is_imbalanced = exact.get("imbalance", 1) > MAX_IMBALANCE
                        is_exempt[i] = is_perfect[i] and name not in ("r2", "corr")
                        is_exempt[i] |= allows_imbalance and is_imbalanced
            tolerance += np.spacing(abs(expected).astype(actual.dtype))
            # An exempt result is 0 or a rounding error.
            actual = np.where(is_exempt & ~np.isfinite(tolerance), expected, actual)
            is_close = (abs(actual - expected) <= tolerance) | (actual == expected)
            is_wrong = ~(is_close | (np.isnan(actual) & np.isnan(expected)))
            wrong_indices = [checked[index] for index in is_wrong.nonzero()[-1]]
            assert not is_wrong.any(), (name, wrong_indices, actual[is_wrong], expected[is_wrong])
    return sum("slope" in exact for exact, _ in windows)


def assert_regress_is_exact(engine, y, win, xs=(), rows=(0, -1), axis=1, **options):
    """Regress the panel `y`, whose last axis is time, with time moved to `axis`, and check `rows`.

    Return the number of fits that were checked.
    """

    def move_time_axis(array):
        return np.ascontiguousarray(np.moveaxis(array, -1, axis)) if array.ndim == 2 else array

    stats = list_stats(len(xs), options.get("fit_intercept", True))
    x = tuple(map(move_time_axis, xs)) or None
    fit = vars(engine("regress", move_time_axis(y), win, x=x, stats=stats, axis=axis, **options))
    fit_count = 0
    for row in rows:
        results = {name: np.take(result, row, axis=-1 - axis) for name, result in fit.items()}
        row_xs = [np.broadcast_to(x, y.shape)[row] for x in xs]
        fit_count += assert_fits(results, y[row], win, row_xs, **options)
    return fit_count
