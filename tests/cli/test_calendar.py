"""The command's calendar: one stock's extra dates are not gaps for the others, in any layout."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpureg.cli import batches

pytest.importorskip("duckdb")

DAYS = pd.date_range("2025-06-02", "2025-06-14", name="date")  # Ends on a Saturday.
VALUES = 60 + np.random.default_rng(1).normal(size=(len(DAYS), 22)).cumsum(axis=0)
PRICES = pd.DataFrame(VALUES, DAYS, ["COIN", *(f"S{index}" for index in range(21))])
PRICES.loc[DAYS.day_of_week > 4, "S0":] = np.nan
PRICES.loc["2025-06-05", "S1"] = np.nan
WEEKDAYS = DAYS[DAYS.day_of_week < 5]


@pytest.fixture
def run_with_output(run_gpureg):
    PRICES.to_csv("wide.csv")
    return lambda command, status=0: run_gpureg(f"{command} --out out.csv", status)


def read_results(ticker):
    return pd.read_csv("out.csv", index_col="date", parse_dates=True).query("ticker == @ticker")


def compute_slopes(series):
    return series.rolling(4).apply(lambda window: np.polyfit(range(4), window, 1)[0])


@pytest.mark.parametrize(
    ("source", "batch_size"), [("wide.csv", 1), ("long.parquet", 100), ("stocks", 10**6)]
)
def test_unshared_dates_are_not_gaps(run_with_output, monkeypatch, source, batch_size):
    monkeypatch.setattr(batches, "BATCH_ROW_COUNT", batch_size)
    PRICES.melt(None, None, "ticker", "close", ignore_index=False).to_parquet("long.parquet")
    Path("stocks").mkdir()
    for ticker in PRICES:
        PRICES[ticker].dropna().rename("close").to_csv(f"stocks/{ticker}.csv")
    output = run_with_output(f"slope {source} --win 4")
    assert "excluded 2 dates" in output
    assert "2025-06-07, 2025-06-08\n" in output
    for ticker, dates in ("COIN", DAYS), ("S0", WEEKDAYS), ("S1", WEEKDAYS):
        series = PRICES.loc[dates, ticker]
        expected = compute_slopes(series)[series.notna()]
        np.testing.assert_allclose(read_results(ticker)["slope"], expected)


def test_last_row_of_one_stock_does_not_unrank_the_others(run_with_output):
    output = run_with_output("slope wide.csv --win 4")
    assert "trend on 2025-06-13" in output
    assert "not ranked" not in output
    (line,) = (line for line in output.splitlines() if "COIN" in line)
    friday = PRICES.loc["2025-06-13", "COIN"], compute_slopes(PRICES["COIN"])["2025-06-13"]
    assert [float(cell) for cell in line.split()[2:4]] == pytest.approx(friday, 1e-3)
    assert "up to 2025-06-14" in output


def test_returns_trends_and_plots_skip_unshared_dates(run_with_output):
    returns = PRICES.loc[WEEKDAYS].pct_change()
    assert "lacks 1 date " in run_with_output("ols wide.csv --returns --x S2")
    expected = np.polyfit(returns["S2"][1:], returns["S0"][1:], 1)[0]
    assert read_results("S0")["slope"].item() == pytest.approx(expected)
    run_with_output("ols wide.csv")
    for ticker in "S0", "COIN":
        series = PRICES[ticker].dropna()
        expected = np.polyfit(range(len(series)), series, 1)[0]
        assert read_results(ticker)["slope"].item() == pytest.approx(expected)
    run_with_output("regress wide.csv --win 4 --only COIN,S0 --stats r2 --plot out.svg")
    assert "COIN" in Path("out.svg").read_text("utf-8")


def test_gaps_that_leave_no_window_are_an_error(run_with_output):
    pd.concat([PRICES["COIN"][::2], PRICES["COIN"][1::2].rename("B")], axis=1, sort=True).to_csv(
        "a.csv"
    )
    assert "--own-dates" in run_with_output("slope a.csv --win 4", status=2)
    run_with_output("slope a.csv --win 4 --own-dates")
    np.testing.assert_allclose(read_results("COIN")["slope"], compute_slopes(PRICES["COIN"][::2]))


def test_benchmark_on_month_ends_is_not_matched_with_trading_days(run_with_output):
    for name, frequency in ("stock", "BME"), ("index", "ME"):
        dates = pd.date_range("2023-01-01", periods=24, freq=frequency, name="date")
        pd.Series(VALUES.flat[:24], dates, name="close").to_csv(f"{name}.csv")
    assert "dates that nearly match" in run_with_output(
        "ols stock.csv --x index.csv --returns", status=2
    )
