"""Each statistic's formula, and the tables from which the engines are built."""

from collections.abc import Callable
from dataclasses import dataclass
from math import nan
from typing import Protocol

from gpureg._math import moments
from gpureg._math.fit import Fit
from gpureg._math.model import Model
from gpureg._math.normal_equations import DesignFactors
from gpureg._math.sandwich import (
    compute_intercept_influence,
    compute_residual_line,
    compute_slope_influences,
)
from gpureg._math.solution import compute_solution
from gpureg._math.sums import Y
from gpureg._math.tolerances import MIN_SQUARES
from gpureg._math.values import Value, add_offset, mask_infinite, subtract_parts, sum_products


def _scale_to_units(fit: Fit, values: list[Value]) -> list[Value]:
    """Return `values`, one for each regressor, per `Column.unit` of that regressor."""
    units = fit.model.slope_units
    return [v if unit == 1 else v * unit for v, unit in zip(values, units, strict=True)]


def compute_slopes(fit: Fit) -> list[Value]:
    """Return the coefficient of each regressor."""
    return _scale_to_units(fit, fit.slopes)


def compute_slopes_above_min_r2(fit: Fit) -> list[Value]:
    """Return the slopes where R² is at least `min_r2`, and NaN elsewhere."""
    is_above = compute_r2(fit) >= fit.window.min_r2
    return [fit.xp.where(is_above, slope, nan) for slope in compute_slopes(fit)]


def compute_intercept(fit: Fit) -> Value:
    """Return the fitted value where every regressor is 0."""
    if not fit.model.intercept:
        return fit.singularity_flag
    return fit.predict_relative(fit.origin, fit.origin)


def compute_fitted(fit: Fit) -> Value:
    """Return the fitted value at the window's last position."""
    return mask_infinite(fit.predict_relative(fit.last_row, fit.origin))


def compute_residual(fit: Fit) -> Value:
    """Return the last y less its fitted value."""
    return mask_infinite(0 - fit.predict_relative(fit.last_row, fit.last_row))


def compute_forecast(fit: Fit) -> Value:
    """Return the trend's value one position after the window."""
    return fit.predict_relative({"t": (fit.window.end_time + 1,)}, fit.origin)


class SumsOfSquares(Protocol):
    """The sums of squares of a window's fit, or of a whole series' fit."""

    @property
    def explained_ss(self) -> Value: ...
    @property
    def residual_ss(self) -> Value: ...


def compute_r2(fit: SumsOfSquares) -> Value:
    """Return the explained fraction of y's sum of squares, in a form that stays within [0, 1]."""
    return fit.explained_ss / (fit.explained_ss + fit.residual_ss)


def compute_correlations(fit: Fit) -> list[Value]:
    """Return Pearson's correlation of y with each regressor."""
    xp, correlations, y_squares = fit.xp, [], fit.compute_centered_product(Y, Y)
    for term in fit.regressors:
        x_squares = fit.compute_centered_product(term, term)
        scale = xp.sqrt(x_squares) * xp.sqrt(y_squares)
        value = fit.compute_centered_product(term, Y) / scale
        value = xp.where(value > 1, 1, xp.where(value < -1, -1, value)) + (scale - scale)
        if fit.regressors[1:] or not fit.model.intercept:
            value, x_varies = value + fit.singularity_flag, x_squares > 0
        else:  # The same test, without the division that factoring takes.
            x_varies = x_squares > fit.compute_min_pivot([1])
        correlations.append(xp.where(x_varies & (y_squares >= MIN_SQUARES), value, nan))
    return correlations


def _compute_unscaled_stderrs(fit: Fit) -> list[Value]:
    count = len(fit.regressors)
    return [fit.compute_stderr([int(i == j) for j in range(count)]) for i in range(count)]


def compute_stderrs(fit: Fit) -> list[Value]:
    """Return the standard error of each slope."""
    return _scale_to_units(fit, _compute_unscaled_stderrs(fit))


def compute_tstats(fit: Fit) -> list[Value]:
    """Return each slope divided by its standard error."""
    pairs = zip(fit.slopes, _compute_unscaled_stderrs(fit), strict=True)
    return [slope / stderr for slope, stderr in pairs]


def compute_intercept_stderr(fit: Fit) -> Value:
    """Return the standard error of the intercept."""
    return fit.compute_stderr(fit.center_regressors(fit.origin), includes_mean=True)


def compute_intercept_tstat(fit: Fit) -> Value:
    """Return the intercept divided by its standard error."""
    return compute_intercept(fit) / compute_intercept_stderr(fit)


def compute_polynomial(fit: Fit) -> list[Value]:
    """Return the coefficients of the time since the window's start, lowest power first."""
    y_mean, slopes = fit.compute_mean(Y), fit.slopes
    time_means = [fit.compute_mean(term) for term in fit.regressors]
    coefficients = [y_mean - sum_products(slopes, time_means), *slopes]
    for lowest_power in range(fit.model.degree):  # A Taylor shift, by Horner's rule.
        shift = subtract_parts(fit.origin["t"], fit.references["t"])
        for power in reversed(range(lowest_power, fit.model.degree)):
            coefficients[power] = coefficients[power] + shift * coefficients[power + 1]
    if (unit := fit.model.time_unit) != 1:
        coefficients = [value * unit**power for power, value in enumerate(coefficients)]
    return [add_offset(fit.references["y"], coefficients[0]), *coefficients[1:]]


