"""The argument `weights` of the moving functions, against exact arithmetic and statsmodels."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.regression.rolling import RollingWLS

import gpureg
from gpureg import Decay, Expanding, Weights
from gpureg._types import sample_weights
from tests.support.engines import EngineRunner
from tests.support.exact_fits import assert_fits, fit_polynomials, list_stats
from tests.support.exact_moments import MOMENT_STATS, assert_moments
from tests.support.series import make_random_walk
from tests.support.tensors import import_library
from tests.support.window_strategies import WINDOW_KINDS, draw_window

Y, X, Z = make_random_walk((3, 50))
W = np.exp(np.random.default_rng(1).normal(size=50))
ARRAY_ENGINE = {"engine": "array"}


def compute_expected_slopes(y=Y, x=X, weights=W):
    """Return the slope of each padded window of 5, from NumPy."""
    windows = zip(
        *(np.lib.stride_tricks.sliding_window_view(v, 5) for v in (x, y, weights)), strict=True
    )
    return np.r_[[np.nan] * 4, [np.polyfit(a, b, 1, w=np.sqrt(w))[0] for a, b, w in windows]]


@pytest.mark.parametrize("kind", WINDOW_KINDS)
@settings(max_examples=8)
@given(data=st.data())
def test_every_statistic_matches_exact_arithmetic(kind, data):
    win, options = data.draw(draw_window(kind, 4, 40))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    shape, missing_fraction = (
        (data.draw(st.integers(1, 3)), 40),
        data.draw(st.sampled_from([0, 0.1])),
    )
    y, *xs = make_random_walk(shape, rng, missing_fraction)
    weights = 10 ** (data.draw(st.sampled_from([1, 4])) * rng.random(40) + rng.integers(-50, 50))
    weights[rng.random(40) < missing_fraction] = data.draw(st.sampled_from([0, np.nan]))
    fit_intercept = data.draw(st.booleans())
    stats = [*list_stats(len(xs), fit_intercept), *MOMENT_STATS]
    arguments = {"x": tuple(xs) or None, "weights": weights, "fit_intercept": fit_intercept}
    fit = dict(vars(EngineRunner("array")("regress", y, win, stats=stats, **arguments, **options)))
    options["sample_weights"] = weights
    assert_moments({name: fit.pop(name) for name in MOMENT_STATS}, y, win, xs, **options)
    assert_fits(fit, y, win, xs, fit_intercept=fit_intercept, allows_imbalance=True, **options)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_fit_equals_rolling_wls(fit_intercept):
    y, design = Y.copy(), np.c_[X, Z, np.ones(50)][:, : 2 + fit_intercept]
    y[30] = np.nan
    expected = RollingWLS(y, design, 12, weights=W, min_nobs=6, expanding=True).fit(use_t=True)
    fit = gpureg.regress(
        y, 12, x=(X, Z), weights=W, stats=list_stats(2, fit_intercept), min_periods=6, pad=True,
        fit_intercept=fit_intercept, **ARRAY_ENGINE,
    )  # fmt: skip
    pairs = [
        (fit.slope, expected.params.T[:2]),
        (fit.stderr, expected.bse.T[:2]),
        (fit.pvalue, expected.pvalues.T[:2]),
        (fit.ci_low, expected.conf_int()[:, 0].T[:2]),
        (fit.r2, expected.rsquared),
        (fit.resid_std**2, expected.mse_resid),
        (fit.nobs[5:], expected.nobs[5:]),
    ]
    for actual, reference in pairs:
        assert_allclose(actual, reference, 1e-6)


def test_window_in_time_equals_wls(engine):
    times = np.datetime64("2024-01-02") + np.arange(50).cumsum().astype("m8[s]")
    fit = engine("regress", Y, "5min", x=X, weights=W, stats=("r2", "pvalue", "var"), time=times)
    for end in 9, 30, 49:
        rows = (times > times[end] - np.timedelta64(5, "m")) & (times <= times[end])
        expected = sm.WLS(Y[rows], sm.add_constant(X[rows]), W[rows]).fit()
        assert_allclose([fit.r2[end], fit.pvalue[end]], [expected.rsquared, expected.pvalues[1]])
        assert_allclose(fit.var[end], np.cov(Y[rows], aweights=W[rows]))


def test_decay_in_time_multiplies_the_weights():
    options = {"x": X, "weights": W, "stats": ("slope", "stderr", "sum"), "min_periods": 3}
    win = Decay(halflife=gpureg.Duration(8.0))
    fit = dict(vars(gpureg.regress(Y, win, time=2.0 * np.arange(50), **options, **ARRAY_ENGINE)))
    reference = {"min_periods": 3, "sample_weights": W}
    assert assert_moments({"sum": fit.pop("sum")}, Y, Decay(halflife=4), **reference) == 48
    assert assert_fits(fit, Y, Decay(halflife=4), [X], **reference) == 48


@pytest.mark.parametrize(
    "win", [40, Decay(lam=0.875), Weights([3, 0, 1, 2, 1, 1, 5])], ids=["plain", "decay", "listed"]
)
def test_outliers_of_tiny_weight_cost_no_digits(engine, win):
    y, x = make_random_walk((2, 90)) + 1e6
    weights = np.random.default_rng(0).uniform(1e40, 2e40, 90)
    y[::4], x[::8], weights[::4] = 1e15, -1e15, 1e-40
    options = {"min_periods": 5, "pad": True}
    stats = ("slope", "stderr", "mean", "std")
    fit = engine("regress", y, win, x=x, weights=weights, stats=stats, **options)
    # The outliers' effect is below 1e-40, so the same fit without them is the reference.
    y[::4], x[::8] = 1e6, 1e6
    options["sample_weights"] = weights
    assert assert_moments({"mean": fit.mean, "std": fit.std}, y, win, **options) > 160
    assert assert_fits({"slope": [fit.slope], "stderr": [fit.stderr]}, y, win, [x], **options) > 80


@pytest.mark.parametrize("degree", [0, 2, 4])
@pytest.mark.parametrize("win", [9, Decay(lam=0.75, win=9), Decay(lam=0.75), Expanding()], ids=repr)
def test_polynomials(win, degree):
    weights = np.where(np.arange(20) == 11, 0, W[:20])
    actual = gpureg.polyfit(Y[:20], win, degree, weights=weights, min_periods=7, **ARRAY_ENGINE)
    expected = fit_polynomials(Y[:20], win, degree, 7, sample_weights=weights)
    assert_allclose(actual, np.array(expected, float), 1e-8)


def test_perfect_fit_has_no_noise_at_any_scale_of_weights():
    for scale in 1e-20, 1e20:
        weights = scale * np.where(np.arange(50) == 20, 0, W)
        options = {"stats": "resid_std", "min_periods": 5, **ARRAY_ENGINE}
        fit = gpureg.regress(3 * np.arange(50) + 1, 9, weights=weights, **options)
        assert_array_equal(fit.resid_std, 0)


def test_tables_take_names_expressions_and_labels():
    expected, options = compute_expected_slopes(), ARRAY_ENGINE
    frame = pd.DataFrame({"y": Y, "x": X, "w": W}, pd.date_range("2024", periods=50, name="date"))
    table, dataset = pl.from_pandas(frame), frame.to_xarray()
    for result in (
        gpureg.slope(frame.y, 5, x=frame.x, weights=frame.w[::-1], **options),
        gpureg.slope(frame.y, 5, x=frame[["x"]], weights=frame.w, **options)["x"],
        gpureg.slope(frame, 5, x=["x"], weights="w", **options)[0].y,
        gpureg.slope(frame[["y"]], 5, x=frame.x, weights=frame.w.to_frame("y"), **options).y,
        frame.assign(b=gpureg.slope(pd.col("y"), 5, x="x", weights=2 * pd.col("w"), **options)).b,
        gpureg.slope(table["y"], 5, x=table["x"], weights=table["w"], **options),
        gpureg.slope(table.lazy(), 5, x="x", weights="w", **options).collect()["y"],
        table.select(gpureg.slope(pl.col("y"), 5, x="x", weights=2 * pl.col("w"), **options))["y"],
        gpureg.slope(dataset.y, 5, x=dataset.x, weights=dataset.w[::-1], **options),
        gpureg.slope(
            xr.Dataset({"y": dataset.y}), 5, x=dataset.x, weights=dataset.w, axis="date", **options
        ).y,
    ):
        assert_allclose(result.to_numpy(), expected)


@pytest.mark.parametrize("win", [5, "5d"])
def test_long_table(win):
    dates = np.tile(pd.date_range("2024", periods=50), 2)
    frame = pd.DataFrame({"y": np.r_[Y, Z], "x": np.r_[X, X], "w": np.r_[W, W[::-1]], "t": dates})
    rows = frame.assign(key=np.arange(100) // 50).sample(frac=1, random_state=0)
    options = {"by": rows.key, "time": rows.t, "min_periods": 5, **ARRAY_ENGINE}
    actual = gpureg.slope(rows.y, win, x=rows.x, weights=frame.w, **options).sort_index()
    assert_allclose(
        actual, np.r_[compute_expected_slopes(), compute_expected_slopes(Z, X, W[::-1])]
    )


def test_arrays_of_other_kinds():
    expected, options = compute_expected_slopes(), {"x": X, "pad": True, **ARRAY_ENGINE}
    lazy = gpureg.slope(da.from_array(Y, 12), 5, weights=da.from_array(W, 7), **options)
    assert_allclose(lazy.compute(), expected)
    assert_allclose(gpureg.slope(Y, 5, weights=W.tolist(), **options), expected)
    counts = 2**60 * (1 + np.arange(50) % 3) + 1
    actual = gpureg.slope(Y, 5, weights=counts, **options)
    assert_allclose(actual, compute_expected_slopes(weights=counts))
    masked = np.ma.array(np.r_[-1, W[1:]], mask=np.arange(50) == 0)
    assert_allclose(gpureg.slope(Y, 5, weights=masked, **options)[4:], [np.nan, *expected[5:]])
    out = W.copy()
    assert gpureg.slope(Y, 5, weights=out, out=out, **options) is out
    assert_allclose(out, expected)


def test_torch_differentiates_the_weights():
    torch = import_library("torch")
    y, weights = torch.tensor(Y[:9]), torch.tensor(W[:9], requires_grad=True)
    actual = gpureg.slope(y, 5, x=X[:9], weights=weights.detach(), pad=True, **ARRAY_ENGINE)
    assert_allclose(actual, compute_expected_slopes()[:9])
    assert torch.autograd.gradcheck(lambda w: gpureg.zscore(y, 5, weights=w), weights)
    assert gpureg.mean(y, 5, weights=weights - weights.median()).isnan().all()
    with pytest.raises(ValueError, match="weights has -"):
        gpureg.mean(y.requires_grad_(), 5, weights=-weights.detach())


def test_device_fast_path(cupy):
    y, x, weights = map(cupy.asarray, (Y, X, W))
    assert_allclose(
        gpureg.slope(y, 5, x=x, weights=weights, pad=True).get(), compute_expected_slopes()
    )
    with pytest.raises(ValueError, match="weights has -"):
        gpureg.slope(y, 5, x=x, weights=-weights)


@pytest.mark.parametrize("weight", [-0.5, np.inf, -np.inf])
def test_invalid_weight_is_named(engine, monkeypatch, weight):
    monkeypatch.setattr(sample_weights, "CHUNK_SIZE", 16)
    weights = np.array([W, W])
    weights[1, 40:42] = np.nan, weight
    with pytest.raises(ValueError, match=f"weights has {weight}; pass inverse variances"):
        engine("mean", np.array([Y, X]), 5, weights=weights)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"weights": W, "method": "lad"}, ValueError, "weights does not work with method='lad'"),
        ({"weights": W[1:]}, ValueError, "weights has 49 values"),
        ({"weights": 2.0}, ValueError, "weights is a single number; pass a series$"),
        ({"weights": "size"}, ValueError, "weights='size' names no column"),
        ({"weights": np.arange(50).astype("M8[D]")}, TypeError, "weights holds dates"),
        ({"weights": Weights([1, 2])}, TypeError, "pass it as win"),
    ],
)
def test_invalid_calls(options, error, message):
    with pytest.raises(error, match=message):
        gpureg.slope(Y, 5, **options)
