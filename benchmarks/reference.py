"""The reference results: direct fits of sampled windows, in long double and without gpureg."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from benchmarks import brute_force
from benchmarks.implementations.interface import OutputRows
from benchmarks.problem import NANOSECONDS_PER_DAY, RESIDUALIZE, Problem, TimeWindow
from gpureg._lib.typing import Array

SAMPLED_WINDOW_COUNT = 2000
SAMPLED_SERIES_COUNT = 250  # For fits of whole series.
# Long windows and many regressors get fewer windows, to stay near this many multiplications.
MAX_PRODUCT_COUNT, MIN_SAMPLE_COUNT = 60_000_000, 5

# For each output of a statistic: the expected values, and the scale that errors are divided by.
type Expectations = list[tuple[Array, Array | float]]


def _compute_range(values: Array, is_present: Array) -> tuple[Array, Array]:
    """Return the minimum observation of each window, and the maximum less the minimum."""
    minimum = values.min(axis=1, where=is_present, initial=np.inf)
    return minimum, values.max(axis=1, where=is_present, initial=-np.inf) - minimum


class WindowFits:
    """Weighted least-squares fits of the windows of `series_indices` that end at `end_indices`."""

    def __init__(self, problem: Problem, series_indices: Array, end_indices: Array) -> None:
        time_indices = end_indices[:, None] + np.arange(1 - problem.window_length, 1)

        def gather_windows(array: Array) -> Array:
            rows = problem.view_as_rows(array)  # It broadcasts along the leading axes of y.
            return np.asarray(rows[series_indices[:, None] % len(rows), time_indices])

        y, *x = (gather_windows(array).astype(np.longdouble) for array in (problem.y, *problem.x))
        self.is_present = np.logical_and.reduce([time_indices >= 0, *map(np.isfinite, (y, *x))])
        self.lags: int | None = problem.workload.options.get("lags")
        self.regressor_count = problem.regressor_count
        weights = problem.window.weights.astype(np.longdouble)
        if problem.weights is not None:
            weights = weights * gather_windows(problem.weights)
        if problem.time is not None and isinstance(problem.win, TimeWindow):
            nanoseconds = gather_windows(problem.time.view(np.int64))
            ages = (nanoseconds[:, -1:] - nanoseconds).astype(np.longdouble)
            self.is_present &= ages < problem.win.max_age
            if problem.win.is_halflife:
                weights = weights * np.exp2(-abs(ages) / problem.win.nanoseconds)
            if problem.regressor_count and not x:  # Slopes on datetimes are per day.
                x = [-ages / (NANOSECONDS_PER_DAY if problem.time.dtype.kind == "M" else 1)]
        if problem.absorb is not None:  # A dummy for each category but the first.
            codes = gather_windows(problem.absorb)
            x += [(codes == code).astype(y.dtype) for code in range(1, problem.category_count)]
        self.weights = self.is_present * weights
        self.nobs: Array = self.is_present.sum(axis=1)
        self.total_weight = self.weights.sum(axis=1)
        is_duration = isinstance(problem.win, TimeWindow) and not problem.win.is_halflife
        is_defined = (problem.window.is_bounded or is_duration) | self.is_present[:, -1]
        self.has_result: Array = (self.nobs >= problem.min_nobs) & is_defined
        y_minimum, y_range = _compute_range(y, self.is_present)
        self.y_scale = np.where(y_range > 0, y_range, abs(y_minimum))

        if x:
            self.x_ranges = [_compute_range(column, self.is_present)[1] for column in x]
        else:
            time = (time_indices - np.maximum(time_indices[:, :1], 0)).astype(np.longdouble)
            time_span = _compute_range(time, self.is_present)[1] + 1
            powers = range(1, problem.regressor_count + 1)
            x = [time**power for power in powers]
            self.x_ranges = [time_span**power for power in powers]
        self.x, self.shifted_y = x, y - y_minimum[:, None]
        self._fit_response(y)

    def _center_values(self, values: Array) -> tuple[Array, Array]:
        """Return the weighted mean of each window, and `values` less that mean."""
        minimum = _compute_range(values, self.is_present)[0]
        shifted = np.where(self.is_present, values - minimum[:, None], 0)
        shifted_mean = (self.weights * shifted).sum(axis=1) / self.total_weight
        return minimum + shifted_mean, shifted - shifted_mean[:, None]

    def _sum_products(self, left: Array, right: Array) -> Array:
        return np.asarray((self.weights * left * right).sum(axis=1))

    def _fit_response(self, y: Array) -> None:
        """Fit `y` on `self.x` by modified Gram-Schmidt, with `y` as the last column.

        `basis[i]` is centred column i plus a combination of the earlier ones. `transform[i][j]`
        is the coefficient of centred `x[j]` in it.
        """
        x = self.x
        means, basis = map(list, zip(*map(self._center_values, (*x, y)), strict=True))
        self.y_mean, self.total_ss = means.pop(), self._sum_products(basis[-1], basis[-1])
        transform = np.eye(len(basis), len(x), dtype=np.longdouble)[:, :, None].repeat(len(y), 2)
        # The diagonal of the inverse Gram matrix, for the slopes and for the intercept.
        self.slope_variance_factors = np.zeros_like(transform[-1])
        self.intercept_variance_factor = 1 / self.total_weight
        self.explained_ss = np.zeros_like(self.total_weight)
        for i in range(len(x)):
            squared_norm = self._sum_products(basis[i], basis[i])
            self.slope_variance_factors += transform[i] ** 2 / squared_norm
            self.intercept_variance_factor += (transform[i] * means).sum(axis=0) ** 2 / squared_norm
            self.explained_ss += self._sum_products(basis[i], basis[-1]) ** 2 / squared_norm
            for j in range(i + 1, len(basis)):
                projection = self._sum_products(basis[i], basis[j]) / squared_norm
                basis[j] -= projection[:, None] * basis[i]
                transform[j] -= projection * transform[i]
        self.basis, self.transform = basis, transform
        self.slopes = -transform[-1]
        self.intercept = self.y_mean - sum(
            slope * mean for slope, mean in zip(self.slopes, means, strict=True)
        )
        self.residuals, self.residual_ss = basis[-1], self._sum_products(basis[-1], basis[-1])
        self.last_residual = np.where(self.is_present[:, -1], self.residuals[:, -1], np.nan)

    def fit_squared_residuals(self) -> "WindowFits":
        """Return the fits of the squared residuals on the same regressors."""
        fits = copy(self)
        fits._fit_response(self.residuals**2)
        return fits

    def compute_hac_variances(self, lags: int) -> Array:
        """Return the Newey-West variance of each slope, with no small-sample correction."""
        # Row j of the pseudo-inverse of the design, which maps y to slope j.
        inverse_rows = sum(
            coefficients[:, :, None] * (column / self._sum_products(column, column)[:, None])
            for coefficients, column in zip(self.transform[:-1], self.basis[:-1], strict=True)
        )
        scores = inverse_rows * self.weights * self.residuals
        variances: Array = (scores**2).sum(axis=-1)
        for lag in range(1, lags + 1):
            autocovariances = (scores[..., lag:] * scores[..., :-lag]).sum(axis=-1)
            variances += 2 * (lags + 1 - lag) * autocovariances / (lags + 1)
        return variances

    def compute_standardized_moment(self, order: int) -> Array:
        """Return the mean of the residuals to the power `order`, in units of their variance."""
        moment = self._sum_products(self.residuals ** (order - 1), self.residuals) / self.nobs
        return np.asarray(moment / (self.residual_ss / self.nobs) ** (order / 2))

    @property
    def residual_dof(self) -> Array:
        """The residual degrees of freedom, or NaN if there are none."""
        dof = self.nobs - 1 - len(self.slopes)
        return np.where(dof > 0, dof, np.nan)

    @property
    def r2(self) -> Array:
        """The fraction of the centred sum of squares of y that is explained."""
        return 1 - self.residual_ss / self.total_ss

    @property
    def residual_variance(self) -> Array:
        """The variance of the residuals, for equal weights."""
        return self.residual_ss / self.residual_dof


def _expect_slopes(fits: WindowFits) -> Expectations:
    pairs = list(zip(fits.slopes, fits.x_ranges, strict=True))[: fits.regressor_count]
    return [(slope, fits.y_scale / x_range) for slope, x_range in pairs]


def _expect_effects(fits: WindowFits) -> Expectations:
    """Return the coefficient of each category's dummy, less their mean over the observations."""
    dummies, slopes = fits.x[fits.regressor_count :], fits.slopes[fits.regressor_count :]
    counts = np.array([(dummy * fits.is_present).sum(axis=1) for dummy in dummies])
    mean = (counts * slopes).sum(axis=0) / fits.nobs
    return [(slope - mean, fits.y_scale) for slope in (0, *slopes)]


