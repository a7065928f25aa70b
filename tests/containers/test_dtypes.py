"""The dtypes of pandas and polars convert to NumPy without loss, and without a needless copy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import gpureg
from gpureg import _containers
from tests.support.tables import (
    ARRAY_ENGINE,
    WIDE,
    X,
    convert_to_xarray,
)


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("Int64", "f8"),
        ("Float32", "f4"),
        ("Float64", "f8"),
        ("int32[pyarrow]", "f8"),
        ("float[pyarrow]", "f4"),
        ("double[pyarrow]", "f8"),
        (object, "f8"),
    ],
)
def test_nullable_dtypes(dtype, result):
    y = pd.Series([1, 3, pd.NA, 4, 8], dtype=dtype)
    for slopes in (
        gpureg.slope(y, 2, **ARRAY_ENGINE),
        gpureg.slope(y.to_frame(), 2, **ARRAY_ENGINE)[0],
    ):
        assert slopes.dtype == result
        assert_array_equal(slopes, [np.nan, 2, np.nan, np.nan, 4])


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(9, 2)])
def test_polars_dtypes(dtype):
    frame = pl.DataFrame({"y": [1, 3, None, 4, 8]}).cast(dtype)
    for result in (
        gpureg.slope(frame, 2, **ARRAY_ENGINE)["y"],
        gpureg.slope(frame["y"], 2, **ARRAY_ENGINE),
        frame.select(gpureg.slope(pl.col("y"), 2, **ARRAY_ENGINE))["y"],
    ):
        assert result.dtype == (pl.Float32 if dtype == pl.Float32 else pl.Float64)
        assert result.to_list() == [None, 2, None, None, 4]


def test_large_integers_keep_their_digits():
    values = [2**60 + 1, 2**60 + 4, None, 2**60 + 2, 2**60 + 3]
    for y in (
        pd.Series(values, dtype="Int64"),
        pd.DataFrame({"a": pd.array(values, "Int64"), "b": np.ones(5)}),
        pl.Series(values),
        pl.DataFrame({"a": values, "b": np.ones(5)}),
    ):
        slopes = gpureg.slope(y, 2, **ARRAY_ENGINE).to_numpy().reshape(5, -1)[:, 0]
        assert_array_equal(slopes, [np.nan, 3, np.nan, np.nan, 1])
    query = pl.DataFrame({"a": values}).select(gpureg.slope(pl.col("a"), 2, **ARRAY_ENGINE))
    assert query["a"].to_list() == [None, 3, None, None, 1]


def test_no_copy_where_the_layout_allows():
    for table in (WIDE, WIDE.a, convert_to_xarray(WIDE), pl.Series(X[:, 0].copy())):
        assert np.shares_memory(_containers.create_table(table).values, table.to_numpy())
