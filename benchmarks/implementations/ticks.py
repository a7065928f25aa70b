"""Windows and decays in time, on ticks: gpureg on tables, and its peers."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import gpureg
from benchmarks.implementations.containers import RowOrder
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.implementations.parallel import map_cache_blocks, map_in_threads
from benchmarks.problem import MEAN, NANOSECONDS_PER_DAY, Problem
from gpureg._lib.typing import Array

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

# Returns the statistic at each of the rows that the slice selects, from those rows alone.
type RowFunction = Callable[[slice], Array]
type LongTableBinder = Callable[[pl.DataFrame, Problem], Callable[[], object]]


def compute_elapsed_days(problem: Problem) -> Array:
    """Return the regressor of a slope on time. It is centred, to limit the peers' cancellation."""
    (nanoseconds,) = problem.time_rows
    return np.asarray((nanoseconds - nanoseconds[len(nanoseconds) // 2]) / NANOSECONDS_PER_DAY)


def get_timedelta(problem: Problem) -> timedelta:
    """Return the length or the half-life of a window in time."""
    return timedelta(microseconds=problem.time_window.nanoseconds // 1000)


def _list_variants(compute_rows: RowFunction, problem: Problem) -> list[Variant]:
    """Compute all rows at once, or a range on each core, with the earlier rows of its windows."""
    (nanoseconds,), max_age = problem.time_rows, problem.time_window.max_age
    bounds = np.linspace(0, len(nanoseconds), gpureg.get_threads() + 1).astype(int)

    def compute_chunk(starts: Array, stops: Array) -> Array:
        start, stop = starts.item(), stops.item()
        first_index = np.searchsorted(nanoseconds, nanoseconds[start] - max_age)
        return compute_rows(slice(first_index, stop))[..., start - first_index :]

    return [
        Variant(partial(compute_rows, slice(None)), np.atleast_2d),
        Variant(
            partial(map_in_threads, compute_chunk, bounds[:-1], bounds[1:]),
            lambda chunks: np.atleast_2d(np.concatenate(chunks, axis=-1)),
        ),
    ]


def _build_series(problem: Problem, values: Array) -> pd.Series:
    import pandas as pd

    return pd.Series(values, pd.DatetimeIndex(problem.time))


def _make_pandas_variants(problem: Problem) -> list[Variant]:
    y, win = _build_series(problem, problem.y), get_timedelta(problem)
    days = _build_series(problem, compute_elapsed_days(problem)).set_axis(y.index)

    def compute_rows(rows: slice) -> Array:
        y_windows, x = y.iloc[rows].rolling(win), days.iloc[rows]
        if problem.workload == MEAN:
            return np.asarray(y_windows.mean())
        return np.asarray(y_windows.cov(x) / x.rolling(win).var())

    return _list_variants(compute_rows, problem)


def _make_polars_variants(problem: Problem) -> list[Variant]:
    """polars has no covariance over a duration, so its slope comes from four moving means."""
    import polars as pl

    columns = {"time": problem.time, "y": problem.y, "x": compute_elapsed_days(problem)}
    table = pl.DataFrame(columns).set_sorted("time")
    x, y = pl.col("x"), pl.col("y")
    terms = {"y": y} if problem.workload == MEAN else {"y": y, "x": x, "xy": x * y, "xx": x * x}
    means = {
        name: values.rolling_mean_by("time", get_timedelta(problem), min_samples=problem.min_nobs)
        for name, values in terms.items()
    }
    statistic = y if problem.workload == MEAN else (pl.col("xy") - x * y) / (pl.col("xx") - x * x)

    def compute_rows(rows: slice) -> Array:
        return table[rows].select(**means).select(statistic).to_series().to_numpy()

    return _list_variants(compute_rows, problem)


def _make_numbagg_variants(problem: Problem) -> list[Variant]:
    """Pass each row's alpha, which follows from the time since the previous row."""
    import numbagg

    (nanoseconds,), days = problem.time_rows, compute_elapsed_days(problem)
    decay_rate = -np.log(2) / problem.time_window.nanoseconds

    def compute_rows(rows: slice) -> Array:
        times, y, x = nanoseconds[rows], problem.rows[:, rows], days[rows]
        alpha = np.zeros(len(times))
        np.subtract(times[1:], times[:-1], out=alpha[1:])
        alpha *= decay_rate
        np.subtract(1, np.exp(alpha, out=alpha), out=alpha)
        if problem.workload == MEAN:
            return np.asarray(numbagg.move_exp_nanmean(y, alpha=alpha))
        slopes: Array = numbagg.move_exp_nancov(y, x, alpha=alpha)
        slopes /= numbagg.move_exp_nanvar(x, alpha=alpha)
        return slopes

    return _list_variants(compute_rows, problem)


def _make_cumsum_variants(problem: Problem) -> list[Variant]:
    """Compute the mean from differences of cumulative sums. All series share the window starts."""
    (nanoseconds,), duration = problem.time_rows, problem.time_window.nanoseconds

    def compute_all_means() -> list[Array]:
        starts = np.searchsorted(nanoseconds, nanoseconds - duration, "right")
        row_counts = np.arange(1, len(starts) + 1) - starts

        def compute_means(rows: Array) -> Array:
            sums = np.cumulative_sum(rows, axis=1, include_initial=True)
            return np.asarray((sums[:, 1:] - sums.take(starts, axis=1)) / row_counts)

        return map_cache_blocks(compute_means, problem.rows)

    return [Variant(compute_all_means, np.concatenate)]


def _make_gpureg_series_variants(problem: Problem) -> list[Variant]:
    function = getattr(gpureg, problem.workload.function)
    run = partial(function, _build_series(problem, problem.y), problem.time_window.text)
    return [Variant(run, lambda result: result.to_numpy()[None])]


def _make_long_table_variants(
    row_order: RowOrder, bind_call: LongTableBinder, problem: Problem
) -> list[Variant]:
    """Build a table with one row per tick and categorical symbols, sorted by `row_order`."""
    import polars as pl

    nanoseconds, (symbol_count, tick_count) = problem.time_rows.ravel(), problem.rows.shape
    order = np.argsort(nanoseconds) if row_order == "date" else np.arange(len(nanoseconds))
    symbols = pl.Series([f"S{index:05}" for index in range(symbol_count)], dtype=pl.Categorical)
    table = pl.DataFrame(
        {
            "symbol": symbols.gather(order // tick_count),
            "time": nanoseconds[order].view("M8[ns]"),
            "y": problem.rows.ravel()[order],
        }
    )

    def pivot_result(result: pl.Series) -> Array:
        values = np.empty(len(order))
        values[order] = result.to_numpy()
        return values.reshape(problem.rows.shape)

    table = table.set_sorted("time") if row_order == "date" else table
    return [Variant(bind_call(table, problem), pivot_result)]


def _bind_polars_over(table: pl.DataFrame, problem: Problem) -> Callable[[], object]:
    import polars as pl

    means = pl.col("y").rolling_mean_by("time", get_timedelta(problem)).over("symbol")
    return lambda: table.select(means).to_series()


def _bind_expression(table: pl.DataFrame, problem: Problem) -> Callable[[], object]:
    import polars as pl

    win = problem.time_window.text
    return lambda: table.select(gpureg.mean(pl.col("y"), win, by="symbol", time="time"))["y"]


def _bind_pandas(table: pl.DataFrame, problem: Problem) -> Callable[[], object]:
    frame, win = table.to_pandas(), problem.time_window.text
    return partial(gpureg.mean, frame["y"], win, by=frame["symbol"], time=frame["time"])


def define_long_table_implementations(row_order: RowOrder) -> list[Implementation]:
    """Return polars' own mean and then gpureg's two, for a long table sorted by `row_order`."""

    def bind_variants(bind_call: LongTableBinder) -> Callable[[Problem], list[Variant]]:
        return partial(_make_long_table_variants, row_order, bind_call)

    return [
        Implementation("polars .over()", bind_variants(_bind_polars_over)),
        Implementation("gpureg polars", bind_variants(_bind_expression), is_gpureg=True),
        Implementation("gpureg pandas", bind_variants(_bind_pandas), is_gpureg=True),
    ]


GPUREG_PANDAS = Implementation("gpureg pandas", _make_gpureg_series_variants, is_gpureg=True)
PANDAS = Implementation("pandas", _make_pandas_variants)
POLARS = Implementation("polars", _make_polars_variants)
CUMSUM = Implementation("NumPy cumsum", _make_cumsum_variants)
NUMBAGG = Implementation("numbagg", _make_numbagg_variants)
