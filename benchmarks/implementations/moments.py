"""Peers that compute moving means, variances, covariances and higher moments."""

from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.implementations.parallel import map_cache_blocks, map_in_threads
from benchmarks.problem import MEAN, Problem
from gpureg._lib.typing import Array


def _make_polars_variants(problem: Problem) -> list[Variant]:
    """Use one column for each series, or one column for all series end to end."""
    import polars as pl

    rows, time = problem.rows, np.arange(problem.series_length, dtype=float)
    win, min_periods = problem.window_length, problem.min_periods

    def build_slope(name: str) -> pl.Expr:
        observed_time = pl.when(pl.col(name).is_not_null()).then("t")
        covariance = pl.rolling_cov(name, "t", window_size=win, min_samples=min_periods)
        return (covariance / observed_time.rolling_var(win, min_samples=min_periods)).alias(name)

    columns = {f"y{index}": row for index, row in enumerate(rows)}
    wide_frame = pl.DataFrame(columns | {"t": time}).fill_nan(None)
    slopes = [build_slope(name) for name in columns]
    long_frame = pl.DataFrame({"y": rows.ravel(), "t": np.tile(time, len(rows))}).fill_nan(None)
    return [
        Variant(lambda: wide_frame.select(slopes), lambda result: result.to_numpy().T),
        Variant(
            lambda: long_frame.select(build_slope("y")),
            lambda result: result.to_numpy().reshape(rows.shape),
        ),
    ]


def _make_polars_moment_variants(problem: Problem) -> list[Variant]:
    """Compute the skewness or the kurtosis, with one column for each series."""
    import polars as pl

    rows = inputs.select_first_fifth(problem.rows)
    frame = pl.DataFrame({f"y{index}": row for index, row in enumerate(rows)}).fill_nan(None)
    methods = {"skew": pl.all().rolling_skew, "kurt": pl.all().rolling_kurtosis}
    moments = methods[problem.workload.function](problem.window_length, bias=False)
    run, work_ratio = partial(frame.select, moments), len(rows) / len(problem.rows)
    return [Variant(run, lambda result: result.to_numpy().T, work_ratio)]


def _make_pandas_variants(problem: Problem) -> list[Variant]:
    import pandas as pd

    y, win = pd.DataFrame(problem.rows.T), problem.window_length

    def compute_statistic() -> object:
        y_windows = y.rolling(win, min_periods=problem.min_periods)
        if problem.workload == MEAN:
            return y_windows.mean()
        time = (y * 0).add(np.arange(len(y)), axis=0)
        return y_windows.cov(time) / time.rolling(win, min_periods=problem.min_periods).var()

    return [Variant(compute_statistic, lambda result: result.to_numpy().T)]


def divide_in_place(covariance: Array, variance: Array) -> Array:
    """Divide `covariance` by `variance`, which has one row in all or one for each series."""
    if len(variance) == 1:
        inverse_variance = 1 / variance
        map_in_threads(lambda chunk: np.multiply(chunk, inverse_variance, out=chunk), covariance)
    else:
        map_in_threads(np.divide, covariance, variance, covariance)
    return covariance


def _standardize_values(values: Array, means: Array, stds: Array) -> Array:
    """Return the z-scores of `values`, in the memory of `means`."""
    np.subtract(values, means, out=means)
    means /= stds
    return means


def _make_numbagg_variants(problem: Problem) -> list[Variant]:
    import numbagg

    options = {"window": problem.window_length, "min_count": problem.min_nobs}
    if problem.workload.function == "zscore":
        rows = problem.rows

        def compute_zscores() -> Array:
            means, stds = numbagg.move_mean(rows, **options), numbagg.move_std(rows, **options)
            map_cache_blocks(_standardize_values, rows, means, stds)
            return np.asarray(means)

        return [Variant(compute_zscores, np.asarray)]
    if problem.workload.function != "slope":
        function = getattr(numbagg, f"move_{problem.workload.function}")
        run = partial(function, problem.y, *problem.x, axis=problem.axis, **options)
        return [Variant(run, problem.view_as_rows)]

    y, time = problem.rows, np.arange(problem.series_length, dtype=float)
    x = problem.view_as_rows(problem.x[0] if problem.x else time)
    # Unless windows may be incomplete, a shared x has one variance for all series.
    if problem.min_nobs < problem.window_length and np.isnan(y).any():
        x = np.where(np.isnan(y), np.nan, x)

    def compute_slopes() -> Array:
        return divide_in_place(numbagg.move_cov(y, x, **options), numbagg.move_var(x, **options))

    return [Variant(compute_slopes, np.asarray)]


def _make_bottleneck_variants(problem: Problem) -> list[Variant]:
    import bottleneck

    def compute_zscores(y: Array, **options: int) -> Array:
        stds = bottleneck.move_std(y, ddof=1, **options)
        return _standardize_values(y, bottleneck.move_mean(y, **options), stds)

    functions = {
        "mean": bottleneck.move_mean,
        "sum": bottleneck.move_sum,
        "std": partial(bottleneck.move_std, ddof=1),
        "var": partial(bottleneck.move_var, ddof=1),
        "zscore": compute_zscores,
    }
    function = partial(
        functions[problem.workload.function],
        window=problem.window_length,
        min_count=problem.min_nobs,
    )
    # A z-score has a temporary array, which is faster if it stays in the cache.
    map_chunks = map_cache_blocks if problem.workload.function == "zscore" else map_in_threads
    return [
        Variant(partial(function, problem.y, axis=problem.axis), problem.view_as_rows),
        Variant(partial(map_chunks, function, problem.rows), np.concatenate),
    ]


def _make_cumsum_variants(problem: Problem) -> list[Variant]:
    """Compute the slope on time in an `Expanding` window."""
    time = np.arange(problem.series_length, dtype=float)
    inverse_sxx: Array = np.r_[np.nan, 12 / (time * (time + 1) * (time + 2))[1:]]

    def compute_slopes(rows: Array) -> Array:
        sxy: Array = (rows * time).cumsum(axis=1) - rows.cumsum(axis=1) * (time / 2)
        sxy *= inverse_sxx
        return sxy

    return [Variant(partial(map_cache_blocks, compute_slopes, problem.rows), np.concatenate)]


POLARS = Implementation("polars cov/var", _make_polars_variants)
POLARS_MOMENTS = Implementation("polars", _make_polars_moment_variants)
PANDAS = Implementation("pandas", _make_pandas_variants)
NUMBAGG = Implementation("numbagg", _make_numbagg_variants)
BOTTLENECK = Implementation("bottleneck", _make_bottleneck_variants)
CUMSUM = Implementation("NumPy cumsum", _make_cumsum_variants)
