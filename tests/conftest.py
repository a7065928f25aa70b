"""Session set-up, and the fixtures for engines, array libraries and real data."""

import gc
import inspect
import os
from functools import partial
from pathlib import Path

# The tests' matrices are small, so more BLAS threads would only spin. NumPy reads this on import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")

from gpureg._execution.plan import clear_plan_cache  # noqa: E402
from tests.support.engines import ENGINES, create_runner, require_gpu  # noqa: E402

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    phases=[hypothesis.Phase.generate],  # Shrinking with an exact reference takes minutes.
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

# The compilers allocate millions of small objects, and each full collection traverses the objects
# of every imported library.
gc.set_threshold(50_000, 20, 20)


def _call_in_large_frame(function):
    """Call `function` from a frame so large that CPython allocates a large stack chunk for it.

    CPython maps its frame stack in 16 kB chunks, and unmaps a chunk as soon as it is empty.
    Numba's recursion would cross chunk boundaries constantly.
    """
    inspect.currentframe()  # The frame object is as large: allocate it before a test counts bytes.
    return function()


_call_in_large_frame.__code__ = _call_in_large_frame.__code__.replace(co_stacksize=2**16)


def pytest_configure(config):
    for plugin in "tests.support.gpu_selection", "tests.support.optional_packages":
        config.pluginmanager.import_plugin(plugin)


def pytest_itemcollected(item):
    item.runtest = partial(_call_in_large_frame, item.runtest)


@pytest.fixture(scope="session", autouse=True)
def _use_temporary_cache_directory(tmp_path_factory):
    """Give each test run an empty kernel cache, which its xdist workers share."""
    run_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        run_directory = run_directory.parent
    cache_directory = run_directory / "cache"
    cache_directory.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GPUREG_CACHE_DIR", str(cache_directory))
        yield


@pytest.fixture
def cupy():
    """The `cupy` module, for a test that needs a GPU."""
    return require_gpu()


@pytest.fixture
def cuda_emulator(monkeypatch):
    """The emulator, installed so that `engine="cuda"` runs its kernels on the CPU."""
    pytest.importorskip("cupy", reason="generating the kernels needs CuPy")
    from tests.support.cuda_emulator.runner import CudaEmulator

    clear_plan_cache()
    yield CudaEmulator().install(monkeypatch)
    clear_plan_cache()


def _set_up_runner(request):
    """Return the `EngineRunner` for the engine id in `request.param`."""
    if request.param == "cuda-on-host":
        from gpureg._engines.cuda import engine as cuda_engine

        request.getfixturevalue("cuda_emulator")
        # Skip the upload, so that the kernels receive the array's own strides.
        monkeypatch = request.getfixturevalue("monkeypatch")
        monkeypatch.setattr(cuda_engine, "run_job_on_host_arrays", cuda_engine.run_job)
    return create_runner(request.param)


@pytest.fixture(params=ENGINES)
def engine(request):
    """Each engine, on each array library that it supports."""
    return _set_up_runner(request)


@pytest.fixture(params=[engine_id for engine_id in ENGINES if not engine_id.startswith("array")])
def fused_engine(request):
    """Each engine that compiles kernels: CPU and CUDA."""
    return _set_up_runner(request)


@pytest.fixture(params=["cpu", "array", "array-strict", "array-cupy"])
def non_cuda_engine(request):
    """Each engine but CUDA: for streams, and for values derived from any engine's results."""
    return _set_up_runner(request)


@pytest.fixture(params=["array", "array-strict", "array-cupy"])
def array_library(request):
    """The array engine on each array library, for functions without an `engine` parameter."""
    return _set_up_runner(request)


@pytest.fixture
def data_directory():
    """The directory of real prices and published results."""
    if not os.environ.get("GPUREG_TEST_DATA"):
        pytest.skip("GPUREG_TEST_DATA does not name a directory of real data")
    return Path(os.environ["GPUREG_TEST_DATA"])
