"""gpureg on a GPU, and the device copy that it is compared with.

An implementation with `is_on_device` gets a problem whose arrays are already on the device. It
takes its array namespace from them, so tests can run it on NumPy arrays.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.implementations import public_api
from benchmarks.implementations.interface import Implementation, Variant
from benchmarks.problem import Problem
from gpureg._lib.typing import Array


def get_namespace(array: Array) -> ModuleType:
    """Return CuPy or NumPy, whichever `array` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def download_array(array: Any) -> Array:
    """Return an array of CuPy, torch or NumPy as a NumPy array."""
    if hasattr(array, "cpu"):
        return np.asarray(array.cpu().numpy())
    return np.asarray(array if isinstance(array, np.ndarray) else array.get())


def convert_to_tensor(array: Array) -> Any:
    """Return a torch tensor on the memory of `array`."""
    import torch

    if get_namespace(array) is not np and not torch.cuda.is_available():
        raise ImportError("this build of torch has no CUDA")
    return torch.from_dlpack(array)


def _make_public_variants(engine: public_api.EngineName, problem: Problem) -> list[Variant]:
    def download_rows(result: public_api.Result) -> Iterator[Array]:
        for output in public_api.iterate_outputs(problem, result):
            yield problem.view_as_rows(download_array(output))

    return [Variant(public_api.bind_call(engine, problem), download_rows)]


def _make_tensor_variants(problem: Problem) -> list[Variant]:
    return _make_public_variants(None, problem.convert_arrays(convert_to_tensor))


def _make_copy_variants(problem: Problem) -> list[Variant]:
    y, xp = problem.y, get_namespace(problem.y)

    def copy_memory() -> object:  # CuPy's `copy` may be an elementwise kernel, which can be slower.
        out = xp.empty_like(y)
        out.data.copy_from_device_async(y.data, y.nbytes)
        return out

    return (
        [Variant(y.copy, None)] if xp is np else [Variant(y.copy, None), Variant(copy_memory, None)]
    )


def _define_gpureg(name: str, make_variants: Callable[[Problem], list[Variant]]) -> Implementation:
    return Implementation(name, make_variants, is_gpureg=True, is_on_device=True)


CUDA = _define_gpureg("gpureg cuda", partial(_make_public_variants, None))
TENSORS = _define_gpureg("gpureg cuda on torch", _make_tensor_variants)
ARRAY = _define_gpureg("gpureg array on CuPy", partial(_make_public_variants, "array"))
TRANSFERS = Implementation(
    "gpureg cuda with transfers", partial(public_api.make_host_variants, "cuda"), is_gpureg=True
)
COPY = Implementation("device copy", _make_copy_variants, is_on_device=True)
CUDA_ENGINE = (CUDA, TENSORS, TRANSFERS)
