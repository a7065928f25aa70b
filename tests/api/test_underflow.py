"""Where squares of tiny values underflow, results are correct or NaN, and 0 for a constant y."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpureg import Decay, Expanding, Stream, Weights, ols
from tests.support.exact_fits import compute_cross_products, iter_exact_windows
from tests.support.series import make_noise
from tests.support.streams import save_and_load

LENGTH = 80
WINDOWS = {
    "full": (4, None),
    "full, several blocks": (72, None),
    "masked": (4, 3),
    "masked, several blocks": (72, 3),
    "weights": (Weights([1, 0, 1, 1, 2]), None),
    "masked weights": (Weights([1, 0, 1, 1, 2]), 3),
    "expanding": (Expanding(), 3),
    "decay": (Decay(lam=0.5), 3),
    "cut-off decay": (Decay(lam=0.5, win=4), 3),
}
each_window = pytest.mark.parametrize(("win", "min_periods"), WINDOWS.values(), ids=WINDOWS)


def make_patterns():
    """Return series in which reference values and linear sums are often exactly 0."""
    periods = [0, 1, -1, 0], [0, 2, -1, 0, 0, 0, 0], [5, 6, 4, 5], [1] * 32 + [0] * 32
    return np.array([*(np.resize(period, LENGTH) for period in periods), make_noise(LENGTH)])


def compute_exact_std(y, win, min_periods):
    def compute_window(window):
        (count, total), (_, squares) = compute_cross_products(
            window.weights, [1] * len(window.y), window.y
        )
        residual_weight = count - Fraction(window.weights @ window.weights) / count
        variance = (squares - total * total / count) / residual_weight
        return float((Decimal(variance.numerator) / variance.denominator).sqrt())

    windows = iter_exact_windows(y, (), win, 0, 1, min_periods, False)
    return [compute_window(window) if window else np.nan for window in windows]


def assert_correct_or_nan(actual, expected):
    """Where `expected` is exactly 0, y is constant, and NaN is not accepted."""
    actual = np.where(np.isnan(actual) & (np.array(expected) != 0), expected, actual)
    assert_allclose(actual, expected, rtol=1e-10)


@each_window
def test_std_of_tiny_values(engine, win, min_periods):
    y = np.vstack([make_patterns() * 2.0**exponent for exponent in (-520, -565, -665, -1000)])
    expected = [compute_exact_std(series, win, min_periods) for series in y]
    assert_correct_or_nan(engine("std", y, win, min_periods=min_periods), expected)


@each_window
def test_constant_windows_give_exactly_0(engine, win, min_periods):
    y = np.outer([0, 1e-300, 1e-200, -1e-160, 0.3], np.ones(LENGTH))
    x = make_noise(LENGTH) * 1e-140
    assert_array_equal(engine("std", y, win, min_periods=min_periods)[:, 3:], 0)
    assert_array_equal(engine("slope", y, win, x=x, min_periods=min_periods)[:, 3:], 0)


def test_saved_stream_keeps_tiny_values_apart_from_zeros(tmp_path):
    y = np.array([[0, 1e-200, -1e-200, 0], [0, 0, 0, 0]])
    stream = Stream(Expanding(), stats="std", engine="array")
    stream.extend(y[:, :-1])
    actual = save_and_load(stream, tmp_path).update(y[:, -1]).std
    assert_correct_or_nan(actual, [compute_exact_std(series, Expanding(), 2)[-1] for series in y])


def test_ols_of_tiny_values(engine):
    y = engine.asarray(np.outer([1e-200, 0], np.resize([0, 1, -1, 0], LENGTH)))
    fit = ols(y, engine.asarray(make_noise(LENGTH)), engine=engine.name)
    assert_array_equal(engine.to_numpy(fit.resid_std), [np.nan, 0])
