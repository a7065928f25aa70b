"""`ols` reads the labels of every container, and labels its results."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_index_equal

import gpureg
from tests.support.tables import (
    ARRAY_ENGINE,
    DAYS,
    LONG,
    LONG_INDICES,
    MARKET,
    TICKERS,
    WIDE,
    WIDE_X,
    X,
    Y,
    convert_to_polars,
    convert_to_xarray,
)


def test_ols_results_have_labels():
    reference = sm.OLS(WIDE.a, sm.add_constant(MARKET), missing="drop").fit()
    fit = pickle.loads(pickle.dumps(gpureg.ols(WIDE, MARKET[::-1], **ARRAY_ENGINE)))
    assert isinstance(fit, gpureg.OLS)
    assert_index_equal(fit.slope.index, WIDE.columns)
    assert_allclose(fit.tstat["a"], reference.tvalues["market"])
    assert_allclose(fit.conf_int().loc["a", "slope"], reference.conf_int().loc["market"])
    assert_allclose(fit.resid.a.dropna(), reference.resid)
    assert_allclose(
        fit.predict(MARKET[:3]).fitted.loc[DAYS[2], "a"], reference.fittedvalues[DAYS[2]]
    )
    assert [line[:2] for line in str(fit.summary()).splitlines()[4:7]] == ["c ", "a ", "b "]

    slope = reference.params["market"]
    assert_allclose(gpureg.ols(WIDE.a, MARKET.to_frame(), **ARRAY_ENGINE).slope["market"], slope)
    assert_allclose(
        gpureg.ols(convert_to_xarray(WIDE), convert_to_xarray(MARKET), axis=0).slope.sel(
            ticker="a"
        ),
        slope,
    )
    slopes = gpureg.ols(convert_to_polars(WIDE), pl.Series(MARKET), **ARRAY_ENGINE).slope
    assert_allclose(slopes.filter(series="a")["slope"], slope)
    assert_allclose(
        gpureg.ols(LONG.close, MARKET, by=LONG.ticker, time=LONG.date).slope["a"], slope
    )


def test_ols_fits_each_cross_section():
    expected = [np.polyfit(x[y == y], y[y == y], 1)[0] for y, x in zip(Y, X, strict=True)]
    assert_allclose(gpureg.ols(WIDE, WIDE_X, axis=1, **ARRAY_ENGINE).slope, expected)
    rows = LONG.assign(score=X[LONG_INDICES]).set_index(["date", "ticker"])
    slopes = gpureg.ols(rows.close, rows.score, by="date", **ARRAY_ENGINE).slope
    assert_array_equal(slopes.index, DAYS)
    assert_allclose(slopes, expected)


def test_ols_by_group_finds_the_dates_and_pickles():
    options = {"cov": "HAC", "lags": 2, **ARRAY_ENGINE}
    expected = gpureg.ols(WIDE, MARKET, **options).stderr[sorted(TICKERS)]
    for convert in (lambda frame: frame, pl.from_pandas):
        fit = gpureg.ols(convert(LONG), convert(MARKET.reset_index()), by="ticker", **options)
        assert_allclose(pickle.loads(pickle.dumps(fit)).stderr["market"]["close"], expected)

    y = pd.Series([1.0, 2, 3, 4, 1, 3, 5], DAYS[[0, 1, 2, 3, 0, 0, 1]])
    x, by = np.array([0, 1, 2, 3, 0, 1, 2]), list("aaaabbb")
    assert_allclose(gpureg.ols(y, x, by=by, **ARRAY_ENGINE).slope, [1, 2])
    with pytest.raises(ValueError, match="series 'b' has 2024-01-01 more than once"):
        gpureg.ols(y, x, by=by, **options)
    keys = [pl.Series("k", by), pl.Series("k", by) == "a"]
    assert gpureg.ols(pl.Series(y), x, by=keys).slope.columns == ["key_0", "key_1", "slope"]
