"""The robust fits, against SciPy, a linear program and brute force."""

import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._execution import robust
from gpureg._execution.robust_method import ROBUST_STATS
from tests.support.exact_robust import ROBUST_METHODS, assert_optimal, compute_min_residual_ss
from tests.support.series import make_random_walk


@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")
@pytest.mark.parametrize("method", ROBUST_METHODS)
@settings(max_examples=40)
@given(data=st.data())
def test_any_call_with_ties_and_missing_values(fused_engine, method, data):
    draw, rng = data.draw, np.random.default_rng(data.draw(st.integers(0, 2**32)))
    win, tick = draw(st.integers(2, 12)), draw(st.sampled_from([1e-9, 0.01, 0.7, 3]))
    y = (
        make_random_walk((2, win + 14), rng.integers(99), draw(st.sampled_from([0, 0.2]))) / tick
    ).round() * tick
    x = draw(st.sampled_from([None, rng.normal(size=y.shape), rng.integers(0, 4, y.shape[1]) / 10]))
    min_periods, axis = draw(st.integers(2, win)), draw(st.integers(0, 1))
    options = {"keep": draw(st.sampled_from([0.5, 0.6, 0.75, 1]))} if method == "lts" else {}
    stats = ROBUST_STATS if x is None else set(ROBUST_STATS) - {"forecast"}
    inputs = [a if a is None or a.ndim == 1 else np.moveaxis(a, 1, axis) for a in (y, x)]
    fit = fused_engine(
        "regress",
        inputs[0],
        win,
        x=inputs[1],
        method=method,
        stats=stats,
        axis=axis,
        pad=True,
        min_periods=min_periods,
        **options,
    )

    for end in range(y.shape[1]):
        actual = {name: np.moveaxis(value, axis, 1)[1, end] for name, value in vars(fit).items()}
        times = np.arange(max(0, end - win + 1), end + 1)
        regressor = times - times[0] if x is None else np.broadcast_to(x, y.shape)[1, times]
        is_present = np.isfinite(y[1, times])
        assert_array_equal(
            actual.pop("nobs"), is_present.sum() if is_present.sum() >= min_periods else np.nan
        )
        if is_present.sum() < min_periods or not np.ptp(regressor[is_present]):
            assert np.isnan(list(actual.values())).all()
            continue
        assert_optimal(
            method,
            regressor[is_present],
            y[1, times][is_present],
            actual["slope"],
            actual["intercept"],
            **options,
        )
        fitted = actual["intercept"] + actual["slope"] * regressor[-1]
        expected = {
            "fitted": fitted,
            "resid": y[1, end] - fitted,
            "forecast": fitted + actual["slope"],
        }
        for name in expected.keys() & actual:
            assert_allclose(actual[name], expected[name], atol=1e-9)


@pytest.mark.parametrize(("method", "win"), [("theil-sen", 150), ("lad", 150), ("lts", 20)])
def test_longer_windows_of_real_prices(fused_engine, data_directory, method, win):
    prices = np.loadtxt(data_directory / "ko_pep_2014.csv", delimiter=",", skiprows=1, usecols=1)
    y = prices.round(2)[: win + 40]
    fit = fused_engine("regress", y, win, method=method)
    assert list(vars(fit)) == ["slope", "intercept"]
    for start in range(41):
        assert_optimal(
            method, np.arange(win), y[start : start + win], fit.slope[start], fit.intercept[start]
        )


def compute_min_trimmed_ss(x, y, kept_count):
    """Search the contiguous subsets of the residual order, between each two pairwise slopes."""
    i, j = np.nonzero(x[:, None] < x)
    pair_slopes = np.unique((y[j] - y[i]) / (x[j] - x[i]))
    slopes = np.r_[
        pair_slopes[0] - 1, (pair_slopes[1:] + pair_slopes[:-1]) / 2, pair_slopes[-1] + 1
    ]
    orders = np.argsort(y - slopes[:, None] * x)
    subsets = np.lib.stride_tricks.sliding_window_view(orders, kept_count, axis=1)
    return compute_min_residual_ss(x, y, subsets.reshape(-1, kept_count))


