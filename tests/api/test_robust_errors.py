"""`regress(cov=)` against statsmodels and `ols`, window by window."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._engines.cpu import scores
from gpureg._execution import sandwich
from tests.support.tensors import import_library

SLOPE_STATS = ("slope", "stderr", "tstat", "pvalue", "ci_low", "ci_high")
STATS = (*SLOPE_STATS, "intercept_stderr", "intercept_tstat", "r2")


def create_sample(length, regressor_count, missing_fraction=0.0):
    """Return a y with autocorrelated noise of unequal variance, and its regressors."""
    rng = np.random.default_rng(length)
    xs = rng.normal(2, 1, (regressor_count, length))
    noise = np.convolve(rng.normal(size=length + 3), np.ones(4), "valid")
    y = 1 + xs.sum(axis=0) + noise * rng.uniform(0.2, 2, length)
    y[rng.random(length) < missing_fraction] = np.nan
    return y, xs


def fit_window(y, design, cov, lags):
    """Return statsmodels' fit. A row of zeros stands for a missing one, and so keeps the lags."""
    is_present = np.isfinite(y + design.sum(axis=1))
    nobs, options = is_present.sum(), {"cov_type": cov, "use_t": True}
    if cov != "HAC":
        return sm.OLS(y[is_present], design[is_present]).fit(**options)
    model = sm.OLS(np.where(is_present, y, 0), np.where(is_present[:, None], design, 0))
    model.df_resid = nobs - design.shape[1]
    max_lag = int(4 * (nobs / 100) ** (2 / 9)) if lags is None else lags
    return model.fit(cov_kwds={"maxlags": max_lag}, **options)


def assert_matches_statsmodels(fit, y, xs, win, cov, lags=None, min_periods=None, tolerance=1e-9):
    """`fit` must be padded, and `xs` is None for a trend."""
    for end in range(len(y)):
        rows = slice(max(0, end + 1 - win), end + 1)
        regressors = np.arange(len(y[rows]))[:, None] if xs is None else xs[:, rows].T
        design = np.column_stack([np.ones(len(regressors)), regressors])
        actual = {name: np.asarray(values)[..., end] for name, values in vars(fit).items()}
        if np.isfinite(y[rows] + design.sum(axis=1)).sum() < (min_periods or win):
            assert all(np.isnan(values).all() for values in actual.values())
            continue
        result = fit_window(y[rows], design, cov, lags)
        columns = result.params, result.bse, result.tvalues, result.pvalues, *result.conf_int().T
        expected = {name: column[1:] for name, column in zip(SLOPE_STATS, columns, strict=True)}
        expected |= {"intercept_stderr": result.bse[0], "intercept_tstat": result.tvalues[0]}
        for name in actual.keys() & expected.keys():
            assert_allclose(actual[name], expected[name], tolerance, err_msg=name)


def test_full_windows(engine):
    y, xs = create_sample(45, 1)
    y[3] = np.nan
    for cov, lags in ("HC0", None), ("HC1", None), ("HAC", None), ("HAC", 8), ("HAC", 50):
        fit = engine("regress", y, 30, x=xs[0], stats=STATS, cov=cov, lags=lags, pad=True)
        assert_matches_statsmodels(fit, y, xs, 30, cov, lags)


def test_missing_values_and_the_default_lags_of_each_window(engine):
    y, xs = create_sample(60, 2, 0.1)
    xs[1, 40] = np.inf
    for cov in "HC1", "HAC":
        fit = engine("regress", y, 32, x=tuple(xs), stats=STATS, cov=cov, min_periods=6, pad=True)
        assert_matches_statsmodels(fit, y, xs, 32, cov, min_periods=6)


@pytest.mark.parametrize("min_periods", [None, 8])
def test_trend(array_library, min_periods):
    y, _ = create_sample(50, 0, 0.1 if min_periods else 0)
    fit = array_library("regress", y, 36, stats=STATS, cov="HAC", min_periods=min_periods, pad=True)
    assert_matches_statsmodels(fit, y, None, 36, "HAC", min_periods=min_periods)


