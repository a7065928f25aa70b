"""The memory of a large result is reused only after its last reference is deleted."""

import copy
import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import gpureg
from gpureg._lib import allocation, buffer_pool
from tests.support.series import make_random_walk
from tests.support.subprocesses import requires_linux

pytestmark = requires_linux


@pytest.fixture(autouse=True)
def empty_pool(monkeypatch):
    """Send every output through an empty pool."""
    monkeypatch.setattr(allocation, "MIN_POOLED_SIZE", 1)
    monkeypatch.setenv("GPUREG_BUFFER_POOL_MB", "100")
    gc.collect()
    buffer_pool.clear_pool()
    buffer_pool.get_capacity.cache_clear()
    yield
    buffer_pool.clear_pool()
    buffer_pool.get_capacity.cache_clear()


def list_idle_sizes():
    return [
        buffer.size - buffer_pool.ALIGNMENT_BYTES for buffer in buffer_pool._idle_buffers.values()
    ]


def test_buffer_is_reused_for_a_slightly_smaller_array():
    address = buffer_pool.allocate_array((10_000,), "f8").ctypes.data
    larger, much_smaller = (buffer_pool.allocate_array((n,), "f8") for n in (10_001, 5000))
    assert address not in (larger.ctypes.data, much_smaller.ctypes.data)
    assert buffer_pool.allocate_array((2, 9999), "f4").ctypes.data == address


VIEWS = {
    "slice": lambda result: result[::2][1:],
    "subclass": lambda result: np.ma.array(result).view(np.ndarray),
    "strided": lambda result: np.lib.stride_tricks.sliding_window_view(result, 3),
    "memoryview": memoryview,
    "dlpack": np.from_dlpack,
    "pandas": lambda result: pd.Series(result, copy=False),
    "polars": pl.Series,
}


@pytest.mark.parametrize("create_view", VIEWS.values(), ids=VIEWS)
def test_view_prevents_reuse(create_view):
    y = make_random_walk(5000)
    view = create_view(gpureg.slope(y, 20))
    expected = np.array(view)
    gc.collect()
    assert not list_idle_sizes()
    gpureg.slope(-y, 20)
    assert_array_equal(np.asarray(view), expected)


@pytest.mark.parametrize("order", ["C", "F"])
def test_result_is_an_ordinary_array(order):
    result = gpureg.slope(np.asarray(make_random_walk((30, 200)), order=order), 20)
    assert type(result) is np.ndarray
    assert result.flags.writeable
    assert result.flags[order]
    for duplicate in pickle.loads(pickle.dumps(result)), copy.deepcopy(result):
        assert_array_equal(duplicate, result)
    result.flags.writeable = False
    result.flags.writeable = True


CALLS = {
    "slope": lambda y: gpureg.slope(y, 20),
    "padded": lambda y: gpureg.slope(y, 70, min_periods=3, pad=True),
    "no window fits": lambda y: gpureg.slope(y, 300, pad=True),
    "converted": lambda y: gpureg.slope(y.astype(">f8"), 20, pad=True),
    "array engine": lambda y: gpureg.slope(y, 20, pad=True, engine="array"),
    "returns": gpureg.returns,
    "residuals": lambda y: gpureg.ols(y, np.arange(y.shape[1]), engine="array").resid,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_element_is_written(call):
    y = make_random_walk((21, 203), missing_fraction=0.01)
    y[3] = np.nan
    expected = call(y).copy()
    assert list_idle_sizes()
    for buffer in buffer_pool._idle_buffers.values():
        buffer[...] = 0x55
    assert_array_equal(call(y), expected)


def test_oldest_buffers_are_freed_beyond_the_limits():
    for megabytes in 20, 30, 40, 50, 101:
        buffer_pool.allocate_array((megabytes * 10**6,), "u1")
    assert list_idle_sizes() == [40 * 10**6, 50 * 10**6]
    arrays = [buffer_pool.allocate_array((100,), "u1") for _ in range(50)]
    del arrays
    assert list_idle_sizes() == [100] * buffer_pool.MAX_BUFFER_COUNT


def test_idle_pages_are_reclaimable():
    def read_lazy_free_bytes():
        text = Path("/proc/self/smaps_rollup").read_text()
        return 1024 * int(text.split("LazyFree:")[1].split()[0])

    array = buffer_pool.allocate_array((4 * 10**7,), "u1")
    array[...] = 1
    bytes_in_use = read_lazy_free_bytes()
    del array
    assert read_lazy_free_bytes() - bytes_in_use > 3 * 10**7


def test_threads_never_share_a_buffer():
    def count_overwrites(value):
        overwrite_count = 0
        for _ in range(200):
            array = buffer_pool.allocate_array((20_000,), "f8")
            array[...] = value
            overwrite_count += np.count_nonzero(array != value)
        return overwrite_count

    with ThreadPoolExecutor(6) as executor:
        assert sum(executor.map(count_overwrites, range(6))) == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_child_process_does_not_modify_a_result():
    result = buffer_pool.allocate_array((5000,), "f8")
    result[...] = 1
    buffer_pool.allocate_array((5000,), "f8")
    if (pid := os.fork()) == 0:
        idle_count = len(list_idle_sizes())
        del result
        buffer_pool.allocate_array((5000,), "f8")[...] = 2
        os._exit(idle_count)
    assert os.waitpid(pid, 0)[1] == 0
    assert_array_equal(result, 1)


def test_capacity_of_zero_disables_the_pool(monkeypatch):
    monkeypatch.setenv("GPUREG_BUFFER_POOL_MB", "0")
    gpureg.slope(make_random_walk(5000), 20)
    assert not list_idle_sizes()


def test_invalid_capacity_is_rejected(monkeypatch):
    monkeypatch.setenv("GPUREG_BUFFER_POOL_MB", "1GB")
    with pytest.raises(TypeError, match="GPUREG_BUFFER_POOL_MB"):
        gpureg.slope(make_random_walk(5000), 20)
