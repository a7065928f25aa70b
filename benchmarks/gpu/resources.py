"""Print the compiler's figures for the kernels of the usual calls, as Markdown. It needs no GPU."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from benchmarks.gpu import compiler
from benchmarks.gpu.kernel_cases import STATISTICS, KernelCase
from gpureg._engines.cuda.build import build_kernel
from gpureg._engines.cuda.parameters import Parameters
from gpureg._engines.cuda.planning import create_plan

SHARED_LIMIT = compiler.SHARED_BYTES - compiler.RESERVED_SHARED_BYTES
WINDOWS = (20, 252)
COLUMNS = (
    *("Call", "Window", "dtype", "Time", "Items per thread", "Instructions"),
    *("Registers", "Spilled bytes", "Shared KiB", "Occupancy"),
)
# These do not follow the tuned table, so their figures show what a change to a template costs.
REFERENCE_LAUNCHES = {
    KernelCase("slope", 20, "float32", False): Parameters(9, 96, 1, 40, 1),
    KernelCase("slope", 20, "float64", False): Parameters(9, 96, 1, 64, 1),
    KernelCase("slope", 20, "float64", True): Parameters(9, 16, 16, 64, 0),
    KernelCase("beta", 252, "float64", False): Parameters(9, 288, 1, 64, 1),
    KernelCase("three factors", 60, "float64", False): Parameters(5, 128, 1, 96, 1),
    KernelCase("slope, gaps", 60, "float64", False): Parameters(9, 128, 1, 168, 1),
}


class Resources(NamedTuple):
    """What one launch needs of an sm_90 multiprocessor."""

    items_per_thread: int
    instruction_count: int
    register_count: int
    spilled_bytes: int
    shared_bytes: int
    occupancy: float


def measure_resources(case: KernelCase, parameters: Parameters | None = None) -> Resources:
    """Compile the last kernel of `case`, which writes its results."""
    job, layout = case.create_job(), case.create_layout()
    launch = create_plan(job, layout, case.dtype, SHARED_LIMIT, parameters).launches[-1]
    kernel = build_kernel(launch.template, launch.variant).kernel
    compiled = compiler.compile_kernel(kernel)
    return Resources(
        launch.variant.items_per_thread,
        len(compiler.disassemble(compiled.cubin)),
        compiled.register_count,
        compiled.spilled_bytes,
        launch.geometry.shared_bytes,
        compiler.compute_occupancy(launch.geometry, compiled.register_count),
    )


def list_tuned_cases(names: Sequence[str]) -> Iterator[KernelCase]:
    """Yield the cases of those keys of `STATISTICS`."""
    for name in names:
        windows = WINDOWS if STATISTICS[name].is_bounded else (1,)
        for window, dtype, is_time_major in product(windows, ("float32", "float64"), (False, True)):
            yield KernelCase(name, window, dtype, is_time_major)


def format_table(launches: Mapping[KernelCase, Parameters | None]) -> Iterator[str]:
    """Yield the lines of a Markdown table. A case without parameters takes the engine's."""
    yield f"| {' | '.join(COLUMNS)} |"
    yield "|---" * len(COLUMNS) + "|"
    for case, parameters in launches.items():
        *figures, shared_bytes, occupancy = measure_resources(case, parameters)
        window = case.window if STATISTICS[case.name].is_bounded else "all"
        call = (case.name, window, case.dtype, "first" if case.is_time_major else "last")
        cells = (*call, *figures, f"{shared_bytes / 1024:.1f}", f"{occupancy:.0%}")
        yield f"| {' | '.join(map(str, cells))} |"


def main(arguments: Sequence[str] | None = None) -> None:
    """Print the table."""
    parser = argparse.ArgumentParser("python run.py kernels", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--call", action="append", choices=list(STATISTICS), help="default: all")
    choice.add_argument("--reference", action="store_true", help="fixed launch parameters")
    options = parser.parse_args(arguments)
    tuned_cases = dict.fromkeys(list_tuned_cases(options.call or list(STATISTICS)))
    for line in format_table(REFERENCE_LAUNCHES if options.reference else tuned_cases):
        print(line, flush=True)


if __name__ == "__main__":
    main()
