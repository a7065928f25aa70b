"""Peers of `ols`, which fit each whole series on one regressor."""

from collections.abc import Iterable
from functools import partial, reduce
from operator import iadd

import numpy as np

import gpureg
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.implementations.parallel import CACHE_BLOCK_SIZE, map_in_processes, map_in_threads
from benchmarks.problem import Problem
from gpureg._lib.typing import Array

STATSMODELS_SERIES_PER_CORE = 100


def _add_time_axis(outputs: Iterable[Array]) -> list[Array]:
    """Return each output as (series, 1), since each series is one window."""
    return [output[:, None] for output in outputs]


def _list_chunk_counts(y: Array) -> list[int]:
    """Return the chunk counts to try: 0 for one per core, and two with cache-sized chunks."""
    return sorted({0, y.size // (4 * CACHE_BLOCK_SIZE), y.size // CACHE_BLOCK_SIZE})


def _fit_with_pinv(design: Array, inverse: Array, rows: Array) -> Array:
    """Return the slope, the intercept and the residual sum of squares of each of `rows`."""
    coefficients = rows @ inverse.T
    residuals = coefficients @ design
    residuals -= rows
    return np.vstack([coefficients.T, np.vecdot(residuals, residuals)])


def _make_pinv_variants(problem: Problem) -> list[Variant]:
    """Fit on one shared regressor. The explained sum of squares needs no pass over y."""
    (x,), rows = problem.x, problem.rows

    def compute_statistics(chunk_count: int | None) -> tuple[Array, ...]:
        """With `chunk_count=None`, the only threads are those of BLAS."""
        design = np.stack([x, np.ones_like(x)])
        inverse = np.linalg.pinv(design.T)
        fit_rows = partial(_fit_with_pinv, design, inverse)
        if chunk_count is None:
            slope, intercept, residual_ss = fit_rows(rows)
        else:
            fits = map_in_threads(fit_rows, rows, chunk_count=chunk_count)
            slope, intercept, residual_ss = np.hstack(fits)
        stderrs = np.sqrt(np.outer(np.vecdot(inverse, inverse), residual_ss / (len(x) - 2)))
        explained_ss = slope**2 * (x.var() * len(x))
        return slope, intercept, *stderrs, explained_ss / (explained_ss + residual_ss)

    return [
        Variant(partial(compute_statistics, chunk_count), _add_time_axis)
        for chunk_count in (None, *_list_chunk_counts(problem.y))
    ]


def _zero_missing(values: Array, is_present: Array) -> Array:
    """Multiply the bit patterns. That has no branch, so it beats `where` on a random mask."""
    masked_bits: Array = values.view("i8") * is_present
    return masked_bits.view("f8")


def _sum_rows(x_powers: Array, x_power_sums: Array, has_missing: bool, y: Array) -> Array:
    """Return n, Σx, Σx², Σy, Σxy and Σy² of each row of `y`. `x_powers` holds 1, x and x²."""
    if has_missing:
        is_present = np.isfinite(y)
        y, x_sums = _zero_missing(y, is_present), is_present.astype(float) @ x_powers.T
    else:
        x_sums = np.broadcast_to(x_power_sums, (len(y), 3))
    return np.vstack([x_sums.T, (y @ x_powers[:2].T).T, np.vecdot(y, y)])


def _sum_columns(has_missing: bool, y: Array, x: Array) -> Array:
    """Return n, Σx, Σx², Σy, Σxy and Σy² of each column of `y`, with the same column of `x`."""
    nobs = np.full(y.shape[1], len(y))
    if has_missing:
        is_present = np.isfinite(y)
        y, x = _zero_missing(y, is_present), _zero_missing(x, is_present)
        nobs = is_present.sum(axis=0)
    ones, dot = np.ones(len(y)), partial(np.einsum, "ij,ij->j")
    return np.stack([nobs, ones @ x, dot(x, x), ones @ y, dot(x, y), dot(y, y)])


def _solve_from_sums(sums: Array) -> tuple[Array, ...]:
    """Return the statistics of `OLS`, from the result of `_sum_rows` or `_sum_columns`."""
    nobs, x_sum, xx_sum, y_sum, xy_sum, yy_sum = sums
    sxx = xx_sum - x_sum * x_sum / nobs
    sxy = xy_sum - x_sum * y_sum / nobs
    syy = yy_sum - y_sum * y_sum / nobs
    slope = np.where(nobs > 1, sxy / sxx, np.nan)
    stderr = np.sqrt((syy - slope * sxy) / np.where(nobs > 2, nobs - 2, np.nan) / sxx)
    intercept = (y_sum - slope * x_sum) / nobs
    return slope, intercept, stderr, stderr * np.sqrt(xx_sum / nobs), slope * sxy / syy


def _make_sums_variants(problem: Problem) -> list[Variant]:
    """Use uncentred sums, which cancel far from zero. The test for missing values is not timed."""
    (x,) = problem.x
    y = problem.rows if x.ndim == 1 else problem.y
    has_missing = not np.isfinite(y).all()

    def fit_rows(chunk_count: int) -> tuple[Array, ...]:
        x_powers = np.stack([np.ones_like(x), x, x * x])
        sum_chunk = partial(_sum_rows, x_powers, x_powers.sum(axis=1), has_missing)
        return _solve_from_sums(np.hstack(map_in_threads(sum_chunk, y, chunk_count=chunk_count)))

    def fit_columns(chunk_count: int) -> tuple[Array, ...]:
        sums = map_in_threads(partial(_sum_columns, has_missing), y, x, chunk_count=chunk_count)
        return _solve_from_sums(reduce(iadd, sums))

    fit = fit_columns if problem.axis == 0 and x.ndim > 1 else fit_rows
    return [Variant(partial(fit, count), _add_time_axis) for count in _list_chunk_counts(y)]


def _fit_with_statsmodels(design: Array, rows: Array) -> Array:
    """Return the outputs of `OLS_WITH_TESTS`, with one column for each of `rows`."""
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.diagnostic import het_breuschpagan

    def fit_series(y: Array) -> list[float]:
        is_present = np.isfinite(y)
        y, x = (y, design) if is_present.all() else (y[is_present], design[is_present])
        fit = OLS(y, x, hasconst=True).fit()
        tests = *fit.conf_int().ravel(), *het_breuschpagan(fit.resid, x)
        return [*fit.params[::-1], *fit.bse[::-1], fit.rsquared, *tests]

    return np.transpose([fit_series(y) for y in rows])


def _make_statsmodels_variants(problem: Problem, *, is_parallel: bool) -> list[Variant]:
    rows = problem.rows[: STATSMODELS_SERIES_PER_CORE * gpureg.get_threads()]
    design = np.column_stack([np.ones(problem.series_length), *problem.x])
    fit_rows = partial(_fit_with_statsmodels, design)

    def fit_all_rows() -> Array:
        return np.hstack(map_in_processes(fit_rows, rows)) if is_parallel else fit_rows(rows)

    return [Variant(fit_all_rows, _add_time_axis, len(rows) / len(problem.rows))]


PINV = Implementation("NumPy pinv and residuals", _make_pinv_variants)
SUMS = Implementation("NumPy uncentred sums", _make_sums_variants)
STATSMODELS_PARALLEL = Implementation(
    "statsmodels loop on all cores", partial(_make_statsmodels_variants, is_parallel=True)
)
STATSMODELS_SERIAL = Implementation(
    "statsmodels loop", partial(_make_statsmodels_variants, is_parallel=False)
)
