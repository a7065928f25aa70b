"""The stages of the GPU validation: the commands of each, and the results that it gives."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from benchmarks.gpu import report
from benchmarks.gpu.benchmark import list_gpureg_failures
from benchmarks.gpu.processes import Command, run_commands
from benchmarks.gpu.stage_results import (
    StageResult,
    apply_exit_statuses,
    read_sanitizer_results,
    read_test_results,
)
from benchmarks.gpu.targets import score_run
from benchmarks.report import PAGE_NAME, RESULTS_FILE_NAME

SANITIZER = "compute-sanitizer"
NO_SANITIZER = (
    f"{SANITIZER} is not on PATH, nor in the bin of CUDA_HOME, CUDA_PATH or /usr/local/cuda; "
    "install the CUDA toolkit, or its cuda-sanitizer package"
)
SANITIZER_TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
KERNEL_TESTS = ("tests/engines/cuda/test_device.py", "-k", "test_every_kernel")
TEST_TIMEOUT = 120  # Seconds for one test, where pytest-timeout is installed.
MIN_CONCURRENT_FREE_BYTES = 60 * 10**9  # Enough for the large tests beside all the others.
REPORT_SECONDS = 15  # What the benchmark needs besides its measurements.


@dataclass(frozen=True)
class StageContext:
    """What the stages of one invocation share. `cache_directory` holds compiled CPU kernels."""

    output_directory: Path
    cache_directory: Path
    worker_count: int
    free_device_bytes: int
    stage_names: Sequence[str]
    benchmark_arguments: Sequence[str]

    @property
    def log_directory(self) -> Path:
        """The directory of the logs and the JUnit files."""
        return self.output_directory / "logs"


def find_sanitizer() -> str | None:
    """Return its path. The toolkit's installers do not put it on PATH."""
    homes = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    directories = [os.environ.get("PATH", ""), *(str(Path(home, "bin")) for home in homes if home)]
    return shutil.which(SANITIZER, path=os.pathsep.join(directories))


def _make_pytest_command(context: StageContext, name: str, *options: str) -> Command:
    log_path = context.log_directory / f"{name}.log"
    junit_path = log_path.with_suffix(".xml")
    junit_path.unlink(missing_ok=True)  # After a crash, an earlier run's file must not be read.
    arguments = [
        *(sys.executable, "-m", "pytest", "-q", "--tb=short", "--durations=10"),
        *("-p", "no:cacheprovider", "-p", "hypothesispytest", "--continue-on-collection-errors"),
        *(f"--junitxml={junit_path}", f"--basetemp={context.cache_directory / name}", *options),
    ]
    environment = {
        "GPUREG_REQUIRE_GPU": "1",
        "GPUREG_TEST_CACHE_DIR": str(context.cache_directory),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # An unrelated plugin's warning would be an error.
        "PYTHONUNBUFFERED": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # JAX would take most of the device's memory.
    }
    return Command(arguments, log_path, environment)


def _list_parallel_options(context: StageContext) -> list[str]:
    if not find_spec("xdist"):
        return []
    options = ["-p", "xdist", f"-n{context.worker_count}", "--dist=worksteal"]
    if find_spec("pytest_timeout"):  # Only its thread method stops a test that waits for a kernel.
        options += ["-p", "timeout", f"--timeout={TEST_TIMEOUT}", "--timeout-method=thread"]
    return options


def run_tests(context: StageContext, deadline: float) -> dict[str, StageResult]:
    """Run the GPU tests in parallel, and those that need much device memory one at a time."""
    selection = ("tests", "-m", "gpu and not large_memory")
    commands = [
        _make_pytest_command(context, "tests", *selection, *_list_parallel_options(context)),
        _make_pytest_command(context, "tests-large", "tests", "-m", "gpu and large_memory"),
    ]
    if context.free_device_bytes >= MIN_CONCURRENT_FREE_BYTES:
        statuses = run_commands(commands, deadline)
    else:
        statuses = [run_commands([command], deadline)[0] for command in commands]
    result = read_test_results(command.log_path.with_suffix(".xml") for command in commands)
    return {"tests": apply_exit_statuses(result, statuses)}


