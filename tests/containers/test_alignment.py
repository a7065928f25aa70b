"""`x` is aligned with `y` by label, by date or by key."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import gpureg
from tests.support.tables import (
    ARRAY_ENGINE,
    DAYS,
    KEY_OPTIONS,
    LONG,
    LONG_INDICES,
    MARKET,
    TICKERS,
    WIDE,
    WIDE_X,
    X,
    Y,
    compute_array_slopes,
    convert_to_polars,
    convert_to_xarray,
)


def test_x_is_aligned_by_label():
    with_gap = np.where(np.arange(14) == 8, np.nan, MARKET)
    longer = pd.concat([MARKET.drop(DAYS[8]), MARKET.shift(-400, "D")]).sample(
        frac=1, random_state=0
    )
    expected = compute_array_slopes(with_gap)
    assert_allclose(gpureg.slope(WIDE, 4, x=longer, **ARRAY_ENGINE), expected)
    assert_allclose(
        gpureg.slope(
            convert_to_xarray(WIDE), 4, x=convert_to_xarray(longer), axis=0, **ARRAY_ENGINE
        ),
        expected,
    )
    result = gpureg.slope(convert_to_polars(WIDE), 4, x=convert_to_polars(longer), **ARRAY_ENGINE)[
        "market"
    ]
    assert_allclose(result.drop("date").to_numpy(), expected)

    indexed = LONG.set_index(["date", "ticker"]).close
    for result in (
        gpureg.slope(LONG.close, 4, x=longer, by=LONG.ticker, time=LONG.date, **ARRAY_ENGINE),
        gpureg.slope(
            LONG.close, 4, x=longer.reset_index(), by=LONG.ticker, time=LONG.date, **ARRAY_ENGINE
        )["market"],
        gpureg.slope(indexed, 4, x=longer, by="ticker", **ARRAY_ENGINE),
        gpureg.slope(indexed, 4, x=longer.rename_axis(None), by="ticker", **ARRAY_ENGINE),
        gpureg.slope(
            pl.from_pandas(LONG),
            4,
            x=convert_to_polars(longer),
            by="ticker",
            time="date",
            **ARRAY_ENGINE,
        )["market"]["close"],
    ):
        assert_allclose(result, expected[LONG_INDICES])


def test_a_table_with_the_same_columns_is_paired_by_name():
    shuffled = WIDE_X.iloc[::-1, [2, 0, 1]]
    assert_allclose(gpureg.slope(WIDE, 4, x=shuffled, **ARRAY_ENGINE), compute_array_slopes(X))
    assert_allclose(
        gpureg.slope(WIDE.T, 4, x=shuffled.T, axis=1, **ARRAY_ENGINE).T, compute_array_slopes(X)
    )
    assert_allclose(
        gpureg.slope(convert_to_polars(WIDE), 4, x=convert_to_polars(shuffled), **ARRAY_ENGINE)[
            TICKERS
        ],
        compute_array_slopes(X),
    )
    result = gpureg.slope(
        convert_to_xarray(WIDE), 4, x=convert_to_xarray(shuffled).T, axis="date", **ARRAY_ENGINE
    )
    assert_allclose(result, compute_array_slopes(X))


def test_a_table_with_other_columns_is_factors():
    factors = WIDE_X.iloc[:, :2].set_axis(["mkt", "smb"], axis=1)
    expected = compute_array_slopes({"mkt": X[:, 0], "smb": X[:, 1]})["smb"]
    assert_allclose(gpureg.slope(WIDE, 4, x=factors, **ARRAY_ENGINE)["smb"], expected)
    assert_allclose(
        gpureg.regress(WIDE.b, 4, x=factors, **ARRAY_ENGINE).slope["smb"], expected[:, 2]
    )
    lazy = gpureg.slope(
        convert_to_polars(WIDE).lazy(), 4, x=convert_to_polars(factors).lazy(), **ARRAY_ENGINE
    )["smb"]
    assert_allclose(lazy.collect()[TICKERS], expected)
    result = gpureg.slope(
        convert_to_xarray(WIDE), 4, x=factors.to_xarray(), axis="date", **ARRAY_ENGINE
    )
    assert_allclose(result["smb"], expected)
    slopes = gpureg.slope(pl.col("b"), 4, x={"mkt": "mkt", "smb": pl.col("smb")}, **ARRAY_ENGINE)
    assert_allclose(convert_to_polars(WIDE.join(factors)).select(**slopes)["smb"], expected[:, 2])


def test_a_datetime_index_is_a_regressor():
    zoned = WIDE.tz_localize("America/New_York")
    assert_allclose(
        gpureg.slope(zoned, 4, x=zoned.index, **ARRAY_ENGINE), compute_array_slopes(DAYS.to_numpy())
    )


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, convert_to_polars], ids=["pandas", "polars"]
)
@pytest.mark.parametrize(
    ("x", "message"),
    [
        (WIDE_X[["a", "b"]], r"x has columns of y, but lacks \['c'\]"),
        (WIDE_X.assign(z=1.0), r"x has columns of y, but also has \['z'\]"),
        (WIDE_X.shift(400, "D"), "x and y have no label in common"),
        (WIDE_X.iloc[[0, 1, 1]], "x has the label .*2024-01-02.* more than once"),
    ],
)
def test_an_unalignable_x_raises(convert, x, message):
    with pytest.raises(ValueError, match=message):
        gpureg.slope(convert(WIDE), 4, x=convert(x), **ARRAY_ENGINE)


SCORES = LONG.assign(close=X[LONG_INDICES])


@pytest.mark.parametrize(
    "convert", [pd.DataFrame.reset_index, convert_to_polars], ids=["pandas", "polars"]
)
@pytest.mark.parametrize(
    "dates",
    [DAYS, DAYS.date, DAYS.strftime("%Y%m%d").astype(int)],
    ids=["datetimes", "dates", "integers"],
)
def test_date_columns_align_x_and_order_y(convert, dates):
    y, x = (convert(frame.set_axis(pd.Index(dates, name="date"))) for frame in (WIDE, WIDE_X))
    for time in (None, False):
        assert_allclose(
            gpureg.slope(y, 4, x=x[::-1], time=time, **ARRAY_ENGINE)[TICKERS],
            compute_array_slopes(X),
        )
    daily_slopes = (
        gpureg.ols(y, x[::-1], axis=1, **ARRAY_ENGINE).slope.to_numpy().reshape(14, -1)[:, -1]
    )
    assert_allclose(daily_slopes.astype(float), gpureg.ols(Y, X, **ARRAY_ENGINE).slope)
    with pytest.raises(ValueError, match="dates must increase"):
        gpureg.slope(y[::-1], 4, **ARRAY_ENGINE)


def test_dates_take_precedence_over_row_numbers():
    y, x = WIDE.reset_index()[3:], WIDE_X[3:].reset_index()
    assert_allclose(
        gpureg.slope(y, 4, x=x, **ARRAY_ENGINE)[TICKERS][3:], compute_array_slopes(X)[6:]
    )
    assert_allclose(
        gpureg.slope(WIDE, 4, x=WIDE_X.reset_index(), **ARRAY_ENGINE), compute_array_slopes(X)
    )
    y, x = (convert_to_xarray(frame).swap_dims(date="row") for frame in (WIDE, WIDE_X[::-1]))
    assert_allclose(gpureg.slope(y, 4, x=x, axis="row", **ARRAY_ENGINE), compute_array_slopes(X))


def test_x_is_aligned_on_integer_dates():
    rows, expected = LONG.assign(date=LONG_INDICES[0]), compute_array_slopes(X[:, 0])[LONG_INDICES]
    market = pd.Series(X[:, 0], name="market").rename_axis("date")
    by, time = rows.ticker, rows.date
    assert_allclose(gpureg.slope(rows, 4, x=market, **KEY_OPTIONS).close, expected)
    assert_allclose(
        gpureg.slope(rows.close, 4, x=market, by=by, time=time, **ARRAY_ENGINE), expected
    )
    rows, table = rows.rename(columns={"date": "t"}), market.rename_axis("t")[::-1].reset_index()
    slopes = gpureg.slope(rows, 4, x=table, by="ticker", time="t", **ARRAY_ENGINE)
    assert_allclose(slopes["market"].close, expected)
    with pytest.raises(ValueError, match="may hold y's row labels or its dates"):
        gpureg.slope(rows.close, 4, x=market.rename_axis(None), by=by, time=time, **ARRAY_ENGINE)


def test_a_long_x_is_aligned_by_its_keys():
    expected = compute_array_slopes(X)[LONG_INDICES]
    for x in (SCORES[::-1], SCORES.set_index(["ticker", "date"]).close.sort_index()):
        assert_allclose(gpureg.slope(LONG, 4, x=x, **KEY_OPTIONS).close, expected)
    y = LONG.sort_values(["date", "ticker"], ignore_index=True)
    x = SCORES.sort_values(["date", "ticker"], ascending=[True, False], ignore_index=True)
    for convert in (pd.DataFrame, pl.from_pandas):
        with pytest.raises(ValueError, match="x's column 'ticker' is not y's"):
            gpureg.slope(convert(y), 4, x=convert(x), **KEY_OPTIONS)
