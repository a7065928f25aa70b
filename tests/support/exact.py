"""The reference for linear statistics: exact arithmetic, and the documented error bounds."""

import pickle
from fractions import Fraction
from functools import lru_cache, wraps
from itertools import accumulate
from math import isnan, lcm

import numpy as np

# The documented bounds, as fractions of the window's range.
ERROR_BOUNDS = {np.dtype("f8"): Fraction(1, 10**13), np.dtype("f4"): Fraction(1, 10**5)}


def cache_by_value(function):
    """Cache `function` by its pickled arguments, for all engines. Do not mutate its results."""
    cached = lru_cache(512)(lambda arguments: function(*pickle.loads(arguments)))
    return wraps(function)(lambda *arguments: cached(pickle.dumps(arguments)))


def to_common_denominator(values):
    """Return the numerators of `values` and one denominator, so that sums need no reduction."""
    ratios = [value.as_integer_ratio() for value in values]
    common = lcm(*{denominator for _, denominator in ratios})
    return [numerator * (common // denominator) for numerator, denominator in ratios], common


@cache_by_value
def compute_exact_windows(stat, series, win, min_periods, pad):
    """Return, for each window, None or its statistic and the scale of its error bound.

    Each of the two is a pair of a numerator and a denominator.
    """
    is_present = np.isfinite(series)
    times, values = np.flatnonzero(is_present).tolist(), series[is_present]
    y, y_denominator = to_common_denominator(values.tolist())
    terms = times, y, [t * t for t in times], [t * v for t, v in zip(times, y, strict=True)]
    prefix_sums = [[0, *accumulate(term)] for term in terms]  # Integers subtract exactly.
    ends = np.arange(0 if pad else win - 1, len(series))
    starts, stops = (np.searchsorted(times, edges).tolist() for edges in (ends - win + 1, ends + 1))
    min_count = max(win if min_periods is None else min_periods, 1 if stat == "mean" else 2)

    def compute_window(start, stop):
        if (count := stop - start) < min_count:
            return None
        sum_t, sum_y, sum_tt, sum_ty = (sums[stop] - sums[start] for sums in prefix_sums)
        duration = times[stop - 1] - times[start]
        numerator, denominator = {
            "mean": (sum_y, count),
            "slope": (count * sum_ty - sum_t * sum_y, count * sum_tt - sum_t * sum_t),
            "rise_over_run": (y[stop - 1] - y[start], duration),
        }[stat]
        window = values[start:stop]
        y_range = y[start + window.argmax()] - y[start + window.argmin()]
        # Except for a mean, the bound applies to the rise across the observations.
        scale = y_range, y_denominator * (1 if stat == "mean" else duration + 1)
        return (numerator, denominator * y_denominator), scale

    return list(map(compute_window, starts, stops))


def compute_max_error(stat, series, result, win, min_periods=None, pad=False, indices=None):
    """Return the largest error in one series' `result`, as a fraction of the documented bound."""
    windows = compute_exact_windows(stat, np.array(series), win, min_periods, pad)
    windows = windows if indices is None else [windows[index] for index in indices]
    with np.errstate(invalid="ignore"):
        spacings = np.spacing(abs(result)).tolist()
    bound_numerator, bound_denominator = ERROR_BOUNDS[result.dtype].as_integer_ratio()
    max_error = 0
    for index, (actual, spacing, window) in enumerate(
        zip(result.tolist(), spacings, windows, strict=True)
    ):
        assert isnan(actual) == (window is None), f"result {index} is {actual}"
        if window is not None:
            (numerator, denominator), (scale_numerator, scale_denominator) = window
            (value, ulp), common = to_common_denominator([actual, spacing])
            # The error beyond half a spacing is `excess / (2 * denominator * common)`.
            excess = 2 * abs(value * denominator - numerator * common) - ulp * denominator
            if excess > 0:
                assert scale_numerator, f"result {index} of a constant window is {actual}"
                divisor = 2 * denominator * common * scale_numerator * bound_numerator
                max_error = max(max_error, excess * scale_denominator * bound_denominator / divisor)
    return max_error


def assert_exact(stat, y, result, win, *, axis=-1, min_periods=None, pad=False, indices=None):
    """Check the shape, dtype, NaNs and accuracy of `result`, for all windows or for `indices`."""
    shape = list(y.shape)
    shape[axis] = shape[axis] - (0 if pad else win - 1) if indices is None else len(indices)
    assert result.shape == tuple(shape)
    assert result.dtype == ("f4" if y.dtype.kind == "f" and y.itemsize <= 4 else "f8")
    y, result = np.moveaxis(y, axis, -1), np.moveaxis(result, axis, -1)
    for index in np.ndindex(y.shape[:-1]):
        error = compute_max_error(stat, y[index], result[index], win, min_periods, pad, indices)
        assert error <= 1, index
