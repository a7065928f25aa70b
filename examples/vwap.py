"""Each symbol's volume-weighted average price over five minutes, and a trade's distance from it."""

import numpy as np
import pandas as pd

import gpureg

rng = np.random.default_rng(0)
seconds = np.sort(rng.uniform(0, 3600, 2000))
trades = pd.DataFrame(
    {
        "time": pd.Timestamp("2024-01-02 09:30") + pd.to_timedelta(seconds, "s"),
        "symbol": rng.choice(["AAA", "BBB", "CCC"], 2000),
        "price": 100 + 0.02 * rng.normal(size=2000).cumsum(),
        "size": 100 * rng.integers(1, 50, 2000),
    }
)

options = {"weights": trades["size"], "by": trades["symbol"], "time": trades["time"]}
fit = gpureg.regress(trades["price"], "5min", stats=("mean", "zscore"), **options)
trades = trades.assign(vwap=fit.mean, z=fit.zscore)

print(trades.groupby("symbol").tail(1).round({"price": 3, "vwap": 3, "z": 2}))
