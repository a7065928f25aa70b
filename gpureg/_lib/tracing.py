"""Tracing and automatic differentiation in torch and JAX, which the array API does not cover.

Neither library is imported here: a caller that holds one of their arrays has imported it.
"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, Literal

from gpureg._lib.typing import Array, Namespace

# The remedy that ends an error message about a traced or differentiated argument.
DETACH_HINT = "pass a detached tensor, outside of jit, grad and vmap"


def get_tensor_library(value: object) -> Literal["torch", "jax"] | None:
    """Return the library that created `value`, or None if it is not a torch or JAX array."""
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        return "torch"
    if isinstance(value, getattr(sys.modules.get("jax"), "Array", ())):
        return "jax"
    return None


def is_tracked(value: object) -> bool:
    """Return whether `value` is traced or differentiated, so its library must run every step."""
    library = get_tensor_library(value)
    if library == "torch":
        return _is_tracked_by_torch(value)
    return library == "jax" and isinstance(value, sys.modules["jax"].core.Tracer)


def _is_tracked_by_torch(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    return bool(
        (tensor.requires_grad and torch.is_grad_enabled())
        or torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch.func.debug_unwrap(tensor) is not tensor
        or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
        # Such a subclass, like the fake tensors of `torch.export`, may have no storage.
        or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        # `make_fx` traces plain tensors. It also sets a function mode, which is faster to test.
        or (torch.overrides.has_torch_function_unary(tensor) and _is_in_make_fx())
    )


def _is_in_make_fx() -> bool:
    proxy_tensor = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return proxy_tensor is not None and proxy_tensor.get_proxy_mode() is not None


def stop_gradient(tensor: Any) -> Array:
    """Return the values of a torch or JAX `tensor`, detached from the gradient computation."""
    is_jax = get_tensor_library(tensor) == "jax"
    detached: Array = sys.modules["jax"].lax.stop_gradient(tensor) if is_jax else tensor.detach()
    return detached


def get_device(array: Array) -> Any:
    """Return the `device` argument for new arrays that will be combined with `array`.

    For JAX it is None, because JAX moves an uncommitted array to the other operand's device.
    """
    return None if get_tensor_library(array) == "jax" else array.device


def unshard_axis(array: Array, axis: int) -> Array:
    """Replicate `axis` if JAX shards it on an explicit mesh axis, which forbids slicing it."""
    if get_tensor_library(array) != "jax":
        return array
    jax = sys.modules["jax"]
    sharding = jax.typeof(array).sharding
    partitions = list(sharding.spec)
    if not -len(partitions) <= axis < len(partitions) or partitions[axis] is None:
        return array
    partitions[axis] = None
    sharding = sharding if is_tracked(array) else array.sharding  # type: ignore[attr-defined]
    replicated: Array = jax.reshard(array, sharding.update(spec=jax.P(*partitions)))
    return replicated


def move_axis(xp: Namespace, array: Array, source: int, destination: int) -> Array:
    """Call `xp.moveaxis`, which `torch.func.vmap` supports only under the name `movedim`."""
    moved: Array = getattr(xp, "movedim", xp.moveaxis)(array, source, destination)
    return moved


def enable_float64(array: Array) -> AbstractContextManager[object]:
    """Return a context in which the library of `array` has float64. JAX lacks it by default."""
    is_jax = get_tensor_library(array) == "jax"
    return sys.modules["jax"].enable_x64(True) if is_jax else nullcontext()


def jit_if_jax[Function: Callable[..., object]](function: Function, like: Array) -> Function:
    """Compile `function` if `like` is a JAX array, since JAX would compile each operation apart.

    The first parameter of `function` is static, so its argument must be hashable.
    """
    return _jit_function(function) if get_tensor_library(like) == "jax" else function


@cache
def _jit_function(function: Callable[..., object]) -> Any:
    return sys.modules["jax"].jit(function, static_argnums=0)
