"""Memory beyond the input and the result stays within the stated limits."""

import gc
import tracemalloc

import numpy as np
import pytest

import gpureg
from gpureg._lib.buffer_pool import clear_pool
from tests.support.series import make_random_walk

MAX_EXTRA_BYTES = {"cpu": 16e6, "array": 256e6}


def measure_extra_bytes(y, win, **options):
    """Return the peak allocation of a `slope` call beyond its result, after a warm-up call."""
    gpureg.slope(y[..., :50], 9, **{**options, "axis": -1})
    clear_pool()  # A recycled result would not be traced.
    tracemalloc.start()
    try:
        result = gpureg.slope(y, win, **options)
        return tracemalloc.get_traced_memory()[1] - result.nbytes
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def prices():
    return make_random_walk((2000, 2520))


@pytest.mark.parametrize("engine_name", MAX_EXTRA_BYTES)
@pytest.mark.parametrize("min_periods", [None, 2])
@pytest.mark.parametrize(("win", "order"), [(20, "C"), (252, "F"), (2000, "F")])
def test_many_series(prices, engine_name, win, order, min_periods):
    y = np.asarray(prices, order=order)
    extra_bytes = measure_extra_bytes(y, win, engine=engine_name, min_periods=min_periods)
    assert extra_bytes < MAX_EXTRA_BYTES[engine_name]


@pytest.mark.parametrize("min_periods", [None, 2])
@pytest.mark.parametrize(("engine_name", "win"), [("cpu", 2_500_000), ("array", 5_039_000)])
def test_window_of_millions_of_values(prices, engine_name, win, min_periods):
    extra_bytes = measure_extra_bytes(
        prices.ravel(), win, engine=engine_name, min_periods=min_periods
    )
    assert extra_bytes < MAX_EXTRA_BYTES[engine_name]


@pytest.mark.parametrize("dtype", ["i8", ">f8"])
def test_converted_input(prices, dtype):
    assert measure_extra_bytes(prices.astype(dtype), 252) < MAX_EXTRA_BYTES["cpu"]


@pytest.mark.parametrize("win", [252, gpureg.Weights(range(1, 9)), gpureg.Expanding()])
def test_regress_allocates_only_its_results(prices, win):
    options = {"x": prices[0], "stats": ("slope", "ci_low")}
    gpureg.regress(prices[:99], win, **options)
    clear_pool()
    tracemalloc.start()
    try:
        fit = gpureg.regress(prices[:600], win, **options)
        assert tracemalloc.get_traced_memory()[1] - 2 * fit.slope.nbytes < MAX_EXTRA_BYTES["cpu"]
    finally:
        tracemalloc.stop()


def test_long_weights_are_not_retained_after_a_call():
    y = make_random_walk(50_001)
    gpureg.mean(y, gpureg.Weights([1, 2]))
    tracemalloc.start()
    try:
        for start in range(5):
            gpureg.mean(y, gpureg.Weights(np.arange(start, start + 50_000)))
        assert tracemalloc.get_traced_memory()[0] < 200_000
    finally:
        tracemalloc.stop()


ARRAY_CALLS = {
    "missing values": lambda y, **options: gpureg.slope(y, 20, min_periods=5, **options),
    "factors": lambda y, **options: gpureg.regress(y, 60, x=(y[0], y[1]), stats="tstat", **options),
    "decay": lambda y, **options: gpureg.std(y, gpureg.Decay(span=9), **options),
    "weights": lambda y, **options: gpureg.regress(y, gpureg.Weights([1, 2, 4, 8]), **options),
    "polynomial": lambda y, **options: gpureg.polyfit(y, 9, 3, min_periods=5, **options),
    "ols": lambda y, **options: gpureg.ols(y, y[0], cov="HC3", **options).stderr,
}


@pytest.mark.parametrize("name", ARRAY_CALLS)
def test_temporary_arrays_are_freed_without_the_garbage_collector(prices, name):
    """The collector counts objects, not bytes, so arrays in cycles would exceed the limit."""
    ARRAY_CALLS[name](prices[:3], engine="array")
    gc.disable()
    tracemalloc.start()
    try:
        ARRAY_CALLS[name](prices[:40], engine="array")
        assert tracemalloc.get_traced_memory()[0] < prices[:10].nbytes
    finally:
        tracemalloc.stop()
        gc.enable()
