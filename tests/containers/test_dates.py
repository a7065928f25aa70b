"""Text dates are parsed if they have one reading, and refused otherwise."""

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
    DAYS,
    SLOPES,
    WIDE,
    extend_stream,
)


@pytest.mark.parametrize("date_format", ["%d-%m-%y", "%y-%m-%d", "%d%m%Y", "%d%m%y", "%d/%m/%Y"])
def test_text_in_time_must_start_with_its_year(date_format):
    texts, y = list(DAYS.strftime(date_format)), np.arange(6.0)
    for call in (
        lambda: gpureg.slope(y, 2, by=[0] * 6, time=texts, **ARRAY_ENGINE),
        lambda: gpureg.slope(y, 2, time=pd.Series(texts), **ARRAY_ENGINE),
        lambda: gpureg.slope(pl.DataFrame({"date": texts, "y": y}), 2, **ARRAY_ENGINE),
        lambda: gpureg.ols(y, (), by=[0] * 6, time=pl.Series(texts), cov="HAC", **ARRAY_ENGINE),
        lambda: extend_stream(y, time=texts),
    ):
        with pytest.raises(ValueError, match=r"must be dates.*parse it first"):
            call()


@pytest.mark.parametrize(
    "index",
    [
        DAYS.strftime("%d-%m-%Y"),
        DAYS.strftime("%m/%d/%y"),
        DAYS.strftime("%d %b %y"),
        pd.date_range("2023-10", periods=6, freq="MS").strftime("%b-%y"),
        pd.date_range("2023-10", periods=6, freq="MS").strftime("%m/%d/%Y"),
    ],
    ids=lambda index: index[0],
)
def test_an_index_of_text_is_ordered_by_date(index):
    y = WIDE.set_axis(index)
    assert_allclose(gpureg.slope(y, 3, **ARRAY_ENGINE), SLOPES)
    with pytest.raises(ValueError, match="dates must increase"):
        gpureg.slope(y[::-1], 3, **ARRAY_ENGINE)
    long = y[::-1].rename_axis(columns="ticker").stack()
    assert_allclose(gpureg.slope(long, 3, by="ticker", **ARRAY_ENGINE), SLOPES[::-1].ravel())


def test_ambiguous_text_is_refused_where_it_matters():
    texts = pd.Index(["02/01/2024", "01/02/2024", "03/01/2024", "01/03/2024"])
    with pytest.raises(ValueError, match="ambiguous"):
        gpureg.slope(pd.Series(range(4), texts), 2, by=[0] * 4, **ARRAY_ENGINE)
    with pytest.raises(ValueError, match="parse it first"):
        gpureg.slope(
            pd.Series(range(2), pd.Index(["2024w10", "2024w9"], name="date")), 2, **ARRAY_ENGINE
        )
    # These are in order as days of January and as months.
    y = pd.Series(range(3), ["01/01/2024", "01/02/2024", "01/03/2024"])
    daily = pd.Series(range(90), pd.date_range("2024", periods=90, name="date"))
    for call in (
        lambda: gpureg.slope(y, 2, x=daily, **ARRAY_ENGINE),
        lambda: gpureg.slope(daily, 2, x=y, **ARRAY_ENGINE),
        lambda: gpureg.ols(y, daily.reset_index(), **ARRAY_ENGINE),
        lambda: gpureg.slope(y, 2, calendar=daily.index, **ARRAY_ENGINE),
        lambda: plot.trend(y, 2),
    ):
        with pytest.raises(ValueError, match=r"'01/02/2024', in which .* is ambiguous"):
            call()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_text_column_named_date_holds_the_dates(library):
    y = library.DataFrame({"date": list(DAYS.strftime("%F")), "close": np.arange(6.0)})
    x = library.DataFrame({"date": DAYS.to_numpy()[::-1], "market": np.arange(6.0)[::-1] / 2})
    assert_allclose(gpureg.slope(y, 3, x=x, **ARRAY_ENGINE)["market"]["close"], 2 * SLOPES[:, 0])


@pytest.mark.parametrize(
    "texts",
    [
        ["01/03/2024", "02/01/2024", "03/02/2024"],
        ["30-01-24", "31-01-24", "01-02-24"],
        ["24/01/30", "24/01/31", "24/02/01"],
        ["01.03.24", "02.01.24", "03.02.24"],
    ],
    ids=lambda texts: texts[0],
)
def test_the_format_that_sorts_the_rows_is_not_preferred(texts):
    """Each list is sorted under one format, and unsorted under another that may be the true one."""
    y = pd.Series([1.0, 2, 4], texts)
    for call in (
        lambda: gpureg.slope(y, 2, **ARRAY_ENGINE),
        lambda: gpureg.slope(xr.DataArray(y), 2, **ARRAY_ENGINE),
        lambda: gpureg.slope(y, 2, by=[0] * 3, **ARRAY_ENGINE),
        lambda: gpureg.ols(y, (), cov="HAC", **ARRAY_ENGINE),
        lambda: extend_stream(y),
    ):
        with pytest.raises(ValueError, match=r"is ambiguous; parse them with pandas\.to_datetime"):
            call()


@pytest.mark.parametrize("text", ["01/02/2024", "1-2-2024", "01.02.2024", "01/02/24", "13.02.24"])
def test_a_stream_refuses_an_ambiguous_date(text):
    frame = pd.DataFrame({"KO": [1.0]}, pd.Index([text], name="date"))
    for step in frame.iloc[0], frame, xr.DataArray(frame)[0]:
        stream = gpureg.Stream(2, stats="slope", **ARRAY_ENGINE)
        with pytest.raises(ValueError, match=f"'{text}', in which .* is ambiguous"):
            stream.update(step)
        assert stream.seen == 0


def test_text_with_one_reading_dates_a_stream():
    stream = gpureg.Stream(2, stats="slope", **ARRAY_ENGINE)
    stream.update(pd.Series({"KO": 1}, name="31/01/2024"))
    assert_allclose(stream.update(pd.Series({"KO": 4}, name="02/02/2024")).slope, [3])
    with pytest.raises(ValueError, match="latest date is 2024-02-02"):
        stream.update(pd.Series({"KO": 4}, name="01/31/2024"))
