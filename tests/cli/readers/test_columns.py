"""Selection of columns and rows, by name and by option."""

import re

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
    write_csv,
)


@pytest.mark.parametrize(
    "columns",
    [
        {"Date": DAYS, "PX_OPEN": VOLUME, "PX_LAST": CLOSE, "PX_VOLUME": VOLUME, "EPS": "#N/A N/A"},
        {"date": DAYS, "1. open": VOLUME, "4. close": CLOSE, "5. volume": VOLUME},
        {"timestamp": DAYS.as_unit("ns").asi8, "close": CLOSE},
        {"timestamp": DAYS.as_unit("us").asi8, "close": CLOSE},
        {"date": DAYS, "close": CLOSE, "currency": "USD", "volume": VOLUME},
        {"year": 2025, "date": DAYS, "close": CLOSE},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_fields_of_one_stock_are_not_ranked_as_stocks(run_slope, columns):
    write_csv(columns)
    run_slope("input.csv")
    assert_slopes(SINGLE_SLOPE)


@pytest.mark.parametrize(
    ("columns", "option"),
    [
        ({"date": DAYS, "PX_SETTLE": CLOSE, "PX_VOLUME": VOLUME}, "--price PX_SETTLE"),
        ({"DATE": DAYS, "OPEN": VOLUME, "LOW": VOLUME, "LAST": CLOSE}, "--price LAST"),
        ({"volume": 45_000 + VOLUME, "session": DAYS, "close": CLOSE}, "--date session"),
        ({"": 45_000 + VOLUME, "session": DAYS, "close": CLOSE}, "--date session"),
        ({"date": DAYS.strftime("%y%m%d"), "close": CLOSE}, "--date-format %y%m%d"),
        ({"date": DAYS, "weekday": DAYS.day_name(), "close": CLOSE}, "--ignore weekday"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unknown_column_needs_the_option_that_the_error_names(run_slope, columns, option):
    write_csv(columns)
    assert option.split()[0] in run_slope("input.csv", status=2)
    run_slope(f"input.csv {option}")
    assert_slopes(SINGLE_SLOPE)


@pytest.mark.parametrize("name", ["LOW", "DAY", "TIME", "CODE", "PRC", "CLOSE"])
def test_ticker_may_be_spelled_like_a_field(run_slope, name):
    CLOSES.rename(columns={"XY": name}).to_csv("input.csv")
    is_ambiguous = name in ("CODE", "PRC", "CLOSE")
    if is_ambiguous:
        assert "--wide" in run_slope("input.csv", status=2)
    run_slope("input.csv" + " --wide" * is_ambiguous)
    assert_slopes({"007": SLOPES["007"], name: SLOPES["XY"]})


@pytest.mark.parametrize("spelling", ["xy", "XY.", "\uff38\uff39"])
def test_one_stock_is_not_split_between_two_spellings(run_slope, spelling):
    write_csv(LONG.assign(ticker=LONG["ticker"].mask(LONG.index == 8, spelling)))
    assert "may be one stock" in run_slope("input.csv", status=2)
    write_csv(LONG.replace("007", spelling))
    run_slope("input.csv")
    assert_slopes({spelling: SLOPES["007"], "XY": SLOPES["XY"]})


def test_columns_names_a_file_without_a_header(run_slope):
    columns = {"date": DAYS.strftime("%Y.%m.%d"), "time": "00:00", "close": CLOSE, "volume": VOLUME}
    write_csv(columns, header=False)
    assert "--columns" in run_slope("input.csv", status=2)
    assert "more fields" in run_slope("input.csv --columns date,time,close", status=2)
    run_slope("input.csv --columns date,time,close,volume")
    assert_slopes(SINGLE_SLOPE)
    assert len(pd.read_parquet("out.parquet")) == len(DAYS)


def test_negative_crsp_price_is_a_midpoint(run_slope):
    table = LONG.replace({"ticker": {"007": 10_001, "XY": 10_002}})
    table["close"] *= np.tile([1, -1, -1], 4)
    table.loc[0, "close"] = 0
    write_csv(table.set_axis(["date", "PERMNO", "PRC"], axis=1).assign(TICKER="REUSED"))
    assert "midpoints" in run_slope("input.csv")
    assert_slopes({"10001": SLOPES["007"], "10002": SLOPES["XY"]})
    assert len(pd.read_parquet("out.parquet")) == len(LONG) - 1
    write_csv({"date": DAYS, "adj close": -CLOSE})
    run_slope("input.csv")
    assert_slopes({"input": -SLOPES["XY"]})


def test_where_selects_the_series_that_the_error_names(run_slope):
    bonds = LONG[::2].assign(close=1000.0, series="N1", trades=3)
    table = pd.concat([bonds, LONG.assign(series="EQ", trades=5)]).sort_index()
    write_csv(table.set_axis(["DATE1", " SYMBOL", " CLOSE_PRICE", " SERIES", " TRADES"], axis=1))
    error = run_slope("input.csv", status=2)
    assert "--where SERIES=EQ" in error
    assert "--ticker" not in error
    assert "--repeats" not in error
    run_slope("input.csv --where series=EQ --where SERIES=BE")
    assert_slopes(SLOPES)
    assert "no prices for --where" in run_slope("input.csv --where SERIES=EQ --where TRADES=3", 2)
    assert "--where 'KIND' is not a column" in run_slope("input.csv --where KIND=EQ", status=2)


def test_every_omitted_stock_is_named(run_slope):
    blank = [LONG[:6].assign(ticker=f"BLANK{index}", close=np.nan) for index in range(12)]
    early, late = LONG[:1].assign(ticker="EARLY"), LONG[5:6].assign(ticker="LATE")
    write_csv(pd.concat([LONG, *blank, early, late]))
    output = run_slope("input.csv --start 2025-03-04")
    assert {f"BLANK{index}" for index in range(12)} | {"EARLY", "LATE"} < {
        *re.findall(r"\w+", output)
    }
