"""Clenow's momentum: the annualised 90-day slope of the log price, times its R²."""

from importlib.resources import files

import numpy as np
import pandas as pd

import gpureg

SAMPLE_PATH = files("gpureg") / "cli/data/sample_prices.csv"
prices = pd.read_csv(SAMPLE_PATH, index_col="Date", parse_dates=True)

fit = gpureg.regress(np.log(prices), 90, stats=("slope", "r2"))
momentum = np.expm1(250 * fit.slope) * fit.r2

print(momentum.iloc[-1].sort_values(ascending=False))
