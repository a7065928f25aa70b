"""With `min_periods`, each window gets the right formulas, whatever the plan and its neighbors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._engines import shared_design
from gpureg._engines.cpu import engine, plan
from tests.support.exact import assert_exact
from tests.support.guard_pages import use_guard_pages
from tests.support.series import make_random_walk
from tests.support.subprocesses import requires_linux

WINDOW_LENGTHS = [2, 5, 20, 64, 70, 252]


def make_universe(series_count=43, length=1500, dtype="f8"):
    """Return prices with listings, delistings and suspensions. The first 16 series have none."""
    rng = np.random.default_rng(0)
    y = make_random_walk((series_count, length), dtype=dtype)
    for series in y[16:]:
        series[: max(0, rng.integers(-length, length))] = np.nan
        series[rng.integers(length // 2, 2 * length) :] = np.nan
        for start in rng.integers(length, size=rng.integers(3)):
            series[start : start + rng.choice([1, 30, 400])] = rng.choice([np.nan, np.inf, -np.inf])
    return y


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("win", WINDOW_LENGTHS)
def test_slope_is_accurate_around_gaps(win, dtype):
    y, options = make_universe(dtype=dtype), {"min_periods": 2, "pad": True}
    result = gpureg.slope(y, win, **options)
    assert_exact("slope", y[17, :700], result[17, :700], win, **options)
    expected = gpureg.slope(y.astype("f8"), win, engine="array", **options)
    assert_allclose(result, expected, rtol=0, atol=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("win", [5, 64])
def test_full_windows_do_not_depend_on_min_periods(win):
    y = make_universe()
    expected, is_full = gpureg.slope(y, win), np.isfinite(gpureg.windows(y, win)).all(axis=-1)
    assert_array_equal(gpureg.slope(y, win, min_periods=2)[is_full], expected[is_full])


@requires_linux
@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("win", WINDOW_LENGTHS)
def test_bits_are_independent_of_the_plan_and_of_later_values(monkeypatch, win, pad):
    y, options = make_universe(), {"min_periods": 2, "pad": pad}
    expected = np.array([gpureg.slope(series, win, **options) for series in y])
    for length in 300, 1001:
        truncated = gpureg.slope(y[:, :length], win, **options)
        assert_array_equal(truncated, expected[:, : truncated.shape[1]])
    monkeypatch.setattr(plan, "MIN_TASK_SIZE", 1000)
    monkeypatch.setattr(plan, "TILE_BYTES", 1)
    for thread_count in 1, 5:
        monkeypatch.setattr(engine, "get_threads", lambda count=thread_count: count)
        for order in "CF":
            with use_guard_pages(at_end=pad):
                result = gpureg.slope(np.array(y, order=order), win, **options)
            assert result.tobytes() == expected.tobytes()


@requires_linux
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("win", [20, 70])
def test_design_table_has_rows_for_the_padding(monkeypatch, win, order):
    monkeypatch.setattr(shared_design, "MIN_SERIES_COUNT", 2)
    monkeypatch.setattr(shared_design, "MIN_VALUE_COUNT", 0)
    y, x = np.array(make_universe(), order=order), make_random_walk(1500, seed=1)
    x[[500, 900]] = np.nan
    options = {"x": x, "min_periods": 5, "pad": True, "stats": ("slope", "mean", "nobs")}
    expected = gpureg.regress(y, win, engine="array", **options)
    with use_guard_pages(at_end=order == "C"):
        fit = gpureg.regress(y, win, **options)
    for name in options["stats"]:
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-9, atol=1e-11)


def test_sum_of_an_empty_window_is_zero_if_min_periods_is_zero():
    y = make_universe()
    expected = gpureg.windows(np.where(np.isfinite(y), y, 0), 20).sum(axis=-1)
    assert_allclose(gpureg.sum(y, 20, min_periods=0), expected, rtol=1e-13)
