"""The `gpureg` command and a polars script. Each is a process from one Parquet file to another."""

import shutil
import subprocess
import sys
import weakref
from functools import partial
from tempfile import mkdtemp

from benchmarks.implementations import tables
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import Problem, TimeWindow
from gpureg._lib.typing import Array

POLARS_SCRIPT = """
import sys
import polars as pl
input_path, output_path, expression_path = sys.argv[1:]
statistic = pl.Expr.deserialize(expression_path).over("ticker")
pl.read_parquet(input_path).select("date", "ticker", statistic).write_parquet(output_path)
"""


def _list_gpureg_arguments(problem: Problem) -> list[str]:
    win = problem.win
    option = "--halflife" if isinstance(win, TimeWindow) and win.is_halflife else "--win"
    return [
        *("-m", "gpureg", "regress", "--price", "y", "--stats", problem.workload.function),
        *(option, win.text if isinstance(win, TimeWindow) else str(win)),
        *(("--x", "x") if problem.x else ()),
        *(() if problem.weights is None else ("--weights", "w")),
    ]


def _make_variants(is_gpureg: bool, problem: Problem) -> list[Variant]:
    import polars as pl

    directory = mkdtemp()
    input_path, output_path, expression_path = (
        f"{directory}/{name}" for name in ("prices.parquet", "out.parquet", "expression.bin")
    )
    table = tables.build_long_table(problem).cast({"ticker": pl.String})
    table.drop(["w"] * (problem.weights is None)).write_parquet(input_path)
    tables.build_polars_expression(problem, "y", "w").meta.serialize(expression_path)
    arguments = ["-c", POLARS_SCRIPT, input_path, output_path, expression_path]
    if is_gpureg:
        arguments = [*_list_gpureg_arguments(problem), input_path, "--out", output_path]

    def run_process() -> None:
        process = subprocess.run([sys.executable, *arguments], capture_output=True, check=False)
        if process.returncode:
            raise RuntimeError(process.stderr.decode())

    def read_result(_: None) -> Array:
        result = pl.read_parquet(output_path).sort("date", "ticker")
        return tables.pivot_long_result(problem, result.drop("date", "ticker"))

    weakref.finalize(run_process, shutil.rmtree, directory)
    return [Variant(run_process, read_result)]


GPUREG = Implementation("command", partial(_make_variants, True), is_gpureg=True)
POLARS = Implementation("polars script", partial(_make_variants, False))
