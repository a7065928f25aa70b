"""Convert regressors to numeric arrays that broadcast against y."""

from dataclasses import dataclass
from datetime import date, timedelta
from fractions import Fraction
from typing import NamedTuple, cast

import numpy as np

from gpureg._lib.array_info import TENSOR_LIBRARIES, ArrayInfo, get_array_info
from gpureg._lib.devices import import_cpu_tensor
from gpureg._lib.exact_floats import split_into_floats
from gpureg._lib.sequences import drop_broadcast_copies, to_numpy_time
from gpureg._lib.tracing import get_device, get_tensor_library
from gpureg._lib.typing import Array, Shape
from gpureg._lib.unwrapping import unwrap_array
from gpureg._math.model import Column
from gpureg._math.values import sum_values
from gpureg._types.sample_weights import validate_sample_weights
from gpureg._types.x_structure import WeightedRegressors, name_regressors

NANOSECONDS_PER_DAY = 86_400e9
_DTYPE_KIND_NAMES = {"": "numbers", "M": "dates", "m": "durations"}


@dataclass(frozen=True)
class Regressor:
    """A numeric array in y's library or in NumPy, and the description of its original dtype."""

    array: Array
    column: Column


class Regressors(NamedTuple):
    """The validated regressors of a moving call. There are none in a regression on time."""

    arrays: tuple[Array, ...] = ()  # Each has the rank of y, and broadcasts to its shape.
    columns: tuple[Column, ...] = ()


NO_REGRESSORS = Regressors()


def align_regressors(x: object, info: ArrayInfo, y: Array, axis: int) -> Regressors:
    """Validate every regressor in `x`, and any weights, against `y`, whose time axis is `axis`."""
    align = _align_with_tensor if info.library in TENSOR_LIBRARIES else align_regressor
    arrays, columns = [], []
    for name, values in name_regressors(x).items():
        regressor = align(name, values, info, y, axis)
        arrays.append(regressor.array)
        columns.append(regressor.column)
    if isinstance(x, WeightedRegressors):
        weights = validate_weights_column(Regressor(arrays[-1], columns[-1]))
        arrays[-1], columns[-1] = weights.array, weights.column
    return Regressors(tuple(arrays), tuple(columns))


def validate_weights_column(weights: Regressor) -> Regressor:
    """Validate the aligned argument `weights`, and return it as a plain column."""
    if weights.column.time_dtype:
        raise TypeError("weights holds dates or durations; pass inverse variances")
    return Regressor(validate_sample_weights(weights.array), Column())


def unwrap_regressor(name: str, values: object) -> Regressor:
    """Return one regressor as a numeric array of any shape. `name` appears in error messages."""
    if isinstance(values, Regressor):
        return values
    if isinstance(values, np.ndarray):
        values = values.tolist() if values.dtype == object else values
    elif isinstance(values, date | timedelta):
        values = to_numpy_time(values)
    array = unwrap_array(values, name)
    if isinstance(array, np.ndarray) and array.dtype.kind in "mM":
        return _convert_times(array)
    info = get_array_info(array, name)
    is_narrow = info.dtype == info.xp.float32
    rounding = float(info.xp.finfo(array.dtype).eps) if is_narrow else 0
    return Regressor(array, Column(rounding_error=rounding))


def align_regressor(name: str, values: object, info: ArrayInfo, y: Array, axis: int) -> Regressor:
    """Validate one regressor against `y`, and reshape it to the rank of `y`."""
    if info.is_strided and type(values) is not np.ndarray:
        values = import_cpu_tensor(values, name)
    regressor = unwrap_regressor(name, values)
    array = regressor.array
    x_info = get_array_info(array, name)
    if x_info.library != "numpy" and (x_info.library != info.library or array.device != y.device):
        raise TypeError(
            f"{name} is a {x_info.library} array on {array.device}, but y is a {info.library} "
            f"array on {y.device}; move {name} to y's library and device"
        )
    shape = align_shape(name, tuple(array.shape), tuple(y.shape), axis)
    array = array.reshape(shape) if x_info.is_strided else x_info.xp.reshape(array, shape)
    return Regressor(array, regressor.column)


