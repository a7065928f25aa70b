"""The moments, as functions and as statistics of `regress`, against exact arithmetic and pandas."""

import builtins

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay, Expanding, Weights
from tests.support.engines import EngineRunner
from tests.support.exact_fits import assert_fits
from tests.support.exact_moments import MOMENT_STATS, UNIVARIATE_STATS, assert_moments
from tests.support.series import make_noise, make_random_walk
from tests.support.window_strategies import WINDOW_KINDS, draw_window

STATS = (*MOMENT_STATS, "slope", "corr")
Y, X = make_random_walk((2, 60), missing_fraction=0.08)
ARRAY_ENGINE = {"engine": "array"}


def assert_mixed_call(engine, y, x, win, **options):
    """Check each statistic of one call on the series `y` and `x`. Return the count of moments."""
    fit = dict(vars(engine("regress", y, win, x=(x,), stats=STATS, **options)))
    assert_fits({name: fit.pop(name) for name in ("slope", "corr")}, y, win, [x], **options)
    return assert_moments(fit, y, win, [x], **options)


@pytest.mark.parametrize("kind", WINDOW_KINDS)
@settings(max_examples=8)
@given(data=st.data())
def test_moments_match_exact_arithmetic(kind, data):
    win, options = data.draw(draw_window(kind, 4, 45))
    missing_fraction = data.draw(st.sampled_from([0, 0.02, 0.3]))
    y, x = make_random_walk((2, 45), data.draw(st.integers(0, 99)), missing_fraction)
    y = y * data.draw(st.sampled_from([1e-3, 1e6])) + data.draw(st.sampled_from([0, 1e9]))
    assert_mixed_call(EngineRunner("array"), y, x, win, **options)


@pytest.mark.parametrize(
    ("win", "min_periods"),
    [(7, None), (40, 0), (Decay(lam=0.625, win=9), 2)],
    ids=["full", "gaps", "decay"],
)
def test_digits_survive_an_offset_a_spike_and_a_constant_range(engine, win, min_periods):
    y, x = make_random_walk((2, 110), missing_fraction=0.02)
    y += 1e12
    y[20], x[25], y[90:102] = 1e17, -1e15, 1e12 + 0.25
    assert assert_mixed_call(engine, y, x, win, min_periods=min_periods, pad=True) > 400


@pytest.mark.parametrize("min_periods", [None, 0, 3])
@pytest.mark.parametrize("name", ["sum", "var", "std", "skew", "kurt", "cov", "corr", "zscore"])
def test_functions_equal_pandas(name, min_periods):
    y, x = pd.Series(Y - 100), pd.Series(X)
    y[20:28], y[35:43] = np.nan, 2.0
    windows, options = y.rolling(6, min_periods), {"x": x} if name in ("cov", "corr") else {}
    if name == "zscore":
        expected = (y - windows.mean()) / windows.std()
    else:
        expected = getattr(windows, name)(*options.values())
    if name in ("zscore", "corr"):  # pandas divides by a rounding error or by 0.
        expected[windows.max() == windows.min()] = np.nan
    actual = getattr(gpureg, name)(y, 6, min_periods=min_periods, **options, **ARRAY_ENGINE)
    assert_allclose(actual, expected, 1e-7, 1e-9)


def test_windows_in_time_equal_pandas(engine):
    times = np.datetime64("2024-01-02") + np.arange(60).cumsum().astype("m8[s]")
    windows = pd.Series(Y - 100, times).rolling("4min")
    fit = engine("regress", Y - 100, "4min", x=X, stats=STATS, time=times)
    for name in "mean", "sum", "var", "std", "skew", "kurt":
        assert_allclose(getattr(fit, name), getattr(windows, name)(), 1e-7, 1e-9, err_msg=name)
    assert_allclose(fit.cov, windows.cov(pd.Series(X, times)), 1e-7, 1e-9)


