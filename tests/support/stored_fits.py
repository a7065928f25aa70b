"""The calls whose fits version 0.1.0 wrote to tests/ols/pickles. Never regenerate those files."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import gpureg

DAYS = pd.bdate_range("2024-01-01", periods=8, name="date")
X = np.array([1.0, 3, 2, 5, 4, 7, 9, 8])
WIDE = pd.DataFrame({"a": X * X, "b": [4, 1, np.nan, 2, 6, 3, 0, 5]}, DAYS)
LONG = pd.DataFrame(
    {"ticker": [*"ba"] * 8, "step": np.repeat(range(8), 2), "y": WIDE[["b", "a"]].values.ravel()}
).assign(x=np.repeat(X, 2))[1:]
ROWS = [0, 1, 2, 4, 6, 7]

fit_by_qr = partial(gpureg.ols, engine="array")


def fit_jax_array():
    import jax.numpy as jnp

    return fit_by_qr(jnp.asarray(WIDE.values.T), X)


STORED_CALLS = {
    "pandas-series": lambda: fit_by_qr(WIDE.a, X, weights=X, cov="HC3"),
    "pandas-calendar": lambda: fit_by_qr(WIDE.iloc[ROWS], X[ROWS], calendar=DAYS, cov="HAC"),
    "pandas-cross-section": lambda: fit_by_qr(WIDE.assign(c=X).reset_index(), [1, 2, 4], axis=1),
    "pandas-grouped": lambda: fit_by_qr(LONG, "x", by="ticker", time="step"),
    "polars-wide": lambda: fit_by_qr(pl.from_pandas(WIDE.reset_index()), X),
    "polars-grouped": lambda: fit_by_qr(pl.from_pandas(LONG), "x", by="ticker", time="step"),
    "xarray": lambda: fit_by_qr(WIDE.to_xarray().to_dataarray(), X),
    "numpy-grouped": lambda: fit_by_qr(LONG.y.values, LONG.x.values, by=[*LONG.ticker]),
    "jax": fit_jax_array,
}
