"""The GPU benchmark, with NumPy in place of the device."""

import json
import sys
import time
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.cases import ALPHA158
from benchmarks.gpu import benchmark, report, timing
from benchmarks.gpu.cases import CASES
from benchmarks.gpu.cells import find_cell
from benchmarks.gpu.runs import PRICES_FILE_NAME, Run, list_runs, load_problem, save_inputs
from benchmarks.gpu.targets import list_targets, score_run
from benchmarks.gpu.workers import WorkerPool
from benchmarks.implementations import gpu, public_api
from benchmarks.implementations.kunquant_mlir import KUNQUANT_MLIR, build_graph
from benchmarks.inputs import cast_floats, make_shared_nanoseconds
from benchmarks.measure import check_result
from benchmarks.problem import MEAN, SLOPE, STD, Problem
from tests.support.benchmark_inputs import make_smallest_prices
from tests.support.numpy_backend import FaultyBackend, NumpyBackend, check_context, run_task
from tests.support.series import make_random_walk

CASES_BY_NAME = {case.name: case for case in CASES}


def run_benchmark(directory, backend, *case_names):
    options = ["--series=6", "--days=50", "--workers=1", "--commit=abc123", f"--out={directory}"]
    status = benchmark.main([*options, *(f"--case={name}" for name in case_names)], backend)
    page = (directory / "README.md").read_text("utf-8")
    return status, json.loads((directory / "results.json").read_text("utf-8")), page


def test_the_benchmark_checks_times_and_reports_every_run(tmp_path):
    case_names = "the main job", "slope", "slope, host time", "slope, an odd shape"
    status, results, page = run_benchmark(tmp_path, NumpyBackend(), *case_names)
    assert status == 0

    main_job, *other_runs = results["runs"]
    assert main_job["times"]["Polynomial.fit loop"]["seconds"] > 0
    slope_runs = [run for run in other_runs if run["case"] == "slope"]
    assert [(run["win"], run["dtype"], run["axis"]) for run in slope_runs] == [
        (win, dtype, axis)
        for win in (5, 20)
        for dtype in ("float64", "float32")
        for axis in (-1, 0)
    ]
    for run in slope_runs:
        for name in "gpureg cuda", "device copy", "CuPy cumsum", "CuPy correlate1d":
            assert run["times"][name]["seconds"] > 0
        assert [score.kind for score in score_run(run)] == ["bandwidth", "peer speedup", "memory"]
        assert score_run(run)[2].figure == 1
    assert (other_runs[-1]["series"], other_runs[-1]["length"]) == (5, 43)
    assert max(results["accuracy"]["slope"]["errors"][gpu.TRANSFERS.name].values()) < 1e-13
    assert "at commit abc123" in page
    assert "| gpureg cuda on torch | 20 | ≤ 50 µs |" in page

    file_names = ["README.md", "main-job.svg", "windows.svg", "bandwidth.svg"]
    contents = [(tmp_path / name).read_bytes() for name in file_names]
    for name in file_names:
        (tmp_path / name).unlink()
    report.main([str(tmp_path)])
    assert [(tmp_path / name).read_bytes() for name in file_names] == contents


def test_times_keep_their_integer_dtype_between_workers(tmp_path):
    np.save(tmp_path / PRICES_FILE_NAME, prices := make_random_walk((2, 30)))
    run = Run("mean, shared times", 0, "float32", 0)
    assert run.get_input_owner().case_name == "slope, shared times"
    save_inputs(tmp_path, run)
    problem = load_problem(tmp_path, run)
    assert (problem.y.dtype, problem.y.shape, problem.x) == ("float32", (30, 2), ())
    np.testing.assert_array_equal(problem.time, make_shared_nanoseconds(prices), strict=True)


