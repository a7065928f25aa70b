"""References for the robust fits: SciPy, a linear program and exhaustive search."""

from itertools import combinations
from math import ceil

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.stats import theilslopes

ROBUST_METHODS = ["theil-sen", "lad", "lts"]


def compute_min_absolute_residuals(x, y):
    """Return the optimum of LAD's dual program, which has a variable in [-1, 1] for each point."""
    return -linprog(-y, A_eq=[np.ones(len(x)), x], b_eq=[0, 0], bounds=(-1, 1)).fun


def compute_min_residual_ss(x, y, subsets):
    """Return the least residual sum of squares among `subsets`, which are rows of indices."""
    x, y = (v[subsets] - v[subsets].mean(axis=1, keepdims=True) for v in (x, y))
    slopes = (x * y).sum(1) / np.where(np.ptp(x, axis=1) > 0, (x * x).sum(1), np.inf)
    return ((y - slopes[:, None] * x) ** 2).sum(1).min()


def assert_optimal(method, x, y, slope, intercept, keep=0.75):
    """Assert that `slope` and `intercept` are a solution of `method` for the points `x`, `y`."""
    residuals = y - intercept - slope * x
    if method == "theil-sen":
        expected = theilslopes(y, x, method="joint") if np.ptp(y) else (0, y[0])
        assert slope == expected[0]
        assert_allclose(intercept, expected[1], atol=1e-10)
    elif method == "lad":
        assert_allclose(abs(residuals).sum(), compute_min_absolute_residuals(x, y), atol=1e-9)
    else:
        kept_count = max(2, ceil(round(keep * len(x), 9)))
        subsets = np.array(list(combinations(range(len(x)), kept_count)))
        trimmed_ss = np.sort(residuals**2)[:kept_count].sum()
        assert_allclose(trimmed_ss, compute_min_residual_ss(x, y, subsets), atol=1e-10)
