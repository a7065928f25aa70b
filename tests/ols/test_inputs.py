"""`ols` accepts datetimes and masked arrays, detects modified inputs, and rejects invalid calls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._ols import sample
from tests.support.ols_fits import fit_by_qr
from tests.support.series import make_random_walk


def test_dict_of_datetimes_and_numbers():
    days, other = np.arange("2024-01-01", "2024-01-31", dtype="M8[D]"), make_random_walk(30)
    y = 3 * np.arange(30) - other
    fit = fit_by_qr(y, {"day": days.astype("M8[ns]") + np.timedelta64(1, "ns"), "other": other})
    assert_allclose([fit.slope["day"], fit.slope["other"]], [3, -1])
    assert_allclose(fit.predict({"other": 0, "day": np.datetime64("2024-02-01")}).fitted, 93)
    assert_allclose(fit.resid, 0, atol=1e-12)


def test_new_dates_may_have_another_unit():
    start = np.datetime64("2024-01-02T09:30", "ns")
    microsecond_fit = fit_by_qr(range(10), start + np.arange(10) * np.timedelta64(1, "us"))
    prediction = microsecond_fit.predict(np.datetime64("2024-01-02T09:30:00.000003"))
    assert_allclose(prediction.fitted, 3, rtol=1e-14)
    daily_fit = fit_by_qr(range(10), start.astype("M8[D]") + np.arange(10))
    assert_allclose(daily_fit.predict(start).fitted, 9.5 / 24, rtol=1e-14)
    with pytest.raises(TypeError, match="x holds numbers, but it held dates"):
        daily_fit.predict(3)


def test_masked_input_gives_masked_results():
    y = np.ma.array([[1, 3, 5, 99], [1, 1, 1, 1]], mask=[[0, 0, 0, 1], [1, 1, 1, 1]])
    fit = gpureg.ols(y, range(4))
    assert fit.slope.round(9).tolist() == [2, None]
    assert fit.resid.round(9).tolist() == [[0, 0, 0, None], [None] * 4]


def test_one_series_gives_scalars_and_no_series_gives_empty_arrays():
    assert isinstance(gpureg.ols([1, 2, 4], [0, 1, 2]).slope, float)
    assert gpureg.ols(np.ones((0, 5)), range(5)).conf_int().shape == (0, 2, 2)


def test_modified_input_never_gives_wrong_residuals(monkeypatch):
    y, x = make_random_walk((3, 50)), make_random_walk(50, 1)
    fit_with_copy, expected = gpureg.ols(y, x), gpureg.ols(y, x).resid
    monkeypatch.setattr(sample, "MAX_COPIED_SIZE", 0)
    fit_with_view = gpureg.ols(y, x, cov="HC0")
    y[1, 7] += 1
    assert_array_equal(fit_with_copy.resid, expected)
    assert np.isfinite(fit_with_view.conf_int()).all()
    for expression in "resid", "fitted", "durbin_watson", "corr", "breusch_pagan()", "to_frame()":
        with pytest.raises(RuntimeError, match="written to since the fit"):
            eval(f"fit.{expression}", {"fit": fit_with_view})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("ols(y, None)", TypeError, r"x=None .* pass \(\)"),
        ("ols(y, x[1:])", ValueError, "x has 9 values"),
        ("ols(y, (), fit_intercept=False)", ValueError, "nothing to fit"),
        ("ols(y, (y, y), axis=0)", ValueError, "2 values along axis 0, too few for 3"),
        ("ols(y, x, cov='hc1')", ValueError, "cov='hc1' is unknown; use .*'HC1'"),
        ("ols(y, x, lags=3)", ValueError, "pass cov='HAC'"),
        ("ols(y, x, cov='HAC', lags=-1)", ValueError, "lags=-1"),
        ("ols(y, x, weights=x - 2)", ValueError, "weights has -2"),
        ("ols(y, x, weights=[1, 2])", ValueError, "weights has 2 values"),
        ("ols(y, x).conf_int(95)", ValueError, "level=95"),
        ("ols(y, x).predict((1, 2))", ValueError, "one regressor, in no tuple"),
        ("ols(y, (x,)).predict(1)", ValueError, "a tuple of 1"),
        ("ols(y, {'a': x}).predict({'b': 1})", ValueError, r"keys, \['a'\]"),
        ("ols(y, x).predict(np.ones((3, 4)))", ValueError, "does not broadcast"),
        ("ols(y, ()).breusch_pagan()", ValueError, "no regressor"),
        ("ols(y, x, fit_intercept=False).intercept_tstat", ValueError, "no intercept"),
    ],
)
def test_invalid_call(call, error, message):
    with pytest.raises(error, match=message):
        eval(
            call,
            {"ols": gpureg.ols, "np": np, "y": make_random_walk((2, 10)), "x": np.arange(10.0)},
        )
