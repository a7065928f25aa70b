"""Random calls of `ols`, on arrays of any layout and on long tables, against exact arithmetic."""

from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal, localcontext
from fractions import Fraction
from math import floor

import numpy as np

import gpureg
from tests.fuzz.limits import draw_constants, override_limits
from tests.fuzz.random_arrays import (
    SEEDS_PER_KERNEL,
    choose_one,
    copy_to_random_layout,
    draw_values,
)
from tests.support.exact_fits import (
    MAX_CONDITIONING,
    compute_cross_products,
    invert_matrix,
    to_fractions,
)

COVARIANCES = ("classic", "classic", "HC0", "HC1", "HC2", "HC3", "HAC", "HAC")
RELATIVE_ERROR = 1e-12  # Of a statistic's natural scale, times the design's condition number.
MIN_LEVERAGE_COMPLEMENT = 1e-6  # Below this, HC2 and HC3 may be NaN.
COLLINEAR_ULPS = 8
PER_OBSERVATION_STATS = ("fitted", "resid")

to_decimal = np.vectorize(lambda f: Decimal(f.numerator) / f.denominator, otypes=[object])


@dataclass
class Case:
    """`y` has shape (series, observations), and `xs` and `weights` broadcast to it.

    A `redundant_column` is passed after `xs`: "zeros", or a "multiple" of the last regressor.
    """

    fit_intercept: bool
    cov: str
    lags: int | None
    is_long_table: bool
    redundant_column: str | None
    y: np.ndarray = field(repr=False)
    xs: list = field(repr=False)
    weights: np.ndarray | None = field(repr=False)


