"""Sweep the CUDA engine's launch parameters on this GPU, and write the table of the fastest.

Rows that are not selected keep their values. Processes compile in parallel, and take turns on the
device.
"""

import argparse
import csv
import json
import multiprocessing
import re
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import AbstractContextManager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpureg
from benchmarks.gpu import timing
from benchmarks.gpu.kernel_cases import LENGTH, SERIES_COUNT, STATISTICS, KernelCase
from gpureg._engines.array import engine as array_engine
from gpureg._engines.cuda import device, parameters
from gpureg._engines.cuda.engine import create_executor, plan_without_spills
from gpureg._engines.cuda.parameters import Parameters, Workload
from gpureg._engines.cuda.planning import apply_shared_design
from gpureg._lib import cuda_runtime

TABLE_PATH = Path(parameters.__file__).with_name(parameters.TABLE_FILE)
WINDOWS = (5, 20, 60, 252, 1000)
SCAN_ITEM_COUNTS = (5, 9, 13, 17, 27)
REGISTER_LIMITS = (40, 48, 64, 80, 96, 128, 255)
THREAD_COUNTS = (4, 8, 16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 512)
SCREENING_CALL_COUNT, FINALIST_COUNT, CHECKED_SERIES_COUNT = 4, 4, 3


class Result(NamedTuple):
    """A case's fastest parameters, their share of copy bandwidth, and every time in seconds."""

    case: KernelCase
    workload: Workload
    best: Parameters
    bandwidth_share: float
    seconds: list[tuple[Parameters, float]]


def describe_case(case: KernelCase) -> Workload:
    """Return the key of the row that `case` sets."""
    job = apply_shared_design(case.create_job(), case.create_layout(), case.dtype)
    return parameters.describe_workload(job, case.dtype, case.is_time_major)


def list_candidates(case: KernelCase, workload: Workload) -> list[Parameters]:
    """Return each block shape, with as many registers as it can have up to 128."""
    if workload.algorithm == "scan":
        item_counts = list(SCAN_ITEM_COUNTS)
    else:  # A thread keeps a partial state for each item.
        fitting = [n for n in parameters.ITEM_COUNTS if n * workload.value_count <= 130]
        item_counts = [n for n in fitting if n <= case.window][-3:]
    widths = (4, 8, 16, 32, 64) if case.is_time_major else (1, 2, 4)
    candidates = []
    for item_count, thread_count, width in product(item_counts, THREAD_COUNTS, widths):
        size = thread_count * width
        if 64 <= size <= 1024 and size % 32 == 0 and (case.is_time_major or thread_count % 32 == 0):
            registers = 128 if size <= 512 else 80 if size <= 768 else 64
            for uses_tile in (0, 1) if case.is_time_major else (1,):
                candidates.append(Parameters(item_count, thread_count, width, registers, uses_tile))
    return candidates


def vary_registers(ranking: Iterable[Parameters]) -> list[Parameters]:
    """Return other register limits, for the best shapes of the two best kinds of kernel."""
    shapes: dict[tuple[int, int], list[Parameters]] = {}
    for candidate in ranking:
        shapes.setdefault((candidate.items_per_thread, candidate.uses_tile), []).append(candidate)
    return [
        candidate._replace(max_registers=limit)
        for candidates in list(shapes.values())[:2]
        for candidate, limit in product(candidates[:5], REGISTER_LIMITS)
    ]


