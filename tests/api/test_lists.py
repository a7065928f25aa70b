"""A Python list keeps the precision of its integers, with any kind of missing value."""

from datetime import date
from math import inf, nan

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpureg


@pytest.mark.parametrize("offset", [0, 2**60, -(2**60), 2**63])
@pytest.mark.parametrize("missing", [nan, inf, None, pd.NA, np.float32(nan)], ids=repr)
def test_large_integers_with_a_missing_value(offset, missing):
    values, options = [offset, missing, offset + 2], {"min_periods": 2, "engine": "array"}
    assert_allclose(gpureg.slope(values, 3, **options), [1])
    assert_allclose(gpureg.slope([values, [0.5, 1, 1.5]], 3, **options), [[1], [0.5]])
    assert_allclose(gpureg.slope([0, 9, 6], 3, x=values, **options), [3])
    assert_allclose(gpureg.ols(values, [0, 1, 2], engine="array").slope, 1)
    stream = gpureg.Stream(3, **options)
    stream.extend(values[:2])
    assert_allclose(stream.update(values[2]).slope, 1)


def test_large_integers_mixed_with_floats():
    y = [np.array([2**60, 2**60 + 1, 2**60 + 2]), np.array([1.0, 3.0, 5.0])]
    assert_allclose(gpureg.slope(y, 3, engine="array"), [[1], [2]])
    assert type(gpureg.slope(y, 3, engine="array")) is np.ndarray


def test_pandas_na_among_dates():
    x = [date(2024, 1, 1), pd.NA, date(2024, 1, 5)]
    assert_allclose(gpureg.slope([1, 7, 9], 3, x=x, min_periods=2, engine="array"), [2])


def test_large_integers_with_none_give_plain_arrays():
    y, options = [2**60, None, 2**60 + 2, 2**60 + 3], {"min_periods": 2, "engine": "array"}
    results_and_expected = [
        (gpureg.slope(y, 3, **options), [1, 1]),
        (gpureg.slope(y, 3, by=[0] * 4, time=False, **options), [np.nan, np.nan, 1, 1]),
        (gpureg.returns(y), [np.nan, np.nan, np.nan, 2.0**-60]),
        (gpureg.ols([y], range(4), engine="array").slope, [1]),
        (gpureg.ols(y, range(4), by=[0] * 4, engine="array").slope, [1]),
        (gpureg.Stream(3, **options).extend([y]).slope, [1]),
    ]
    for result, expected in results_and_expected:
        assert type(result) is np.ndarray
        assert_allclose(result, expected)
