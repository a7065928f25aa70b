"""`--x`: benchmarks among the stocks, in columns and in other files."""

import numpy as np
import pytest
import statsmodels.api as sm

from tests.support.command_prices import PRICES, RETURNS


@pytest.mark.parametrize(
    "source",
    [
        "wide.csv --x MKT --x SMB",
        "wide.csv --x mkt,smb",
        "long.csv --x MKT,SMB",
        "columns.csv --x MKT,SMB",
        "stocks.csv --x factors.csv",
        "stocks.csv --x wide.csv:MKT,SMB",
        "stocks.csv --x MKT.csv --x SMB.csv --x-price level",
        "stocks.csv --x percent.csv --x-holds percent",
    ],
)
def test_each_benchmark_syntax_matches_statsmodels(fetch_results, source):
    PRICES.stack().rename_axis(["date", "ticker"]).rename("close").to_csv("long.csv")
    PRICES.reset_index().melt(["date", "MKT", "SMB"], None, "ticker", "close").to_csv("columns.csv")
    PRICES[["A", "B"]].to_csv("stocks.csv")
    PRICES[["MKT", "SMB"]][::-1].to_csv("factors.csv")
    (100 * RETURNS[["MKT", "SMB"]]).to_csv("percent.csv")
    for name in "MKT", "SMB":
        PRICES[name].rename("level").to_csv(f"{name}.csv")
    table = fetch_results(
        f"regress {source} --returns --win 12 --stats slope,ci_low,r2 --level 0.9"
    )
    fit = sm.OLS(RETURNS.B[-12:], sm.add_constant(RETURNS[["MKT", "SMB"]][-12:])).fit()
    assert list(table) == ["slope_MKT", "slope_SMB", "ci_low_MKT", "ci_low_SMB", "r2"]
    assert list(table.index.levels[0]) == ["A", "B"]
    expected = [*fit.params[1:], *fit.conf_int(0.1)[0][1:], fit.rsquared]
    np.testing.assert_allclose(table.loc["B"].iloc[-1], expected)


def test_benchmark_returns_span_the_same_dates_as_the_stocks(fetch_results, run_gpureg):
    PRICES.A[::5].to_csv("weekly.csv")
    weekly = np.log(PRICES[::5]).diff().dropna()
    table = fetch_results("ols weekly.csv --x wide.csv:MKT --log-returns --no-intercept")
    assert table.slope.item() == pytest.approx(sm.OLS(weekly.A, weekly.MKT).fit().params.item())
    assert "A lacks 24 dates" in run_gpureg("ols wide.csv --x weekly.csv")


def test_benchmark_of_returns_is_compounded_over_the_stock_periods(fetch_results):
    PRICES.A[::5].to_csv("weekly.csv")
    (100 * RETURNS.MKT).to_csv("daily.csv")
    weekly = PRICES[::5].pct_change().dropna()
    table = fetch_results("ols weekly.csv --x daily.csv --x-holds percent --returns")
    assert table.slope.item() == pytest.approx(np.polyfit(weekly.MKT[1:], weekly.A[1:], 1)[0])
    weekly.MKT.to_csv("coarse.csv")
    assert (
        fetch_results("ols wide.csv --x coarse.csv --x-holds returns --returns").slope.isna().all()
    )
