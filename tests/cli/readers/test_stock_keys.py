"""A long table whose ticker column has an unknown name is never read as another layout."""

import numpy as np
import pandas as pd
import pytest

from tests.support.command_layouts import (
    CLOSE,
    CLOSES,
    DAYS,
    LONG,
    SINGLE_SLOPE,
    SLOPES,
    VOLUME,
    assert_slopes,
    fit_last_window,
    write_csv,
)


def test_stocks_under_an_unknown_column_are_not_joined(run_slope):
    stacked = LONG.assign(date=pd.bdate_range(end=DAYS[-1], periods=12))
    write_csv(stacked.rename(columns={"ticker": "issuer"}))
    assert "--ticker 'issuer'" in run_slope("input.csv --own-dates", status=2)
    run_slope("input.csv --own-dates --ticker issuer")
    assert_slopes(SLOPES)


def test_stocks_without_a_ticker_column_are_not_treated_as_repeats(run_slope):
    write_csv(LONG.drop(columns="ticker"))
    error = run_slope("input.csv", status=2)
    assert "add the ticker" in error
    assert "--repeats" not in error


def test_stocks_under_a_numeric_key_are_not_joined(run_slope):
    write_csv({"date": DAYS, "firm_id": [71, 71, 71, 72, 72, 72], "close": CLOSE})
    assert "--ticker 'firm_id'" in run_slope("input.csv", status=2)


@pytest.mark.parametrize("price_name", ["close", "value"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_integer_key_of_stocks_that_never_overlap_is_rejected(run_slope, price_name, suffix):
    days = pd.bdate_range(DAYS[0], periods=12)
    prices = CLOSES.to_numpy().T.ravel()
    frame = pd.DataFrame({"date": days, "firm": np.repeat([17, 4], 6), price_name: prices})
    getattr(frame, f"to_{suffix}")(f"input.{suffix}", index=False)
    assert "--ticker 'firm'" in run_slope(f"input.{suffix}", status=2)
    run_slope(f"input.{suffix} --ticker firm --price {price_name}")
    assert_slopes({"17": SLOPES["007"], "4": SLOPES["XY"]}, days[-1])


def test_constant_integer_key_is_not_ranked_as_a_stock(run_slope):
    write_csv({"date": DAYS, "firm": 17, "value": CLOSE})
    assert "--ticker 'firm'" in run_slope("input.csv", status=2)
    run_slope("input.csv --wide")
    assert_slopes({"firm": 0, "value": SLOPES["XY"]})


LATER_DAYS = pd.bdate_range(DAYS[0], periods=12)
# The date of each row of LONG, which has the six rows of one stock and then those of the other.
ROW_DATES = {
    "shared": LONG["date"],
    "consecutive": LATER_DAYS,
    "alternating": LATER_DAYS[::2].append(LATER_DAYS[1::2]),
}


@pytest.mark.parametrize("price_name", ["close", "value"])
@pytest.mark.parametrize("schedule", ROW_DATES)
@pytest.mark.parametrize(
    ("key_name", "keys"), [("firm", [0, 1]), ("FIRM", [-1, 7]), ("", [10_001, 10_002])], ids=str
)
def test_integer_key_is_rejected_in_any_row_order(run_slope, price_name, schedule, key_name, keys):
    others = dict.fromkeys(("a", "b", "c"), LONG["close"] / 7)
    columns = {"date": ROW_DATES[schedule], **others, key_name: np.repeat(keys, 6)}
    write_csv(pd.DataFrame(columns | {price_name: LONG["close"]}).sort_values("date"))
    option = f"--ticker {key_name or 'column 5'!r}"
    assert option in run_slope("input.csv --own-dates --repeats last", status=2)
    run_slope(f"input.csv --own-dates {option} --price {price_name}")
    expected = dict(zip(map(str, keys), SLOPES.values(), strict=True))
    assert_slopes(expected, ROW_DATES[schedule].max())


@pytest.mark.parametrize("price_name", ["close", "value"])
def test_key_with_two_rows_per_stock_is_rejected(run_slope, price_name):
    write_csv({"date": LATER_DAYS, "firm": np.arange(12) // 2 + 5, price_name: LONG["close"]})
    assert "--ticker 'firm'" in run_slope("input.csv", status=2)


@pytest.mark.parametrize("price_name", ["close", "value"])
@pytest.mark.parametrize(
    ("key_name", "keys"), [("firm", [1.25, 1.5]), ("lot", [1, 2]), ("1234", [1, 2])], ids=str
)
def test_repeats_option_does_not_merge_rows_that_a_column_distinguishes(
    run_slope, price_name, key_name, keys
):
    write_csv({"date": LONG["date"], key_name: np.repeat(keys, 6), price_name: LONG["close"]})
    assert f"--ticker '{key_name}'" in run_slope("input.csv --repeats last", status=2)


@pytest.mark.parametrize(
    ("key_name", "keys"), [("last name", ["Ford", "Dell"]), ("firm", ["10,001", "10,002"])], ids=str
)
def test_key_that_resembles_a_field_or_a_fraction_is_rejected(run_slope, key_name, keys):
    write_csv({"date": LATER_DAYS, key_name: np.repeat(keys, 6), "close": LONG["close"]})
    assert f"--ticker '{key_name}'" in run_slope("input.csv", status=2)


def test_repeats_option_keeps_a_correction(run_slope):
    dates, close = DAYS.insert(0, DAYS[-1]), [1, *CLOSE]
    write_csv({"": range(7), "date": dates, "close": close, "volume": [1, *VOLUME]})
    assert "--repeats last" in run_slope("input.csv", status=2)
    run_slope("input.csv --repeats last")
    assert_slopes(SINGLE_SLOPE)
    write_csv({"date": dates, "XY": close, "007": [1, *CLOSES["007"]]})
    assert "--wide" in run_slope("input.csv --repeats last", status=2)
    run_slope("input.csv --repeats last --wide")
    assert_slopes(SLOPES)


def test_columns_that_cannot_be_keys_are_accepted(run_slope):
    steps = np.repeat([100, 200], 3)
    others = {"Shares Outstanding": steps, "year": steps + 1900, "n": VOLUME, "ratio": steps / 80}
    write_csv({"date": DAYS, "close": CLOSE, **others, "change": ["0.5%", "1%"] * 3})
    run_slope("input.csv")
    assert_slopes(SINGLE_SLOPE)
    write_csv({"date": DAYS, "FLAT": 50, "xy": VOLUME, "7203.T": steps})
    run_slope("input.csv")
    assert_slopes({"FLAT": 0, "xy": fit_last_window(VOLUME), "7203.T": fit_last_window(steps)})


def test_fraction_beyond_the_first_rows_shows_that_a_column_is_not_a_key(run_slope):
    days = pd.bdate_range(end=DAYS[-1], periods=100)
    write_csv({"date": days, "close": [*range(94), *CLOSE], "gains": [0] * 99 + [0.25]})
    run_slope("input.csv")
    assert_slopes(SINGLE_SLOPE)


def test_flag_column_needs_the_ignore_option(run_slope):
    write_csv({"date": DAYS, "close": CLOSE, "halted": np.repeat([0, 1], 3)})
    assert "--ignore 'halted'" in run_slope("input.csv", status=2)
    run_slope("input.csv --ignore halted")
    assert_slopes(SINGLE_SLOPE)
