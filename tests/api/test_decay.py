"""`Decay` as a window, on long and adversarial series. `test_regress.py` checks all statistics."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay
from tests.support.series import make_adversarial_series, make_random_walk


def fit_window(y, lam):
    """Return the mean and the slope of the weighted fit to the window `y`, in long doubles."""
    ages = np.flatnonzero(np.isfinite(y[::-1]))
    values, weights = y[::-1][ages].astype(np.longdouble), np.longdouble(lam) ** ages
    weights, reference = weights / weights.sum(), values[0]
    centered_times, values = weights @ ages - ages, values - reference
    slope = weights @ (centered_times * values) / (weights @ centered_times**2)
    return reference + weights @ values, slope


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("parameters", [{"span": 20}, {"halflife": 63}, {"alpha": 0.7}, {"com": 4}])
def test_matches_pandas_ewm_with_missing_values(engine, parameters, axis):
    y = make_random_walk((9, 1500), missing_fraction=0.2)
    x = make_random_walk((9, 1500), 1, missing_fraction=0.1)
    y[0, :300] = y[1, 1200:] = np.nan

    def call_engine(function, **options):
        inputs = {name: np.moveaxis(a, 1, axis).copy() for name, a in {"y": y, **options}.items()}
        result = engine(
            function, inputs.pop("y"), Decay(**parameters), axis=axis, min_periods=5, **inputs
        )
        return np.moveaxis(result, axis, 0)

    frame, paired = pd.DataFrame(y.T), pd.DataFrame((x + 0 * y).T)
    ewm, x_ewm = (table.ewm(**parameters, min_periods=5) for table in (frame, paired))
    assert_allclose(call_engine("mean"), ewm.mean().where(frame.notna()), rtol=1e-13)
    assert_allclose(call_engine("std"), ewm.std().where(frame.notna()), rtol=1e-7)
    beta = x_ewm.cov(frame, bias=True) / x_ewm.var(bias=True)
    assert_allclose(call_engine("slope", x=x), beta.where(paired.notna()), rtol=1e-7, atol=1e-10)


def test_min_periods_defaults_to_the_mean_memory_or_the_cut_off():
    y = make_random_walk(40)
    assert np.isnan(gpureg.mean(y, Decay(lam=0.9), engine="array")).sum() == 18
    assert np.isnan(gpureg.mean(y, Decay(lam=0.9, win=7), pad=True, engine="array")).sum() == 6
    assert gpureg.mean(y, Decay(lam=0.9, win=7), engine="array").shape == (34,)


@pytest.mark.parametrize("cutoff", [None, 10_000])
@pytest.mark.parametrize("lam", [0.9, 0.9969, 0.9998])
def test_adversarial_series_are_within_the_error_bound(engine, lam, cutoff):
    y = make_adversarial_series(10_000, 10_003, "f8")
    y[0] += 1e9
    y[5, 9000:9950] = np.nan
    win = Decay(lam=lam, win=cutoff)
    means, slopes = (engine(name, y, win, min_periods=2)[:, -1] for name in ("mean", "slope"))
    for series, mean, slope in zip(y[:, -(cutoff or y.shape[1]) :], means, slopes, strict=True):
        expected, tolerance = fit_window(series, lam), 1e-13 * np.ptp(series[np.isfinite(series)])
        assert abs(mean - expected[0]) <= tolerance + np.spacing(mean) / 2
        assert abs(slope - expected[1]) * win.trend_memory <= tolerance


def test_100_million_steps_at_an_offset_of_1e9_do_not_drift():
    y = np.resize(1e9 + make_random_walk(999_983), 10**8)
    slopes = gpureg.slope(y, Decay(lam=0.99))
    for end in 5000, 10**8:
        assert_allclose(slopes[end - 1], fit_window(y[end - 5000 : end], 0.99)[1], rtol=1e-12)


@pytest.mark.parametrize("missing_count", [50, 450, 500, 1100])
def test_results_recover_after_any_number_of_missing_values(engine, missing_count):
    old, new = 1e6 + make_random_walk(30), make_random_walk(12, 1)
    y, win = np.concatenate([old, np.full(missing_count, np.nan), new]), Decay(lam=0.5)
    expected = np.array([fit_window(y[: len(y) - 11 + i], 0.5) for i in range(12)], float).T
    assert_allclose(engine("mean", y, win)[-12:], expected[0], rtol=1e-14)
    slopes = engine("slope", y, win)[-12:]
    assert_allclose(slopes[1:], expected[1, 1:], rtol=1e-12)
    assert np.isclose(slopes[0], expected[1, 0], rtol=1e-12) or (
        missing_count > 460 and np.isnan(slopes[0])
    )
    if missing_count > 50 and engine.supports_strides:
        actual, expected = (engine("polyfit", series, win, 3)[-8:, 3] for series in (y, new))
        assert_allclose(actual, expected, rtol=1e-10)


@pytest.mark.parametrize("cutoff", [None, 400])
def test_old_outlier_costs_no_digits(engine, cutoff):
    y = make_random_walk((60, 460))
    y[np.arange(60), 60 + np.arange(60)] = 1e17
    expected = [fit_window(series[-(cutoff or 460) :], 0.8)[1] for series in y]
    assert_allclose(engine("slope", y, Decay(lam=0.8, win=cutoff))[:, -1], expected, atol=1e-14)


def test_cut_off_window_of_flushed_weights_has_no_result(engine):
    y = np.concatenate([make_random_walk(20), np.full(700, np.nan)])
    means = engine("mean", y, Decay(lam=0.5, win=720), min_periods=1, pad=True)[19:]
    assert_array_equal(np.isnan(means), np.arange(701) > 366)
    assert_allclose(means[:367], means[0], rtol=1e-14)


def test_decay_accepts_a_float32_parameter():
    assert Decay(lam=np.float32(0.5)).lam == 0.5
