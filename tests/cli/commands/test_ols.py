"""`gpureg ols`."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.diagnostic import het_breuschpagan

from gpureg.cli import batches
from tests.support.command_prices import PRICES


def test_ols_agrees_with_statsmodels_across_a_gap_and_across_batches(fetch_results, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROW_COUNT", 1)
    PRICES.assign(A=PRICES.A[3:-1]).to_csv("wide.csv")
    stats = "slope,stderr,ci_high,bp_pvalue,nobs"
    table = fetch_results(f"ols wide.csv --x MKT --cov HAC --lags 2 --level 0.8 --stats {stats}")
    for name, subset in ("A", PRICES[3:-1]), ("SMB", PRICES):
        x = sm.add_constant(subset.MKT)
        fit = sm.OLS(subset[name], x).fit("qr", "HAC", {"maxlags": 2}, use_t=True)
        bp_pvalue = het_breuschpagan(fit.resid, x)[3]
        expected = [fit.params.MKT, fit.bse.MKT, fit.conf_int(0.2)[1].MKT, bp_pvalue, len(subset)]
        np.testing.assert_allclose(table.loc[name, subset.index[-1]], expected)


def test_ols_without_x_fits_a_trend_and_prints_a_summary_for_one_stock(run_gpureg):
    stock = pd.DataFrame({"close": PRICES.A, "volume": np.arange(1, 31)})
    stock.to_csv("ACME.csv")
    output = run_gpureg("ols ACME.csv --weights volume --start 2024-01-22 --end 2024-02-09")
    subset = stock["2024-01-22":"2024-02-09"]
    expected = np.polyfit(np.arange(len(subset)), subset.close, 1, w=np.sqrt(subset.volume))[0]
    assert float(re.search(r"^time +(\S+)", output, re.M)[1]) == pytest.approx(expected, 1e-5)
    assert "Durbin-Watson" in output
