"""Barra's beta: 252 days with a half-life of 63, for stocks that have at least 126 of them."""

from importlib.resources import files

import pandas as pd

import gpureg

SAMPLE_PATH = files("gpureg") / "cli/data/sample_prices.csv"
returns = gpureg.returns(pd.read_csv(SAMPLE_PATH, index_col="Date", parse_dates=True))
market = returns.mean(axis=1)  # An equal-weighted index of the five stocks.

beta = gpureg.slope(returns, gpureg.Decay(halflife=63, win=252), x=market, min_periods=126)

print(beta.tail())
