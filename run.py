"""Set up `.venv` with what a task needs, and run the task. It needs only Python 3.15 and pip.

python run.py slope [FILE] [--win 20]   rank stocks by their trend
python run.py regress [FILE]            the same for other statistics; `ols` fits the whole period
python run.py memory --lam 0.9          convert between a decay's parameters
python run.py info                      check which engines run here
python run.py test [PYTEST OPTIONS]     run the tests
python run.py bench [FILE]              run the CPU benchmark, and write its report
python run.py kernels [OPTIONS]         report the compiler's figures for each GPU kernel
python run.py lint                      run ruff, mypy and import-linter
python run.py install                   only set up, for the tests and the benchmark

These two need a GPU. They install nothing, and also run on Python 3.12 to 3.14:

python run.py gpu [OPTIONS]             run the GPU tests, compute-sanitizer and the benchmark
python run.py tune [OPTIONS]            sweep the kernels' launch parameters
"""

# An old interpreter must be able to load this file, to reach the version check.
from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS_DIRECTORY = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(SCRIPTS_DIRECTORY / "python")
# A digest of the pins, then the pip arguments that have been installed from them, one per line.
INSTALL_RECORD = VENV / "installed.txt"

MIN_PYTHON = (3, 15)
MIN_OFFLINE_PYTHON = (3, 12)
CLI_TASKS = ("slope", "regress", "ols", "memory", "info")
DEVELOPMENT_TASKS = ("install", "test", "bench", "kernels", "lint")
OFFLINE_MODULES = {"gpu": "benchmarks.gpu.validation", "tune": "benchmarks.gpu.tuning"}

TEST_GROUP = "--group=test"
NO_DEPS_GROUP = "--group=gpu-validation-no-deps"


def check_python_version(task: str, minimum: tuple[int, int]) -> None:
    """Exit if this interpreter is older than `minimum`."""
    if sys.version_info[:2] < minimum:
        required, actual = (f"{version[0]}.{version[1]}" for version in (minimum, sys.version_info))
        sys.exit(
            f"run.py {task} requires Python {required} or later, but {sys.executable} is Python "
            f"{actual}. Run: python{MIN_PYTHON[0]}.{MIN_PYTHON[1]} run.py {task}"
        )


def detect_cuda_version() -> int | None:
    """Return the driver's CUDA major version, or that of `GPUREG_CUDA` (12, 13 or none)."""
    major = os.environ.get("GPUREG_CUDA")
    if major is None and shutil.which("nvidia-smi"):
        output = subprocess.run(["nvidia-smi"], capture_output=True, text=True).stdout
        if match := re.search(r"CUDA (?:UMD )?Version: (\d+)", output):
            major = str(min(int(match[1]), 13))
    return int(major) if major in ("12", "13") else None


def select_requirements(task: str, options: tuple[str, ...]) -> list[str]:
    """Return the pip arguments that install what `task` needs on this machine."""
    cuda_version, is_development = detect_cuda_version(), task in DEVELOPMENT_TASKS
    extras, requirements = ["cli"], []
    if is_development or any(option.startswith("--plot") for option in options):
        extras.append("plot")
    if cuda_version == 12:
        extras.append("cuda12")
    if cuda_version == 13:  # The cuda13 extra would conflict with torch over cuBLAS.
        requirements.append("--group=cuda13-libraries")
    if is_development:
        requirements.append(TEST_GROUP)
        # The kernels group and the package index's torch are builds for CUDA 13.
        requirements.append("nvidia-cuda-nvdisasm" if cuda_version == 12 else "--group=kernels")
        if cuda_version == 13:
            requirements += ["--group=gpu-validation", NO_DEPS_GROUP]
        if cuda_version is None and os.environ.get("GPUREG_REQUIRE_TORCH") == "1":
            requirements.append("--group=torch")
    if task == "lint":
        requirements.append("--group=lint")
    return [f"--editable=.[{','.join(extras)}]", *requirements]


def read_install_record() -> list[str]:
    """Return the lines of `INSTALL_RECORD`, or none if `.venv` has no usable interpreter."""
    if not (INSTALL_RECORD.exists() and shutil.which(PYTHON)):
        return []
    return INSTALL_RECORD.read_text("utf-8").splitlines()


