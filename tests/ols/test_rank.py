"""`ols` gives every estimable quantity, whatever the rank, and a `reason` for the others."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.stats.diagnostic import het_breuschpagan

import gpureg
from tests.support.ols_fits import STATSMODELS_NAMES, EngineFit, fit_by_qr, fit_statsmodels
from tests.support.series import make_random_walk

RANK_DEFICIENT = "the regressors are constant or collinear"


def test_empty_dummy_loses_only_its_own_coefficient():
    fit = gpureg.ols([1.0, 2, 3, 5], {"x": [0, 1, 2, 3.0], "d": [0, 0, 0, 0.0]})
    assert_allclose(fit.resid, [0.2, -0.1, -0.4, 0.3])
    assert_allclose([fit.intercept, *fit.slope.values()], [0.8, 1.3, np.nan])
    assert fit.reason == RANK_DEFICIENT


@pytest.mark.parametrize("cov", ["classic", "HC1", "HC3", "HAC"])
@pytest.mark.parametrize("intercept", [True, False])
def test_rank_deficient_fit_equals_the_fit_without_the_dependent_column(
    non_cuda_engine, cov, intercept
):
    rng = np.random.default_rng(0)
    (noise, a, b), weights = rng.normal(size=(3, 40)), rng.uniform(1, 3, 40)
    y, dummy = 1 + a + noise, (b > 0).astype(float)
    # Each series has its own regressors, the index of a dependent one, and its NaN coefficients.
    cases = [
        ((0 * a, a, b), 0, [1]),
        ((a, b, 0.3 * b), 2, [2, 3]),
        ((a, b, a - 1e6 * b), 2, [1, 2, 3]),
    ]
    if intercept:
        cases += [((0 * a + 0.1, a, b), 0, [0, 1]), ((dummy, 1 - dummy, a), 1, [0, 1, 2])]
    xs = tuple(np.swapaxes([case[0] for case in cases], 0, 1))
    options = {"cov": cov, "lags": 2 if cov == "HAC" else None, "fit_intercept": intercept}
    fit = EngineFit(non_cuda_engine, np.tile(y, (len(cases), 1)), xs, weights=weights, **options)
    assert_array_equal(fit.reason, RANK_DEFICIENT)
    for row, (columns, dependent_index, undefined_indices) in enumerate(cases):
        kept_indices = [index for index in range(1 - intercept, 4) if index != 1 + dependent_index]
        design = np.column_stack([np.ones(40), *columns])[:, kept_indices]
        expected = fit_statsmodels(y, design, weights, cov, lags=2)
        intervals = np.full((4, 2), np.nan)
        intervals[kept_indices], intervals[undefined_indices] = expected.conf_int(), np.nan
        assert_allclose(fit.conf_int()[row], intervals[1 - intercept :], rtol=1e-8)
        assert_array_equal(np.isnan(fit.slope[row]), np.isnan(intervals[1:, 0]))
        for name, expected_name in (
            STATSMODELS_NAMES | {"f": "fvalue", "f_pvalue": "f_pvalue"}
        ).items():
            assert_allclose(getattr(fit, name)[row], getattr(expected, expected_name), rtol=1e-8)
        assert_allclose(fit.resid[row], expected.resid, atol=1e-9)
        assert_allclose(fit.fitted[row], expected.fittedvalues, atol=1e-9)
        test = het_breuschpagan(expected.wresid, sm.add_constant(design))
        assert_allclose([value[row] for value in fit.breusch_pagan()], test, rtol=1e-7)


def test_fit_is_nan_at_points_that_the_observations_do_not_determine(engine):
    y, x = np.random.default_rng(0).normal(size=(2, 12))
    dummy, weights = np.r_[np.zeros(10), 1, 1], np.r_[np.ones(11), 0]
    y[9:11] = np.nan
    fit = EngineFit(engine, y, (x, dummy), weights=weights)
    expected = np.where(dummy, np.nan, np.polyval(np.polyfit(x[:9], y[:9], 1), x))
    assert_allclose(fit.fitted, expected)
    assert_allclose(fit.resid, y - expected)
    prediction = fit.predict(fit.to_library((x, dummy)))
    assert_allclose(prediction.fitted, expected)
    assert_array_equal(np.isnan(prediction.pi_low), dummy)


def test_groups_that_lack_industries():
    rng = np.random.default_rng(0)
    dates, (y, size) = np.repeat([1, 2, 3], [30, 30, 6]), rng.normal(size=(2, 66))
    industries = np.r_[np.arange(30) % 8, np.arange(30) % 7, np.arange(6) % 2]
    x = pd.get_dummies(industries, prefix="industry", dtype=float).assign(size=size)
    fit = gpureg.ols(pd.Series(y), dict(x.items()), by=pd.Series(dates))
    for date in 1, 2, 3:
        rows = dates == date
        coefficients = np.linalg.lstsq(x[rows], y[rows])[0]
        assert_allclose(fit.slope["size"][date], coefficients[-1])
        assert_allclose(fit.resid[rows], y[rows] - x[rows] @ coefficients)
    assert f"{fit.r2[2]:.4f}" in str(fit.summary())


@pytest.mark.parametrize("engine_name", ["array", "cpu"])
def test_estimable_slope_needs_only_as_many_observations_as_the_rank(engine_name):
    y = np.array([[1, 4, np.nan, np.nan], [1, np.nan, 4, np.nan], [np.nan, 4, np.nan, np.nan]])
    fit = gpureg.ols(y, {"x": [1, 3, 5, 7.0], "dummy": [0, 0, 1, 0.0]}, engine=engine_name)
    assert_allclose(fit.slope["x"], [1.5, np.nan, np.nan])
    assert_allclose(fit.intercept, [-0.5, np.nan, np.nan])
    assert_allclose(fit.fitted[0], [1, 4, np.nan, 10])
    assert np.isnan([fit.slope["dummy"], fit.stderr["x"], fit.pvalue["x"], fit.f]).all()
    assert np.isnan(fit.resid[1:]).all()
    assert "collinear" in fit.reason[0]
    assert list(fit.reason[1:]) == ["too few observations"] * 2


def test_series_without_a_fit_has_a_reason(engine):
    y, a, b = np.random.default_rng(0).normal(size=(3, 8, 40))
    a[1], b[2], b[3] = 0.1, 0.1 * a[2] + 1e6, a[3]
    y[4], y[5, 2:], y[6, 3:], y[7, 0] = np.nan, np.nan, np.nan, 1e200
    for cov in "classic", "HC3":
        fit = EngineFit(engine, y, (a, b), cov=cov)
        assert [reason.split(" ")[-1] for reason in fit.reason] == [
            *["", "collinear", "collinear", "collinear"],
            *["observations", "observations", "errors", "square"],
        ]
        assert_array_equal(fit.nobs, [40, 40, 40, 40, 0, 2, 3, 40])
        for result in fit.slope, fit.intercept, fit.fitted, fit.resid, fit.r2, fit.corr:
            assert np.isnan(result[4:6]).all()
            assert np.isfinite(result[0]).all()
        for result in fit.stderr, fit.conf_int():
            assert np.isnan(result[2:, -2:]).all()
            assert np.isfinite(result[0]).all()
        for result in fit.f_pvalue, fit.durbin_watson, *fit.breusch_pagan():
            assert np.isnan(result[4:]).all()
            assert np.isfinite(result[:4]).all()


def test_float32_sums_are_collinear_too():
    y, a, b = make_random_walk((3, 50), dtype="f4")
    fit = gpureg.ols(y, (a, b, a + b))
    assert (fit.reason, fit.r2.dtype) == ("the regressors are constant or collinear", "f4")


def test_one_day_dummy_leaves_hc3_undefined():
    fit = fit_by_qr(make_random_walk(20), np.arange(20) == 3, cov="HC3")
    assert np.isnan(fit.stderr)
    assert fit.reason == "an observation has a leverage of 1"
