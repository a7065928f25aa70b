"""What only a real GPU can show, and what happens without one."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpureg
from gpureg._engines.cuda import device
from gpureg._execution.plan import clear_plan_cache
from tests.support.cuda_emulator.kernel_cases import KERNEL_CASES
from tests.support.exact import assert_exact
from tests.support.series import make_random_walk


def assert_close(actual, expected):
    actual = actual.get() if hasattr(actual, "get") else actual
    assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", KERNEL_CASES)
def test_every_kernel(cupy, name, dtype, order):
    """compute-sanitizer runs this test. Within CuPy's pool, it would miss most overruns."""
    shape, call = KERNEL_CASES[name]
    y = np.asarray(make_random_walk(shape, missing_fraction=0.001), dtype, order=order)
    with cupy.cuda.using_allocator(None):
        actual = call(cupy.asarray(y), "cuda").get()
    tolerance = 1e-4 if dtype == "f4" else 1e-8
    assert_allclose(actual, call(y, "cpu"), rtol=tolerance, atol=tolerance)


def test_every_kernel_of_a_stream(cupy):
    """compute-sanitizer runs this test too."""
    y = make_random_walk((131, 260))
    for win in 100, gpureg.Decay(halflife=9):
        with cupy.cuda.using_allocator(None):
            actual = gpureg.Stream(win).extend(cupy.asarray(y)).slope
        assert_close(actual, gpureg.slope(y, win)[:, -1])


def _compute_stream_pvalue(y, x):
    stream = gpureg.Stream(20, stats=("slope", "pvalue"))
    stream.extend(y[:, :-1], x[:-1])
    return stream.update(y[:, -1], x[-1]).pvalue


