"""polars' 128-bit and struct keys, and the row order of its frames and expressions."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import gpureg
from tests.support.linear_panels import (
    ARRAY_ENGINE,
    DAYS,
    FIRMS,
    SALES,
    YEARS,
)


@pytest.mark.parametrize(
    "key",
    [
        pl.Series("key", [2**100 + 1] * 3 + [2**100] * 3, pl.Int128),
        pl.Series("key", [2**127 + 1] * 3 + [2**127] * 3, pl.UInt128),
        pl.Series("key", [2**60 + 1] * 3 + [2**60] * 3, pl.Int128),
        pl.Series("key", [{"venue": "N", "id": 2}] * 3 + [{"venue": "N", "id": 1}] * 3),
    ],
    ids=lambda key: str(key.dtype),
)
def test_polars_keys_that_numpy_cannot_hold(key):
    frame = pl.DataFrame(
        {
            "key": key,
            "t": pl.Series([2**60 + 3, 2**60 + 2, 2**60 + 1] * 2, dtype=pl.Int128),
            "y": SALES,
        }
    )
    keys = {"by": "key", "time": "t", **ARRAY_ENGINE}
    for result in (
        gpureg.slope(frame, 3, **keys)["y"],
        gpureg.slope(frame.lazy(), 3, **keys).collect()["y"],
        frame.select(gpureg.slope(pl.col("y"), 3, **keys))["y"],
        gpureg.slope(SALES, 3, by=key, time=frame["t"], **ARRAY_ENGINE),
    ):
        assert_allclose(np.asarray(result), [-1, np.nan, np.nan] * 2)
    fit = gpureg.ols(frame["y"], (), by=key, **ARRAY_ENGINE)
    assert fit.intercept.rows() == [(key[3], 101), (key[0], 2)]
    with pytest.raises(ValueError, match="more than once, as in row 6"):
        gpureg.slope(pl.concat([frame, frame]), 3, **keys)


def test_a_struct_of_columns_as_by():
    frame = pl.DataFrame({"venue": list("NNNNNN"), "id": FIRMS, "year": YEARS, "y": SALES})
    keys = {"by": pl.struct("venue", "id"), "time": "year", **ARRAY_ENGINE}
    expected = frame.with_columns(y=pl.Series([None, None, 1.0] * 2))
    assert gpureg.slope(frame, 3, **keys).equals(expected)
    assert frame.with_columns(gpureg.slope(pl.col("y"), 3, **keys)).equals(expected)
    with pytest.raises(ValueError, match="row 0 has no value in by"):
        gpureg.slope(frame.with_columns(id=pl.col("id").shift()), 3, **keys)


CLOSE = pl.col("close")
PRICES = pl.DataFrame({"date": DAYS[:3].date.tolist(), "close": [1.0, 3, 7]})
PRICE_SLOPES = [None, 2, 4]


def select_slopes(frame, y=CLOSE, **options):
    return frame.lazy().select(gpureg.slope(y, 2, **options, **ARRAY_ENGINE)).collect().to_series()


@pytest.mark.parametrize("rows", [[2, 1, 0], [0, 2, 1]], ids=["newest first", "unsorted"])
@pytest.mark.parametrize(
    "dates",
    [
        pl.col("date").alias("when"),
        pl.col("date").cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo"),
        pl.col("date").dt.strftime("%F"),
        pl.col("date").dt.strftime("%Y%m%d").cast(pl.Int32).alias("trade_date"),
    ],
    ids=["dates", "zoned", "text", "integers"],
)
def test_rows_out_of_order_are_refused_without_time(dates, rows):
    ordered = PRICES.select(dates, CLOSE)
    assert select_slopes(ordered).to_list() == PRICE_SLOPES
    frame = ordered[rows]
    for y in frame, frame.lazy():
        with pytest.raises(ValueError, match="dates must increase"):
            gpureg.slope(y, 2, **ARRAY_ENGINE).lazy().collect()
    for expression in (
        gpureg.slope(CLOSE, 2, **ARRAY_ENGINE),
        gpureg.slope(CLOSE, 2, x=CLOSE / 2, **ARRAY_ENGINE),
        gpureg.slope(pl.col(pl.Float64), 2, **ARRAY_ENGINE),
        gpureg.returns(CLOSE),
    ):
        with pytest.raises(ValueError, match=f"must not decrease.*time='{frame.columns[0]}'"):
            frame.select(expression)


def test_an_expression_checks_each_group_of_over():
    panel = pl.concat([PRICES.with_columns(ticker=pl.lit(name)) for name in "ab"])
    slope = gpureg.slope(CLOSE, 2, **ARRAY_ENGINE)
    assert panel.select(slope.over("ticker"))["close"].to_list() == PRICE_SLOPES * 2
    with pytest.raises(ValueError, match="for a long table pass by="):
        panel.select(slope)
    with pytest.raises(ValueError, match="must not decrease"):
        panel.reverse().select(slope.over("ticker"))
    ordered = panel.reverse().select(slope.over("ticker", order_by="date"))
    assert ordered["close"].to_list() == PRICE_SLOPES[::-1] * 2


def test_an_expression_accepts_rows_that_are_in_order_or_declared_so():
    for frame in (
        PRICES.drop("date"),
        PRICES.with_columns(pl.col("date").first()),
        PRICES.with_columns(pl.col("date").shift()),
        PRICES.select(pl.col("date").reverse().alias("expiry"), pl.all()),
    ):
        assert select_slopes(frame).to_list() == PRICE_SLOPES
    assert select_slopes(PRICES.reverse(), CLOSE.sort_by("date")).to_list() == PRICE_SLOPES
    assert select_slopes(PRICES.reverse(), time=False).to_list() == [None, -4, -2]
    lists = PRICES.reverse().select(CLOSE.reverse().implode(), pl.col("date").first())
    slopes = lists.select(CLOSE.list.eval(gpureg.slope(pl.element(), 2, **ARRAY_ENGINE)))
    assert slopes["close"].to_list() == [PRICE_SLOPES]


def test_a_constant_date_column_does_not_hide_a_decreasing_one():
    with pytest.raises(ValueError, match="column 'date' must not decrease"):
        select_slopes(PRICES.reverse().select(pl.col("date").min().alias("listed"), pl.all()))


def test_the_order_check_keeps_names_and_nesting():
    returns = gpureg.returns(CLOSE)
    slope = gpureg.slope(returns * 2, 2, x=returns, **ARRAY_ENGINE)
    result = PRICES.select(slope.name.suffix("_beta"), returns.name.keep())
    assert result.columns == ["close_beta", "close"]
    assert result["close_beta"].to_list() == [None, None, pytest.approx(2)]


def test_the_dates_of_x_are_checked_if_y_has_none():
    factors = PRICES.select("date", market=CLOSE / 2)
    for y in PRICES["close"], PRICES["close"].to_numpy():
        assert gpureg.slope(y, 2, x=factors, **ARRAY_ENGINE)["market"][-1] == pytest.approx(2)
        with pytest.raises(ValueError, match="x's dates must increase"):
            gpureg.slope(y, 2, x=factors.reverse(), **ARRAY_ENGINE)


@pytest.mark.parametrize("polars_engine", ["in-memory", "streaming"])
def test_the_order_check_runs_in_every_context(polars_engine):
    slope, panel = gpureg.slope(CLOSE, 2, **ARRAY_ENGINE), PRICES.with_columns(ticker=0).lazy()
    for frame in panel, panel.drop("date"):
        for query in (
            frame.with_columns(slope),
            frame.select(slope.over("ticker")),
            frame.group_by("ticker").agg(slope).explode("close"),
        ):
            assert query.collect(engine=polars_engine)["close"].to_list() == PRICE_SLOPES
        for empty in frame.clear().select(slope), frame.clear().select(slope.over("ticker")):
            assert empty.collect(engine=polars_engine).shape == (0, 1)
    with pytest.raises(ValueError, match="must not decrease"):
        panel.reverse().group_by("ticker").agg(slope).collect(engine=polars_engine)


def test_an_expression_refuses_text_dates_that_do_not_start_with_the_year():
    with pytest.raises(ValueError, match="must start with the year"):
        select_slopes(PRICES.with_columns(date=pl.Series(["01/03/24", "02/02/24", "03/01/24"])))
