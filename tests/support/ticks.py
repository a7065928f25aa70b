"""Irregular ticks with repeated times and overnight gaps, which tests of windows in time share."""

import numpy as np
import pandas as pd


def make_ticks(row_count=300, seed=0, symbols="A"):
    """Return a frame of `ts`, `symbol`, `price`, with some missing, and `size`, in time order."""
    rng = np.random.default_rng(seed)
    seconds = rng.choice([0, 1, 60, 300, 63_000], row_count, p=[0.2, 0.2, 0.3, 0.28, 0.02])
    price = 100 + rng.normal(size=row_count).cumsum()
    price[rng.random(row_count) < 0.05] = np.nan
    columns = {
        "ts": np.datetime64("2024-03-07T09:30", "ns") + seconds.cumsum().astype("m8[s]"),
        "symbol": rng.choice(list(symbols), row_count),
        "price": price,
        "size": rng.integers(1, 500, row_count),
    }
    return pd.DataFrame(columns)


def compute_pandas_means(y, times, win, by=None):
    """Return pandas' rolling mean along the last axis of `y`, within the groups of `by`."""
    frame = pd.DataFrame(np.atleast_2d(y).T, pd.DatetimeIndex(times))
    groups = frame.groupby(np.zeros(len(frame)) if by is None else np.asarray(by))
    return (
        groups.transform(lambda group: group.rolling(win).mean()).to_numpy().T.reshape(np.shape(y))
    )
