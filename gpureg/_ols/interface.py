"""`OLS`, the declared interface of a full-sample fit. It computes nothing itself."""

from __future__ import annotations

__lazy_modules__ = ["gpureg._ols.summary", "gpureg._ols.summary_tables"]

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from gpureg._containers.flat_table import build_flat_table
from gpureg._lib.typing import Array, Shape
from gpureg._lib.validation import validate_bool, validate_fraction
from gpureg._ols.host import copy_result_to_host
from gpureg._ols.labels import SeriesLabels
from gpureg._ols.queries import (
    INTERCEPT_STATISTICS,
    MODEL_STATISTICS,
    REGRESSOR_STATISTICS,
    BreuschPagan,
    Prediction,
    Query,
)
from gpureg._ols.specification import Covariance, Specification
from gpureg._ols.summary import build_summary
from gpureg._ols.summary_tables import Summary
from gpureg._types.read_only import ReadOnly
from gpureg._types.x_structure import pack_like_x


class SingleSeries(NamedTuple):
    """The `fit` of one series, and its inputs as float64 NumPy arrays with NaN where masked."""

    fit: OLS
    y: Array
    regressors: list[Array]  # Datetimes and durations are in days.
    weights: Array | None


class OLS(ReadOnly, ABC):
    """The result of `gpureg.ols`: one least-squares fit for each series.

    Each statistic is computed on first access, and comes in the container of `y`. Its shape is
    that of `y` without the axis of the observations. If `x` was a tuple or a dict, so are `slope`,
    `stderr`, `tstat`, `pvalue`, `ci_low`, `ci_high` and `corr`. A series without a fit has NaN
    statistics, and `reason` gives the cause. All attributes are read-only.

    Examples
    --------
    >>> import gpureg
    >>> fit = gpureg.ols([1, 3, 4, 8], {"mkt": [0, 1, 2, 3]})
    >>> print(fit.slope["mkt"].round(2), fit.intercept.round(2), fit.r2.round(2))
    2.2 0.7 0.93
    """

    _specification: Specification
    _shape: Shape  # That of a statistic with one element for each series.

    # The methods that a subclass implements or overrides.

    @abstractmethod
    def _evaluate_query(self, query: Query) -> list[Any]:
        """Return the arrays that `query` requests, in the container of y."""

    @abstractmethod
    def _predict_points(self, x: object, level: float, weights: object) -> Prediction:
        """Implement `predict`, with a validated `level`."""

    @abstractmethod
    def _select_series(self, index: tuple[int, ...]) -> SingleSeries:
        """Return the series at `index` in `_shape`, without computing the others' residuals."""

    def _evaluate_on_host(self, queries: Sequence[Query]) -> dict[str, list[Array]]:
        """Return the arrays that `queries` request, by statistic, in NumPy and without labels."""
        return {
            query.statistic: [
                copy_result_to_host(query.statistic, array) for array in self._evaluate_query(query)
            ]
            for query in queries
        }

    def _get_series_labels(self) -> SeriesLabels | None:
        """Return the labels of the series, or None if y is an array."""
        return None

    def _build_frame(self, statistics: dict[str, Any]) -> Any:
        """Implement `to_frame`, given the value of each attribute that it includes."""
        return build_flat_table(statistics)

    def _get_statistic(self, statistic: str) -> Any:
        """Return the value of the attribute called `statistic`."""
        results = self._evaluate_query(Query(statistic))
        if statistic in REGRESSOR_STATISTICS:
            return pack_like_x(self._specification.x_structure, results)
        return results[0]

    def _reject_absorbed(self, method_name: str) -> None:
        if self._specification.absorbed_count:
            raise ValueError(
                f"{method_name} does not support a fit with absorb=; use fitted and resid, or pass "
                "the categories as dummies in x"
            )

    def __repr__(self) -> str:
        return f"<OLS of shape {self._shape}; print its summary()>"

    # The options.

    @property
    def cov(self) -> Covariance:
        """The argument `cov`, which names the estimator of the coefficients' covariance."""
        return self._specification.cov

    @property
    def lags(self) -> int | None:
        """The argument `lags`, or None if it was omitted."""
        return self._specification.lags

    # The statistics of each regressor.

    @cached_property
    def slope(self) -> Any:
        """The coefficient of each regressor. It is per day for datetimes and durations."""
        return self._get_statistic("slope")

    @cached_property
    def stderr(self) -> Any:
        """The standard error of each slope, from the estimator that `cov` names."""
        return self._get_statistic("stderr")

    @cached_property
    def tstat(self) -> Any:
        """The t statistic of each slope: `slope / stderr`."""
        return self._get_statistic("tstat")

    @cached_property
    def pvalue(self) -> Any:
        """The two-sided p-value of each slope, from Student's t distribution."""
        return self._get_statistic("pvalue")

    @cached_property
    def ci_low(self) -> Any:
        """The lower bound of each slope's 95% confidence interval."""
        return self._get_statistic("ci_low")

    @cached_property
    def ci_high(self) -> Any:
        """The upper bound of each slope's 95% confidence interval."""
        return self._get_statistic("ci_high")

    @cached_property
    def corr(self) -> Any:
        """The Pearson correlation of y with each regressor, weighted as the fit is."""
        return self._get_statistic("corr")

    # The statistics of the intercept.

    @cached_property
    def intercept(self) -> Any:
        """The fitted value where every regressor is 0. It is 0 with `fit_intercept=False`."""
        return self._get_statistic("intercept")

    @cached_property
    def intercept_stderr(self) -> Any:
        """The standard error of the intercept, from the estimator that `cov` names.

        Raises
        ------
        ValueError
            If the fit has no intercept.
        """
        return self._get_statistic("intercept_stderr")

    @cached_property
    def intercept_tstat(self) -> Any:
        """The t statistic of the intercept: `intercept / intercept_stderr`.

        Raises
        ------
        ValueError
            If the fit has no intercept.
        """
        return self._get_statistic("intercept_tstat")

    @cached_property
    def intercept_pvalue(self) -> Any:
        """The two-sided p-value of the intercept, from Student's t distribution.

        Raises
        ------
        ValueError
            If the fit has no intercept.
        """
        return self._get_statistic("intercept_pvalue")

    # The statistics of each category.

    @cached_property
    def effects(self) -> Any:
        """The fixed effect of each category of `absorb`, along a last axis sorted by label.

        The effects sum to 0 over the weighted observations, so they are relative to `intercept`.
        That of a category without an observation is NaN.

        Raises
        ------
        ValueError
            If the fit did not absorb exactly one column.
        """
        if (count := self._specification.absorbed_count) != 1:
            raise ValueError(
                f"effects needs exactly one column in absorb=, but this fit has {count}; absorb "
                "one, and pass any others as dummies in x"
            )
        return self._get_statistic("effects")

    # The statistics of the whole model.

    @cached_property
    def nobs(self) -> Any:
        """The number of observations that the fit used."""
        return self._get_statistic("nobs")

    @cached_property
    def r2(self) -> Any:
        """The explained fraction of y's sum of squares. It is uncentred without an intercept."""
        return self._get_statistic("r2")

    @cached_property
    def adj_r2(self) -> Any:
        """R², adjusted for the number of regressors."""
        return self._get_statistic("adj_r2")

    @cached_property
    def resid_std(self) -> Any:
        """The estimated standard deviation of the error of an observation of weight 1."""
        return self._get_statistic("resid_std")

    @cached_property
    def f(self) -> Any:
        """The Wald F statistic, under `cov`, of the hypothesis that all slopes are 0."""
        return self._get_statistic("f")

    @cached_property
    def f_pvalue(self) -> Any:
        """The p-value of `f`."""
        return self._get_statistic("f_pvalue")

    @cached_property
    def loglik(self) -> Any:
        """The log-likelihood, for normally distributed errors."""
        return self._get_statistic("loglik")

    @cached_property
    def aic(self) -> Any:
        """The Akaike information criterion: `2 * (p - loglik)`, for p coefficients."""
        return self._get_statistic("aic")

    @cached_property
    def bic(self) -> Any:
        """The Bayesian information criterion: `p * log(nobs) - 2 * loglik`, for p coefficients."""
        return self._get_statistic("bic")

    @cached_property
    def durbin_watson(self) -> Any:
        """The Durbin-Watson statistic of the residuals of successive observations.

        It is near 2 without autocorrelation, and near 0 with strong positive autocorrelation.
        """
        return self._get_statistic("durbin_watson")

    @cached_property
    def reason(self) -> Any:
        """The reason why a series lacks a coefficient or a standard error, or "" if it has all.

        The strings are on the host, whatever the device of `y`.
        """
        return self._get_statistic("reason")

    # The statistics of each observation.

    @cached_property
    def fitted(self) -> Any:
        """The fitted value of each observation, in the shape of `y`.

        Raises
        ------
        RuntimeError
            If a large input array was modified after the fit.
        """
        return self._get_statistic("fitted")

    @cached_property
    def resid(self) -> Any:
        """The residuals `y - fitted`, in the shape of `y`.

        Raises
        ------
        RuntimeError
            If a large input array was modified after the fit.
        """
        return self._get_statistic("resid")

    # The methods.

    def conf_int(self, level: float = 0.95) -> Any:
        """Return the confidence interval of each coefficient.

        Parameters
        ----------
        level
            The confidence level, between 0 and 1.

        Returns
        -------
        array or table
            The intervals, on two last axes. The first has the intercept, if there is one, and then
            each regressor. The second has the lower and the upper bound.

        Raises
        ------
        ValueError
            If `level` is not between 0 and 1.

        Examples
        --------
        >>> import gpureg
        >>> gpureg.ols([1, 3, 4, 8], [0, 1, 2, 3]).conf_int(0.9).round(2)
        array([[-1.62,  3.02],
               [ 0.96,  3.44]])
        """
        return self._evaluate_query(Query("conf_int", (validate_fraction("level", level),)))[0]

    def predict(self, x: object, *, level: float = 0.95, weights: object = 1) -> Prediction:
        """Evaluate the fit at new values of the regressors.

        Parameters
        ----------
        x
            The new points, with the structure of the fit's `x`. Each regressor is a number, one
            series for all fits, or an array laid out like `y` with any number of points. If the
            fit's `x` was a dict, a table with those columns serves too. With `by`, all groups
            share the points, which lie along a last axis of the result.
        level
            The confidence level of both intervals, between 0 and 1.
        weights
            The weights of the new observations, which set the width of the prediction interval.

        Returns
        -------
        Prediction
            A named tuple of `fitted`, `stderr`, `ci_low`, `ci_high`, `pi_low` and `pi_high`. The
            results carry the labels of the new points, if those have any.

        Raises
        ------
        ValueError
            If `x` has another structure or shape than the fit's, a weight is negative, `level`
            is not between 0 and 1, or the fit has `absorb`.
        TypeError
            If a regressor holds numbers where the fit's held dates, or the reverse.

        Examples
        --------
        >>> import gpureg
        >>> gpureg.ols([1, 3, 4, 8], [0, 1, 2, 3]).predict([4, 5]).fitted.round(2)
        array([ 9.5, 11.7])
        """
        self._reject_absorbed("predict")
        return self._predict_points(x, validate_fraction("level", level), weights)

    def breusch_pagan(self, *, koenker: bool = True) -> BreuschPagan:
        """Test whether the variance of the errors depends on the regressors.

        The test regresses the squared weighted residuals on a constant and the regressors.

        Parameters
        ----------
        koenker
            If true, `lm` is Koenker's statistic, n R². If false, it is the original statistic,
            which is valid only for normally distributed errors.

        Returns
        -------
        BreuschPagan
            A named tuple of `lm`, `lm_pvalue`, `f` and `f_pvalue`.

        Raises
        ------
        ValueError
            If the fit has no regressor, or has `absorb`.
        RuntimeError
            If a large input array was modified after the fit.

        Examples
        --------
        >>> import gpureg
        >>> print(gpureg.ols([1, 3, 4, 8], [0, 1, 2, 3]).breusch_pagan().lm.round(2))
        1.28
        """
        self._reject_absorbed("breusch_pagan")
        query = Query("breusch_pagan", (validate_bool("koenker", koenker),))
        return BreuschPagan(*self._evaluate_query(query))

    def summary(self, level: float = 0.95) -> Summary:
        """Return the regression table of one series, or a table with a row for each series.

        Parameters
        ----------
        level
            The confidence level of the intervals, between 0 and 1.

        Returns
        -------
        Summary
            An object to print, or to display in a notebook. `print` shows every row, and the repr
            and the HTML show the first and the last 10.

        Raises
        ------
        ValueError
            If `level` is not between 0 and 1.
        """
        level, labels = validate_fraction("level", level), self._get_series_labels()
        series_names = None if labels is None else labels.list_series_names()
        return build_summary(
            self._specification, self._shape, self._evaluate_on_host, level, series_names
        )

    def to_frame(self) -> Any:
        """Return one flat table, with a row for each fit and a column for each statistic.

        The columns are all statistics but `fitted`, `resid` and `effects`. Those of the intercept
        are omitted with `fit_intercept=False`. If `x` is a dict or a tuple, a statistic of the
        regressors has a column for each regressor, with its name or index as a suffix.

        Returns
        -------
        pandas.DataFrame or polars.DataFrame
            A polars table for polars input, with the labels of the fits in its first columns. Any
            other input gives a pandas table on the host, with the labels in its index, so Dask
            results are computed.

        Raises
        ------
        ValueError
            If two columns would have the same name.
        RuntimeError
            If a large input array was modified after the fit.

        Examples
        --------
        >>> import gpureg
        >>> fit = gpureg.ols([[1, 3, 4, 8], [4, 3, 2, 0]], {"mkt": [0, 1, 2, 3]})
        >>> fit.to_frame()[["slope_mkt", "intercept", "r2"]].round(2)
           slope_mkt  intercept    r2
        0        2.2        0.7  0.93
        1       -1.3        4.2  0.97
        """
        names = (
            *(REGRESSOR_STATISTICS if self._specification.regressor_count else ()),
            *(INTERCEPT_STATISTICS if self._specification.model.intercept else ()),
            *MODEL_STATISTICS,
        )
        return self._build_frame({name: getattr(self, name) for name in names})
