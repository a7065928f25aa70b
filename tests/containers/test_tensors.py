"""Eager torch tensors and JAX arrays run on the fused engines, and give tensors back."""

import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay
from gpureg._containers.adapters import tensors
from gpureg._engines.cpu import engine as cpu
from gpureg._execution.plan import clear_plan_cache
from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import to_host
from gpureg._lib.unwrapping import unwrap_array
from tests.support.tensors import X, Y, compute_polyfit_slopes, import_library


@pytest.fixture(params=["torch", "jax", "jax-x64"])
def backend(request):
    """A tensor library's constructor, its tensor type, and its widest float dtype."""
    module = import_library(request.param.removesuffix("-x64"))
    if request.param == "torch":
        yield SimpleNamespace(
            to_tensor=module.tensor, tensor_type=module.Tensor, widest_float=np.float64
        )
        return
    with module.enable_x64(has_x64 := request.param == "jax-x64"):
        widest_float = np.float64 if has_x64 else np.float32
        yield SimpleNamespace(
            to_tensor=module.device_put, tensor_type=module.Array, widest_float=widest_float
        )


def assert_tensor_equal(backend, result, expected):
    assert isinstance(result, backend.tensor_type)
    assert tuple(result.shape) == np.shape(expected)
    assert_allclose(np.asarray(result), expected, rtol=1e-4, atol=1e-5)


