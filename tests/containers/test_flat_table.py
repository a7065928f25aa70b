"""`Regression.to_frame()` for every container. Expected values come from `numpy.linalg.lstsq`."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gpureg

DAYS = pd.date_range("2024-01-01", periods=8, name="date")
VALUES = np.random.default_rng(0).normal(size=(4, 8))
WIDE = pd.DataFrame(VALUES[:2].T, DAYS, pd.Index(["KO", "PEP"], name="ticker"))
FACTORS = {"mkt": VALUES[2], "smb": VALUES[3]}
OPTIONS = {"stats": ("slope", "intercept"), "engine": "array"}
COLUMNS = ["slope_mkt", "slope_smb", "intercept"]


def compute_expected(ticker, end):
    """Return the coefficients of the 5 observations up to index `end`, in the order of COLUMNS."""
    if end < 4:
        return np.full(3, np.nan)
    window = slice(end - 4, end + 1)
    design = np.c_[VALUES[2:, window].T, np.ones(5)]
    return np.linalg.lstsq(design, WIDE[ticker].to_numpy()[window])[0]


EXPECTED = np.array([[compute_expected(ticker, end) for end in range(8)] for ticker in WIDE])


def assert_matches_labels(table, ticker_column="ticker"):
    """Check each row of a pandas table against the fit that its date and ticker identify."""
    assert len(table) == len(table.drop_duplicates(["date", ticker_column])) == 16
    rows = WIDE.columns.get_indexer(table[ticker_column]), DAYS.get_indexer(table["date"])
    assert list(table)[-3:] == COLUMNS
    assert_allclose(table[COLUMNS], EXPECTED[rows])


def make_long_table():
    """Return shuffled rows, whose key "t" is a float column and so looks like a result."""
    rows = WIDE.stack().rename("ret").reset_index()
    indices = DAYS.get_indexer(rows["date"])
    rows = rows.assign(t=indices / 2, **{name: x[indices] for name, x in FACTORS.items()})
    return rows.sample(frac=1, random_state=0)


def test_pandas_series_keeps_its_index():
    table = gpureg.regress(WIDE["KO"], 5, x=FACTORS, **OPTIONS).to_frame()
    pd.testing.assert_frame_equal(table, pd.DataFrame(EXPECTED[0], DAYS, COLUMNS))


def test_column_names_follow_the_structure_of_x():
    def get_names(x):
        fit = gpureg.regress(VALUES[0], 5, x=x, stats=("r2", "tstat"), engine="array")
        return list(fit.to_frame())

    assert get_names(None) == get_names(VALUES[2]) == ["r2", "tstat"]
    assert get_names(tuple(VALUES[2:])) == ["r2", "tstat_0", "tstat_1"]
    assert get_names({("us", "mkt"): VALUES[2]}) == ["r2", "tstat_us_mkt"]
    with pytest.raises(ValueError, match="two regressors in x give the column name 'tstat_1'"):
        get_names({1: VALUES[2], "1": VALUES[3]})


@pytest.mark.parametrize(
    ("y", "axis"),
    [
        (WIDE, None),
        (WIDE.T, 1),
        (WIDE.reset_index(), None),
        (xr.DataArray(WIDE), "date"),
        (xr.DataArray(WIDE.T).assign_coords(sector=("ticker", ["a", "b"])), "date"),
    ],
)
def test_wide_table_is_stacked(y, axis):
    table = gpureg.regress(y, 5, x=FACTORS, axis=axis, **OPTIONS).to_frame()
    assert_matches_labels(table.reset_index())


def test_dataset_variables_become_an_index_level():
    dataset = WIDE.to_xarray().assign(scale=2.0)
    table = gpureg.regress(dataset, 5, x=FACTORS, axis="date", **OPTIONS).to_frame()
    assert_matches_labels(table.reset_index(), "variable")
    assert (table["scale"] == 2).all()


@pytest.mark.parametrize("is_named", [True, False])
def test_long_pandas_table_keeps_its_keys(is_named):
    rows = make_long_table()
    keys = {"by": "ticker", "time": "t"} if is_named else {"by": rows.ticker, "time": rows.t}
    fit = gpureg.regress(rows.drop(columns=[*FACTORS]), 5, x=rows[[*FACTORS]], **keys, **OPTIONS)
    for result in fit, pickle.loads(pickle.dumps(fit)), copy.copy(fit):
        assert list(vars(result)) == ["slope", "intercept"]
        table = result.to_frame()
        assert table["t"].tolist() == rows["t"].tolist()
        assert_matches_labels(table)


def test_key_derived_from_a_series_does_not_hide_that_series():
    y = pd.DataFrame({"close": [1.0, 2, 4, 8]})
    table = gpureg.regress(y, 2, time=y["close"].rank(), stats="slope", engine="array").to_frame()
    assert list(table) == ["slope"]
    assert_allclose(table["slope"], [np.nan, 1, 2, 4])


@pytest.mark.parametrize("is_lazy", [False, True])
def test_polars_table_is_unpivoted(is_lazy):
    def fit_table(frame, x, **keys):
        y = pl.from_pandas(frame)
        table = gpureg.regress(y.lazy() if is_lazy else y, 5, x=x, **keys, **OPTIONS).to_frame()
        assert isinstance(table, pl.LazyFrame if is_lazy else pl.DataFrame)
        return table.lazy().collect().to_pandas()

    assert_matches_labels(fit_table(WIDE.reset_index(), FACTORS), "series")
    rows = make_long_table().rename(columns={"ticker": "series"})
    x = {name: rows.pop(name).to_numpy() for name in FACTORS}
    for time in "t", pl.col("t"), pl.Series("t", rows["t"]):
        table = fit_table(rows, x, by="series", time=time)
        assert list(table)[:4] == ["date", "series", "t", "series_"]
        assert_matches_labels(table, "series")


def test_polars_series_and_expressions_extend_their_table():
    rows = pl.from_pandas(make_long_table())
    keys = {"by": rows["ticker"], "time": rows["date"]}
    fit = gpureg.regress(rows["ret"], 5, x=rows[[*FACTORS]], **keys, **OPTIONS)
    assert_matches_labels(rows.hstack(fit.to_frame()).to_pandas())
    fit = gpureg.regress(pl.col("ret"), 5, x={name: name for name in FACTORS}, **keys, **OPTIONS)
    assert_matches_labels(rows.with_columns(fit.to_frame()).to_pandas())
    fit = gpureg.regress(pl.col("mkt", "smb"), 5, **OPTIONS)
    expected = ["slope_mkt", "slope_smb", "intercept_mkt", "intercept_smb"]
    assert rows.sort("date").select(fit.to_frame()).columns == expected


def test_key_with_the_name_of_a_statistic_is_refused():
    rows = make_long_table()[["ticker", "date", "ret"]].rename(columns={"ticker": "slope"})
    for y in rows, pl.from_pandas(rows):
        with pytest.raises(ValueError, match="key column 'slope' has the name of a statistic"):
            gpureg.regress(y, 5, by="slope", time="date", **OPTIONS).to_frame()


@pytest.mark.parametrize(
    ("module", "function"),
    [
        ("numpy", "asfortranarray"),
        ("numpy.ma", "array"),
        ("array_api_strict", "asarray"),
        ("dask.array", "from_array"),
        ("torch", "tensor"),
        ("jax.numpy", "asarray"),
    ],
)
def test_arrays_give_pandas(module, function):
    y = getattr(pytest.importorskip(module), function)(VALUES[:2])
    table = gpureg.regress(y, 5, x=FACTORS, pad=True, **OPTIONS).to_frame()
    assert table.index.tolist() == list(np.ndindex(2, 8))
    assert_allclose(table[COLUMNS], EXPECTED.reshape(16, 3), atol=1e-5)


def test_differentiated_result_is_refused():
    y = pytest.importorskip("torch").tensor(VALUES[0], requires_grad=True)
    with pytest.raises(TypeError, match="to_frame cannot hold a result that is traced"):
        gpureg.regress(y, 5).to_frame()


def test_stream_gives_a_row_for_each_series():
    def fit_history(y, **keywords):
        return gpureg.Stream(5, **OPTIONS).extend(y, FACTORS, **keywords).to_frame()

    expected = pd.DataFrame(EXPECTED[:, -1], WIDE.columns, COLUMNS)
    pd.testing.assert_frame_equal(fit_history(WIDE), expected)
    pd.testing.assert_frame_equal(fit_history(xr.DataArray(WIDE), axis="date"), expected)
    table = fit_history(pl.from_pandas(WIDE.reset_index()))
    assert (table.columns, table["series"].to_list()) == (["series", *COLUMNS], ["KO", "PEP"])
    assert_allclose(table[COLUMNS], expected)
    for y in VALUES[0], WIDE["KO"], xr.DataArray(WIDE["KO"]):
        assert_allclose(fit_history(y), expected[:1])


def test_stream_fast_path_has_to_frame():
    stream = gpureg.Stream(2, stats="slope")
    for time_step in np.array([[0.0, 0], [1, 5], [3, 4]]):
        fit = stream.update(time_step)
    assert fit.to_frame().to_dict("list") == {"slope": [2, -1]}


def test_column_names_in_x_name_the_slopes():
    frame = pd.DataFrame({"y": [1, 3, 4, 8], "mkt": [0, 1, 0, 2], "smb": [0, 0, 1, 1]})
    options = {"stats": "slope", "engine": "array"}
    fit = gpureg.regress(frame, 4, x=["mkt", "smb"], **options)
    expressions = gpureg.regress(pl.col("y"), 4, x=("mkt", "smb"), **options).to_frame()
    rows = [
        pickle.loads(pickle.dumps(fit)).to_frame().loc[(3, "y")].to_dict(),
        pl.from_pandas(frame).select(expressions).row(-1, named=True),
        gpureg.Stream(4, **options).extend(frame, ["mkt", "smb"]).to_frame().loc["y"].to_dict(),
    ]
    assert rows == [pytest.approx({"slope_mkt": 2, "slope_smb": 3})] * 3
