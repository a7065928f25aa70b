"""Any moving statistic with one output on labelled data: gpureg, and each library's own methods.

A regressor and the times must be shared by all series.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import gpureg
from benchmarks.implementations import containers, public_api, ticks
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import Problem, TimeWindow
from gpureg._lib.typing import Array

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import xarray as xr

type VariantFactory = Callable[[Problem], list[Variant]]
type Result = pd.Series | pd.DataFrame | pl.DataFrame

PEER_VALUE_COUNT = 2**20  # A peer runs on the series that hold about this many values.
MAX_PEER_SERIES_COUNT = 2000


def _limit_series(make_variants: VariantFactory, problem: Problem) -> list[Variant]:
    """Run a slow peer on the first series, with enough of them to use every core."""
    count = min(PEER_VALUE_COUNT // problem.series_length, MAX_PEER_SERIES_COUNT)
    rows = problem.rows[: max(count, gpureg.get_threads())]
    weights = problem.weights
    weights = None if weights is None else problem.view_as_rows(weights)[: len(rows)]
    variants = make_variants(replace(problem, y=rows, weights=weights, axis=-1))
    return [variant._replace(work_ratio=len(rows) / len(problem.rows)) for variant in variants]


def _make_labels(problem: Problem) -> tuple[Array, Array]:
    tickers, dates = containers.make_labels(problem)
    return tickers, dates if problem.time is None else problem.time


def _compute_regressor(problem: Problem) -> Array:
    """Return x, or else the time in the unit of a slope. It is centred, to limit cancellation."""
    if problem.x:
        return problem.x[0]
    if problem.time is None:
        return np.arange(problem.series_length, dtype=float) - problem.series_length // 2
    return ticks.compute_elapsed_days(problem)


def _get_length(problem: Problem) -> Any:
    """Return the window's length or half-life, as pandas and polars take it."""
    return problem.win if problem.time is None else ticks.get_timedelta(problem)


def _is_decay(problem: Problem) -> bool:
    return isinstance(problem.win, TimeWindow) and problem.win.is_halflife


def _bind_gpureg(problem: Problem, y: object, x: object, **keywords: object) -> Callable[[], Any]:
    function = getattr(gpureg, problem.workload.function)
    keywords |= {"x": x} if problem.x else {}
    return partial(function, y, public_api.build_window(problem), **keywords)


def _build_pandas_inputs(problem: Problem) -> tuple[Any, pd.Series, Any]:
    """Return y, the regressor and the weights. A single series is a Series."""
    import pandas as pd

    tickers, dates = _make_labels(problem)
    index = pd.Index(dates)

    def wrap_array(array: Array) -> pd.Series | pd.DataFrame:
        return pd.DataFrame(problem.view_as_rows(array).T, index, tickers).squeeze(axis=1)

    weights = None if problem.weights is None else wrap_array(problem.weights)
    return wrap_array(problem.y), pd.Series(_compute_regressor(problem), index), weights


def _transpose_result(result: Result) -> Array:
    return np.atleast_2d(np.asarray(result.to_numpy()).T)


def _make_gpureg_pandas_variants(problem: Problem) -> list[Variant]:
    y, x, weights = _build_pandas_inputs(problem)
    return [Variant(_bind_gpureg(problem, y, x, weights=weights), _transpose_result)]


def _make_pandas_variants(problem: Problem) -> list[Variant]:
    y, x, weights = _build_pandas_inputs(problem)
    name, length, min_nobs = problem.workload.function, _get_length(problem), problem.min_nobs

    def create_windows(values: pd.Series | pd.DataFrame) -> Any:
        if _is_decay(problem):
            return values.ewm(halflife=length, times=values.index)
        return values.rolling(length, min_periods=min_nobs)

    def compute_statistic() -> Any:
        if weights is not None:
            return create_windows(y * weights).sum() / create_windows(weights).sum()
        if name == "zscore":
            return (y - create_windows(y).mean()) / create_windows(y).std()
        if name == "slope":
            return create_windows(y).cov(x).div(create_windows(x).var(), axis=0)
        return getattr(create_windows(y), name)(*[x] * len(problem.x))

    return [Variant(compute_statistic, _transpose_result)]


