"""`OLS.to_frame` gives one labelled row for each fit, in the library of y."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose
from statsmodels.stats.stattools import durbin_watson

from tests.support.ols_fits import DAYS, X1, X2, Y, fit_by_qr

TICKERS = ["KO", "PEP", "GS", "MAR", "T", "slope"]  # The last is also the name of a statistic.
WIDE = pd.DataFrame(Y.T, pd.DatetimeIndex(DAYS, name="date"), pd.Index(TICKERS, name="ticker"))
POLARS_WIDE = pl.DataFrame({"date": DAYS} | dict(zip(TICKERS, Y, strict=True)))
DATA_ARRAY = xr.DataArray(Y, {"ticker": TICKERS, "date": WIDE.index.to_numpy()})
FACTORS = {"mkt": X1, "smb": X2}
GROUPS = np.arange(40) % 2 + 0.5  # Float labels must not be mistaken for results.


def compute_expected_row(y, rows=slice(None)):
    """Return the numeric columns for the fit of `y[rows]` on `FACTORS`, from statsmodels."""
    fit = sm.OLS(y[rows], sm.add_constant(np.column_stack([X1, X2])[rows])).fit()
    low, high = fit.conf_int().T
    correlations = np.corrcoef([y[rows], X1[rows], X2[rows]])[0]
    tests = {"stderr": fit.bse, "tstat": fit.tvalues, "pvalue": fit.pvalues}
    by_regressor = {"slope": fit.params, **tests, "ci_low": low, "ci_high": high}
    return {
        **{
            f"{statistic}_{factor}": values[index]
            for statistic, values in (by_regressor | {"corr": correlations}).items()
            for index, factor in enumerate(FACTORS, 1)
        },
        "intercept": fit.params[0],
        **{f"intercept_{statistic}": values[0] for statistic, values in tests.items()},
        **{"nobs": fit.nobs, "r2": fit.rsquared, "adj_r2": fit.rsquared_adj},
        **{"resid_std": fit.scale**0.5, "f": fit.fvalue, "f_pvalue": fit.f_pvalue},
        **{"loglik": fit.llf, "aic": fit.aic, "bic": fit.bic},
        "durbin_watson": durbin_watson(fit.resid),
    }


def assert_has_rows(table, expected_rows, key_names=()):
    expected = pd.DataFrame(expected_rows)
    assert list(table.columns) == [*key_names, *expected.columns, "reason"]
    assert_allclose(table[list(expected.columns)].to_numpy(), expected, rtol=1e-8)
    assert list(table["reason"]) == [""] * len(expected)


def test_arrays_give_a_pandas_table(array_library):
    x = {name: array_library.asarray(values) for name, values in FACTORS.items()}
    table = fit_by_qr(array_library.asarray(Y.reshape(2, 3, 40)), x).to_frame()
    assert list(table.index) == list(np.ndindex(2, 3))
    assert_has_rows(table, map(compute_expected_row, Y))
    table = fit_by_qr(array_library.asarray(Y[0]), x).to_frame()
    assert_has_rows(table, [compute_expected_row(Y[0])])


@pytest.mark.parametrize("module_name", ["torch", "jax.numpy", "dask.array"])
@pytest.mark.parametrize("rows", [0, slice(None)], ids=["one", "many"])
def test_tensors_and_dask_arrays_give_a_pandas_table(module_name, rows):
    y = pytest.importorskip(module_name).asarray(Y[rows].astype("f4"))
    table = fit_by_qr(y, X1).to_frame()
    assert isinstance(table, pd.DataFrame)
    assert_allclose(table["slope"], np.polyfit(X1, Y[rows].T, 1)[0], rtol=1e-5)
    assert set(table["reason"]) == {""}


@pytest.mark.parametrize("y", [WIDE, DATA_ARRAY], ids=["pandas", "xarray"])
def test_series_labels_are_the_pandas_index(y):
    table = fit_by_qr(y, FACTORS).to_frame()
    assert (table.index.name, list(table.index)) == ("ticker", TICKERS)
    assert_has_rows(table, map(compute_expected_row, Y))


def test_series_labels_are_the_first_polars_column():
    table = fit_by_qr(POLARS_WIDE, FACTORS).to_frame()
    assert table["series"].to_list() == TICKERS
    assert_has_rows(table, map(compute_expected_row, Y), ["series"])


@pytest.mark.parametrize(
    ("y", "table_type", "key_names"),
    [
        (WIDE["KO"], pd.DataFrame, []),
        (pd.Series(Y[0]), pd.DataFrame, []),
        (POLARS_WIDE["KO"], pl.DataFrame, ["series"]),
        (pl.Series(Y[0]), pl.DataFrame, ["series"]),
        (DATA_ARRAY[0].drop_vars("ticker"), pd.DataFrame, []),
    ],
)
def test_one_series_gives_one_row_in_its_library(y, table_type, key_names):
    table = fit_by_qr(y, FACTORS).to_frame()
    assert isinstance(table, table_type)
    assert_has_rows(table, [compute_expected_row(Y[0])], key_names)


def test_groups_of_one_series():
    expected_rows = [compute_expected_row(Y[0], group == GROUPS) for group in (0.5, 1.5)]
    table = fit_by_qr(WIDE["KO"], FACTORS, by=GROUPS).to_frame()
    assert list(table.index) == [0.5, 1.5]
    assert_has_rows(table, expected_rows)
    table = fit_by_qr(POLARS_WIDE["KO"], FACTORS, by=pl.Series("half", GROUPS)).to_frame()
    assert table["half"].to_list() == [0.5, 1.5]
    assert_has_rows(table, expected_rows, ["half"])


def test_groups_of_several_pandas_columns():
    by = pd.Series(GROUPS, WIDE.index, name="KO")  # The column of that name is still a series.
    table = fit_by_qr(WIDE, FACTORS, by=by).to_frame()
    assert list(table.index) == [(group, ticker) for group in (0.5, 1.5) for ticker in TICKERS]
    assert_has_rows(table, [compute_expected_row(y, g == GROUPS) for g in (0.5, 1.5) for y in Y])


def test_groups_of_several_polars_columns():
    table = fit_by_qr(POLARS_WIDE, FACTORS, by=GROUPS).to_frame()
    assert table["key_0", "series"].rows() == [(g, t) for t in TICKERS for g in (0.5, 1.5)]
    expected_rows = [compute_expected_row(y, g == GROUPS) for y in Y for g in (0.5, 1.5)]
    assert_has_rows(table, expected_rows, ["key_0", "series"])


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("x", [("mkt", "smb"), ["mkt", "smb"]], ids=["tuple", "list"])
def test_column_names_in_x_are_suffixes(frame_type, x):
    table = fit_by_qr(frame_type({"y": Y[0], **FACTORS}), x).to_frame()
    expected = compute_expected_row(Y[0])
    for name in "slope_mkt", "slope_smb":
        assert_allclose(table[name].to_numpy()[0], expected[name])


def test_columns_follow_the_model():
    def list_columns(x, **options):
        return list(fit_by_qr(Y, x, **options).to_frame())

    assert list_columns(X1)[:2] == ["slope", "stderr"]
    assert list_columns((X1, X2))[:2] == ["slope_0", "slope_1"]
    assert list_columns(())[:2] == ["intercept", "intercept_stderr"]
    assert not any("intercept" in name for name in list_columns(X1, fit_intercept=False))
    table = fit_by_qr(POLARS_WIDE["KO"], ()).to_frame()
    assert_allclose(table["intercept"], Y[0].mean())


def test_series_without_a_fit_has_nan_and_its_reason():
    y = np.ma.array(Y[:2], mask=[[False] * 40, [True] * 40])
    table = fit_by_qr(y, X1).to_frame()
    assert_allclose(table["slope"], [np.polyfit(X1, Y[0], 1)[0], np.nan])
    assert list(table["reason"]) == ["", "too few observations"]
    assert list(fit_by_qr(y[1], X1).to_frame()["reason"]) == ["too few observations"]


def test_equal_column_names_are_rejected():
    with pytest.raises(ValueError, match="column name 'slope_1'"):
        fit_by_qr(Y, {1: X1, "1": X2}).to_frame()
