"""The reference for windows in time: a separate search and an exact fit for each window."""

from bisect import bisect_right
from fractions import Fraction
from math import isnan, nan
from typing import NamedTuple

import numpy as np

import gpureg
from tests.support import exact_fits
from tests.support.exact import ERROR_BOUNDS, cache_by_value, to_common_denominator


class NumericWindow(NamedTuple):
    """A window in the unit of numeric times. A length of None is absent."""

    duration: float | None
    halflife: float | None = None

    def to_argument(self):
        """Return the argument `win`."""
        duration, halflife = (length and gpureg.Duration(length) for length in self)
        return gpureg.Decay(halflife=halflife, win=duration) if halflife else duration


def list_rows(times, duration, last_row):
    """Return the rows of the window that ends at `last_row`. `times` is a list."""
    first_row = 0 if duration is None else bisect_right(times, times[last_row] - duration)
    return range(min(first_row, last_row), last_row + 1)


def create_exact_window(y, xs, times, window, row, degree, intercept, min_periods):
    """Return the `ExactWindow` that ends at `row`, or None if it has no result."""
    rows = list_rows(times, window.duration, row)
    y, *xs = (exact_fits.to_fractions(values[rows.start : rows.stop]) for values in (y, *xs))
    times = [Fraction(times[index]) for index in rows]
    is_complete = [None not in values for values in zip(y, *xs, strict=True)]
    if sum(is_complete) < max(min_periods or 0, (len(xs) or degree) + intercept):
        return None
    if window.duration is None and not is_complete[-1]:
        return None
    origin, halflife = times[is_complete.index(True)], Fraction(window.halflife or 1)
    xs = xs or [[(time - origin) ** power for time in times] for power in range(1, degree + 1)]
    weights = [
        Fraction(0.5 ** ((times[-1] - time) / halflife)) if window.halflife else 1 for time in times
    ]
    table = np.array([y, weights, *[[1] * len(y)] * intercept, *xs], object).T
    complete = table[is_complete]
    return exact_fits.ExactWindow(complete[:, 0], complete[:, 1], complete[:, 2:], list(table[-1]))


@cache_by_value
def _compute_exact_fits(y, xs, times, window, rows, degree, intercept, min_periods):
    times = times.tolist()
    windows = (
        create_exact_window(y, xs, times, window, row, degree, intercept, min_periods)
        for row in rows
    )
    return [
        (exact_fits.compute_statistics(*exact, intercept, is_timed=True), exact.last_row)
        if exact
        else ({}, None)
        for exact in windows
    ]


def assert_fits(
    fit, y, times, window, rows, xs=(), *, fit_intercept=True, degree=1, min_periods=None
):
    """Check `fit`, which maps statistics to one series' results at `rows`. Return the fit count."""
    intercept = int(fit_intercept)
    exact = _compute_exact_fits(y, xs, times, window, rows, degree, intercept, min_periods)
    return exact_fits.assert_matches_exact_fits(fit, exact, intercept, bool(window.halflife))


def compute_linear_statistic(stat, y, times):
    """Return the exact `stat` of some observations, or None, and the scale of its error bound."""
    if not len(y):
        return None, 0
    (y, y_denominator), (t, t_denominator) = map(
        to_common_denominator, (y.tolist(), times.tolist())
    )
    count, y_range, span = len(y), Fraction(max(y) - min(y), y_denominator), t[-1] - t[0]
    if stat == "mean":
        return Fraction(sum(y), count * y_denominator), y_range
    if not span:
        return None, 0
    slope = Fraction(y[-1] - y[0], span)
    if stat == "slope":
        sum_ty, sum_tt = (sum(a * b for a, b in zip(t, other, strict=True)) for other in (y, t))
        slope = Fraction(count * sum_ty - sum(t) * sum(y), count * sum_tt - sum(t) ** 2)
    return slope * t_denominator / y_denominator, y_range * t_denominator / span


def compute_max_error(stat, result, y, times, duration, rows, min_periods=None):
    """Return the largest error of `result`, at `rows`, as a fraction of the documented bound."""
    max_error, time_list = 0, times.tolist()
    for row, actual in zip(rows, result, strict=True):
        indices = np.array(list_rows(time_list, duration, row))
        indices = indices[np.isfinite(y[indices])]
        expected, scale = compute_linear_statistic(stat, y[indices], times[indices])
        if len(indices) < (min_periods or 0):
            expected = None
        assert isnan(actual) == (expected is None), f"row {row} has {actual}, not {expected or nan}"
        if expected is not None:
            rounding = Fraction(float(np.spacing(abs(actual)))) / 2
            if (excess := abs(Fraction(float(actual)) - expected) - rounding) > 0:
                assert scale, f"row {row}, of a constant window, has {actual}"
                max_error = max(max_error, excess / scale / ERROR_BOUNDS[result.dtype])
    return float(max_error)
