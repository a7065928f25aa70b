"""`plot.trend`: a series with the fitted lines of some windows, above its moving slope."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, SupportsIndex

import numpy as np

from gpureg._api.moving import regress
from gpureg._lib.array_info import get_array_info
from gpureg._lib.typing import Array
from gpureg._lib.unwrapping import unwrap_array
from gpureg._lib.validation import validate_integer
from gpureg._types.arguments import Window
from gpureg._types.decay import Decay
from gpureg._types.time_window import is_time_window
from gpureg._types.windows import Expanding, Weights
from gpureg.plot import _canvas, _inputs
from gpureg.plot._time_axis import TimeAxis, create_time_axis, resolve_indices
from gpureg.plot._turning_points import FINDERS, select_turning_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox


class _LineStyle(NamedTuple):
    legend_label: str
    color: str


# The style of each kind of line. The colours are distinguishable with colour blindness.
_LINE_STYLES = {
    "reversals": _LineStyle("peak or trough", "#0072B2"),
    "inflections": _LineStyle("steepest or flattest", "#D55E00"),
    "chosen": _LineStyle("fitted line", "#D55E00"),
    "latest": _LineStyle("latest fit", "#D55E00"),
}
_CURVE_COLOR = "0.4"
# A short line is extended until it spans either of these fractions of the data's extent.
_MIN_RELATIVE_WIDTH, _MIN_RELATIVE_HEIGHT = 1 / 7, 1 / 4


def trend(
    y: object,
    win: Window,
    *,
    at: object = "turns",
    max_lines: SupportsIndex = 10,
    time: object = None,
    calendar: object = None,
    min_periods: SupportsIndex | None = None,
    label: str | None = None,
    ax: Axes | Iterable[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Draw a series with tangents at the turning points of its trend, above its moving slope.

    A tangent is the least-squares line of one window. It is solid across the window, and has a
    marker at the window's end, above the marker on its slope. The line of a `Decay` is solid across
    the trend memory of the uncut decay, or up to the cut-off if that is shorter.

    Parameters
    ----------
    y
        One series, in any container and on any device. NaN, ±inf and masked values are missing.
    win, min_periods
        The window and its fewest observations, as in `gpureg.slope`, but not a window in time.
    at
        The windows to draw. "reversals" are where the slope changes sign, "inflections" are where
        it has a peak or a trough, and "turns" are both; a series with none gets its latest line.
        Otherwise, the indices or the dates at which the windows end.
    max_lines
        The maximum number of turning points, which are selected by prominence. It does not limit
        indices or dates.
    time
        An increasing date or number for each value, for the horizontal axis. Slopes remain per
        step. The default is the dates of `y`, and False selects the indices.
    calendar
        As in `gpureg.slope`: a date in it that `y` lacks is a missing value in the windows.
    label
        The name of the series, for the vertical axis. The default is the name of `y`.
    ax
        A pair of axes, or one axes to split in two. The default is a new pyplot figure.

    Returns
    -------
    tuple of matplotlib.axes.Axes
        The axes of the series, and those of the slope.

    Raises
    ------
    ValueError
        If `y` is not one series, no window has a fit, `time` does not increase, or `at` names a
        window that is out of range or has no fit.
    TypeError
        If `y` is lazy or not real, or `ax` is not Matplotlib axes.
    ModuleNotFoundError
        If Matplotlib is not installed.

    Examples
    --------
    ::

        x = np.arange(200)
        upper, lower = gpureg.plot.trend(np.sin(x / 10) + x / 10, 10)
    """
    _canvas.require_matplotlib()
    if is_time_window(win):
        raise TypeError(
            f"win={win!r} is measured in time, but plot.trend draws slopes per position; pass a "
            "number of positions, or plot the result of gpureg.slope"
        )
    max_count = validate_integer("max_lines", max_lines, minimum=1)
    _canvas.validate_label("label", label)
    y, time, y_name = _inputs.split_labels(y, time)
    values = _inputs.to_host_series(y)
    time_axis = create_time_axis(time, len(values))
    positions = _inputs.locate_in_calendar(time, calendar, len(values))
    has_absent_dates = positions[-1] >= len(values)
    date_options = {"time": time, "calendar": calendar} if has_absent_dates else {}
    slope, fitted = _fit_windows(values, win, min_periods, date_options)
    span = _get_line_span(win, int(positions[-1]) + 1)
    if isinstance(at, str) and not at[:1].isdigit():
        # Windows that mostly overlap, and lines that are close together, are hard to tell apart.
        overlap_distance = 0 if isinstance(win, Expanding) else span * 3 // 4
        min_distance = max(overlap_distance, len(values) // (3 * max_count))
        tolerance = _estimate_rounding_error(y, values) / span
        window_ends = _select_turns(at, slope, max_count, min_distance, tolerance)
    else:
        window_ends = {"chosen": _resolve_window_ends(at, slope, time_axis)}

    upper, lower = _canvas.get_vertical_pair(ax)
    x = time_axis.values
    _draw_curve(upper, x, values, "series")
    _draw_curve(lower, x, slope, "slope")
    # The slope starts later than the series, and a caller's axes may not share their limits.
    lower.update_datalim([(limit, 0) for limit in upper.dataLim.intervalx])
    lower.axhline(0, color="0.75", linewidth=0.8, zorder=1)
    data_limits = upper.dataLim.frozen()
    for kind, ends in window_ends.items():
        for end in ends:
            indices = np.array([np.searchsorted(positions, positions[end] - span + 1), end])
            line_values = fitted[end] + slope[end] * (positions[indices] - positions[end])
            _draw_tangent(upper, x[indices], line_values, data_limits, kind)
        _draw_end_markers(upper, lower, x[ends], fitted[ends], slope[ends], kind)
    lower.autoscale_view()

    if any(window_ends.values()):
        upper.legend(loc=_choose_legend_corner(values), fontsize="small", handletextpad=0.2)
    if (y_label := y_name if label is None else label) is not None:
        _canvas.set_ylabel(upper, y_label)
    _canvas.set_ylabel(lower, "slope per step")
    if time is None:
        lower.set_xlabel("position")
    elif time_axis.has_dates:
        _canvas.set_date_ticks(upper, time_axis.timezone)
        _canvas.set_date_ticks(lower, time_axis.timezone)
    return upper, lower


def _fit_windows(
    values: Array, win: Window, min_periods: SupportsIndex | None, date_options: dict[str, Any]
) -> tuple[Array, Array]:
    """Return the slope and the last fitted value of the window that ends at each index."""
    # For one series, the array engine finishes before a fused engine has compiled.
    fit = regress(
        values,
        win,
        stats=("slope", "fitted"),
        min_periods=min_periods,
        pad=True,
        engine="array",
        **date_options,
    )
    if not np.isfinite(fit.slope).any():
        raise ValueError(
            f"win={win!r} with min_periods={min_periods!r} fits no line to y, which has "
            f"{np.isfinite(values).sum()} observations in {len(values)} positions; "
            "use a shorter window or a lower min_periods"
        )
    return fit.slope, fit.fitted


def _get_line_span(win: Window, length: int) -> int:
    """Return the maximum number of positions that a line covers, in a series of `length`.

    Positions beyond a decay's trend memory have little effect on its line.
    """
    if isinstance(win, Decay):
        return min(round(Decay(lam=win.lam).trend_memory), win.win or length, length)
    if isinstance(win, Expanding):
        return length
    return min(len(win) if isinstance(win, Weights) else validate_integer("win", win), length)


def _estimate_rounding_error(y: object, values: Array) -> float:
    """Return a bound on the error in a line's rise that rounding to the dtype of `y` causes."""
    array_info = get_array_info(unwrap_array(y))
    epsilon = float(array_info.xp.finfo(array_info.dtype).eps)
    return 16 * epsilon * float(np.nanmedian(abs(values)))


def _select_turns(
    at: str, slope: Array, max_count: int, min_distance: int, tolerance: float
) -> dict[str, list[int]]:
    """Return the turning points that `at` names, by kind, or else the latest window with a fit."""
    if at != "turns" and at not in FINDERS:
        raise ValueError(
            f"at={at!r} is unknown; use 'turns', 'reversals', 'inflections', positions or dates"
        )
    kinds = [kind for kind in FINDERS if at in (kind, "turns")]
    turning_points = select_turning_points(slope, kinds, max_count, min_distance, tolerance)
    return turning_points or {"latest": [int(np.flatnonzero(np.isfinite(slope))[-1])]}


def _resolve_window_ends(at: object, slope: Array, time_axis: TimeAxis) -> list[int]:
    """Return the indices that `at` names, or raise if one of those windows has no fit."""
    ends, fitted_ends = resolve_indices(at, time_axis), np.flatnonzero(np.isfinite(slope))
    for end in ends:
        if not np.isfinite(slope[end]):
            nearest = fitted_ends[abs(fitted_ends - end).argmin()]
            raise ValueError(
                f"at names position {end}, whose window has too few observations; use the "
                f"nearest with a fit, {nearest}, or a lower min_periods"
            )
    return ends


def _draw_curve(axes: Axes, x: Array, values: Array, gid: str) -> None:
    """Draw a line that breaks at missing values. An isolated value gets a marker, to be visible."""
    is_present = np.pad(np.isfinite(values), 1)
    is_isolated = is_present[1:-1] & ~is_present[:-2] & ~is_present[2:]
    markers: dict[str, Any] = {}
    if is_isolated.any():
        markers = {"marker": ".", "markersize": 3, "markevery": is_isolated}
    axes.plot(x, values, color=_CURVE_COLOR, linewidth=1, gid=gid, **markers)


def _draw_tangent(axes: Axes, x: Array, values: Array, data_limits: Bbox, kind: str) -> None:
    """Draw one window's line, with a translucent extension if it is too short to see well.

    Only its two ends are plotted, since a line through every date would bend at each weekend.
    """
    from matplotlib.lines import Line2D

    color = _LINE_STYLES[kind].color
    (line,) = axes.plot(x, values, color=color, linewidth=2, zorder=3, gid="fit")
    start, end = np.asarray(line.get_xydata())
    width, height = abs(end - start)
    relative_size = max(
        width / (_MIN_RELATIVE_WIDTH * data_limits.width),
        height / (_MIN_RELATIVE_HEIGHT * data_limits.height or 1),
    )
    if 0 < relative_size < 1:
        extension = (end - start) * (1 / relative_size - 1) / 2
        xs, ys = np.transpose([start - extension, end + extension])
        # Unlike `plot`, `add_artist` does not change the data limits.
        axes.add_artist(Line2D(xs, ys, color=color, linewidth=1, alpha=0.6, gid="continuation"))


def _draw_end_markers(
    upper: Axes, lower: Axes, x: Array, fitted: Array, slope: Array, kind: str
) -> None:
    """Mark the end of each window in both axes, and connect the markers with a vertical line."""
    legend_label, color = _LINE_STYLES[kind]
    style: dict[str, Any] = {"color": color, "markersize": 4, "zorder": 4, "gid": kind}
    upper.plot(x, fitted, "o", label=legend_label, **style)
    lower.plot(x, slope, "o", **style)
    for end_x in x:
        for axes in upper, lower:
            axes.axvline(end_x, color="0.92", linewidth=0.8, zorder=0)


def _choose_legend_corner(values: Array) -> Literal["upper left", "upper right"]:
    """Return the upper corner with more space. Matplotlib's search is slow on a long series."""
    thirds = np.array_split(values, 3)
    left_max, _, right_max = (np.fmax.reduce(third, initial=-np.inf) for third in thirds)
    return "upper left" if left_max <= right_max else "upper right"
