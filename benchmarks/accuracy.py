"""The errors of gpureg and its peers on inputs that are ill-conditioned for running sums."""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.implementations import factor_libraries, filters, moments, public_api, talib
from benchmarks.implementations.interface import Implementation
from benchmarks.measure import get_tolerance, suppress_warnings
from benchmarks.problem import MEAN, SLOPE, Problem, Workload
from benchmarks.reference import compute_errors
from gpureg._lib.typing import Array

WINDOW_LENGTH, SERIES_LENGTH, EVENT_INDEX = 20, 2520, 500
INDEX_LEVELS = 50 * np.exp(np.random.default_rng(3).normal(0, 0.01, SERIES_LENGTH).cumsum())


class AccuracyTable(NamedTuple):
    """A `workload` on the regressors `x`, and the `peers` that gpureg is compared with."""

    workload: Workload
    peers: tuple[Implementation, ...]
    x: tuple[Array, ...] = ()


TABLES = {
    "slope": AccuracyTable(
        SLOPE,
        (
            filters.PINV,
            talib.PER_STOCK,
            moments.NUMBAGG,
            moments.POLARS,
            moments.PANDAS,
            *factor_libraries.ALL,
        ),
    ),
    "mean": AccuracyTable(MEAN, (moments.BOTTLENECK, moments.NUMBAGG, moments.PANDAS)),
    "slope on an index": AccuracyTable(SLOPE, (moments.NUMBAGG,), x=(INDEX_LEVELS,)),
}


def make_hard_inputs() -> dict[str, Array]:
    """Return eight random walks near 50, with a different modification under each name."""
    steps = np.random.default_rng(2).normal(0, 0.02, (8, SERIES_LENGTH))
    prices, time = 50 * np.exp(steps.cumsum(axis=1)), np.arange(SERIES_LENGTH)
    return {
        "plain prices": prices,
        "a level of 1e9": prices + 1e9,
        "after a spike of 1e17": np.where(time == EVENT_INDEX, 1e17, prices),
        "after a NaN": np.where(time == EVENT_INDEX, np.nan, prices),
        "after an inf": np.where(time == EVENT_INDEX, np.inf, prices),
        "after a fall by 1e9": np.where(time > EVENT_INDEX, prices, prices * 1e9),
    }


def _measure_max_error(implementation: Implementation, problem: Problem) -> float | str:
    """Return the maximum error in the windows after the event, or the reason why there is none."""
    try:
        variant = implementation.make_variants(problem)[0]
        assert variant.to_rows
        rows = variant.to_rows(variant.run())
    except ImportError:
        return "not installed"
    max_error = float(compute_errors(problem, rows, EVENT_INDEX + WINDOW_LENGTH)[0].max())
    return max_error if np.isfinite(max_error) else "NaN or inf"


def measure_accuracy(
    engines: tuple[Implementation, ...] = (public_api.CPU, public_api.ARRAY),
    *,
    with_peers: bool = True,
) -> dict[str, dict[str, Any]]:
    """Return for each table gpureg's "limit", and the "errors" by implementation and input."""
    results = {}
    with suppress_warnings():
        for title, (workload, peers, x) in TABLES.items():
            problems = {
                name: Problem(workload, y, WINDOW_LENGTH, x=x)
                for name, y in make_hard_inputs().items()
            }
            errors = {
                implementation.name: {
                    name: _measure_max_error(implementation, problem)
                    for name, problem in problems.items()
                }
                for implementation in (engines + peers if with_peers else engines)
            }
            tolerance = get_tolerance(problems["plain prices"], workload.stats[0])
            results[title] = {"limit": tolerance, "errors": errors}
    return results
