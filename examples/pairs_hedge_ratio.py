"""A pair's hedge ratio over 60 days, and the z-score of the latest residual."""

from importlib.resources import files

import polars as pl

import gpureg

SAMPLE_PATH = files("gpureg") / "cli/data/sample_prices.csv"
pair = pl.read_csv(SAMPLE_PATH.read_bytes(), columns=["Date", "IBM", "MSFT"], try_parse_dates=True)

fit = gpureg.regress(pair["IBM"], 60, x=pair["MSFT"], stats=("slope", "resid", "resid_std"))
pair = pair.hstack(fit.to_frame()).rename({"slope": "hedge_ratio"})
pair = pair.with_columns(z=pl.col("resid") / pl.col("resid_std"))

print(pair.tail(5).write_csv(float_precision=3))
