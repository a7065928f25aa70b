"""The errors of robust slopes, from every pair or every subset of a window's points.

In each function, `y` holds complete windows as (windows, positions) in long double, and `slopes`
holds the slope on time to check for each. An error is in the units of `y`.
"""

from collections.abc import Callable
from itertools import combinations
from math import ceil
from typing import NamedTuple

import numpy as np

from gpureg._lib.typing import Array

LTS_KEEP_FRACTION = 0.75
TIE_TOLERANCE = 1e-15  # For sums of squares, relative to the square of the window's range.


def _compute_pairwise_slopes(y: Array) -> Array:
    earlier, later = np.triu_indices(y.shape[1], 1)
    return np.asarray((y[:, later] - y[:, earlier]) / (later - earlier))


def compute_theil_sen_errors(y: Array, slopes: Array) -> Array:
    """Return the error of each slope, times the window length."""
    expected: Array = np.median(_compute_pairwise_slopes(y), axis=1)
    return abs(slopes - expected) * int(y.shape[1])


def compute_lad_errors(y: Array, slopes: Array) -> Array:
    """Return the excess of each slope's sum of absolute residuals over the minimum.

    Some line through two of the points attains that minimum.
    """

    def compute_objective(candidates: Array) -> Array:
        residuals = y - candidates[:, None] * np.arange(y.shape[1])
        return np.asarray(abs(residuals - np.median(residuals, axis=1, keepdims=True)).sum(axis=1))

    minimum: Array = np.min(list(map(compute_objective, _compute_pairwise_slopes(y).T)), axis=0)
    return abs(compute_objective(slopes) - minimum)


def compute_lts_errors(y: Array, slopes: Array) -> Array:
    """Return each slope's distance to the nearest optimal subset's, times the window length."""
    win = y.shape[1]
    subsets = np.array(list(combinations(range(win), ceil(LTS_KEEP_FRACTION * win))))
    centered_time = subsets - subsets.mean(axis=1, keepdims=True, dtype=np.longdouble)
    sxx = np.vecdot(centered_time, centered_time)

    def compute_error(window: Array, slope: float) -> float:
        values = window[subsets]
        subset_slopes = np.vecdot(values, centered_time) / sxx
        centered_values = values - values.mean(axis=1, keepdims=True)
        residuals = centered_values - subset_slopes[:, None] * centered_time
        residual_ss = np.vecdot(residuals, residuals)
        is_optimal = residual_ss <= residual_ss.min() + TIE_TOLERANCE * np.ptp(window) ** 2
        return float(abs(subset_slopes[is_optimal] - slope).min(initial=np.inf) * win)

    return np.array(list(map(compute_error, y, slopes)))


class RobustCheck(NamedTuple):
    """A method's error function, and the maximum number of windows to apply it to."""

    compute_errors: Callable[[Array, Array], Array]
    max_window_count: int


CHECKS_BY_METHOD = {
    "theil-sen": RobustCheck(compute_theil_sen_errors, 2000),
    "lad": RobustCheck(compute_lad_errors, 2000),
    "lts": RobustCheck(compute_lts_errors, 100),
}
