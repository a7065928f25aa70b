"""The logic that the torch and JAX adapters share.

A tensor is exported to NumPy or CuPy through DLPack, so that a fused engine can read its memory. A
tensor that is traced, or is on any other device, runs in its own library on the array engine.
"""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from gpureg._containers.operation import Operation
from gpureg._containers.registry import TENSOR_ADAPTERS
from gpureg._lib import cuda_runtime
from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import get_device_type, import_tensor, to_host
from gpureg._lib.errors import EngineUnavailableError
from gpureg._lib.tracing import get_device, get_tensor_library, is_tracked, unshard_axis
from gpureg._lib.typing import Array
from gpureg._types.regressors import unwrap_regressor
from gpureg._types.x_structure import map_regressors

if TYPE_CHECKING:
    import jax
    import torch

type Tensor = torch.Tensor | jax.Array


def is_any_traced(*arguments: object) -> bool:
    """Return whether any of `arguments`, or any item of a tuple or dict among them, is traced."""
    flags: list[bool] = []
    for argument in arguments:
        map_regressors(lambda _, array: flags.append(is_tracked(array)), argument)
    return any(flags)


def can_export_view(tensor: Tensor) -> bool:
    """Return whether a fused engine can read the memory of `tensor` on its device."""
    device_type = get_device_type(tensor)
    if device_type == "cuda":
        try:
            cuda_runtime.require_device()
        except EngineUnavailableError:
            return False
    return device_type in ("cpu", "cuda")


def export_tensor(tensor: Tensor) -> Array:
    """Return a NumPy or CuPy view of `tensor`, or a host copy if no view is possible."""
    if can_export_view(tensor):
        return import_tensor(tensor)
    return to_host(get_array_info(tensor), tensor)


def export_regressors(y: Tensor, x: object, argument_name: str = "") -> object:
    """Return `x` with each tensor exported. Each must be on the device of `y`, or on the host.

    Errors name `argument_name` if it is given, and otherwise the item of `x`.
    """

    def export_regressor(item_name: str, values: Tensor) -> object:
        if not get_tensor_library(values):
            return values
        name = argument_name or item_name
        regressor = unwrap_regressor(name, values)  # This records the precision of a bfloat16.
        if get_device_type(values) != "cpu" and get_device(values) != get_device(y):
            raise TypeError(f"{name} is on {values.device}, but y is on {y.device}; move it there")
        return replace(regressor, array=export_tensor(values))

    return map_regressors(export_regressor, x)


def apply_operation(
    operation: Operation, y: Tensor, x: object, axis: int, pad: bool
) -> list[Tensor]:
    """Return the results of `operation`, in the library and on the device of `y`."""
    if is_any_traced(y, x):
        return _run_in_library(operation, y, x, axis, pad)
    if not can_export_view(y):
        # An operation that needs concrete values, such as a robust fit, raises TypeError here and
        # then runs on a host copy. An invalid call raises again on that copy.
        with suppress(TypeError):
            return _run_in_library(operation, y, x, axis, pad)
    adapter = TENSOR_ADAPTERS.get(y)
    with adapter.use_export_context(y):
        outputs = operation.run(export_tensor(y), export_regressors(y, x), axis, pad)
        return [adapter.wrap_result(result, y) for result in operation.split_outputs(outputs)]


def _run_in_library(
    operation: Operation, y: Tensor, x: object, axis: int, pad: bool
) -> list[Tensor]:
    """Run `operation` on the tensors themselves, with their time axes replicated."""

    def unshard_time(_: str, array: Tensor) -> Tensor:
        return unshard_axis(array, 0 if getattr(array, "ndim", 1) == 1 else axis - y.ndim)

    x = map_regressors(unshard_time, x)
    return operation.split_outputs(operation.run(unshard_axis(y, axis), x, axis, pad))
