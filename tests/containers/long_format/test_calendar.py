"""The shared calendar of a long table, `calendar=`, and periods as their own calendar."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay, Expanding, plot
from gpureg._containers import keys
from gpureg._containers.long_format.calendar import compute_row_positions, find_shared_dates
from gpureg._containers.long_format.rows import index_rows
from tests.support.long_tables import fit_slope
from tests.support.plots import draw_plot, get_artist

ARRAY_ENGINE = {"engine": "array"}
DAYS = pd.bdate_range("2024-01-01", periods=30, name="date")
WEEKEND_DAYS = pd.to_datetime(["2024-01-06", "2024-01-14", "2024-01-27"])


def make_panel():
    """Return 50 series in random row order. Series 0 and 1 have weekend rows; 2 lacks a day."""
    rng = np.random.default_rng(0)
    dates = dict.fromkeys(range(50), DAYS)
    dates |= {0: DAYS.union(WEEKEND_DAYS), 1: DAYS.union(WEEKEND_DAYS[:1]), 2: DAYS.delete(12)}
    rows = [(ticker, date) for ticker, ticker_dates in dates.items() for date in ticker_dates]
    panel = pd.DataFrame(rows, columns=["ticker", "date"])
    return panel.assign(close=rng.normal(size=len(panel))).sample(frac=1, random_state=0)


PANEL = make_panel()


def apply_to_each_series(function):
    """Return `function` of each series, reindexed to the business days and its own dates."""
    results = []
    for _, rows in PANEL.groupby("ticker"):
        close = rows.set_index("date").close
        result = function(close.reindex(DAYS.union(close.index).sort_values()))
        results.append(result.loc[close.index].set_axis(rows.index))
    return pd.concat(results).loc[PANEL.index]


def test_stray_dates_are_positions_only_for_their_own_series():
    expected = apply_to_each_series(lambda close: close.rolling(7).apply(fit_slope, raw=True))
    assert expected.notna().mean() > 0.75
    frame, options = pl.from_pandas(PANEL), {"by": "ticker", "time": "date", **ARRAY_ENGINE}
    for result in (
        gpureg.slope(PANEL.close.to_numpy(), 7, by=PANEL.ticker, time=PANEL.date, **ARRAY_ENGINE),
        gpureg.slope(PANEL, 7, **options).close,
        gpureg.slope(PANEL.set_index(["ticker", "date"]).close, 7, by="ticker", **ARRAY_ENGINE),
        gpureg.slope(frame.lazy(), 7, **options).collect()["close"],
        frame.select(gpureg.slope(pl.col("close"), 7, **options))["close"],
        gpureg.slope(PANEL.to_xarray(), 7, axis="index", **options)["close"],
    ):
        assert_allclose(np.asarray(result), expected, atol=1e-12)


@pytest.mark.usefixtures("block_layout")
def test_stray_dates_in_returns_decays_and_ols():
    options = {"by": PANEL.ticker, "time": PANEL.date}
    expected = apply_to_each_series(lambda close: close / close.shift() - 1)
    assert_allclose(gpureg.returns(PANEL.close, **options), expected)
    expected = apply_to_each_series(lambda close: close.ewm(alpha=0.3).mean())
    result = gpureg.mean(PANEL.close, Decay(alpha=0.3), min_periods=1, **options, **ARRAY_ENGINE)
    assert_allclose(result, expected)
    fit = gpureg.ols(PANEL.close, (), **options, **ARRAY_ENGINE)
    for ticker in 0, 1, 7:
        close = PANEL[PANEL.ticker == ticker].sort_values("date").close
        assert_allclose(
            fit.durbin_watson[ticker], (close.diff() ** 2).sum() / close.var() / (len(close) - 1)
        )


@pytest.mark.parametrize(("series_count", "is_shared"), [(20, True), (21, False)])
def test_a_date_is_shared_by_five_percent_of_the_listed_series(series_count, is_shared):
    has_row = np.zeros((5, 100), bool)
    has_row[[1, 3], :series_count] = has_row[2, 0] = True
    has_row[0, 30:60] = has_row[4, 60:] = True  # These are not listed on date 2.
    dates, series = np.nonzero(has_row)
    assert find_shared_dates(series, dates, 5).tolist() == [True, True, is_shared, True, True]


@pytest.mark.parametrize("seed", range(5))
def test_row_positions_match_the_definition(seed):
    rng = np.random.default_rng(seed)
    has_row = rng.random((60, 80)) < rng.choice([0.02, 0.7], (60, 1))
    has_row &= abs(np.arange(60)[:, None] - rng.integers(15, 45, 80)) < rng.integers(5, 30, 80)
    has_row[np.arange(60), rng.integers(80, size=60)] = True
    dates, series = rng.permutation(np.argwhere(has_row)).T
    is_listed = (has_row.cumsum(0) > 0) & (has_row[::-1].cumsum(0)[::-1] > 0)
    is_shared = has_row.sum(1) >= is_listed.sum(1) / 20
    assert 10 < is_shared.sum() < 58
    assert_array_equal(find_shared_dates(series, dates, 60), is_shared)
    expected = (has_row | is_shared[:, None]).cumsum(0)[dates, series] - 1
    assert_array_equal(compute_row_positions(series, dates, is_shared), expected)
    rows = index_rows([keys.Key("by", series)], keys.Key("time", dates))
    assert_array_equal(rows.get_positions(), expected)


def test_ticks_that_share_no_timestamp_keep_their_own_rows():
    by, y = np.tile(np.arange(100), 10), np.random.default_rng(0).normal(size=1000)
    result = gpureg.mean(y, 3, by=by, time=np.arange(1000), **ARRAY_ENGINE)
    expected = pd.Series(y).groupby(by).transform(lambda close: close.rolling(3).mean())
    assert_allclose(result[300:900], expected[300:900])


@pytest.mark.usefixtures("block_layout")
def test_a_repeated_stray_row_is_an_error():
    panel = pd.concat([PANEL, PANEL[PANEL.date == WEEKEND_DAYS[1]]], ignore_index=True)
    with pytest.raises(ValueError, match="series 0 has 2024-01-14 more than once"):
        gpureg.slope(panel, 3, by="ticker", time="date", **ARRAY_ENGINE)


def test_a_calendar_that_leaves_no_result_is_an_error():
    y, options = np.arange(12.0), {"by": [0, 1] * 6, **ARRAY_ENGINE}
    with pytest.raises(ValueError, match=r"no window of 3 .* the series share .* time=False"):
        gpureg.slope(y, 3, time=np.arange(12), **options)
    assert_allclose(gpureg.slope(y, 3, time=False, **options)[4:], 2)
    assert_allclose(gpureg.slope(y, 3, time=np.arange(12), min_periods=2, **options)[2:], 1)
    assert np.isnan(gpureg.slope(y, 7, time=np.arange(12), **options)).all()  # Too few rows anyway.
    daily = pd.Series(np.arange(30.0), DAYS.to_period("D"))
    with pytest.raises(ValueError, match=r"calendar of dtype period\[D\] has 40 .* calendar="):
        gpureg.slope(daily, 10, **ARRAY_ENGINE)
    assert_allclose(gpureg.slope(daily, 10, calendar=DAYS, **ARRAY_ENGINE)[9:], 1)


FULL = pd.DataFrame(np.random.default_rng(2).normal(size=(30, 2)), DAYS, ["a", "b"])
WIDE = FULL.drop(DAYS[[0, 8, 15, 16, 29]])
MARKET = pd.Series(np.random.default_rng(3).normal(size=30), DAYS)


@pytest.mark.usefixtures("block_layout")
@pytest.mark.parametrize(
    "calendar",
    [
        DAYS,
        list(DAYS.strftime("%F"))[::-1],
        pl.Series(list(DAYS.date) * 2),
        DAYS.strftime("%Y%m%d").astype(int),
    ],
    ids=["index", "text", "polars", "integers"],
)
def test_calendar_makes_absent_dates_gaps(calendar):
    expected = WIDE.reindex(DAYS).rolling(5, 3).apply(fit_slope, raw=True).loc[WIDE.index]
    options = {"min_periods": 3, "calendar": calendar, **ARRAY_ENGINE}
    frame, long = pl.from_pandas(WIDE.reset_index()), WIDE.rename_axis(columns="ticker").stack()
    for result in (
        gpureg.slope(WIDE, 5, **options),
        gpureg.slope(WIDE.to_numpy(), 5, axis=0, time=WIDE.index, out=np.empty((25, 2)), **options),
        gpureg.slope(xr.DataArray(WIDE), 5, axis="date", **options),
        gpureg.slope(frame.lazy(), 5, **options).collect().drop("date"),
        frame.select(gpureg.slope(pl.col(name), 5, time="date", **options) for name in "ab"),
        gpureg.slope(long, 5, by="ticker", **options).unstack(),
    ):
        assert_allclose(np.asarray(result), expected, atol=1e-12)


@pytest.mark.parametrize("library", ["dask.array", "torch"])
def test_calendar_with_other_array_libraries(library):
    y = pytest.importorskip(library).asarray(WIDE.to_numpy(copy=True))
    options = {"axis": 0, "time": WIDE.index, "calendar": DAYS}
    reindexed = WIDE.reindex(DAYS)
    expected = (reindexed / reindexed.shift() - 1).loc[WIDE.index]
    assert_allclose(np.asarray(gpureg.returns(y, **options)), expected)
    fit = gpureg.ols(y, (), **options, **ARRAY_ENGINE)
    assert_allclose(np.asarray(fit.resid), WIDE - WIDE.mean())
    assert_allclose(np.asarray(fit.intercept), WIDE.mean())


@pytest.mark.usefixtures("block_layout")
def test_ols_with_a_calendar_equals_the_reindexed_table():
    options = {"cov": "HAC", "lags": 2, "weights": MARKET**2, **ARRAY_ENGINE}
    expected = gpureg.ols(WIDE.reindex(DAYS), MARKET, **options)
    assert not np.allclose(gpureg.ols(WIDE, MARKET, **options).stderr, expected.stderr)
    fit = gpureg.ols(WIDE, MARKET, calendar=DAYS, **options)
    assert_allclose(fit.stderr, expected.stderr)
    assert_allclose(fit.durbin_watson, expected.durbin_watson)
    assert_allclose(fit.resid, expected.resid.loc[WIDE.index])
    assert_allclose(fit.predict(MARKET[:3]).fitted, expected.predict(MARKET[:3]).fitted)
    assert str(fit.summary()) == str(expected.summary())
    long = WIDE.rename_axis(columns="ticker").stack()
    fit = gpureg.ols(long, MARKET, by="ticker", calendar=DAYS, **options)
    assert_allclose(fit.stderr, expected.stderr)


@pytest.mark.parametrize(
    ("y", "options", "error", "message"),
    [
        (FULL, {"calendar": WIDE.index}, ValueError, "row 0 has the date 2024-01-01, which is not"),
        (PANEL, {"by": "ticker", "time": "date"}, ValueError, "2024-01-.., which is not in cal"),
        (FULL.to_numpy(), {}, ValueError, "calendar is given, but y has no dates"),
        (FULL, {"time": False}, ValueError, "time=False ignores y's dates"),
        (FULL, {"calendar": range(30)}, TypeError, "calendar has dtype int64"),
        (FULL, {"calendar": "XNYS"}, ValueError, "calendar is a str"),
        (FULL, {"calendar": []}, ValueError, "non-empty"),
        (FULL, {"calendar": DAYS.insert(0, pd.NaT)}, ValueError, "row 0 has no value in calendar"),
    ],
)
def test_invalid_calendar(y, options, error, message):
    with pytest.raises(error, match=message):
        gpureg.slope(y, 3, **{"calendar": DAYS, **ARRAY_ENGINE} | options)
    with pytest.raises(error, match=message):
        gpureg.ols(y, (), **{"calendar": DAYS, **ARRAY_ENGINE} | options)


@pytest.mark.parametrize("frequency", ["M", "Q", "W", "5min"])
def test_an_absent_period_is_a_gap(frequency):
    periods = pd.period_range("2024-01-01", periods=5, freq=frequency, name="date").delete(2)
    y, options = (
        pd.Series([0.0, 1, 3, 4], periods, name="close"),
        {"min_periods": 3, **ARRAY_ENGINE},
    )
    long = pd.concat({"a": y, "b": y}, names=["ticker"])
    for result in (
        gpureg.slope(y, 4, **options),
        gpureg.slope(y.reset_index(), 4, **options).close,
        gpureg.slope(y.to_numpy(), 4, time=list(periods), pad=True, **options),
        gpureg.slope(xr.DataArray(y), 4, **options),
        gpureg.slope(xr.DataArray(y), 4, time="date", **options),
        gpureg.slope(long, 4, by="ticker", **options)["b"],
        gpureg.slope(long.reset_index(), 4, by="ticker", time="date", **options).close[4:],
    ):
        assert_allclose(np.asarray(result), [np.nan, np.nan, 1, 1])
    assert_allclose(gpureg.slope(y, Expanding(), **ARRAY_ENGINE)[1:], 1)
    assert_allclose(gpureg.returns(y + 1), [np.nan, 1, np.nan, 0.25])
    assert_array_equal(gpureg.windows(y, 2).iloc[2], [np.nan, 3])
    assert_allclose(gpureg.slope(y, 4, time=False, **ARRAY_ENGINE).iloc[-1], 1.4)


def test_plots_keep_the_gaps_of_a_calendar():
    y = pd.Series([0.0, 1, 3, 4], pd.period_range("2024", periods=5, freq="M").delete(2))
    dated = y.set_axis(DAYS[[0, 1, 3, 4]])
    for series, calendar in (y, None), (dated, DAYS):
        upper, lower = draw_plot(plot.trend, series, 4, min_periods=3, at=[3], calendar=calendar)
        assert_allclose(get_artist(lower, "slope").get_ydata(), [np.nan, np.nan, 1, 1])
        assert any(np.array_equal(line.get_ydata(), [1, 4]) for line in upper.lines)
    axes = draw_plot(plot.fit, dated, [0, 2, 6, 9], calendar=DAYS, cov="HAC")
    assert axes.get_title().startswith(f"Slope {np.polyfit([0, 2, 6, 9], y, 1)[0]:.4g}, ")
