"""`pd.col` expressions as `y`, as regressors and as keys."""

from math import nan

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpureg

ARRAY_ENGINE = {"engine": "array"}
Y = np.array([1.0, 3, 4, 8])
ROWS = pd.DataFrame(
    {
        "ticker": [*"ABABAB"],
        "day": [1.0, 1, 2, 2, 3, 3],
        "close": [10.0, 20, 11, 18, 14, 12],
        "market": [0.0, 0, 2, 2, 4, 4],
    }
)
SLOPES = np.array([nan, nan, 1, -2, 3, -6])


@pytest.mark.parametrize("select", [str, pd.col])
def test_expression_as_y(select):
    close, keys = pd.col("close"), {"by": select("ticker"), "time": select("day")}
    result = ROWS.assign(
        slope=gpureg.slope(2 * close, 2, **keys, **ARRAY_ENGINE) / 2,
        returns=gpureg.returns(close, by=[select("ticker")], time=False),
    )
    assert_allclose(result["slope"], SLOPES)
    assert_allclose(result["returns"], [nan, nan, 0.1, -0.1, 3 / 11, -1 / 3])

    x = {"mkt": select("market")}
    fit = gpureg.regress(close, 2, x=x, stats=("slope", "intercept"), **keys, **ARRAY_ENGINE)
    result = ROWS.assign(**fit.to_frame())
    assert_allclose(result["slope_mkt"], SLOPES / 2)
    assert_allclose(result["intercept"], [nan, nan, 10, 20, 8, 24])


def test_expression_reads_the_index_of_its_table():
    slope = gpureg.slope(pd.col("close"), 2, by="ticker", time="day", **ARRAY_ENGINE)
    assert_allclose(ROWS.set_index(["day", "ticker"]).assign(slope=slope)["slope"], SLOPES)
    with pytest.raises(ValueError, match="by='ticker' names no column"):
        ROWS.drop(columns="ticker").assign(slope=slope)
    newest_first = pd.DataFrame({"close": Y}, pd.date_range("2024-01-01", periods=4)[::-1])
    with pytest.raises(ValueError, match="must increase"):
        newest_first.assign(slope=gpureg.slope(pd.col("close"), 2))


def test_expressions_beside_a_table():
    options = {"x": pd.col("market") / 2, "by": [pd.col("ticker")], "time": pd.col("day")}
    table = gpureg.regress(ROWS, 2, stats="slope", **options, **ARRAY_ENGINE).to_frame()
    assert list(table) == ["ticker", "day", "slope"]
    assert_allclose(table.xs("close", level=1)["slope"], SLOPES)
    by = pd.col("close") > 15
    assert_allclose(
        gpureg.ols(ROWS[["close"]], (), by=by, **ARRAY_ENGINE).intercept, [[11.75], [19]]
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda column: gpureg.slope(Y, 2, x=column),
        lambda column: gpureg.slope(pd.Series(Y), 2, x=column),
        lambda column: gpureg.ols(column, Y),
        lambda column: gpureg.Stream(2).update(column),
        gpureg.Weights,
    ],
)
def test_expression_without_a_table_is_refused(call):
    with pytest.raises(TypeError, match=r"expression col\('close'\), but .* no DataFrame"):
        call(pd.col("close"))


def test_an_expression_checks_the_row_order_of_its_frame():
    trend = gpureg.slope(pd.col("close"), 2, engine="array")
    frame = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=3), "close": [1, 3, 7]})
    assert_allclose(frame.assign(trend=trend)["trend"], [np.nan, 2, 4])
    with pytest.raises(ValueError, match="must increase"):
        frame[::-1].assign(trend=trend)
    with pytest.raises(ValueError, match="by="):
        pd.concat([frame, frame], ignore_index=True).assign(trend=trend)
    with pytest.raises(ValueError, match="a decrease in 'year'"):
        pd.DataFrame({"year": [2001, 2002, 2001], "close": [1, 3, 7]}).assign(trend=trend)
    unchecked = gpureg.slope(pd.col("close"), 2, time=False, engine="array")
    assert_allclose(frame[::-1].assign(trend=unchecked)["trend"], [np.nan, -4, -2])


def test_an_expression_uses_the_date_column_of_its_frame_with_a_calendar():
    days = pd.date_range("2024-01-01", periods=3)
    frame = pd.DataFrame({"date": days[::2], "close": [1, 7]})
    trend = gpureg.slope(pd.col("close"), 3, min_periods=2, calendar=days, engine="array")
    assert_allclose(frame.assign(trend=trend)["trend"], [np.nan, 3])
    with pytest.raises(TypeError, match="calendar has type Expression"):
        gpureg.slope(frame, 2, calendar=pd.col("date"))
