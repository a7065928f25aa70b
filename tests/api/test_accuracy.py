"""The documented error bounds, against exact arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.support.exact import assert_exact
from tests.support.series import make_adversarial_series, make_random_walk

STATS = ["slope", "mean", "rise_over_run"]


@st.composite
def draw_call(draw):
    dtype = np.dtype(draw(st.sampled_from(["f4", "f8"])))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    series_count, length = draw(st.sampled_from([1, 2, 9, 19])), draw(st.integers(2, 260))
    pad, win = draw(st.booleans()), draw(st.integers(2, 12) | st.integers(2, 280))
    win = win if pad else min(win, length)
    offset, scale = draw(st.sampled_from([0, 50, -1e4, 1e9])), 10.0 ** draw(st.integers(-9, 9))
    steps = rng.normal(size=(series_count, length))
    y = offset + scale * steps.cumsum(axis=1).round(draw(st.integers(0, 3)))
    for value in draw(st.lists(st.sampled_from([np.nan, np.inf, -np.inf, 1e17, 0.0]), max_size=3)):
        y[rng.random(y.shape) < draw(st.sampled_from([0.005, 0.2, 0.9]))] = value
    axis = draw(st.integers(0, 1))
    options = {"axis": axis, "pad": pad, "min_periods": draw(st.none() | st.integers(0, win))}
    return np.ascontiguousarray(np.moveaxis(y, 1, axis), dtype), win, options


@pytest.mark.parametrize("stat", STATS)
@given(call=draw_call())
def test_any_call_is_within_the_error_bound(engine, stat, call):
    y, win, options = call
    assert_exact(stat, y, engine(stat, y, win, **options), win, **options)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("win", [32, 64, 127, 256, 1024, 2999, 10_000])
@pytest.mark.parametrize("stat", ["slope", "mean"])
def test_adversarial_series_are_within_the_error_bound_in_long_windows(engine, stat, win, dtype):
    y = make_adversarial_series(win, win + 130, dtype)
    assert_exact(stat, y, engine(stat, y, win), win)
    assert_exact(stat, y.T, engine(stat, y.T.copy(), win, axis=0), win, axis=0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("win", [60, 700, 10_000])
@pytest.mark.parametrize("stat", ["slope", "mean"])
def test_single_value_before_many_missing_values_costs_no_digits(engine, stat, win, dtype):
    y = make_adversarial_series(win, win + 130, dtype)
    y[:4, 40 : win - 30] = np.nan
    y[::2, :39] = np.nan
    y[4:, win // 10 : win] = np.nan
    for axis in 0, 1:
        series = np.ascontiguousarray(np.moveaxis(y, 1, axis))
        result = engine(stat, series, win, axis=axis, min_periods=2)
        assert_exact(stat, series, result, win, axis=axis, min_periods=2)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("win", [2520, 5003])
def test_isolated_outlier_costs_no_digits(engine, win, dtype):
    rng = np.random.default_rng(0)
    after_missing = np.full((2, win + 1300), np.nan, dtype)
    after_missing[:, 1299], after_missing[:, win:] = 12.34, 50 + np.sin(np.arange(1300))
    before_missing = np.full((60, win), np.nan, dtype)
    for length, series in enumerate(before_missing):
        series[: 30 + length], series[-1] = rng.uniform(1, 100, 2).round(2)
    for y in (
        after_missing,
        np.asfortranarray(after_missing),
        before_missing,
        before_missing[:, ::-1].copy(),
    ):
        assert_exact("slope", y, engine("slope", y, win, min_periods=2), win, min_periods=2)


@pytest.mark.parametrize("min_periods", [None, 2])
@pytest.mark.parametrize("win", [2, 7, 20, 40, 150, 1300])
@pytest.mark.parametrize("stat", STATS)
def test_values_outside_a_window_change_no_bit(engine, stat, win, min_periods):
    starts = np.array([0, 1, 8, 9, win - 1, win, win + 1, 2 * win + 37])
    y = make_random_walk((len(starts), 3 * win + 50), missing_fraction=0.1 if min_periods else 0)
    position = np.arange(y.shape[1]) - starts[:, None]
    is_outside = (position < 0) | (position >= win)

    def compute_windows(values):
        return engine(stat, values, win, min_periods=min_periods)[np.arange(len(starts)), starts]

    expected = compute_windows(y)
    assert np.isfinite(expected).sum() >= 5
    extremes = np.resize([1.7e308, -1.7e308], y.shape)
    for filler in 1e300, np.inf, -np.inf, np.nan, extremes:
        assert_array_equal(compute_windows(np.where(is_outside, filler, y)), expected)


@pytest.mark.parametrize("min_periods", [None, 2])
def test_outlier_of_1e300_inside_a_long_window_does_not_overflow(engine, min_periods):
    y = make_random_walk((2, 10_070))
    y[0, 9_999], y[1, 0] = 1e300, -1e300
    result = engine("slope", y, 10_000, min_periods=min_periods)
    assert_exact("slope", y, result, 10_000, min_periods=min_periods)


@pytest.mark.parametrize("min_periods", [None, 100])
def test_window_of_140_000_is_within_the_error_bound(engine, min_periods):
    y = make_random_walk(140_050)
    result = engine("slope", y, 140_000, min_periods=min_periods)
    assert_exact("slope", y, result, 140_000, min_periods=min_periods)


def test_reference_detects_a_small_error():
    y = make_random_walk(30)
    slopes = np.array([np.polyfit(np.arange(5), y[i : i + 5] - y[i], 1)[0] for i in range(26)])
    assert_exact("slope", y, slopes, 5)
    with pytest.raises(AssertionError):
        assert_exact("slope", y, slopes + 1e-12, 5)
