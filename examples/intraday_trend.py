"""A 30-minute trend of each symbol's ticks, which restarts at every day's open."""

import numpy as np
import pandas as pd

import gpureg

# Synthetic ticks of two symbols, at random seconds of three trading days.
rng = np.random.default_rng(0)
seconds = np.sort(86_400 * rng.integers(0, 3, 3000) + rng.integers(0, 23_400, 3000))
ticks = pd.DataFrame({"ts": pd.Timestamp("2024-03-05 09:30") + pd.to_timedelta(seconds, "s")})
ticks["symbol"] = rng.choice(["KO", "PEP"], len(ticks))
ticks["price"] = 100 + pd.Series(rng.normal(0, 0.02, len(ticks))).groupby(ticks["symbol"]).cumsum()

# Without the day as a key, a window longer than the night, or a decay, would reach the last close.
session = (ticks["symbol"], ticks["ts"].dt.date)
for name, win in ("trend", "30min"), ("decayed_trend", gpureg.Decay(halflife="10min")):
    per_day = gpureg.slope(ticks["price"], win, by=session, time=ticks["ts"], min_periods=10)
    ticks[name] = per_day / 24

print("Synthetic data; price change per hour", ticks.tail(5).round({"price": 2}), sep="\n")
