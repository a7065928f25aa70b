"""Validate the arguments of a Dask computation, and infer its metadata without computing it.

Metadata comes from a dry run: the same call on NumPy arrays that have no series. That validates the
arguments and gives the results' shapes and dtypes, and it reads and compiles nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import isnan
from typing import NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import to_host
from gpureg._lib.errors import EngineUnavailableError
from gpureg._lib.sequences import is_masked
from gpureg._lib.typing import Array, Shape
from gpureg._types.regressors import align_regressor, unwrap_regressor
from gpureg._types.x_structure import map_regressors


class ArgumentStructure(NamedTuple):
    """What `unflatten_arguments` needs to rebuild `x` and `weights` from a list of arrays."""

    x_indices: object  # `x`, with each array replaced by its index in the list.
    has_weights: bool  # If so, the weights are last in the list.


def check_known_shape(name: str, array: da.Array) -> None:
    """Raise `ValueError` if `array`, the argument `name`, has chunks of unknown size."""
    if any(map(isnan, array.shape)):
        raise ValueError(
            f"{name} has chunks of unknown size, as its shape {array.shape} shows; call "
            f"{name}.compute_chunk_sizes() first"
        )


def convert_regressor(name: str, values: object) -> Array | da.Array:
    """Return the argument `name` as a Dask or NumPy array of numbers, datetimes or durations."""
    if isinstance(values, da.Array):
        check_known_shape(name, values)
        if values.dtype.kind not in "mM":
            get_array_info(np.empty(0, values.dtype), name)  # It rejects a dtype that is not real.
        return values
    regressor = unwrap_regressor(name, values)
    array, time_dtype = regressor.array, regressor.column.time_dtype
    if time_dtype:
        return array.view(array.dtype.byteorder + time_dtype)
    return to_host(get_array_info(array), array)


def align_to_y(y_shape: Shape, axis: int, name: str, values: object) -> Array | da.Array:
    """Convert `values`, check that they broadcast to `y_shape`, and give them its rank."""
    array, y = convert_regressor(name, values), make_placeholder(y_shape)
    align_regressor(name, make_placeholder(array.shape), get_array_info(y), y, axis)
    trailing_count = len(y_shape) - 1 - axis if array.ndim == 1 else 0
    leading_count = len(y_shape) - array.ndim - trailing_count
    return array[*(None,) * leading_count, ..., *(None,) * trailing_count]


def flatten_arguments[T](
    convert: Callable[[str, object], T], x: object, weights: object = None
) -> tuple[ArgumentStructure, list[T]]:
    """Return the structure of `x` and `weights`, and `convert(name, array)` of each array."""
    arrays: list[T] = []

    def append_array(name: str, values: object) -> int:
        arrays.append(convert(name, values))
        return len(arrays) - 1

    x_indices = map_regressors(append_array, x)
    if weights is not None:
        append_array("weights", weights)
    return ArgumentStructure(x_indices, weights is not None), arrays


def unflatten_arguments[T](
    structure: ArgumentStructure, arrays: Sequence[T]
) -> tuple[object, T | None]:
    """Return `x` and `weights`. This is the inverse of `flatten_arguments`."""
    x = map_regressors(lambda _, index: arrays[index], structure.x_indices)
    return x, arrays[-1] if structure.has_weights else None


def make_placeholder(shape: Shape, dtype: DTypeLike = float) -> Array:
    """Return a zero-stride array of `shape`, which takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def make_dry_run_input(ndim: int, axis: int, array: Array | da.Array) -> Array:
    """Return an array with the dtype of `array` and its length along `axis`, but with no series.

    It has at least two axes, since a single series has no other axis that could be empty.
    """
    shape = [array.shape[axis] if index == axis else 0 for index in range(max(ndim, 2))]
    allocate = np.ma.empty if is_masked(getattr(array, "_meta", array)) else np.empty
    empty: Array = allocate(shape, array.dtype)
    return empty


@contextmanager
def explain_missing_client_gpu() -> Iterator[None]:
    """Add advice to an `EngineUnavailableError`, since only the workers may have GPUs."""
    try:
        yield
    except EngineUnavailableError as error:
        advice = "If only Dask's workers have GPUs, give them CuPy chunks and leave engine= out"
        raise EngineUnavailableError(f"{error}. {advice}") from error


def make_meta(dry_run_result: Array, y: da.Array) -> Array:
    """Return Dask's `meta` for a result: an empty array in the library of the chunks of `y`.

    A CuPy array reuses the memory pointer of y's `meta`, so that no device is needed.
    """
    if dry_run_result.dtype == object or get_array_info(y._meta).library != "cupy":
        return dry_run_result
    meta: Array = type(y._meta)((0,), dry_run_result.dtype, y._meta.data)
    return meta
