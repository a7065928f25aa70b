"""Move arrays between the host and a device, and view tensors as NumPy or CuPy arrays."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Literal, cast

import numpy as np

from gpureg._lib import cuda_runtime
from gpureg._lib.array_info import ArrayInfo, get_array_info
from gpureg._lib.tracing import get_device, get_tensor_library
from gpureg._lib.typing import Array
from gpureg._lib.unwrapping import unwrap_array

if TYPE_CHECKING:
    import jax
    import torch

type DeviceType = Literal["cpu", "cuda", "other"]

DLPACK_CUDA = 2  # `kDLCUDA` in DLPack's enumeration of device types.
_NULL_CONTEXT = nullcontext()


def use_device_of(info: ArrayInfo, array: Array) -> AbstractContextManager[object]:
    """Return a context in which the device of `array` is current.

    CuPy allocates and launches on the current device, regardless of where its operands are.
    """
    if info.library == "cupy":
        return cast("AbstractContextManager[object]", array.device)
    return _NULL_CONTEXT


def to_host(info: ArrayInfo, array: Array) -> Array:
    """Return `array` as a NumPy array, which is a copy unless `array` is already one."""
    if info.library == "cupy":
        host_array: Array = sys.modules["cupy"].asnumpy(array)
        return host_array
    if info.library == "torch":
        return _copy_torch_to_host(array)
    if info.library == "jax":
        return np.array(_prepare_for_dlpack(array))
    return array if info.library == "numpy" else np.from_dlpack(array, device="cpu", copy=True)


def from_host(info: ArrayInfo, host_array: Array, prototype: Array) -> Array:
    """Return the NumPy array `host_array` in the library and on the device of `prototype`."""
    if info.library == "numpy":
        return host_array
    if info.library == "torch":  # torch has neither read-only arrays nor negative strides.
        host_array = np.array(host_array)
    array: Array = info.xp.asarray(host_array, device=get_device(prototype))
    return array


def get_device_type(array: "Array | torch.Tensor | jax.Array") -> DeviceType:
    """Return where a non-NumPy `array` is stored. An array on several devices gives "other"."""
    library = get_tensor_library(array)
    tensor: torch.Tensor | jax.Array = array
    if library == "torch" and not tensor.is_cuda:  # DLPack has no code for some torch devices.
        return "cpu" if tensor.is_cpu else "other"
    if library == "jax":
        device, *other_devices = tensor.devices()
        if other_devices or device.platform != "gpu":
            return "cpu" if device.platform == "cpu" and not other_devices else "other"
    return "cuda" if array.__dlpack_device__()[0] == DLPACK_CUDA else "other"


def import_tensor(array: Array) -> Array:
    """Return `array` as a NumPy or CuPy array: a DLPack view if possible, or else a host copy."""
    info = get_array_info(array)
    if info.is_strided:
        return array
    device_type = get_device_type(array)
    if device_type == "cuda":
        return cuda_runtime.view_as_cupy(_prepare_for_dlpack(array))
    if device_type == "cpu":
        return np.from_dlpack(_prepare_for_dlpack(array))
    return to_host(info, array)


def get_import_library(info: ArrayInfo, array: Array) -> str:
    """Return the library of `import_tensor(array)`, without importing `array`."""
    if info.is_strided:
        return info.library
    return "cupy" if get_device_type(array) == "cuda" else "numpy"


def import_cpu_tensor(value: object, name: str) -> object:
    """Return a torch or JAX tensor on the CPU as a NumPy view, and any other `value` unchanged."""
    if get_tensor_library(value) and get_device_type(tensor := unwrap_array(value, name)) == "cpu":
        get_array_info(tensor, name)  # Validates the dtype under the argument's name.
        return import_tensor(tensor)
    return value


def _copy_torch_to_host(tensor: "torch.Tensor") -> Array:
    return np.from_dlpack(_prepare_for_dlpack(tensor if tensor.is_cpu else tensor.cpu())).copy("K")


def _prepare_for_dlpack(array: Array) -> Array:
    """Return the values of `array` in a layout that DLPack supports and a dtype that NumPy has."""
    library, xp = get_tensor_library(array), get_array_info(array).xp
    if library is None:
        return array
    numpy_floats = (xp.float16, xp.float32, xp.float64)
    # For example bfloat16.
    needs_cast = xp.isdtype(array.dtype, "real floating") and array.dtype not in numpy_floats
    if library == "torch":
        array = _unwrap_torch_tensor(array, needs_cast)
    elif needs_cast:
        with sys.modules["jax"].ensure_compile_time_eval():
            array = array.astype(np.float32)
    return array


def _unwrap_torch_tensor(tensor: "torch.Tensor", needs_cast: bool) -> "torch.Tensor":
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"a tensor of layout {tensor.layout} is not supported; pass a dense one")
    tensor = tensor.detach().resolve_neg()  # DLPack would silently drop the negation bit.
    # Inside a torch.func transform, even a tensor computed from a constant is wrapped.
    return torch.func.debug_unwrap(tensor.float() if needs_cast else tensor)