def create_environment() -> None:
    """Create `.venv`, unless it is complete and has this interpreter's minor version."""
    if shutil.which(PYTHON) and shutil.which("pip", path=SCRIPTS_DIRECTORY):
        version = subprocess.run([PYTHON, "--version"], capture_output=True, text=True).stdout
        if version.startswith(f"Python {sys.version_info[0]}.{sys.version_info[1]}."):
            return
        print(f"Replacing {VENV}, which has {version.strip()}", file=sys.stderr)
    venv.create(VENV, clear=True, with_pip=True, symlinks=os.name != "nt")


def find_missing_wheels(pip_output: str) -> list[str]:
    """Return the packages for which pip found no wheel that fits the pins and this platform."""
    names = re.findall(r"No matching distribution found for (\S+)", pip_output)
    # pip reports a missing pinned release as a conflict, and then lists the package.
    for lines in re.findall(r"no matching distributions .*:\n((?: +\S+\n)+)", pip_output):
        names += lines.split()
    return sorted(set(names))


def install_wheels(arguments: list[str]) -> None:
    """Install the pinned wheels. Exit if one is missing, and never build a dependency."""
    command = [PYTHON, "-m", "pip", "install", "--only-binary=:all:"]
    command += ["--constraint=constraints.txt", "--build-constraint=constraints.txt"]
    result = subprocess.run(
        [*command, *arguments],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if not result.returncode:
        return
    print(result.stdout, file=sys.stderr)
    if missing := find_missing_wheels(result.stdout):
        sys.exit(
            f"pip found no wheel of {', '.join(missing)} for Python {platform.python_version()} on "
            f"{sysconfig.get_platform()} that satisfies constraints.txt and pyproject.toml. run.py "
            "builds nothing from source. Check that the package index is reachable and has one."
        )
    sys.exit(result.returncode)


def install_requirements(requirements: list[str]) -> None:
    """Install into `.venv`, unless the same has been installed from the same pins."""
    pins = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    digest = hashlib.sha256(repr((sys.version_info[:2], pins)).encode()).hexdigest()
    record = read_install_record()
    installed = set(record[1:]) if record[:1] == [digest] else set()
    if installed.issuperset(requirements):
        return
    print(f"Installing into {VENV}", file=sys.stderr)
    create_environment()
    install_wheels([argument for argument in requirements if argument != NO_DEPS_GROUP])
    if NO_DEPS_GROUP in requirements:
        install_wheels(["--no-deps", NO_DEPS_GROUP])
    INSTALL_RECORD.write_text("\n".join([digest, *sorted({*installed, *requirements})]), "utf-8")


def run_module(python: str, module: str, options: tuple[str, ...]) -> None:
    """Run a module of this checkout. Paths in `options` stay relative to the working directory."""
    cuda_tools = VENV.glob("lib/*/site-packages/nvidia/cu13/bin")  # compute-sanitizer and nvdisasm.
    search_paths = {
        "PYTHONPATH": [str(ROOT), os.environ.get("PYTHONPATH")],
        "PATH": [os.environ.get("PATH"), *map(str, cuda_tools)],
    }
    environment = os.environ | {
        name: os.pathsep.join(filter(None, paths)) for name, paths in search_paths.items()
    }
    # -P keeps the working directory, which may be another checkout, out of sys.path.
    subprocess.run([python, "-P", "-m", module, *options], env=environment, check=True)


def main(task: str = "", *options: str) -> None:
    """Run `task` with its command-line `options`."""
    if task in OFFLINE_MODULES:
        if TEST_GROUP in read_install_record():
            python = PYTHON
        else:
            check_python_version(task, MIN_OFFLINE_PYTHON)
            python = sys.executable
        run_module(python, OFFLINE_MODULES[task], options)
        return
    if task not in (*CLI_TASKS, *DEVELOPMENT_TASKS):
        sys.exit(__doc__)

    check_python_version(task, MIN_PYTHON)
    install_requirements(select_requirements(task, options))
    if task in CLI_TASKS:
        run_module(PYTHON, "gpureg", (task, *options))
    elif task == "bench":
        run_module(PYTHON, "benchmarks", options)
    elif task == "kernels":
        run_module(PYTHON, "benchmarks.gpu.resources", options)
    elif task == "test":
        parallel = ["-n", "auto", "--maxprocesses=4", "--dist=worksteal"]
        subprocess.run([PYTHON, "-m", "pytest", "-q", *parallel, *options], cwd=ROOT, check=True)
    elif task == "lint":
        for command in "ruff check", "ruff format --check", "mypy", "lint-imports":
            tool, *arguments = command.split()
            subprocess.run([SCRIPTS_DIRECTORY / tool, *arguments], cwd=ROOT, check=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
    except KeyboardInterrupt:
        sys.exit(130)
