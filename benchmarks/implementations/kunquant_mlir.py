"""KunQuant's CUDA back end. It takes a time-last problem, and transposes it before the timing."""

from functools import cache, partial
from typing import Any

from benchmarks.implementations.gpu import download_array, get_namespace
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.implementations.kunquant import OPERATOR_SUFFIXES
from benchmarks.problem import SLOPE, Problem
from gpureg._lib.typing import Array

# The splitting of time into chunks: KunQuant's default, and two settings that launch more blocks.
LAUNCH_OPTIONS: tuple[dict[str, float], ...] = (
    {},
    {"sm_fill_factor": 16.0},
    {"sm_fill_factor": 16.0, "min_chunk_warmup_factor": 1},
)


def _build_expression(stat: str, win: int, regressor: str | None, y: object) -> Any:
    from KunQuant import ops
    from KunQuant.Op import Input

    if regressor == "time":  # Time has the same variance in every window.
        return ops.WindowedCovariance(y, win, Input("x")) * (12 / (win * (win + 1)))
    if regressor == "x":
        x = Input("x")
        return ops.WindowedCovariance(y, win, x) / ops.WindowedVar(x, win)
    if stat in OPERATOR_SUFFIXES:
        return getattr(ops, f"WindowedLinearRegression{OPERATOR_SUFFIXES[stat]}")(y, win)
    return {"mean": ops.WindowedAvg, "std": ops.WindowedStddev}[stat](y, win)


def build_graph(stats: tuple[str, ...], win: int, regressor: str | None) -> Any:
    """Return the graph of `stats`. Unless `regressor` is None, it has an input "x" beside "y"."""
    from KunQuant.Op import Builder, Input, Output
    from KunQuant.Stage import Function

    builder = Builder()
    with builder:
        y = Input("y")
        for stat in stats:
            Output(_build_expression(stat, win, regressor, y), stat)
    return Function(builder.ops)


@cache
def _compile_graph(
    stats: tuple[str, ...], win: int, regressor: str | None, itemsize: int, is_incremental: bool
) -> Any:
    """Return one executable for all of `stats`. `is_incremental` selects its O(1) formulas."""
    from KunQuant.Driver import KunCompilerConfig
    from KunQuant.jit.cuda import CudaCompilerConfig, compile_func
    from KunQuant.jit.env import get_cuda_compute_capability

    graph_config = KunCompilerConfig(
        dtype="float" if itemsize == 4 else "double",
        input_layout="TS",
        output_layout="TS",
        partition_factor=100,  # One kernel, with no intermediate arrays.
        options={"no_fast_stat": not is_incremental},
    )
    target_config = CudaCompilerConfig(gpu_arch=get_cuda_compute_capability())
    return compile_func(build_graph(stats, win, regressor), graph_config, target_config)


def _make_variants(problem: Problem) -> list[Variant]:
    from KunQuant.jit import KunMLIR

    xp, stats = get_namespace(problem.y), problem.workload.stats
    win = problem.window_length
    executor = KunMLIR.Executor()  # On the default stream, like CuPy's events.
    y = xp.ascontiguousarray(problem.y.T)
    x = problem.x[0] if problem.x else xp.arange(len(y), dtype=y.dtype)
    x_panel = xp.ascontiguousarray(xp.broadcast_to(x[:, None], y.shape))

    def run_graph(regressor: str | None, is_incremental: bool, options: dict[str, float]) -> Any:
        executable = _compile_graph(stats, win, regressor, y.itemsize, is_incremental)
        inputs = {"y": y, "x": x_panel} if regressor else {"y": y}
        outputs = {stat: xp.empty_like(y) for stat in stats}
        executor.runGraph(executable, inputs, outputs=outputs, **options)
        return outputs

    def download_rows(outputs: dict[str, Array]) -> list[Array]:
        return [download_array(outputs[stat]).T for stat in stats]

    graphs: list[tuple[str | None, bool]]
    if problem.x:
        graphs = [("x", False), ("x", True)]
    elif problem.workload == SLOPE:  # Its slope operator loops over the window.
        graphs = [(None, False), ("time", True)]
    else:
        graphs = [(None, False)] if stats[1:] else [(None, False), (None, True)]
    return [
        Variant(partial(run_graph, *graph, options), download_rows)
        for graph in graphs
        for options in LAUNCH_OPTIONS
    ]


KUNQUANT_MLIR = Implementation("KunQuant-MLIR", _make_variants, is_on_device=True)