@pytest.mark.parametrize("keep", [0.5, 0.75])
@pytest.mark.parametrize("pattern", ["walk", "ticks", "two lines", "heavy tails", "leverage"])
def test_lts_skips_no_optimum(fused_engine, pattern, keep):
    rng, times, win = np.random.default_rng(0), np.arange(63.0), 24
    noise, cauchy = rng.normal(size=63), rng.standard_cauchy(63)
    x, y = {
        "walk": (times, noise.cumsum()),
        "ticks": (times // 2, noise.cumsum().round() / 10),
        "two lines": (times, np.where(times % 2, times, -times) + noise / 10),
        "heavy tails": (cauchy, cauchy + rng.standard_cauchy(63)),
        "leverage": (np.where(times % 9, cauchy, 1e4), noise),
    }[pattern]
    fit, kept_count = fused_engine("regress", y, win, x=x, method="lts", keep=keep), int(keep * win)
    for start, (slope, intercept) in enumerate(zip(fit.slope, fit.intercept, strict=True)):
        regressor, values = x[start : start + win], y[start : start + win]
        squares = np.sort((values - intercept - slope * regressor) ** 2)[:kept_count].sum()
        assert_allclose(squares, compute_min_trimmed_ss(regressor, values, kept_count), 1e-9, 1e-20)


@pytest.mark.parametrize("method", ROBUST_METHODS)
def test_the_longest_window(method):
    y = 2.0 * np.arange(1025)
    y[3::7] = 500.5
    assert_allclose(gpureg.slope(y, 1024, method=method), 2, rtol=1e-12)


@pytest.mark.parametrize("outlier", [500, 1e300])
@pytest.mark.parametrize("win", [5, 10, 14, 20])
@pytest.mark.parametrize("method", ["theil-sen", "lts"])
def test_outliers_in_a_fifth_of_a_window_change_nothing(fused_engine, method, win, outlier):
    rng = np.random.default_rng(win)
    y = np.tile(2.0 * np.arange(win + 5), (30, 1))
    for series in y:
        series[np.isin(np.arange(win + 5) % win, rng.permutation(win)[: win // 5])] = outlier
    assert_allclose(fused_engine("slope", y, win, method=method), 2, rtol=1e-13)


@pytest.mark.parametrize("method", ROBUST_METHODS)
def test_result_depends_on_its_own_window_alone(fused_engine, monkeypatch, method):
    y = make_random_walk((4, 300), missing_fraction=0.05).round()
    y[1, ::40], y[2, 100:140] = 1e300, 7
    options = {"method": method, "min_periods": 3}
    separate = fused_engine("regress", gpureg.windows(y, 10).copy(), 10, **options)
    monkeypatch.setitem(robust.CHUNK_LIMITS, "cpu", (100, 10**9))
    fit = fused_engine("regress", y, 10, **options)
    assert_array_equal(fit.slope, separate.slope[..., 0])
    assert_allclose(fit.intercept[[0, 2, 3]], separate.intercept[[0, 2, 3], :, 0], rtol=1e-13)
    assert_array_equal(fit.slope[2, 100:131], 0)


@pytest.mark.parametrize("outlier", [1e6, 1e9, 1e17])
@pytest.mark.parametrize("keep", [0.5, 0.75])
def test_lts_trims_an_outlier_of_any_size(fused_engine, keep, outlier):
    y, x = 100 + 0.01 * np.random.default_rng(0).normal(size=(2, 200, 12))
    results = []
    for size in 200, outlier:
        y[np.arange(200), np.arange(200) % 12] = size
        results.append(fused_engine("slope", y, 12, method="lts", keep=keep))
    assert_allclose(*results, rtol=1e-9)
    y, x = 2 * np.arange(12) + y % 1 * 0.1, np.resize(np.arange(12.0), y.shape)
    x[:, 5] = y[:, 5] = outlier  # An outlier in x and in y.
    assert_allclose(fused_engine("slope", y, 12, x=x, method="lts", keep=keep), 2, atol=0.1)


@pytest.mark.parametrize("method", ROBUST_METHODS)
def test_outlying_timestamp_costs_other_windows_no_digits(fused_engine, method):
    steps = np.random.default_rng(0).integers(1, 300, 30).cumsum()
    times, y = 17 * 10**17 + steps, make_random_walk(30)
    times[0] = 0
    options = {"method": method, "stats": ("slope", "resid"), "min_periods": 2, "pad": True}
    wide, narrow = (fused_engine("regress", y, 7, x=x, **options) for x in (times, steps))
    assert_allclose(
        [wide.slope[7:], wide.resid[7:]], [narrow.slope[7:], narrow.resid[7:]], atol=1e-12
    )
    options["stats"] = ("slope", "intercept")
    wide, narrow = (fused_engine("regress", y, 7, **options) for y in (2**60 + steps, steps))
    assert_allclose(
        [wide.slope, wide.intercept], [narrow.slope, 2**60 + narrow.intercept], rtol=1e-13
    )


@pytest.mark.parametrize("method", ROBUST_METHODS)
def test_arrays_and_dtypes(method):
    import array_api_strict as xp

    y, options = np.array([0, 3, 6, 500, 12, 15, 18]), {"method": method}
    times = np.datetime64("2024-01-01", "ns") + np.arange(7)
    assert_allclose(gpureg.slope(y, 7, x={"t": times}, **options)["t"], 3 * 86_400e9)
    assert_allclose(gpureg.slope(2**62 + y, 7, **options), 3)
    out = np.zeros(1, "f4")
    assert gpureg.slope(y.astype("f4"), 7, out=out, **options) is out
    assert out == 3
    assert gpureg.slope(np.ma.masked_equal(y, 18), 6, **options).round(9).tolist() == [3, None]
    strict = gpureg.slope(xp.asarray(y, device=xp.Device("device1")), 7, **options)
    assert (strict.device, round(float(strict[0]), 9)) == (xp.Device("device1"), 3)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_ctrl_c_ends_a_long_call_early(monkeypatch):
    gpureg.slope(make_random_walk(9), 5, method="lts")
    chunk_calls, fit_chunk = [], robust._fit_chunk
    monkeypatch.setattr(
        robust, "_fit_chunk", lambda *args: chunk_calls.append(1) or fit_chunk(*args)
    )
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        # It repeats, since Python drops an interrupt that lands in a garbage collector's callback.
        signal.setitimer(signal.ITIMER_REAL, 0.3, 2)
        with pytest.raises(KeyboardInterrupt):
            gpureg.slope(np.broadcast_to(make_random_walk(3000), (50, 3000)), 200, method="lts")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
    assert 0 < len(chunk_calls) < 300  # A complete call has 700.


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        ({"method": "huber"}, ValueError, "method='huber' is unknown; use .*'theil-sen'"),
        ({"stats": ("slope", "r2")}, ValueError, "'r2', which method='lts' does not give"),
        ({"win": gpureg.Expanding()}, TypeError, "does not work with method='lts'"),
        ({"win": gpureg.Decay(lam=0.9)}, TypeError, "pass a number of positions"),
        ({"win": 1025, "pad": True}, ValueError, "win=1025 is too long .* at most 1024"),
        ({"x": (np.ones(9),) * 2}, ValueError, "2 regressors, but method='lts' takes one"),
        ({"fit_intercept": False}, ValueError, "fit_intercept=False does not work"),
        ({"engine": "array"}, ValueError, "engine='array' cannot run method='lts'"),
        ({"keep": 0.3}, ValueError, "keep must be between 0.5 and 1, got 0.3"),
        ({"keep": 0.9, "method": "lad"}, ValueError, "keep=0.9 has no effect"),
    ],
)
def test_invalid_call_raises(overrides, error, message):
    with pytest.raises(error, match=message):
        gpureg.regress(**{"y": np.ones(9), "win": 5, "method": "lts", **overrides})