def _create_keys(x):
    """Return the keys of a long table in which a series lacks some dates."""
    indices = np.delete(np.arange(len(x) + 3), [4, 50, 52])
    return {"by": indices % 2, "time": indices // 2}


def _create_sparse_keys(x):
    """Return keys that leave the wide table nearly empty."""
    return {"by": np.arange(len(x)) // 5, "time": np.arange(len(x))}


# Each path on which CuPy's own functions work. They take a y of (series, days), and one series.
CALLS = {
    "slope": lambda y, x: gpureg.slope(y, 20, pad=True),
    "x on the host": lambda y, x: gpureg.slope(y, 20, x=np.arange(y.shape[1]) ** 2),
    "array engine": lambda y, x: gpureg.slope(y, 20, x=x, engine="array"),
    "weights": lambda y, x: gpureg.mean(y, gpureg.Weights([1, 2, 4])),
    "intervals": lambda y, x: gpureg.regress(y, gpureg.Decay(span=9), stats=("ci_low",)).ci_low,
    "robust": lambda y, x: gpureg.slope(y, 9, x=x, method="theil-sen"),
    "duration": lambda y, x: gpureg.slope(y, "30s", time=np.arange(len(x)).astype("M8[s]")),
    "moments": lambda y, x: gpureg.zscore(y, 20),
    "returns": lambda y, x: gpureg.returns(y),
    "stream": _compute_stream_pvalue,
    "ols": lambda y, x: gpureg.ols(y[1:], (x, y[0]), cov="HAC").conf_int(),
    "ols by QR": lambda y, x: gpureg.ols(y, x, engine="array").breusch_pagan().f_pvalue,
    "ols predict": lambda y, x: gpureg.ols(y, x).predict(x[:5])[0],
    "ols by": lambda y, x: gpureg.ols(y[0], x, by=_create_keys(x)["by"]).resid,
    "by": lambda y, x: gpureg.slope(y, 9, x=x, min_periods=5, **_create_keys(x)),
    "by, sparse": lambda y, x: gpureg.slope(y, gpureg.Decay(span=2), **_create_sparse_keys(x)),
}
Y, X = make_random_walk((6, 300)), make_random_walk(300, 1)


@pytest.mark.parametrize("name", CALLS)
def test_another_stream(cupy, name):
    """The input is written late on that stream, so work on any other would read zeros."""
    device_y, x = cupy.asarray(Y), cupy.asarray(X)
    CALLS[name](device_y, x)  # Compiling would give the stream time to catch up.
    y, delay_array = cupy.zeros_like(device_y), cupy.zeros(2**25)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(200):
            delay_array += 1
        y[...] = device_y
        assert_close(CALLS[name](y, x), CALLS[name](Y, X))


@pytest.mark.parametrize("name", CALLS)
def test_a_second_device(cupy, name):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is one GPU")
    with cupy.cuda.Device(1):
        y, x = cupy.asarray(Y), cupy.asarray(X)
    result = CALLS[name](y, x)
    assert (result.device.id, cupy.cuda.Device().id) == (1, 0)
    assert_close(result, CALLS[name](Y, X))


@pytest.mark.parametrize("name", CALLS)
def test_non_contiguous_input(cupy, name):
    y, x = make_random_walk((700, 13)), make_random_walk(600, 1)
    view = np.s_[::-2, 650:50:-2]
    actual = CALLS[name](cupy.asarray(y).T[view], cupy.asarray(x)[::2])
    assert_close(actual, CALLS[name](y.T[view], x[::2]))


def test_keys_on_the_device(cupy):
    keys = _create_keys(X)
    actual = gpureg.slope(cupy.asarray(X), 9, **{k: cupy.asarray(keys[k]) for k in keys})
    assert_close(actual, gpureg.slope(X, 9, **keys))


@pytest.mark.parametrize("name", ["slope", "robust", "returns", "ols", "ols by", "by, sparse"])
def test_torch_tensors_on_their_own_stream(cupy, name):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    last = torch.device("cuda", torch.cuda.device_count() - 1)
    device_y, x = (torch.tensor(array, device=last) for array in (Y, X))
    CALLS[name](device_y, x)
    y, delay_array = torch.zeros_like(device_y), torch.zeros(2**26, device=last)
    torch.cuda.synchronize(last)
    with torch.cuda.stream(torch.cuda.Stream(last)):
        for _ in range(200):
            delay_array += 1
        result = CALLS[name](y.copy_(device_y), x)
        assert result.device == last
        assert_close(result.cpu().numpy(), CALLS[name](Y, X))


@pytest.mark.parametrize("win", [20, 5000, gpureg.Decay(span=20)], ids=str)
@pytest.mark.parametrize(("series", "order"), [(1, "C"), (2**16, "C"), (2**16, "F")])
def test_more_than_two_billion_values(cupy, series, order, win):
    """The last values, whose offsets pass 2³¹, are the only ones that are not 0."""
    length = (2**31 + 2**26) // series
    if device.get_free_bytes() < 2.2 * 4 * series * length:
        pytest.skip("it needs 20 GB of device memory")
    y, tail = cupy.zeros((series, length), "f4", order), make_random_walk(12_000).astype("f4")
    y[-1, -len(tail) :] = cupy.asarray(tail)
    result = gpureg.slope(y, win)
    assert_allclose(result[-1, -5000:].get(), gpureg.slope(tail, win)[-5000:], atol=1e-4)
    assert not result[0, 100:10_000].any()


def test_running_out_of_device_memory_is_recoverable(cupy):
    row = cupy.asarray(make_random_walk(2**16))
    y = cupy.broadcast_to(row, (cupy.cuda.runtime.memGetInfo()[1] // row.nbytes * 2, len(row)))
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        gpureg.slope(y, 20)
    assert_close(gpureg.slope(row, 20), gpureg.slope(row.get(), 20))


@pytest.mark.parametrize("method", ["ols", "theil-sen"])
def test_host_data_fits_through_little_device_memory(cupy, method):
    y, pool = make_random_walk((2000, 2000)), cupy.get_default_memory_pool()
    limit = pool.get_limit()
    pool.free_all_blocks()
    # Robust fits upload y and x, and get four results for each window.
    pool.set_limit(pool.total_bytes() + int(y.nbytes * (0.125 if method == "ols" else 10)))
    try:
        actual = gpureg.slope(y, 60, method=method, engine="cuda")
    finally:
        pool.set_limit(limit)
    assert_close(actual[::100], gpureg.slope(y[::100], 60, method=method))


@pytest.mark.parametrize(("limit", "free"), [(0, 1030), (5000, 1030), (500, 400), (50, 0)])
def test_free_memory_respects_the_pools_limit(monkeypatch, limit, free):
    pool = Mock(free_bytes=lambda: 30, used_bytes=lambda: 100, get_limit=lambda: limit)
    mock_cupy = Mock(get_default_memory_pool=lambda: pool)
    mock_cupy.cuda.runtime.memGetInfo.return_value = 1000, 9000
    monkeypatch.setitem(sys.modules, "cupy", mock_cupy)
    assert device.get_free_bytes() == free


@pytest.mark.parametrize(("win", "axis"), [(20, 1), (1500, 0)])
def test_a_call_is_only_queued_on_the_current_stream(cupy, win, axis):
    """Capturing a stream fails on any wait for it, and records nothing sent to another."""
    y = np.ascontiguousarray(np.moveaxis(make_random_walk((9, 4000)), 1, axis))
    device_y = cupy.asarray(y)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        out = gpureg.slope(device_y, win, axis=axis, pad=True)
        stream.begin_capture()
        gpureg.slope(device_y, win, axis=axis, pad=True, out=out)
        graph = stream.end_capture()
        out.fill(0)
        graph.launch(stream)
        stream.synchronize()
    assert_exact("slope", y, out.get(), win, axis=axis, pad=True)


def test_the_work_is_done_on_the_arrays_device(cupy):
    last, y = cupy.cuda.runtime.getDeviceCount() - 1, make_random_walk((3, 50))
    with cupy.cuda.Device(last):
        device_y = cupy.asarray(y)
    result = gpureg.slope(device_y, 5)
    assert result.device.id == last
    assert_exact("slope", y, result.get(), 5)
    gpureg.slope(device_y, 5, pad=True, out=device_y)
    assert_exact("slope", y, device_y.get(), 5, pad=True)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("win", [20, 290, gpureg.Expanding(), gpureg.Weights([1, 2])], ids=str)
def test_more_series_than_a_grid_dimension_holds(cupy, win, order):
    y = np.asarray(make_random_walk((70_000, 300)), order=order)
    assert_allclose(gpureg.slope(cupy.asarray(y), win).get(), gpureg.slope(y, win), atol=1e-13)


def test_host_threads_share_a_cached_launch(cupy):
    """Each thread is new, so it has no CUDA context until its first launch."""
    ys = [make_random_walk((70, 4000), seed) for seed in range(8)]
    arrays, x = [cupy.asarray(y) for y in ys], make_random_walk(4000, 9)
    device_x = cupy.asarray(x)
    cached = [gpureg.slope(array, 20, x=device_x) for array in arrays * 2]
    del cached  # The pool now serves the threads without a call of the CUDA runtime.

    def repeat_call(array):
        for _ in range(200):
            result = gpureg.slope(array, 20, x=device_x)
        return result

    with ThreadPoolExecutor(len(ys)) as pool:
        for y, result in zip(ys, pool.map(repeat_call, arrays), strict=True):
            assert_close(result, gpureg.slope(y, 20, x=x))


def test_the_cpu_engine_rejects_a_device_array(cupy):
    with pytest.raises(ValueError, match="engine='cpu' cannot run on cupy arrays"):
        gpureg.slope(cupy.ones(9), 3, engine="cpu")


def test_without_cupy_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    clear_plan_cache()
    with pytest.raises(gpureg.EngineUnavailableError, match=r"CuPy is not installed.*cuda13 extra"):
        gpureg.slope(np.ones(9), 3, engine="cuda")


@pytest.mark.parametrize(("required", "outcome"), [("0", "1 skipped"), ("1", "1 error")])
def test_one_switch_makes_no_gpu_a_failure(required, outcome):
    test = f"{__file__}::test_the_cpu_engine_rejects_a_device_array"
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", test],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "GPUREG_REQUIRE_GPU": required},
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert outcome in process.stdout
    assert process.returncode == int(required)
