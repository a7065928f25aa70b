"""`gpureg.slope` on each container library, and polars' own functions on long tables."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

import gpureg
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import Problem
from gpureg._lib.typing import Array

if TYPE_CHECKING:
    import polars as pl

DASK_CHUNK_COUNT = 4

type RowOrder = Literal["ticker", "date"]
# Returns the timed call, from a long table, the window length and whether the keys are categorical.
type LongTableBinder = Callable[[pl.DataFrame, int, bool], Callable[[], object]]


def make_labels(problem: Problem) -> tuple[Array, Array]:
    """Return a ticker for each series and a date for each position."""
    series_count, day_count = problem.rows.shape
    dates = np.datetime64("2010-01-01", "us") + np.arange(day_count) * np.timedelta64(1, "D")
    return np.array([f"S{index:05}" for index in range(series_count)]), dates


def _make_pandas_variants(problem: Problem) -> list[Variant]:
    import pandas as pd

    tickers, dates = make_labels(problem)
    run = partial(gpureg.slope, pd.DataFrame(problem.rows.T, dates, tickers), problem.window_length)
    return [Variant(run, lambda result: result.to_numpy().T)]


def _make_polars_variants(problem: Problem) -> list[Variant]:
    import polars as pl

    tickers, dates = make_labels(problem)
    # Each column has its own buffer, as in a frame that is read from a file.
    columns = dict(zip(tickers, map(np.copy, problem.rows), strict=True))
    run = partial(gpureg.slope, pl.DataFrame({"date": dates} | columns), problem.window_length)
    return [Variant(run, lambda result: result.drop("date").to_numpy().T)]


def _make_xarray_variants(problem: Problem) -> list[Variant]:
    import xarray as xr

    tickers, dates = make_labels(problem)
    array = xr.DataArray(problem.rows, {"ticker": tickers, "date": dates})
    return [Variant(partial(gpureg.slope, array, problem.window_length), np.asarray)]


def _make_torch_variants(problem: Problem) -> list[Variant]:
    import torch

    tensor = torch.from_numpy(problem.rows)
    return [Variant(partial(gpureg.slope, tensor, problem.window_length), np.from_dlpack)]


def _make_jax_variants(problem: Problem) -> list[Variant]:
    import jax

    jax.config.update("jax_enable_x64", True)
    array, win = jax.device_put(problem.rows, jax.devices("cpu")[0]), problem.window_length
    return [Variant(lambda: gpureg.slope(array, win).block_until_ready(), np.asarray)]


def _make_dask_variants(problem: Problem) -> list[Variant]:
    import dask.array

    series_per_chunk = -(-len(problem.rows) // DASK_CHUNK_COUNT)
    array, win = dask.array.from_array(problem.rows, (series_per_chunk, -1)), problem.window_length
    return [Variant(lambda: gpureg.slope(array, win).compute(), np.asarray)]


def _make_long_table_variants(
    bind_call: LongTableBinder, row_order: RowOrder, is_categorical: bool, problem: Problem
) -> list[Variant]:
    """Build a table with one row per observation, sorted by `row_order`.

    Categorical keys are timed without dates, so they have no variant if a series skips a day.
    """
    import polars as pl

    is_present = np.isfinite(problem.rows)
    listed_day_counts = problem.series_length - np.argmax(is_present, axis=1)
    if is_categorical and (is_present.sum(axis=1) != listed_day_counts).any():
        return []
    if row_order == "ticker":
        series_indices, day_indices = np.nonzero(is_present)
    else:
        day_indices, series_indices = np.nonzero(is_present.T)
    tickers, dates = make_labels(problem)
    key_dtype = pl.Categorical if is_categorical else pl.String
    columns = {
        "ticker": pl.Series(tickers).cast(key_dtype).gather(series_indices),
        "date": dates[day_indices],
        "t": day_indices.astype(float),
        "y": problem.rows[series_indices, day_indices],
    }

    def pivot_result(result: pl.Series) -> Array:
        rows = np.full(problem.rows.shape, np.nan)
        rows[series_indices, day_indices] = result.to_numpy()
        return rows

    run = bind_call(pl.DataFrame(columns), problem.window_length, is_categorical)
    return [Variant(run, pivot_result)]


def _bind_polars_over(table: pl.DataFrame, win: int, is_categorical: bool) -> Callable[[], object]:
    import polars as pl

    slope = pl.rolling_cov("y", "t", window_size=win) / pl.col("t").rolling_var(win)
    return lambda: table.select(slope.over("ticker")).to_series()


def _bind_expression(table: pl.DataFrame, win: int, is_categorical: bool) -> Callable[[], object]:
    import polars as pl

    time = False if is_categorical else "date"
    return lambda: table.select(gpureg.slope(pl.col("y"), win, by="ticker", time=time))["y"]


def _bind_pandas(table: pl.DataFrame, win: int, is_categorical: bool) -> Callable[[], object]:
    frame = table.to_pandas()
    time = False if is_categorical else frame["date"]
    return partial(gpureg.slope, frame["y"], win, by=frame["ticker"], time=time)


def define_long_table_implementations(
    row_order: RowOrder, is_categorical: bool
) -> list[Implementation]:
    """Return polars' own implementation and then gpureg's two, for one kind of long table."""
    binders = {
        "polars .over()": _bind_polars_over,
        "gpureg polars": _bind_expression,
        "gpureg pandas": _bind_pandas,
    }
    return [
        Implementation(
            name,
            partial(_make_long_table_variants, bind_call, row_order, is_categorical),
            is_gpureg=bind_call is not _bind_polars_over,
        )
        for name, bind_call in binders.items()
    ]


WIDE_FRAMES = (
    Implementation("gpureg pandas", _make_pandas_variants, is_gpureg=True),
    Implementation("gpureg polars", _make_polars_variants, is_gpureg=True),
)
ARRAY_LIBRARIES = (
    Implementation("gpureg xarray", _make_xarray_variants, is_gpureg=True),
    Implementation("gpureg torch", _make_torch_variants, is_gpureg=True),
    Implementation("gpureg JAX", _make_jax_variants, is_gpureg=True),
    Implementation("gpureg Dask", _make_dask_variants, is_gpureg=True),
)
