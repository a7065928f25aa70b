"""Pickles of fits of containers from version 0.1.0 load, and behave like new fits."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import gpureg
from gpureg import _ols
from tests.support.stored_fits import STORED_CALLS, WIDE, X

PICKLE_DIRECTORY = Path(__file__).with_name("pickles")


def load_pickle(name):
    return pickle.loads((PICKLE_DIRECTORY / f"{name}.pickle").read_bytes())


def assert_same_result(actual, expected):
    assert type(actual) is type(expected)
    match expected:
        case pd.Series():
            pd.testing.assert_series_equal(actual, expected)
        case pd.DataFrame():
            pd.testing.assert_frame_equal(actual, expected)
        case pl.DataFrame():
            assert_frame_equal(actual, expected)
        case xr.DataArray():
            xr.testing.assert_allclose(actual, expected)
        case _:
            assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("name", STORED_CALLS)
def test_stored_fit_equals_a_new_one(name):
    if name == "jax":
        pytest.importorskip("jax")
    stored_fit, expected = load_pickle(name), STORED_CALLS[name]()
    for fit in stored_fit, pickle.loads(pickle.dumps(stored_fit)):
        assert type(fit) is type(expected)
        assert repr(fit) == repr(expected)
        assert str(fit.summary()) == str(expected.summary())
        for statistic in "slope", "stderr", "resid", "durbin_watson":
            assert_same_result(getattr(fit, statistic), getattr(expected, statistic))
        assert_same_result(fit.conf_int(), expected.conf_int())
        assert_same_result(fit.predict(2.5).pi_low, expected.predict(2.5).pi_low)
        assert_same_result(fit.to_frame(), expected.to_frame())


def test_stored_grouped_fit_and_prediction_match_statsmodels():
    expected = sm.OLS(WIDE.a.values, sm.add_constant(X)).fit()
    assert_allclose(load_pickle("pandas-grouped").slope.loc["a", "y"], expected.params[1])
    prediction = load_pickle("prediction")
    assert_allclose(prediction.fitted, expected.predict(np.array([1, 2.5]))[0])


def test_stored_summary_prints_as_it_did():
    summary, text = load_pickle("summary")
    assert str(summary) == str(pickle.loads(pickle.dumps(summary))) == text


def test_stored_dask_fit_is_rejected_with_a_remedy():
    with pytest.raises(pickle.UnpicklingError, match=r"Dask arrays .* call gpureg\.ols"):
        load_pickle("dask")


def test_stored_fit_loads_before_gpureg_is_imported():
    code = "import pickle, sys; print(repr(pickle.load(sys.stdin.buffer)))"
    data = (PICKLE_DIRECTORY / "numpy-grouped.pickle").read_bytes()
    output = subprocess.check_output([sys.executable, "-c", code], input=data)
    assert output.startswith(b"<OLS of shape (2,);")


def test_no_alias_hides_a_module():
    load_pickle("numpy-grouped")
    package_directory = Path(gpureg.__file__).parent
    aliased_modules = _ols, sys.modules["gpureg._ols.migration"]
    for name, module in list(sys.modules.items()):
        if module in aliased_modules and name != module.__name__:
            path = package_directory.joinpath(*name.split(".")[1:])
            assert not path.with_suffix(".py").exists(), name
            assert not (path / "__init__.py").exists(), name
