"""`pd.array`, object columns, and labelled values in `Weights`."""

from math import nan

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import gpureg

ARRAY_ENGINE = {"engine": "array"}
Y = np.array([1.0, 3, 4, 8])


@pytest.mark.parametrize("dtype", ["Int8", "UInt64", "Float32", "double[pyarrow]", "category"])
def test_extension_array_is_an_array(dtype):
    values = pd.array([1, 3, None, 8, 9], dtype)
    result = gpureg.slope(values, 2, **ARRAY_ENGINE)
    assert (type(result), result.dtype) == (np.ndarray, "f4" if dtype == "Float32" else "f8")
    assert_allclose(result, [2, nan, nan, 1])
    assert_allclose(gpureg.slope(np.arange(5.0), 2, x=values, **ARRAY_ENGINE), [0.5, nan, nan, 1])
    assert_allclose(gpureg.returns(values), [nan, 2, nan, nan, 0.125])
    fit = gpureg.ols(values, (), weights=values, **ARRAY_ENGINE)
    assert_allclose(fit.intercept, 155 / 21, 1e-6)
    stream = gpureg.Stream(2, stats="mean", min_periods=1, **ARRAY_ENGINE)
    assert_allclose(stream.update(values).mean, [1, 3, nan, 8, 9])


def test_extension_arrays_that_floats_cannot_hold():
    large_integers = pd.array([2**60, None, 2**60 + 2])
    assert_allclose(gpureg.slope(large_integers, 3, min_periods=2, **ARRAY_ENGINE), [1])
    assert_allclose(gpureg.mean(pd.array([True, False, None]), 2, **ARRAY_ENGINE), [0.5, nan])
    with pytest.raises(TypeError, match="pass real numbers"):
        gpureg.slope(pd.array(["1", "2"]), 2)


def test_extension_arrays_of_dates_and_keys():
    days = pd.date_range("2024-01-01", periods=4, freq="2D")
    for x in days, days.tz_localize("Asia/Tokyo"), days.to_period("D"):
        assert_allclose(gpureg.slope(Y, 2, x=x.array, **ARRAY_ENGINE), [1, 0.5, 2])
    keys = {"by": pd.array([*"ABAB"]), "time": pd.array([1, 1, 2, 2])}
    assert_allclose(gpureg.slope(Y, 2, **keys, **ARRAY_ENGINE), [nan, nan, 3, 5])
    with pytest.raises(ValueError, match="row 2 has no value in by"):
        gpureg.slope(Y, 2, by=pd.array(["A", "A", None, "B"]), time=False)


@pytest.mark.parametrize("convert", [pd.Series, pd.Index, pd.array, pl.Series, xr.DataArray])
def test_weights_take_any_column(convert):
    assert_array_equal(gpureg.Weights(convert([1, 3])).values, [1, 3])


def test_weights_refuse_a_missing_value_and_decreasing_dates():
    with pytest.raises(ValueError, match=r"weights\[1\] is nan"):
        gpureg.Weights(pd.Series([1, None], dtype="Int64"))
    weights = pd.Series([1, 3], pd.date_range("2024-01-01", periods=2))
    assert_array_equal(gpureg.Weights(weights).values, [1, 3])
    with pytest.raises(ValueError, match="dates that do not increase"):
        gpureg.Weights(weights[::-1])


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_large_integers_in_an_object_column_keep_every_digit(missing):
    series = pd.Series([2**60, missing, 2**60 + 2], dtype=object)
    for y in series, series.to_frame():
        slopes = gpureg.slope(y, 3, min_periods=2, engine="array")
        np.testing.assert_allclose(np.ravel(slopes), [np.nan, np.nan, 1])
