"""TA-Lib's moving slope."""

from functools import partial

import numpy as np

from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.implementations.parallel import map_in_threads
from benchmarks.problem import Problem
from gpureg._lib.typing import Array


def _make_per_stock_variants(problem: Problem) -> list[Variant]:
    """Call TA-Lib once for each series."""
    from talib import LINEARREG_SLOPE

    win = problem.window_length
    if problem.y.ndim == 1:
        return [Variant(partial(LINEARREG_SLOPE, problem.y, win), np.atleast_2d)]

    def compute_slopes(rows: Array) -> Array:
        out = np.empty(rows.shape)
        for index, row in enumerate(rows):
            out[index] = LINEARREG_SLOPE(row, win)
        return out

    return [
        Variant(lambda: compute_slopes(problem.rows), np.asarray),
        Variant(lambda: compute_slopes(np.ascontiguousarray(problem.rows)), np.asarray),
        Variant(lambda: map_in_threads(compute_slopes, problem.rows), np.concatenate),
    ]


def _make_flattened_variants(problem: Problem) -> list[Variant]:
    """Call TA-Lib on all series end to end: on one thread, and on all cores."""
    from talib import LINEARREG_SLOPE

    win = problem.window_length

    def compute_slopes(rows: Array) -> Array:
        slopes: Array = LINEARREG_SLOPE(rows.ravel(), win)
        return slopes.reshape(rows.shape)

    return [
        Variant(lambda: compute_slopes(problem.rows), np.asarray),
        Variant(lambda: map_in_threads(compute_slopes, problem.rows), np.concatenate),
    ]


PER_STOCK = Implementation("TA-Lib per stock", _make_per_stock_variants)
FLATTENED = Implementation("TA-Lib flattened", _make_flattened_variants)
FLATTENED_SERIAL = Implementation(
    "TA-Lib flattened, one thread", lambda problem: _make_flattened_variants(problem)[:1]
)
