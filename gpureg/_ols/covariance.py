"""Robust estimators of the covariance of the coefficients on the orthonormal basis.

In that basis X'WX is the identity, so the sandwich estimator reduces to its middle factor:
Σ sᵢsᵢ' over the scores sᵢ = eᵢuᵢ, where uᵢ is the basis at observation i.
"""

from math import nan

from gpureg._lib.typing import Array
from gpureg._math.sandwich import compute_default_lags
from gpureg._ols.categories import Grouping
from gpureg._ols.residuals import Residuals
from gpureg._ols.specification import Covariance

# An observation whose leverage is this close to 1 determines its own fitted value.
LEVERAGE_TOLERANCE = 1e-10


def compute_max_lag(cov: Covariance, lags: int | None, length: int) -> int:
    """Return an upper bound on the lags that `cov` uses in a series of `length` positions."""
    return int(compute_default_lags(length)) if lags is None and cov == "HAC" else lags or 0


def compute_robust_covariance(residuals: Residuals, cov: Covariance, lags: int | None) -> Array:
    """Return the matrix of the estimator `cov` for each series, with any constant first."""
    xp, solution = residuals.xp, residuals.solution
    basis, errors, nobs = residuals.compute_basis(), residuals.weighted, solution.nobs
    if cov in ("HC2", "HC3"):
        variance_ratio = 1 - _compute_leverages(residuals, basis)  # Var(residual) / Var(error).
        variance_ratio = xp.where(variance_ratio > LEVERAGE_TOLERANCE, variance_ratio, nan)
        errors = errors / (xp.sqrt(variance_ratio) if cov == "HC2" else variance_ratio)
    scores = basis * errors[..., None, :]
    rank = solution.slope_rank + int(residuals.sample.model.intercept) + solution.absorbed_rank
    if cov == "cluster":
        cluster_count = count_clusters(residuals)
        correction = cluster_count / (cluster_count - 1) * (nobs - 1) / (nobs - rank)
        correction = xp.where(cluster_count > 1, correction, nan)
        return _sum_cluster_products(residuals, scores) * correction[..., None, None]
    covariance = scores @ xp.matrix_transpose(scores)
    if cov == "HC1":
        covariance *= (nobs / (nobs - rank))[..., None, None]
    if cov == "HAC":
        length = errors.shape[-1]
        if lags is None:
            last_lag = compute_default_lags(nobs)[..., None, None]
        else:
            last_lag = xp.full_like(covariance, min(lags, 2.0**60))
        for lag in range(1, min(compute_max_lag(cov, lags, length), length - 1) + 1):
            autocovariance = scores[..., lag:] @ xp.matrix_transpose(scores[..., :-lag])
            bartlett_weight = xp.where(last_lag >= lag, 1 - lag / (last_lag + 1), 0.0)
            covariance += bartlett_weight * (autocovariance + xp.matrix_transpose(autocovariance))
    return covariance


def _compute_leverages(residuals: Residuals, basis: Array) -> Array:
    """Return the leverage h of each observation, given the orthonormal `basis`."""
    xp, weights = residuals.xp, residuals.weights
    if not residuals.sample.absorbed:
        return xp.sum(basis * basis, axis=-2)
    (categories,) = residuals.sample.absorbed
    grouping = Grouping(categories, residuals.weighted.shape)
    shares = weights / grouping.expand_groups(grouping.sum_groups(weights))
    # The only member of a category has h = 1, but no influence on the slopes, so it is left out.
    shares = xp.where(shares < 1, shares, 0.0)
    return shares + xp.sum(basis[..., 1:, :] ** 2, axis=-2)


def _group_clusters(residuals: Residuals) -> Grouping:
    assert residuals.sample.clusters
    return Grouping(residuals.sample.clusters, residuals.sample.y.shape)


def count_clusters(residuals: Residuals) -> Array:
    """Return the number of clusters that have an observation, for each series."""
    return _group_clusters(residuals).count_nonempty(residuals.weights)


def _sum_cluster_products(residuals: Residuals, scores: Array) -> Array:
    """Return Σ SS' over the clusters, where S is the sum of a cluster's `scores`."""
    xp, grouping = residuals.xp, _group_clusters(residuals)
    rows = [grouping.pack_groups(grouping.sum_groups(row)) for row in xp.unstack(scores, axis=-2)]
    sums = xp.stack(rows, axis=-2)
    return sums @ xp.matrix_transpose(sums)
