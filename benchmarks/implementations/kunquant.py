"""KunQuant, which compiles all outputs of a problem into one module."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

import gpureg
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import Problem
from gpureg._lib.typing import Array

OPERATOR_SUFFIXES = {"slope": "Slope", "r2": "RSqaure", "resid": "Resi"}  # KunQuant's spelling.
TIME_MAJOR_LAYOUT = "TS"
BLOCKED_LAYOUT = "STs"  # (blocks of series, time, series in a block)
LAYOUTS = (TIME_MAJOR_LAYOUT, BLOCKED_LAYOUT)


@cache
def _compile_library(outputs: tuple[tuple[int, str], ...], dtype: str) -> Any:
    """Return a library with a module for each layout. `outputs` has (window, statistic) pairs."""
    from KunQuant import ops
    from KunQuant.Driver import KunCompilerConfig
    from KunQuant.jit import cfake
    from KunQuant.Op import Builder, Input, Output
    from KunQuant.Stage import Function

    graphs = []
    for layout in LAYOUTS:
        builder = Builder()
        with builder:
            y = Input("y")
            for win, stat in outputs:
                operator = getattr(ops, f"WindowedLinearRegression{OPERATOR_SUFFIXES[stat]}")
                Output(operator(y, win), f"{stat}{win}")
        config = KunCompilerConfig(dtype=dtype, input_layout=layout, output_layout=layout)
        config.options["no_fast_stat"] = "no_warn"  # Use its fast formulas, without a warning.
        graphs.append((layout, Function(builder.ops), config))
    library_name = "_".join([dtype, *(f"{stat}{win}" for win, stat in outputs)])
    return cfake.compileit(graphs, library_name, cfake.CppCompilerConfig())


def _make_variant(layout: str, problem: Problem) -> Variant:
    from KunQuant.runner import KunRunner

    outputs = tuple((subproblem.window_length, stat) for subproblem, stat in problem.outputs)
    dtype = "float" if problem.y.itemsize == 4 else "double"
    module = _compile_library(outputs, dtype).getModule(layout)
    executor = KunRunner.createMultiThreadExecutor(gpureg.get_threads())
    y = problem.rows
    series_count, length = y.shape
    if layout == BLOCKED_LAYOUT:
        y = np.pad(y, ((0, -series_count % module.blocking_len), (0, 0)), "edge")
        y = y.reshape(-1, module.blocking_len, length)
    inputs = {"y": np.ascontiguousarray(y.mT)}

    def unpack_rows(result: Mapping[str, Array]) -> Iterator[Array]:
        for win, stat in outputs:
            yield result[f"{stat}{win}"].mT.reshape(-1, length)[:series_count]

    return Variant(partial(KunRunner.runGraph, executor, module, inputs, 0, length), unpack_rows)


KUNQUANT = Implementation(
    "KunQuant", lambda problem: [_make_variant(layout, problem) for layout in LAYOUTS]
)
TIME_MAJOR = Implementation(
    "KunQuant, time-major only", lambda problem: [_make_variant(TIME_MAJOR_LAYOUT, problem)]
)
