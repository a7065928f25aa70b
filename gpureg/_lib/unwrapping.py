"""Convert an unlabelled argument to an array, and restore its mask on a result."""

import sys
from typing import TYPE_CHECKING, cast

import numpy as np

from gpureg._lib.sequences import MAX_EXACT_INTEGER, convert_sequence, is_masked
from gpureg._lib.tracing import DETACH_HINT, get_tensor_library, is_tracked
from gpureg._lib.typing import Array

if TYPE_CHECKING:
    from pandas.api.extensions import ExtensionArray


def unwrap_array(value: object, name: str = "y") -> Array:
    """Return `value` as a plain NumPy array, a masked array, or another library's eager array.

    A traced or differentiated tensor is rejected, since the caller would lose its gradient. `name`
    identifies the argument in error messages.
    """
    if type(value) is np.ndarray or is_masked(value):
        return value
    if is_extension_array(value):
        value = _convert_extension_array(value)
    if isinstance(value, np.ndarray | np.generic | list | tuple | range | memoryview | int | float):
        try:
            return np.asarray(value) if isinstance(value, np.ndarray) else convert_sequence(value)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{name} must be numbers, in rows of one length: {error}") from None
    reject_pandas_expression(value, name)
    _reject_dask_collection(value, name)
    if is_tracked(value):
        raise TypeError(
            f"{name} is traced or differentiated, which is supported only for the y and x of a "
            f"moving function whose y is in the same library; {DETACH_HINT}"
        )
    if not get_tensor_library(value) and not _is_eager_array(value):
        raise TypeError(
            f"{name} is a {type(value).__name__}; pass an array, or a table of pandas, polars or "
            "xarray"
        )
    return cast("Array", value)


def unwrap_keeping_tensor(y: object) -> Array:
    """Like `unwrap_array`, but return a torch or JAX tensor unchanged even if it is traced."""
    return cast("Array", y) if get_tensor_library(y) else unwrap_array(y)


def restore_mask(result: Array, original: object) -> Array:
    """Return `result` with its NaNs masked if the caller passed `original` as a masked array."""
    if is_masked(original) and getattr(original, "has_masked_results", True):
        masked: Array = np.ma.masked_where(np.isnan(result), result, copy=False)
        return masked
    return result


def reject_pandas_expression(value: object, name: str) -> None:
    """Raise for a `pd.col` expression. Call this before `hasattr`, since it has every attribute."""
    if _is_instance(value, "pandas.api.typing", "Expression"):
        raise TypeError(
            f"{name} is the pandas expression {value!r}, but there is no DataFrame to evaluate it "
            "on; pass its values"
        )


def is_extension_array(value: object) -> bool:
    """Return whether `value` is a pandas array, such as `pd.array` and `Series.array` return."""
    return _is_instance(value, "pandas.api.extensions", "ExtensionArray")


def is_lazy(value: object) -> bool:
    """Return whether `value` is a Dask collection, or a container of one."""
    return hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None


def _reject_dask_collection(value: object, name: str) -> None:
    if hasattr(value, "to_dask_array"):
        raise TypeError(
            f"{name} is a Dask {type(value).__name__}; pass {name}.to_dask_array(lengths=True), "
            "whose time is axis=0"
        )
    if is_lazy(value):
        raise TypeError(
            f"{name} is a Dask {type(value).__name__}, which is supported only if y is a Dask "
            f"array; call {name}.compute(), or pass dask.array.from_array(y)"
        )


def _is_eager_array(value: object) -> bool:
    import array_api_compat

    return array_api_compat.is_array_api_obj(value) and not array_api_compat.is_lazy_array(value)


def _is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Test for a class of an optional library, without importing that library."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def _convert_extension_array(array: "ExtensionArray") -> Array | list[object]:
    """Return a pandas array as a NumPy array, or as a list where that would lose values."""
    if _is_instance(array, "pandas.arrays", "PeriodArray"):
        array = array.to_timestamp()
    elif _is_instance(array, "pandas.arrays", "DatetimeArray") and array.tz:
        array = array.tz_convert(None)
    values: Array = array.to_numpy()  # Integers with a missing value become floats.
    is_cast = array.dtype.kind in "iuO" and values.dtype.kind == "f"
    if values.dtype == object or (is_cast and (abs(values) >= MAX_EXACT_INTEGER).any()):
        return [None if is_na else item for item, is_na in zip(array, array.isna(), strict=True)]
    return values
