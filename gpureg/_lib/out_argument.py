"""Validate the argument `out`, and detect whether it overlaps an input."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpureg._lib.array_info import ArrayInfo, is_engine_ready
from gpureg._lib.sequences import is_masked
from gpureg._lib.typing import Array, Shape
from gpureg._lib.unwrapping import unwrap_array

if TYPE_CHECKING:
    import cupy
    import torch


def validate_out(out: Array, info: ArrayInfo, y: Array, shape: Shape) -> None:
    """Raise unless `out` is a writable array of `shape`, with the library and device of `y`."""
    if info.library == "jax":
        raise TypeError("out is not supported for JAX, whose arrays never change; omit it")
    expected_type = np.ndarray if info.library == "numpy" else type(y)
    if not isinstance(out, expected_type) or is_masked(out):
        raise TypeError(f"out is a {type(out).__name__}; pass a plain {info.library} array")
    if tuple(out.shape) != shape:
        raise ValueError(f"out has shape {tuple(out.shape)}; pass an array of shape {shape}")
    if out.dtype != info.dtype:
        raise TypeError(f"out has dtype {out.dtype}; pass an array of dtype {info.dtype}")
    if out.device != y.device:
        raise ValueError(f"out is on {out.device}; pass an array on y's device, {y.device}")
    strides = out.strides if info.is_strided else _get_tensor_strides(info, out)
    is_broadcast = 0 in strides and any(
        size > 1 and stride == 0 for size, stride in zip(shape, strides, strict=True)
    )
    if (is_broadcast and 0 not in shape) or (info.library == "numpy" and not out.flags.writeable):
        raise ValueError("out is read-only or broadcast; pass a writable array")


def run_into_out(
    run: Callable[[Array | None], Array],
    info: ArrayInfo,
    inputs: Sequence[Array],
    shape: Shape,
    out: Array,
) -> Array:
    """Write directly to `out` if that is safe, and otherwise through a temporary array.

    `run(outputs)` fills and returns the stacked `outputs`, which it allocates if they are None. It
    reads `inputs`, the first of which `info` describes.
    """
    validate_out(out, info, inputs[0], shape)
    target = unwrap_array(out)
    is_safe = is_engine_ready(info, target)
    for source in inputs:
        is_safe = is_safe and not may_overlap(info, target, source)
    if is_safe:
        return run(target[None, ...])
    out[...] = run(None)[0, ...]
    return target[None, ...]


def may_overlap(info: ArrayInfo, out: Array, source: Array) -> bool:
    """Return whether writing to `out`, which `info` describes, might change `source`."""
    if isinstance(source, np.ndarray) and info.library != "numpy":
        return info.library != "cupy"
    if info.library == "numpy":
        # Two memory maps of one file have different addresses.
        path = _find_mapped_path(out)
        is_same_file = path is not None and path == _find_mapped_path(source)
        return is_same_file or bool(np.may_share_memory(out, source))
    if info.library == "cupy":
        # `cupy.may_share_memory` treats two imports of one buffer as separate allocations.
        out_start, out_stop = _get_address_range(out)
        source_start, source_stop = _get_address_range(source)
        return out_start < source_stop and source_start < out_stop
    return True


def _get_tensor_strides(info: ArrayInfo, tensor: "torch.Tensor") -> tuple[int, ...]:
    """Return the strides of a torch tensor, or () for a library that has no strides."""
    return tensor.stride() if info.library == "torch" else ()


def _find_mapped_path(array: object) -> object:
    """Return the file name of the `np.memmap` that `array` is a view of, or None."""
    while array is not None and not getattr(array, "filename", None):
        array = getattr(array, "base", None)
    return getattr(array, "filename", None)


def _get_address_range(array: "cupy.ndarray") -> tuple[int, int]:
    """Return the first device address of `array`, and the address after its last byte."""
    extents = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    start = array.data.ptr + sum(extent for extent in extents if extent < 0)
    return start, start + sum(map(abs, extents)) + array.itemsize
