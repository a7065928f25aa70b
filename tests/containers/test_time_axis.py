"""The labels decide which axis is time, or the call is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gpureg
from gpureg import Stream
from tests.support.linear_panels import (
    ARRAY_ENGINE,
    DAYS,
    SLOPES,
    WIDE,
    extend_stream,
)


def make_transposed_polars(date_format):
    return pl.DataFrame(dict(zip(DAYS.strftime(date_format), WIDE.to_numpy(), strict=True)))


@pytest.mark.parametrize(
    ("y", "time_axis"),
    [
        (xr.DataArray(WIDE), 0),
        (xr.DataArray(WIDE.set_axis(pd.period_range("2024", periods=6, freq="M"))), 0),
        (xr.DataArray(WIDE.to_numpy(), dims=("time", "ticker")), 0),
        (xr.DataArray(WIDE.to_numpy(), {"when": ("row", DAYS)}, ("row", "ticker")), 0),
        (xr.DataArray(WIDE).assign_coords(listed=("dim_1", DAYS[:4])), 0),
        (xr.DataArray(WIDE.to_numpy(), {"date": DAYS, "expiry": DAYS[:4]}), 0),
        (WIDE.T, 1),
        (WIDE.T.set_axis(DAYS.strftime("%Y-%m-%d"), axis=1), 1),
        (WIDE.T.set_axis(pd.RangeIndex(2010, 2016, name="year"), axis=1), 1),
        (make_transposed_polars("%Y-%m-%d"), 1),
        (make_transposed_polars("%Y%m%d"), 1),
    ],
)
def test_the_axis_with_dates_is_time(y, time_axis):
    assert_allclose(
        np.moveaxis(gpureg.slope(y, 3, **ARRAY_ENGINE).to_numpy(), time_axis, 0), SLOPES
    )
    returns = np.moveaxis(gpureg.returns(y).to_numpy(), time_axis, 0)
    assert_allclose(returns[:, 1:], WIDE.pct_change().iloc[:, 1:])
    assert_allclose(extend_stream(y).to_numpy().reshape(4, -1)[:, -1], 1)
    with pytest.raises(ValueError, match=f"dates lie along axis {time_axis}.*cross-section"):
        gpureg.ols(y, np.arange(4), **ARRAY_ENGINE)
    slopes = gpureg.ols(y, np.arange(6), axis=time_axis, **ARRAY_ENGINE).slope
    assert_allclose(slopes.to_numpy().reshape(4, -1)[:, -1], 1)


def test_an_explicit_axis_or_dated_rows_override_dated_columns():
    assert_allclose(gpureg.slope(WIDE.T, 3, axis=0, **ARRAY_ENGINE)[2:], 20)
    assert_allclose(gpureg.slope(xr.DataArray(WIDE), 3, axis=1, **ARRAY_ENGINE)[:, 2:], 20)
    expiries = WIDE.set_axis(DAYS[:4], axis=1)
    assert_allclose(gpureg.slope(expiries, 3, **ARRAY_ENGINE), SLOPES)
    assert_allclose(gpureg.slope(expiries.reset_index(), 3, **ARRAY_ENGINE).iloc[:, 1:], SLOPES)
    stream = Stream(2, stats="slope", **ARRAY_ENGINE)
    stream.update(expiries.reset_index(drop=True)[:1])
    assert_allclose(stream.update(expiries.reset_index(drop=True)[1:2]).slope, [1] * 4)
    y = xr.DataArray(WIDE.to_numpy(), {"step": ("row", range(6))}, ("row", "ticker"))
    assert_allclose(gpureg.slope(y, 3, time="step", **ARRAY_ENGINE), SLOPES)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (WIDE.T.iloc[:, ::-1], "dates must increase"),
        (make_transposed_polars("%Y-%m-%d")[:, ::-1], "column names must increase"),
        (WIDE.T.set_axis(pd.Index(range(4), name="permno")).reset_index(), "except .* 'permno'"),
        (make_transposed_polars("%Y-%m-%d").with_row_index("permno"), "except .* 'permno'"),
        (xr.DataArray(np.ones((3, 3, 3)), dims=("date", "time", "ticker")), "dates along each"),
    ],
)
def test_unclear_axes_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        gpureg.slope(y, 3, **ARRAY_ENGINE)


@pytest.mark.parametrize("dtype", [int, str])
def test_an_unnamed_yyyymm_index_is_time(dtype):
    months = pd.period_range("2023-01", periods=14, freq="M").strftime("%Y%m").astype(dtype)
    frame = pd.DataFrame({"A": np.arange(14.0), "B": np.arange(14.0) + 20}, months)
    assert gpureg.slope(frame.T, 2, engine="array").iloc[-1, -1] == pytest.approx(1)
    with pytest.raises(ValueError, match="must increase"):
        gpureg.slope(frame[::-1], 2, engine="array")


def test_a_few_row_numbers_that_resemble_yyyymm_are_not_time():
    series = pd.Series([1, 3], [200105, 200101])
    assert gpureg.slope(series, 2, engine="array").iloc[-1] == pytest.approx(2)


UNNAMED_TIMES = {
    "years": range(2015, 2021),
    "float years": np.arange(2015.0, 2021),
    "text years": [str(year) for year in range(2015, 2021)],
    "fiscal years": [f"FY{year}" for year in range(2015, 2021)],
    "YYYYMM": [202311, 202312, 202401, 202402, 202403, 202404],
    "event days": range(-3, 3),
    "positions": range(6),
}


@pytest.mark.parametrize("times", UNNAMED_TIMES.values(), ids=UNNAMED_TIMES)
@pytest.mark.parametrize(
    "tickers",
    [
        list("abcd"),
        ["600519", "600036", "000001", "000002"],
        pd.CategoricalIndex(list("abcd")),
        ["a", None, "c", "d"],
    ],
    ids=["letters", "digits", "categories", "missing"],
)
def test_tickers_are_never_the_default_time_axis(times, tickers):
    frame = pd.DataFrame(WIDE.to_numpy().T, tickers, times)
    for y, time_axis in (frame, 1), (xr.DataArray(frame.T), 0):
        message = f"may be times; pass axis={time_axis}"
        with pytest.raises(ValueError, match=message):
            gpureg.slope(y, 3, **ARRAY_ENGINE)
        with pytest.raises(ValueError, match=message):
            gpureg.returns(y)
        with pytest.raises(ValueError, match=message):
            gpureg.ols(y, (), **ARRAY_ENGINE)
        with pytest.raises(ValueError, match=message):
            extend_stream(y)
        slopes = gpureg.slope(y, 3, axis=time_axis, **ARRAY_ENGINE).to_numpy()
        assert_allclose(np.moveaxis(slopes, time_axis, 0), SLOPES)


def test_a_few_yyyymmdd_columns_are_time():
    frame = WIDE.T.set_axis(DAYS.strftime("%Y%m%d").astype(int), axis=1)
    assert_allclose(gpureg.slope(frame, 3, **ARRAY_ENGINE).T, SLOPES)


def test_years_as_columns_need_an_axis_whatever_labels_the_rows():
    frame = WIDE.T.set_axis([str(year) for year in range(2015, 2021)], axis=1)
    for y in (
        frame.set_axis([10107, 14593, 11850, 12490]),
        frame.reset_index(drop=True),
        pd.concat({"sales": frame}),
        pl.from_pandas(frame),
    ):
        with pytest.raises(ValueError, match="may be times; pass axis=1"):
            gpureg.slope(y, 3, **ARRAY_ENGINE)
        assert_allclose(gpureg.slope(y, 3, axis=1, **ARRAY_ENGINE).to_numpy().T, SLOPES)


@pytest.mark.parametrize(
    ("index", "columns"),
    [
        (range(6), range(4)),
        (range(2015, 2021), list("abcd")),
        (range(2015, 2021), [2001, 2002, 2003, 2004]),
        ([f"2024-W{week}" for week in range(10, 16)], [10107, 14593, 11850, 12490]),
        (pd.Index(["Jan", "Feb", "Mar", "Apr", "May", "Jun"], name="month"), range(4)),
        (DAYS, [2001, 2002, 2003, 2004]),
    ],
)
def test_rows_that_may_be_times_stay_the_default_axis(index, columns):
    frame = pd.DataFrame(WIDE.to_numpy(), index, columns)
    assert_allclose(gpureg.slope(frame, 3, **ARRAY_ENGINE), SLOPES)
