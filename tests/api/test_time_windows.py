"""Windows in time on arrays: their rows, accuracy, layouts, units and errors."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay, Duration
from gpureg._execution import staging
from tests.support import exact_time_windows
from tests.support.exact_fits import list_stats
from tests.support.exact_time_windows import NumericWindow, compute_max_error
from tests.support.ticks import compute_pandas_means, make_ticks

TICKS = make_ticks()
TIMES, Y = TICKS["ts"].to_numpy(), TICKS["price"].to_numpy()
SERIES = pd.Series(Y, TIMES)
SECONDS = TIMES.astype("M8[s]").view(np.int64)
STATS = [name for name in list_stats(0) if name != "forecast"]
ONE_DAY = np.timedelta64(1, "D")


def count_rows(times, win):
    fit = gpureg.regress(np.arange(len(times)), win, time=times, stats="nobs", engine="array")
    return np.nan_to_num(fit.nobs, nan=1).tolist()


def test_mean_matches_pandas(engine):
    assert_allclose(engine("mean", Y, "30min", time=TIMES), SERIES.rolling("30min").mean(), 1e-12)


@pytest.mark.parametrize(
    "win",
    ["30min", timedelta(minutes=30), np.timedelta64(30, "m"), pd.Timedelta("30min")],
    ids=repr,
)
def test_slope_and_std_match_pandas(win):
    days = pd.Series((TIMES - TIMES[0]) / ONE_DAY, TIMES).where(SERIES.notna())
    variance = days.rolling("30min").var()
    expected = SERIES.rolling("30min").cov(days) / variance.where(variance > 1e-13)
    assert_allclose(gpureg.slope(Y, win, time=TIMES, engine="array"), expected, 1e-3)
    actual = gpureg.std(Y, win, time=TIMES, min_periods=4, engine="array")
    assert_allclose(actual, SERIES.rolling("30min", min_periods=4).std(), 1e-8)


def test_decay_matches_pandas(array_library):
    expected = SERIES.ewm(halflife="10min", times=TIMES).mean().where(SERIES.notna())
    assert_allclose(array_library("mean", Y, Decay(halflife="10min"), time=TIMES), expected, 1e-13)


@settings(max_examples=12)
@given(
    steps=st.lists(st.sampled_from([0, 0, 1, 2, 7, 10**6]), min_size=1, max_size=90),
    duration=st.sampled_from([1, 3, 40, 10**7]),
    origin=st.sampled_from([-(2**63), -50, 2**63 - 10**8]),
    offset=st.sampled_from([0, 1e9]),
)
@pytest.mark.parametrize("stat", ["mean", "slope"])
def test_linear_statistics_meet_the_bound_around_a_spike(
    engine, stat, steps, duration, origin, offset
):
    times, rows = origin + np.cumsum(steps), range(len(steps))
    y = offset + np.random.default_rng(len(steps)).normal(size=len(steps))
    y[len(y) // 4], y[len(y) // 2] = 1e17, np.nan
    result = engine(stat, y, Duration(duration), time=times)
    assert compute_max_error(stat, result, y, times, duration, rows) <= 1


def test_long_window_with_one_distant_time_meets_the_bound(engine):
    rng, count, duration = np.random.default_rng(0), 10_000, 1800 * 10**9
    times = 17 * 10**17 + np.r_[0, duration - 1000 + np.sort(rng.integers(0, 1000, count - 1))]
    y, rows = np.r_[1e6 / 3, rng.normal(size=count - 1)], [40, count - 1]
    result = engine("slope", y, Duration(duration), time=times)
    assert compute_max_error("slope", result[rows], y, times, duration, rows) <= 1


@pytest.mark.parametrize("window", [NumericWindow(1800), NumericWindow(None, 6000)], ids=repr)
def test_every_statistic_is_exact(non_cuda_engine, window):
    fit = vars(non_cuda_engine("regress", Y, window.to_argument(), time=SECONDS, stats=STATS))
    rows = list(range(0, 90, 2))
    fit = {name: result[None, rows] for name, result in fit.items()}
    assert exact_time_windows.assert_fits(fit, Y, SECONDS, window, rows) > 30


def test_decay_resolves_nanoseconds_after_a_gap_of_years(engine):
    rng, window = np.random.default_rng(4), NumericWindow(None, 20.0)
    steps, rows = rng.integers(1, 9, 200), [70, 71, 75, 90, 130, 199]
    steps[67] = 3 * 10**17
    times, y = steps.cumsum(), rng.normal(size=200)
    fit = {"slope": engine("slope", y, window.to_argument(), time=times)[None, rows]}
    assert exact_time_windows.assert_fits(fit, y, times, window, rows) == len(rows)


def test_regressors_with_a_truncated_decay_on_float_times_are_exact(array_library):
    times, window, rows = SECONDS / 8, NumericWindow(400.5, 70.0), list(range(0, 300, 9))
    xs = tuple(np.random.default_rng(1).normal(size=(2, len(Y))))
    fit = array_library("regress", Y, window.to_argument(), x=xs, time=times, stats=STATS)
    fit = {name: np.array(result)[..., rows] for name, result in vars(fit).items()}
    assert exact_time_windows.assert_fits(fit, Y, times, window, rows, xs) > 20


def test_polynomial_and_rise_start_at_the_first_observation_and_are_per_day():
    days, y = np.array([0, 1, 2, 2, 3.5, 4, 6]), np.array([9, np.nan, 1, 2, 7, 3, 5])
    options = {"time": np.datetime64("2024-01-01") + (24 * days).astype("m8[h]"), "engine": "array"}
    expected = np.polynomial.polynomial.polyfit(days[2:] - 2, y[2:], 2)
    assert_allclose(gpureg.polyfit(y, "6d", 2, **options)[-1], expected)
    assert_allclose(gpureg.rise_over_run(y, "6d", **options)[-1], (5 - 1) / (6 - 2))


def test_a_million_rows_in_one_window():
    count = 10**6
    times, y = np.arange(count + 2) // 1000, np.arange(count + 2.0)
    times[-2:] += 10**6
    expected = np.r_[y[:-2] / 2, count, count + 0.5]
    assert_allclose(gpureg.mean(y, Duration(5000), time=times), expected, 1e-13)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("time_shape", [(1, 1), (2, 1), (1, 3), (2, 3)], ids=str)
def test_any_axis_with_shared_or_own_times(array_library, axis, time_shape):
    rng = np.random.default_rng(2)
    y = rng.normal(size=(2, 3, 40))
    times = TIMES[0] + rng.integers(0, 900, (*time_shape, 40)).cumsum(axis=-1).astype("m8[s]")
    y_moved, times_moved = (np.moveaxis(array, -1, axis) for array in (y, times))
    actual = np.moveaxis(
        array_library("mean", y_moved, "30min", time=times_moved, axis=axis), axis, -1
    )
    for index in np.ndindex(2, 3):
        own_times = np.broadcast_to(times, y.shape)[index]
        assert_allclose(actual[index], compute_pandas_means(y[index], own_times, "30min"))


@pytest.mark.parametrize("shape", [(-1,), (2, -1)], ids=str)
def test_times_in_the_library_of_y(array_library, shape):
    y, times = Y.reshape(shape), array_library.asarray(SECONDS.reshape(shape))
    actual = array_library("mean", y, Duration(1800), time=times)
    expected = compute_pandas_means(Y, TIMES, "30min", np.arange(len(Y)) // y.shape[-1])
    assert_allclose(actual.ravel(), expected, 1e-12)


def test_float32_masked_and_empty_inputs():
    expected = SERIES.rolling("30min").mean()
    narrow = gpureg.mean(Y.astype("f4"), "30min", time=TIMES, engine="array")
    assert narrow.dtype == np.float32
    assert_allclose(narrow, expected, 2e-7)
    masked = gpureg.mean(np.ma.masked_invalid(Y), "30min", time=TIMES, engine="array")
    assert_allclose(masked.filled(np.nan), expected, 1e-12)
    assert gpureg.mean(np.ones((3, 0)), "1mo", time=TIMES[:0]).shape == (3, 0)
    assert gpureg.mean(np.ones((0, 300)), "1h", time=TIMES).shape == (0, 300)


def test_out_may_be_y_or_the_times():
    expected, y, times = SERIES.rolling("30min").mean(), Y.copy(), SECONDS.astype(float)
    for out in np.empty_like(Y), y:
        assert gpureg.mean(y, "30min", time=TIMES, out=out) is out
        assert_allclose(out, expected, 1e-12)
    gpureg.mean(Y[None], Duration(1800), time=times[None], out=times[None], engine="array")
    assert_allclose(times, expected, 1e-12)


@pytest.mark.parametrize("win", ["30min", "2d", "1mo", Decay(halflife="1h")], ids=str)
def test_chunks_of_converted_inputs_give_the_same_results(monkeypatch, win):
    options = {"time": TIMES, "stats": ("slope", "pvalue", "ci_low"), "engine": "array"}
    expected = vars(gpureg.regress(TICKS["size"].to_numpy(float), win, **options))
    monkeypatch.setattr(staging, "MEMORY_BUDGET", 500)
    monkeypatch.setattr(staging, "MIN_CHUNK_SIZE", 32)
    for name, actual in vars(gpureg.regress(TICKS["size"].to_numpy(), win, **options)).items():
        assert_allclose(actual, expected[name], 1e-7, 1e-9)


@pytest.mark.parametrize("unit", ["D", "h", "15m", "s", "ms", "us", "ns"])
@pytest.mark.parametrize("kind", ["<M8", ">M8", "<m8"])
def test_results_do_not_depend_on_the_unit(kind, unit):
    times = np.array([0, 1, 1, 2, 5, 6]).astype(f"{kind}[D]").astype(f"{kind}[{unit}]")
    assert count_rows(times, "1d") == count_rows(times, "1ns") == [1, 1, 2, 1, 1, 1]
    assert count_rows(times, "1d1ns") == count_rows(times, "36h") == [1, 2, 3, 3, 1, 2]
    y = 3 * np.array([0, 1, 1, 2, 5, 6])
    assert_allclose(gpureg.slope(y, "1w", time=times, engine="array")[1:], 3)
    assert_allclose(gpureg.mean(y, Decay(halflife="12h"), time=times, engine="array")[1], 2.4)


def test_times_of_other_types():
    dates = ["2024-01-30", "2024-01-31", "2024-02-01"]
    for times in dates, [20240130, 20240131, 20240201], np.array(dates, "M8").tolist():
        assert count_rows(times, "2d") == [1, 2, 2]
    assert count_rows(np.array(["2024-01", "2024-02", "2024-03"], "M8"), "30d") == [1, 1, 2]
    for dtype in "u1", "i2", "u8", "f2", "f4":
        assert count_rows(np.array([0, 2, 3], dtype), Duration(2.5)) == [1, 2, 2]


def test_extreme_times_and_durations():
    extremes = np.array([-(2**63) + 1, -(2**63) + 2, 0, 2**63 - 2, 2**63 - 1])
    assert count_rows(extremes, Duration(10)) == [1, 2, 1, 1, 2]
    assert count_rows(extremes, Duration(2**63 - 1)) == [1, 2, 2, 2, 2]
    for win in "1h", "1mo":
        assert count_rows(extremes.view("M8[ns]"), win) == [1, 2, 1, 1, 2]
    assert count_rows(np.array([0, 3826285, 3826286], "M8[700ms]"), "1mo") == [1, 2, 2]
    with pytest.raises(ValueError, match="convert them to a coarser unit"):
        gpureg.mean(np.ones(5), Duration(2**64), by=[0, 1, 1, 0, 1], time=extremes)
    for win in "100000y", timedelta.max:
        assert count_rows(TIMES[:4], win) == [1, 2, 3, 4]
    assert count_rows([1e300, 1e300, 2e300], Duration(1e-300)) == [1, 2, 1]
    for win in Duration(2**64), Decay(halflife=Duration(5)):
        with pytest.raises(ValueError, match="convert them to a coarser unit"):
            count_rows(extremes, win)
    for halflife, expected in (5e-324, [2, 3, 9]), (1e308, [2, 3, 5]):
        decay = Decay(halflife=Duration(halflife))
        assert_array_equal(gpureg.mean([2, 4, 9], decay, time=[0, 0, 1], engine="array"), expected)


def replace_time(row, value, times=TIMES):
    return np.where(np.arange(len(times)) == row, value, times)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"win": "30m"}, ValueError, "win='30m' has an ambiguous unit"),
        ({"win": "0s", "time": None}, ValueError, "win='0s' is not positive"),
        ({"time": None}, ValueError, "y has no times; pass each row's time in time="),
        ({"time": False}, ValueError, "time=False ignores the times"),
        ({"time": TIMES[::-1]}, ValueError, r"time must not decrease, but row \d has 2024.* sort"),
        ({"time": TIMES[None, ::-1]}, ValueError, r"must not decrease, but index \(0, \d\)"),
        ({"time": replace_time(0, np.datetime64("NaT", "ns"))}, ValueError, "row 0 has no value"),
        ({"time": replace_time(7, np.inf, SECONDS)}, ValueError, "row 7 has no value in time"),
        ({"time": np.ma.masked_equal(SECONDS, SECONDS[0])}, ValueError, "row 0 has no value"),
        ({"time": [*SECONDS[:-1].tolist(), None]}, ValueError, "row 299 has no value"),
        ({"time": TIMES[1:]}, ValueError, r"time has shape \(299,\)"),
        ({"time": np.stack([TIMES] * 3)}, ValueError, "does not broadcast"),
        ({"time": SECONDS}, TypeError, "'30min' needs dates or timedeltas"),
        ({"time": SECONDS > 0}, TypeError, "dtype bool"),
        ({"time": SECONDS.astype("u8") + 2**63}, ValueError, "subtract an offset"),
        ({"win": Duration(30)}, TypeError, r"Duration\(30\) has no unit"),
        ({"win": "1mo", "time": TIMES - TIMES[0]}, TypeError, "the times are timedeltas"),
        ({"calendar": TIMES}, ValueError, "calendar defines positions"),
        ({"stats": "forecast"}, ValueError, "no next position"),
        ({"method": "lad"}, TypeError, "does not work with method='lad'"),
        ({"min_periods": 2.0}, TypeError, "min_periods=2.0"),
        ({"engine": ["cpu"]}, ValueError, "is unknown"),
    ],
)
def test_invalid_call(options, error, message):
    with pytest.raises(error, match=message):
        gpureg.regress(np.stack([Y, Y]), **{"win": "30min", "time": TIMES} | options)


def test_unsupported_functions():
    with pytest.raises(ValueError, match="deg=3 is too high for a window in time"):
        gpureg.polyfit(Y, "1h", 3, time=TIMES)
    with pytest.raises(TypeError, match="no meaning for rise_over_run"):
        gpureg.rise_over_run(Y, Decay(halflife="1h"), time=TIMES)
    with pytest.raises(TypeError, match="not an integer"):
        gpureg.windows(Y, "1h")
    pytest.importorskip("matplotlib")
    with pytest.raises(TypeError, match="draws slopes per position"):
        gpureg.plot.trend(SERIES, "1h")
    with pytest.raises(TypeError, match="depends on the spacing"):
        gpureg.plot.memory(Decay(halflife="1h"))
