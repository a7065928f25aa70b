"""Dates, times of day and time zones."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.support.command_layouts import (
    CLOSE,
    CLOSES,
    DAYS,
    SINGLE_SLOPE,
    SLOPES,
    assert_slopes,
    read_contents,
    write_csv,
)

MINUTES = pd.date_range("2025-03-03 09:58", periods=6, freq="min")


def test_row_number_is_not_a_date(run_slope):
    write_csv({"id": 45_000 - np.arange(6), "day": range(1, 7), "close": CLOSE})
    assert "--date" in run_slope("input.csv", status=2)


@pytest.mark.parametrize("unit", ["ns", "us"])
def test_each_parquet_column_has_its_own_zone(run_slope, unit):
    dates = DAYS.as_unit(unit).tz_localize("Australia/Sydney")
    table = pd.DataFrame({"saved": DAYS.tz_localize("UTC"), "date": dates, "close": CLOSE})
    table.to_parquet("input.parquet")
    run_slope("input.parquet")
    assert_slopes(SINGLE_SLOPE)
    table.rename(columns={"date": "session"}).to_parquet("input.parquet")
    assert "--date" in run_slope("input.parquet", status=2)


def test_named_zone_is_applied_or_rejected(run_slope):
    times = pd.date_range("2025-11-02 05:00", periods=6, freq="20min", tz="UTC")
    texts = times.tz_convert("America/New_York").strftime("%Y-%m-%d %H:%M:%S %Z")
    write_csv({"date": texts, "close": CLOSE})
    run_slope("input.csv")
    assert_slopes(SINGLE_SLOPE, "2025-11-02 06:40")
    for dates in texts.str.replace("EST", "CST"), texts.str.replace(" EDT", ""):
        write_csv({"date": dates, "close": CLOSE})
        assert re.search("[CE]ST' is not a date.* as an offset", run_slope("input.csv", status=2))


@pytest.mark.parametrize(
    "columns",
    [
        {"datetime": MINUTES.strftime("%Y%m%d%H%M")},
        {"open_time": MINUTES.as_unit("ms").asi8},
        {"date": MINUTES.date, "time": MINUTES.strftime("%H%M%S").astype(int)},
        {"date": (MINUTES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)},
    ],
    ids=["compact", "milliseconds", "time column", "serial"],
)
def test_minute_is_not_called_a_day(run_slope, columns):
    write_csv(columns | {"close": CLOSE})
    output = run_slope("input.csv")
    assert_slopes(SINGLE_SLOPE, MINUTES[-1])
    assert "day" not in output
    assert all(text in output for text in ("4-bar trend", "slope/bar", "6 bars"))


def test_time_column_is_used_beyond_the_first_rows(run_slope):
    rows = [
        (time.date(), time.time(), f"S{index}", close)
        for time, close in zip(MINUTES, CLOSE, strict=True)
        for index in range(70)
    ]
    write_csv(pd.DataFrame(rows, columns=["date", "time", "ticker", "close"]))
    run_slope("input.csv")
    assert_slopes({f"S{index}": SLOPES["XY"] for index in range(70)}, MINUTES[-1])


@pytest.mark.parametrize("frequency", ["D", "W"])
def test_period_ordinal_is_not_a_date(run_slope, frequency):
    periods = pd.period_range("2008-03-03", periods=6, freq=frequency, name="date")
    CLOSES.set_axis(periods).to_parquet("input.parquet")
    assert "is not a date" in run_slope("input.parquet", status=2)


def test_year_column_holds_dates(run_slope):
    CLOSES.set_axis(pd.RangeIndex(1995, 2001, name="year")).to_csv("input.csv")
    assert "day" not in run_slope("input.csv")
    assert_slopes(SLOPES, "2000-01-01")
    CLOSES.to_csv("input.csv")
    assert "4-day trend" in run_slope("input.csv")


@pytest.mark.parametrize(
    "days",
    [
        pd.date_range("2024-01-01", periods=12),
        pd.date_range("2023-01-01", periods=24, freq="MS"),
        pd.bdate_range("2024-03-01", "2024-03-12"),
        pd.date_range("2023-12-01", periods=12).append(pd.date_range("2024-01-01", periods=2)),
    ],
)
def test_ambiguous_day_and_month_are_rejected_at_any_frequency(days):
    with pytest.raises(ValueError, match="the day or the month first"):
        read_contents(pd.DataFrame({"A": 1}, days.strftime("%d/%m/%Y")).to_csv())


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ("date,A\n1871.1,2\n1871.09,1\n", "1871-10-01"),
        ("date,time,close\n2024-01-15,10:31,2\n2024-01-15,9:30:00,1\n", "2024-01-15 10:31"),
        ("date,time,close\n2024-01-15,15:59,1\n2024-01-16,15:58,2\n", "2024-01-16"),
    ],
)
def test_decimal_months_and_a_column_of_times(content, last):
    rows = read_contents(content).rows
    assert (list(rows.prices), rows.dates[-1]) == ([1, 2], pd.Timestamp(last))


def test_two_digit_year_is_not_in_the_future():
    rows = read_contents("date,A\n12/31/68,1\n1/2/69,2\n1/15/24,3\n").rows
    assert [date.year for date in rows.dates.tolist()] == [1968, 1969, 2024]


@pytest.mark.parametrize("first", ["", "code"])
def test_row_number_or_code_is_not_selected_as_the_date(first):
    rows = read_contents(f"{first},day,close\n10001,2024-01-16,2\n10002,2024-01-15,1\n").rows
    assert sorted(rows.dates) == list(pd.date_range("2024-01-15", periods=2))


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "+05:30"])
def test_midnight_in_any_zone_is_that_date(zone):
    table = pd.DataFrame({"MET": [1, 2]}, pd.date_range("2024-01-15", periods=2, tz=zone))
    assert list(read_contents(table, table.to_csv()).rows.dates) == [*table.tz_localize(None).index]


def test_times_with_zones_are_matched_and_ordered_as_instants():
    times = pd.date_range("2024-11-03 05:00", periods=4, freq="30min")  # Daylight saving time ends.
    table = pd.DataFrame({"A": range(4)}, times.tz_localize("UTC"))
    local = table.tz_convert("America/New_York")
    rows = read_contents(local, local.to_csv(), table.tz_convert("Asia/Kolkata").to_csv()).rows
    assert (list(rows.dates), list(rows.prices)) == (list(times), [0, 1, 2, 3])
    with pytest.raises(ValueError, match="some without"):
        read_contents(local, table.tz_localize(None))