def _build_xarray_inputs(problem: Problem) -> tuple[xr.DataArray, xr.DataArray, Any]:
    import xarray as xr

    tickers, dates = _make_labels(problem)
    y = xr.DataArray(problem.rows, {"ticker": tickers, "date": dates})
    weights = problem.weights
    weights = None if weights is None else y.copy(data=problem.view_as_rows(weights))
    return y, xr.DataArray(_compute_regressor(problem), {"date": dates}), weights


def _make_gpureg_xarray_variants(problem: Problem) -> list[Variant]:
    y, x, weights = _build_xarray_inputs(problem)
    return [Variant(_bind_gpureg(problem, y, x, weights=weights), np.asarray)]


def _make_xarray_variants(problem: Problem) -> list[Variant]:
    """xarray has no window in time, and no moment above the second."""
    if problem.workload.function not in ("mean", "zscore") or problem.time is not None:
        return []
    y, _, weights = _build_xarray_inputs(problem)
    window = {"date": problem.window_length}

    def compute_statistic() -> Any:
        if weights is not None:
            return (y * weights).rolling(window).sum() / weights.rolling(window).sum()
        means = y.rolling(window).mean()
        is_mean = problem.workload.function == "mean"
        return means if is_mean else (y - means) / y.rolling(window).std(ddof=1)

    return [Variant(compute_statistic, np.asarray)]


def build_polars_expression(problem: Problem, y_name: str, weights_name: str) -> pl.Expr:
    """Return polars' own statistic of the column `y_name`, in a frame with "date" and "x"."""
    import polars as pl

    name, length = problem.workload.function, _get_length(problem)
    y, x, weights = pl.col(y_name), pl.col("x"), pl.col(weights_name)

    def build_mean(values: pl.Expr) -> pl.Expr:
        if _is_decay(problem):  # `ewm_mean_by` is a recursion that differs from a weighted mean.
            ones = pl.ones(pl.len())
            return values.ewm_sum_by("date", half_life=length) / ones.ewm_sum_by(
                "date", half_life=length
            )
        if problem.time is None:
            return values.rolling_mean(length)
        return values.rolling_mean_by("date", length, min_samples=problem.min_nobs)

    if problem.weights is not None:
        return build_mean(y * weights) / build_mean(weights)
    if name == "slope" and problem.time is not None:
        return (build_mean(y * x) - build_mean(y) * build_mean(x)) / (
            build_mean(x * x) - build_mean(x) ** 2
        )
    builders: dict[str, Callable[[], pl.Expr]] = {
        "mean": lambda: build_mean(y),
        "zscore": lambda: (y - build_mean(y)) / y.rolling_std(length),
        "skew": lambda: y.rolling_skew(length, bias=False),
        "kurt": lambda: y.rolling_kurtosis(length, bias=False),
        "corr": lambda: pl.rolling_corr(y, x, window_size=length),
        "slope": lambda: pl.rolling_cov(y, x, window_size=length) / x.rolling_var(length),
    }
    return builders[name]()


def _build_wide_frame(problem: Problem, array: Array) -> pl.DataFrame:
    """Give each column its own buffer, as in a frame that is read from a file."""
    import polars as pl

    tickers, dates = _make_labels(problem)
    columns = dict(zip(tickers, map(np.copy, problem.view_as_rows(array)), strict=True))
    return pl.DataFrame({"date": dates} | columns).set_sorted("date")


def _make_gpureg_polars_variants(problem: Problem) -> list[Variant]:
    weights = None if problem.weights is None else _build_wide_frame(problem, problem.weights)
    y, x = _build_wide_frame(problem, problem.y), _compute_regressor(problem)
    run = _bind_gpureg(problem, y, x, weights=weights)
    return [Variant(run, lambda result: _transpose_result(result.drop("date")))]


