"""`--risk-free`: alpha and its t-statistic, against statsmodels on excess returns."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

pytest.importorskip("duckdb")

DAYS = pd.bdate_range("2025-01-06", periods=80, name="date")
RNG = np.random.default_rng(3)
RETURNS = pd.DataFrame(RNG.normal(0.001, 0.01, (80, 3)), DAYS, ["A", "MKT", "SMB"])
RETURNS["RF"] = RNG.uniform(1e-4, 3e-4, 80)
PRICES = 50 * (1 + RETURNS).cumprod()
FACTORS = RETURNS[["SMB", "RF"]].assign(**{"Mkt-RF": RETURNS["MKT"] - RETURNS["RF"]})


@pytest.fixture
def run_ols(run_gpureg):
    PRICES.to_csv("all.csv")
    PRICES["A"].to_csv("daily.csv")
    PRICES["A"][::5].to_csv("weekly.csv")
    (100 * FACTORS).to_csv("factors.csv")

    return lambda arguments, status=0: run_gpureg(f"ols {arguments} --out out.csv", status)


def assert_alpha(y, x):
    expected = sm.OLS(y, sm.add_constant(x), missing="drop").fit()
    actual = pd.read_csv("out.csv", index_col="ticker").loc["A"]
    assert actual["intercept"] == pytest.approx(expected.params["const"])
    assert actual["intercept_tstat"] == pytest.approx(expected.tvalues["const"])


@pytest.mark.parametrize("factors", ["factors.csv:Mkt-RF,SMB", "factors.csv"])
def test_factor_recipe_gives_alpha(run_ols, factors):
    recipe = f"daily.csv --returns --x {factors} --x-holds percent"
    assert "includes the risk-free rate" in run_ols(recipe)
    assert "of excess returns" in run_ols(f"{recipe} --risk-free factors.csv:RF")
    assert_alpha((RETURNS["A"] - RETURNS["RF"])[1:], FACTORS[["Mkt-RF", "SMB"]][1:])


@pytest.mark.parametrize("scale", ["returns", "log-returns"])
@pytest.mark.parametrize(
    "rate", ["factors.csv:RF --risk-free-holds percent", "all.csv:RF --risk-free-holds prices"]
)
def test_rate_is_compounded_and_subtracted_from_a_benchmark_of_prices(run_ols, scale, rate):
    run_ols(f"weekly.csv --{scale} --x all.csv:MKT --risk-free {rate}")
    returns = PRICES[::5].pct_change() if scale == "returns" else np.log(PRICES[::5]).diff()
    assert_alpha(returns["A"] - returns["RF"], returns["MKT"] - returns["RF"])


def test_rate_among_the_stocks_is_not_fitted(run_ols):
    output = run_ols("all.csv --returns --x MKT --risk-free RF --risk-free-holds prices")
    assert "intercept_tstat" in output
    assert list(pd.read_csv("out.csv")["ticker"]) == ["A", "SMB"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--risk-free factors.csv:RF", "pass --returns"),
        ("--returns --risk-free factors.csv:RF", "needs --risk-free-holds"),
        ("--returns --risk-free-holds percent", "without --risk-free"),
        ("--returns --risk-free factors.csv --risk-free-holds percent", "name one series"),
        ("--returns --risk-free factors.csv:RF --risk-free-holds returns", "not an annual yield"),
    ],
)
def test_invalid_rate_error_names_the_cause(run_ols, options, message):
    assert message in run_ols(f"daily.csv {options}", status=2)
