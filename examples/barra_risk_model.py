"""A Barra-style model: daily market, industry and style returns, and a neutralised signal."""

import numpy as np
import polars as pl

import gpureg

# A synthetic long table of 200 stocks on 60 days. The signal is correlated with size.
rng = np.random.default_rng(0)
size, value, signal, noise = rng.normal(size=(4, 60 * 200))
panel = pl.DataFrame({"size": size, "value": value, "signal": signal + size}).with_columns(
    day=np.arange(60).repeat(200),
    industry=pl.Series(np.tile(rng.choice(["bank", "energy", "retail", "tech"], 200), 60)),
    ret=0.001 * value + 0.02 * noise + rng.normal(0, 0.01, 60).repeat(200),
    root_cap=np.exp(size / 2),
)

styles = ["size", "value"]
options = {"absorb": panel["industry"], "weights": panel["root_cap"], "by": panel["day"]}
fit = gpureg.ols(panel["ret"], panel[styles], **options)
market_returns, industry_returns, style_returns = fit.intercept, fit.effects, fit.slope

# Each stock's specific return, and the part of the signal that no factor explains.
residuals = gpureg.residualize(
    pl.col("ret", "signal"), styles, absorb="industry", weights="root_cap", by="day"
)
neutral = panel.with_columns(residuals)

with pl.Config(ascii_tables=True):
    print("Synthetic data", industry_returns.tail(3), neutral.tail(3), sep="\n")
