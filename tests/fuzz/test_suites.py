"""A short run of the suites for `ols`, `returns` and long tables, and related edge cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpureg
from gpureg._containers.long_format import calendar
from gpureg._ols import covariance, estimates
from tests.fuzz import cross_sections, long_tables, ols, regressors, returns
from tests.support.subprocesses import requires_linux
from tests.support.tensors import import_library


@requires_linux
@pytest.mark.parametrize(("suite", "case_count"), [(ols, 20), (returns, 40), (long_tables, 8)])
def test_suite_passes(suite, case_count):
    for seed in range(case_count):
        suite.check_case(seed, ["array"])


@requires_linux
def test_regressor_suite_passes():
    counts = [regressors.check_case(seed, ["cpu"]) for seed in range(8)]
    assert any(count["cpu", "windows checked"] for count in counts)


@requires_linux
def test_cross_section_suite_passes():
    for seed in range(15):
        cross_sections.check_case(seed, ["array", "cpu"])


def test_ols_suite_detects_a_wrong_robust_error(monkeypatch):
    def compute_wrong_covariance(*arguments, **options):
        return covariance.compute_robust_covariance(*arguments, **options) * (1 + 1e-6)

    monkeypatch.setattr(estimates, "compute_robust_covariance", compute_wrong_covariance)
    with pytest.raises(AssertionError, match="stderr"):
        [ols.check_case(seed, ["array"]) for seed in range(20)]


def test_long_table_suite_detects_a_wrong_calendar(monkeypatch):
    monkeypatch.setattr(calendar, "MIN_LISTED_PERCENT", 0)
    with pytest.raises(AssertionError):
        [long_tables.check_case(seed, ["array"]) for seed in range(30)]


@pytest.mark.parametrize("log", [False, True])
def test_returns_of_integers_beyond_float64(log):
    prices, expected = np.array([[2**60, 2**60 + 1, 2**60 - 2]]), [[np.nan, 2**-60, -3 * 2**-60]]
    assert_allclose(gpureg.returns(prices, log=log), expected, 1e-15)
    torch = import_library("torch")
    traced = torch.func.vmap(lambda row: gpureg.returns(row, log=log))(torch.tensor(prices))
    assert_allclose(traced, expected, 1e-15)


@pytest.mark.parametrize("engine_name", ["array", "cpu"])
def test_ols_counts_the_observations_of_a_minimal_series_with_a_missing_value(engine_name):
    fit = gpureg.ols([[1, np.nan], [np.nan, np.nan], [1, 2]], [0, 1], engine=engine_name)
    assert fit.nobs.tolist() == [1, 0, 2]
    assert fit.reason[:2].tolist() == ["too few observations"] * 2
