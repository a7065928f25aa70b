"""Every container gives the array's results, under the labels of its input."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import gpureg
from gpureg import Decay
from tests.support.tables import (
    ARRAY_ENGINE,
    DAYS,
    LONG,
    LONG_INDICES,
    MARKET,
    TICKERS,
    WIDE,
    Y,
    compute_array_slopes,
    convert_to_polars,
    convert_to_xarray,
)

CALLS = {
    "slope": lambda y, **options: gpureg.slope(y, 4, min_periods=3, **options, **ARRAY_ENGINE),
    "mean": lambda y, **options: gpureg.mean(y, Decay(lam=0.5), **options, **ARRAY_ENGINE),
    "std": lambda y, **options: gpureg.std(y, 3, **options, **ARRAY_ENGINE),
    "too long": lambda y, **options: gpureg.std(y, 30, min_periods=9, **options, **ARRAY_ENGINE),
    "rise_over_run": lambda y, **options: gpureg.rise_over_run(y, 3, **options, **ARRAY_ENGINE),
    "regress": lambda y, **options: (
        gpureg.regress(y, 4, stats=("r2", "pvalue"), **options, **ARRAY_ENGINE).pvalue
    ),
    "returns": lambda y, pad=None, **options: gpureg.returns(y, **options),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_function_through_every_container(call):
    expected = call(Y, axis=0, pad=True)
    frame = pd.DataFrame(expected, DAYS, TICKERS)
    assert_frame_equal(call(WIDE), frame)
    assert_frame_equal(call(WIDE.T, axis=1), frame.T)
    assert_frame_equal(call(WIDE.reset_index()), frame.reset_index())
    pd.testing.assert_series_equal(call(WIDE.a), frame.a)
    xr.testing.assert_allclose(call(convert_to_xarray(WIDE), axis="date"), convert_to_xarray(frame))
    xr.testing.assert_allclose(call(convert_to_xarray(WIDE).T), convert_to_xarray(frame).T)
    xr.testing.assert_allclose(call(WIDE.to_xarray(), axis="date"), frame.to_xarray())

    table = convert_to_polars(WIDE)
    for result in (
        call(table),
        call(table.lazy()).collect(),
        table.select("date", call(pl.col(TICKERS))),
    ):
        assert result.schema == table.schema
        assert result["a"].null_count() == frame.a.isna().sum()
        assert_allclose(result.drop("date").to_numpy(), expected)
    assert_allclose(call(table["a"]).to_numpy(), frame.a)

    rows, keys = pl.from_pandas(LONG), {"by": "ticker", "time": "date"}
    for result in (
        call(LONG.close, by=LONG.ticker, time=LONG.date),
        call(LONG, **keys).close,
        call(LONG.set_index(["ticker", "date"]).close, by="ticker"),
        call(LONG.set_index("date"), by="ticker").close,
        call(rows["close"], by=rows["ticker"], time=rows["date"]),
        call(rows, **keys)["close"],
        call(rows.lazy(), **keys).collect()["close"],
        rows.select(call(pl.col("close"), **keys))["close"],
        call(LONG.reset_index().to_xarray().set_coords(["ticker", "date"])["close"], **keys),
    ):
        assert_allclose(result.to_numpy(), expected[LONG_INDICES])


def test_results_with_one_more_axis():
    expected = gpureg.polyfit(Y, 4, 2, axis=0, pad=True, **ARRAY_ENGINE)
    assert_allclose(gpureg.polyfit(WIDE, 4, 2, **ARRAY_ENGINE)["a", 2], expected[:, 1, 2])
    assert_allclose(gpureg.polyfit(WIDE.a, 4, 2, **ARRAY_ENGINE), expected[:, 1])
    assert_allclose(
        gpureg.polyfit(convert_to_polars(WIDE), 4, 2, **ARRAY_ENGINE)["a"].to_numpy(),
        expected[:, 1],
    )
    query = (
        convert_to_polars(WIDE)
        .lazy()
        .select(gpureg.polyfit(pl.col("a"), 4, 2, **ARRAY_ENGINE).arr.get(2))
    )
    assert_allclose(query.collect()["a"].to_numpy(), expected[:, 1, 2])
    result = gpureg.polyfit(convert_to_xarray(WIDE), 4, 2, axis="date", **ARRAY_ENGINE)
    assert_allclose(result.sel(ticker="a", power=2), expected[:, 1, 2])
    assert_array_equal(gpureg.windows(pd.Series([1, 2, 3]), 2), [[np.nan, 1], [1, 2], [2, 3]])
    assert gpureg.windows(pl.Series([1, 2, 3]), 2).to_list() == [[None, 1], [1, 2], [2, 3]]


@pytest.mark.parametrize(
    ("y", "options", "error", "message"),
    [
        (convert_to_polars(WIDE).reverse(), {}, ValueError, r"dates must increase.*sort\(\)"),
        (WIDE.reset_index()[::-1], {}, ValueError, "dates must increase"),
        (convert_to_xarray(WIDE)[::-1], {"axis": 0}, ValueError, r"sortby\('date'\)"),
        (convert_to_xarray(WIDE), {"axis": "day"}, ValueError, "axis='day' is not a dimension"),
        (WIDE.to_xarray(), {}, ValueError, "axis= must name its time"),
        (LONG.set_index(["date", "ticker"]), {}, ValueError, "some repeat.*by="),
        (LONG, {}, TypeError, "column 'ticker' has dtype"),
        (pl.from_pandas(LONG), {}, TypeError, "column 'ticker' has dtype"),
        (LONG, {"by": "ticker"}, ValueError, "by= needs each row's date"),
        (pl.col("a"), {"by": "ticker"}, ValueError, "by= needs each row's date"),
        (pl.col("a"), {"min_periods": 9}, ValueError, "min_periods=9"),
        (pl.col("a"), {"x": pl.col("b", "c")}, ValueError, "x selects several columns"),
        (convert_to_polars(WIDE).lazy(), {"min_periods": 9}, ValueError, "min_periods=9"),
        (
            WIDE,
            {"x": convert_to_xarray(MARKET)},
            TypeError,
            "xarray DataArray, which cannot be aligned",
        ),
        (
            convert_to_polars(WIDE),
            {"x": pl.col("a", "b")},
            ValueError,
            "x is an expression for 2 columns",
        ),
        (
            convert_to_polars(WIDE),
            {"x": convert_to_polars(MARKET.tz_localize("UTC"))},
            ValueError,
            "time zone",
        ),
        (WIDE, {"out": np.empty((14, 3))}, TypeError, "out is for arrays"),
    ],
)
def test_invalid_arguments_raise(y, options, error, message):
    with pytest.raises(error, match=message):
        gpureg.slope(y, 4, **options, **ARRAY_ENGINE)


@pytest.mark.parametrize("polars_engine", ["in-memory", "streaming"])
def test_no_filter_moves_before_a_lazy_result(polars_engine):
    lazy, is_late = convert_to_polars(WIDE).lazy(), pl.col("date") > datetime.date(2024, 1, 15)
    for query in (
        gpureg.slope(lazy, 4, **ARRAY_ENGINE),
        lazy.with_columns(gpureg.slope(pl.col("b"), 4, **ARRAY_ENGINE)),
        lazy.with_columns(gpureg.slope(pl.col("b"), 4, time="date", **ARRAY_ENGINE)),
    ):
        assert_allclose(
            query.filter(is_late).select("b").collect(engine=polars_engine)["b"],
            compute_array_slopes()[11:, 2],
        )
        assert_allclose(
            query.slice(11, 3).collect(engine=polars_engine)["b"], compute_array_slopes()[11:, 2]
        )