def test_weighted_windows_equal_pandas():
    y, x, decay = pd.Series(Y).fillna(99), pd.Series(X).fillna(99), Decay(alpha=0.2)
    windows, options = y.ewm(alpha=0.2), {"min_periods": 1, **ARRAY_ENGINE}
    assert_allclose(gpureg.sum(y, decay, **options), windows.sum())
    assert_allclose(gpureg.var(y, decay, **options), windows.var())
    assert_allclose(gpureg.cov(y, decay, x=x, **options), windows.cov(x))
    assert_allclose(gpureg.corr(y, decay, x=x, **options), windows.corr(x))
    expected = y.rolling(5, win_type="triang").sum()
    assert_allclose(gpureg.sum(y, Weights([1, 2, 3, 2, 1]), **ARRAY_ENGINE), 3 * expected)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("x", [None, (X, X[::-1], make_noise(60), np.ones(60))], ids=["time", "x"])
@pytest.mark.parametrize(("win", "min_periods"), [(6, None), (6, 0), (Expanding(), None)])
def test_mixed_call_equals_each_function(win, min_periods, x, fit_intercept):
    options = {"min_periods": min_periods, "pad": True, **ARRAY_ENGINE}
    fit_options = {"x": x, "fit_intercept": fit_intercept, **options}
    fit = gpureg.regress(Y, win, stats=("nobs", *UNIVARIATE_STATS, "pvalue"), **fit_options)
    for name in UNIVARIATE_STATS:
        assert_allclose(getattr(fit, name), getattr(gpureg, name)(Y, win, **options), 1e-12)
    alone = gpureg.regress(Y, win, stats=("nobs", "pvalue"), **fit_options)
    assert_array_equal(fit.nobs, alone.nobs)
    assert_array_equal(fit.pvalue, alone.pvalue)


@pytest.mark.parametrize("weights", [None, np.arange(60.0)], ids=["plain", "weights"])
@pytest.mark.parametrize("cov", ["HC1", "HAC"])
def test_moments_beside_robust_errors(cov, weights):
    options = {"weights": weights, "min_periods": 0, "pad": True, **ARRAY_ENGINE}
    fit = gpureg.regress(Y, 9, x=X, stats=("sum", "stderr", "kurt", "pvalue"), cov=cov, **options)
    alone = gpureg.regress(Y, 9, x=X, stats=("stderr", "pvalue"), cov=cov, **options)
    assert_allclose([fit.stderr, fit.pvalue], [alone.stderr, alone.pvalue], 1e-12)
    assert_allclose(
        [fit.sum, fit.kurt], [gpureg.sum(Y, 9, **options), gpureg.kurt(Y, 9, **options)]
    )


@pytest.mark.parametrize("win", [2, Weights([1, 1]), Decay(lam=0.5, win=2)], ids=repr)
def test_empty_window_has_only_a_sum(win):
    options = {"stats": ("sum", "mean", "nobs"), "min_periods": 0, **ARRAY_ENGINE}
    fit = gpureg.regress([5, np.nan, np.nan], win, **options)
    assert_array_equal([fit.sum[1], fit.mean[1], fit.nobs[1]], [0, np.nan, np.nan])


def test_sum_beside_a_ridge_keeps_the_scale_of_both():
    options = {"ridge": 3, "min_periods": 2, **ARRAY_ENGINE}
    fit = gpureg.regress(Y, Weights([2, 4, 8]), stats=("slope", "sum"), **options)
    assert_allclose(fit.slope, gpureg.slope(Y, Weights([2, 4, 8]), **options), 1e-12)
    assert_moments({"sum": fit.sum}, Y, Weights([2, 4, 8]), min_periods=2)


@pytest.mark.parametrize("name", ["cov", "corr"])
def test_each_regressor_is_paired_separately(name):
    factors, y = pd.DataFrame({"a": X, "b": X[::-1], "same": X, "flat": 1.0}), pd.Series(Y)
    function, windows = getattr(gpureg, name), y.rolling(3, 2)
    results = function(y, 3, x=factors, min_periods=2, **ARRAY_ENGINE)
    frame = pl.from_pandas(factors.assign(y=y))
    queries = function(pl.col("y"), 3, x=list(factors), min_periods=2, **ARRAY_ENGINE)
    for (label, result), query in zip(results.items(), queries, strict=True):
        assert_array_equal(frame.select(query)["y"], result)
        if label != "flat":
            assert_allclose(result, getattr(windows, name)(factors[label]), 1e-6, 1e-9)
    assert_array_equal(results["flat"].dropna().unique(), [0] if name == "cov" else [])