class _Search:
    """The search for one case. It uses the device only while it holds `lock`."""

    def __init__(self, case: KernelCase, host_inputs: list[Any], lock: AbstractContextManager[Any]):
        self.case, self.host_inputs, self.lock = case, host_inputs, lock
        self.job, self.layout = case.create_job(), case.create_layout()
        self.workload = describe_case(case)
        self.executors: dict[Parameters, Any] = {}
        self.seen_launches: set[Any] = set()
        self.seconds: dict[Parameters, float] = {}

    def screen(self, candidates: Iterable[Parameters], buffers: Sequence[Any]) -> list[Parameters]:
        """Time briefly those that give a new plan. Return all so far, the fastest first."""
        for candidate in candidates:
            plan = plan_without_spills(self.job, self.layout, np.dtype(self.case.dtype), candidate)
            if plan.launches not in self.seen_launches and plan.max_value_count == 2**63:
                self.seen_launches.add(plan.launches)
                self.executors[plan.parameters] = create_executor(self.job, plan)
        with self.lock:
            for candidate in [each for each in self.executors if each not in self.seconds]:
                call = self.bind(candidate, buffers)
                call()  # The timed calls queue behind this one.
                self.seconds[candidate] = timing.time_batch(call, SCREENING_CALL_COUNT, 0)[0]
        return sorted(self.seconds, key=self.seconds.__getitem__)

    def bind(self, candidate: Parameters, buffers: Sequence[Any]) -> Any:
        execute, library = self.executors[candidate], device.get_library()
        return timing.rotate_calls([partial(execute, *arrays, library) for arrays in buffers])

    def check(self, candidate: Parameters, inputs: list[Any], out: Any) -> None:
        """Compare the last series with the array engine's results on the host."""
        last = slice(-CHECKED_SERIES_COUNT, None)
        index = (slice(None), last) if self.case.is_time_major else (last, slice(None))
        out.fill(0)
        self.executors[candidate](inputs, out, device.get_library())
        actual = out[:, *index].get()
        expected = np.empty_like(actual)
        array_engine.run_job(self.job, [array[index] for array in self.host_inputs], expected)
        tolerance = 1e-4 if self.case.dtype == "float32" else 1e-6
        message = f"{self.case} with {candidate}"
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=message)

    def run(self, device_inputs: Sequence[list[Any]]) -> Result:
        import cupy

        shape = list(self.case.shape)
        shape[self.job.axis] = self.job.count_windows(LENGTH)
        buffers = [
            (inputs, cupy.empty((self.job.accumulator.output_count, *shape), self.case.dtype))
            for inputs in device_inputs
        ]
        ranking = self.screen(list_candidates(self.case, self.workload), buffers)
        finalists = self.screen(vary_registers(ranking), buffers)[:FINALIST_COUNT]
        y, out = device_inputs[0][0], buffers[0][1]
        copies = [
            partial(target.data.copy_from_device_async, source.data, y.nbytes)
            for source, target in ((inputs[0], cupy.empty_like(y)) for inputs in device_inputs)
        ]
        with self.lock:
            final_seconds = {
                candidate: timing.time_call(self.bind(candidate, buffers)).device_seconds
                for candidate in finalists
            }
            copy_seconds = timing.time_call(timing.rotate_calls(copies)).device_seconds
            best = min(final_seconds, key=final_seconds.__getitem__)
            self.check(best, *buffers[0])
        share = (y.nbytes + out.nbytes) / final_seconds[best] / (2 * y.nbytes / copy_seconds)
        return Result(self.case, self.workload, best, share, list(self.seconds.items()))


def tune_cases(cases: Sequence[KernelCase], lock: AbstractContextManager[Any]) -> list[Result]:
    """Tune cases that differ only in their window, and so share inputs and most kernels."""
    import cupy

    first, rng = cases[0], np.random.default_rng(0)
    statistics = STATISTICS[first.name]
    y = rng.standard_normal(first.shape, np.float32).astype(first.dtype)
    if statistics.has_gaps:
        y[rng.random(y.shape, np.float32) < 0.18] = np.nan
    x_shape = [size if size != SERIES_COUNT else 1 for size in first.shape]
    xs = rng.standard_normal((statistics.regressor_count, *x_shape)).astype(first.dtype)
    with lock:
        copy_count = timing.count_input_copies(2 * y.nbytes)
        device_inputs = [[device.upload_array(a) for a in (y, *xs)] for _ in range(copy_count)]
    results = [_Search(case, [y, *xs], lock).run(device_inputs) for case in cases]
    del device_inputs
    with lock:
        cupy.get_default_memory_pool().free_all_blocks()
    return results


def list_case_groups(pattern: str) -> list[list[KernelCase]]:
    """Return the cases of the statistics whose name matches `pattern`, the slowest first."""
    return [
        [
            KernelCase(name, window, dtype, is_time_major)
            for window in (WINDOWS if statistics.is_bounded else [1])
        ]
        for is_time_major, dtype in product((True, False), ("float32", "float64"))
        for name, statistics in STATISTICS.items()
        if re.search(pattern, name)
    ]


def write_table(table: dict[Workload, Parameters], path: Path) -> None:
    """Write the rows in the form that `parameters.read_table` reads."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*Workload._fields, *Parameters._fields])
        writer.writerows([*workload, *table[workload]] for workload in sorted(table))


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status is 0 only if every case was tuned, and gave the expected results."""
    parser = argparse.ArgumentParser("python run.py tune", description=__doc__)
    parser.add_argument("--out", type=Path, default=TABLE_PATH, help="default: the engine's table")
    parser.add_argument("--match", default="", help=f"a regex for some of: {'; '.join(STATISTICS)}")
    parser.add_argument("--log", type=Path, help="a file for every timing, as JSON lines")
    parser.add_argument("--processes", type=int, default=min(16, gpureg.get_threads()))
    options = parser.parse_args(arguments)
    try:
        cuda_runtime.require_device()
    except gpureg.EngineUnavailableError as error:
        parser.exit(1, f"{error}\n")
    if not (groups := list_case_groups(options.match)):
        parser.error(f"--match {options.match!r} matches none of: {'; '.join(STATISTICS)}")

    table, failure_count = dict(parameters.read_table()), 0
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(options.processes, context) as pool:
        lock = manager.Lock()
        for future in as_completed([pool.submit(tune_cases, cases, lock) for cases in groups]):
            if failure := future.exception():
                failure_count += 1
                print(f"FAILED: {failure!r}", file=sys.stderr, flush=True)
                continue
            for result in future.result():
                table[result.workload] = result.best
                print(*result.case, *result.best, f"{result.bandwidth_share:.0%}", flush=True)
                if options.log:
                    with options.log.open("a") as log:
                        print(json.dumps(result), file=log)
            write_table(table, options.out)
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
