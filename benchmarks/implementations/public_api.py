"""gpureg itself, called through its public functions."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal

import gpureg
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import RESIDUALIZE, Problem, TimeWindow
from gpureg._lib import buffer_pool
from gpureg._lib.typing import Array

type EngineName = Literal["array", "cpu", "cuda"] | None
type Result = Array | gpureg.Regression | Sequence[Result]


def build_keywords(engine: EngineName, problem: Problem) -> dict[str, Any]:
    """Return the arguments of the problem's function that follow `y` and `win`."""
    keywords = {"axis": problem.axis, "min_periods": problem.min_periods, "engine": engine}
    x_keyword = {"x": problem.x if len(problem.x) > 1 else problem.x[0]} if problem.x else {}
    return {**problem.workload.options, **x_keyword, **problem.keyword_arrays, **keywords}


def build_window(problem: Problem) -> object:
    """Return the `win` argument of a `problem` with a single window."""
    win, time = problem.win, problem.time
    if time is None or not isinstance(win, TimeWindow):
        return win
    duration = win.text if time.dtype.kind == "M" else gpureg.Duration(win.nanoseconds)
    return gpureg.Decay(halflife=duration) if win.is_halflife else duration


def _compute_ols_statistics(engine: EngineName, problem: Problem) -> list[Result]:
    """Fit, and read each statistic. A fit computes them lazily, so reading is part of the work."""
    keywords: dict[str, Any] = {"axis": problem.axis, "engine": engine, **problem.keyword_arrays}
    fit = gpureg.ols(problem.y, problem.x, **keywords)
    members = (getattr(fit, stat) for stat in problem.workload.stats)
    return [member() if callable(member) else member for member in members]


def bind_call(engine: EngineName, problem: Problem) -> Callable[[], Result]:
    """Return a call of the public function at each window of `problem`, with new output arrays."""
    if problem.workload == RESIDUALIZE:
        return partial(gpureg.residualize, problem.y, problem.x, axis=problem.axis, engine=engine)
    if problem.win is None:
        return partial(_compute_ols_statistics, engine, problem)
    function = getattr(gpureg, problem.workload.function)
    calls = [
        partial(function, problem.y, build_window(subproblem), **build_keywords(engine, problem))
        for subproblem in problem.subproblems
    ]
    return (lambda: [call() for call in calls]) if len(calls) > 1 else calls[0]


def iterate_outputs(problem: Problem, result: Result) -> Iterator[Array]:
    """Yield the arrays in the `result` of a call from `bind_call`, each laid out like `y`."""
    if isinstance(result, gpureg.Regression):
        result = [getattr(result, stat) for stat in problem.workload.stats]
    if isinstance(result, Sequence):
        for item in result:
            yield from iterate_outputs(problem, item)
    elif problem.workload.function == "ols":  # Each series is one window, so add a time axis.
        outputs = result.reshape(len(result), -1).T
        yield from outputs[:, None, :] if problem.axis == 0 else outputs[:, :, None]
    elif result.ndim > problem.y.ndim:
        yield from (result[..., index] for index in range(result.shape[-1]))
    else:
        yield result


def make_host_variants(engine: EngineName, problem: Problem) -> list[Variant]:
    """Call gpureg with `engine` on the NumPy arrays of `problem`."""

    def iterate_rows(result: Result) -> Iterator[Array]:
        return map(problem.view_as_rows, iterate_outputs(problem, result))

    return [Variant(bind_call(engine, problem), iterate_rows)]


def _make_unpooled_variants(problem: Problem) -> list[Variant]:
    """Empty the pool of result buffers before each call, which then gets new pages."""
    (variant,) = make_host_variants(None, problem)

    def run_on_new_pages() -> object:
        buffer_pool.clear_pool()
        return variant.run()

    return [variant._replace(run=run_on_new_pages)]


CPU = Implementation("gpureg cpu", partial(make_host_variants, None), is_gpureg=True)
CPU_ON_NEW_PAGES = Implementation("gpureg cpu, new pages", _make_unpooled_variants, is_gpureg=True)
ARRAY = Implementation("gpureg array", partial(make_host_variants, "array"), is_gpureg=True)
