"""A pytest plugin that marks the tests that need a GPU, and lets many processes share one."""

import os
import re
import sys

import pytest

# Parameters of conftest's engine fixtures that run on a GPU, such as "cuda-cupy".
GPU_PARAMETER = re.compile(r"(array|cuda)-(cupy|numpy)\b")
LARGE_MEMORY_TEST_NAME = re.compile("billion|out_of_device_memory")
KERNEL_FAULT_STATUSES = range(700, 720)  # From cudaErrorIllegalAddress to cudaErrorLaunchFailure.


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU; applied from the test's fixtures")
    config.addinivalue_line("markers", "large_memory: takes much of the GPU's memory")


def requires_gpu(item):
    fixture_names = getattr(item, "fixturenames", ())
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if "cuda_emulator" in fixture_names:
        return False
    return "cupy" in fixture_names or any(
        isinstance(value, str) and GPU_PARAMETER.match(value) for value in parameters
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Mark before `-m` selects. GPUREG_TEST_SHARD=i/n then keeps part i of n consecutive ones."""
    for item in filter(requires_gpu, items):
        item.add_marker("gpu")
        if LARGE_MEMORY_TEST_NAME.search(item.name):
            item.add_marker("large_memory")
    result = yield
    if shard := os.environ.get("GPUREG_TEST_SHARD"):
        index, count = map(int, shard.split("/"))
        items[:] = items[len(items) * index // count : len(items) * (index + 1) // count]
    return result


@pytest.fixture(autouse=True)
def _use_shared_cache_directory(monkeypatch):
    """Let separate pytest runs reuse each other's compiled CPU kernels."""
    if directory := os.environ.get("GPUREG_TEST_CACHE_DIR"):
        monkeypatch.setenv("GPUREG_CACHE_DIR", directory)


def pytest_runtest_teardown(item):
    """End an xdist worker whose CUDA context is corrupted, so that xdist starts another.

    After an illegal address, every later CUDA call of the process would fail.
    """
    if not (hasattr(item.config, "workerinput") and item.get_closest_marker("gpu")):
        return
    if (cupy := sys.modules.get("cupy")) is None:
        return
    try:
        cupy.cuda.runtime.deviceSynchronize()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if error.status in KERNEL_FAULT_STATUSES:
            os._exit(1)
