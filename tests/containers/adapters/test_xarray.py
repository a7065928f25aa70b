"""pandas' nullable dtypes inside a DataArray."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import plot
from tests.support.linear_panels import (
    ARRAY_ENGINE,
    DAYS,
    WIDE,
    extend_stream,
)
from tests.support.plots import draw_plot, get_artist


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "double[pyarrow]", "int64[pyarrow]"])
def test_nullable_dtypes_in_xarray(dtype):
    y = xr.DataArray(pd.Series([1, 3, None, 4, 8, 9], DAYS, dtype=dtype))
    assert_allclose(gpureg.slope(y, 2, **ARRAY_ENGINE), [np.nan, 2, np.nan, np.nan, 4, 1])
    expected = [np.nan, 0.5, np.nan, np.nan, 0.25, 1]
    assert_allclose(gpureg.slope(xr.DataArray(WIDE), 2, x=y[::-1], **ARRAY_ENGINE)[:, 1], expected)
    assert_allclose(gpureg.slope(np.arange(6), 2, x=y, pad=True, **ARRAY_ENGINE), expected)
    fit = gpureg.ols(2 * y, y, **ARRAY_ENGINE)
    assert_allclose(fit.predict(y[:3]).fitted, [2, 6, np.nan], 1e-6)
    assert_allclose(extend_stream(y), 2.5)
    assert_array_equal(
        get_artist(draw_plot(plot.trend, y, 2)[0], "series").get_ydata(), [1, 3, np.nan, 4, 8, 9]
    )
    groups = xr.DataArray(pd.Series([7, 7, 7, 8, 8, 8], DAYS, dtype=dtype))
    assert_allclose(gpureg.ols(y, (), by=groups, **ARRAY_ENGINE).intercept, [2, 7])


def test_nullable_columns_in_a_two_dimensional_xarray():
    y = xr.DataArray(pd.DataFrame({"a": [True, None, False]}, dtype="boolean"))
    assert_allclose(gpureg.mean(y, 2, axis=0, min_periods=1, **ARRAY_ENGINE), [[1], [1], [0]])


def test_a_result_drops_attributes_and_encoding_but_y_keeps_them():
    y = xr.DataArray([1.0, 2.0, 4.0], {"time": [1, 2, 3]}, name="close", attrs={"units": "USD"})
    y.encoding["dtype"] = "int16"
    result = gpureg.slope(y, 2, engine="array")
    assert (result.name, result.attrs, result.encoding) == ("close", {}, {})
    result.coords["time"] = [4, 5, 6]
    assert (y.attrs, y.encoding) == ({"units": "USD"}, {"dtype": "int16"})
    assert y["time"].values.tolist() == [1, 2, 3]
