"""The adapter for JAX arrays. It implements `base.TensorAdapter`."""

__lazy_modules__ = ["gpureg._engines.cuda"]

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np

from gpureg._containers.adapters.tensors import apply_operation as apply_operation
from gpureg._engines.cuda import device as cuda_device
from gpureg._lib.allocation import OUTPUT_ALIGNMENT
from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import use_device_of
from gpureg._lib.typing import Array

ALIGNMENT_BYTES = 64  # JAX copies a host array unless its address is a multiple of this.


@contextmanager
def use_export_context(y: jax.Array) -> Iterator[None]:
    """Allocate results with the alignment that lets JAX import them without a copy."""
    token = OUTPUT_ALIGNMENT.set(ALIGNMENT_BYTES)
    try:
        yield
    finally:
        OUTPUT_ALIGNMENT.reset(token)


def wrap_result(array: Array, y: jax.Array) -> jax.Array:
    """Return `array`, of NumPy or CuPy, as a JAX array on the device of `y`."""
    device, *other_devices = y.devices()
    with use_device_of(get_array_info(array), array), jax.ensure_compile_time_eval():
        array = array.astype(jax.dtypes.canonicalize_dtype(array.dtype), order="C", copy=False)
        if not isinstance(array, np.ndarray):
            # JAX does not know that a kernel is reading its inputs, and might reuse their memory.
            cuda_device.wait()
            return jax.numpy.from_dlpack(array)
        with jax.default_device(device):
            is_committed = y.committed and not other_devices
            return jax.device_put(array, device if is_committed else None, may_alias=True)


def create_placeholder(y: jax.Array) -> jax.Array:
    """Return an empty array on the device of `y`, which stays valid after `y` is donated."""
    return wrap_result(np.empty(0), y)
