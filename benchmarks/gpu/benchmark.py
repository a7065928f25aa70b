"""`python -m benchmarks.gpu.benchmark`: check and time the GPU cases, and write their report."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpureg
from benchmarks import machine
from benchmarks.accuracy import measure_accuracy
from benchmarks.gpu import report
from benchmarks.gpu.backend import CudaBackend
from benchmarks.gpu.cases import CASES
from benchmarks.gpu.cells import Cell, check_cell, find_cell, time_cell
from benchmarks.gpu.runs import PRICES_FILE_NAME, Run, list_runs, load_problem, save_inputs
from benchmarks.gpu.targets import list_targets
from benchmarks.gpu.workers import Outcome, WorkerPool
from benchmarks.implementations import gpu
from benchmarks.measure import describe_problem
from benchmarks.options import (
    add_report_options,
    create_report_directory,
    describe_source,
    load_prices,
)
from benchmarks.report import PAGE_NAME, RESULTS_FILE_NAME, write_json
from gpureg._lib.typing import Array

DEFAULT_DIRECTORY = Path("report/gpu")
CHECK_TIMEOUT, TIMING_TIMEOUT = 90, 45  # Seconds for one cell, including a worker's start.
CHECK_TIME_FRACTION = 0.6  # The checks may take this fraction of `--timeout`.
SAVE_INTERVAL_SECONDS = 2

type Entries = dict[Cell, dict[str, Any]]


def create_parser() -> argparse.ArgumentParser:
    """Return the parser of the benchmark's options."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu.benchmark", description=__doc__)
    add_report_options(parser, CASES, DEFAULT_DIRECTORY)
    add = parser.add_argument
    add("--timeout", type=float, default=420, help="seconds to measure for at most (default: 420)")
    add("--workers", type=int, help="processes that compile and check (default: one per core)")
    add("--commit", help="the commit that the report names (default: git's, if there is one)")
    return parser


def _prepare_runs(
    pool: WorkerPool, directory: Path, runs: list[Run], entries: Entries
) -> Iterator[dict[str, Any]]:
    """Save the inputs, and yield each run's record. Its "times" are the values of `entries`."""
    owners = dict.fromkeys(run.get_input_owner() for run in runs)
    for run, outcome in pool.run_tasks(partial(save_inputs, directory), owners, CHECK_TIMEOUT):
        if outcome.error:
            raise RuntimeError(f"the inputs of {run} could not be saved: {outcome.error}")
    for run in runs:
        problem = load_problem(directory, run)
        if description := describe_problem(problem):
            times = {
                implementation.name: entries.setdefault(
                    find_cell(run, implementation),
                    {"ours": implementation.is_gpureg, "absent": "not measured"},
                )
                for implementation in run.case.implementations
            }
            names = {"case": run.case_name, "dtype": run.dtype, "axis": run.axis}
            targets = list_targets(run.case, problem)
            yield names | description | {"targets": targets, "times": times}


def _rank_cell(cell: Cell) -> int:
    """Order the cells so that a timeout drops the peers first, before gpureg or the copy."""
    if cell.run.case.workload.method:  # Robust fits compile longest, so they start first.
        return 0
    return 2 if cell.implementation in cell.run.case.peers else 1


def _record_outcome(entry: dict[str, Any], outcome: Outcome) -> None:
    entry.update(outcome.value or {})
    if outcome.error:
        entry["absent"] = "failed"
        entry["failures"] = [*entry.get("failures", ()), outcome.error]
        entry.pop("form_errors", None)
        entry.pop("seconds", None)
    elif "seconds" in entry:
        del entry["absent"]


def _measure_cells(
    pool: WorkerPool, backend: CudaBackend, directory: Path, entries: Entries, timeout: float
) -> Iterator[tuple[str, Cell]]:
    """Fill `entries`, and yield the phase and the cell after each step.

    All workers check at once. Each cell is then timed by the worker that checked it, which still
    holds its compiled kernels, while the others are blocked.
    """
    start, cells = time.monotonic(), sorted(entries, key=_rank_cell)
    check, worker_indices = partial(check_cell, backend, directory), {}
    for cell, outcome in pool.run_tasks(
        check, cells, CHECK_TIMEOUT, start + CHECK_TIME_FRACTION * timeout
    ):
        _record_outcome(entries[cell], outcome)
        worker_indices[cell] = outcome.worker_index
        yield "checked", cell
    for cell in cells:
        if variant_errors := entries[cell].pop("form_errors", None):
            measure = partial(time_cell, backend, directory, variant_errors)
            ((_, outcome),) = pool.run_tasks(
                measure, [cell], TIMING_TIMEOUT, start + timeout, worker_indices[cell]
            )
            _record_outcome(entries[cell], outcome)
            yield "timed", cell


