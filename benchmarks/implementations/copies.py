"""Array copies, which measure the available memory bandwidth."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.implementations.parallel import map_in_threads
from benchmarks.problem import Problem
from gpureg._lib.typing import Array


def _copy_in_threads(array: Array) -> Array:
    out = np.empty_like(array)
    map_in_threads(np.copyto, out, array)
    return out


def _make_result_variants(copy: Callable[[Array], Array], problem: Problem) -> list[Variant]:
    """Copy one array of the size of each output."""
    sources = [problem.y.ravel()[: subproblem.result_size] for subproblem, _ in problem.outputs]
    return [Variant(lambda: [copy(source) for source in sources], None)]


def _make_input_variants(problem: Problem) -> list[Variant]:
    """Copy every input array, for problems whose regressors are larger than y."""
    sources = problem.y, *problem.x, *problem.keyword_arrays.values()
    return [Variant(lambda: [_copy_in_threads(source) for source in sources], None)]


INPUT = Implementation("copy", lambda problem: [Variant(problem.y.copy, None)])
INPUT_THREADED = Implementation(
    "copy on all cores", lambda problem: [Variant(partial(_copy_in_threads, problem.y), None)]
)
ALL_INPUTS_THREADED = Implementation("a copy of each input on all cores", _make_input_variants)
RESULTS = Implementation("a copy of each result", partial(_make_result_variants, np.copy))
RESULTS_THREADED = Implementation(
    "a copy of each result on all cores", partial(_make_result_variants, _copy_in_threads)
)
