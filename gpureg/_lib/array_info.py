"""Identify an array's library and the dtype of its results, and cast it to a float dtype."""

import sys
from functools import lru_cache
from math import nan
from typing import NamedTuple

import numpy as np

from gpureg._lib.sequences import is_masked
from gpureg._lib.tracing import get_tensor_library
from gpureg._lib.typing import Array, DType, Namespace

TENSOR_LIBRARIES = ("torch", "jax")  # The libraries that trace and differentiate.


class ArrayInfo(NamedTuple):
    """The properties of an array that select an engine and an output dtype."""

    library: str  # Such as "numpy", "cupy", "torch" or "jax".
    xp: Namespace
    dtype: DType  # Of results: float32 for floats of up to 32 bits, and otherwise float64.
    is_strided: bool  # Whether the library has NumPy's `strides`, `flags` and `empty_like`.


_FLOAT64 = np.dtype(np.float64)
_NUMPY_FLOAT64_INFO = ArrayInfo("numpy", np, _FLOAT64, is_strided=True)


def get_array_info(array: Array, name: str = "y") -> ArrayInfo:
    """Return the info of an unwrapped `array`, or raise TypeError if its dtype is not real.

    `name` identifies the argument in the error message.
    """
    if isinstance(array, np.ndarray):
        if array.dtype is _FLOAT64:  # The cache's lookup is measurable in a small call.
            return _NUMPY_FLOAT64_INFO
        return _create_info("numpy", np, array.dtype, name)

    import array_api_compat

    xp = array_api_compat.array_namespace(array)
    if (
        get_tensor_library(array) == "jax"
    ):  # JAX's float64 is a run-time setting, so it is not cached.
        info = _create_info("jax", xp, array.dtype, name)
        return info._replace(dtype=sys.modules["jax"].dtypes.canonicalize_dtype(info.dtype))
    return _create_info(xp.__name__.removeprefix("array_api_compat."), xp, array.dtype, name)


@lru_cache(128)
def _create_info(library: str, xp: Namespace, dtype: DType, name: str) -> ArrayInfo:
    is_strided = library in ("numpy", "cupy")
    real_kinds = ("bool", "integral", "real floating")
    if not (dtype.kind in "biuf" if is_strided else xp.isdtype(dtype, real_kinds)):
        raise TypeError(f"{name} has dtype {dtype}; pass real numbers, as with astype(float)")
    fits_float32 = xp.isdtype(dtype, "real floating") and xp.finfo(dtype).bits <= 32
    result_dtype = xp.float32 if fits_float32 else xp.float64
    return ArrayInfo(
        library, xp, np.dtype(result_dtype) if is_strided else result_dtype, is_strided
    )


def is_engine_ready(info: ArrayInfo, array: Array) -> bool:
    """Return whether an engine can read or write `array` without a conversion."""
    if info.library == "numpy":
        return type(array) is np.ndarray and array.dtype == info.dtype and array.flags.aligned
    return bool(array.dtype == info.dtype)


def cast_to_float(info: ArrayInfo, array: Array, dtype: DType) -> Array:
    """Return `array` in the float `dtype`, with NaN for masked values. It may not be a copy."""
    if info.library != "numpy":
        cast: Array = info.xp.astype(array, dtype, copy=False)
        return cast
    with np.errstate(all="ignore"):
        cast = array.astype(dtype, copy=not array.flags.aligned)
    return np.asarray(cast.filled(nan)) if is_masked(cast) else cast
