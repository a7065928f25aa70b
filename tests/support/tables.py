"""One small data set as a wide table, a long table and plain arrays, for the container tests."""

import numpy as np
import pandas as pd
import polars as pl
import xarray as xr

import gpureg

ARRAY_ENGINE = {"engine": "array"}
DAYS, TICKERS = pd.bdate_range("2024-01-01", periods=14, name="date"), ["c", "a", "b"]
Y, X = 50 + np.random.default_rng(0).normal(size=(2, 14, 3))
Y[5, 1] = np.nan
WIDE, WIDE_X = (pd.DataFrame(values, DAYS, TICKERS) for values in (Y, X))
MARKET = pd.Series(X[:, 0], DAYS, name="market")
LONG = WIDE.rename_axis(columns="ticker").stack().rename("close").reset_index().dropna()
LONG = LONG.sample(frac=1, random_state=0)
# The date and ticker index in `Y` of each row of `LONG`.
LONG_INDICES = DAYS.get_indexer(LONG.date), pd.Index(TICKERS).get_indexer(LONG.ticker)


def convert_to_polars(frame):
    return pl.from_pandas(frame.reset_index())


def convert_to_xarray(frame):
    return xr.DataArray(frame, dims=("date", "ticker")[: frame.ndim])


def compute_array_slopes(x=None):
    """Return the slopes of the unlabelled `Y`, which every container must reproduce."""
    return gpureg.slope(Y, 4, x=x, axis=0, pad=True, **ARRAY_ENGINE)


def get_close_column(result):
    return (result.collect() if isinstance(result, pl.LazyFrame) else result)["close"].to_numpy()


KEY_OPTIONS = {"by": "ticker", "time": "date", **ARRAY_ENGINE}
