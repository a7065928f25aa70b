"""Which columns and levels of a container are `by` and `time`, and the check of their order."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from tests.support.tables import (
    ARRAY_ENGINE,
    DAYS,
    KEY_OPTIONS,
    LONG,
    LONG_INDICES,
    MARKET,
    WIDE,
    WIDE_X,
    X,
    compute_array_slopes,
    convert_to_xarray,
    get_close_column,
)


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        DAYS.tz_localize("UTC"),
        pd.period_range("2024-01-01", periods=14, freq="D"),
        DAYS - DAYS[0],
        DAYS.date,
        DAYS.strftime("%Y-%m-%d"),
        DAYS.strftime("%m/%d/%Y"),
        DAYS.strftime("%d.%m.%Y"),
        DAYS.strftime("%Y%m%d").astype(int),
        DAYS.astype("date32[pyarrow]"),
        pd.CategoricalIndex(DAYS),
        DAYS.strftime("%m/%d/%y"),
        DAYS.strftime("%d-%b-%y"),
        pd.period_range("2020", periods=14, freq="Q").astype(str),
        pd.RangeIndex(2010, 2024, name="year"),
        pd.Index(DAYS.asi8, name="timestamp"),
    ],
    ids=lambda dates: str(dates[0]),
)
def test_newest_first_is_refused(dates):
    frame = WIDE.set_axis(dates)
    assert_allclose(gpureg.slope(frame, 4, **ARRAY_ENGINE), compute_array_slopes())
    with pytest.raises(ValueError, match=r"dates must increase.*sort_index"):
        gpureg.slope(frame[::-1], 4, **ARRAY_ENGINE)


def test_indexes_that_are_not_dates_may_be_in_any_order():
    for index in (range(14, 0, -1), list("zyxwvutsrqponm"), [f"{600000 - i}" for i in range(14)]):
        assert_allclose(
            gpureg.slope(WIDE.set_axis(index), 4, **ARRAY_ENGINE), compute_array_slopes()
        )
    ticks = WIDE.set_axis(DAYS[np.arange(14) // 2])
    assert_allclose(gpureg.slope(ticks, 4, time=False, **ARRAY_ENGINE), compute_array_slopes())


def test_only_key_columns_pass_through():
    rows = LONG.assign(ticker=LONG_INDICES[1])
    for table in (rows, pl.from_pandas(rows)):
        result = gpureg.slope(table, 4, by=table["ticker"], time="date", **ARRAY_ENGINE)
        assert_array_equal(result["ticker"], LONG_INDICES[1])
    table = pl.DataFrame({"a": [1, 2, 4]})
    assert gpureg.slope(table, 2, by=table["a"] > 0, time=False, **ARRAY_ENGINE)["a"][2] == 2
    frame = pd.DataFrame([[1, 1], [2, 4], [5, 5], [9, 7]])
    assert gpureg.slope(frame, 2, by=[0, 0, 1, 1], time=False, **ARRAY_ENGINE)[0][3] == 4


def test_the_date_level_is_not_the_by_level():
    for series in (DAYS[LONG_INDICES[1]], 20010101 + LONG_INDICES[1]):  # Expiries, and identifiers.
        y = LONG.close.set_axis(pd.MultiIndex.from_arrays([series, LONG.date], names=["id", "t"]))
        assert_allclose(
            gpureg.slope(y, 4, by="id", **ARRAY_ENGINE), compute_array_slopes()[LONG_INDICES]
        )


def test_lazy_polars_with_keys_in_memory():
    rows, days = pl.from_pandas(LONG[["close"]]), LONG.date.to_numpy()
    for by in (LONG_INDICES[1], list(LONG.ticker), [pl.Series(LONG_INDICES[1])]):
        keys = {"by": by, "time": days, "x": X[LONG_INDICES], **ARRAY_ENGINE}
        for result in (
            gpureg.slope(rows.lazy(), 4, **keys),
            rows.select(gpureg.slope(pl.col("close"), 4, **keys)),
        ):
            assert_allclose(get_close_column(result), compute_array_slopes(X)[LONG_INDICES])


def test_long_and_stacked_xarrays():
    y, x = (convert_to_xarray(frame).stack(row=["ticker", "date"]) for frame in (WIDE, WIDE_X))
    assert_allclose(
        gpureg.slope(y, 4, x=x[::-1], by="ticker", **ARRAY_ENGINE),
        compute_array_slopes(X).T.ravel(),
    )
    slopes = gpureg.slope(y, 4, x=convert_to_xarray(MARKET[::-1]), by="ticker", **ARRAY_ENGINE)
    assert_allclose(slopes, compute_array_slopes(X[:, 0]).T.ravel())
    dataset = gpureg.slope(LONG.to_xarray(), 4, axis="index", **KEY_OPTIONS)
    assert list(dataset.coords) == ["index"]
    assert_allclose(get_close_column(dataset), compute_array_slopes()[LONG_INDICES])

    expected = gpureg.ols(WIDE, WIDE_X, **ARRAY_ENGINE).slope["a"]
    assert_allclose(gpureg.ols(y, x, by="ticker", **ARRAY_ENGINE).slope.sel(ticker="a"), expected)
    y, x = (
        convert_to_xarray(frame).expand_dims(f=["u"]).stack(k=["f", "ticker"])
        for frame in (WIDE, WIDE_X)
    )
    assert_allclose(
        gpureg.ols(y, x, axis="date", **ARRAY_ENGINE).slope.sel(f="u", ticker="a"), expected
    )
