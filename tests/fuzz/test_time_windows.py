"""A short run of the suite for windows in time."""

import numpy as np
import pytest

from gpureg._execution import ranges
from tests.fuzz.random_arrays import SEEDS_PER_KERNEL
from tests.fuzz.time_windows import KernelSpec, check_case
from tests.support.subprocesses import requires_linux

pytestmark = requires_linux


def test_suite_passes_on_the_array_engine():
    for index in range(20):
        check_case(index * SEEDS_PER_KERNEL, ["array"])


@pytest.mark.parametrize(
    "spec", [KernelSpec("slope"), KernelSpec("regress", "decay")], ids=["slope", "decay"]
)
def test_suite_passes_on_the_cpu_engine(spec):
    for seed in range(8):
        check_case(seed, ["cpu"], spec)


def test_suite_detects_a_window_that_lacks_its_first_row(monkeypatch):
    find_ranges = ranges.find_ranges

    def find_short_ranges(*arguments):
        times, starts = find_ranges(*arguments)
        return times, np.minimum(starts + 1, np.arange(starts.shape[-1]))

    monkeypatch.setattr(ranges, "find_ranges", find_short_ranges)
    with pytest.raises(AssertionError):
        [check_case(seed, ["array"], KernelSpec("mean")) for seed in range(5)]
