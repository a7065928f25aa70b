"""Separate a plotted series from its labels, and copy its values to the host."""

from typing import NamedTuple

import numpy as np

from gpureg._containers import keys, registry
from gpureg._containers.dispatch import check_eager, create_table
from gpureg._lib.array_info import cast_to_float, get_array_info
from gpureg._lib.devices import to_host
from gpureg._lib.exact_floats import exceeds_float64
from gpureg._lib.typing import Array
from gpureg._lib.unwrapping import unwrap_array
from gpureg._ols.labels import format_name


class UnlabeledSeries(NamedTuple):
    """The `values` of y in their array library, their dates or numbers, and the name of y."""

    values: object
    time: object
    name: str | None


def split_labels(y: object, time: object) -> UnlabeledSeries:
    """Unwrap `y` from its container. Its own dates are the default for the argument `time`."""
    check_eager("y", y)
    if not registry.TABLE_ADAPTERS.find(y):
        return UnlabeledSeries(y, None if time is False else time, None)
    table = create_table(y, time=time)
    values, name = table.values, get_input_name(y)
    if values.ndim == 2 and values.shape[1] == 1 and table.axis == 0:
        ((_, (column_name,)),) = table.get_labels()[1]
        values, name = values[:, 0], format_name(column_name)
    if values.ndim != 1:
        return UnlabeledSeries(values, None, name)
    table.check_single_series()
    if not (dates := table.time):
        return UnlabeledSeries(values, None, name)
    dates.check_unambiguous()
    first_dates = dates.to_numpy([0] if len(values) else [])
    is_combined = first_dates.dtype.kind in "iuf" and dates.label is None  # Such as year and month.
    if time is None and (first_dates.dtype.kind == "m" or is_combined):
        return UnlabeledSeries(values, None, name)
    is_digits = all(str(label).isdigit() for label in first_dates)
    return UnlabeledSeries(values, dates.to_timestamps() if is_digits else dates.column, name)


def locate_in_calendar(time: object, calendar: object, length: int) -> Array:
    """Return the position of each of `length` values, counting the dates that `time` lacks."""
    if time is None and calendar is None:
        return np.arange(length)
    time = None if time is None else keys.to_column(time)
    rows = create_table(np.empty(length), time=time, calendar=calendar).locate_wide_rows()
    return rows.get_positions() if rows else np.arange(length)


def get_input_name(value: object) -> str | None:
    """Return the name of a Series or a DataArray, or `value` itself if it is a column's name."""
    name = value if isinstance(value, str) else registry.get_table_adapter(value).get_name(value)
    return None if name is None or name == "" else format_name(name)


def to_host_series(y: object) -> Array:
    """Return one series in NumPy, with NaN where it is missing, as float64 if that is exact."""
    array = unwrap_array(y)
    array_info = get_array_info(array)
    if array.ndim != 1 or not array.shape[0]:
        raise ValueError(
            f"y has shape {tuple(array.shape)}; pass one series, such as one stock of a table"
        )
    host_array = to_host(array_info, array)
    dtype = np.dtype(np.longdouble if exceeds_float64(host_array) else np.float64)
    values = cast_to_float(get_array_info(host_array), host_array, dtype)
    return np.where(np.isfinite(values), values, np.nan)
