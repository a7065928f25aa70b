"""Idiosyncratic volatility: the annualised residual volatility on three factors, over 63 days."""

import numpy as np
import pandas as pd

import gpureg

# Synthetic returns, with idiosyncratic volatilities of 10%, 20% and 40% a year.
rng = np.random.default_rng(0)
days = pd.bdate_range("2023-01-02", periods=250)
factors = pd.DataFrame(rng.normal(0, 0.01, (250, 3)), days, ["mkt", "smb", "hml"])
noise = rng.normal(0, [0.1, 0.2, 0.4], (250, 3)) / 252**0.5
returns = pd.DataFrame(factors.to_numpy() @ rng.normal(1, 0.5, (3, 3)) + noise, days, [*"ABC"])

fit = gpureg.regress(returns, 63, x=factors, stats=("slope", "resid_std"))
volatility = fit.resid_std * 252**0.5
latest = fit.to_frame().loc[days[-1]]  # A row for each stock, with slope_mkt, slope_smb and so on.

print("Synthetic data", volatility.tail(), latest, sep="\n")
