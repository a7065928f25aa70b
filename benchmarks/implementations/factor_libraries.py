"""py-alpha-lib and screamer, which have a compiled function for each moving statistic."""

import numpy as np

from benchmarks import inputs
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import Problem
from gpureg._lib.typing import Array

# The names that differ from gpureg's by more than letter case.
ALPHA_NAMES = {"corr": "CORR2", "skew": "SKEWNESS", "kurt": "KURTOSIS"}


def _list_rows(problem: Problem) -> list[Array]:
    """Return y and each regressor as contiguous (series, time) arrays."""
    return [np.ascontiguousarray(problem.view_as_rows(array)) for array in (problem.y, *problem.x)]


def _make_alpha_variants(problem: Problem) -> list[Variant]:
    """Pass all series end to end. The library splits them among its own threads."""
    import alpha

    name, arrays = problem.workload.function, _list_rows(problem)
    function = getattr(alpha, ALPHA_NAMES.get(name, name.upper()))
    columns = [array.ravel() for array in arrays]

    def compute_statistic() -> Array:
        alpha.set_ctx(groups=len(arrays[0]), flags=alpha.FLAG_STRICTLY_CYCLE)
        return np.asarray(function(*columns, problem.window_length))

    return [Variant(compute_statistic, lambda result: result.reshape(arrays[0].shape))]


def _make_screamer_variants(problem: Problem) -> list[Variant]:
    """Call once for each series, which is as fast as its call on a time-major array."""
    import screamer

    name, arrays = problem.workload.function, _list_rows(problem)
    arrays = list(map(inputs.select_first_fifth, arrays))
    if name == "slope":
        function = screamer.RollingPoly1(problem.window_length, derivative_order=1)
    else:
        function = getattr(screamer, f"Rolling{name.title()}")(problem.window_length)
    work_ratio = len(arrays[0]) / len(problem.rows)
    return [Variant(lambda: list(map(function, *arrays)), np.array, work_ratio)]


ALL = (
    Implementation("py-alpha-lib", _make_alpha_variants),
    Implementation("screamer, one thread", _make_screamer_variants),
)
