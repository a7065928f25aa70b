"""Dates of `x` and `y` that nearly match are refused, and absent ones are gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gpureg
from gpureg import plot
from tests.support.linear_panels import (
    ARRAY_ENGINE,
    extend_stream,
)


def make_pair(y_dates, x_dates):
    """Return y, which is twice x, for pairs of dates."""
    values = np.random.default_rng(0).normal(size=len(x_dates))
    return pd.Series(2 * values, y_dates, name="y"), pd.Series(values, x_dates, name="x")


def convert_to_long(series):
    return pd.concat({"a": series, "b": series}, names=["ticker", "date"])


def convert_to_polars(series):
    return pl.from_pandas(series.rename_axis("date").reset_index())


LAST_TRADING_DAYS = pd.date_range("2023", periods=24, freq="BME")
MONTH_ENDS = pd.date_range("2023", periods=24, freq="ME")
YEAR = pd.bdate_range("2024", periods=260)
FRIDAYS = pd.date_range("2024", periods=52, freq="W-FRI")
GOOD_FRIDAY = pd.Timestamp("2024-03-29")


@pytest.mark.parametrize(
    ("y", "x"),
    [
        make_pair(LAST_TRADING_DAYS, MONTH_ENDS),
        make_pair(*(d.strftime("%Y%m%d").astype(int) for d in (MONTH_ENDS, LAST_TRADING_DAYS))),
        make_pair(LAST_TRADING_DAYS.strftime("%F"), MONTH_ENDS.strftime("%F")),
        make_pair(YEAR.tz_localize("Europe/London"), YEAR.tz_localize("UTC")),
        make_pair(FRIDAYS.where(FRIDAYS != GOOD_FRIDAY, pd.Timestamp("2024-03-28")), FRIDAYS),
        (pd.Series(1.0, MONTH_ENDS, name="y"), pd.Series(1.0, YEAR, name="x")),
    ],
    ids=["months", "integers", "text", "zones", "one week", "monthly on daily"],
)
def test_dates_that_nearly_match_are_refused(y, x):
    for call in (
        lambda: gpureg.slope(y, 3, x=x, **ARRAY_ENGINE),
        lambda: gpureg.slope(y, 3, x=x.rename_axis("date").reset_index(), **ARRAY_ENGINE),
        lambda: gpureg.slope(xr.DataArray(y), 3, x=xr.DataArray(x), **ARRAY_ENGINE),
        lambda: gpureg.slope(convert_to_polars(y), 3, x=convert_to_polars(x), **ARRAY_ENGINE),
        lambda: gpureg.slope(convert_to_long(y), 3, x=x, by="ticker", **ARRAY_ENGINE),
        lambda: gpureg.slope(
            convert_to_long(y), 3, x=convert_to_long(x), by="ticker", **ARRAY_ENGINE
        ),
        lambda: gpureg.ols(y, (), weights=x.abs(), **ARRAY_ENGINE),
        lambda: extend_stream(y, x),
        lambda: plot.fit(y, x),
    ):
        with pytest.raises(ValueError, match=r"dates? that nearly match.*to_period"):
            call()


def test_the_remedies_for_near_matches_keep_every_date():
    y, x = make_pair(LAST_TRADING_DAYS, MONTH_ENDS)
    with pytest.raises(ValueError, match=r"7 dates .* 2023-04-30 in x and 2023-04-28 in y"):
        gpureg.ols(y, x, **ARRAY_ENGINE)
    fit = gpureg.ols(y.to_period("M"), x.to_period("M"), **ARRAY_ENGINE)
    assert_allclose([fit.nobs, fit.slope], [24, 2])
    y, x = make_pair(YEAR.tz_localize("Europe/London"), YEAR.tz_localize("UTC"))
    fit = gpureg.ols(y.tz_localize(None), x.tz_localize(None), **ARRAY_ENGINE)
    assert_allclose([fit.nobs, fit.slope], [260, 2])


@pytest.mark.parametrize("convert", [pd.Series, xr.DataArray, convert_to_polars])
@pytest.mark.parametrize(
    ("y_dates", "x_dates"),
    [
        (YEAR, YEAR[100:]),
        (YEAR[:150], YEAR[100:]),
        (YEAR, YEAR.delete([3, 50, 51])),
        (YEAR.delete([4, 49, 200]), YEAR.delete([3, 50, 51])),
        (FRIDAYS, YEAR.drop([GOOD_FRIDAY, FRIDAYS[30]])),
        (YEAR, LAST_TRADING_DAYS),
    ],
    ids=["later", "overlap", "holidays", "two markets", "weekly on daily", "daily on monthly"],
)
def test_a_benchmark_may_lack_dates(convert, y_dates, x_dates):
    y, x = (pd.Series(d.day_of_year, d, name=n) for d, n in ((y_dates, "y"), (x_dates, "x")))
    nobs = gpureg.ols(convert(y), convert(x), **ARRAY_ENGINE).nobs
    nobs = nobs["nobs"] if isinstance(nobs, pl.DataFrame) else nobs
    assert np.asarray(nobs).item() == len(y_dates.intersection(x_dates))
