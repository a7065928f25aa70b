"""The CPU kernel's results do not depend on its plan, and it stays inside its arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._engines import shared_design
from gpureg._engines.cpu import design_table, engine, plan
from gpureg._execution import eager
from tests.support.engines import EngineRunner
from tests.support.exact import assert_exact
from tests.support.exact_fits import assert_regress_is_exact, list_stats
from tests.support.guard_pages import use_guard_pages
from tests.support.series import make_random_walk
from tests.support.subprocesses import requires_linux


@pytest.fixture
def empty_plan_cache():
    plan.create_plan.cache_clear()
    yield
    plan.create_plan.cache_clear()


@pytest.fixture(params=[False, True], ids=["at the start", "at the end"])
def guard_pages(request):
    with use_guard_pages(at_end=request.param):
        yield


@pytest.fixture
def small_design_tables(monkeypatch):
    """Use a design table for any two series that share their regressors."""
    monkeypatch.setattr(shared_design, "MIN_SERIES_COUNT", 2)
    monkeypatch.setattr(shared_design, "MIN_VALUE_COUNT", 0)


@pytest.mark.parametrize("min_periods", [None, 5])
@pytest.mark.parametrize("win", [7, 64, 333])
@pytest.mark.parametrize("shape", [(1, 90_001), (5, 20_000), (131, 1500)])
def test_results_are_independent_of_threads_and_layout(
    monkeypatch, empty_plan_cache, shape, win, min_periods
):
    y = make_random_walk(shape, missing_fraction=0.001)
    options = {"min_periods": min_periods, "pad": True}
    expected = np.array([gpureg.slope(row, win, **options) for row in y])
    assert_exact("slope", y[0, :1500], expected[0, :1500], win, **options)
    monkeypatch.setattr(plan, "MIN_TASK_SIZE", 1000)
    monkeypatch.setattr(plan, "TASK_SIZE", 20_000)
    monkeypatch.setattr(plan, "SERIES_GROUP_BYTES", 2**14)
    plan.create_plan.cache_clear()
    for thread_count in 1, 3, 16:
        monkeypatch.setattr(engine, "get_threads", lambda count=thread_count: count)
        for order in "CF":
            assert_array_equal(gpureg.slope(np.asarray(y, order=order), win, **options), expected)


def test_results_of_converted_input_are_independent_of_threads(monkeypatch):
    y, results = np.ma.array(make_random_walk(600_000)), []
    for thread_count in 1, 3:
        monkeypatch.setattr(eager, "get_threads", lambda count=thread_count: count)
        results.append(gpureg.slope(y, 23).data)
    assert_array_equal(*results)


@pytest.mark.parametrize("has_avx512", [False, True])
def test_both_lane_counts_are_accurate(monkeypatch, empty_plan_cache, has_avx512):
    monkeypatch.setattr(plan, "_has_avx512", lambda: has_avx512)
    for order in "CF":
        y = np.asarray(make_random_walk((19, 300), missing_fraction=0.2, dtype="f4"), order=order)
        assert_exact("slope", y, gpureg.slope(y, 70, min_periods=9), 70, min_periods=9)


@requires_linux
def test_slope_stays_in_bounds(guard_pages):
    rng = np.random.default_rng(0)
    for _ in range(400):
        shape, axis = [int(rng.choice([1, 3, 8, 9, 17, 40]))] * 2, int(rng.integers(2))
        length = shape[axis] = int(rng.integers(2, rng.choice([20, 400, 7000])))
        win, pad = int(rng.integers(2, length + 1)), bool(rng.integers(2))
        dtype = rng.choice(["f4", "f8"])
        options = {"axis": axis, "pad": pad, "min_periods": rng.choice([None, 2])}
        y = np.empty(shape, dtype)
        y[...] = make_random_walk(shape)
        expected = gpureg.slope(np.asfortranarray(y), win, **options)
        out = np.empty(expected.shape, dtype)
        assert_array_equal(gpureg.slope(y, win, out=out, **options), expected)


@requires_linux
@pytest.mark.parametrize("case", ["design table", "missing values", "weights", "expanding"])
def test_regress_stays_in_bounds(monkeypatch, guard_pages, small_design_tables, case):
    """The job is split into many tasks and segments, and must match one call for each series."""
    monkeypatch.setattr(engine, "get_threads", lambda: 3)
    monkeypatch.setattr(plan, "MIN_TASK_SIZE", 500)
    monkeypatch.setattr(plan, "TASK_SIZE", 5000)
    monkeypatch.setattr(plan, "SERIES_GROUP_BYTES", 2**14)
    rng = np.random.default_rng(0)
    for _ in range(40):
        series_count = int(rng.choice([2, 8, 9, 40, 131]))
        length = int(rng.integers(6, rng.choice([20, 1500])))
        win, axis = int(rng.integers(4, min(length, 200))), int(rng.integers(2))
        windows = {"weights": gpureg.Weights(rng.random(win)), "expanding": gpureg.Expanding()}
        y = np.empty((length, series_count) if axis == 0 else (series_count, length), "f8")
        x = np.empty(length if case == "design table" or rng.integers(2) else y.shape, "f8")
        y[...] = make_random_walk(y.shape, missing_fraction=0.001)
        x[...] = make_random_walk(x.shape, seed=1, missing_fraction=0.001)
        options = {
            "win": windows.get(case, win),
            "min_periods": 3 if case == "missing values" else None,
            "pad": bool(rng.integers(2)),
            "stats": ("slope", "intercept", "resid"),
        }
        fit = gpureg.regress(y, x=x, axis=axis, **options)
        for series in 0, series_count // 2, -1:
            series_x = x if x.ndim == 1 else x.take(series, 1 - axis)
            series_fit = gpureg.regress(y.take(series, 1 - axis), x=series_x, **options)
            for name, expected in vars(series_fit).items():
                actual = getattr(fit, name).take(series, 1 - axis)
                assert_allclose(actual, expected, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("axis", [0, 1])
def test_shared_regressors_use_a_design_table(monkeypatch, small_design_tables, axis):
    y = 1e9 + make_random_walk((21, 400), missing_fraction=0.001)
    xs = [1e6 + make_random_walk(400, seed) for seed in (1, 2, 3)]
    xs[0][150], xs[1][300:380] = np.nan, 7
    calls, precompute_design = [], design_table.precompute_design

    def record_call(*arguments):
        calls.append(arguments)
        return precompute_design(*arguments)

    monkeypatch.setattr(design_table, "precompute_design", record_call)
    assert assert_regress_is_exact(EngineRunner("cpu"), y, 70, xs, [-1], axis) > 150
    assert calls


@pytest.mark.parametrize("win", [gpureg.Expanding(), gpureg.Decay(halflife=20)], ids=repr)
@pytest.mark.parametrize("series_count", [1, 3])
def test_parallel_scan_matches_sequential_scan(win, series_count):
    rng = np.random.default_rng(0)
    y = 1e9 + rng.normal(size=(300_001, series_count)).cumsum(axis=0)
    y[rng.random(y.shape) < 0.1] = y[:9000, 0] = y[100_000:120_000, -1] = np.nan
    fit = gpureg.regress(y, win, axis=0, stats=list_stats(0))
    copies = np.tile(y[:, -1:], plan.PARALLEL_SCAN_MAX_SERIES + 1)
    sequential_fit = gpureg.regress(copies, win, axis=0, stats=list_stats(0))
    for name in ("slope", "intercept", "nobs", "stderr"):
        assert_allclose(getattr(fit, name)[:, -1], getattr(sequential_fit, name)[:, 0], 1e-8, 1e-12)
    times = np.flatnonzero(np.isfinite(y[:, 0]))
    weights = getattr(win, "lam", 1) ** ((times[-1] - times) / 2)
    expected = np.polyfit(times - times[-1], y[times, 0] - 1e9, 1, w=weights)[0]
    assert fit.slope[times[-1], 0] == pytest.approx(expected, 1e-9)