def test_sample_weights(non_cuda_engine):
    (y, (x,)), weights = create_sample(40, 1), np.random.default_rng(0).uniform(1, 9, 40)
    weights[3], options = 0, {"cov": "HAC", "lags": 2, "min_periods": 20}
    fit = non_cuda_engine("regress", y, 30, x=x, weights=weights, stats=STATS, **options)
    expected = sm.WLS(y[10:], sm.add_constant(x[10:]), weights[10:]).fit(
        cov_type="HAC", cov_kwds={"maxlags": 2}, use_t=True
    )
    assert_allclose([fit.intercept_stderr[-1], fit.stderr[-1]], expected.bse, 1e-10)
    assert_allclose(fit.pvalue[-1], expected.pvalues[1], 1e-9)
    first = gpureg.ols(y[:30], x[:30], weights=weights[:30], cov="HAC", lags=2, engine="array")
    assert_allclose([fit.stderr[0], fit.ci_low[0]], [first.stderr, first.ci_low], 1e-10)


def test_dask_chunks_and_traced_tensors():
    y, (x,) = create_sample(60, 1)
    options = {"x": x, "stats": ("slope", "pvalue"), "cov": "HAC", "engine": "array"}
    chunked = pytest.importorskip("dask.array").from_array(y, chunks=25)
    expected = gpureg.regress(y, 20, **options).pvalue
    assert_allclose(gpureg.regress(chunked, 20, **options).pvalue.compute(), expected, 1e-10)
    tracked = import_library("torch").tensor(y, requires_grad=True)
    with pytest.raises(TypeError, match="cov='HAC' cannot be traced"):
        gpureg.regress(tracked, 20, stats="tstat", cov="HAC")


@pytest.mark.parametrize(("regressor_count", "min_periods"), [(1, None), (2, 50), (0, None)])
def test_sums_of_fourth_order(regressor_count, min_periods, monkeypatch):
    y, xs = create_sample(210, regressor_count, 0.05 if min_periods else 0)
    y[100:] += 1e5 * (xs[0, 100:] if regressor_count else np.arange(110))  # The sums cancel here.
    directly_summed, sum_directly = [], scores._sum_directly

    def record_selection(model, job):
        directly_summed.append(job.is_selected[0])
        return sum_directly(model, job)

    monkeypatch.setattr(scores, "_sum_directly", record_selection)
    options = {"cov": "HAC", "lags": 6, "min_periods": min_periods, "pad": True}
    fit = gpureg.regress(y, 70, x=tuple(xs) or None, stats=STATS, **options)
    assert all(not mask[:25].any() and mask[-25:].all() for mask in directly_summed)
    assert len(directly_summed) == 1 + max(1, regressor_count)
    errors = gpureg.Regression(stderr=fit.stderr, intercept_stderr=fit.intercept_stderr)
    assert_matches_statsmodels(
        errors, y, xs if regressor_count else None, 70, "HAC", 6, min_periods, 1e-7
    )


@pytest.mark.parametrize(("y_scale", "x_scale"), [(1, 1e-100), (1e-140, 1e-20), (1e100, 1e100)])
def test_fourth_powers_beyond_float64(y_scale, x_scale):
    y, (x,) = create_sample(100, 1)
    expected = gpureg.regress(y, 70, x=x, stats=STATS, cov="HAC").tstat
    assert_allclose(
        gpureg.regress(y * y_scale, 70, x=x * x_scale, stats=STATS, cov="HAC").tstat,
        expected,
        1e-11,
    )


def test_many_regressors():
    y, xs = create_sample(50, 9)
    fit = gpureg.regress(np.tile(y, (6, 1)), 40, x=tuple(xs), stats="stderr", cov="HAC", pad=True)
    fit = gpureg.Regression(stderr=np.array(fit.stderr)[:, -1])
    assert_matches_statsmodels(fit, y, xs, 40, "HAC")


@pytest.mark.parametrize("engine_name", ["cpu", "array"])
def test_chunks_of_a_time_major_panel(engine_name, monkeypatch):
    monkeypatch.setitem(sandwich.CHUNK_BUDGETS, engine_name, 2000)
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=(2, 90, 3)), rng.normal(size=(2, 90, 1))
    fit = gpureg.regress(y, 9, x=x, axis=1, stats=STATS, cov="HAC", engine=engine_name)
    y_windows, x_windows = (gpureg.windows(values, 9, axis=1) for values in (y, x))
    expected = gpureg.ols(y_windows, x_windows, cov="HAC", engine="array")
    for name in STATS:
        assert_allclose(getattr(fit, name), getattr(expected, name), 1e-9, err_msg=name)


