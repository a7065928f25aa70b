"""Fama-MacBeth: one cross-section for each month, then each premium's mean with its HAC error."""

import numpy as np
import pandas as pd

import gpureg

# A synthetic long table without a tenth of its rows. The monthly premia are 0.5% and 0.
rng = np.random.default_rng(0)
months = pd.date_range("2015-01-01", periods=120, freq="MS")
panel = pd.DataFrame({"month": months.repeat(200), "stock": np.tile(np.arange(200), 120)})
panel[["value", "size", "noise"]] = rng.normal(size=(len(panel), 3))
panel["ret"] = 0.005 * panel["value"] + 0.08 * panel.pop("noise")
panel = panel.sample(frac=0.9, random_state=0)

monthly = gpureg.ols(panel["ret"], panel[["value", "size"]], by=panel["month"])
premia = gpureg.ols(pd.DataFrame(monthly.slope), (), cov="HAC", lags=6)

table = pd.DataFrame({"premium": premia.intercept, "t": premia.intercept_tstat})
print("Synthetic data", table, sep="\n")
