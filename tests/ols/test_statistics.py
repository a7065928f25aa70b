"""The statistics of `ols` match statsmodels, on every engine and under every covariance."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gpureg
from gpureg._execution import staging
from gpureg._ols import sample
from tests.support.engines import EngineRunner
from tests.support.ols_fits import EngineFit, assert_matches_statsmodels
from tests.support.series import make_random_walk


def make_panel(regressor_count, missing_fraction):
    """Return six heteroskedastic series of 60, and their regressors. The first is shared."""
    rng = np.random.default_rng(regressor_count)
    xs = [rng.normal(1, 2, (6, 60) if index else 60) for index in range(regressor_count)]
    y = 0.3 + 0.2 * sum(xs) + rng.normal(size=(6, 60)) * np.linspace(1, 3, 60)
    for array in y, *xs:
        array[rng.random(array.shape) < missing_fraction] = rng.choice([np.nan, np.inf])
    return y, tuple(xs)


def select_row(xs, row):
    return [x if x.ndim == 1 else x[row] for x in xs]


@pytest.mark.parametrize(
    ("regressor_count", "missing_fraction", "is_weighted", "intercept"),
    [
        (0, 0.1, False, True),
        (1, 0, False, True),
        (1, 0.1, True, True),
        (1, 0, False, False),
        (3, 0.05, False, True),
    ],
)
def test_every_statistic_under_every_covariance(
    engine, regressor_count, missing_fraction, is_weighted, intercept
):
    y, xs = make_panel(regressor_count, missing_fraction)
    weights = np.random.default_rng(0).integers(0, 5, y.shape) / 3 if is_weighted else None
    for cov in "classic", "HC0", "HC1", "HC2", "HC3":
        fit = EngineFit(engine, y, xs, weights=weights, fit_intercept=intercept, cov=cov)
        for row in 0, 5:
            row_weights = None if weights is None else weights[row]
            expected, design = assert_matches_statsmodels(
                fit, row, y[row], select_row(xs, row), row_weights, intercept, cov
            )
    has_regressors = np.isfinite(design).all(1)
    fitted = np.where(has_regressors, np.nan_to_num(design, posinf=0) @ expected.params, np.nan)
    assert_allclose(fit.fitted[5], fitted, atol=1e-12)
    assert_allclose(fit.resid[5], np.where(np.isfinite(y[5]), y[5] - fitted, np.nan), atol=1e-12)


@pytest.mark.parametrize("lags", [None, 0, 7, 200])
def test_newey_west(non_cuda_engine, lags):
    y, xs = make_panel(1, 0)
    y[1, :40] = np.nan  # This series starts late, so its default has fewer lags.
    fit = EngineFit(non_cuda_engine, y, xs, cov="HAC", lags=lags)
    for row in (0, 1) if lags != 200 else ():
        assert_matches_statsmodels(fit, row, y[row], xs, cov="HAC", lags=lags)

    y[0, 10:13] = np.nan  # Missing values still count in the lag between two observations.
    times = np.flatnonzero(np.isfinite(y[0]))
    bandwidth = 1 + (3 if lags is None else lags)
    bartlett_weights = np.clip(1 - abs(times[:, None] - times) / bandwidth, 0, 1)
    design = sm.add_constant(xs[0][times])
    scores = np.linalg.pinv(design) * sm.OLS(y[0, times], design).fit().resid
    expected = np.sqrt((scores @ bartlett_weights @ scores.T)[1, 1])
    fit = EngineFit(non_cuda_engine, y, xs, cov="HAC", lags=lags)
    assert_allclose(fit.stderr[0], expected, rtol=1e-10)


def test_more_regressors_than_the_fused_engines_support():
    y, xs = make_panel(12, 0.01)
    fit = EngineFit(EngineRunner(None), y, xs, cov="HC3")
    assert_matches_statsmodels(fit, 2, y[2], select_row(xs, 2), cov="HC3")


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_any_axis_in_chunks(engine, monkeypatch, axis):
    monkeypatch.setattr(staging, "MEMORY_BUDGET", 500)
    monkeypatch.setattr(sample, "DEVICE_MEMORY_BUDGET", 1000)
    y, x = make_random_walk((3, 7, 30), missing_fraction=0.05), make_random_walk((3, 1, 30), 1)
    y[2, 5] = 2 * x[2, 0] + 1e-3 * y[2, 5]  # This series is ill-conditioned, so it needs QR.
    fit = EngineFit(engine, np.moveaxis(y, 2, axis).copy(), np.moveaxis(x, 2, axis), axis=axis)
    for index in (0, 0), (2, 5), (2, 6):
        expected, _ = assert_matches_statsmodels(fit, index, y[index], [x[index[0], 0]])
        resid = np.moveaxis(fit.resid, axis, 2)[index]
        assert_allclose(resid[np.isfinite(resid)], expected.resid, atol=1e-11)


def test_fama_macbeth_is_three_calls():
    rng = np.random.default_rng(0)
    market, betas = rng.normal(0.1, 1, 80), rng.uniform(0.5, 1.5, (12, 1))
    returns = betas * market + rng.normal(size=(12, 80))
    exposures = gpureg.ols(returns, market).slope
    premiums = gpureg.ols(returns, exposures, axis=0).slope
    mean = gpureg.ols(premiums, (), cov="HAC", lags=3)

    expected_premiums = np.polyfit(np.polyfit(market, returns.T, 1)[0], returns, 1)[0]
    expected = sm.OLS(expected_premiums, np.ones(80)).fit(cov_type="HAC", cov_kwds={"maxlags": 3})
    assert_allclose([mean.intercept, mean.intercept_tstat], [*expected.params, *expected.tvalues])


@pytest.mark.parametrize("cov", ["classic", "HC1"])
def test_predictions(non_cuda_engine, cov):
    (y, xs), weights = make_panel(3, 0.05), np.linspace(1, 4, 60)
    transposed_xs = tuple(x.T for x in xs)
    fit = EngineFit(non_cuda_engine, y.T.copy(), transposed_xs, weights=weights, cov=cov, axis=0)
    expected_fit, _ = assert_matches_statsmodels(fit, 4, y[4], select_row(xs, 4), weights, cov=cov)
    shared_x, series_x = np.array([-3.0, 0.5, 9.0, 2.0]), make_random_walk((4, 6)) - 100
    prediction = fit.predict((*fit.to_library((shared_x, series_x)), 7), level=0.8, weights=2)
    design = np.column_stack([np.ones(4), shared_x, series_x[:, 4], np.full(4, 7)])
    expected = expected_fit.get_prediction(design, weights=2.0).summary_frame(alpha=0.2)
    assert_allclose(np.array(prediction)[..., 4].T, expected, rtol=1e-10)
    scalar_prediction = fit.predict((-3, series_x[0, 4], 7), level=0.8, weights=2)
    assert_allclose(scalar_prediction.pi_low[4], prediction.pi_low[0, 4])


def test_breusch_pagan_with_dummies_in_place_of_the_intercept(non_cuda_engine):
    y, (x,) = make_panel(1, 0)
    dummy = (x > 1).astype(float)
    expected = EngineFit(non_cuda_engine, y, dummy).breusch_pagan()
    fit = EngineFit(non_cuda_engine, y, (dummy, 1 - dummy), fit_intercept=False)
    assert_allclose(fit.breusch_pagan(), expected)


def test_standard_errors_of_many_short_series_match_the_textbook_formula():
    generator = np.random.default_rng(0)
    y, x = generator.normal(size=(300, 9)), generator.normal(size=9)
    design = np.column_stack([np.ones(9), x])
    variances = np.linalg.lstsq(design, y.T)[1] / 7
    expected = np.sqrt(np.outer(np.diag(np.linalg.inv(design.T @ design)), variances))
    fit = gpureg.ols(y, x, engine="array")
    np.testing.assert_allclose([fit.intercept_stderr, fit.stderr], expected, 1e-12)
