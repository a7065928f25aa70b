"""Requests for the statistics of a fit, and the named tuples that some of them return."""

from typing import Any, NamedTuple

# The attributes of `OLS`, by the shape of their values.
# An array for each regressor, with an element for each series:
REGRESSOR_STATISTICS = ("slope", "stderr", "tstat", "pvalue", "ci_low", "ci_high", "corr")
# One array with an element for each series:
INTERCEPT_STATISTICS = ("intercept", "intercept_stderr", "intercept_tstat", "intercept_pvalue")
MODEL_STATISTICS = (
    *("nobs", "r2", "adj_r2", "resid_std", "f", "f_pvalue"),
    *("loglik", "aic", "bic", "durbin_watson", "reason"),
)
# One array with an element for each series and category:
CATEGORY_STATISTICS = ("effects",)
# One array with the shape of y:
OBSERVATION_STATISTICS = ("fitted", "resid")

# The `reason` of a rank-deficient fit.
RANK_DEFICIENT = "the regressors are constant or collinear"


class Query(NamedTuple):
    """The name of an attribute or method of `OLS`, and the method's validated arguments.

    A fit evaluates a query to a list of arrays: one for each regressor, one for each field of a
    named tuple, or else a single array. A query is hashable, and Dask can pickle it.
    """

    statistic: str
    arguments: tuple[float | bool, ...] = ()

    @property
    def is_per_observation(self) -> bool:
        """Whether the result has the shape of y."""
        return self.statistic in OBSERVATION_STATISTICS


class Prediction(NamedTuple):
    """The result of `OLS.predict`.

    Attributes
    ----------
    fitted, stderr
        The fitted value at each new point, and its standard error.
    ci_low, ci_high
        The confidence interval of the fitted value.
    pi_low, pi_high
        The prediction interval of a new observation.
    """

    fitted: Any
    stderr: Any
    ci_low: Any
    ci_high: Any
    pi_low: Any
    pi_high: Any


class BreuschPagan(NamedTuple):
    """The result of `OLS.breusch_pagan`. A small p-value indicates heteroskedasticity.

    Attributes
    ----------
    lm, lm_pvalue
        The Lagrange multiplier statistic, and its p-value from the χ² distribution.
    f, f_pvalue
        The F statistic of the regression of the squared residuals, and its p-value.
    """

    lm: Any
    lm_pvalue: Any
    f: Any
    f_pvalue: Any
