"""Run the fuzzer for a fixed time. To repeat one case, pass its seed and `--cases 1`."""

import argparse
import faulthandler
import os
import sys
import time
import traceback
import warnings
from collections import Counter
from importlib.util import find_spec

os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

from gpureg._engines.cpu.compiler import get_cache_directory
from tests.fuzz import cross_sections, long_tables, moving, ols, regressors, returns, time_windows

CASE_TIMEOUT_SECONDS = 600
SUITES = {
    "moving": moving.check_case,
    "ols": ols.check_case,
    "regressors": regressors.check_case,
    "cross-sections": cross_sections.check_case,
    "returns": returns.check_case,
    "long-tables": long_tables.check_case,
    "time-windows": time_windows.check_case,
}


def install_cuda_emulator():
    from gpureg._engines.cuda import engine
    from tests.support.cuda_emulator.runner import CudaEmulator

    get_cache_directory().mkdir(parents=True, exist_ok=True)
    os.environ["GPUREG_CACHE_DIR"] = str(get_cache_directory())
    CudaEmulator().install(pytest.MonkeyPatch())
    engine.run_job_on_host_arrays = engine.run_job


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first case")
    parser.add_argument("--cases", type=int, default=sys.maxsize)
    engines = ["array", "cpu", *["cuda"] * bool(find_spec("cupy"))]
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    arguments = parser.parse_args()
    if "cuda" in arguments.engines:
        install_cuda_emulator()
    faulthandler.enable()
    warnings.filterwarnings("error", module="gpureg|numpy")
    totals, failures, deadline = Counter(), [], time.monotonic() + 60 * arguments.minutes
    for seed in range(arguments.seed, arguments.seed + arguments.cases):
        print(f"--seed {seed}", end="\r", flush=True)  # A segfault would prevent a later report.
        faulthandler.dump_traceback_later(CASE_TIMEOUT_SECONDS, exit=True)
        for suite in arguments.suites:
            try:
                counts = SUITES[suite](seed, arguments.engines)
                totals.update({(suite, *key): count for key, count in counts.items()})
            except Exception:
                traceback.print_exc(-3, sys.stdout)
                failures.append(f"--suites {suite} --seed {seed}")
        if time.monotonic() > deadline:
            break
    print(f"Seeds {arguments.seed} to {seed}")
    for (suite, engine, quantity), count in sorted(totals.items()):
        print(f"{suite}, {engine}: {count} {quantity}")
    for options in failures:
        print(f"Failed: python -m tests.fuzz {options} --cases 1")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
