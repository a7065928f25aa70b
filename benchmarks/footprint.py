"""Measure gpureg's peak memory and its start-up time."""

import os
import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypedDict

import numpy as np

from benchmarks import inputs
from benchmarks.cases import Case
from benchmarks.implementations import public_api
from benchmarks.measure import describe_problem
from benchmarks.problem import Problem
from gpureg._lib.buffer_pool import clear_pool
from gpureg._lib.typing import Array

SHORT_WINDOW, LONG_WINDOW, SMALL_MIN_PERIODS = 20, 1000, 5
ARRAY_ENGINE_MEGABYTES, FUSED_ENGINE_MEGABYTES = 256, 16
MEASURED_ENGINES: tuple[public_api.EngineName, ...] = ("cpu", "array")
START_UP_SERIES_COUNT = 64
START_UP_SCRIPT = """
import pickle, sys, time, numpy
function, y, win, keywords = pickle.load(sys.stdin.buffer)
started = time.perf_counter()
import gpureg
imported = time.perf_counter()
getattr(gpureg, function)(y, win, **keywords)
print(imported - started, time.perf_counter() - imported)
"""


class LimitRow(TypedDict):
    """A measured `value` that should not exceed `limit`. It is None if it was not measured."""

    name: str
    value: float | None
    limit: float
    unit: str


class StartUpSeconds(NamedTuple):
    """The times of `import gpureg`, and of a process's first call with each state of the cache."""

    import_gpureg: float
    cold_call: float
    warm_call: float


def _measure_start_up(problem: Problem) -> StartUpSeconds:
    keywords = public_api.build_keywords(None, problem)
    pickled_call = pickle.dumps((problem.workload.function, problem.y, problem.win, keywords))

    def time_process(cache_directory: str) -> list[float]:
        output = subprocess.check_output(
            [sys.executable, "-c", START_UP_SCRIPT],
            input=pickled_call,
            env=os.environ | {"GPUREG_CACHE_DIR": cache_directory},
        )
        return list(map(float, output.split()))

    with tempfile.TemporaryDirectory() as cache_directory:
        _, cold_seconds = time_process(cache_directory)
        warm_runs = [time_process(cache_directory) for _ in range(3)]
    import_seconds, warm_seconds = np.min(warm_runs, axis=0)
    return StartUpSeconds(import_seconds, cold_seconds, warm_seconds)


def _list_configurations(case: Case, prices: Array) -> list[Problem]:
    """Return `case` in both axis orders, at a short and a long window, with two `min_periods`."""
    if "memory as timed" in case.extra_metrics:
        return list(filter(describe_problem, case.make_problems(prices)))[-1:]
    time_last = case.make_problems(prices)[0]
    problems = [time_last, replace(time_last.convert_arrays(inputs.to_time_major), axis=0)]
    if time_last.win is None:
        return problems
    return [
        replace(problem, win=min(win, problem.series_length), min_periods=min_periods)
        for problem in problems
        for win in (SHORT_WINDOW, LONG_WINDOW)
        for min_periods in (None, SMALL_MIN_PERIODS)
    ]


def _measure_extra_bytes(engine: public_api.EngineName, problem: Problem) -> int:
    """Return the peak of the bytes that one call allocates, less those of its outputs."""
    call = public_api.bind_call(engine, problem)
    if engine != "array":
        call()  # Compile first.
    clear_pool()  # A recycled result would not be traced.
    tracemalloc.start()
    try:
        result, peak_bytes = call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return peak_bytes - sum(output.nbytes for output in public_api.iterate_outputs(problem, result))


def _measure_memory(case: Case, prices: Array, engine: public_api.EngineName) -> LimitRow:
    """Return the row for the maximum extra memory over the configurations of `case`."""
    name = f"Extra memory, {engine} engine: {case.name}"
    problems = _list_configurations(case, prices)
    if engine == "array":  # This engine is slow, so it runs on a tenth of the series first.
        small_problems = _list_configurations(case, inputs.make_series_resizer(0.1)(prices))
        if len(problems) > 1:
            small_bytes = [_measure_extra_bytes(engine, problem) for problem in small_problems]
            problems = [problems[np.argmax(small_bytes)]]
        elif small_problems:
            name, problems = f"{name}, on a tenth of the input", small_problems
    if not problems:
        return LimitRow(name=name, value=None, limit=_get_base_limit(engine), unit="MB")
    megabytes = max(_measure_extra_bytes(engine, problem) for problem in problems) / 1e6
    limit = compute_memory_limit(problems[0], engine)
    return LimitRow(name=name, value=megabytes, limit=limit, unit="MB")


def _get_base_limit(engine: public_api.EngineName) -> float:
    return ARRAY_ENGINE_MEGABYTES if engine == "array" else FUSED_ENGINE_MEGABYTES


def compute_memory_limit(problem: Problem, engine: public_api.EngineName) -> float:
    """Return the megabytes that `engine` may allocate beyond the inputs and the results.

    A window in time may also hold one 64-bit index for each row of `problem.time`.
    """
    megabytes = max(_get_base_limit(engine), 0 if engine == "array" else problem.input_bytes / 20e6)
    return megabytes + (0 if problem.time is None else 8 * problem.time.size / 1e6)


def measure_footprint(prices: Array, cases: Sequence[Case]) -> list[LimitRow]:
    """Return the rows for memory and start-up, for the `cases` whose `extra_metrics` name them."""
    rows = [
        _measure_memory(case, prices, engine)
        for case in cases
        if {"memory", "memory as timed"} & {*case.extra_metrics}
        for engine in MEASURED_ENGINES
    ]
    start_ups = {
        case.name: _measure_start_up(
            replace(case.make_problems(prices[:START_UP_SERIES_COUNT])[0], win=SHORT_WINDOW)
        )
        for case in cases
        if "start-up" in case.extra_metrics
    }
    import_ms = min((1e3 * seconds.import_gpureg for seconds in start_ups.values()), default=None)
    rows.append(
        LimitRow(name="`import gpureg`, after NumPy", value=import_ms, limit=100, unit="ms")
    )
    for case_name, seconds in start_ups.items():
        for title, value, limit in (
            ("A first call, which compiles", seconds.cold_call, 3),
            ("A first call in a later process", seconds.warm_call, 1),
        ):
            rows.append(LimitRow(name=f"{title}: {case_name}", value=value, limit=limit, unit="s"))
    return rows