def _make_polars_variants(problem: Problem) -> list[Variant]:
    import polars as pl

    frame = _build_wide_frame(problem, problem.y)
    statistics = [build_polars_expression(problem, name, f"w{name}") for name in frame.columns[1:]]
    frame = frame.with_columns(x=_compute_regressor(problem))
    if problem.weights is not None:
        weights = _build_wide_frame(problem, problem.weights).drop("date")
        frame = frame.hstack(weights.select(pl.all().name.prefix("w")))
    return [Variant(partial(frame.select, statistics), _transpose_result)]


def build_long_table(problem: Problem) -> pl.DataFrame:
    """Return the columns "ticker", "date", "y", "x" and "w", sorted by date and then by ticker."""
    import polars as pl

    (tickers, dates), (series_count, length) = _make_labels(problem), problem.rows.shape
    series_indices = np.tile(np.arange(series_count), length)
    weights = problem.y if problem.weights is None else problem.weights
    columns = {
        "ticker": pl.Series(tickers, dtype=pl.Categorical).gather(series_indices),
        "date": dates.repeat(series_count),
        "y": problem.rows.T.ravel(),
        "x": _compute_regressor(problem).repeat(series_count),
        "w": problem.view_as_rows(weights).T.ravel(),
    }
    return pl.DataFrame(columns).set_sorted("date")


def pivot_long_result(problem: Problem, result: Result) -> Array:
    """Return a column with the rows of `build_long_table` as (series, time)."""
    return np.asarray(result.to_numpy().reshape(problem.series_length, -1).T)


def _make_expression_variants(is_gpureg: bool, problem: Problem) -> list[Variant]:
    """A single series needs no `by`, and no `time` unless its window is in time."""
    import polars as pl

    is_grouped = len(problem.rows) > 1
    if is_gpureg:
        keywords = {
            "by": "ticker" if is_grouped else None,
            "time": "date" if is_grouped or problem.time is not None else None,
            "weights": None if problem.weights is None else "w",
        }
        expression = _bind_gpureg(problem, pl.col("y"), "x", **keywords)()
    else:
        expression = build_polars_expression(problem, "y", "w")
        expression = expression.over("ticker") if is_grouped else expression
    run = partial(build_long_table(problem).select, expression)
    return [Variant(run, partial(pivot_long_result, problem))]


def _make_gpureg_long_pandas_variants(problem: Problem) -> list[Variant]:
    frame = build_long_table(problem).to_pandas()
    weights = None if problem.weights is None else frame["w"]
    keywords = {"by": frame["ticker"], "time": frame["date"], "weights": weights}
    run = _bind_gpureg(problem, frame["y"], frame["x"], **keywords)
    return [Variant(run, partial(pivot_long_result, problem))]


def _define_peer(name: str, make_variants: VariantFactory) -> Implementation:
    return Implementation(name, partial(_limit_series, make_variants))


PANDAS = _define_peer("pandas", _make_pandas_variants)
POLARS = _define_peer("polars", _make_polars_variants)
POLARS_OVER = _define_peer("polars .over()", partial(_make_expression_variants, False))
XARRAY = _define_peer("xarray", _make_xarray_variants)
GPUREG_PANDAS = Implementation("pandas", _make_gpureg_pandas_variants, is_gpureg=True)
GPUREG_POLARS = Implementation("polars", _make_gpureg_polars_variants, is_gpureg=True)
GPUREG_XARRAY = Implementation("xarray", _make_gpureg_xarray_variants, is_gpureg=True)
GPUREG_EXPRESSION = Implementation(
    "polars expression", partial(_make_expression_variants, True), is_gpureg=True
)
GPUREG_LONG_PANDAS = Implementation(
    "long pandas", _make_gpureg_long_pandas_variants, is_gpureg=True
)
