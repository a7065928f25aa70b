"""The parts of the docstrings that the moving functions share."""

from collections.abc import Callable
from inspect import cleandoc

SECTIONS = {
    "y": """\
y : array_like or table
    One series or many, of any real dtype: an array of NumPy, CuPy, torch, JAX or Dask, a list, or
    a table of pandas, polars or xarray. NaN, ±inf, null and masked values are missing, and keep
    their position in time.""",
    "win": """\
win : int, str, timedelta, Duration, Weights, Decay or Expanding
    The window. An int is its number of positions, which must be enough to determine the result. A
    duration such as "30min" holds the rows in `(t - win, t]`, and gives a result for each row.""",
    "x": """\
x : array_like, table, tuple or dict, optional
    The regressor, instead of time: one series that all of `y` share, or an array that broadcasts
    to `y`. If it holds datetimes, slopes are per day. A tuple or dict of regressors is a multiple
    regression. Labelled data is aligned by label. A DataFrame with the columns of `y` is paired
    with them, and one with none of them is a set of factors.""",
    "paired_x": """\
x : array_like, table, tuple or dict
    The other series, in any form that `slope` takes. A window uses the positions at which both are
    present. A tuple or dict gives one result for each of its series. Datetimes count in days.""",
    "weights": """\
weights : array_like, table or name, optional
    A weight for each observation, shaped like a regressor: its inverse variance, up to a factor.
    It multiplies the window's own weights. A weight of 0 or NaN makes the observation missing.""",
    "method": """\
method : {"ols", "lad", "lts", "theil-sen"}, default "ols"
    "ols" is least squares. "lad" (least absolute deviations), "lts" (least trimmed squares) and
    "theil-sen" resist outliers. They take an int `win` and at most one regressor.
keep : float, optional
    For "lts", the fraction of the observations to fit, rounded up: 0.5 to 1, by default 0.75.
fit_intercept : bool, default True
    If false, the fit passes through the origin.""",
    "ridge": """\
ridge : float, optional
    Adds `ridge × Σ slope²` to the weighted sum of squared residuals. The intercept is not
    penalized. With a positive `ridge` there are no standard errors, tests or intervals.""",
    "axis": """\
axis : int or str, optional
    The time axis. The default is the axis whose labels are dates, or else the last axis of an
    array and the rows of a DataFrame.""",
    "window_options": """\
min_periods : int, optional
    A window with fewer observations gives NaN. The default is the window's length; for a `Decay`
    without `win`, its mean memory; and for `Expanding` or a window in time, the fewest that
    determine the result.
pad : bool, default False
    If true, there is one result for each position, at its window's end. Otherwise there is one for
    each of the `n - win + 1` full windows. Labelled data, `by` and `calendar` always pad.""",
    "labels": """\
by : column, name or list of those, optional
    For a long table, the series of each row. Rows may be in any order. A date that a series lacks
    is a missing value in it, if at least 5% of the series listed on that date have a row.
time : column, name or False, optional
    The date of each row, unless the index holds the dates. False declares that the rows of each
    series are in order and consecutive. For a window in time, the times may repeat, and without
    `by` they may be an array that broadcasts to `y`.
calendar : array_like of dates, optional
    The dates that are positions in time, for a long or a wide table. A date that no row has is a
    missing value, and a row on any other date is an error. Periods are their own calendar.""",
    "out": """\
out : array, optional
    An array of the result's shape and dtype to write the result to. It may overlap an input.""",
    "engine": """\
engine : {"cpu", "cuda", "array"}, optional
    The engine. "array" runs on every array library. The default is the fastest for `y`.""",
    "container": """\
It has the library, device and labels of the input. Its dtype is float32 for floats of up to 32
    bits, and otherwise float64.""",
    "errors": """\
TypeError
    If an argument has an unsupported type or dtype.
ValueError
    If an argument is out of range, or does not match the shape or the labels of the input.""",
    "engine_error": """\
EngineUnavailableError
    If `engine` cannot run on this machine.""",
}


def fill_docstring[Function: Callable[..., object]](function: Function) -> Function:
    """Replace each `%(key)s` in the docstring of `function` with `SECTIONS[key]`."""
    if function.__doc__:  # `python -OO` removes docstrings.
        function.__doc__ = cleandoc(function.__doc__) % SECTIONS
    return function