def draw_case(seed):
    rng = np.random.default_rng([seed // SEEDS_PER_KERNEL, 4])  # These select the kernel.
    regressor_count, is_weighted = choose_one(rng, 0, 1, 1, 1, 2, 3, 4), rng.random() < 0.4
    fit_intercept = not regressor_count or rng.random() < 0.8
    dtype = choose_one(rng, *["f8"] * 5, "f4", ">f8", "i4", "i8")
    redundant_column = choose_one(rng, None, None, "zeros", "multiple" if regressor_count else None)

    rng = np.random.default_rng([seed, 5])
    length = int(rng.integers(regressor_count + 2, choose_one(rng, 9, 40, 300)))
    shape, is_well_scaled = (choose_one(rng, 1, 2, 3, 9, 17, 40), length), rng.random() < 0.4
    y = draw_values(rng, shape, dtype, is_well_scaled)
    shapes = [choose_one(rng, shape, (1, length)) for _ in range(regressor_count + 1)]
    xs = [draw_values(rng, x_shape, "f8", is_well_scaled) for x_shape in shapes[1:]]
    weights = None
    if is_weighted:
        weights = rng.lognormal(size=shapes[0]) * 2.0 ** rng.integers(-30, 30)
        weights[rng.random(shapes[0]) < choose_one(rng, 0, 0.1)] = choose_one(rng, 0, np.nan)
    cov = choose_one(rng, *COVARIANCES)
    lags = choose_one(rng, None, 0, 1, 5) if cov == "HAC" else None
    return Case(fit_intercept, cov, lags, rng.random() < 0.4, redundant_column, y, xs, weights)


def _list_regressors(case):
    if case.redundant_column == "multiple":
        return [*case.xs, -4 * case.xs[-1]]
    return [*case.xs, np.zeros((1, case.y.shape[1]))] if case.redundant_column else case.xs


def _read_statistics(fit, case):
    """Return the statistics, with the coefficients along a first axis and any intercept first."""

    def stack_coefficients(intercept_name, slope_name):
        intercepts = [getattr(fit, intercept_name)] if case.fit_intercept else []
        return np.array([np.ma.getdata(a) for a in (*intercepts, *getattr(fit, slope_name))])

    names = ("nobs", "r2", "resid_std", *PER_OBSERVATION_STATS)
    return {name: np.ma.getdata(getattr(fit, name)) for name in names} | {
        "coefficients": stack_coefficients("intercept", "slope"),
        "stderr": stack_coefficients("intercept_stderr", "stderr"),
    }


def _fit_arrays(rng, case, **options):
    axis = int(rng.integers(2))

    def apply_layout(array):
        return None if array is None else copy_to_random_layout(rng, np.moveaxis(array, 1, axis))

    xs, weights = tuple(map(apply_layout, _list_regressors(case))), apply_layout(case.weights)
    fit = gpureg.ols(apply_layout(case.y), xs, weights=weights, axis=axis, **options)
    results = _read_statistics(fit, case)
    return results | {
        name: np.moveaxis(results[name], axis, 0) for name in PER_OBSERVATION_STATS
    }, True


def _fit_long_table(rng, case, **options):
    """Fit a long table whose rows are in any order. Most missing values of y lack a row."""
    has_row = np.isfinite(case.y) | (rng.random(case.y.shape) < 0.2)
    has_row[:, 0] = True
    cells = np.argwhere(has_row)
    series, times = choose_one(rng, cells, rng.permutation(cells)).T

    def select_rows(array):
        return None if array is None else np.broadcast_to(array, case.y.shape)[series, times]

    keys = {"by": 3 * series - 5, "time": times, "calendar": np.arange(case.y.shape[1])}
    xs, weights = tuple(map(select_rows, _list_regressors(case))), select_rows(case.weights)
    results = _read_statistics(
        gpureg.ols(select_rows(case.y), xs, weights=weights, **keys, **options), case
    )
    for name in PER_OBSERVATION_STATS:
        column = results[name]
        results[name] = np.zeros(case.y.shape[::-1], column.dtype)
        results[name][times, series] = column
    return results, has_row


def _compute_robust_variances(case, times, influences, residuals, leverages):
    """Return the sandwich's diagonal, and the factor on each squared residual.

    Row i of `influences` is what observation i of y contributes to the coefficients.
    """
    count, parameter_count = influences.shape
    factors = np.full(count, Decimal(count) / (count - parameter_count) if case.cov == "HC1" else 1)
    if case.cov in ("HC2", "HC3"):
        factors = 1 / (1 - leverages) ** (1 if case.cov == "HC2" else 2)
    scores = np.zeros((times[-1] + 1, parameter_count), object)  # Missing times stay 0.
    scores[times] = influences * residuals[:, None]
    variances = factors @ scores[times] ** 2
    if case.cov == "HAC":
        lags = floor(4 * (count / 100) ** (2 / 9)) if case.lags is None else case.lags
        for lag in range(1, lags + 1):
            products = (scores[lag:] * scores[:-lag]).sum(axis=0)
            variances = variances + 2 * (1 - Decimal(lag) / (lags + 1)) * products
        factors = factors * (lags + 1)
    return variances, factors


def compute_expected(case, series):
    """Return `{name: (value, tolerance)}` for one series, omitting ill-conditioned statistics."""
    weights = np.ones(case.y.shape[1]) if case.weights is None else case.weights
    y, weights, *xs = (
        np.broadcast_to(a, case.y.shape)[series] for a in (case.y, weights, *case.xs)
    )
    columns = [np.ones(len(y))] * case.fit_intercept + xs
    has_regressors = np.isfinite(columns).all(axis=0)
    times = np.flatnonzero(has_regressors & np.isfinite(y) & (weights > 0))
    expected = {"nobs": (len(times), 0)}
    if not len(times):
        return expected | dict.fromkeys(("coefficients", "stderr", "r2", "resid"), (np.nan, 0))
    if len(times) < len(columns) + bool(case.redundant_column):  # The fit may then be NaN.
        return expected

    exact_weights, values, *design = (
        np.array(to_fractions(a[times])) for a in (weights, y, *columns)
    )
    sums = compute_cross_products(exact_weights, *design, values, [1] * len(times))
    if (inverse_gram := invert_matrix(sums[:-2, :-2])) is None:
        return expected
    coefficients, intercept = inverse_gram @ sums[:-2, -2], int(case.fit_intercept)
    means = sums[:-1, -1] / sums[-1, -1] * intercept
    *x_centered_ss, total_ss = (sums.diagonal()[:-1] - means * sums[:-1, -1])[intercept:]
    condition = float(max([1, *(x_centered_ss * inverse_gram.diagonal()[intercept:])]))
    # A regressor counts as collinear if it differs from the others only by its values' rounding.
    rounding_ss = sums.diagonal()[intercept:-2] * Fraction(COLLINEAR_ULPS, 2**52) ** 2
    if condition > MAX_CONDITIONING or any(rounding_ss * inverse_gram.diagonal()[intercept:] > 1):
        return expected
    relative_error = RELATIVE_ERROR * condition
    residual_ss = sums[-2, -2] - coefficients @ sums[:-2, -2]

    # The error of a fitted value at a point, less the reference value of y.
    slope_errors = relative_error * np.sqrt([float(total_ss / x_ss) for x_ss in x_centered_ss])
    y_range = float(np.ptp(values) if intercept else max(abs(values)))

    def bound_error(points):
        distances = abs(points[..., intercept:] - means[intercept:-1]).astype(float)
        return relative_error * y_range + distances @ slope_errors

    origin_error = [bound_error(np.zeros(len(columns), object))] * intercept
    expected["coefficients"] = coefficients.astype(float), np.r_[origin_error, slope_errors]
    expected["r2"] = float(1 - residual_ss / total_ss) if total_ss else np.nan, relative_error

    points = np.array([to_fractions(column[has_regressors]) for column in columns]).T
    fitted, tolerance = np.full(len(y), np.nan), np.zeros(len(y))
    resid, exact_fitted = fitted.copy(), points @ coefficients
    fitted[has_regressors], tolerance[has_regressors] = exact_fitted, bound_error(points)
    pairs = zip(to_fractions(y[has_regressors]), exact_fitted, strict=True)
    resid[has_regressors] = [np.nan if value is None else value - fit for value, fit in pairs]
    expected |= {"fitted": (fitted, tolerance), "resid": (resid, tolerance)}

    if not (residual_dof := len(times) - len(columns)):
        return expected | dict.fromkeys(("stderr", "resid_std"), (np.nan, 0))
    variance = float(residual_ss / residual_dof)
    variance_error = relative_error * float(total_ss / residual_dof)
    expected["resid_std"] = _take_square_root(variance, variance_error)
    scales = inverse_gram.diagonal().astype(float)
    if case.cov == "classic":
        return expected | {"stderr": _take_square_root(variance * scales, variance_error * scales)}

    with localcontext(prec=200):
        design = to_decimal(np.array(design).T)
        influences = design @ to_decimal(inverse_gram) * to_decimal(exact_weights)[:, None]
        leverages = (influences * design).sum(axis=1)
        if case.cov in ("HC2", "HC3") and max(leverages) > 1 - MIN_LEVERAGE_COMPLEMENT:
            return expected
        residuals = to_decimal(values) - design @ to_decimal(coefficients)
        variances, factors = _compute_robust_variances(
            case, times, influences, residuals, leverages
        )
    residual_errors = tolerance[times]
    magnitudes = abs(residuals.astype(float))
    square_errors = (
        2 * magnitudes + residual_errors
    ) * residual_errors + relative_error * magnitudes**2
    errors = scales * max(factors.astype(float) * exact_weights.astype(float) * square_errors)
    return expected | {"stderr": _take_square_root(abs(variances.astype(float)), errors)}


def _add_redundant_column(case, expected):
    """Append NaN for the redundant column. If it is a multiple, its regressor is NaN too."""
    for name in ("coefficients", "stderr") if case.redundant_column else ():
        if name in expected and np.ndim(expected[name][0]):
            values, tolerances = (np.append(array, np.nan) for array in expected[name])
            if case.redundant_column == "multiple":
                values[-2] = np.nan
            expected[name] = values, tolerances
    return expected


def _take_square_root(variance, error):
    return np.sqrt(variance), np.sqrt(variance + error) - np.sqrt(np.maximum(variance - error, 0))


def check_case(seed, engines):
    """Raise if a statistic is wrong. Return the counts of cases and statistics by engine."""
    case, counts, rng = draw_case(seed), Counter(), np.random.default_rng([seed, 6])
    selected_series = rng.permutation(len(case.y))[:2]
    expected = {
        series: _add_redundant_column(case, compute_expected(case, series))
        for series in selected_series
    }
    constants, thread_count = draw_constants(rng), choose_one(rng, 1, 2, 7)
    options = {"fit_intercept": case.fit_intercept, "cov": case.cov, "lags": case.lags}
    for engine in engines:
        compute_fit = _fit_long_table if case.is_long_table else _fit_arrays
        try:
            with override_limits(constants, thread_count, engine, seed):
                results, has_row = compute_fit(
                    np.random.default_rng(seed), case, engine=engine, **options
                )
            for series, statistics in expected.items():
                rows = np.broadcast_to(has_row, case.y.shape)[series]
                for name, (value, tolerance) in statistics.items():
                    actual = results[name][..., series]
                    tolerance = tolerance + 2 * np.spacing(np.abs(value).astype(actual.dtype))
                    is_correct = abs(actual.astype(float) - value) <= tolerance
                    is_correct |= np.isnan(actual) & np.isnan(value)
                    is_correct = is_correct[rows] if name in PER_OBSERVATION_STATS else is_correct
                    assert is_correct.all(), (name, series, actual, value, tolerance)
                counts[engine, "statistics checked"] += len(statistics)
        except Exception as error:
            error.add_note(f"Seed {seed}, on {engine}: {case}, of shape {case.y.shape}")
            raise
        counts[engine, "cases"] += 1
    return counts
