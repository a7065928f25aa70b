"""The table of one regression for each day, on arrays and on long tables."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import gpureg
from benchmarks.implementations import cross_sections, public_api
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import ABSORBED_CROSS_SECTION, CROSS_SECTION, RESIDUALIZE, Problem
from benchmarks.sweep.cells import Cell, Grid, Shape, measure_problem
from gpureg._lib.typing import Array

CHECKED_DAY_COUNT, INDUSTRY_COUNT, FACTOR_COUNT = 2, 11, 3
PEERS = (cross_sections.NORMAL_EQUATIONS,)


def _make_long_table_variants(is_polars: bool, problem: Problem) -> list[Variant]:
    """Build a table with a row for each day and stock, sorted by day."""
    import pandas as pd
    import polars as pl

    day_count, stock_count = problem.x[0].shape
    dates = np.datetime64("2010-01-01", "us") + np.arange(day_count) * np.timedelta64(1, "D")
    create_series = pl.Series if is_polars else pd.Series
    by = create_series(dates.repeat(stock_count))
    x = tuple(create_series(values.ravel()) for values in problem.x)
    if problem.workload == RESIDUALIZE:
        columns = {f"y{index}": values.ravel() for index, values in enumerate(problem.y)}
        run = partial(gpureg.residualize, (pl if is_polars else pd).DataFrame(columns), x, by=by)
        return [Variant(run, lambda result: result.to_numpy().T.reshape(-1, stock_count))]

    y = create_series(problem.y.ravel())
    absorb = None if problem.absorb is None else create_series(problem.absorb.ravel())

    def compute_statistics() -> list[Any]:
        fit = gpureg.ols(y, x, by=by, absorb=absorb)
        return [getattr(fit, stat) for stat in problem.workload.stats]

    def split_outputs(statistics: list[Any]) -> Iterator[Array]:
        for statistic in statistics:
            for table in statistic if isinstance(statistic, tuple) else [statistic]:
                values = table[:, 1:] if is_polars else table  # The first column has the dates.
                yield from values.to_numpy().reshape(day_count, -1).T[:, :, None]

    return [Variant(compute_statistics, split_outputs)]


INTERFACES = {
    "NumPy": public_api.CPU,
    "long pandas": Implementation("pandas", partial(_make_long_table_variants, False), True),
    "long polars": Implementation("polars", partial(_make_long_table_variants, True), True),
}


def _iterate_cells(shape: Shape, y: Array) -> Iterator[Cell]:
    generator = np.random.default_rng(1)
    regressor_count = min(shape.regressor_count, y.shape[1] // 4)
    x = tuple(generator.normal(size=(regressor_count, *y.shape)))
    industries = np.tile(generator.permutation(y.shape[1]) % INDUSTRY_COUNT, (len(y), 1))
    factors = generator.normal(size=(FACTOR_COUNT, *y.shape))
    problem = Problem(CROSS_SECTION, y - y.mean(), None, x=x, sample_count=CHECKED_DAY_COUNT)
    problems = {
        "ols": problem,
        "ols, absorb": replace(problem, workload=ABSORBED_CROSS_SECTION, absorb=industries),
        "residualize": replace(problem, workload=RESIDUALIZE, y=factors),
    }
    for interface_name, interface in INTERFACES.items():
        for name, problem in problems.items():
            yield f"{interface_name}: {name}", partial(measure_problem, problem, interface, PEERS)


SHAPES = {
    "1 × 100 × 3": Shape(1, 100, regressor_count=3),
    "2,003 × 97 × 2": Shape(2003, 97, regressor_count=2),
    "251 × 503 × 7": Shape(251, 503, regressor_count=7),
    "61 × 3,001 × 23": Shape(61, 3001, 2, regressor_count=23),
    "7 × 50,000 × 13": Shape(7, 50_000, 2, regressor_count=13),
}
GRID = Grid("Cross-sections", SHAPES, _iterate_cells)
