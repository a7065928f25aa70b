"""`plot.fit` and `plot.residuals`: a full-sample fit with its observations, and its residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from gpureg._lib.typing import Array
from gpureg._lib.validation import validate_fraction
from gpureg._math.model import Column
from gpureg._ols.host import to_host_float64
from gpureg._ols.labels import format_name
from gpureg._types.x_structure import name_regressors, pack_like_x
from gpureg.plot import _canvas
from gpureg.plot._fit_data import FitData, extract_fit_data, resolve_fit
from gpureg.plot._inputs import get_input_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKER_COLOR, _LINE_COLOR = "#0072B2", "#D55E00"
# More markers than this are rasterized, which keeps a PDF or an SVG small.
_MAX_VECTOR_MARKERS = 5000
_MICROSECONDS_PER_DAY = 86_400e6


def fit(
    y: object,
    x: object = None,
    *,
    series: object = None,
    level: float = 0.95,
    label: str | None = None,
    xlabel: str | None = None,
    ax: Axes | None = None,
    **options: object,
) -> Axes:
    """Draw the observations of a fit on one regressor, the fitted line and its confidence band.

    Parameters
    ----------
    y, x, **options
        A result of `gpureg.ols` with one regressor, or the arguments of such a call.
    series
        Which of many fits to draw: its label or index, or a tuple with one for each axis.
    level
        The confidence level of the band, which is for the line and not for new observations.
    label, xlabel
        The names of y and x, for the axis labels. The defaults come from the inputs.
    ax
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the fit does not have exactly one regressor, `series` does not select one series, or
        that series has no slope.
    TypeError
        If `y` is lazy, or if `x` or `options` accompany a result of `ols`.
    ModuleNotFoundError
        If Matplotlib is not installed.

    Examples
    --------
    ::

        gpureg.plot.fit(pepsi, coke, label="PEP", xlabel="KO")
        gpureg.plot.fit(gpureg.ols(returns, market, cov="HC3"), series=17)
    """
    _canvas.require_matplotlib()
    level = validate_fraction("level", level)
    _canvas.validate_label("label", label)
    _canvas.validate_label("xlabel", xlabel)
    result = resolve_fit(y, x, options)
    specification = result._specification
    if (count := specification.regressor_count) != 1:
        remedy = "use plot.residuals, or fit on one of them" if count else "pass one as x"
        raise ValueError(f"plot.fit draws against one regressor, but the fit has {count}; {remedy}")
    if specification.absorbed_count:
        raise ValueError(
            "plot.fit draws one line, but a fit with absorb= has one for each category; use "
            "plot.residuals, or residualize y and x and plot those"
        )
    x_structure, x_column = specification.x_structure, specification.model.columns[1]
    data = extract_fit_data(result, series)
    (slope_result,) = name_regressors(data.fit.slope).values()
    slope = float(to_host_float64(slope_result))
    if np.isnan(slope):
        raise ValueError(f"plot.fit has no line to draw: {data.fit.reason}")
    (x_values,), has_dates = data.regressors, x_column.time_dtype.startswith("M")
    grid, points = _create_grid(x_values, x_column)
    prediction = data.fit.predict(pack_like_x(x_structure, [points]), level=level)
    if has_dates:
        x_values, grid = _convert_days_to_dates(x_values), _convert_days_to_dates(grid)

    axes = _canvas.get_single_axes(ax)
    _draw_observations(axes, x_values, data.y, data.weights)
    fitted = to_host_float64(prediction.fitted)
    axes.plot(grid, fitted, color=_LINE_COLOR, linewidth=1.2, gid="fit", label="fit")
    low, high = to_host_float64(prediction.ci_low), to_host_float64(prediction.ci_high)
    if np.isfinite(low).any():
        cov_suffix = "" if result.cov == "classic" else f" ({result.cov})"
        band_label = f"{100 * level:.10g}% confidence band{cov_suffix}"
        axes.fill_between(
            grid, low, high, label=band_label, color=_LINE_COLOR, alpha=0.3, linewidth=0, gid="band"
        )

    # On dates, the intercept is the fitted value in 1970, which is uninformative.
    shows_intercept = specification.model.intercept and not has_dates
    _canvas.set_title(axes, _format_fit_title(data, slope, x_column, shows_intercept))
    axes.legend(loc=_choose_legend_location(slope, len(data.y)), fontsize="small")
    if has_dates:
        _canvas.set_date_ticks(axes, None)
    if xlabel is None and isinstance(x_structure, dict):
        xlabel = format_name(*x_structure)
    elif xlabel is None:
        xlabel = get_input_name(x) or ("" if has_dates else "x")
    _canvas.set_xlabel(axes, xlabel)
    _canvas.set_ylabel(axes, (data.name or "y") if label is None else label)
    return axes


def residuals(
    y: object,
    x: object = None,
    *,
    series: object = None,
    level: float = 0.95,
    label: str | None = None,
    ax: Axes | None = None,
    **options: object,
) -> Axes:
    """Draw the residuals against the fitted values, with the Breusch-Pagan test as the title.

    With weights, each residual is multiplied by the square root of its weight, as in the test.

    Parameters
    ----------
    y, x, **options
        A result of `gpureg.ols` with any number of regressors, or the arguments of such a call.
    series
        Which of many fits to draw: its label or index, or a tuple with one for each axis.
    level
        The title reports heteroskedasticity if the test's `f_pvalue` is below `1 - level`.
    label
        The name of y, for the horizontal axis. The default comes from the input.
    ax
        The axes to draw on. The default is a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `series` does not select one series, or that series has no fit.
    TypeError
        If `y` is lazy, or if `x` or `options` accompany a result of `ols`.
    ModuleNotFoundError
        If Matplotlib is not installed.

    Examples
    --------
    ::

        gpureg.plot.residuals(gpureg.ols(spy, {"XLF": xlf, "GS": gs}), label="SPY")
    """
    _canvas.require_matplotlib()
    level = validate_fraction("level", level)
    _canvas.validate_label("label", label)
    data = extract_fit_data(resolve_fit(y, x, options), series)
    title = _format_test_title(data, level)
    weighted_resid = data.resid if data.weights is None else data.resid * np.sqrt(data.weights)

    axes = _canvas.get_single_axes(ax)
    _draw_observations(axes, data.fitted, weighted_resid, None)
    axes.axhline(0, color=_LINE_COLOR, linewidth=1.2, gid="zero")
    max_magnitude = abs(weighted_resid).max()  # The vertical limits are symmetric about 0.
    axes.update_datalim([(data.fitted[0], -max_magnitude), (data.fitted[0], max_magnitude)])
    axes.autoscale_view()
    axes.locator_params("x", nbins=6)  # Fitted returns have long tick labels.
    _canvas.set_title(axes, title)
    _canvas.set_xlabel(axes, f"fitted {(data.name if label is None else label) or 'value'}")
    _canvas.set_ylabel(axes, "residual" if data.weights is None else "residual × √weight")
    return axes


def _create_grid(x_values: Array, x_column: Column) -> tuple[Array, Array]:
    """Return a grid over the range of `x_values`: in their unit, and as the argument of `predict`.

    Datetimes and durations are rounded to the resolution of the fitted regressor.
    """
    grid = np.linspace(x_values.min(), x_values.max(), 101)
    if not x_column.time_dtype:
        return grid, grid
    ticks = np.rint(grid * x_column.unit)
    return ticks / x_column.unit, ticks.astype(np.int64).astype(x_column.time_dtype)


def _convert_days_to_dates(days: Array) -> Array:
    return np.rint(days * _MICROSECONDS_PER_DAY).astype("M8[us]")


def _format_fit_title(data: FitData, slope: float, x_column: Column, shows_intercept: bool) -> str:
    items = [f"Slope {slope:.4g}{' per day' if x_column.time_dtype else ''}"]
    if shows_intercept:
        items.append(f"intercept {to_host_float64(data.fit.intercept):.4g}")
    return ", ".join([*items, f"R² {to_host_float64(data.fit.r2):.3f}", f"n = {len(data.y):,}"])


def _format_test_title(data: FitData, level: float) -> str:
    if not data.regressors:
        return "No Breusch-Pagan test: the fit has no regressor"
    if data.fit._specification.absorbed_count:
        return "No Breusch-Pagan test: the fit has fixed effects"
    pvalue = float(to_host_float64(data.fit.breusch_pagan().f_pvalue))
    if np.isnan(pvalue):
        return f"No Breusch-Pagan test: {data.fit.reason or 'too little variation'}"
    conclusion = "heteroskedasticity" if pvalue < 1 - level else "no heteroskedasticity"
    return f"Breusch-Pagan finds {conclusion} (p = {pvalue:.2g})"


def _choose_legend_location(
    slope: float, marker_count: int
) -> Literal["best", "upper left", "upper right"]:
    """Matplotlib's search for the best location is slow with many markers, so use the slope."""
    if marker_count <= _MAX_VECTOR_MARKERS:
        return "best"
    return "upper left" if slope >= 0 else "upper right"


def _draw_observations(axes: Axes, x: Array, y: Array, weights: Array | None) -> None:
    """Draw a scatter plot whose markers get smaller and more transparent as their number grows.

    A marker's area is proportional to its weight, within limits.
    """
    area = float(np.clip(400 / len(y) ** 0.5, 3, 30))
    areas = area if weights is None else area * np.clip(weights / np.median(weights), 0.15, 6)
    axes.scatter(
        x,
        y,
        areas,
        color=_MARKER_COLOR,
        alpha=float(np.clip(area / 25, 0.2, 0.8)),
        linewidths=0,
        rasterized=len(y) > _MAX_VECTOR_MARKERS,
        gid="observations",
        label=None if weights is None else "observations, sized by weight",
    )
