"""Run `ols` on any engine with NumPy inputs and results, and compare it with statsmodels."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

import gpureg

# The attribute of a statsmodels result that corresponds to each of these attributes of `OLS`.
STATSMODELS_NAMES = {"r2": "rsquared", "adj_r2": "rsquared_adj", "loglik": "llf"}
STATSMODELS_NAMES |= {name: name for name in ("nobs", "aic", "bic")}

# Six series of 40 observations, on two shared regressors.
X1, X2, *_NOISE = np.random.default_rng(0).normal(size=(8, 40))
Y = 0.5 + X1 - 0.3 * X2 + np.array(_NOISE)
DAYS = np.busday_offset("2024-01-01", np.arange(40))

fit_by_qr = partial(gpureg.ols, engine="array")  # It compiles no kernel.


class EngineFit:
    """An `OLS` on the engine of `runner`, whose attributes and methods return NumPy arrays.

    A tuple with a result for each regressor is stacked along a last axis.
    """

    def __init__(self, runner, y, x, **options):
        self.runner = runner
        if options.get("weights") is not None:
            options["weights"] = self.to_library(options["weights"])
        self.fit = gpureg.ols(self.to_library(y), self.to_library(x), engine=runner.name, **options)

    def to_library(self, x):
        return tuple(map(self.to_library, x)) if isinstance(x, tuple) else self.runner.asarray(x)

    def to_numpy(self, value):
        if hasattr(value, "_fields"):
            return type(value)(*map(self.to_numpy, value))
        if isinstance(value, tuple):
            return np.stack([*map(self.to_numpy, value)], axis=-1) if value else np.empty(0)
        return self.runner.to_numpy(value)

    def __getattr__(self, name):
        value = getattr(self.fit, name)
        if callable(value):
            return lambda *arguments, **options: self.to_numpy(value(*arguments, **options))
        return value if name == "reason" else self.to_numpy(value)

    def stack_coefficients(self, intercept_name="intercept", slope_name="slope"):
        return np.hstack([getattr(self, intercept_name), getattr(self, slope_name)])


def fit_statsmodels(y, design, weights=1.0, cov="classic", lags=None):
    """Return statsmodels' fit with the options of `ols`."""
    options = {"cov_kwds": {"maxlags": lags}} if cov == "HAC" else {}
    cov_type = cov.replace("classic", "nonrobust")
    return sm.WLS(y, design, weights).fit(cov_type=cov_type, use_t=True, **options)


def assert_matches_statsmodels(
    fit, index, y, xs, weights=None, intercept=True, cov="classic", lags=None
):
    """Check the series at `index` of an `EngineFit`. Return statsmodels' fit, and its design."""
    design = np.column_stack([np.ones(len(y))] * intercept + list(xs))
    is_used = np.isfinite(y + design.sum(1)) & (True if weights is None else weights > 0)
    used_weights = 1.0 if weights is None else weights[is_used]
    expected = fit_statsmodels(y[is_used], design[is_used], used_weights, cov, lags)
    assert_close = partial(assert_allclose, rtol=1e-9, atol=1e-12)

    for name, expected_name in STATSMODELS_NAMES.items():
        assert_close(getattr(fit, name)[index], getattr(expected, expected_name))
    for name, expected_name in {"stderr": "bse", "tstat": "tvalues", "pvalue": "pvalues"}.items():
        expected_values = getattr(expected, expected_name)
        if intercept:
            assert_close(getattr(fit, f"intercept_{name}")[index], expected_values[0])
        if xs:
            assert_close(getattr(fit, name)[index], expected_values[intercept:])
    assert_close(fit.intercept[index], expected.params[0] * intercept)
    assert_close(fit.conf_int(0.9)[index], expected.conf_int(0.1))
    assert_close(fit.resid_std[index], expected.scale**0.5)
    assert_close(fit.durbin_watson[index], durbin_watson(expected.wresid))
    if xs:
        assert_close(fit.slope[index], expected.params[intercept:])
        bounds = expected.conf_int()[intercept:].T.reshape(2, *np.shape(fit.slope[index]))
        assert_close([fit.ci_low[index], fit.ci_high[index]], bounds)
        assert_close([fit.f[index], fit.f_pvalue[index]], [expected.fvalue, expected.f_pvalue])
        columns = [y[is_used], *(x[is_used] for x in xs)]
        covariance = np.cov(columns, aweights=expected.model.weights)
        variances = covariance.diagonal()
        assert_close(fit.corr[index], covariance[0, 1:] / np.sqrt(variances[0] * variances[1:]))
        for koenker in True, False:
            test = het_breuschpagan(expected.wresid, sm.add_constant(design[is_used]), koenker)
            assert_close([value[index] for value in fit.breusch_pagan(koenker=koenker)], test)
    return expected, design
