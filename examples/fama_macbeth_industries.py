"""Fama-MacBeth within industries, beside a pooled fit with errors clustered by month."""

import numpy as np
import pandas as pd

import gpureg

# A synthetic long table. The premium of value is 0.5%, and banks are both cheap and lucky.
rng = np.random.default_rng(0)
panel = pd.DataFrame({"month": pd.date_range("2020-01-01", periods=60, freq="MS").repeat(200)})
panel["industry"] = np.tile(rng.choice(["bank", "energy", "retail", "tech"], 200), 60)
is_bank = panel["industry"] == "bank"
panel["value"] = rng.normal(size=len(panel)) + 2 * is_bank
panel["ret"] = 0.005 * panel["value"] + 0.02 * is_bank + rng.normal(0, 0.08, len(panel))

monthly = gpureg.ols(panel["ret"], panel["value"], absorb=panel["industry"], by=panel["month"])
premium = gpureg.ols(monthly.slope, (), cov="HAC", lags=6)

effects = [panel["month"], panel["industry"]]
pooled = gpureg.ols(
    panel["ret"], panel["value"], absorb=effects, cov="cluster", clusters=panel["month"]
)

print("Synthetic data")
print(f"Fama-MacBeth: {premium.intercept:.4f}, t = {premium.intercept_tstat:.2f}")
print(f"Pooled:       {pooled.slope:.4f}, t = {pooled.tstat:.2f}")
