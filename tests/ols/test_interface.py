"""`OLS` declares every statistic, is read-only, and can be pickled.

pickles/ols.pickle was written by version 0.1.0. Never regenerate it.
"""

import pickle
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gpureg
from gpureg._ols import queries
from tests.support.ols_fits import DAYS, X1, Y, fit_by_qr

STORED_PICKLE = Path(__file__).parent / "pickles/ols.pickle"


def test_every_attribute_has_a_declared_shape():
    attributes = [
        name for name, value in vars(gpureg.OLS).items() if isinstance(value, cached_property)
    ]
    assert sorted(attributes) == sorted(
        queries.REGRESSOR_STATISTICS
        + queries.INTERCEPT_STATISTICS
        + queries.MODEL_STATISTICS
        + queries.CATEGORY_STATISTICS
        + queries.OBSERVATION_STATISTICS
    )


@pytest.mark.parametrize(
    "y",
    [Y.T, pd.DataFrame(Y.T, DAYS), pl.DataFrame(Y.T, orient="row")],
    ids=["numpy", "pandas", "polars"],
)
def test_fit_is_read_only_and_shows_its_shape(y):
    fit = fit_by_qr(y, X1, axis=0, cov="HAC", lags=2)
    assert isinstance(fit, gpureg.OLS)
    assert (fit.cov, fit.lags) == ("HAC", 2)
    assert fit.slope is fit.slope
    assert repr(fit).startswith("<OLS of shape (6,);")
    for name in "slope", "cov":
        with pytest.raises(AttributeError, match="read-only"):
            setattr(fit, name, 0)


def test_modifying_a_result_changes_no_other_statistic():
    fit = fit_by_qr(Y, X1)
    fit.slope[:] = 0
    expected = sm.OLS(Y[0], sm.add_constant(X1)).fit()
    assert_allclose(fit.tstat[0], expected.tvalues[1])
    assert_allclose(fit.conf_int()[0], expected.conf_int())


def test_pickle_round_trip_keeps_the_mask():
    y = np.ma.array([[1, 3, 5, 99], [1, 1, 1, 1]], mask=[[0, 0, 0, 1], [1, 1, 1, 1]])
    fit = pickle.loads(pickle.dumps(gpureg.ols(y, range(4))))
    assert fit.slope.round(9).tolist() == [2, None]
    assert fit.resid.round(9).tolist() == [[0, 0, 0, None], [None] * 4]


def test_stored_pickle_loads_and_can_be_pickled_again():
    y = np.array([1.0, 2, 4, 8, 16])
    expected = sm.OLS(y, sm.add_constant(y * y)).fit()
    stored_fit = pickle.loads(STORED_PICKLE.read_bytes())
    for fit in stored_fit, pickle.loads(pickle.dumps(stored_fit)):
        assert isinstance(fit, gpureg.OLS)
        assert_allclose([fit.intercept, fit.slope], expected.params)
        assert_allclose(fit.conf_int(), expected.conf_int())
        assert_allclose(fit.resid, expected.resid)
        assert_allclose(fit.predict(9).fitted, expected.predict([1, 9])[0])
