"""A short fuzzing run on the array and CPU engines, and tests that it can detect faults."""

import signal
from pathlib import Path

import numpy as np
import pytest

import gpureg
from tests.fuzz.cases import KernelSpec
from tests.fuzz.moving import check_case
from tests.support.subprocesses import requires_linux, run_script

pytestmark = requires_linux

# Other tests also compile these kernels, so they come from the cache.
KERNEL_SPECS = [
    *(KernelSpec("slope", kind, dtype) for kind in ("full", "gaps") for dtype in ("f4", "f8")),
    *(KernelSpec("regress", kind, regressor_count=1) for kind in ("full", "weights", "expanding")),
    KernelSpec("regress", "cut-off decay"),
    KernelSpec("regress", "gaps", method="theil-sen"),
]


@pytest.mark.parametrize("spec", KERNEL_SPECS, ids=lambda spec: "-".join(map(str, spec[:3])))
def test_random_calls_match_the_oracle(spec):
    for seed in range(12):
        check_case(100 * KERNEL_SPECS.index(spec) + seed, ["array", "cpu"], spec)


def test_oracle_detects_one_wrong_result(monkeypatch):
    check_case(2, ["cpu"], KernelSpec("slope", "gaps"))
    correct_slope = gpureg.slope

    def compute_wrong_slope(*arguments, engine, **options):
        result = correct_slope(*arguments, engine=engine, **options)
        if engine == "cpu":
            result[np.unravel_index(np.nanargmax(abs(result)), result.shape)] *= 1 + 1e-7
        return result

    monkeypatch.setattr(gpureg, "slope", compute_wrong_slope)
    with pytest.raises(AssertionError):
        check_case(2, ["cpu"], KernelSpec("slope", "gaps"))


def test_guard_pages_detect_an_out_of_bounds_read():
    script = """
        from numpy.lib.stride_tricks import as_strided
        from tests.support.guard_pages import use_guard_pages
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for stride in -8, 8:
            with use_guard_pages(at_end=stride > 0):
                if not (child := os.fork()):
                    as_strided(np.ones(1), [2], [stride]).sum()
                    os._exit(0)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    root = str(Path(__file__).parents[2])
    assert run_script(script, PYTHONPATH=root).split() == [str(-signal.SIGSEGV)] * 2
