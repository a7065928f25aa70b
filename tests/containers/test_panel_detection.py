"""A panel needs `by=`, and its numeric time levels order its rows."""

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
    FIRMS,
    SALES,
    YEARS,
    extend_stream,
)
from tests.support.plots import draw_plot, get_artist


def make_series(**levels):
    return pd.Series(SALES, pd.MultiIndex.from_arrays(list(levels.values()), names=list(levels)))


@pytest.mark.parametrize(
    "y",
    [
        make_series(firm=FIRMS, year=YEARS),
        make_series(firm=FIRMS, year=range(2000, 2006)),
        make_series(firm=FIRMS, date=DAYS),
        make_series(firm=FIRMS, t=YEARS).rename_axis([None, None]),
        xr.DataArray(make_series(firm=FIRMS, t=YEARS)),
        pd.Series(SALES, pd.Index(list("aaabbb"), name="ticker")),
        pd.DataFrame({"firm": FIRMS, "year": YEARS, "sales": SALES}),
        pl.DataFrame({"firm": FIRMS, "year": YEARS, "sales": SALES}),
    ],
)
def test_a_panel_without_by_is_refused(y):
    for call in (
        lambda: gpureg.slope(y, 3, **ARRAY_ENGINE),
        lambda: gpureg.returns(y),
        lambda: gpureg.ols(y, (), cov="HAC", **ARRAY_ENGINE),
        lambda: extend_stream(y),
    ):
        with pytest.raises(ValueError, match="name each row's series with by="):
            call()
    assert np.isfinite(gpureg.slope(y, 3, time=False, **ARRAY_ENGINE).to_numpy()[2:]).all()
    if len(y.shape) == 1:
        assert_allclose(gpureg.ols(y, (), **ARRAY_ENGINE).intercept, SALES.mean())  # A pooled fit.
        with pytest.raises(ValueError, match="by="):
            plot.trend(y, 3)


@pytest.mark.parametrize(
    "levels",
    [
        {"year": YEARS},
        {"fyear": YEARS.astype(str)},
        {"month": [11, 12, 1] * 2, "year": [2000, 2000, 2001] * 2},
    ],
    ids=["year", "text", "year and month"],
)
def test_levels_of_numbers_order_the_rows(levels):
    y = make_series(firm=FIRMS, **levels)
    for panel in y[::-1], xr.DataArray(y[::-1]):
        assert_allclose(gpureg.slope(panel, 3, by="firm", **ARRAY_ENGINE), [1, np.nan, np.nan] * 2)
    assert_allclose(gpureg.slope(y[:3], 3, **ARRAY_ENGINE), [np.nan, np.nan, 1])
    assert_allclose(get_artist(draw_plot(plot.trend, y[:3], 3)[1], "slope").get_ydata()[-1], 1)
    with pytest.raises(ValueError, match="dates must increase"):
        gpureg.slope(y[:3][::-1], 3, **ARRAY_ENGINE)
