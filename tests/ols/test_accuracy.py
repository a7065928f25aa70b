"""`ols` stays accurate on perfect and near-perfect fits, and at extreme scales and weights."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.exact_fits import compute_statistics, iter_exact_windows
from tests.support.ols_fits import EngineFit
from tests.support.series import make_random_walk


def test_constant_and_perfect_fits(engine):
    x = np.arange(30.0)
    fit = EngineFit(engine, np.array([np.full(30, 0.3), 1 + 2 * x]), x)
    assert_array_equal([fit.slope[0], fit.intercept[0], *fit.resid_std], [0, 0.3, 0, 0])
    assert_array_equal(
        [fit.r2, fit.tstat, fit.pvalue], [[np.nan, 1], [np.nan, np.inf], [np.nan, 0]]
    )
    assert np.isnan([*fit.breusch_pagan(), fit.durbin_watson]).all()


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("noise_std", [1, 1e-2, 1e-4, 1e-7, 1e-10])
def test_near_perfect_fit_has_accurate_errors(engine, noise_std, offset):
    x = offset + make_random_walk(50)
    y = 3 * x + noise_std * np.random.default_rng(0).normal(size=50)
    *_, window = iter_exact_windows(y, [x], 50, 1, 1, None, False)
    exact, fit = compute_statistics(*window, 1), EngineFit(engine, y, x)
    for name in "resid_std", "stderr", "intercept_stderr", "slope":
        expected = np.ravel(exact[name]).astype(float)[0]
        assert_allclose(getattr(fit, name), expected, rtol=1e-10 + 1e-14 / noise_std)


@pytest.mark.parametrize("outlier_std", [1e3, 1e8, 1e50])
def test_outlier_of_tiny_weight_at_any_index_costs_no_accuracy(engine, outlier_std):
    rng = np.random.default_rng(0)
    x, noise_std = rng.normal(size=100), np.where(np.eye(100), outlier_std, 1)
    y = x + noise_std * rng.normal(size=noise_std.shape)
    fit = EngineFit(engine, y, x, weights=noise_std**-2)
    expected_fits = [
        sm.OLS(row / std, sm.add_constant(x) / std[:, None]).fit()
        for row, std in zip(y, noise_std, strict=True)
    ]
    assert_allclose(fit.slope, [expected.params[1] for expected in expected_fits], rtol=1e-10)
    assert_allclose(fit.stderr, [expected.bse[1] for expected in expected_fits], rtol=1e-9)
    assert np.isfinite([fit.durbin_watson, fit.breusch_pagan().f]).all()


@pytest.mark.parametrize("cov", ["classic", "HC1"])
def test_extreme_scales_give_the_scaled_result_or_nan(engine, cov):
    exponents = [(0, 0), (-80, 90), (80, -90), (-140, 140), (140, -140), (0, -200), (0, 200)]
    supported_count = len(exponents)
    exponents += [(e, 0) for e in (-300, -200, -160, 155, 200)] + [(-140, 200), (140, -200)]
    y_scale, x_scale = 10.0 ** np.transpose(exponents)
    y, x = np.random.default_rng(0).normal(size=(2, 30))
    fit = EngineFit(engine, np.outer(y_scale, y), np.outer(x_scale, x), cov=cov)
    names = "tstat", "pvalue", "intercept_pvalue", "r2", "adj_r2", "corr", "f", "durbin_watson"
    results = {name: getattr(fit, name) for name in names}
    results |= {"stderr": fit.stderr / y_scale * x_scale, "slope": fit.slope / y_scale * x_scale}
    results |= {"resid_std": fit.resid_std / y_scale, "resid": fit.resid[:, 0] / y_scale}
    results["breusch_pagan"] = fit.breusch_pagan().lm_pvalue
    results["pi_low"] = fit.predict(fit.to_library(x_scale[:, None])).pi_low[:, 0] / y_scale
    for name, result in results.items():
        assert_allclose(result[:supported_count], result[0], rtol=1e-10, equal_nan=False)
        assert_allclose(result[~np.isnan(result)], result[0], rtol=1e-10, err_msg=name)
    assert set(fit.reason[supported_count:]) == {"y is too large or too small to square"}
