"""`gpureg ols` with `--absorb`, `--clusters` and `--by date`, against dummy regressions."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from gpureg.cli import batches
from tests.support.command_prices import DAYS

_rng = np.random.default_rng(0)
PANEL = pd.DataFrame(
    {
        "date": np.tile(DAYS[:12], 15),
        "ticker": np.repeat([f"S{index:02}" for index in range(15)], 12),
        "close": 50 + _rng.normal(size=180),
        "value": _rng.normal(size=180),
        "cap": _rng.uniform(1, 5, 180),
        "industry": np.repeat(["Oil", "Banks", "Tech"], 60),
        "regime": np.r_[np.tile(["calm", "wild"], 6), _rng.choice(["wild", "flat", "calm"], 168)],
    }
)
PANEL.loc[[30, 100], "close"] = np.nan
PANEL["ret"] = PANEL.close / PANEL.groupby("ticker").close.shift() - 1
PANEL = PANEL.dropna(subset="close")


@pytest.fixture(autouse=True)
def panel_csv(working_directory):
    PANEL.to_csv("panel.csv", index=False)


def compute_effects(fit, rows, column, weights):
    """Return each category's dummy coefficient, less their weighted mean over `rows`."""
    effects = pd.Series({name: fit.params[f"{column}[{name}]"] for name in set(rows[column])})
    return effects - np.average(effects[rows[column]], weights=weights)


def test_each_stock_absorbs_its_own_categories_across_files(fetch_results, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROW_COUNT", 1)
    panel = PANEL.assign(regime=PANEL.regime.drop(index=14))
    panel[:12].to_csv("a.csv")
    panel[12:].to_parquet("b.parquet")
    options = "--x value --absorb regime --stats slope,stderr,effects"
    table = fetch_results(f"ols a.csv b.parquet {options}").droplevel("date")
    assert np.isnan(table.effects_flat["S00"])
    for ticker, rows in panel.dropna(subset="regime").groupby("ticker"):
        fit = smf.ols("close ~ 0 + regime + value", rows).fit()
        effects = compute_effects(fit, rows, "regime", None).add_prefix("effects_")
        expected = {"slope": fit.params.value, "stderr": fit.bse.value, **effects}
        assert table.loc[ticker].dropna().to_dict() == pytest.approx(expected)


def test_the_summary_of_one_stock_without_a_ticker_column(run_gpureg):
    rows = PANEL[PANEL.ticker == "S01"].assign(time=range(12))
    rows[["date", "close", "regime"]].to_csv("S01.csv", index=False)
    output = run_gpureg("ols S01.csv --absorb regime --plot residuals.png")
    expected = smf.ols("close ~ regime + time", rows).fit().params.time
    assert float(re.search(r"^time +(\S+)", output, re.M)[1]) == pytest.approx(expected, 1e-4)


def test_each_date_is_a_weighted_cross_section(run_gpureg):
    options = "--returns --x value --absorb industry --weights cap --stats slope,tstat,effects"
    output = run_gpureg(f"ols panel.csv --by date {options} --out out.csv")
    table = pd.read_csv("out.csv", index_col="date", parse_dates=True)
    assert list(table.index) == list(DAYS[:12])
    assert table.iloc[0].isna().all()
    for date, rows in PANEL.dropna().groupby("date"):
        fit = smf.wls("ret ~ 0 + industry + value", rows, weights=rows.cap).fit()
        effects = compute_effects(fit, rows, "industry", rows.cap).add_prefix("effects_")
        expected = {"slope": fit.params.value, "tstat": fit.tvalues.value, **effects}
        assert table.loc[date].to_dict() == pytest.approx(expected)
        assert re.search(rf"{date:%F} +{fit.params.value:.5g} ", output)


def test_two_absorbed_columns_with_clustered_errors(run_gpureg):
    options = "--absorb industry --absorb regime --cov cluster --clusters regime"
    run_gpureg(f"ols panel.csv --by date --x value {options} --out out.parquet")
    rows = PANEL[PANEL.date == DAYS[11]]
    fit = smf.ols("close ~ industry + regime + value", rows).fit(
        cov_type="cluster", cov_kwds={"groups": rows.regime.factorize()[0]}
    )
    actual = pd.read_parquet("out.parquet").iloc[-1]
    assert [actual.slope, actual.stderr] == pytest.approx([fit.params.value, fit.bse.value])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("panel.csv --absorb industry", "pass --by date"),
        ("panel.csv --absorb sector", "--absorb 'sector' is not a column"),
        ("wide.csv --absorb A", "--absorb 'A' is not a column"),
        ("panel.csv --x value --absorb value", "also read as numbers"),
        ("panel.csv --stats effects", "exactly one --absorb"),
        ("panel.csv --cov cluster", "--clusters"),
        ("panel.csv --absorb regime --no-intercept", "no effect with --absorb, whose"),
        ("panel.csv --by date", "needs regressors"),
        ("panel.csv --by date --x S00", "the same for all stocks"),
        ("panel.csv --by date --x value --cov HAC", "an order in time"),
        ("panel.csv --by date --x value --plot a.png", "--plot draws stocks"),
    ],
)
def test_an_error_names_the_option(run_gpureg, command, expected):
    assert expected in run_gpureg(f"ols {command}", status=2)