def _expect_covariance(fits: WindowFits) -> Expectations:
    x_variance = (fits.weights * fits.basis[0] ** 2).sum(axis=1) / (fits.nobs - 1)
    return [(fits.slopes[0] * x_variance, fits.y_scale * fits.x_ranges[0])]


def _expect_skewness(fits: WindowFits) -> Expectations:
    n = fits.nobs.astype(np.longdouble)
    skewness = fits.compute_standardized_moment(3) * np.sqrt(n * (n - 1)) / (n - 2)
    return [(skewness, np.maximum(abs(skewness), 1))]


def _expect_kurtosis(fits: WindowFits) -> Expectations:
    n, excess = fits.nobs, fits.compute_standardized_moment(4) - 3
    kurtosis = ((n + 1) * excess + 6) * (n - 1) / ((n - 2) * (n - 3))
    return [(kurtosis, np.maximum(abs(kurtosis), 1))]


def _expect_tstats(fits: WindowFits) -> Expectations:
    tstats = fits.slopes / np.sqrt(fits.residual_variance * fits.slope_variance_factors)
    return [(tstat, np.maximum(abs(tstat), 1)) for tstat in tstats]


def _expect_stderrs(fits: WindowFits) -> Expectations:
    """Return the standard error of the intercept, and then that of each slope."""
    factors = [fits.intercept_variance_factor, *fits.slope_variance_factors]
    return [(stderr, stderr) for stderr in np.sqrt(fits.residual_variance * factors)]