def test_importing_gpureg_imports_neither():
    code = "import sys, gpureg; sys.exit('torch' in sys.modules or 'jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_fused_engine_copies_neither_input_nor_result(backend, monkeypatch):
    calls, run_job = [], cpu.run_job

    def run_and_record(job, inputs, out):
        calls.append((inputs[0], out))
        run_job(job, inputs, out)

    monkeypatch.setattr(cpu, "run_job", run_and_record)
    clear_plan_cache()
    y = backend.to_tensor(Y)
    result = gpureg.slope(y, 5)
    clear_plan_cache()
    assert_tensor_equal(backend, result, compute_polyfit_slopes(Y, 5))
    engine_input, engine_output = calls[0]
    assert np.shares_memory(engine_input, np.asarray(y))
    assert np.shares_memory(engine_output, np.asarray(result))


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32", "uint8", "bool"])
def test_dtypes(backend, dtype):
    y = (abs(Y) * 9 // 2).astype(dtype)
    result = gpureg.slope(backend.to_tensor(y), 5)
    assert_tensor_equal(backend, result, compute_polyfit_slopes(y, 5))
    assert np.asarray(result).dtype == (np.float32 if "float" in dtype else backend.widest_float)


def test_bfloat16():
    torch = import_library("torch")
    jax = import_library("jax")
    y = np.round(Y * 8)
    for tensor in (torch.tensor(y).bfloat16(), jax.device_put(y.astype(jax.numpy.bfloat16))):
        result = np.asarray(gpureg.slope(tensor, 5))
        assert result.dtype == np.float32
        assert_allclose(result, compute_polyfit_slopes(y, 5), atol=1e-5)
        assert_array_equal(to_host(get_array_info(tensor), unwrap_array(tensor)), y)


def test_torch_views():
    torch = import_library("torch")
    y = torch.tensor(Y)
    negated = torch.complex(y, -y).conj().imag
    assert negated.is_neg()
    assert_allclose(gpureg.slope(negated, 5), compute_polyfit_slopes(Y, 5))
    assert_allclose(gpureg.slope(y.T[::2], 5, axis=0).T, compute_polyfit_slopes(Y[:, ::2], 5))
    assert gpureg.windows(y, 5).data_ptr() == y.data_ptr()
    with torch.no_grad():
        assert_allclose(
            gpureg.slope(y.requires_grad_(), 5, engine="cpu"), compute_polyfit_slopes(Y, 5)
        )


def test_x_and_y_in_different_libraries(backend):
    expected, options = compute_polyfit_slopes(Y, 5, X), {"engine": "array"}
    assert_tensor_equal(backend, gpureg.slope(backend.to_tensor(Y), 5, x=X, **options), expected)
    assert_tensor_equal(
        backend,
        gpureg.slope(backend.to_tensor(Y), 5, x={"a": backend.to_tensor(X)}, **options)["a"],
        expected,
    )
    assert_tensor_equal(
        SimpleNamespace(tensor_type=np.ndarray),
        gpureg.slope(Y, 5, x=backend.to_tensor(X), **options),
        expected,
    )


def test_windows_returns_polyfit_and_empty_input(backend):
    y, windows = backend.to_tensor(Y), np.lib.stride_tricks.sliding_window_view(Y, 4, axis=1)
    assert_tensor_equal(backend, gpureg.windows(y, 4), windows)
    assert_tensor_equal(backend, gpureg.returns(y), np.c_[[np.nan] * 2, Y[:, 1:] / Y[:, :-1] - 1])
    coefficients = windows @ np.linalg.pinv(np.vander(np.arange(4), 3, increasing=True)).T
    assert_tensor_equal(backend, gpureg.polyfit(y, 4, 2, engine="array"), coefficients)
    assert_tensor_equal(backend, gpureg.slope(backend.to_tensor(Y[:0]), 5), np.empty((0, 36)))


def test_long_table(backend):
    by, time = (
        backend.to_tensor(np.tile([7, 3], 40)),
        backend.to_tensor(np.repeat(np.arange(40), 2)),
    )
    result = gpureg.slope(backend.to_tensor(Y.T.ravel()), 5, by=by, time=time)
    assert_tensor_equal(
        backend, result, np.c_[np.full((2, 4), np.nan), compute_polyfit_slopes(Y, 5)].T.ravel()
    )


def test_robust_fit(backend):
    y = backend.to_tensor(np.array([0, 2, 4, 99, 8, 10.0]))
    assert_tensor_equal(backend, gpureg.slope(y, 6, method="theil-sen"), [2])


def test_ols(backend):
    fit = gpureg.ols(backend.to_tensor(Y), {"a": backend.to_tensor(X)}, engine="array")
    slope, intercept = np.polyfit(X, Y.T, 1)
    assert_tensor_equal(backend, fit.slope["a"], slope)
    assert_tensor_equal(backend, pickle.loads(pickle.dumps(fit)).intercept, intercept)
    assert_tensor_equal(backend, fit.resid, Y - np.outer(slope, X) - intercept[:, None])
    assert_tensor_equal(
        backend,
        fit.predict({"a": backend.to_tensor(X[:1])}).fitted,
        (intercept + slope * X[0])[:, None],
    )
    assert isinstance(fit.conf_int(), backend.tensor_type)
    assert list(fit.reason) == ["", ""]
    assert str(fit.summary())
    weighted_fit = gpureg.ols(
        backend.to_tensor(Y[0]), X, weights=backend.to_tensor(X * X), engine="array"
    )
    assert_tensor_equal(backend, weighted_fit.slope, np.polyfit(X, Y[0], 1, w=abs(X))[0])
    assert weighted_fit.reason == ""


def test_out():
    torch = import_library("torch")
    jax = import_library("jax")
    y = torch.tensor(Y)
    out = y[:, :36]
    assert gpureg.slope(y, 5, out=out) is out
    assert_allclose(out, compute_polyfit_slopes(Y, 5))
    with pytest.raises(ValueError, match="broadcast"):
        gpureg.slope(y, 5, out=y[:1, :1].expand(2, 36))
    with pytest.raises(TypeError, match="never change"):
        gpureg.slope(jax.device_put(Y), 5, out=jax.device_put(Y[:, :36]))


def test_other_devices_use_the_array_engine():
    torch = import_library("torch")
    result = gpureg.regress(torch.empty(2, 40, device="meta"), Decay(lam=0.5), x=X).r2
    assert (result.device.type, result.shape, result.dtype) == ("meta", (2, 40), torch.float32)


def test_tensor_without_a_view_is_copied_if_its_values_are_needed(monkeypatch):
    torch = import_library("torch")
    monkeypatch.setattr(tensors, "can_export_view", lambda y: False)
    y = torch.tensor([0, 2, 4, 99, 8, 10.0])
    assert gpureg.slope(y, 6, method="theil-sen").tolist() == [2]
    assert_allclose(gpureg.slope(torch.tensor(Y), 5), compute_polyfit_slopes(Y, 5))
    with pytest.raises(TypeError, match="win"):
        gpureg.slope(y, 6.5)


def test_tensor_x_with_numpy_y():
    x = import_library("torch").tensor([0.0, 1, 3, 4])
    y, options = np.array([1.0, 3, 7, 9]), {"engine": "array"}
    assert gpureg.ols(y, x, **options).slope == pytest.approx(2)
    assert gpureg.slope(y, 2, x=x, by=[0] * 4, time=False, **options)[1:] == pytest.approx(2)