def test_covariance_with_dates_is_in_days():
    dates = np.array(["2024-01-01T00", "2024-01-02T12", "2024-01-05T00"], "M8[ns]")
    actual = gpureg.cov([1, 2, 6], 3, x=dates, **ARRAY_ENGINE)
    assert_allclose(actual, np.cov([1, 2, 6], [0, 1.5, 4])[0, 1])


@pytest.mark.parametrize("win", [5, Decay(lam=0.5, win=5)], ids=["plain", "decay"])
@pytest.mark.parametrize("name", ["zscore", "skew", "kurt"])
def test_standardized_moment_is_right_or_nan_at_any_scale(name, win):
    y, exponents = make_noise(5), np.arange(-1000, 1000, 3)
    results = getattr(gpureg, name)(y * 2.0 ** exponents[:, None], win, **ARRAY_ENGINE)[:, 0]
    assert_allclose(results[~np.isnan(results)], results[exponents == -1].item(), 1e-9)
    if name != "kurt" or win == 5:  # That decay's effective size is below 3.
        assert not np.isnan(results[abs(exponents) < 240]).any()


@pytest.mark.parametrize("name", ["skew", "kurt", "cov"])
def test_decay_recovers_from_an_overflow(name):
    y = make_noise(2500)
    function, decay = getattr(gpureg, name), Decay(lam=0.75)
    spiked = np.r_[1e200 if name == "cov" else 1e120, y[1:]]
    actual, expected = (
        function(v, decay, **({"x": v} if name == "cov" else {}), **ARRAY_ENGINE)
        for v in (spiked, y)
    )
    assert np.isnan(actual[:100]).all()
    assert_allclose(actual[-100:], expected[-100:], 1e-9)


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_sum_of_integers_is_exact(dtype):
    y = np.random.default_rng(0).integers(0, 1000, (3, 200))
    expected = np.lib.stride_tricks.sliding_window_view(y, 50, 1).sum(-1)
    assert_array_equal(gpureg.sum(y.astype(dtype), 50, **ARRAY_ENGINE), expected)


@pytest.mark.parametrize(("win", "length"), [(gpureg.Duration(300), 300), (Expanding(), 3000)])
def test_sum_of_integers_is_exact_in_time_and_from_the_start(engine, win, length):
    y = np.random.default_rng(0).integers(-1, 2, 3000)
    expected = np.convolve(y, np.ones(length, int))[: len(y)]
    times = {} if isinstance(win, Expanding) else {"time": np.arange(len(y))}
    assert_array_equal(engine("sum", y, win, **times), expected)


def test_expression_may_select_several_columns():
    frame = pl.DataFrame({"a": Y, "b": Y[::-1].astype("f4"), "x": X, "w": np.arange(60) + 1})
    frame = frame.with_columns(key=pl.int_range(60) % 2, step=pl.int_range(60) // 2)
    options = {"x": "x", "weights": "w", "min_periods": 3, **ARRAY_ENGINE}
    query = gpureg.corr(pl.col("a", "b"), 5, by="key", time="step", **options)
    result = frame.select(query.name.suffix("_corr"))
    assert result.schema == {"a_corr": pl.Float64, "b_corr": pl.Float32}
    for name in "ab":
        expected = frame.select(gpureg.corr(pl.col(name), 5, **options).over("key"))[name]
        assert_allclose(result[f"{name}_corr"], expected, 1e-6)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gpureg.var(Y, 1), ValueError, "win=1.*2"),
        (lambda: gpureg.skew(Y, 2), ValueError, "win=2.*3"),
        (lambda: gpureg.sum(Y, 0), ValueError, "win=0.*1"),
        (lambda: gpureg.regress(Y, 3, stats=("slope", "kurt")), ValueError, "win=3.*4"),
        (lambda: gpureg.regress(Y, 9, stats="std", method="lad"), ValueError, "stats has 'std'"),
        (lambda: gpureg.corr(Y, 9, x=None), TypeError, "x=None names no series"),
        (lambda: gpureg.cov(Y, 9, x=()), ValueError, "has no regressor"),
    ],
)
def test_invalid_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_star_import_keeps_the_builtin_sum():
    namespace = {}
    exec("from gpureg import *\nresult = sum", namespace)
    assert namespace["result"] is builtins.sum
    assert namespace["zscore"] is gpureg.zscore
