"""Align the arguments of `update` and `extend` for a window that is measured in time."""

from datetime import date, timedelta, tzinfo
from typing import cast

import numpy as np

from gpureg._containers.base import Table
from gpureg._containers.dates import to_timestamps
from gpureg._containers.keys import Key, is_column, to_column
from gpureg._containers.long_format.sorted_rows import SortedRows
from gpureg._containers.registry import TABLE_ADAPTERS, get_table_adapter
from gpureg._containers.time_windows import read_timed_table, reject_position_arguments
from gpureg._execution.timeline import MIN_TICK, Timeline, convert_to_ticks
from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import to_host
from gpureg._lib.typing import Array
from gpureg._stream import alignment, long_table
from gpureg._stream.alignment import AlignedInputs, CallArguments
from gpureg._stream.labels import AxisMapping, LabelState
from gpureg._stream.layout import InputLayout
from gpureg._stream.row_buffers import expand_ranges
from gpureg._stream.sources import Source
from gpureg._stream.timestamps import SeriesRuns, create_row_times
from gpureg._types.time_window import TimeWindow, make_missing_times_error, parse_time_window


def align_timed_history(
    win: object, arguments: CallArguments, axis: object, by: object, labels: LabelState
) -> AlignedInputs:
    """Align the arguments of `extend` with a stream that has `win` and `labels`."""
    y = alignment.unwrap_history(arguments.y)
    table, timeline, sorted_rows = read_timed_table(
        win, y, axis, by, arguments.time, arguments.calendar
    )
    alignment.check_time_steps(table)
    runs = None
    if sorted_rows:
        inputs, ticks, runs = _align_sorted_rows(arguments, table, timeline, sorted_rows, labels)
    else:
        source, mapping, x = alignment.align_wide_table(arguments, table, labels)
        inputs = alignment.create_inputs(source, mapping, x)
        if (ticks := to_host(get_array_info(timeline.ticks), timeline.ticks)).ndim > 1:
            ticks = mapping.reorder_array(np.moveaxis(ticks, table.axis, -1), source.series_shape)
    times = create_row_times(parse_time_window(win), ticks, timeline.time_dtype, timeline.timezone)
    return inputs._replace(times=times._replace(runs=runs))


def _align_sorted_rows(
    arguments: CallArguments,
    table: Table,
    timeline: Timeline,
    sorted_rows: SortedRows,
    labels: LabelState,
) -> tuple[AlignedInputs, Array, SeriesRuns]:
    """Return the columns of the long `table`, and its ticks and rows in the stream's order."""
    rows, targets = sorted_rows.rows, sorted_rows.block.cell_indices
    axis, stream_indices = long_table.map_series(rows, labels, arguments.adds_labels)
    order = stream_indices.argsort()
    row_counts = rows.row_counts[order].astype(np.int64)
    assert timeline.series_offsets is not None
    row_indices = expand_ranges(timeline.series_offsets[order], row_counts)
    ticks = timeline.ticks[row_indices]
    if targets is not None:
        source_rows = np.empty_like(row_indices)
        source_rows[targets] = np.arange(len(targets))
        row_indices = source_rows[row_indices]
    inputs = alignment.align_long_columns(arguments, table, axis)
    return inputs, ticks, SeriesRuns(stream_indices[order], row_counts, row_indices)


def align_timed_step(
    win: object, arguments: CallArguments, labels: LabelState, layout: InputLayout | None
) -> AlignedInputs:
    """Align the arguments of `update` with a stream that has `win`, `labels` and `layout`."""
    reject_position_arguments(win, arguments.time, arguments.calendar)
    window = parse_time_window(win)
    source, time = alignment.read_step(arguments)
    mapping, x = alignment.align_step_regressors(arguments, source, labels, layout)
    if time is None:
        ticks, time_dtype, timezone = _read_own_time(win, source, has_earlier_times=bool(layout))
    else:
        ticks, time_dtype = _align_step_ticks(
            _parse_step_time(window, time), source, mapping, labels
        )
        timezone = _find_step_timezone(time)
    data = np.ma.getdata(ticks)
    is_missing = (
        ~np.isfinite(data) if data.dtype.kind == "f" else (data == MIN_TICK) & bool(time_dtype)
    )
    if is_missing.any():
        ticks = np.ma.array(ticks, mask=is_missing)
    times = create_row_times(window, ticks, time_dtype, timezone)
    return alignment.create_inputs(source, mapping, x)._replace(times=times)


def _find_step_timezone(time: object) -> tzinfo | None:
    """Return the zone of the argument `time` of `update`, if it has one."""
    if is_column(time) and getattr(time, "ndim", 1) == 1:
        return Key("time", to_column(time)).get_timezone()
    return getattr(time, "tzinfo", None)


def _read_own_time(
    win: object, source: Source, has_earlier_times: bool
) -> tuple[Array, str, tzinfo | None]:
    """Return the tick, the dtype and the zone of the date of `source`, which is y.

    A numeric column name may be a row number, so it counts only after earlier times.
    """
    if not source.time or not source.table:
        raise make_missing_times_error(win)
    ticks, time_dtype = convert_to_ticks(source.time.name, source.time.to_timestamps())
    if source.is_column and not time_dtype and not has_earlier_times:
        raise make_missing_times_error(win, "y's name may be a row number")
    name_timezone = getattr(source.table.series_name, "tzinfo", None)
    return ticks, time_dtype, name_timezone or source.time.get_timezone()


def _parse_step_time(window: TimeWindow, time: object) -> object:
    """Return an unlabeled `time` on the host, with dates of any format as datetime64."""
    if TABLE_ADAPTERS.find(time) or isinstance(time, date | timedelta):
        return time
    if hasattr(time, "__dlpack__"):
        time = get_table_adapter(time).to_numpy(time)
    elif hasattr(time, "to_timestamp"):  # A period of pandas stands for its start.
        return time.to_timestamp()
    values = np.asanyarray(time)
    if window.is_numeric or values.dtype.kind not in "iuUST" or np.ma.is_masked(values):
        return time
    return to_timestamps("time", values.reshape(-1)).reshape(values.shape)


def _align_step_ticks(
    time: object, source: Source, mapping: AxisMapping, labels: LabelState
) -> tuple[Array, str]:
    """Return the argument `time` of `update` as ticks in the stream's order, and their dtype."""
    axes = mapping.axes or labels.axes
    if not TABLE_ADAPTERS.find(time) and not np.ndim(
        cast("Array", time)
    ):  # It is for absent labels too.
        mapping = AxisMapping()
    regressor = alignment.align_step_regressor("time", time, source, mapping, axes)
    ticks, _ = convert_to_ticks("time", np.ma.filled(regressor.array, 0))
    if np.ma.is_masked(regressor.array):
        ticks = np.ma.array(ticks, mask=np.ma.getmaskarray(regressor.array))
    return ticks, regressor.column.time_dtype
