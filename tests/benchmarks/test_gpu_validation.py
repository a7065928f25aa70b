"""The GPU validation, with fake scripts for pytest, the sanitizer and the benchmark."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import gpureg
from benchmarks.gpu import stages, validation
from gpureg._lib import cuda_runtime
from tests.support.numpy_backend import NumpyBackend

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the fakes are shell scripts")

ROOT = Path(__file__).parents[2]
PYTHON_SCRIPT = """#!/bin/sh
if [ "$2" = benchmarks.gpu.benchmark ]; then
    echo "$RESULTS" > "${3#--out=}/results.json"; exit
fi
[ "$GPUREG_REQUIRE_GPU" = 1 ] || exit 9
for argument; do case "$argument" in --junitxml=*) file="${argument#--junitxml=}";; esac; done
case "$file" in
    */$CRASHES.xml) exit 139;;
    */$HANGS.xml) sleep 600;;
esac
echo "<testsuite>$TEST_CASES</testsuite>" > "$file"
"""
SANITIZER_SCRIPT = """#!/bin/sh
tool=$2
while [ "$2" != -m ]; do shift; done
"$@"
case $tool/$GPUREG_TEST_SHARD in
    "$SILENT"/1/2) ;;
    racecheck/*) echo "========= RACECHECK SUMMARY: $HAZARDS hazards displayed";;
    *) echo "========= ERROR SUMMARY: 0 errors";;
esac
"""
PASSED = '<testcase name="streams"/>'
SKIPPED = '<testcase name="second"><skipped message="one GPU"/></testcase>'
FAILED = '<testcase name="huge"><failure message="wrong"/></testcase>'
TEST_CHECKS = ["tests", *stages.SANITIZER_TOOLS]


def make_results(**entry):
    times = {"gpureg cuda": {"ours": True, **entry}, "device copy": {"ours": False, "seconds": 1}}
    run = {"case": "slope", "win": 252, "dtype": "float32", "axis": 0, "traffic": 1, "times": times}
    run["targets"] = [{"kind": "bandwidth", "bound": 0.8}]
    return json.dumps({"runs": [run], "accuracy": {}, "accuracy_failure": None})


@pytest.fixture
def run_validation(tmp_path, monkeypatch):
    """Return a function that gives the exit status, each check's outcome, and the summary page."""
    for name, script in ("python", PYTHON_SCRIPT), (stages.SANITIZER, SANITIZER_SCRIPT):
        (path := tmp_path / name).write_text(script)
        path.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setattr(stages, "find_sanitizer", lambda: str(tmp_path / stages.SANITIZER))
    monkeypatch.setattr(validation.machine, "describe_machine", lambda: {"GPU": "a fake GPU"})

    def run_main(*arguments, **variables):
        defaults = {"TEST_CASES": PASSED + SKIPPED, "HAZARDS": "0", "CRASHES": ""}
        for name, value in (defaults | {"RESULTS": make_results(seconds=1)} | variables).items():
            monkeypatch.setenv(name, value)
        options = [f"--out={tmp_path / 'out'}", "--workers=8", "--commit=abc123", *arguments]
        status = validation.main(options, NumpyBackend())
        page = (tmp_path / "out/validation.md").read_text("utf-8")
        rows = page.split("\n\n")[2].splitlines()[2:]
        return status, dict(row[2:].split(" | ")[:2] for row in rows), page

    return run_main


def list_failed(outcomes):
    return [name for name, outcome in outcomes.items() if outcome != "passed"]


@pytest.mark.parametrize(
    ("variables", "failed", "text"),
    [
        ({}, [], "skipped (2): one GPU"),
        ({"CRASHES": "tests-large"}, ["tests"], "exit status 139"),
        ({"CRASHES": "memcheck-1"}, ["memcheck"], "no results in memcheck-1.xml"),
        ({"HAZARDS": "2"}, ["racecheck"], "4 findings"),
        ({"SILENT": "initcheck"}, ["initcheck"], "no summary"),
        ({"TEST_CASES": PASSED + FAILED}, TEST_CHECKS, "failed: huge: wrong"),
        ({"TEST_CASES": SKIPPED}, TEST_CHECKS, "0 passed"),
        (
            {"RESULTS": make_results(seconds=2)},
            ["targets"],
            "time-major: bandwidth 50%, target 80%",
        ),
        (
            {"RESULTS": make_results(absent="wrong result")},
            ["benchmark", "targets"],
            "wrong result",
        ),
        ({"RESULTS": ""}, ["benchmark", "targets"], "no results in results.json"),
    ],
)
def test_the_summary_reports_which_checks_passed(run_validation, variables, failed, text):
    status, outcomes, page = run_validation(**variables)
    assert (status, len(outcomes), list_failed(outcomes)) == (bool(failed), 7, failed)
    assert text in page


def test_a_stage_is_stopped_at_its_timeout_and_the_next_one_runs(run_validation):
    status, outcomes, page = run_validation("--timeout=3", HANGS="tests")
    assert (status, list_failed(outcomes)) == (1, ["tests"])
    assert "| timeout" in page


def test_separate_invocations_share_one_summary(run_validation):
    status, outcomes, _ = run_validation("--stage", "benchmark")
    assert (status, list_failed(outcomes)) == (0, ["tests", "sanitizers"])
    status, outcomes, page = run_validation("--stage", "tests", "sanitizers")
    assert (status, list_failed(outcomes), page.count("## Machine")) == (0, [], 1)
    assert run_validation("--summarize") == (0, outcomes, page)


def test_a_stage_ignores_the_files_of_an_earlier_run(run_validation):
    run_validation("--stage", "sanitizers")
    status, outcomes, _ = run_validation("--stage", "sanitizers", CRASHES="synccheck-0")
    assert (status, outcomes["synccheck"]) == (1, "**FAILED**")


def test_without_the_sanitizer_its_checks_fail(run_validation, monkeypatch, capsys):
    monkeypatch.setattr(stages, "find_sanitizer", lambda: None)
    assert list_failed(run_validation()[1]) == list(stages.SANITIZER_TOOLS)
    assert stages.NO_SANITIZER in capsys.readouterr().out


def test_the_sanitizer_is_found_in_the_toolkit(tmp_path, monkeypatch):
    (path := tmp_path / "bin" / stages.SANITIZER).parent.mkdir()
    path.touch(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert stages.find_sanitizer() == str(path)


def test_without_a_gpu_nothing_starts(tmp_path, monkeypatch, capsys):
    def raise_unavailable():
        raise gpureg.EngineUnavailableError("no usable GPU")

    monkeypatch.setattr(cuda_runtime, "require_device", raise_unavailable)
    assert validation.main(["--out", str(tmp_path)]) == 1
    assert "cannot start: no usable GPU" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_an_unrelated_readme_is_not_overwritten(tmp_path):
    (tmp_path / "README.md").write_text("unrelated")
    assert validation.main(["--out", str(tmp_path)], NumpyBackend()) == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["unrelated"]


def collect_tests(*arguments, **variables):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *arguments]
    output = subprocess.check_output(command, cwd=ROOT, env=os.environ | variables, text=True)
    return [line for line in output.splitlines() if "::" in line]


def test_the_gpu_marker_selects_devices_and_no_emulator():
    files = [
        "tests/api/test_decay.py",
        *(f"tests/engines/cuda/test_{name}.py" for name in ("tensors", "device")),
    ]
    selected = "\n".join(collect_tests("-m", "gpu and not large_memory", *files))
    for text in "cuda-cupy", "cuda-numpy", "array-cupy", "test_every_kernel", "[torch", "[jax":
        assert text in selected
    for text in "on-host", "[cpu", "billion", "without_cupy":
        assert text not in selected
    assert collect_tests("-m", "gpu and large_memory", "tests/engines/cuda/test_device.py")


def test_shards_partition_the_kernel_tests():
    first, second = (
        collect_tests(*stages.KERNEL_TESTS, GPUREG_TEST_SHARD=f"{i}/2") for i in (0, 1)
    )
    assert abs(len(first) - len(second)) <= 1
    assert first + second == collect_tests(*stages.KERNEL_TESTS)