def compute_design(fit: Fit) -> list[Value]:
    """Return the packed `DesignFactors`, which `SharedDesignAccumulator` reads."""
    centered_last = [fit.center_column(fit.last_row, name) for (name,) in fit.regressors]
    return DesignFactors(centered_last, fit.ldl_rows).pack_values()


@dataclass(frozen=True)
class Statistic:
    """A formula, which returns one value or a list of them."""

    formula: Callable[[Fit], Value | list[Value]]
    is_per_regressor: bool = False  # Whether it returns a value for each regressor.
    starts_with_nobs: bool = False  # If so, that first value is kept even below `min_periods`.
    reads_start_time: bool = False  # Whether a trend's result depends on where time is 0.
    is_univariate: bool = False  # Whether it reads y alone, so that a missing x has no effect.
    min_nobs: int | None = None  # The fewest observations that determine it, if not the fit's.

    def evaluate_formula(self, fit: Fit) -> list[Value]:
        """Return the values of this statistic for `fit`."""
        result = self.formula(fit)
        return result if isinstance(result, list) else [result]

    def get_min_nobs(self, model: Model) -> int:
        """Return the fewest observations that determine this statistic in `model`."""
        return model.min_nobs if self.min_nobs is None else self.min_nobs

    def count_outputs(self, model: Model) -> int:
        """Return the number of values of this statistic, if it is one that `regress` computes."""
        return len(model.regressors) if self.is_per_regressor else 1


STATISTICS = {
    "slope": Statistic(compute_slopes, is_per_regressor=True),
    "intercept": Statistic(compute_intercept, reads_start_time=True),
    "fitted": Statistic(compute_fitted),
    "resid": Statistic(compute_residual),
    "forecast": Statistic(compute_forecast),
    "r2": Statistic(compute_r2),
    "corr": Statistic(compute_correlations, is_per_regressor=True),
    "resid_std": Statistic(lambda fit: fit.residual_std),
    "stderr": Statistic(compute_stderrs, is_per_regressor=True),
    "tstat": Statistic(compute_tstats, is_per_regressor=True),
    "intercept_stderr": Statistic(compute_intercept_stderr, reads_start_time=True),
    "intercept_tstat": Statistic(compute_intercept_tstat, reads_start_time=True),
    "nobs": Statistic(lambda fit: fit.nobs),
    "mean": Statistic(moments.compute_mean, is_univariate=True, min_nobs=1),
    "sum": Statistic(moments.compute_sum, is_univariate=True, min_nobs=0),
    "var": Statistic(moments.compute_variance, is_univariate=True, min_nobs=2),
    "std": Statistic(moments.compute_std, is_univariate=True, min_nobs=2),
    "zscore": Statistic(moments.compute_zscore, is_univariate=True, min_nobs=2),
    "skew": Statistic(moments.compute_skewness, is_univariate=True, min_nobs=3),
    "kurt": Statistic(moments.compute_kurtosis, is_univariate=True, min_nobs=4),
    "cov": Statistic(moments.compute_covariances, is_per_regressor=True, min_nobs=2),
}
# The statistics that depend on the estimator of the coefficients' covariance.
ERROR_STATISTICS = ("stderr", "tstat", "intercept_stderr", "intercept_tstat")
# The formulas that `regress` does not offer by name.
INTERNAL_STATISTICS = {
    "slope_above_min_r2": Statistic(compute_slopes_above_min_r2, is_per_regressor=True),
    "coefficients": Statistic(compute_polynomial, reads_start_time=True),
    "design": Statistic(compute_design),
    "solution": Statistic(compute_solution, starts_with_nobs=True),
    "residual_line": Statistic(compute_residual_line),
    "slope_influence": Statistic(compute_slope_influences),
    "intercept_influence": Statistic(compute_intercept_influence, reads_start_time=True),
    "dof": Statistic(lambda fit: fit.dof),
}


def get_statistic(name: str) -> Statistic:
    """Return the public or internal statistic `name`."""
    return STATISTICS.get(name) or INTERNAL_STATISTICS[name]


def evaluate_statistics(
    fit: Fit, get_nan_flag: Callable[[Statistic], Value] | None = None
) -> list[Value]:
    """Return the values of the statistics in `fit.model.stats`, as one flat list.

    The result of `get_nan_flag`, which is 0 or NaN, is added to a statistic's values.
    """
    results: list[Value] = []
    for statistic in map(get_statistic, fit.model.stats):
        values = statistic.evaluate_formula(fit)
        if fit.model.checks_nobs and (min_nobs := statistic.get_min_nobs(fit.model)):
            values = [fit.xp.where(fit.nobs >= min_nobs, value, nan) for value in values]
        if get_nan_flag:
            values = [value + get_nan_flag(statistic) for value in values]
        results += values
    return results


def list_min_nobs(model: Model) -> list[int]:
    """Return the fewest observations that determine each of `model.stats`."""
    if model.stats == ("rise_over_run",):
        return [model.parameter_count]
    return [get_statistic(name).get_min_nobs(model) for name in model.stats]


def reads_start_time(model: Model) -> bool:
    """Return whether a result of `model` depends on the time at which the window starts."""
    if ("t",) not in model.regressors:
        return False
    return not model.intercept or any(get_statistic(s).reads_start_time for s in model.stats)


def is_linear_in_y(model: Model) -> bool:
    """Return whether `model` is a plain window's mean, sum or trend.

    Those are linear combinations of y and need no squares, so float32 can accumulate them.
    """
    has_only_y = model == Model(model.stats, model.allows_missing, degree=model.degree)
    return has_only_y and set(model.stats) <= {"mean", "sum", "slope", "rise_over_run"}
