"""`ols` reproduces certified and published results, and matches statsmodels on real prices."""

import json
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpureg
from tests.support.ols_fits import EngineFit, assert_matches_statsmodels


class NistDataset(NamedTuple):
    y: np.ndarray
    xs: tuple
    coefficients: np.ndarray
    stderr: np.ndarray
    resid_std: float


def read_nist_dataset(data_directory, name):
    text = (data_directory / f"reference/{name}.dat").read_text()
    certified = np.array(re.findall(r"^ +B\d+ +(\S+) +(\S+)", text, re.MULTILINE), float)
    resid_std = float(re.search(r"Standard Deviation +(\d\S+)", text)[1])
    y, *xs = np.loadtxt(text.splitlines()[60:], unpack=True)
    if name in ("Filip", "Wampler1"):
        xs = [xs[0] ** power for power in range(1, len(certified))]
    return NistDataset(y, tuple(xs), *certified.T, resid_std)


@pytest.fixture
def published_values(data_directory):
    return json.loads((data_directory / "reference/published_values.json").read_text())


@pytest.mark.parametrize("name", ["Norris", "NoInt1", "Longley", "Wampler1", "Filip"])
def test_nist_certified_results(engine, data_directory, name):
    y, xs, coefficients, stderr, resid_std = read_nist_dataset(data_directory, name)
    if name == "Filip" and engine.name != "array":
        engine.name = None  # It has more regressors than a fused engine supports.
    fit = EngineFit(engine, y, xs, fit_intercept=name != "NoInt1")
    rtol = 1e-6 if name == "Filip" else 1e-8
    assert_allclose(fit.stack_coefficients()[-len(coefficients) :], coefficients, rtol=rtol)
    assert_allclose(fit.stderr, stderr[-len(xs) :], rtol=rtol)
    assert_allclose(fit.resid_std, resid_std, rtol=rtol)
    assert_allclose(fit.fitted + fit.resid, y)


def test_published_temperature_table(non_cuda_engine, published_values):
    table = published_values["temperatures"]
    fit = EngineFit(non_cuda_engine, np.array(table["fahrenheit"]), np.array(table["celsius"]))
    assert fit.stack_coefficients().round(4).tolist() == [table["alpha"], table["beta"]]
    assert fit.stack_coefficients("intercept_stderr", "stderr").round(3).tolist() == table["se"]
    assert fit.stack_coefficients("intercept_tstat", "tstat").round(3).tolist() == table["t"]
    assert fit.conf_int().round(3).tolist() == table["ci95"]
    decimals_by_name = {"r2": 3, "f": -3, "loglik": 3, "aic": 2, "bic": 2, "durbin_watson": 3}
    for name, decimals in decimals_by_name.items():
        assert getattr(fit, name).round(decimals) == table[name], name


def test_breusch_pagan_matches_r(engine, data_directory, published_values):
    y, *xs = pd.read_csv(data_directory / "reference/bp_macrodata.csv").to_numpy().T
    fit = EngineFit(engine, y, tuple(xs))
    for variant in "koenker", "original":
        expected = published_values["breusch_pagan"][variant]
        test = fit.breusch_pagan(koenker=variant == "koenker")
        assert_allclose(test[:2], [expected["statistic"], expected["pvalue"]], rtol=1e-11)


@pytest.mark.parametrize(
    ("file_stem", "y_ticker", "x_ticker", "f_pvalue"),
    [
        ("ko_pep_2014", "PEP", "KO", None),
        ("spy_gs_xlf_2005_2009", "SPY", "GS", "0.84"),
        ("spy_gs_xlf_2005_2009", "SPY", "XLF", "2e-06"),
    ],
)
def test_real_pairs(non_cuda_engine, data_directory, file_stem, y_ticker, x_ticker, f_pvalue):
    table = pd.read_csv(data_directory / f"{file_stem}.csv")
    prices = table[[f"{y_ticker}_adj", f"{x_ticker}_adj"]].to_numpy().T
    for y, x in prices, gpureg.returns(prices):
        fit = EngineFit(non_cuda_engine, y, x)
        assert_matches_statsmodels(fit, (), y, [x])
    assert f_pvalue in (None, f"{fit.breusch_pagan().f_pvalue:.2g}")
