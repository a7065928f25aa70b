"""Convert pandas' columns and frames, of any dtype, to NumPy."""

from collections.abc import Iterable
from math import nan
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from gpureg._containers.adapters import frames, plain
from gpureg._lib.sequences import convert_sequence
from gpureg._lib.typing import Array

type Column = pd.Series | pd.Index


def is_numeric_dtype(dtype: object) -> bool:
    """Return whether a column of `dtype` can be a series."""
    is_null = isinstance(dtype, pd.ArrowDtype) and dtype.name == "null[pyarrow]"
    return bool(is_null or types.is_numeric_dtype(dtype) or types.is_bool_dtype(dtype))


def has_numeric_objects(column: Column) -> bool:
    """Return whether `column` has the object dtype, and holds only numbers."""
    kinds = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
    return bool(column.dtype == object and types.infer_dtype(column) in kinds)


def to_numpy(container: Column | pd.DataFrame) -> Array:
    """Return the values, with no copy if they have one NumPy dtype. Zoned dates are in UTC."""
    dtypes = set(container.dtypes.tolist()) if container.ndim == 2 else {container.dtype}
    return convert_with_dtypes(container, dtypes)


def convert_with_dtypes(container: Column | pd.DataFrame, dtypes: set[Any]) -> Array:
    """Return `to_numpy(container)`, given its distinct `dtypes`, which are slow to read."""
    is_frame, dtype = container.ndim == 2, next(iter(dtypes), np.dtype(float))
    if len(dtypes) <= 1 and isinstance(dtype, np.dtype) and dtype.kind != "O":
        return np.asarray(container.values)
    if not is_frame and (values := _convert_non_float_column(container)) is not None:
        return values
    is_float32 = all(item.kind == "f" and getattr(item, "itemsize", 8) <= 4 for item in dtypes)
    if np.dtype(object) in dtypes:
        container = container.where(container.notna(), nan)
    floats: Array = container.to_numpy(np.float32 if is_float32 else np.float64, na_value=nan)
    if not is_frame and dtype.kind == "O" and frames.has_rounded_integers(floats[:, None], [0]):
        return np.asanyarray(convert_sequence(container.tolist()))
    if is_frame and any(item.kind in "iuO" for item in dtypes):
        indices = [index for index, item in enumerate(container.dtypes) if item.kind in "iuO"]
        if frames.has_rounded_integers(floats, indices):
            return frames.stack_as_longdouble([to_numpy(column) for _, column in container.items()])
    return floats


def _convert_non_float_column(column: Column) -> Array | None:
    """Return a column of an extension or object dtype, or None if it converts to floats."""
    dtype = column.dtype
    values: Array | None = None
    if isinstance(dtype, pd.CategoricalDtype):
        decoded = dtype.categories.array.take(column.array.codes, allow_fill=True)
        values = to_numpy(pd.Series(decoded))
    elif isinstance(dtype, pd.PeriodDtype):
        values = column.array.to_timestamp().to_numpy()
    elif dtype.kind in "mM":
        times = (pd.DatetimeIndex if dtype.kind == "M" else pd.TimedeltaIndex)(column)
        values = (times.tz_convert(None) if getattr(times, "tz", None) else times).to_numpy()
    elif dtype.kind in "iu":
        integers = column.to_numpy(f"{dtype.kind}8", na_value=0)
        is_missing = np.asarray(column.isna())
        values = np.ma.array(integers, mask=is_missing) if is_missing.any() else integers
    elif not is_numeric_dtype(dtype) and not has_numeric_objects(column):
        values = column.to_numpy(object, na_value=None)
    return values


def encode_labels(column: Column) -> tuple[Array, Array | bool]:
    """Return integers that are equal where the labels are, and the mask of missing labels."""
    if column.dtype.kind in "iumM":
        return plain.encode_labels(to_numpy(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.array.codes
    elif isinstance(column.array, pd.arrays.ArrowExtensionArray) and not column.hasnans:
        codes = frames.encode_text(column.array, lambda text: text.factorize()[0], take_rows)
    else:
        codes = column.factorize()[0]
    return codes, codes < 0


def take_rows(column: Column, rows: Array) -> Column:
    """Return the elements of `column` at the indices `rows`."""
    return column.take(rows)


def evaluate_expression(frame: pd.DataFrame, expression: "pd.api.typing.Expression") -> pd.Series:
    """Return the values of a `pd.col` expression for each row of `frame`, without a name."""
    return frame.assign(gpureg_result=expression)["gpureg_result"].rename(None)


def find_expression_column(expression: object, names: Iterable[object]) -> object:
    """Return the one of `names` for which `expression` is `pd.col(name)`, or None."""
    return next((name for name in names if repr(pd.col(name)) == repr(expression)), None)


def is_expression(value: object) -> bool:
    """Return whether `value` is a `pd.col` expression. pandas 2 has none."""
    return isinstance(value, getattr(pd.api.typing, "Expression", ()))
