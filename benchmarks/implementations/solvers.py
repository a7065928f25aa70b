"""Peers that solve a least-squares problem for each window.

They are timed on the first few series, and their times are scaled up.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import Polynomial

import gpureg
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.implementations.parallel import map_in_processes
from benchmarks.problem import Problem
from gpureg._lib.typing import Array

# The approximate number of windows that each peer fits.
POLYNOMIAL_WINDOW_COUNT = 4000
STATSMODELS_WINDOW_COUNT = 10_000
HAC_WINDOWS_PER_CORE = 300
POLARS_OLS_WINDOWS_PER_CORE = 100_000  # For up to `FEW_REGRESSORS`, and fewer for more.
FEW_REGRESSORS = 3


def _count_series(window_count: int, problem: Problem) -> int:
    """Return the number of series that hold about `window_count` windows."""
    return max(1, window_count // problem.series_length)


def _make_polynomial_variants(problem: Problem) -> list[Variant]:
    rows = problem.rows[: _count_series(POLYNOMIAL_WINDOW_COUNT, problem)]
    windows = sliding_window_view(rows, problem.window_length, axis=1)
    time = np.arange(problem.window_length)

    def fit_window(window: Array) -> float:
        if not np.isfinite(window).all():
            return np.nan
        line = Polynomial.fit(time, window, 1)
        return float(line.coef[1] * line.mapparms()[1])

    def fit_all_windows() -> list[list[float]]:
        return [[fit_window(window) for window in series] for series in windows]

    return [Variant(fit_all_windows, np.array, len(rows) / len(problem.rows))]


def _make_statsmodels_variants(problem: Problem) -> list[Variant]:
    from statsmodels.regression.rolling import RollingOLS

    rows = problem.rows[: _count_series(STATSMODELS_WINDOW_COUNT, problem)]
    design = np.column_stack([np.ones(problem.series_length), *problem.x])
    win = problem.window_length
    getters = {
        "slope": lambda fit: fit.params[:, 1:],
        "intercept": lambda fit: fit.params[:, 0],
        "r2": lambda fit: fit.rsquared,
        "tstat": lambda fit: fit.tvalues[:, 1:],
    }

    def fit_series(y: Array) -> Array:
        """Return a (time, outputs) array."""
        fit = RollingOLS(y, design, win, missing="skip").fit()
        return np.column_stack([getters[stat](fit) for stat in problem.workload.stats])

    def split_outputs(results: list[Array]) -> list[Array]:
        return list(np.moveaxis(np.array(results), -1, 0))

    work_ratio = len(rows) / len(problem.rows)
    return [Variant(lambda: [fit_series(y) for y in rows], split_outputs, work_ratio)]


def _fit_hac_windows(design: Array, win: int, lags: int, rows: Array) -> Array:
    """Return the slopes and then their errors in each window of `rows`, along the last axis."""
    from statsmodels.regression.linear_model import OLS

    def fit_window(y: Array, start: int) -> list[float]:
        model = OLS(y[start : start + win], design[start : start + win], hasconst=True)
        fit = model.fit(cov_type="HAC", cov_kwds={"maxlags": lags})
        return [*fit.params[1:], *fit.bse[1:]]

    starts = range(rows.shape[1] - win + 1)
    return np.array([[fit_window(y, start) for start in starts] for y in rows])


def _make_hac_variants(problem: Problem) -> list[Variant]:
    """Fit the last windows of one series in each process."""
    win, lags = problem.window_length, problem.workload.options["lags"]
    days = slice(1 - win - HAC_WINDOWS_PER_CORE, None)
    rows, x = problem.rows[: gpureg.get_threads(), days], tuple(x[days] for x in problem.x)
    sample = replace(problem, y=rows, x=x, axis=-1)
    fit_rows = partial(_fit_hac_windows, np.column_stack([np.ones(len(x[0])), *x]), win, lags)
    variant = Variant(
        partial(map_in_processes, fit_rows, rows),
        lambda chunks: list(np.moveaxis(np.concatenate(chunks), -1, 0)),
        work_ratio=sample.result_size / problem.result_size,
        checked_problem=sample,
    )
    return [variant]


def _make_polars_ols_variants(problem: Problem) -> list[Variant]:
    """Compute the slopes on shared regressors, and then the intercept."""
    import polars as pl
    import polars_ols

    window_fraction = min(1, FEW_REGRESSORS / problem.regressor_count)
    series_per_core = _count_series(int(POLARS_OLS_WINDOWS_PER_CORE * window_fraction), problem)
    rows = problem.rows[: series_per_core * gpureg.get_threads()]
    x_columns = {f"x{index}": values for index, values in enumerate(problem.x)}
    y_columns = {f"y{index}": values for index, values in enumerate(rows)}
    weight_columns = {}
    if problem.weights is not None:
        weights = problem.view_as_rows(problem.weights)[: len(rows)]
        weight_columns = {f"w{name}": row for name, row in zip(y_columns, weights, strict=True)}
    options = polars_ols.RollingKwargs(
        window_size=problem.window_length,
        min_periods=problem.min_nobs,
        null_policy="drop_window",  # The other policies remove or fill missing values.
        use_woodbury=False,  # Woodbury updates are slower, from 3 to 32 regressors.
    )

    def build_fit(name: str) -> pl.Expr:
        coefficients: pl.Expr = polars_ols.compute_rolling_least_squares(
            name,
            *x_columns,
            sample_weights=f"w{name}" if weight_columns else None,
            add_intercept=True,
            mode="coefficients",
            rolling_kwargs=options,
        )
        return coefficients.alias(name)

    def split_outputs(result: pl.DataFrame) -> list[Array]:
        table = np.concatenate([column.struct.unnest().to_numpy() for column in result])
        return [column.reshape(rows.shape) for column in table.T[: len(problem.outputs)]]

    wide_frame = pl.DataFrame(y_columns | x_columns | weight_columns).fill_nan(None)
    long_frame = pl.DataFrame(
        {"y": rows.ravel(), "series": np.arange(len(rows)).repeat(problem.series_length)}
        | {name: np.tile(values, len(rows)) for name, values in x_columns.items()}
        | ({"wy": weights.ravel()} if weight_columns else {})
    ).fill_nan(None)
    column_fits, grouped_fit = list(map(build_fit, y_columns)), build_fit("y").over("series")
    work_ratio = len(rows) / len(problem.rows)
    return [
        Variant(lambda: wide_frame.select(column_fits), split_outputs, work_ratio),
        Variant(lambda: long_frame.select(grouped_fit), split_outputs, work_ratio),
    ]


POLYNOMIAL_LOOP = Implementation("Polynomial.fit loop", _make_polynomial_variants)
STATSMODELS = Implementation("statsmodels RollingOLS", _make_statsmodels_variants)
STATSMODELS_HAC = Implementation("statsmodels loop on all cores", _make_hac_variants)
POLARS_OLS = Implementation("polars-ols", _make_polars_ols_variants)
