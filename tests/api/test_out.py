"""The argument `out`: its strides, and its overlap with the input."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import theilslopes

import gpureg
from tests.support.exact import assert_exact
from tests.support.series import make_random_walk


@pytest.mark.parametrize("pad", [False, True])
def test_out_is_filled_and_returned(engine, pad):
    y, result_length = make_random_walk((11, 50)), 50 if pad else 46
    buffer = engine.asarray(np.full((2 * result_length, 11), 7.0))
    out = buffer[::2, :].T
    assert gpureg.slope(engine.asarray(y), 5, pad=pad, out=out, engine=engine.name) is out
    assert_exact("slope", y, engine.to_numpy(out), 5, pad=pad)
    assert (engine.to_numpy(buffer)[1::2] == 7).all()


@pytest.mark.parametrize(
    "out_slice", [slice(None, -9), slice(9, None), slice(None, 8, -1), slice(None)]
)
def test_out_may_overlap_the_input(engine, out_slice):
    y, pad = make_random_walk((9, 4000)), out_slice == slice(None)
    converted = engine.asarray(y.copy())
    result = gpureg.slope(converted, 10, pad=pad, out=converted[:, out_slice], engine=engine.name)
    assert_array_equal(engine.to_numpy(result), engine("slope", y, 10, pad=pad))


def test_out_may_be_a_second_map_of_the_input_file(tmp_path):
    y, path = make_random_walk((9, 9000)), tmp_path / "prices.npy"
    np.save(path, y)
    result = gpureg.mean(np.asarray(np.load(path, "r")), 10, pad=True, out=np.load(path, "r+"))
    assert_array_equal(np.asarray(result), gpureg.mean(y, 10, pad=True))


@pytest.mark.parametrize("in_place", [False, True])
def test_robust_fit_fills_out(in_place):
    y = make_random_walk((3, 40))
    expected = np.full(y.shape, np.nan)
    expected[:, 4:] = theilslopes(sliding_window_view(y, 5, axis=1), axis=-1).slope
    out = y if in_place else np.empty_like(y)
    assert gpureg.slope(y, 5, method="theil-sen", pad=True, out=out) is out
    assert_allclose(out, expected, atol=1e-13)
