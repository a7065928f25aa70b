"""Random long tables with listings, suspensions and rare dates, in each container.

The reference finds each series' positions from the definition of the shared calendar, in plain
Python, and then computes that series' results in exact arithmetic.
"""

from collections import Counter

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import gpureg
from tests.fuzz.limits import draw_constants, override_limits
from tests.fuzz.random_arrays import (
    SEEDS_PER_KERNEL,
    choose_one,
)
from tests.fuzz.returns import compute_exact_returns
from tests.support.exact_fits import assert_fits

CONTAINERS = ("numpy", "pandas columns", "pandas index", "polars series", "polars expression")
DATE_FORMATS = ("datetime", "zoned", "text", "yyyymmdd", "integer")
STATS = ("slope", "intercept", "r2")


def draw_rows(rng):
    """Return a table of `series`, `day`, `y` and `x`, whose rows are in any order."""
    series_count, day_count = choose_one(rng, 2, 7, 25, 70, 130), int(rng.integers(20, 70))
    is_holiday = rng.random(day_count) < choose_one(rng, 0, 0.1, 0.3)
    probabilities = np.where(is_holiday, choose_one(rng, 0.01, 0.05), choose_one(rng, 1, 0.9, 0.6))
    has_row = rng.random((series_count, day_count)) < probabilities
    first, last = np.sort(rng.integers(-day_count, 2 * day_count, (2, series_count, 1)), axis=0)
    has_row &= (first <= np.arange(day_count)) & (np.arange(day_count) <= last)
    has_row[0] = ~is_holiday | has_row[0]  # This series ensures that some window has a result.
    series, days = has_row.nonzero()
    y, x = 100 + rng.normal(size=(2, len(days))).round(2)
    y[rng.random(len(y)) < choose_one(rng, 0, 0.05)] = np.nan
    order = choose_one(
        rng, slice(None), np.argsort(days, kind="stable"), rng.permutation(len(days))
    )
    return pd.DataFrame({"series": series, "day": days, "y": y, "x": x}).iloc[order]


def find_calendar(rows, series):
    """Return the days that are positions in time for one series."""
    days_by_series = [set(days) for _, days in rows.groupby("series")["day"]]
    calendar = set(rows["day"][rows["series"] == series])
    for day in set(rows["day"]):
        listed = [days for days in days_by_series if min(days) <= day <= max(days)]
        if 20 * sum(day in days for days in listed) >= len(listed):
            calendar.add(day)
    return sorted(calendar)


def _format_days(days, date_format):
    dates = pd.Timestamp("2023-12-01") + pd.to_timedelta(np.asarray(days), "D")
    return {
        "datetime": dates,
        "zoned": dates.tz_localize("Asia/Tokyo"),
        "text": dates.strftime("%Y-%m-%d"),
        "yyyymmdd": dates.strftime("%Y%m%d").astype(int),
        "integer": pd.Index(7 * np.asarray(days) - 100),
    }[date_format]


def _compute_results(table, container, has_x, win, **options):
    """Return the statistics and the returns of each row of `table`, as arrays by name."""
    keys = {"by": "ticker", "time": "when"}
    if container == "numpy":
        y, x = table["y"].to_numpy(), table["x"].to_numpy()
        keys = {name: table[column].to_numpy() for name, column in keys.items()}
    elif container == "pandas columns":
        y, x = table[["ticker", "when", "y"]], table["x"]
    elif container == "pandas index":
        y, x = (table.set_index(["when", "ticker"])[name] for name in "yx")
    else:
        import polars as pl

        table = pl.from_pandas(table)
        select = pl.col if container == "polars expression" else table.get_column
        y, x, keys = select("y"), select("x"), {name: select(key) for name, key in keys.items()}
    keys["calendar"] = options.pop("calendar")
    fit = gpureg.regress(y, win, x=x if has_x else None, stats=STATS, **keys, **options).to_frame()
    returns = gpureg.returns(y, **keys)
    if container == "polars expression":
        fit, returns = table.select(fit), table.select(returns)
    returns = returns["y"] if container == "pandas columns" else returns
    return {name: fit[name].to_numpy() for name in STATS}, np.asarray(returns).reshape(-1)


def check_case(seed, engines):
    """Raise if a result is wrong. Return the counts of cases and windows by engine."""
    rng = np.random.default_rng([seed // SEEDS_PER_KERNEL, 7])  # These select the kernel.
    window_kind, has_x = (
        choose_one(rng, "plain", "plain", "cut-off decay", "decay"),
        rng.random() < 0.5,
    )
    rng, counts = np.random.default_rng([seed, 8]), Counter()
    rows, window_length = draw_rows(rng).reset_index(drop=True), int(rng.integers(4, 12))
    win = (
        window_length
        if window_kind == "plain"
        else gpureg.Decay(lam=0.875, win=window_length if "cut" in window_kind else None)
    )
    min_periods = int(rng.integers(2, 4))
    container, date_format = choose_one(rng, *CONTAINERS), choose_one(rng, *DATE_FORMATS)
    tickers = choose_one(rng, rows["series"] * 2**40, "S" + rows["series"].astype(str))
    table = rows.assign(ticker=tickers, when=_format_days(rows["day"], date_format))
    all_days = list(range(-2, rows["day"].max() + 3)) if rng.random() < 0.2 else None
    calendar = all_days and _format_days(all_days, date_format)
    # Series with a row on a rare day are the most likely to be misplaced.
    rarest_series = rows["series"][rows.groupby("day")["day"].transform("size").idxmin()]
    selected_series = {rarest_series, rng.choice(rows["series"])}
    constants, thread_count = draw_constants(rng), choose_one(rng, 1, 2, 7)

    for engine in engines:
        options = {"min_periods": min_periods, "calendar": calendar, "engine": engine}
        try:
            with override_limits(constants, thread_count, engine, seed):
                results, returns = _compute_results(table, container, has_x, win, **options)
            for series in selected_series:
                series_rows = rows[rows["series"] == series]
                days = all_days or find_calendar(rows, series)
                y, x = series_rows.set_index("day").reindex(days)[["y", "x"]].to_numpy().T
                positions = np.searchsorted(days, series_rows["day"])
                expected = compute_exact_returns(y, log=False)[positions]
                assert_allclose(returns[series_rows.index], expected, 1e-15)
                fit = {name: result[series_rows.index] for name, result in results.items()}
                window_options = {
                    "min_periods": min_periods,
                    "pad": True,
                    "indices": positions.tolist(),
                }
                counts[engine, "windows checked"] += assert_fits(
                    fit, y, win, [x] * has_x, **window_options
                )
        except Exception as error:
            error.add_note(f"Seed {seed}, on {engine}: {container}, {date_format} dates, win={win}")
            raise
        counts[engine, "cases"] += 1
    return counts