def test_failures_are_recorded_and_the_other_cells_are_timed(tmp_path):
    status, results, page = run_benchmark(tmp_path, FaultyBackend(), "mean")
    assert status == 1
    for run in results["runs"]:
        entry, peer = run["times"]["gpureg cuda"], run["times"]["CuPy correlate1d"]
        assert (entry["absent"], "seconds" in entry) == ("wrong result", False)
        assert "gpureg cuda has an error of" in entry["failures"][0]
        assert (peer["absent"], peer["failures"]) == (
            "failed",
            ["RuntimeError: no weights | today"],
        )
        assert run["times"]["CuPy cumsum"]["seconds"] > 0
    assert "0 of 8 figures meet their targets" in page
    assert "no weights &#124; today" in page


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_case_passes_its_check_in_each_layout(case):
    """The array engine replaces CUDA. It has no robust fits, so those use the CPU engine."""
    implementation = public_api.CPU if case.workload.method else public_api.ARRAY
    for dtype, axis in product(case.dtypes, case.axes):
        arrays = replace(case, axis=axis).make_inputs(make_smallest_prices(case, (3, 300)))
        problems = case.bind_inputs(*(cast_floats(array, dtype) for array in arrays))
        for problem in problems if "time" in case.make_keywords else problems[:1]:
            problem = replace(problem, axis=axis, sample_count=20)
            (variant,) = implementation.make_variants(problem)
            assert check_result(implementation, problem, variant.to_rows(variant.run())) < 1e-4


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("case", "peer"),
    [
        pytest.param(case, peer, id=f"{case.name}-{peer.name}")
        for case in CASES
        for peer in case.peers
        if peer is not KUNQUANT_MLIR  # It loads the CUDA driver on import.
    ],
)
def test_every_variant_of_a_peer_is_correct(case, peer, dtype):
    if "torch" in peer.name:
        pytest.importorskip(peer.name.split()[0])
    problem = case.make_problems(make_random_walk((3, 300)))[0].convert_arrays(
        lambda array: array.astype(dtype)
    )
    variants = peer.make_variants(problem)
    assert variants
    for variant in variants:
        error = check_result(
            peer, replace(problem, sample_count=200), variant.to_rows(variant.run())
        )
        assert error < (1e-6 if dtype == "float64" else 0.01)


def test_the_graphs_of_kunquant_mlir_on_its_cpu_back_end():
    from KunQuant.Driver import KunCompilerConfig
    from KunQuant.jit import cfake
    from KunQuant.runner import KunRunner

    y, x = make_random_walk((8, 60)), make_random_walk(60, 1)
    graphs = {
        "several": (Problem(ALPHA158, y, 20), None),
        "mean": (Problem(MEAN, y, 20), None),
        "deviation": (Problem(STD, y, 20), None),
        "trend": (Problem(SLOPE, y, 20), "time"),
        "beta": (Problem(SLOPE, y, 20, x=(x,)), "x"),
    }
    config = KunCompilerConfig(dtype="double", input_layout="TS", output_layout="TS")
    config.options["no_fast_stat"] = True
    modules = [
        (name, build_graph(problem.workload.stats, 20, regressor), config)
        for name, (problem, regressor) in graphs.items()
    ]
    library = cfake.compileit(modules, "graphs", cfake.CppCompilerConfig(opt_level=0))
    executor = KunRunner.createSingleThreadExecutor()
    for name, (problem, regressor) in graphs.items():
        x_panel = np.tile(x if problem.x else np.arange(60.0), (8, 1))
        inputs = {"y": y.T.copy()} | ({"x": x_panel.T.copy()} if regressor else {})
        outputs = KunRunner.runGraph(executor, library.getModule(name), inputs, 0, 60)
        rows = [outputs[stat].T for stat in problem.workload.stats]
        assert check_result(KUNQUANT_MLIR, problem, rows) < 1e-6, name


def test_both_axis_orders_share_the_cells_of_peers_only():
    time_last, time_major = (Run("mean", 1, "float32", axis) for axis in (-1, 0))
    for implementation in CASES_BY_NAME["mean"].implementations:
        is_shared = find_cell(time_last, implementation) == find_cell(time_major, implementation)
        assert is_shared != implementation.is_gpureg
    assert find_cell(time_last, gpu.COPY) != find_cell(
        time_last._replace(dtype="float64"), gpu.COPY
    )
    all_runs = list_runs(CASES)
    assert len(set(all_runs)) == len(all_runs)


@pytest.mark.parametrize(
    ("case_name", "window_index", "axis", "bound"),
    [
        ("slope", 3, 0, 0.8),
        ("slope", 4, 0, 0.5),
        ("slope", 4, -1, 0.8),
        ("slope, uncut Decay", 0, 0, 0.8),
        ("three factors", 1, 0, 0.4),
    ],
)
def test_only_long_time_major_windows_have_a_lower_target(case_name, window_index, axis, bound):
    case = replace(CASES_BY_NAME[case_name], axis=axis)
    problem = case.make_problems(make_random_walk((2, 1100)))[window_index]
    assert list_targets(case, problem)[0] == {"kind": "bandwidth", "bound": bound}


