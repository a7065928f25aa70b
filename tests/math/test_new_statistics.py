"""A new statistic is a formula and a row of the table, and needs no new kernel."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from gpureg._math.statistics import STATISTICS, Statistic
from gpureg._math.sums import Y
from tests.support.series import make_random_walk


def compute_mean_cube(fit):
    """Return the mean of y³, from the sums of powers of y less its reference value."""
    (reference,) = fit.references["y"]
    lower_terms = 3 * fit.compute_mean(Y * 2) + reference * (3 * fit.compute_mean(Y) + reference)
    return fit.compute_mean(Y * 3) + reference * lower_terms


@pytest.mark.parametrize(("win", "missing_fraction"), [(12, 0), (70, 0.1)])
def test_statistic_that_needs_a_new_sum(engine, monkeypatch, win, missing_fraction):
    monkeypatch.setitem(STATISTICS, "mean_cube", Statistic(compute_mean_cube))
    y = make_random_walk((3, 150), missing_fraction=missing_fraction)
    fit = engine("regress", y, win, stats="mean_cube", min_periods=3 if missing_fraction else win)
    expected = np.nanmean(sliding_window_view(y**3, win, 1), -1)
    assert_allclose(fit.mean_cube, expected, rtol=1e-11, atol=1e-9)
