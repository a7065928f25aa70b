"""`absorb=`, `clusters=` and `residualize` on each container and each type of label."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gpureg
from tests.support.dummy_regression import assert_close, fit_dummies

NAMES = np.array(["bank", "oil", "retail", "tech"], object)
FACTORS = ["mom", "value"]


def create_long_table():
    """Return four dates of up to 30 stocks. No stock is in "oil" on the second date."""
    rng, dates = np.random.default_rng(0), pd.date_range("2024-01-01", periods=4)
    index = pd.MultiIndex.from_product([dates, [f"S{i:02}" for i in range(30)]])
    table = pd.DataFrame(rng.normal(size=(120, 3)), index, [*FACTORS, "size"])
    table = table.rename_axis(["date", "ticker"]).reset_index()
    table["cap"], table["code"] = rng.uniform(1, 5, 120), rng.integers(4, size=120).astype(float)
    table.loc[(table["date"] == dates[1]) & (table["code"] == 1), "code"] = 0
    table.loc[[3, 70], "code"] = table.loc[[5, 95], "mom"] = table.loc[40, "size"] = np.nan
    table["industry"] = table["code"].map(dict(enumerate(NAMES)))
    return table.drop([10, 11, 100]).reset_index(drop=True)


def fit_dates(column, table):
    return [
        fit_dummies(
            day[column].values, [day["size"].values], [day["code"].values], day["cap"].values
        )
        for _, day in table.groupby("date")
    ]


TABLE = create_long_table()
EXPECTED = {column: fit_dates(column, TABLE) for column in FACTORS}
RESIDUALS = np.column_stack([np.concat([fit.resid for fit in EXPECTED[c]]) for c in FACTORS])
SLOPES = [fit.result.params[0] for fit in EXPECTED["mom"]]
LEVELS = np.array(  # The intercept plus each effect.
    [
        np.insert(fit.result.params[1:], 1, [np.nan] * (day == 1))
        for day, fit in enumerate(EXPECTED["mom"])
    ]
)
OPTIONS = {"x": "size", "absorb": "industry", "weights": "cap", "by": "date"}
LABELS = {
    "text": TABLE["industry"],
    "objects": TABLE["industry"].astype(object),
    "nullable-text": TABLE["industry"].astype("string"),
    "categorical": TABLE["industry"].astype("category"),
    "floats": TABLE["code"],
    "small-integers": TABLE["code"].astype("Int8") * 40 - 100,
    "large-integers": TABLE["code"].astype("Int64") * 10**15,
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_long_table_with_each_type_of_label(library, labels):
    table = TABLE.assign(industry=labels)
    table = table if library is pd else pl.from_pandas(table)
    fit = gpureg.ols(table["mom"], **{name: table[column] for name, column in OPTIONS.items()})
    first_column = int(library is pl)  # The dates.
    effects, intercept = fit.effects, fit.intercept.to_numpy().reshape(4, -1)[:, first_column:]
    assert_close(
        effects.to_numpy()[:, first_column:].astype(float) + intercept.astype(float), LEVELS
    )
    assert list(map(str, effects.columns[first_column:])) == list(
        map(str, sorted(set(labels.dropna())))
    )
    assert_close(fit.resid.to_numpy(), RESIDUALS[:, 0])
    assert_close(fit.to_frame()["slope"].to_numpy(), SLOPES)


@pytest.mark.parametrize("missing_value", [np.nan, pd.NA, None])
def test_missing_numpy_string_drops_its_observation(missing_value):
    labels = TABLE["industry"].to_numpy(object, na_value=missing_value)
    arguments = {name: TABLE[column] for name, column in OPTIONS.items()}
    arguments["absorb"] = labels.astype(np.dtypes.StringDType(na_object=missing_value))
    assert_close(gpureg.residualize(TABLE["mom"], **arguments), RESIDUALS[:, 0])


def test_unpaired_table_names_a_remedy_for_its_argument():
    with pytest.raises(ValueError, match=r"absorb is a table .* a list of its columns"):
        gpureg.residualize(TABLE["mom"], absorb=TABLE[["industry", "code"]])
    with pytest.raises(ValueError, match=r"weights has columns of y, .* or pass one column"):
        gpureg.residualize(TABLE[FACTORS], weights=TABLE[["mom"]].abs())


def test_rows_may_be_in_any_order():
    table = TABLE.sample(frac=1, random_state=0)
    residuals = gpureg.residualize(table[FACTORS], **{k: table[c] for k, c in OPTIONS.items()})
    assert_close(residuals.sort_index(), RESIDUALS)


def test_named_label_columns_are_keys_and_not_series():
    table = TABLE[["date", "industry", "ticker", "mom"]]
    fit = gpureg.ols(
        table, TABLE["size"], absorb=["industry", "date"], cov="cluster", clusters="ticker"
    )
    days, tickers = (pd.factorize(TABLE[name])[0] for name in ("date", "ticker"))
    arguments = TABLE["mom"].values, [TABLE["size"].values], [TABLE["code"].values, days]
    expected = fit_dummies(*arguments, cov="cluster", clusters=tickers)
    assert_close(fit.stderr, expected.result.bse[:1])
    assert list(fit.resid) == list(table)
    assert_close(pickle.loads(pickle.dumps(fit)).resid["mom"], expected.resid)


def test_label_column_of_y_is_recognized_by_value():
    table = TABLE[["date", "industry", *FACTORS]]
    options = {"weights": TABLE["cap"].to_numpy(), "by": "date"}
    for y, absorb in (table, table["industry"]), (pl.from_pandas(table), pl.col("industry")):
        result = gpureg.residualize(y, TABLE["size"].to_numpy(), absorb=absorb, **options)
        assert_close(result[FACTORS].to_numpy(), RESIDUALS)


def pivot_column(name):
    return TABLE.pivot(index="date", columns="ticker", values=name)


@pytest.mark.parametrize("library", ["pandas", "polars", "xarray", "numpy", "dask", "torch", "jax"])
def test_wide_table_with_labels_that_change_by_date(library):
    wide = {name: pivot_column(name) for name in ("mom", "size", "cap", "industry")}
    if library == "pandas":
        wide["industry"] = wide["industry"].iloc[::-1, ::-1]
    elif library == "polars":
        wide = {name: pl.from_pandas(table) for name, table in wide.items()}
    elif library == "xarray":
        wide = {
            name: pytest.importorskip("xarray").DataArray(table) for name, table in wide.items()
        }
    else:
        wide = {name: table.to_numpy(copy=True) for name, table in wide.items()}
        if library == "dask":
            wide["mom"] = pytest.importorskip("dask.array").from_array(wide["mom"], (3, 7))
        elif library != "numpy":
            module = pytest.importorskip({"jax": "jax.numpy"}.get(library, library))
            wide["mom"] = module.asarray(wide["mom"].astype(np.float32))
    options = {"x": wide["size"], "absorb": wide["industry"], "weights": wide["cap"], "axis": 1}
    fit, residuals = gpureg.ols(wide["mom"], **options), gpureg.residualize(wide["mom"], **options)
    tolerance = 1e-5 if library in ("torch", "jax") else 1e-11
    effects = np.asarray(fit.effects)[:, -4:]
    intercept = np.asarray(fit.intercept).reshape(4, -1)[:, -1:]
    assert_close(effects + intercept, LEVELS, atol=tolerance)
    expected = TABLE.assign(e=RESIDUALS[:, 0]).pivot(index="date", columns="ticker", values="e")
    assert type(residuals) is type(wide["mom"])
    assert_close(np.asarray(residuals), expected, atol=tolerance)


def test_constant_labels_are_aligned_by_ticker():
    y = pivot_column("value")
    labels = pd.Series(NAMES[np.arange(30) % 4], y.columns, name="sector").iloc[:0:-1]
    fit = gpureg.ols(y, (), absorb=labels, axis=1)
    means = y.T.groupby(labels).mean().T
    pd.testing.assert_frame_equal(fit.effects.add(fit.intercept, axis=0), means, check_freq=False)
    assert fit.resid["S00"].isna().all()


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_polars_expression_selects_several_columns(engine):
    query = (
        pl.from_pandas(TABLE).lazy().with_columns(gpureg.residualize(pl.col(FACTORS), **OPTIONS))
    )
    result = query.filter(pl.col("cap") > 2).collect(engine=engine)
    assert result.schema == query.collect_schema()
    assert_close(result[FACTORS].to_numpy(), RESIDUALS[TABLE["cap"] > 2])
    assert not result["mom"].is_nan().any()


def test_polars_expression_takes_lists_and_works_in_over():
    table = pl.from_pandas(TABLE)
    residuals = gpureg.residualize(
        pl.col("mom"), ["size"], absorb=["industry"], weights=pl.col("cap")
    )
    assert_close(table.select(residuals.over("date"))["mom"], RESIDUALS[:, 0])
    with pytest.raises(ValueError, match="x selects several columns"):
        gpureg.residualize(pl.col("mom"), pl.col("size", "cap"))


def test_lazy_frame_keeps_its_key_columns():
    table = pl.from_pandas(TABLE)
    y = table.lazy().select("date", "industry", *FACTORS)
    query = gpureg.residualize(y, table["size"], absorb="industry", weights=table["cap"], by="date")
    result = query.collect()
    assert result["industry"].equals(table["industry"])
    assert_close(result[FACTORS].to_numpy(), RESIDUALS)


def test_query_with_too_few_rows_gives_missing_residuals():
    table = pl.DataFrame({"date": [0, 1, 1, 1], "y": [5, 1, 2, 6], "x": [1, 0, 1, 2]})
    result = table.select(gpureg.residualize(pl.col("y"), "x").over("date"))
    assert_close(result["y"], [np.nan, 0.5, -1, 0.5])
    query = gpureg.residualize(table.lazy().select("y"))
    assert_close(query.collect()["y"], [1.5, -2.5, -1.5, 2.5])


def test_pandas_expression():
    assert_close(TABLE.assign(e=gpureg.residualize(pd.col("mom"), **OPTIONS))["e"], RESIDUALS[:, 0])


def test_plots_draw_residuals_and_refuse_a_line():
    pytest.importorskip("matplotlib").use("Agg")
    fit = gpureg.ols(TABLE["mom"], **{name: TABLE[column] for name, column in OPTIONS.items()})
    with pytest.raises(ValueError, match="one for each category"):
        gpureg.plot.fit(fit, series="2024-01-02")
    axes = np.ravel(gpureg.plot.residuals(fit, series="2024-01-02"))[0]
    assert "fixed effects" in "".join(axes.get_title(side) for side in ("left", "center"))