def _expect_slope_stderrs(fits: WindowFits) -> Expectations:
    if fits.lags is None:
        return _expect_stderrs(fits)[1 : 1 + fits.regressor_count]
    return [(stderr, stderr) for stderr in np.sqrt(fits.compute_hac_variances(fits.lags))]


def _expect_intervals(fits: WindowFits) -> Expectations:
    from scipy import stats

    critical_value = stats.t.ppf(0.975, fits.residual_dof)
    coefficients = fits.intercept, *fits.slopes
    half_widths = [critical_value * stderr for stderr, _ in _expect_stderrs(fits)]
    return [
        (coefficient + sign * half_width, np.maximum(abs(coefficient), half_width))
        for coefficient, half_width in zip(coefficients, half_widths, strict=True)
        for sign in (-1, 1)
    ]


def _expect_breusch_pagan(fits: WindowFits) -> Expectations:
    """Return Koenker's n R² and the F statistic, each followed by its p-value."""
    from scipy import stats

    auxiliary, regressor_count = fits.fit_squared_residuals(), len(fits.slopes)
    explained_ss = np.where(fits.residual_dof > 0, auxiliary.explained_ss, np.nan)
    lm_statistic = (fits.nobs * explained_ss / auxiliary.total_ss).astype(float)
    f_statistic = (explained_ss / regressor_count / auxiliary.residual_variance).astype(float)
    return [
        (lm_statistic, np.maximum(lm_statistic, 1)),
        (stats.chi2.sf(lm_statistic, regressor_count), 1),
        (f_statistic, np.maximum(f_statistic, 1)),
        (stats.f.sf(f_statistic, regressor_count, fits.residual_dof), 1),
    ]


STATISTICS: dict[str, Callable[[WindowFits], Expectations]] = {
    "mean": lambda fits: [(fits.y_mean, fits.y_scale)],
    "std": lambda fits: [(np.sqrt(fits.residual_variance), fits.y_scale)],
    "sum": lambda fits: [(fits.y_mean * fits.nobs, abs(fits.y_mean) * fits.nobs + fits.y_scale)],
    "var": lambda fits: [(fits.residual_variance, fits.y_scale**2)],
    "zscore": lambda fits: [(fits.last_residual / np.sqrt(fits.residual_variance), 1)],
    "skew": _expect_skewness,
    "kurt": _expect_kurtosis,
    "cov": _expect_covariance,
    "corr": lambda fits: [
        (np.sign(fits.slopes[0]) * np.sqrt(fits.explained_ss / fits.total_ss), 1)
    ],
    "slope": _expect_slopes,
    "effects": _expect_effects,
    "intercept": lambda fits: [(fits.intercept, fits.y_scale)],
    "coefficients": lambda fits: [(fits.intercept, fits.y_scale), *_expect_slopes(fits)],
    "resid": lambda fits: [(fits.last_residual, fits.y_scale)],
    "r2": lambda fits: [(fits.r2, 1)],
    "tstat": _expect_tstats,
    "stderr": _expect_slope_stderrs,
    "intercept_stderr": lambda fits: _expect_stderrs(fits)[:1],
    "conf_int": _expect_intervals,
    "breusch_pagan": _expect_breusch_pagan,
}


