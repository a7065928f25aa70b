"""run.py: its version check, what it installs, and the commands that it runs."""

import json
import os
import platform
import sys
import tomllib
from pathlib import Path

import pytest

import run

PYPROJECT = tomllib.loads((run.ROOT / "pyproject.toml").read_text("utf-8"))


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    """Keep run.py away from the real `.venv`, and from this machine's GPU."""
    monkeypatch.setattr(run, "VENV", tmp_path / ".venv")
    monkeypatch.setattr(run, "SCRIPTS_DIRECTORY", run.VENV / run.SCRIPTS_DIRECTORY.name)
    monkeypatch.setattr(run, "PYTHON", str(run.SCRIPTS_DIRECTORY / "python"))
    monkeypatch.setattr(run, "INSTALL_RECORD", run.VENV / "installed.txt")
    monkeypatch.setenv("GPUREG_CUDA", "none")
    monkeypatch.delenv("GPUREG_REQUIRE_TORCH", raising=False)


@pytest.fixture
def pip_calls(monkeypatch):
    """Record the arguments of each install instead of running it."""
    calls = []
    monkeypatch.setattr(run, "PYTHON", sys.executable)
    monkeypatch.setattr(run, "create_environment", lambda: run.VENV.mkdir(exist_ok=True))
    monkeypatch.setattr(run, "install_wheels", calls.append)
    return calls


@pytest.fixture
def module_calls(monkeypatch):
    """Record each module that would run, with its interpreter and its options."""
    calls = []
    monkeypatch.setattr(run, "run_module", lambda *arguments: calls.append(arguments))
    return calls


def test_the_required_python_is_the_same_everywhere():
    version = ".".join(map(str, run.MIN_PYTHON))
    assert PYPROJECT["project"]["requires-python"] == f">={version}"
    for name in "Dockerfile.cpu", "Dockerfile.cuda":
        assert f"FROM python:{version}-" in (run.ROOT / "docker" / name).read_text("utf-8")


@pytest.mark.parametrize(
    ("task", "version", "required"), [("slope", (3, 14), "3.15"), ("gpu", (3, 11), "3.12")]
)
def test_an_old_interpreter_is_rejected(task, version, required, pip_calls, monkeypatch):
    message = f"requires Python {required} or later, but .* is Python 3.{version[1]}"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", version)
        with pytest.raises(SystemExit, match=message):
            run.main(task)
    assert pip_calls == []


@pytest.mark.parametrize(
    ("task", "module"), [("gpu", "benchmarks.gpu.validation"), ("tune", "benchmarks.gpu.tuning")]
)
def test_offline_tasks_install_nothing(task, module, pip_calls, module_calls, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 12))
        run.main(task, "--out", "report")
    assert module_calls == [(sys.executable, module, ("--out", "report"))]
    assert pip_calls == []


@pytest.mark.parametrize(("earlier_task", "uses_venv"), [("slope", False), ("install", True)])
def test_offline_tasks_use_a_venv_that_has_the_test_group(
    earlier_task, uses_venv, pip_calls, module_calls, monkeypatch
):
    run.install_requirements(run.select_requirements(earlier_task, ()))
    monkeypatch.setattr(sys, "executable", "system-python")
    run.main("gpu")
    assert module_calls[0][0] == (run.PYTHON if uses_venv else "system-python")


def test_a_module_comes_from_the_checkout_and_keeps_the_working_directory(
    tmp_path, monkeypatch, capfd
):
    checkout, working_directory = tmp_path / "checkout", tmp_path / "elsewhere"
    for directory in checkout, working_directory:
        directory.mkdir()
        (directory / "probe.py").write_text(
            "import json, os, sys; print(json.dumps([__file__, os.getcwd(), *sys.argv[1:]]))"
        )
    monkeypatch.setattr(run, "ROOT", checkout)
    monkeypatch.chdir(working_directory)
    run.run_module(sys.executable, "probe", ("prices.csv",))
    expected = [str(checkout / "probe.py"), str(working_directory), "prices.csv"]
    assert json.loads(capfd.readouterr().out) == expected


def test_only_new_requirements_cause_an_install(pip_calls):
    for task in "lint", "test", "kernels", "slope", "slope":
        run.install_requirements(run.select_requirements(task, ()))
    assert ["--group=lint" in arguments for arguments in pip_calls] == [True, False]


def test_changed_pins_cause_an_install(pip_calls, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "ROOT", tmp_path)
    (tmp_path / "pyproject.toml").touch()
    for version in "1", "1", "2":
        (tmp_path / "constraints.txt").write_text(f"numpy=={version}")
        run.install_requirements(["numpy"])
    assert len(pip_calls) == 2


@pytest.mark.parametrize(
    ("cuda", "require_torch", "extras", "groups"),
    [
        ("none", "0", "cli,plot", {"kernels"}),
        ("none", "1", "cli,plot", {"kernels", "torch"}),
        ("12", "1", "cli,plot,cuda12", set()),
        (
            "13",
            "0",
            "cli,plot",
            {"kernels", "cuda13-libraries", "gpu-validation", "gpu-validation-no-deps"},
        ),
    ],
)
def test_torch_is_never_installed_with_a_cuda_extra(
    cuda, require_torch, extras, groups, monkeypatch
):
    monkeypatch.setenv("GPUREG_CUDA", cuda)
    monkeypatch.setenv("GPUREG_REQUIRE_TORCH", require_torch)
    project, *others = run.select_requirements("test", ())
    actual = {
        argument.removeprefix("--group=") for argument in others if argument.startswith("--group=")
    }
    assert (project, actual) == (f"--editable=.[{extras}]", {"test", *groups})
    assert actual <= PYPROJECT["dependency-groups"].keys()


def test_the_no_deps_group_is_installed_separately(pip_calls):
    run.install_requirements(["numpy", run.NO_DEPS_GROUP])
    assert pip_calls == [["numpy"], ["--no-deps", run.NO_DEPS_GROUP]]


@pytest.mark.parametrize("constraints", ["", "source-only==1.0"], ids=["unpinned", "pinned"])
def test_a_missing_wheel_is_named_and_not_built(constraints, tmp_path, monkeypatch):
    pytest.importorskip("pip", minversion="26.2")
    (tmp_path / "constraints.txt").write_text(constraints)
    (tmp_path / "source_only-1.0.tar.gz").touch()  # Building it would give another error.
    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(run, "PYTHON", sys.executable)
    with pytest.raises(SystemExit, match=r"no wheel of source-only for Python 3\."):
        run.install_wheels(["--no-index", f"--find-links={tmp_path}", "source-only"])


@pytest.mark.skipif(os.name == "nt", reason="the fake interpreter is a shell script")
@pytest.mark.parametrize("is_current", [False, True])
def test_a_venv_of_another_python_is_replaced(is_current, monkeypatch):
    version = f"Python {platform.python_version()}" if is_current else "Python 3.11.7"
    run.SCRIPTS_DIRECTORY.mkdir(parents=True)
    for path in Path(run.PYTHON), run.SCRIPTS_DIRECTORY / "pip":
        path.write_text(f"#!/bin/sh\necho {version}\n")
        path.chmod(0o755)
    cleared = []
    monkeypatch.setattr(
        run.venv, "create", lambda path, **options: cleared.append(options["clear"])
    )
    run.create_environment()
    assert cleared == ([] if is_current else [True])
