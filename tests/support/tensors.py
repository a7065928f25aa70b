"""Import torch or JAX in a test, and the inputs and the reference that their tests share."""

import importlib
import os

import numpy as np
import pytest

Y, X = np.random.default_rng(5).normal(size=(2, 2, 40))
X = X[0]


def import_library(name):
    """Skip the test if the library is missing, but fail if GPUREG_REQUIRE_TORCH=1 requires it."""
    if name == "torch" and os.environ.get("GPUREG_REQUIRE_TORCH") == "1":
        return importlib.import_module(name)
    return pytest.importorskip(name)


def compute_polyfit_slopes(y, win, x=None):
    """Return the slope of each full window of each row of `y`, from `np.polyfit`."""
    x = np.arange(y.shape[1]) if x is None else x
    windows = [slice(start, start + win) for start in range(y.shape[1] - win + 1)]
    slopes = [np.polyfit(x[window], y[:, window].T.astype(float), 1)[0] for window in windows]
    return np.stack(slopes, axis=1)