def _align_with_tensor(
    name: str, values: object, info: ArrayInfo, y: Array, axis: int
) -> Regressor:
    """Like `align_regressor`, for a torch or JAX `y`. A regressor in its library may be traced."""
    if get_tensor_library(values) != info.library:
        placeholder = np.broadcast_to(0.0, tuple(y.shape))
        return align_regressor(name, values, get_array_info(placeholder), placeholder, axis)
    tensor = cast("Array", values)
    if get_device(tensor) != get_device(y):
        raise TypeError(f"{name} is on {tensor.device}, but y is on {y.device}; move it there")
    xp = get_array_info(tensor, name).xp
    shape = align_shape(name, tuple(tensor.shape), tuple(y.shape), axis)
    is_narrow = xp.isdtype(tensor.dtype, "real floating") and tensor.dtype != xp.float64
    rounding = float(xp.finfo(tensor.dtype).eps) if is_narrow else 0
    return Regressor(xp.reshape(tensor, shape), Column(rounding_error=rounding))


def align_shape(name: str, shape: Shape, y_shape: Shape, axis: int) -> Shape:
    """Return a regressor's `shape` padded with 1s to the rank of `y_shape`.

    A one-dimensional regressor runs along `axis`. Any other follows NumPy's broadcasting rule.
    """
    length, rank = y_shape[axis], len(y_shape)
    if not shape:
        hint = ". A tuple or dict holds several regressors" if name.startswith("x") else ""
        raise ValueError(f"{name} is a single number; pass a series{hint}")
    if shape == y_shape:
        return shape
    if len(shape) == 1 and shape != (length,):
        raise ValueError(
            f"{name} has {shape[0]} values, but y has {length} along axis {axis}, its time axis; "
            "pass one value for each position"
        )
    if len(shape) == 1:
        return (1,) * axis + shape + (1,) * (rank - axis - 1)
    padded = (1,) * (rank - len(shape)) + shape
    if len(shape) > rank or any(
        size not in (1, y_size) for size, y_size in zip(padded, y_shape, strict=True)
    ):
        raise ValueError(
            f"{name} has shape {shape}, which does not broadcast to y's {y_shape}; pass one shared "
            "series, or one for each series of y. For several regressors, pass a tuple or dict"
        )
    if padded[axis] != length:
        raise ValueError(
            f"{name} has shape {shape}, so it is constant along axis {axis}, y's time axis; "
            f"pass {length} values along it"
        )
    return padded


def _convert_times(times: Array) -> Regressor:
    """Return datetimes or durations as integer counts of their unit, with slopes per day."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M", "generic"):  # These have no fixed length.
        times = times.astype(f"{times.dtype.kind}8[D]")
    tick = np.ones((), times.dtype.str.replace("M8", "m8"))
    ticks = times.view(times.dtype.byteorder + "i8")
    # NaT is the minimum int64, so `min` detects it without a temporary array.
    if ticks.size and drop_broadcast_copies(np.ma.getdata(ticks)).min() == np.iinfo(np.int64).min:
        ticks = np.ma.array(ticks, mask=np.isnat(np.ma.getdata(times)))
    if np.datetime_data(times.dtype)[0] in ("ps", "fs", "as"):  # One day overflows these units.
        ticks_per_day = NANOSECONDS_PER_DAY * (np.timedelta64(1, "ns") / tick)
    else:
        ticks_per_day = np.timedelta64(1, "D") / tick
    return Regressor(ticks, Column(unit=float(ticks_per_day), time_dtype=times.dtype.str[1:]))


def convert_to_column_unit(
    name: str, regressor: Regressor, column: Column, info: ArrayInfo, y: Array
) -> list[Array]:
    """Return new values of an existing `column` in its unit, as float64 arrays that sum to them.

    The arrays are on the device of `y`, which `info` describes.
    """
    array, new_column, xp = regressor.array, regressor.column, info.xp

    def split_values(values: Array) -> list[Array]:
        return split_into_floats(info, xp.float64, values, y)

    if new_column.time_dtype[:1] != column.time_dtype[:1]:
        parts = split_values(array)
        if xp.all(xp.isnan(parts[0])):
            return parts
        actual, expected = (_DTYPE_KIND_NAMES[item.time_dtype[:1]] for item in (new_column, column))
        raise TypeError(f"{name} holds {actual}, but it held {expected} before; pass {expected}")
    if new_column.unit == column.unit:
        return split_values(array)
    target_unit, source_unit = (
        Fraction(item.unit).limit_denominator(10**6) for item in (column, new_column)
    )
    ratio = target_unit / source_unit
    quotient, remainder = array // ratio.denominator, array % ratio.denominator * float(ratio)
    high, *low = split_values(quotient * ratio.numerator)
    return [high, sum_values([*low, *split_values(remainder)])]
