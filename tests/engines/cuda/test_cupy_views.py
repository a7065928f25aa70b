"""Real CuPy arrays over host memory, which needs no driver, through the host run of the kernels."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._engines.cuda import engine
from gpureg._execution import device_calls
from gpureg._lib import cuda_runtime
from gpureg._lib.array_info import get_array_info
from gpureg._lib.out_argument import may_overlap
from gpureg._types.x_structure import map_regressors
from tests.support.exact import assert_exact
from tests.support.series import make_random_walk

cp = pytest.importorskip("cupy", reason="generating the kernels needs CuPy")


def create_pointer(array):
    memory = cp.cuda.UnownedMemory(array.ctypes.data, array.nbytes, array, 0)
    return cp.cuda.MemoryPointer(memory, 0)


def as_cupy(array):
    """A CuPy array on the memory of `array`, as a separate import of it would be."""
    return cp.ndarray(array.shape, array.dtype, create_pointer(array), array.strides)


def as_numpy(array):
    interface = {"shape": array.shape, "strides": array.strides, "typestr": array.dtype.str}
    interface |= {"data": (array.data.ptr, False), "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


@pytest.fixture(autouse=True)
def _emulate_device(cuda_emulator, monkeypatch):
    def to_numpy(array):
        return as_numpy(array) if isinstance(array, cp.ndarray) else array

    monkeypatch.setattr(cuda_emulator, "to_numpy", to_numpy)
    monkeypatch.setattr(cuda_runtime, "get_device_id", lambda: 0)
    monkeypatch.setattr("gpureg._execution.pipeline.use_device_of", lambda info, y: nullcontext())
    with cp.cuda.using_allocator(lambda size: create_pointer(np.empty(size, np.uint8))):
        yield
    # Their launchers belong to this emulator.
    engine.get_executor.cache_clear()
    device_calls._prepare_call.cache_clear()


def test_any_view_of_input_and_out():
    rng = np.random.default_rng(0)

    def create_view(shape):
        steps, order = rng.choice([1, 1, 2, -1], len(shape)), rng.permutation(len(shape))
        base = as_cupy(rng.normal(size=(abs(steps) * shape)[order]))
        return base.transpose(np.argsort(order).tolist())[
            *(slice(None, None, int(s)) for s in steps)
        ]

    for _ in range(100):
        shape = rng.integers(1, 4, rng.integers(1, 5))
        axis = int(rng.integers(len(shape)))
        shape[axis] = 20
        y = create_view(shape)
        shape[axis] = 11
        result = gpureg.slope(y, 10, axis=axis, out=create_view(shape) if rng.integers(2) else None)
        assert isinstance(result, cp.ndarray)
        assert_exact("slope", as_numpy(y), as_numpy(result), 10, axis=axis)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("x_kind", ["none", "shared", "own", "tuple", "dict", "broadcast"])
def test_the_cached_path_agrees_with_the_array_engine(x_kind, order):
    y, series = (
        np.asarray(make_random_walk((2, 3, 40)), order=order),
        make_random_walk((2, 80), 1)[:, ::2],
    )
    x = {
        "none": None,
        "shared": series[0],
        "own": make_random_walk((2, 3, 40), 2),
        "tuple": tuple(series),
        "dict": dict(zip("ab", series, strict=True)),
        "broadcast": make_random_walk((2, 1, 40), 2),
    }[x_kind]
    options = {"stats": ("slope", "r2"), "pad": True}
    device_x = map_regressors(lambda _, array: as_cupy(array), x)
    actual = gpureg.regress(as_cupy(y), 9, x=device_x, **options)
    expected = gpureg.regress(y, 9, x=x, engine="array", **options)
    assert_allclose(as_numpy(actual.r2), expected.r2, atol=1e-10)
    assert actual.r2.strides == y.strides
    assert isinstance(actual.slope, cp.ndarray if x is None else type(device_x))


def test_the_cached_path_rejects_what_the_general_path_does():
    y = as_cupy(make_random_walk((3, 40)))
    gpureg.slope(y, 5)
    for options, error, message in [
        ({"win": 5.0}, TypeError, "win=5.0"),
        ({"win": [5]}, TypeError, "win="),
        ({"win": 41}, ValueError, "win=41"),
        ({"win": 5, "pad": 0}, TypeError, "pad=0"),
        ({"win": 5, "axis": 2}, ValueError, "axis"),
        ({"win": 5, "x": ()}, ValueError, "no regressor"),
        ({"win": 5, "x": y[0, 1:]}, ValueError, "39 values"),
        ({"win": 5, "engine": "cpu"}, ValueError, "cannot run on cupy"),
    ]:
        with pytest.raises(error, match=message):
            gpureg.slope(y, **options)


def test_two_imports_of_one_buffer_overlap():
    buffer = make_random_walk(100)
    y = as_cupy(buffer[:50])
    others = [as_cupy(buffer[49:]), as_cupy(buffer[50:]), as_cupy(buffer[40:])[::-1]]
    overlaps = [may_overlap(get_array_info(y), other, y) for other in others]
    assert_array_equal(overlaps, [True, False, True])