def _measure_accuracy(pool: WorkerPool, deadline: float) -> dict[str, Any]:
    """Return the CUDA engine's errors on hard inputs, or why they are missing."""
    measure = partial(measure_accuracy, with_peers=False)
    ((_, outcome),) = pool.run_tasks(measure, [(gpu.TRANSFERS,)], TIMING_TIMEOUT, deadline)
    return {"accuracy": outcome.value or {}, "accuracy_failure": outcome.error}


def list_gpureg_failures(results: dict[str, Any]) -> list[str]:
    """Return a line for each result of gpureg that is wrong or missing."""
    failures = [
        f"{name}, {report.describe_run(run)}: {'; '.join([absent, *entry.get('failures', ())])}"
        for run in results["runs"]
        for name, entry in run["times"].items()
        if entry["ours"] and (absent := entry.get("absent"))
        if (name, absent) != (gpu.TENSORS.name, "not installed")
    ]
    if results["accuracy_failure"]:
        failures.append(f"accuracy on hard inputs: {results['accuracy_failure']}")
    return failures + [
        f"{name}, {title}, {input_name}: error {error}, above {table['limit']}"
        for title, table in results["accuracy"].items()
        for name, errors in table["errors"].items()
        for input_name, error in errors.items()
        if isinstance(error, str) or error > table["limit"]
    ]


def _run_benchmark(
    options: argparse.Namespace, backend: CudaBackend, prices: Array, results: dict[str, Any]
) -> None:
    """Fill `results`, and save them every few seconds."""
    start = saved_at = time.monotonic()
    runs = list_runs(case for case in CASES if not options.case or case.name in options.case)
    entries: Entries = {}
    with (
        tempfile.TemporaryDirectory(prefix="gpureg-benchmark-") as directory_name,
        WorkerPool(options.workers or backend.count_workers(), backend.release_memory) as pool,
    ):
        directory = Path(directory_name)
        np.save(directory / PRICES_FILE_NAME, prices)
        results["runs"] = list(_prepare_runs(pool, directory, runs, entries))
        timeout = options.timeout - (time.monotonic() - start)
        for phase, cell in _measure_cells(pool, backend, directory, entries, timeout):
            now = time.monotonic()
            print(
                f"{now - start:.1f} s: {phase}", cell.implementation_name, *cell.run, entries[cell]
            )
            if now - saved_at > SAVE_INTERVAL_SECONDS:
                sys.stdout.flush()
                write_json(results, options.out / RESULTS_FILE_NAME)
                saved_at = now
        results.update(_measure_accuracy(pool, start + options.timeout))


def main(arguments: Sequence[str] | None = None, backend: CudaBackend | None = None) -> int:
    """Run the benchmark. The exit status is 1 if a result of gpureg is wrong or missing."""
    parser, backend = create_parser(), backend or CudaBackend()
    options = parser.parse_args(arguments)
    try:
        backend.require_device()
        prices = load_prices(options)
        create_report_directory(options.out)
    except (gpureg.EngineUnavailableError, OSError, ValueError) as error:
        parser.error(str(error))

    results = {
        "date": date.today().isoformat(),
        "commit": options.commit or machine.find_commit(),
        "source": describe_source(options),
        "series": len(prices),
        "length": prices.shape[1],
        "machine": machine.describe_machine(),
        "runs": [],
        "accuracy": {},
        "accuracy_failure": "not measured",
    }
    try:
        _run_benchmark(options, backend, prices, results)
    finally:
        write_json(results, options.out / RESULTS_FILE_NAME)
        report.write_report(results, options.out)
    failures = list_gpureg_failures(results)
    print(*failures, f"Wrote {options.out / PAGE_NAME}", sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