class OutputCheck(NamedTuple):
    """The check of one output, at the windows that `indices` selects from it."""

    indices: tuple[Array, ...]
    has_result: Array
    compute_absolute_errors: Callable[[Array], Array]
    error_scale: Array | float


def _compute_excess_distance(expected: Array, actual: Array) -> Array:
    """Return the distance between the arrays, less the rounding of `actual`."""
    return np.asarray(np.maximum(abs(actual - expected) - np.spacing(abs(actual)) / 2, 0))


def _count_samples(problem: Problem) -> int:
    """Return the number of windows to check, for a `problem` with a single `win`."""
    max_count = SAMPLED_SERIES_COUNT if problem.win is None else SAMPLED_WINDOW_COUNT
    if method := problem.workload.method:
        max_count = min(max_count, brute_force.CHECKS_BY_METHOD[method].max_window_count)
    column_count = problem.regressor_count + problem.category_count + 2
    column_count += 3 * (problem.time is not None)  # The ages and their weights.
    affordable_count = MAX_PRODUCT_COUNT // (problem.window_length * column_count**2)
    return problem.sample_count or min(max_count, max(affordable_count, MIN_SAMPLE_COUNT))


def _iterate_checks(
    problem: Problem, series_count: int, min_end_index: int
) -> Iterator[OutputCheck]:
    """Yield a check for each of `problem.outputs`, in the first `series_count` series."""
    length, method = problem.series_length, problem.workload.method
    robust_check = brute_force.CHECKS_BY_METHOD[method] if method else None
    for subproblem in problem.subproblems:
        first_index = max(subproblem.first_result_index, min_end_index)
        window_count = series_count * (length - first_index)
        flat_indices = np.random.default_rng(0).choice(
            window_count, min(window_count, _count_samples(subproblem)), replace=False
        )
        series_indices = flat_indices % series_count
        end_indices = first_index + flat_indices // series_count
        fits = WindowFits(subproblem, series_indices, end_indices)
        indices = series_indices, end_indices - length  # From the end, so padding does not matter.
        if robust_check:
            compute = partial(robust_check.compute_errors, fits.shifted_y)
            yield OutputCheck(indices, fits.has_result, compute, fits.y_scale)
            continue
        if problem.workload == RESIDUALIZE:  # Every residual of each sampled series.
            compute = partial(_compute_excess_distance, fits.residuals)
            yield OutputCheck((series_indices,), fits.is_present, compute, fits.y_scale[:, None])
            continue
        for stat in problem.workload.stats:
            for expected, scale in STATISTICS[stat](fits):
                compute = partial(_compute_excess_distance, expected)
                yield OutputCheck(indices, fits.has_result & np.isfinite(expected), compute, scale)


def compute_errors(problem: Problem, rows: OutputRows, min_end_index: int = 0) -> list[Array]:
    """Return, for each output in `rows`, the errors of sampled windows from `min_end_index` on.

    An error is relative to the range of y in the window; a slope's error is first multiplied by
    the range of its regressor. The error of r2 or a p-value is absolute. That of a standard
    error, an interval or a test statistic above 1 is relative to its value. One rounding is free.
    A variance's or a covariance's error is relative to the product of two ranges, and a sum's to
    its value. That of a correlation, a z-score, and a skewness or kurtosis below 1 is absolute.
    A result that is finite where it should be missing, or the reverse, has the error inf.
    """
    outputs = iter([rows] if isinstance(rows, np.ndarray) else rows)
    first_output = next(outputs)
    checks = _iterate_checks(problem, len(first_output), min_end_index)
    output_errors = []
    with np.errstate(all="ignore"):
        for output, check in zip(chain([first_output], outputs), checks, strict=True):
            actual = output[check.indices]
            errors = check.compute_absolute_errors(actual)
            errors = np.where(check.has_result & (errors > 0), errors / check.error_scale, 0)
            errors = np.where(check.has_result == np.isfinite(actual), errors, np.inf)
            output_errors.append(errors.astype(float).ravel())
    return output_errors
