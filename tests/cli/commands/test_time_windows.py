"""`--win 30min` and `--halflife 10min`, on ticks and on daily prices."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpureg.cli import batches
from tests.support.command_output import parse_ranking, parse_ticker_order
from tests.support.command_prices import DAYS, PRICES

MINUTE = pd.Timedelta(minutes=1)
_rng = np.random.default_rng(0)
# Whole minutes, so times repeat and fall on a window's edge. New York's clocks change at 07:00.
TICKS = pd.DataFrame(
    {
        "timestamp": pd.Timestamp("2024-03-10 06:00") + MINUTE * np.sort(_rng.integers(0, 80, 90)),
        "symbol": _rng.choice(["A", "B"], 90),
        "price": (50 + _rng.normal(size=90).cumsum()).round(2),
        "size": _rng.integers(1, 900, 90),
    }
)


@pytest.fixture(autouse=True)
def ticks_csv(working_directory):
    TICKS.to_csv("ticks.csv", index=False)


def fit_each_row(ticks, compute_weights):
    """Return the slope per day at each row, with weights that follow from the ages in minutes."""
    slopes = []
    for stop in range(1, len(ticks) + 1):
        rows = ticks.iloc[:stop]
        ages = ((rows.timestamp.iloc[-1] - rows.timestamp) / MINUTE).to_numpy()
        weights = compute_weights(ages)
        has_fit = len(set(ages[weights > 0])) > 1
        slopes.append(np.polyfit(-ages, rows.price, 1, w=weights**0.5)[0] if has_fit else np.nan)
    return np.array(slopes) * 24 * 60


def weight_half_hour(ages):
    return (ages < 30) * 1.0


def assert_tick_slopes(table, compute_weights=weight_half_hour):
    for symbol, ticks in TICKS.groupby("symbol"):
        expected = fit_each_row(ticks, compute_weights)
        np.testing.assert_allclose(table.slope[symbol], expected, rtol=1e-9, atol=1e-8)
        assert list(table.slope[symbol].index) == list(ticks.timestamp)


@pytest.mark.parametrize(
    ("options", "compute_weights"),
    [
        ("--win 30min", weight_half_hour),
        ("--halflife 10min", lambda ages: 0.5 ** (ages / 10)),
        ("--halflife 10min --win 0.5h", lambda ages: 0.5 ** (ages / 10) * (ages < 30)),
    ],
)
def test_every_tick_matches_polyfit(fetch_results, monkeypatch, options, compute_weights):
    monkeypatch.setattr(batches, "BATCH_ROW_COUNT", 1)
    assert_tick_slopes(fetch_results(f"slope ticks.csv {options}"), compute_weights)


def write_zoned(path):
    times = TICKS.timestamp.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    getattr(TICKS.assign(timestamp=times), f"to_{path.suffix[1:]}")(path, index=False)


def write_one_file_per_stock(path):
    path.mkdir()
    for symbol, ticks in TICKS.groupby("symbol"):
        ticks.drop(columns="symbol").to_csv(path / f"{symbol}.csv", index=False)


def write_time_column(path):
    times = TICKS.timestamp.dt
    TICKS.assign(date=times.date, time=times.time).drop(columns="timestamp").to_csv(path)


@pytest.mark.parametrize(
    ("name", "write_ticks"),
    [
        ("zoned.csv", write_zoned),
        ("zoned.parquet", write_zoned),
        ("stocks", write_one_file_per_stock),
        ("split.csv", write_time_column),
        ("newest_first.csv", TICKS[::-1].to_csv),
    ],
)
def test_every_layout_gives_the_same_slopes(fetch_results, name, write_ticks):
    write_ticks(Path(name))
    assert_tick_slopes(fetch_results(f"slope {name} --win 30min"))


def test_the_ranking_is_per_day_and_reports_repeated_timestamps(run_gpureg):
    output = run_gpureg("slope ticks.csv --win 30min --plot trend.png")
    trends = {
        symbol: fit_each_row(ticks, weight_half_hour)[-1] / ticks.price.iloc[-1]
        for symbol, ticks in TICKS.groupby("symbol")
    }
    order = sorted(trends, key=trends.get, reverse=True)
    assert parse_ranking(output) == [(name, f"{trends[name]:+.3%}") for name in order]
    assert re.match(r"30min trend.* slope/day .*per 24 hours", output, re.DOTALL)
    assert f"kept {TICKS.duplicated(['timestamp', 'symbol']).sum()} rows with a rep" in output
    assert Path("trend.png").stat().st_size > 0


@pytest.mark.parametrize(
    ("win", "offset"), [("10d", pd.Timedelta(days=10)), ("1mo", pd.DateOffset(months=1))]
)
def test_a_daily_slope_is_per_calendar_day(fetch_results, win, offset):
    PRICES.assign(A=PRICES.A.drop(DAYS[-3])).to_csv("wide.csv")
    window = PRICES.A.drop(DAYS[-3])[lambda prices: prices.index > DAYS[-1] - offset]
    expected = np.polyfit((window.index - DAYS[0]).days, window, 1)[0]
    slopes = fetch_results(f"slope wide.csv --win {win}").slope
    assert slopes["A"].iloc[-1] == pytest.approx(expected)


@pytest.mark.parametrize("options", ["--win 1w", "--halflife 7d"])
def test_a_stock_without_a_recent_price_is_not_ranked(run_gpureg, options):
    PRICES.assign(A=PRICES.A[:-5], B=PRICES.B[:-4]).to_csv("wide.csv")
    assert set(parse_ticker_order(run_gpureg(f"slope wide.csv {options}"))) == {"B", "MKT", "SMB"}
    assert parse_ticker_order(run_gpureg(f"slope wide.csv {options} --only A")) == []
    assert "A" in parse_ticker_order(run_gpureg(f"slope wide.csv {options} --own-dates"))


def test_a_beta_uses_returns_over_the_stocks_own_periods(fetch_results):
    PRICES.assign(A=PRICES.A.drop(DAYS[-3])).to_csv("wide.csv")
    returns = PRICES.drop(DAYS[-3]).pct_change().loc[DAYS[-10] :]
    slopes = fetch_results("slope wide.csv --win 2w --returns --x MKT").slope
    assert slopes["A"].iloc[-1] == pytest.approx(np.polyfit(returns.MKT, returns.A, 1)[0])


def test_a_benchmark_has_no_return_between_ticks_of_one_time(fetch_results):
    times = pd.date_range("2024-03-10 06:00", periods=80, freq="min", name="timestamp")
    market = pd.Series(np.random.default_rng(1).normal(0, 0.01, 80), times, name="close")
    market.to_csv("market.csv")
    ticks = TICKS[TICKS.symbol == "A"]
    x = (1 + market).cumprod()[ticks.timestamp].pct_change()[1:]
    expected = np.polyfit(x, ticks.price.pct_change()[1:], 1)[0]
    table = fetch_results("slope ticks.csv --win 1d --returns --x market.csv --x-holds returns")
    assert table.slope["A"].iloc[-1] == pytest.approx(expected)


def test_overlapping_files_are_not_counted_twice(fetch_results, run_gpureg):
    bars = TICKS.drop_duplicates(["timestamp", "symbol"])
    bars[:40].to_csv("a.csv")
    bars[30:].to_csv("b.csv")
    assert len(fetch_results("slope a.csv b.csv --win 30min")) == len(bars)
    split_index = TICKS.duplicated(["timestamp", "symbol"]).argmax()
    TICKS[:split_index].to_csv("a.csv")
    TICKS[split_index:].to_csv("b.csv")
    assert "--repeats all" in run_gpureg("slope a.csv b.csv --win 30min", status=2)
    assert_tick_slopes(fetch_results("slope a.csv b.csv --win 30min --repeats all"))


def test_a_second_spelling_of_a_ticker_is_reported(run_gpureg):
    is_misspelled = TICKS.duplicated(["timestamp", "symbol"]) & (TICKS.symbol == "A")
    TICKS.assign(symbol=TICKS.symbol.mask(is_misspelled, "a")).to_csv("ticks.csv")
    assert "'A' and 'a' are fitted as two stocks" in run_gpureg("slope ticks.csv --win 1h")


def test_a_daily_file_still_rejects_two_prices_on_one_date(run_gpureg):
    pd.DataFrame({"close": [1.5, 2.5, 3.5]}, DAYS[[0, 1, 1]]).to_csv("A.csv")
    assert "more than one price" in run_gpureg("slope A.csv --win 5d", status=2)


def test_a_window_of_a_number_of_ticks(fetch_results):
    prices = TICKS.price[TICKS.symbol == "A"]
    slopes = fetch_results("slope ticks.csv --win 25 --own-dates --repeats all").slope
    assert slopes["A"].iloc[-1] == pytest.approx(np.polyfit(range(25), prices[-25:], 1)[0])


def test_vwap(fetch_results):
    ticks = TICKS[TICKS.symbol == "B"].set_index("timestamp")
    expected = (ticks.price * ticks["size"]).rolling("5min").sum()
    expected /= ticks["size"].rolling("5min").sum()
    table = fetch_results("regress ticks.csv --win 5min --stats mean --weights size")
    np.testing.assert_allclose(table["mean"]["B"], expected)


def test_ticks_allocate_no_dense_grid(run_gpureg):
    rows = np.arange(20_000)
    ticks = {"date": rows.astype("M8[s]"), "ticker": rows % 2000, "close": 1.0 + rows}
    pd.DataFrame(ticks).to_parquet("ticks.parquet")
    tracemalloc.start()
    output = run_gpureg("slope ticks.parquet --win 2h")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 20_000 * 8 / 10
    assert output.count(" +8.64e+04 ") == 2000


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("slope ticks.csv --win 30m", "--win '30m' has an ambiguous unit"),
        ("slope ticks.csv --win 2.5", "--win '2.5' is not a duration"),
        ("slope ticks.csv --halflife 5parsecs", "--halflife '5parsecs' has the unknown unit"),
        ("slope ticks.csv --halflife 10min --win 20", "--win 20"),
        ("slope ticks.csv --span 10 --win 1h", "--span 10 counts bars"),
        ("slope ticks.csv --win 1h --method lad", "--method"),
        ("slope ticks.csv --win 1h --x B", "--x 'B' has more than one price on"),
        ("slope ticks.csv --win 5", "--repeats all"),
        ("slope ticks.csv --win 5 --repeats all", "needs --own-dates"),
        ("slope wide.csv --win 30min", "the dates are at least 1d apart"),
    ],
)
def test_an_error_names_the_option(run_gpureg, command, expected):
    assert expected in run_gpureg(command, status=2)
