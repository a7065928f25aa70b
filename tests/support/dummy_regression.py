"""statsmodels' fit with a dummy for each category: the reference for `absorb` and `clusters`."""

from functools import partial
from typing import NamedTuple

import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.stattools import durbin_watson

assert_close = partial(assert_allclose, rtol=1e-8, atol=1e-11)


class DummyFit(NamedTuple):
    result: object  # statsmodels' result. The slopes are its first parameters.
    is_used: np.ndarray
    resid: np.ndarray  # NaN for an observation that is not used.
    mean_dummies: np.ndarray  # The contrast of the parameters that is the intercept.


def fit_dummies(y, xs, absorbed, weights=None, cov="classic", clusters=None, lags=None):
    """Fit one series. The labels in `absorbed` and `clusters` are floats, with NaN if missing."""
    weights = np.ones(len(y)) if weights is None else weights
    columns = [y, *xs, *absorbed, *([] if clusters is None else [clusters])]
    is_used = np.isfinite(np.sum(columns, axis=0)) & (weights > 0)
    dummies = np.ones((is_used.sum(), 0 if len(absorbed) else 1))
    for labels in absorbed:
        for label in np.unique(labels[is_used]):
            extended = np.column_stack([dummies, labels[is_used] == label])
            if np.linalg.matrix_rank(extended) == extended.shape[1]:
                dummies = extended
    options = {"HAC": {"maxlags": lags}, "cluster": {}}.get(cov)
    if cov == "cluster":
        options["groups"] = np.unique_inverse(clusters[is_used])[1]
    design = np.column_stack([*(x[is_used] for x in xs), dummies])
    result = sm.WLS(y[is_used], design, weights[is_used], hasconst=True).fit(
        cov_type=cov.replace("classic", "nonrobust"), cov_kwds=options, use_t=True
    )
    resid = np.full(len(y), np.nan)
    resid[is_used] = result.resid
    mean_dummies = np.r_[np.zeros(len(xs)), np.average(dummies, 0, weights[is_used])]
    return DummyFit(result, is_used, resid, mean_dummies)


def assert_matches_dummies(fit, index, expected):
    """Check the series at `index` of an `EngineFit` on a tuple of regressors."""
    result, count = expected.result, fit.slope.shape[-1]
    for name, values in {
        "slope": result.params,
        "stderr": result.bse,
        "pvalue": result.pvalues,
        "ci_low": result.conf_int()[:, 0],
    }.items():
        assert_close(getattr(fit, name)[index], values[:count], err_msg=name)
    intercept = result.t_test(expected.mean_dummies)
    wald = result.f_test(np.eye(count, len(result.params)))
    for name, value in {
        "intercept": intercept.effect.item(),
        "intercept_stderr": intercept.sd.item(),
        "intercept_pvalue": intercept.pvalue.item(),
        "nobs": result.nobs,
        "r2": result.rsquared,
        "adj_r2": result.rsquared_adj,
        "resid_std": result.scale**0.5,
        "loglik": result.llf,
        "aic": result.aic,
        "bic": result.bic,
        "f": wald.fvalue,
        "f_pvalue": wald.pvalue,
        "durbin_watson": durbin_watson(result.wresid),
    }.items():
        assert_close(getattr(fit, name)[index], value, err_msg=name)
    assert_close(fit.resid[index][expected.is_used], result.resid)
    assert_close(fit.fitted[index][expected.is_used], result.fittedvalues)
    assert fit.reason[index] == ""
