"""The keywords and the properties of `Decay`."""

import numpy as np
import pytest

import gpureg
from gpureg import Decay
from tests.support.least_squares import compute_solution_matrix

LAMS = [0.05, 0.5, 0.9, 0.99, 0.99999]
PROPERTIES = ["average_age", "mean_variance", "slope_variance", "mean_memory", "trend_memory"]


@pytest.mark.parametrize("lam", LAMS)
def test_every_keyword_gives_the_same_decay(lam):
    decay = Decay(lam=lam)
    keywords = {"alpha": 1 - lam, "span": 2 / (1 - lam) - 1, "com": 1 / (1 - lam) - 1}
    keywords |= {name: getattr(decay, name) for name in ("halflife", "mean_memory", "trend_memory")}
    for name, value in keywords.items():
        assert Decay(**{name: value}).lam == pytest.approx(lam, abs=2e-15), name


@pytest.mark.parametrize("name", ["halflife", "mean_memory", "trend_memory"])
@pytest.mark.parametrize("value", [2.001, 3, 60, 1e5])
def test_property_equals_the_keyword_value(name, value):
    assert getattr(Decay(**{name: value}), name) == pytest.approx(value, rel=1e-10)


def test_known_values():
    decay = Decay(lam=0.9)
    assert (decay.mean_memory, decay.average_age) == pytest.approx((19, 9), rel=1e-14)
    assert decay.trend_memory == pytest.approx(34.535, abs=5e-4)
    assert 0.9**decay.halflife == pytest.approx(0.5, rel=1e-14)


@pytest.mark.parametrize("lam", LAMS)
def test_trend_memory_is_the_exact_root(lam):
    decay = Decay(lam=lam)
    n = decay.trend_memory
    assert n**3 - n == pytest.approx(6 * decay.mean_memory**3, rel=1e-13)
    assert 12 / (n**3 - n) / decay.slope_variance == pytest.approx(1, rel=1e-13)


@pytest.mark.parametrize("lam", [0.3, 0.8, 0.9, 0.99])
def test_slope_kernel(lam):
    decay, ages = Decay(lam=lam), np.arange(5000)
    kernel = decay.slope_kernel(len(ages))
    assert (kernel.sum(), kernel @ -ages) == pytest.approx((0, 1), abs=1e-12)
    assert kernel @ kernel / decay.slope_variance == pytest.approx(1, rel=1e-12)
    assert (kernel[ages < decay.average_age - 1e-9] > 0).all()
    assert (kernel[ages > decay.average_age + 1e-9] <= 0).all()
    assert abs(kernel.argmin() - decay.mean_memory) <= 1 + 1e-9
    y = np.random.default_rng(0).normal(size=len(ages))
    slope = gpureg.slope(y, decay, engine="array")[-1]
    assert slope == pytest.approx(kernel @ y[::-1], rel=1e-9)


@pytest.mark.parametrize("lam", LAMS)
@pytest.mark.parametrize("win", [2, 3, 20, 252])
def test_properties_describe_the_truncated_window(lam, win):
    decay, ages = Decay(lam=lam, win=win), np.arange(win)
    (mean,) = compute_solution_matrix(np.ones((win, 1)), lam**ages)
    _, slope = compute_solution_matrix(np.c_[np.ones(win), -ages], lam**ages)
    n = np.roots([1, 0, -1, -12 / (slope @ slope)]).real.max()
    expected = [mean @ ages, mean @ mean, slope @ slope, 1 / (mean @ mean), n]
    np.testing.assert_allclose([getattr(decay, name) for name in PROPERTIES], expected, rtol=1e-10)
    np.testing.assert_allclose(decay.slope_kernel(win + 2), [*slope, 0, 0], atol=1e-13)
    np.testing.assert_allclose(decay.slope_kernel(1), slope[:1], rtol=1e-10)
    assert (decay.lam, decay.halflife) == (lam, Decay(lam=lam).halflife)


def test_truncation_to_one_position_has_a_mean_and_no_slope():
    decay = Decay(lam=0.9, win=1)
    assert (decay.mean_memory, decay.average_age) == (1, 0)
    assert np.isnan([decay.slope_variance, decay.trend_memory]).all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "exactly one"),
        ({"win": 5}, ValueError, "exactly one"),
        ({"lam": 0.9, "span": 19}, ValueError, "lam=0.9 and span=19"),
        *[({"lam": lam}, ValueError, f"lam={lam}") for lam in (0, 1, -0.5, np.nan, np.inf)],
        ({"alpha": 1}, ValueError, "alpha=1"),
        ({"halflife": 0}, ValueError, "halflife=0"),
        ({"halflife": 1e-6}, ValueError, "longer memory"),
        ({"span": 1}, ValueError, "span=1"),
        ({"span": 1e30}, ValueError, "Expanding"),
        ({"com": 0}, ValueError, "com=0"),
        ({"mean_memory": 1}, ValueError, "mean_memory=1"),
        ({"trend_memory": 2}, ValueError, "trend_memory=2"),
        ({"lam": "0.9"}, TypeError, "lam='0.9'"),
        ({"com": True}, TypeError, "com=True"),
        ({"lam": 0.9, "win": 0}, ValueError, "win=0"),
        ({"lam": 0.9, "win": 2.5}, TypeError, "win=2.5"),
    ],
)
def test_invalid_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        Decay(**arguments)


def test_positional_decay_and_negative_kernel_length_are_rejected():
    with pytest.raises(TypeError):
        Decay(0.9)
    with pytest.raises(ValueError, match="n=-1"):
        Decay(lam=0.9).slope_kernel(-1)
