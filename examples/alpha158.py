"""Alpha158's trend features (BETA, RSQR and RESI) for a long polars table of the sample prices."""

from importlib.resources import files

import polars as pl

import gpureg

SAMPLE_PATH = files("gpureg") / "cli/data/sample_prices.csv"
wide_prices = pl.read_csv(SAMPLE_PATH.read_bytes(), try_parse_dates=True, infer_schema_length=None)
features = wide_prices.unpivot(
    index="Date", variable_name="ticker", value_name="close"
).drop_nulls()

close = pl.col("close")
for win in 5, 10, 20, 30, 60:
    fit = gpureg.regress(close, win, stats=("slope", "r2", "resid"), by="ticker", time="Date")
    features = features.with_columns(
        (fit.slope / close).alias(f"BETA{win}"),
        fit.r2.alias(f"RSQR{win}"),
        (fit.resid / close).alias(f"RESI{win}"),
    )

print(features.group_by("ticker", maintain_order=True).last().write_csv(float_precision=4))
