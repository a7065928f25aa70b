"""p-values and intervals from tables, against mpmath and SciPy."""

import numpy as np
import pytest
from mpmath import mp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import t as student

import gpureg
from gpureg._inference import tail_tables
from tests.support.series import make_random_walk


def compute_exact_pvalue(t, dof):
    with mp.workdps(60):
        x = dof / (dof + mp.mpf(t) ** 2)
        if t < 5:  # The series in x would be slow.
            return float(1 - mp.betainc(0.5, dof / 2, 0, 1 - x, regularized=True))
        return float(mp.betainc(dof / 2, 0.5, 0, x, regularized=True))


def compute_table_pvalues(t, dof):
    with np.errstate(all="ignore"):
        return tail_tables.compute_pvalues(
            np, tail_tables.get_single_table(float(dof)), np.asarray(t), float(dof), None
        )


@pytest.mark.parametrize("dof", [1, 2, 3, 7, 18, 61, 250, 1000, 4095, 50_000])
def test_every_tail_down_to_1e_300(dof):
    log_ratio = np.r_[np.geomspace(1e-24, 1e-3, 8), np.geomspace(2e-3, 691, 40)] / dof
    t = np.sqrt(dof) * np.exp(log_ratio) * np.sqrt(-np.expm1(-2 * log_ratio))
    expected = [compute_exact_pvalue(value, dof) for value in t]
    assert expected[-1] < 1e-300
    assert_allclose(compute_table_pvalues([t, -t], dof), [expected, expected], rtol=1e-12)


@pytest.mark.parametrize("dof", [1, 2, 18, 4095, 10**9])
def test_extreme_tstats_give_exact_pvalues(dof):
    extremes = [0, -0.0, 1e-300, np.inf, -np.inf, np.nan]
    assert_array_equal(compute_table_pvalues(extremes, dof), [1, 1, 1, 0, 0, np.nan])
    p = compute_table_pvalues(
        np.r_[np.geomspace(1e-20, 1e308, 5000), np.nextafter(39, [0, 40])], dof
    )
    assert ((p <= 1) & ~np.signbit(p)).all()
    assert (np.diff(p[:5000]) <= 0).all()


@pytest.mark.parametrize(
    ("win", "min_periods", "length"),
    [(20, None, 90), (3, None, 90), (18, 2, 90), (gpureg.Expanding(), None, 90)],
)
def test_tables_on_all_array_libraries(array_library, win, min_periods, length):
    y = make_random_walk((length, 3), missing_fraction=0.02)
    stats = ("slope", "stderr", "tstat", "nobs", "pvalue", "ci_low", "ci_high")
    fit = array_library("regress", y, win, min_periods=min_periods, stats=stats, level=0.9, axis=0)
    assert np.isfinite(fit.pvalue).any()
    assert_allclose(fit.pvalue, 2 * student.sf(abs(fit.tstat), fit.nobs - 2), rtol=1e-12)
    margin = student.isf(0.05, fit.nobs - 2) * fit.stderr
    assert_allclose([fit.slope - fit.ci_low, fit.ci_high - fit.slope], [margin] * 2, rtol=1e-10)


def test_degrees_of_freedom_beyond_the_table(array_library, monkeypatch):
    monkeypatch.setattr(tail_tables, "MAX_ROW_COUNT", 16)
    stats = ("tstat", "nobs", "pvalue")
    fit = array_library(
        "regress", make_random_walk((2, 40), missing_fraction=0.1), gpureg.Expanding(), stats=stats
    )
    assert_allclose(fit.pvalue, 2 * student.sf(abs(fit.tstat), fit.nobs - 2), rtol=1e-12)


def test_no_bit_depends_on_the_size_of_the_table():
    t, dof = np.linspace(0, 30, 15), np.arange(1.0, 16)
    expected = [compute_table_pvalues([value], d)[0] for value, d in zip(t, dof, strict=True)]
    for row_count in 16, 64:
        assert_array_equal(
            tail_tables.compute_pvalues(
                np, tail_tables.get_table(row_count), t, dof, dof.astype(int)
            ),
            expected,
        )
