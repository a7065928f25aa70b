"""`Stream` gives the results of the batch functions, in bounded memory."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay, Expanding, Stream
from tests.support.exact import assert_exact
from tests.support.exact_fits import list_stats
from tests.support.series import make_adversarial_series, make_random_walk
from tests.support.streams import assert_matches_batch


@pytest.mark.parametrize(
    ("win", "min_periods"),
    [
        *[(win, min_periods) for win in (2, 3, 17, 20, 100) for min_periods in (None, 2)],
        *[(Expanding(), None), (Decay(lam=0.8), None), (Decay(lam=0.9, win=70), 5)],
    ],
)
def test_any_sequence_of_update_and_extend(non_cuda_engine, win, min_periods):
    runner, y = non_cuda_engine, make_random_walk((11, 420), missing_fraction=0.003)
    stats = list_stats(0) if runner.supports_strides else ["intercept", "stderr"]
    y[3, 50:200] = y[4, :130] = np.nan
    y[5, 60] = 1e4
    batch = gpureg.regress(y, win, stats=stats, min_periods=min_periods, pad=True, engine="array")
    stream = Stream(win, stats=stats, min_periods=min_periods, engine=runner.name)
    for step_count in [1] * 6 + [5, 1, 37] + [1] * 20 + [150, 1, 1, 99, 2, 1]:
        if step_count == 1:
            result = stream.update(runner.asarray(y[:, stream.seen]))
        else:
            result = stream.extend(runner.asarray(y[:, stream.seen : stream.seen + step_count]))
        assert_matches_batch(result, batch, stream.seen - 1, runner.to_numpy)
    assert stream.seen == 323


@pytest.mark.parametrize("win", [9, Decay(halflife=5)])
def test_dict_of_broadcast_and_datetime_regressors(non_cuda_engine, win):
    asarray = non_cuda_engine.asarray
    y, factor = make_random_walk((2, 3, 40), missing_fraction=0.02), make_random_walk((3, 40), 1)
    nanoseconds = np.random.default_rng(0).integers(1, 10**14, 40).cumsum()
    days = np.datetime64("2024-01-01", "ns") + nanoseconds
    stats = ("slope", "resid", "pvalue")
    batch = gpureg.regress(
        y, win, x={"factor": factor[None], "day": days}, stats=stats, pad=True, engine="array"
    )
    stream = Stream(win, stats=stats, engine=non_cuda_engine.name)
    stream.extend(asarray(y[..., :20]), {"factor": asarray(factor[:, :20]), "day": days[:20]})
    for index in range(20, 40):
        x = {"day": days[index], "factor": asarray(factor[:, index])}
        result = stream.update(asarray(y[..., index]), x)
        assert_matches_batch(result, batch, index, non_cuda_engine.to_numpy)


def test_datetime_regressor_may_change_its_unit():
    times = np.datetime64("2024-01-02T09:30", "ns") + np.arange(7) * np.timedelta64(1, "us")
    stream = Stream(5, stats="slope", min_periods=3, engine="array")
    stream.extend(range(5), times[:5])
    stream.update(None, np.nan)
    assert_allclose(stream.update(6, times[6].astype("M8[us]").item()).slope, 86_400e6, rtol=1e-14)


def test_regressor_may_alternate_between_scalar_and_vector():
    y, x = make_random_walk((9, 30)), make_random_walk((9, 30), 1)
    x[:, ::2] = x[0, ::2]
    stream, batch = Stream(7, stats="slope"), gpureg.regress(y, 7, x=x, stats="slope", pad=True)
    for index in range(30):
        result = stream.update(y[:, index], x[:, index] if index % 2 else x[0, index])
        assert_matches_batch(result, batch, index)


@pytest.mark.parametrize("win", [1, 4, Decay(lam=0.5)])
def test_mean_and_std_of_one_series(win):
    y, stream = make_random_walk(12, dtype="f4"), Stream(win, stats=("mean", "std"), engine="array")
    results = [stream.update(value) for value in y]
    assert type(results[-1].mean) is np.float32
    assert_allclose([result.mean for result in results], gpureg.mean(y, win, pad=True), rtol=1e-6)
    expected_std = [np.nan] * 12 if win == 1 else gpureg.std(y, win, pad=True, engine="array")
    assert_allclose([result.std for result in results], expected_std, rtol=1e-6)


@pytest.mark.parametrize(
    ("win", "min_periods"), [(33, None), (1000, 2), (10_000, None), (Expanding(), 2)]
)
def test_accuracy_against_exact_arithmetic(win, min_periods):
    length, update_count = (win, 40) if isinstance(win, int) else (10_000, 0)
    y = make_adversarial_series(length, length + update_count, "f8")
    stream = Stream(win, stats="slope", min_periods=min_periods)
    slopes = [stream.extend(y[:, :length]).slope]
    slopes += [stream.update(values).slope for values in y.T[length:]]
    assert_exact("slope", y, np.transpose(slopes), length)


def test_outlier_has_no_effect_after_it_leaves_the_window():
    y, results = make_random_walk((8, 300)), []
    for outlier in 100, 1e300, np.inf, np.nan:
        y[:, 77], stream = outlier, Stream(60, stats="slope")
        results.append([stream.update(values).slope for values in y.T][137:])
    assert np.isfinite(results).all()
    assert_array_equal(results[1:], results[:1] * 3)


def make_history_with_huge_x():
    """Return y = 2x, except at time 5, where the square of x overflows."""
    x = np.random.default_rng(0).normal(size=600)
    y = 2 * x
    x[5] = 1e200
    return y, x


def test_value_too_large_to_square_gives_nan_until_a_decay_forgets_it():
    (y, x), win = make_history_with_huge_x(), Decay(lam=0.5)
    stream = Stream(win, stats="slope", min_periods=2, engine="array")
    slopes = [stream.update(*values).slope for values in zip(y, x, strict=True)]
    expected = np.full(600, 2.0)
    expected[0] = expected[5 : 5 + 466] = np.nan  # 0.5⁴⁶⁶ is the first weight below 1e-140.
    assert_allclose(slopes, expected)
    assert_allclose(gpureg.slope(y, win, x=x, min_periods=2, engine="array"), expected)


def test_value_too_large_to_square_gives_nan_in_every_later_expanding_window():
    y, x = make_history_with_huge_x()
    stream = Stream(Expanding(), stats="slope", engine="array")
    slopes = [stream.update(*values).slope for values in zip(y, x, strict=True)]
    expected = np.r_[np.nan, [2] * 4, [np.nan] * 595]
    assert_allclose(slopes, expected)
    assert_allclose(gpureg.slope(y, Expanding(), x=x, engine="array"), expected)


def test_results_and_inputs_share_no_memory_with_the_stream():
    stream, values = Stream(2, stats="slope"), np.zeros(3)
    results = []
    for value in 1, 2, 4, 8:
        values[:] = value
        results.append(stream.update(values).slope)
    assert_array_equal(np.array(results)[:, 0], [np.nan, 1, 2, 4])


@pytest.mark.parametrize("win", [100, Expanding()])
def test_memory_is_bounded(win):
    stream, values = Stream(win, stats="slope"), np.ones(100)
    stream.extend(np.ones((100, 200)))
    tracemalloc.start()
    try:
        for _ in range(3000):
            stream.update(values)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50_000
