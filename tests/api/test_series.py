"""The public functions that need no engine: `windows` and `returns`."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._execution import returns as returns_module
from tests.support.series import make_random_walk


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_windows_agree_with_numpy(array_library, axis):
    y = np.arange(4 * 5 * 6).reshape(4, 5, 6)
    result = array_library.to_numpy(gpureg.windows(array_library.asarray(y), 3, axis=axis))
    assert_array_equal(result, sliding_window_view(y, 3, axis=axis), strict=True)


def test_windows_are_a_read_only_view():
    y = make_random_walk((3, 9))[:, ::-2]
    result = gpureg.windows(y, 2)
    assert np.shares_memory(result, y)
    assert not result.flags.writeable
    assert_array_equal(result, sliding_window_view(y, 2, axis=-1))


def test_windows_keep_the_mask():
    result = gpureg.windows(np.ma.array([1, 2, 3], mask=[0, 1, 0]), 2)
    assert result.tolist() == [[1, None], [None, 3]]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("chunk_size", [7, 10_000])
def test_returns_agree_with_pandas(array_library, monkeypatch, axis, chunk_size):
    monkeypatch.setattr(returns_module, "HOST_CHUNK_SIZE", chunk_size)
    monkeypatch.setattr(returns_module, "DEVICE_CHUNK_SIZE", chunk_size)
    frame = pd.DataFrame(make_random_walk((12, 30), missing_fraction=0.1))
    prices = array_library.asarray(frame.to_numpy())
    simple, log = (
        array_library.to_numpy(gpureg.returns(prices, log=is_log, axis=axis))
        for is_log in (False, True)
    )
    assert_allclose(simple, frame / frame.shift(axis=axis) - 1, atol=1e-15)
    assert_allclose(log, np.log(frame).diff(axis=axis), atol=1e-14)


def test_undefined_returns_are_nan():
    prices, nan = [2, 0, 3, np.inf, 4, -2, -1], np.nan
    assert_array_equal(gpureg.returns(prices), [nan, -1, nan, nan, nan, -1.5, -0.5])
    assert np.isnan(gpureg.returns(prices, log=True)).all()


def test_log_returns_keep_their_precision():
    result = gpureg.returns([1e9, 1e9 + 1, 1e-20], log=True)[1:]
    assert_allclose(result, [math.log1p(1e-9), math.log(1e-20 / (1e9 + 1))], rtol=1e-15)


@pytest.mark.parametrize(
    ("input_dtype", "expected_dtype"), [("u1", "f8"), ("f4", "f4"), (">f8", "f8")]
)
def test_dtype_of_returns(input_dtype, expected_dtype):
    result = gpureg.returns(np.array([200, 100, 150], input_dtype))
    assert_array_equal(result, np.array([np.nan, -0.5, 0.5], expected_dtype), strict=True)


def test_returns_of_masked_and_short_series():
    prices = np.ma.array([1, 2, 9, 4], mask=[0, 0, 1, 0])
    assert gpureg.returns(prices).tolist() == [None, 1, None, None]
    assert_array_equal(gpureg.returns([5.0]), [np.nan])
    assert gpureg.returns(np.ones((2, 0))).shape == (2, 0)


def test_excessive_padding_of_labeled_data_is_rejected():
    with pytest.raises(ValueError, match="win=1000000000 is far longer than the 2 values"):
        gpureg.windows(pd.Series([1.0, 2.0]), 10**9)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_returns_of_short_series_never_span_two_series(axis, order):
    prices = np.random.default_rng(0).lognormal(size=(3, 4, 5)).copy(order)
    ratios = prices / np.roll(prices, 1, axis)
    ratios.swapaxes(0, axis)[0] = np.nan
    np.testing.assert_allclose(gpureg.returns(prices, axis=axis), ratios - 1, 1e-12)
    np.testing.assert_allclose(gpureg.returns(prices, log=True, axis=axis), np.log(ratios), 1e-12)