def _make_sanitizer_commands(context: StageContext, sanitizer: str, tool: str) -> list[Command]:
    """Return a command for each shard of the kernel tests, so that the tools fill all cores."""
    prefix = [sanitizer, "--tool", tool, "--error-exitcode", "1"]
    if tool == "memcheck":  # CuPy probes the driver with calls that may fail.
        prefix += ["--report-api-errors", "no"]
    shard_count = min(4, max(1, context.worker_count // len(SANITIZER_TOOLS)))
    commands = []
    for index in range(shard_count):
        arguments, log_path, variables = _make_pytest_command(
            context, f"{tool}-{index}", *KERNEL_TESTS
        )
        shard = {"GPUREG_TEST_SHARD": f"{index}/{shard_count}"}
        commands.append(Command([*prefix, *arguments], log_path, {**variables, **shard}))
    return commands


def run_sanitizers(context: StageContext, deadline: float) -> dict[str, StageResult]:
    """Run every kernel under each tool of compute-sanitizer, concurrently."""
    if not (sanitizer := find_sanitizer()):
        return dict.fromkeys(SANITIZER_TOOLS, StageResult(False, NO_SANITIZER))
    if "tests" not in context.stage_names:  # That stage leaves the same kernels in the caches.
        options = (*KERNEL_TESTS, *_list_parallel_options(context))
        run_commands([_make_pytest_command(context, "compilation", *options)], deadline)
    by_tool = {tool: _make_sanitizer_commands(context, sanitizer, tool) for tool in SANITIZER_TOOLS}
    all_commands = [command for commands in by_tool.values() for command in commands]
    statuses = iter(run_commands(all_commands, deadline))
    return {
        tool: apply_exit_statuses(
            read_sanitizer_results([command.log_path for command in commands]),
            [next(statuses) for _ in commands],
        )
        for tool, commands in by_tool.items()
    }


def _read_benchmark_results(directory: Path) -> tuple[StageResult, StageResult]:
    """Return whether all of gpureg's results were correct, and whether they met their targets."""
    results = report.read_results(directory)
    runs, gpureg_failures = results["runs"], list_gpureg_failures(results)
    peer_failures = [
        f"{failure['name']}, {failure['absent'] or 'some variants'}, "
        f"in {len(failure['runs'])} runs: "
        f"{failure['error']}"
        for failure in report.list_failures(runs)
        if not failure["name"].startswith("gpureg")
    ]
    summary = f"{len(runs)} runs, {len(gpureg_failures)} results of gpureg wrong or missing"
    scores = [(run, score) for run in runs for score in score_run(run)]
    misses = [
        f"missed: {report.describe_run(run)}: {report.describe_score(score)}"
        for run, score in scores
        if not score.is_met
    ]
    met_count = len(scores) - len(misses)
    return (
        StageResult(bool(runs) and not gpureg_failures, summary, gpureg_failures + peer_failures),
        StageResult(bool(scores) and not misses, f"{met_count} of {len(scores)} met", misses),
    )


def run_benchmark(context: StageContext, deadline: float) -> dict[str, StageResult]:
    """Run the GPU benchmark, which writes its own report into the output directory."""
    directory = context.output_directory
    for name in PAGE_NAME, RESULTS_FILE_NAME:
        (directory / name).unlink(missing_ok=True)
    timeout = deadline - time.monotonic() - REPORT_SECONDS
    arguments = [
        *(sys.executable, "-m", "benchmarks.gpu.benchmark", f"--out={directory}"),
        *(f"--timeout={timeout:.0f}", f"--workers={context.worker_count}"),
        *context.benchmark_arguments,
    ]
    statuses = run_commands(
        [Command(arguments, context.log_directory / "benchmark.log", {})], deadline
    )
    try:
        benchmark, targets = _read_benchmark_results(directory)
    except (OSError, ValueError):
        benchmark = targets = StageResult(False, f"no results in {RESULTS_FILE_NAME}")
    return {"benchmark": apply_exit_statuses(benchmark, statuses), "targets": targets}


STAGES: dict[str, Callable[[StageContext, float], dict[str, StageResult]]] = {
    "tests": run_tests,
    "sanitizers": run_sanitizers,
    "benchmark": run_benchmark,
}
