"""`gpureg slope` and `gpureg regress`: windows, calendars and rankings."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from gpureg.cli import batches, dataset, main
from tests.support.command_output import parse_ranking, parse_ticker_order
from tests.support.command_prices import DAYS, PRICES


def test_sample_ranking_matches_polyfit(capsys):
    last = pd.read_csv(dataset.SAMPLE_PATH, index_col="Date").tail(20)
    trends = last.apply(lambda y: np.polyfit(np.arange(20), y, 1)[0] / y.iloc[-1])
    assert main(["slope", "--win", "20"]) == 0
    output = capsys.readouterr().out
    expected = [
        (name, f"{trend:+.3%}") for name, trend in trends.sort_values(ascending=False).items()
    ]
    assert parse_ranking(output) == expected
    assert "Quandl" in output
    assert "on the cpu engine in" in output


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ("--win 5", np.ones(5)),
        ("--expanding", np.ones(30)),
        ("--weights 1,2,4", [1, 2, 4]),
        ("--halflife 4", 0.5 ** (np.arange(30)[::-1] / 4)),
        ("--lam 0.8 --win 6", 0.8 ** np.arange(6)[::-1]),
    ],
)
def test_each_window_type_matches_weighted_polyfit(fetch_results, options, weights):
    length = len(weights)
    expected = np.polyfit(np.arange(length), PRICES.B[-length:], 1, w=np.sqrt(weights))[0]
    assert fetch_results(f"slope wide.csv {options}").slope["B"].iloc[-1] == pytest.approx(expected)


def test_log_prices(fetch_results):
    slopes = fetch_results("slope wide.csv --win 7 --log").slope
    assert slopes["A"].iloc[-1] == pytest.approx(np.polyfit(range(7), np.log(PRICES.A[-7:]), 1)[0])


def test_min_r2_omits_stocks_with_lower_r2(run_gpureg):
    r2 = PRICES.tail(20).apply(lambda p: np.corrcoef(np.arange(20), p)[0, 1] ** 2)
    output = run_gpureg(f"slope wide.csv --min-r2 {r2.median()}")
    assert set(parse_ticker_order(output)) == set(r2.nlargest(2).index)
    assert "no clear trend (--min-r2)" in output


@pytest.mark.parametrize("options", ["--only A", "--only a,B", ""])
def test_date_that_only_other_stocks_have_is_a_gap(fetch_results, monkeypatch, options):
    monkeypatch.setattr(batches, "BATCH_ROW_COUNT", 1)
    PRICES.assign(A=PRICES.A.drop(DAYS[-2])).to_csv("wide.csv")
    slopes = fetch_results(f"slope wide.csv --win 4 --min-periods 3 {options}").slope["A"]
    assert len(slopes) == 29
    assert slopes.iloc[-1] == pytest.approx(
        np.polyfit([0, 1, 3], PRICES.A.iloc[[-4, -3, -1]], 1)[0]
    )


def test_stocks_without_shared_dates_allocate_no_dense_grid(run_gpureg):
    rows = np.arange(20_000)
    ticks = {"date": rows.astype("M8[s]"), "ticker": rows % 2000, "close": 1.0 + rows}
    pd.DataFrame(ticks).to_parquet("ticks.parquet")
    tracemalloc.start()
    output = run_gpureg("slope ticks.parquet --win 5")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 20_000 * 8 / 10
    assert "--own-dates" in output
    output = run_gpureg("slope ticks.parquet --win 5 --own-dates")
    assert len(re.findall(r" \+2000 ", output)) == 2000


def test_negative_prices_do_not_reverse_the_ranking(run_gpureg):
    rising, falling = np.array([-8.0, -7, -5, -2]), np.array([-2.0, -3, -6, -14])
    pd.DataFrame({"DOWN": falling, "UP": rising}, DAYS[:4]).to_csv("wide.csv")
    assert parse_ranking(run_gpureg("slope wide.csv --win 2")) == [
        ("UP", "+150.000%"),
        ("DOWN", "-57.143%"),
    ]
    assert parse_ticker_order(run_gpureg("slope wide.csv --win 3 --returns")) == ["UP", "DOWN"]
    assert "no logarithm for 8 prices" in run_gpureg("slope wide.csv --win 3 --log")


def test_suspended_ashares_are_not_ranked(data_directory, run_gpureg):
    path = data_directory / "ashares_2015_2016.parquet"
    long = pd.read_parquet(path)
    recent = long[long.date >= np.unique(long.date)[-20]]
    output = run_gpureg(f"slope {path}")
    assert len(parse_ranking(output)) == (recent.groupby("ticker").close.count() == 20).sum()
    assert "3,023 stocks x 488 days" in output


@pytest.mark.parametrize("win", [10, "14D"])
def test_moments_match_pandas(fetch_results, win):
    names = ["sum", "mean", "std", "var", "skew", "kurt"]
    stats = ",".join([*names, "zscore", "cov", "corr"])
    actual = fetch_results(f"regress wide.csv --win {win} --x MKT --stats {stats}").loc["A"]
    windows = PRICES.A.rolling(win)
    expected = windows.agg(names).assign(
        zscore=(PRICES.A - windows.mean()) / windows.std(),
        cov=windows.cov(PRICES.MKT),
        corr=windows.corr(PRICES.MKT),
    )
    np.testing.assert_allclose(actual[9:], expected[9:], rtol=1e-6)


def test_a_column_of_weights_multiplies_those_of_a_decay(fetch_results):
    volume = np.arange(30) % 7 + 1
    pd.DataFrame({"close": PRICES.A, "volume": volume}).to_csv("A.csv")
    weights = volume * 0.8 ** np.arange(30)[::-1]
    expected = np.polyfit(range(30), PRICES.A, 1, w=np.sqrt(weights))[0]
    slopes = fetch_results("slope A.csv --lam 0.8 --weights volume --plot a.png").slope
    assert slopes.iloc[-1] == pytest.approx(expected)
