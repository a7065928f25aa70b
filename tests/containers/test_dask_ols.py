"""`ols` gives the eager results for Dask arrays."""

import cloudpickle
import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from numpy.testing import assert_array_equal

import gpureg
from tests.support.dask_arrays import (
    ARRAY_ENGINE,
    DATES,
    OLS_STATISTICS,
    SERIES_X,
    SHARED_X,
    Y,
    assert_lazy_results_match,
)
from tests.support.dask_arrays import configure_dask as configure_dask


def collect_results(fit, *points):
    results = {name: getattr(fit, name) for name in OLS_STATISTICS}
    results |= {"conf_int": fit.conf_int(0.9), "test": fit.breusch_pagan(koenker=False)}
    return results | {"points": tuple(fit.predict(x, level=0.8) for x in points)}


@pytest.mark.parametrize(
    ("y", "chunks", "x", "options", "points"),
    [
        (Y, (2, 5), SHARED_X, {"cov": "HAC"}, [1, [1, 2], [], SERIES_X[:, :3]]),
        (Y.T, (5, 2), DATES, {"axis": 0, "weights": SERIES_X.T**2}, [DATES[0], DATES[:3]]),
        (Y[1], 5, (SHARED_X, SERIES_X[0]), {"cov": "HC3"}, [(1, 2), ([1, 2, 3], 0)]),
        (Y.reshape(5, 12, 2), 3, {"a": SHARED_X[:12]}, {"axis": 1}, [{"a": SERIES_X[:3, :2]}]),
        (np.ma.masked_invalid(Y.astype("f4")), (3, 5), SERIES_X, {}, [[1, 2]]),
        (Y, (3, 5), SHARED_X, {"by": np.arange(24) % 3}, [1, [1, 2]]),
        (Y[0], 5, SHARED_X, {"by": np.arange(24) % 3}, [1, [1, 2]]),
    ],
)
def test_ols(y, chunks, x, options, points):
    lazy = gpureg.ols(da.from_array(y, chunks), x, **options, **ARRAY_ENGINE)
    fit = gpureg.ols(y, x, **options, **ARRAY_ENGINE)
    assert_lazy_results_match(collect_results(lazy, *points), collect_results(fit, *points), 1e-6)
    assert str(lazy.summary(0.9)) == str(fit.summary(0.9))


def test_regressors_weights_and_points_in_dask():
    x, weights, points = (da.from_array(a, 4) for a in (SERIES_X, SHARED_X**2, SERIES_X[:, :9]))
    lazy = gpureg.ols(da.from_array(Y, (2, 5)), x, weights=weights, **ARRAY_ENGINE)
    fit = gpureg.ols(Y, SERIES_X, weights=SHARED_X**2, **ARRAY_ENGINE)
    actual = lazy.predict(points, weights=weights[:9]), lazy.predict(points[0, 0])
    assert_lazy_results_match(
        actual,
        (fit.predict(SERIES_X[:, :9], weights=SHARED_X[:9] ** 2), fit.predict(SERIES_X[0, 0])),
    )


def test_intercept_only_fit():
    lazy = gpureg.ols(da.from_array(Y, (2, 5)), (), **ARRAY_ENGINE)
    assert lazy.slope == ()
    assert_lazy_results_match(lazy.intercept, np.ma.masked_invalid(Y).mean(1).data)
    assert str(lazy.summary()) == str(gpureg.ols(Y, (), **ARRAY_ENGINE).summary())


@pytest.mark.parametrize("by", [None, np.arange(1000) % 2])
def test_fit_reports_its_size_and_can_be_pickled(by):
    y = np.random.default_rng(0).normal(size=(20, 1000))
    fit = gpureg.ols(da.from_array(y), np.arange(1000), by=by, **ARRAY_ENGINE)._fits
    fit = fit.to_delayed().item().compute()
    assert sizeof(fit) >= y.nbytes
    assert_array_equal(cloudpickle.loads(cloudpickle.dumps(fit)).r2, fit.r2)
