"""The hedge ratio of every pair of stocks over 60 days, and the most correlated pair today."""

from importlib.resources import files

import numpy as np
import pandas as pd

import gpureg

SAMPLE_PATH = files("gpureg") / "cli/data/sample_prices.csv"
returns = gpureg.returns(pd.read_csv(SAMPLE_PATH, index_col="Date", parse_dates=True))

# y has the axes (stock, hedge, day). Broadcasting repeats each series without copying it.
values, tickers = returns.to_numpy().T, returns.columns
y = np.broadcast_to(values[:, None], (len(values), *values.shape))
fit = gpureg.regress(y, 60, x=values, stats=("slope", "r2"))

hedge_ratios = pd.DataFrame(fit.slope[..., -1], tickers, tickers)
r2 = pd.DataFrame(fit.r2[..., -1], tickers, tickers).mask(np.eye(len(tickers), dtype=bool))
print(hedge_ratios.round(2))
print("Closest pair:", *r2.stack().idxmax())
