"""NumPy loops that fit one cross-section for each day. They compute no standard errors."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

import gpureg
from benchmarks.implementations.interface import Implementation, OutputRows, Variant
from benchmarks.implementations.parallel import map_in_threads
from benchmarks.problem import RESIDUALIZE, Problem
from gpureg._lib.typing import Array

LSTSQ_DAYS_PER_CORE = 10

# Returns the coefficients, from a (stock, column) design and one or several columns of y.
type Solver = Callable[[Array, Array], Array]


def _solve_with_lstsq(design: Array, y: Array) -> Array:
    return np.linalg.lstsq(design, y)[0]


def _solve_normal_equations(design: Array, y: Array) -> Array:
    return np.linalg.solve(design.T @ design, design.T @ y)


def _build_designs(problem: Problem) -> Array:
    """Return (day, stock, column) designs: x, and then a constant or a dummy for each category.

    Each is column-major, as LAPACK stores a matrix.
    """
    if problem.absorb is None:
        constants = [np.ones_like(problem.x[0])]
    else:
        constants = [problem.absorb == code for code in range(problem.category_count)]
    return np.stack([*problem.x, *constants], axis=1, dtype=float).mT


def _make_variants(solve: Solver, problem: Problem) -> list[Variant]:
    """Loop over the days with the threads of BLAS, or on all cores with one BLAS thread each."""
    from threadpoolctl import ThreadpoolController

    designs, controller = _build_designs(problem), ThreadpoolController()
    has_residuals = problem.workload == RESIDUALIZE
    # For residuals, y becomes (day, stock, factor), column-major for each day.
    y = np.ascontiguousarray(problem.y.swapaxes(0, 1)).mT if has_residuals else problem.y

    def fit_day(design: Array, y: Array) -> Array:
        coefficients = solve(design, y)
        return y.T - coefficients.T @ design.T if has_residuals else coefficients

    def fit_days(designs: Array, y: Array) -> list[Array]:
        return list(map(fit_day, designs, y))

    def fit_days_in_threads() -> list[Array]:
        with controller.limit(limits=1, user_api="blas"):
            return [day for chunk in map_in_threads(fit_days, designs, y) for day in chunk]

    def split_outputs(days: list[Array]) -> OutputRows:
        outputs = np.stack(days, axis=1)
        if has_residuals:
            return problem.view_as_rows(outputs)
        if problem.absorb is not None:  # The effects have a mean of 0 over the stocks.
            effects = outputs[len(problem.x) :]
            effects -= np.take_along_axis(effects.T, problem.absorb, axis=1).mean(axis=1)
        return list(outputs[:, :, None])

    stats = tuple(stat for stat in problem.workload.stats if stat != "stderr")
    checked_problem = replace(problem, workload=replace(problem.workload, stats=stats))
    return [
        Variant(run, split_outputs, checked_problem=checked_problem)
        for run in (partial(fit_days, designs, y), fit_days_in_threads)
    ]


def _make_lstsq_variants(problem: Problem) -> list[Variant]:
    """Fit the first few days, the same number on each core."""
    day_count = LSTSQ_DAYS_PER_CORE * gpureg.get_threads()
    sample = problem.convert_arrays(lambda array: array[..., :day_count, :])
    return [
        variant._replace(work_ratio=sample.y.size / problem.y.size)
        for variant in _make_variants(_solve_with_lstsq, sample)
    ]


LSTSQ = Implementation("NumPy lstsq", _make_lstsq_variants)
NORMAL_EQUATIONS = Implementation(
    "NumPy normal equations", partial(_make_variants, _solve_normal_equations)
)
