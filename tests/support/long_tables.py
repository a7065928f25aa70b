"""Random long tables, and control over how they are pivoted."""

import numpy as np

from gpureg._containers.long_format import blocks


def make_long_table(seed, density, series_count=7, day_count=60):
    """Return wide `y` and `x`, and the series and day indices of their rows, in random order.

    About the fraction `density` of all cells has a row, and every day has at least one.
    """
    rng = np.random.default_rng(seed)
    shape = series_count, day_count
    has_row = rng.random(shape) < density * rng.uniform(0.2, 1.8, (series_count, 1))
    has_row[rng.integers(series_count, size=day_count), np.arange(day_count)] = True
    y, x = np.where(has_row, 100 + rng.normal(size=(2, *shape)), np.nan)
    y[rng.random(shape) < 0.05] = np.nan
    return y, x, *rng.permutation(np.argwhere(has_row)).T


def force_packed_blocks(monkeypatch):
    """Make even a small table take the path of large, sparse ones."""
    monkeypatch.setattr(blocks, "MAX_CELLS_PER_ROW", 0)
    monkeypatch.setattr(blocks, "CELL_ALLOWANCE", 0)


def fit_slope(window):
    """Return the slope of the finite values of `window` on their positions."""
    positions = np.flatnonzero(np.isfinite(window))
    return np.polyfit(positions, window[positions], 1)[0]
