"""Input series for tests: random walks, and series that provoke rounding errors."""

import numpy as np


def make_random_walk(shape, seed=0, missing_fraction=0.0, dtype="f8"):
    """Return random walks along the last axis, in which `missing_fraction` of values are NaN."""
    rng = np.random.default_rng(seed)
    y = 100 + rng.normal(size=shape).cumsum(axis=-1)
    y[rng.random(shape) < missing_fraction] = np.nan
    return y.astype(dtype)


def make_noise(*shape):
    """Return standard normal values from a fixed seed."""
    return np.random.default_rng(0).normal(size=shape)


def make_adversarial_series(win, length, dtype):
    """Return series whose rounding errors have one sign, or whose reference values are outliers."""
    time, rng = np.arange(length), np.random.default_rng(win)
    series = [
        1e6 + rng.normal(size=length).cumsum(),
        0.1 * time,
        np.resize([0.1, 77.7, 33.3], length),
        np.where(time % 2, 12.34, 13.57),
        np.where(time == win - 1, 10.13, 11.11),
        np.where(rng.random(length) < 0.03, 0.07, 1.37),
        1e3 * 0.5 ** np.minimum(time / 8, 60),
        np.full(length, 0.3),
    ]
    return np.array(series, dtype)
