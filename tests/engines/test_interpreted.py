"""Moving fits on more than 8 regressors, which the fused engines run as bytecode."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._engines.cpu import interpreter as cpu_interpreter
from gpureg._engines.cuda import interpreter as cuda_interpreter
from gpureg._engines.interpreted import launches
from gpureg._math.statistics import STATISTICS
from tests.support.engines import create_runner, map_arrays

ALL_STATS = tuple(name for name in STATISTICS if name != "forecast")


@pytest.fixture(params=["cpu", "cuda-cupy", "cuda-numpy"])
def compiled_engine(request):
    """Each fused engine but the CUDA emulator, which is too slow for large models."""
    return create_runner(request.param)


def create_panel(series_count, length, regressor_count=9, is_shared=True, missing_fraction=0.0):
    rng = np.random.default_rng(length)
    xs = rng.normal(3, 1, (regressor_count, 1 if is_shared else series_count, length))
    y = xs.sum(axis=0) + rng.normal(size=(series_count, length))
    y[rng.random(y.shape) < missing_fraction] = np.nan
    return y, tuple(xs)


def assert_matches_array_engine(engine, y, win, xs, tolerance=1e-8, **options):
    """The array engine evaluates the same formulas, with no bytecode and in another order."""
    actual = engine("regress", y, win, x=xs, **options)
    expected = gpureg.regress(y, win, x=xs, engine="array", **options)
    assert np.isfinite(np.asarray(expected.slope)).any()
    for name, values in vars(expected).items():
        assert_allclose(getattr(actual, name), values, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize(("is_shared", "min_periods"), [(True, None), (False, None), (True, 50)])
def test_statsmodels_agrees(compiled_engine, is_shared, min_periods):
    y, xs = create_panel(6, 141, 10, is_shared, 0.05 if min_periods else 0)
    stats = ("slope", "intercept", "r2", "stderr", "pvalue", "resid")
    fit = compiled_engine("regress", y, 70, x=xs, stats=stats, min_periods=min_periods)
    design = sm.add_constant(np.array(xs)[:, -1].T)
    for start in range(72):
        rows = slice(start, start + 70)
        expected = sm.OLS(y[-1, rows], design[rows], missing="drop").fit()
        actual = map_arrays(lambda values, start=start: values[-1, start], fit)
        assert_allclose([actual.intercept, *actual.slope], expected.params, 1e-9)
        assert_allclose([actual.r2, *actual.stderr], [expected.rsquared, *expected.bse[1:]], 1e-10)
        assert_allclose(actual.pvalue, expected.pvalues[1:], 1e-8)
        assert_allclose(actual.resid, y[-1, rows][-1] - design[rows][-1] @ expected.params, 1e-8)


@pytest.mark.parametrize(
    ("win", "options"),
    [
        (40, {"pad": True}),
        (40, {"fit_intercept": False, "stats": ("slope", "r2", "tstat")}),
        (6, {"ridge": 2, "stats": ("slope", "r2"), "min_periods": 3}),
        (70, {"min_periods": 20, "pad": True}),
        (gpureg.Weights(np.arange(70) % 7), {"min_periods": 30}),
        (gpureg.Decay(halflife=30, win=70), {"min_periods": 20, "pad": True}),
        (gpureg.Decay(halflife=30), {}),
        (gpureg.Expanding(), {"min_periods": 20}),
    ],
    ids=str,
)
def test_every_window_and_statistic(compiled_engine, win, options):
    y, xs = create_panel(6, 110, missing_fraction=0.01)
    xs[3][0, 100] = np.inf
    assert_matches_array_engine(compiled_engine, y, win, xs, **{"stats": ALL_STATS} | options)


@pytest.mark.parametrize("win", [130, gpureg.Decay(halflife=300), gpureg.Expanding()], ids=str)
def test_one_long_series(win):
    y, xs = create_panel(1, 2500, missing_fraction=0.1)
    options = {"x": tuple(x[0] for x in xs), "min_periods": 30}
    expected = gpureg.slope(y[0], win, engine="array", **options)
    assert_allclose(gpureg.slope(y[0], win, engine="cpu", **options), expected, 1e-9, 1e-12)


@pytest.mark.parametrize("win", [14, gpureg.Expanding()], ids=str)
def test_every_instruction(fused_engine, win):
    y, xs = create_panel(2, 25, is_shared=False, missing_fraction=0.1)
    assert_matches_array_engine(fused_engine, y, win, xs, stats=("slope", "tstat"), min_periods=12)


@pytest.mark.parametrize(
    "win", [40, gpureg.Decay(halflife=30, win=40), gpureg.Expanding()], ids=str
)
def test_sample_weights(compiled_engine, win):
    y, xs = create_panel(2, 90, missing_fraction=0.05)
    weights = np.random.default_rng(0).uniform(0, 9, 90).round()
    options = {"weights": weights, "min_periods": 20, "stats": ("slope", "tstat", "std")}
    assert_matches_array_engine(compiled_engine, y, win, xs, **options)


@pytest.mark.parametrize(
    "win", ["1mo", gpureg.Decay(halflife="20d"), gpureg.Decay(halflife="9d", win="30d")], ids=str
)
@pytest.mark.parametrize("time_shape", [(150,), (2, 150)])
def test_windows_in_time(win, time_shape, monkeypatch):
    monkeypatch.setattr(launches, "MIN_RANGE_WINDOW_COUNT", 100)
    y, xs = create_panel(2, 150, missing_fraction=0.05)
    hours = np.random.default_rng(0).integers(0, 24, time_shape).cumsum(axis=-1)
    time = np.datetime64("2023-01-25", "s") + (hours * 3600).astype("timedelta64[s]")
    options = {"time": time, "min_periods": 20, "stats": ("slope", "intercept", "r2")}
    assert_matches_array_engine(create_runner("cpu"), y, win, xs, **options)


@pytest.mark.parametrize("win", ["30d", gpureg.Decay(halflife="20d")], ids=str)
def test_windows_in_time_in_a_long_table(win):
    y, xs = create_panel(1, 120)
    time, by = (np.arange(120) // 3).astype("datetime64[D]"), np.arange(120) % 3
    options = {"time": time, "by": by, "min_periods": 15, "stats": ("slope", "intercept", "r2")}
    assert_matches_array_engine(create_runner("cpu"), y[0], win, tuple(x[0] for x in xs), **options)


def test_layouts_dtypes_and_batches(fused_engine, monkeypatch):
    monkeypatch.setattr(launches, "MAX_OFFSET_COUNT", 50)
    monkeypatch.setattr(cuda_interpreter, "MAX_INPUT_SIZE", 300)
    for module in cpu_interpreter, cuda_interpreter:
        monkeypatch.setattr(module, "MAX_TABLE_SIZE", 90 * 8)
    y, xs = create_panel(6, 40)
    cube, shared = y.reshape(3, 2, 40).transpose(0, 2, 1)[::-1], tuple(x[0] for x in xs)
    assert_matches_array_engine(fused_engine, cube, 20, shared, axis=1)
    per_group = (np.sin(cube[:, :, :1] * 9), *shared[1:])
    assert_matches_array_engine(fused_engine, cube, 20, per_group, axis=1)
    nanoseconds = (np.arange(40) ** 2 * 10**12 + 17 * 10**17 + 1).astype("datetime64[ns]")
    assert_matches_array_engine(fused_engine, y, 20, (nanoseconds, *shared[1:]), stats="slope")


def test_results_do_not_depend_on_lanes_or_threads():
    y, xs = create_panel(70, 90)
    expected = np.array(gpureg.slope(y[-6:], 40, x=xs))
    assert_array_equal(np.array(gpureg.slope(y, 40, x=xs))[:, -6:], expected)


def test_float32():
    y, xs = map_arrays(np.float32, create_panel(2, 50))
    slopes = gpureg.slope(y, 30, x=xs)
    assert slopes[0].dtype == np.float32
    assert_allclose(slopes, gpureg.slope(y, 30, x=xs, engine="array"), 1e-6)


@pytest.mark.parametrize("series_count", [1, 6])
def test_degenerate_values_affect_only_their_windows(series_count):
    y, xs = create_panel(series_count, 200)
    expected = np.array(gpureg.slope(y, 20, x=xs))
    xs[8][0, 20:50] = xs[0][0, 20:50] - 2 * xs[1][0, 20:50]
    y[:, 70:100], y[:, 120] = 7, 1e200
    slopes = np.array(gpureg.slope(y, 20, x=xs))
    assert np.isnan(slopes[..., 20:31]).all()
    assert_array_equal(slopes[..., 70:81], 0)
    assert_array_equal(slopes[..., 121:], expected[..., 121:])


def test_an_offset_costs_no_digits():
    y, xs = map_arrays(lambda values: np.round(values * 1024), create_panel(6, 300))
    shifted = gpureg.slope(y + 1e12, 100, x=tuple(x + 1e12 for x in xs))
    assert_allclose(shifted, gpureg.slope(y, 100, x=xs), 1e-12)


def test_the_most_regressors():
    y, xs = create_panel(6, 130, 64)
    slopes = np.array(gpureg.slope(y, 100, x=xs))
    for start in 0, 13, 30:
        design = sm.add_constant(np.array(xs)[:, 0, start : start + 100].T)
        expected = np.linalg.lstsq(design, y[:, start : start + 100].T)[0]
        assert_allclose(slopes[..., start], expected[1:], 1e-8)
