"""Convert polars' columns and frames, of any dtype, to NumPy."""

import numpy as np
import polars as pl

from gpureg._containers.adapters import frames, plain
from gpureg._lib.typing import Array

UNIFORM_FLOAT_DTYPES = ({pl.Float64}, {pl.Float32})  # The dtypes of a frame that needs no cast.
WIDE_INTEGER_DTYPES = (pl.Int128, pl.UInt128)  # NumPy has no such dtype.


def is_numeric_dtype(dtype: pl.DataType) -> bool:
    """Return whether a column of `dtype` can be a series."""
    return dtype.is_numeric() or isinstance(dtype, (pl.Boolean, pl.Null))


def to_numpy(container: pl.Series | pl.DataFrame) -> Array:
    """Return the values, with no copy if they are floats in one buffer. Zoned dates are in UTC."""
    if isinstance(container, pl.DataFrame):
        return _convert_frame(container)
    column = container
    if column.dtype in WIDE_INTEGER_DTYPES:
        narrow = column.cast(pl.Int64, strict=False)
        column = narrow if narrow.null_count() == column.null_count() else column.cast(pl.Float64)
    dtype = column.dtype
    if dtype.is_integer():
        if column.null_count():
            return np.ma.array(column.fill_null(0).to_numpy(), mask=column.is_null().to_numpy())
    elif dtype == pl.Time:
        column = column.cast(pl.Duration("ns"))
    elif is_numeric_dtype(dtype) and not dtype.is_float():
        column = column.cast(pl.Float64)
    return column.to_numpy()


def _convert_frame(frame: pl.DataFrame) -> Array:
    if not frame.width:
        return np.empty(frame.shape)
    if set(map(type, frame.dtypes)) in UNIFORM_FLOAT_DTYPES:
        return frame.to_numpy()
    floats = frame.cast(pl.Float64).to_numpy()
    integer_columns = [index for index, dtype in enumerate(frame.dtypes) if dtype.is_integer()]
    if frames.has_rounded_integers(floats, integer_columns):
        return frames.stack_as_longdouble([to_numpy(column) for column in frame])
    return floats


def labels_to_numpy(column: pl.Series) -> Array:
    """Return keys with no loss: a struct as tuples, and integers beyond int64 as objects."""
    if column.dtype == pl.Struct:
        return np.fromiter(column.struct.unnest().iter_rows(), object, len(column))
    values = to_numpy(column)
    is_rounded = column.dtype in WIDE_INTEGER_DTYPES and values.dtype.kind == "f"
    return np.array(column.to_list(), object) if is_rounded else values


def encode_labels(column: pl.Series) -> tuple[Array, Array | bool]:
    """Return integers that are equal where the labels are, and the mask of missing labels."""
    if column.null_count():
        return np.empty(0, np.int64), column.is_null().to_numpy()
    if column.dtype == pl.String:
        return frames.encode_text(column, _encode_strings, take_rows), False
    if column.dtype == pl.Struct:
        is_null = column.struct.unnest().select(pl.any_horizontal(pl.all().is_null()))
        return column.rank("dense").to_numpy(), is_null.to_series().to_numpy()
    physical = column.to_physical()
    if physical.dtype in WIDE_INTEGER_DTYPES:
        physical = physical.rank("dense")
    return plain.encode_labels(physical.to_numpy())


def _encode_strings(column: pl.Series) -> Array:
    # Unlike the global categories, these are freed with the column.
    return column.cast(pl.Categorical(pl.Categories.random())).to_physical().to_numpy()


def take_rows(column: pl.Series, rows: Array) -> pl.Series:
    """Return the elements of `column` at the indices `rows`."""
    return column.gather(rows)