@pytest.mark.parametrize(
    ("seconds", "peer_seconds", "expected"),
    [
        (1.0, 1.5, [True, True]),
        (1.2, 3.0, [True, False]),
        (2.0, 6.0, [False, True]),
        (2.0, None, [False, False]),
        (None, 6.0, [False, False]),
    ],
)
def test_the_peer_target_needs_the_speedup_or_the_bandwidth(seconds, peer_seconds, expected):
    case = CASES_BY_NAME["std"]
    measured = {"gpureg cuda": seconds, "device copy": 1.0, "torchrolling": peer_seconds}
    measured["CuPy cumsum"] = peer_seconds and 100.0
    times = {
        implementation.name: {"seconds": value}
        if (value := measured.get(implementation.name))
        else {}
        for implementation in case.implementations
    }
    targets = list_targets(case, case.make_problems(make_random_walk((2, 30)))[0])
    run = {"traffic": 1.0, "times": times, "targets": targets}
    assert [score.is_met for score in score_run(run)] == expected


def test_a_failed_task_does_not_affect_other_tasks():
    tasks = ["first", "raise", "second", "corrupt", "third", "crash", "fourth"]
    with WorkerPool(1, check_context) as pool:
        outcomes = dict(pool.run_tasks(run_task, tasks, timeout=120))
        outcomes |= dict(pool.run_tasks(run_task, ["hang"], timeout=1))
        outcomes |= dict(pool.run_tasks(run_task, ["late"], 120, deadline=time.monotonic()))
    assert {task: outcome.error for task, outcome in outcomes.items() if outcome.error} == {
        "raise": "ValueError: line one line two",
        "corrupt": "RuntimeError: illegal address",
        "crash": "worker exited with status 3",
        "hang": "timeout after 1 s",
        "late": "not started before the benchmark's timeout",
    }
    first, second, third, fourth = (outcomes[task].value for task in tasks[::2])
    assert first == second
    assert len({second, third, fourth}) == 3


def test_a_task_can_return_to_an_earlier_worker():
    with WorkerPool(2, check_context) as pool:
        outcomes = [outcome for _, outcome in pool.run_tasks(run_task, ["a", "b"], timeout=120)]
        assert {outcome.worker_index for outcome in outcomes} == {0, 1}
        for outcome in outcomes:
            repeated = pool.run_tasks(run_task, ["c"], 120, worker_index=outcome.worker_index)
            assert list(repeated) == [("c", outcome)]


class SimulatedStream:
    """A host clock, and a device that runs queued work in order."""

    def __init__(self):
        self.host_time = self.device_time = 0.0

    def launch(self, host_seconds, device_seconds):
        self.host_time += host_seconds
        self.device_time = max(self.device_time, self.host_time) + device_seconds

    def synchronize(self):
        self.host_time = max(self.host_time, self.device_time)

    def create_event(self):
        def record_event():
            self.launch(0, 0)
            event.time = self.device_time

        event = SimpleNamespace(record=record_event, synchronize=self.synchronize)
        return event


@pytest.mark.parametrize(
    ("host_seconds", "device_seconds"), [(2e-4, 3e-5), (1e-5, 1e-4), (1e-5, 1)]
)
def test_device_time_excludes_host_time(monkeypatch, host_seconds, device_seconds):
    stream = SimulatedStream()
    cuda = SimpleNamespace(
        Event=stream.create_event,
        get_current_stream=lambda: stream,
        get_elapsed_time=lambda start, stop: 1e3 * (stop.time - start.time),
    )

    def launch_delay(grid, block, arguments):
        stream.launch(5e-6, int(arguments[0]) / 1e9)

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(timing, "_get_delay_kernel", lambda: launch_delay)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: stream.host_time))
    measured = timing.time_call(lambda: stream.launch(host_seconds, device_seconds), 0.02)
    assert measured == pytest.approx((device_seconds, host_seconds))
    assert stream.host_time < 0.1 + 5 * device_seconds


def test_the_delay_kernel_compiles():
    nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc")
    program = nvrtc.createProgram(timing.DELAY_SOURCE, "delay.cu", (), ())
    nvrtc.compileProgram(program, ("-arch=sm_90",))
    assert b"delay_stream" in nvrtc.getCUBIN(program)


def test_the_time_of_a_kernel_of_known_duration(cupy):
    def delay_stream():
        timing._get_delay_kernel()((1,), (1,), (np.uint64(10**6),))

    assert timing.time_call(delay_stream).device_seconds >= 0.99e-3


def test_calls_rotate_among_inputs_that_exceed_the_cache():
    assert [timing.count_input_copies(size) for size in (10**6, 5 * 10**7, 10**9)] == [8, 6, 1]
    called = []
    call = timing.rotate_calls([lambda: called.append("a"), lambda: called.append("b")])
    for _ in range(3):
        call()
    assert called == ["a", "b", "a"]
