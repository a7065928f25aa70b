"""torch tensors and JAX arrays on a GPU give the CPU's results, in their library and device."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpureg

Y, X = np.random.default_rng(5).normal(size=(2, 3, 80))
X = X[0]
CALLS = {
    "slope": lambda y, x: gpureg.slope(y, 20, pad=True),
    "beta": lambda y, x: gpureg.slope(y, 20, x=x),
    "transposed": lambda y, x: gpureg.mean(y.T, 20, axis=0),
    "ols": lambda y, x: gpureg.ols(y, x).slope,
}


def load_torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")

    def compute_gradient(function, y):
        return torch.autograd.grad(function(y.requires_grad_()), y)[0]

    return SimpleNamespace(
        upload=lambda array: torch.tensor(array, device="cuda"),
        download=lambda tensor: tensor.cpu().numpy(),
        compute_gradient=compute_gradient,
    )


def load_jax():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this build of JAX has no CUDA")
    return SimpleNamespace(
        upload=jax.device_put,
        download=np.asarray,
        compute_gradient=lambda function, y: jax.jit(jax.grad(function))(y),
    )


@pytest.fixture(params=[load_torch, load_jax], ids=["torch", "jax"])
def tensor_library(request, cupy):
    return request.param()


@pytest.mark.parametrize("name", CALLS)
def test_a_result_stays_on_the_inputs_device(tensor_library, name):
    host_inputs = Y.astype("f4"), X.astype("f4")
    y, x = map(tensor_library.upload, host_inputs)
    result = CALLS[name](y, x)
    assert (type(result), result.device, result.dtype) == (type(y), y.device, y.dtype)
    assert_allclose(tensor_library.download(result), CALLS[name](*host_inputs), atol=1e-5)


def test_the_gradient_of_a_slope(tensor_library):
    y = tensor_library.upload(np.array([2, 7, 1, 8], "f4"))
    gradient = tensor_library.compute_gradient(lambda y: gpureg.slope(y, 3)[0], y)
    assert_allclose(tensor_library.download(gradient), [-0.5, 0, 0.5, 0], atol=1e-6)
