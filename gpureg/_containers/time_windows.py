"""Give an operation with a window in time the times of a container's rows."""

from datetime import tzinfo
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from gpureg._containers import dates, keys, registry
from gpureg._containers.adapters import plain
from gpureg._containers.adapters.frames import FrameTable
from gpureg._containers.base import Table
from gpureg._containers.keys import Key
from gpureg._containers.long_format.sorted_rows import SortedRows, adapt_to_sorted_rows, sort_rows
from gpureg._containers.operation import Operation
from gpureg._execution.timeline import Timeline, create_timeline
from gpureg._lib import devices, unwrapping
from gpureg._lib.array_info import get_array_info
from gpureg._lib.sequences import is_masked
from gpureg._lib.tracing import get_tensor_library
from gpureg._lib.typing import Array
from gpureg._types.regressors import align_shape
from gpureg._types.time_window import make_missing_times_error, parse_time_window

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def create_timed_table(
    operation: Operation, y: object, axis: object, by: object, time: object, calendar: object
) -> tuple[Table, Operation]:
    """Return `y` as a table, and `operation` with the times of its rows bound.

    The other arguments are those of `slope`.
    """
    table, timeline, sorted_rows = read_timed_table(operation.win, y, axis, by, time, calendar)
    if sorted_rows:
        return table, adapt_to_sorted_rows(operation, sorted_rows.block, timeline)
    return table, operation.bind_timeline(timeline)


def read_timed_table(
    win: object, y: object, axis: object, by: object, time: object, calendar: object
) -> tuple[Table, Timeline, SortedRows | None]:
    """Return `y` as a table, the times of its rows, and with `by` the order of those times."""
    window = parse_time_window(win)
    reject_position_arguments(win, time, calendar)
    create_table = partial(registry.get_table_adapter(y).create_table, y, axis, by)
    if by is None and _is_array_of_times(y, time):
        table = create_table(False)
        return table, _read_array_of_times(table, time), None
    table = create_table(time)
    if not (key := table.time or (_find_numeric_labels(table) if window.is_numeric else None)):
        raise make_missing_times_error(win)
    key.check_unambiguous()
    times = _parse_times(key.name, key.to_numpy())
    if by is not None:
        sorted_rows, timeline = sort_rows(list(table.by), key, times)
        return table, timeline, sorted_rows
    if time is None:
        table.check_no_series_level("or pass the times in time= if they are one series")
    sort_hint = f"{table.sort_hint}, or for a long table name each row's series with by="
    timeline = create_timeline(key.name, times, 0, sort_hint, key.get_timezone())
    return table, timeline, None


def reject_position_arguments(win: object, time: object, calendar: object) -> None:
    """Raise for the arguments that count positions, since `win` is measured in time."""
    if calendar is not None:
        raise ValueError(
            f"calendar defines positions, but win={win!r} is measured in time; omit it"
        )
    if time is False:
        raise make_missing_times_error(win, "time=False ignores the times")


def _parse_times(name: str, values: Array) -> Array:
    """Return NumPy `values` of any rank as dates, timedeltas or numbers."""
    if values.dtype.kind in "mMf" or (is_masked(values) and values.mask.any()):
        return values
    return dates.to_timestamps(name, values.reshape(-1)).reshape(values.shape)


def _is_array_of_times(y: object, time: object) -> bool:
    """Return whether `time` has several series, is lazy or is on a device, so is not a `Key`."""
    if registry.COMPOSITE_ADAPTERS.find(time):
        return False
    if isinstance(time, str):  # A coordinate of xarray may have any rank.
        time = cast("xr.DataArray", y).coords.get(time) if hasattr(type(y), "coords") else None
    if isinstance(time, list | tuple):
        return bool(time) and keys.is_column(time[0])
    is_on_device = hasattr(type(time), "__dlpack__") and not isinstance(time, np.ndarray)
    return len(getattr(time, "shape", ())) > 1 or unwrapping.is_lazy(time) or is_on_device


def _read_array_of_times(table: Table, time: object) -> Timeline:
    """Return the timeline of an array or a table that broadcasts against y."""
    timezone = None
    if isinstance(table, FrameTable) and hasattr(type(time), "columns"):
        times, timezone = _stack_time_columns(table, time)
    else:
        times = table.align_regressor("time", time)
    if unwrapping.is_lazy(times) and unwrapping.is_lazy(table.values):
        return Timeline(times)
    if isinstance(times, list | tuple):
        times = plain.to_numpy(times)
    if get_tensor_library(times := unwrapping.unwrap_array(times, "time")):
        times = devices.import_tensor(times)
    shape = align_shape("time", tuple(times.shape), tuple(table.values.shape), table.axis)
    if isinstance(times, np.ndarray):
        timezone = timezone or Key("time", times).get_timezone()
        times = _parse_times("time", times).reshape(shape)
    else:
        times = get_array_info(times, "time").xp.reshape(times, shape)
    return create_timeline("time", times, table.axis, "sort each series oldest first", timezone)


def _stack_time_columns(table: FrameTable, frame: "pd.DataFrame") -> tuple[Array, tzinfo | None]:
    """Return the times in a pandas or polars `frame` with the labels of y, and their zone."""
    (_, y_rows), *_ = table.get_labels()[0]
    has_rows = (
        not hasattr(y_rows, "equals") or not hasattr(frame, "index") or y_rows.equals(frame.index)
    )
    if not has_rows or not len(table.columns) or not set(table.columns) <= set(frame.columns):
        raise ValueError(
            "time is a table, but its labels are not y's; pass one column of times, or a table "
            "with y's rows and a column for each of y's"
        )
    columns = [keys.create_key("time", frame[name], len(table.values)) for name in table.columns]
    arrays = [_parse_times("time", column.to_numpy()) for column in columns]
    if (
        len({(a.dtype, str(key.get_timezone())) for a, key in zip(arrays, columns, strict=True)})
        > 1
    ):
        raise TypeError("time has columns of several dtypes or zones; convert them to one dtype")
    return np.ma.stack(arrays).T, columns[0].get_timezone()


def _find_numeric_labels(table: Table) -> Key | None:
    """Return y's labels along its time axis if they are numbers, other than default row numbers."""
    if table.by or not table.has_labels:
        return None
    ((label, column), *other_levels) = table.get_labels()[table.axis]
    is_numeric = getattr(getattr(column, "dtype", None), "kind", "O") in "iuf"
    if other_levels or not is_numeric or hasattr(column, "step"):  # A RangeIndex has a step.
        return None
    return Key("y's index", column, label)
