"""An invalid call on Dask arrays raises before anything is computed."""

import numpy as np
import pytest

import gpureg
from gpureg import Expanding
from tests.support.dask_arrays import (
    ARRAY_ENGINE,
    DATES,
    SERIES_X,
    SHARED_X,
    Y,
    make_uncomputable_array,
)
from tests.support.dask_arrays import configure_dask as configure_dask


@pytest.mark.parametrize(
    "call",
    [
        lambda y: gpureg.slope(y, 25),
        lambda y: gpureg.windows(y, 25),
        lambda y: gpureg.slope(y, 1),
        lambda y: gpureg.slope(y, 2.5),
        lambda y: gpureg.slope(y, 5, axis=2),
        lambda y: gpureg.slope(y, 5, min_periods=6),
        lambda y: gpureg.slope(y, 5, engine="gpu"),
        lambda y: gpureg.slope(y, 5, x=SHARED_X[1:]),
        lambda y: gpureg.slope(y, 5, x=y[:2]),
        lambda y: gpureg.slope(y, 5, x={"a": y[:, :1]}),
        lambda y: gpureg.slope(y, 5, x=y.astype(complex)),
        lambda y: gpureg.slope(y, 5, x=()),
        lambda y: gpureg.slope(y, 5, x=3),
        lambda y: gpureg.slope(y, 25, x=(y, y), fit_intercept=False),
        lambda y: gpureg.slope(y, Expanding(), method="lad"),
        lambda y: gpureg.slope(y.astype(complex), 5),
        lambda y: gpureg.slope(y.astype(object), 5),
        lambda y: gpureg.polyfit(y, 3, 3),
        lambda y: gpureg.ols(y, None),
        lambda y: gpureg.ols(y[:, :1], [1]),
        lambda y: gpureg.ols(y, SHARED_X, weights=SHARED_X),
        lambda y: gpureg.ols(y, SHARED_X, weights=DATES),
        lambda y: gpureg.ols(y, SHARED_X, fit_intercept=False, **ARRAY_ENGINE).intercept_tstat,
        lambda y: gpureg.ols(y, (), **ARRAY_ENGINE).breusch_pagan(),
        lambda y: gpureg.ols(y, SHARED_X, **ARRAY_ENGINE).predict((1, 2)),
        lambda y: gpureg.ols(y, SHARED_X, **ARRAY_ENGINE).predict(SERIES_X[:2]),
        lambda y: gpureg.ols(y, SHARED_X, **ARRAY_ENGINE).predict(DATES),
        lambda y: gpureg.ols(y, SHARED_X, **ARRAY_ENGINE).predict(1, weights=-1),
        lambda y: gpureg.ols(y, SHARED_X, **ARRAY_ENGINE).predict(1, level=2),
    ],
)
def test_invalid_call_raises_the_eager_error_without_computing(call):
    with pytest.raises((TypeError, ValueError)) as expected:
        call(Y)
    with pytest.raises(expected.type) as actual:
        call(make_uncomputable_array())
    assert str(actual.value) == str(expected.value)


def test_unknown_chunk_sizes():
    y = make_uncomputable_array()
    unknown = y[y[:, 0] > 0]
    with pytest.raises(ValueError, match=r"y\.compute_chunk_sizes\(\)"):
        gpureg.slope(unknown, 5)
    with pytest.raises(ValueError, match=r"y\.compute_chunk_sizes\(\)"):
        gpureg.ols(unknown, SHARED_X)
    with pytest.raises(ValueError, match=r"x\.compute_chunk_sizes\(\)"):
        gpureg.slope(y, 5, x=unknown)


def test_rejected_inputs_are_not_computed():
    frame = make_uncomputable_array(chunks=(2, -1)).to_dask_dataframe()
    with pytest.raises(TypeError, match=r"^y is a .*DataFrame"):
        gpureg.slope(frame, 3)
    with pytest.raises(TypeError, match=r"^x is a .*Array"):
        gpureg.slope(Y, 3, x=make_uncomputable_array())
    with pytest.raises(TypeError, match="out is for arrays in memory"):
        gpureg.slope(make_uncomputable_array(), 3, out=np.empty((5, 22)))
