"""The hardware and the versions that a report was measured on."""

import platform
import re
import subprocess
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import gpureg
from gpureg._lib import cuda_runtime

PACKAGES = [
    *("numpy", "numba", "array-api-compat", "cupy-cuda12x", "cupy-cuda13x", "torch"),
    *("triton", "torchrolling", "KunQuant-MLIR", "jax"),
    *("TA-Lib", "KunQuant", "polars", "pandas", "numbagg", "bottleneck"),
    *("scipy", "polars-ols", "statsmodels", "py-alpha-lib", "screamer"),
]


def _describe_processor() -> str:
    with suppress(OSError, KeyError):
        cpu_info = dict(re.findall(r"(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
        simd_support = "AVX-512" if "avx512f" in cpu_info["flags"] else "no AVX-512"
        model = f"family {cpu_info['cpu family']}, model {cpu_info['model']}"
        return f"{cpu_info['model name']} ({model}), {simd_support}"
    return platform.processor() or platform.machine()


def find_commit() -> str:
    """Return the checkout's commit, with "-dirty" if it has changes, or "unknown" without git."""
    command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    with suppress(OSError, subprocess.CalledProcessError):
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
    return "unknown"


def describe_machine() -> dict[str, str]:
    """Return the rows of the report's table of hardware and package versions."""
    gpu, versions = "none", [f"gpureg {gpureg.__version__}"]
    with suppress(gpureg.EngineUnavailableError):
        cuda_runtime.require_device()
        gpu = cuda_runtime.get_device_name()
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    return {
        "CPU": _describe_processor(),
        "Threads": str(gpureg.get_threads()),
        "GPU": gpu,
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "Versions": ", ".join(versions),
    }
