"""RSRS: the slope of the high on the low over 18 days, as a z-score over 600 days."""

import numpy as np
import polars as pl

import gpureg

# Synthetic highs and lows, since the sample has only closing prices.
rng = np.random.default_rng(0)
close = 100 * np.exp(rng.normal(0, 0.01, 1000).cumsum())
high_offset, low_offset = rng.exponential(0.006, (2, 1000))
prices = pl.DataFrame({"high": close * (1 + high_offset), "low": close * (1 - low_offset)})

rsrs = pl.col("rsrs")
prices = prices.with_columns(rsrs=gpureg.slope(pl.col("high"), 18, x="low"))
prices = prices.with_columns(z=(rsrs - gpureg.mean(rsrs, 600)) / gpureg.std(rsrs, 600))

print("Synthetic data", prices.tail(5).write_csv(float_precision=3), sep="\n")