def test_datetimes_float32_and_no_intercept():
    y, _ = create_sample(30, 0)
    nanoseconds = (np.arange(30) ** 2 * 10**13 + 17 * 10**17 + 1).astype("datetime64[ns]")
    for x, fit_intercept in (nanoseconds, True), (np.sqrt(np.arange(30.0)), False):
        options = {"cov": "HAC", "fit_intercept": fit_intercept, "engine": "array"}
        stderr = gpureg.regress(np.float32(y), 20, x=x, stats="stderr", **options).stderr
        assert stderr.dtype == np.float32
        assert_allclose(stderr[-1], gpureg.ols(np.float32(y[10:]), x[10:], **options).stderr, 1e-6)


@pytest.mark.parametrize("engine_name", ["cpu", "array"])
def test_offsets_scales_and_tiny_residuals_keep_their_digits(engine_name):
    def compute_stderr(y, x):
        return gpureg.regress(y, 30, x=x, stats=STATS, cov="HAC", engine=engine_name).stderr

    y, (x,) = (np.round(values * 64) for values in create_sample(80, 1))
    expected = compute_stderr(y, x)
    assert_allclose(compute_stderr(y + 1e12, x + 1e12), expected, 1e-12)
    assert_allclose(compute_stderr(y + 2.0**24 * x, x), expected, 1e-7)
    assert_allclose(compute_stderr(y * 1e-140, x * 1e140), expected * 1e-280, 1e-12)
    y[0] = 1e100
    assert_array_equal(compute_stderr(y, x)[30:], expected[30:])


@pytest.mark.parametrize("engine_name", ["cpu", "array"])
def test_degenerate_windows(engine_name):
    y, (x,) = create_sample(30, 1)
    rows = [(3 * x + 1, x), (0 * y + 2, x), (y, 0 * x), (y * 1e-170, x), (y * 1e170, x)]
    ys, xs = np.array(rows).transpose(1, 0, 2)
    fit = gpureg.regress(ys, 30, x=xs, stats=STATS, cov="HC0", engine=engine_name)
    assert_array_equal(fit.stderr[:, 0], [0, 0, np.nan, np.nan, np.nan])
    assert_array_equal(fit.tstat[:2, 0], [np.inf, np.nan])
    exact = gpureg.regress(y, 2, x=x, stats=STATS, cov="HC0", engine=engine_name)
    assert np.isnan(exact.stderr).all()


def test_a_date_that_a_long_table_lacks_counts_in_the_lag():
    y, (x,) = create_sample(40, 1)
    table = pd.DataFrame({"y": np.tile(y, 2), "x": np.tile(x, 2), "date": np.tile(range(40), 2)})
    table = table.assign(stock=np.repeat(["a", "b"], 40)).drop(index=70)
    options = {"stats": "stderr", "cov": "HAC", "min_periods": 9, "engine": "array"}
    fit = gpureg.regress(table.y, 20, x=table.x, by=table.stock, time=table.date, **options)
    y[30] = np.nan
    assert_allclose(
        fit.stderr.iloc[-1], fit_window(y[20:], sm.add_constant(x[20:]), "HAC", None).bse[1]
    )


@pytest.mark.parametrize(
    ("win", "options", "error", "message"),
    [
        (5, {"cov": "HC3"}, ValueError, "cov='HC3' is not available for moving fits"),
        (5, {"cov": None}, ValueError, "cov=None is not available"),
        (5, {"lags": 2}, ValueError, "lags=2 has no effect with cov='classic'"),
        (5, {"cov": "HAC", "lags": -1}, ValueError, "lags=-1 is too small"),
        (5, {"cov": "HAC", "lags": 1.0}, TypeError, "lags=1.0 is not an integer"),
        (5, {"cov": "HC0", "ridge": 1}, ValueError, "which ridge=1.0 lacks"),
        (5, {"cov": "HC0", "method": "lad"}, ValueError, "which method='lad' lacks"),
        *(
            (win, {"cov": "HAC"}, TypeError, "windows of a fixed length")
            for win in (gpureg.Expanding(), gpureg.Decay(lam=0.9), gpureg.Weights([1, 2]), "3d")
        ),
    ],
)
def test_invalid_options(win, options, error, message):
    with pytest.raises(error, match=message):
        gpureg.regress(np.arange(9.0), win, **options)
