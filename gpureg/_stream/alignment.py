"""Align the arguments of `update` and `extend` with each other and with the stream's series."""

from dataclasses import replace
from math import nan
from typing import NamedTuple

import numpy as np

from gpureg._containers import check_eager, create_table
from gpureg._containers.base import Table, convert_name_list
from gpureg._containers.dates import format_timestamp, is_same_kind, is_yyyymm
from gpureg._containers.keys import create_key, is_column, parse_calendar
from gpureg._containers.labels import index_series_labels
from gpureg._containers.long_format.rows import RowIndex, locate_wide_rows
from gpureg._containers.registry import TABLE_ADAPTERS, TENSOR_ADAPTERS
from gpureg._lib.array_info import get_array_info
from gpureg._lib.typing import Array, Shape
from gpureg._lib.unwrapping import unwrap_array
from gpureg._stream import long_table, sources
from gpureg._stream.labels import AxisMapping, LabelState, SeriesAxis, Timestamp, map_axes
from gpureg._stream.layout import InputLayout, XStructure
from gpureg._stream.long_table import Cells
from gpureg._stream.sources import Source
from gpureg._stream.timestamps import RowTimes
from gpureg._types.regressors import Regressor, align_regressor, unwrap_regressor
from gpureg._types.x_structure import attach_weights, map_regressors


class AlignedInputs(NamedTuple):
    """The arguments of one call, with the series in the stream's order and time last."""

    y: Array
    x: object  # `Regressor` objects in the structure of the caller's `x`, with any weights.
    source: Source  # It converts results to the container of y.
    axes: tuple[SeriesAxis, ...]  # Empty if y has no labels.
    series_shape: Shape  # If y is the column of a long table, its own shape differs.
    # These three are for windows that count positions.
    last_time: Timestamp | None = None  # None if y has no dates.
    rows: RowIndex | None = None  # The position of each time step, if the call skips some dates.
    cells: Cells | None = None  # The time step of each row of a long table.
    times: RowTimes | None = None  # For windows that are measured in time.

    def adds_labels(self, labels: LabelState) -> bool:
        """Return whether these inputs have more labels along an axis than the stream's `labels`."""
        pairs = zip(labels.axes, self.axes, strict=False)
        return any(old.labels and len(new.labels or ()) > len(old.labels) for old, new in pairs)

    def get_positions(self, labels: LabelState, position_count: int) -> Array | None:
        """Return the position of each time step, counted from the stream's `position_count`.

        It is None if no date is skipped. Earlier undated time steps fill leading skipped dates.
        """
        if self.rows is None:
            return None
        positions, undated_count = self.rows.get_positions(), labels.count_undated(position_count)
        # If the stream has no date yet, it is unknown where its undated time steps ended.
        has_only_undated = labels.latest_time is None and undated_count
        first_position = int(positions[0])
        return positions - (
            first_position if has_only_undated else min(first_position, undated_count)
        )

    def update_labels(self, labels: LabelState, position_count: int) -> LabelState:
        """Return the stream's `labels` once these inputs have brought it to `position_count`."""
        axes = self.axes or labels.axes
        if self.last_time is None:
            return labels._replace(axes=axes)
        return LabelState(axes, self.last_time, position_count)


class CallArguments(NamedTuple):
    """The arguments that `update` and `extend` share, and the stream's policy on new labels."""

    y: object
    x: object
    weights: object
    time: object
    calendar: object
    adds_labels: bool


def align_history(
    arguments: CallArguments, axis: object, by: object, labels: LabelState
) -> AlignedInputs:
    """Align the arguments of `extend` with a stream that counts positions and has `labels`."""
    table = create_table(unwrap_history(arguments.y), axis, by, arguments.time)
    check_time_steps(table)
    if by is None:
        table.check_single_series()
        source, mapping, x = align_wide_table(arguments, table, labels)
        return _add_dates(create_inputs(source, mapping, x), source, arguments.calendar, labels)

    if arguments.calendar is not None:
        table.set_calendar(arguments.calendar)
    rows = table.index_rows(requires_time=True)
    series_axis, stream_indices = long_table.map_series(rows, labels, arguments.adds_labels)
    inputs = align_long_columns(arguments, table, series_axis)
    series_indices = stream_indices.take(rows.series_indices)
    cells, dates = long_table.locate_cells(rows, series_indices, *inputs.series_shape)
    source = inputs.source._replace(time=dates)
    return _add_dates(inputs._replace(cells=cells), source, arguments.calendar, labels)


def unwrap_history(y: object) -> object:
    """Return the `y` of `extend` as a table, a tensor or an array that has an axis."""
    check_eager("y", y)
    if not (TABLE_ADAPTERS.find(y) or TENSOR_ADAPTERS.find(y)):
        y = unwrap_array(y)
    if not getattr(y, "shape", ()):
        raise _make_no_time_step_error(())
    return y


def check_time_steps(table: Table) -> None:
    """Raise if `table`, the `y` of `extend`, has no time step."""
    if not table.values.shape[table.axis]:
        raise _make_no_time_step_error(tuple(table.values.shape))


def _make_no_time_step_error(shape: Shape) -> ValueError:
    return ValueError(
        f"y has shape {shape}; pass at least one time step, along the last axis of an array or the "
        "rows of a table"
    )


def align_wide_table(
    arguments: CallArguments, table: Table, labels: LabelState
) -> tuple[Source, AxisMapping, object]:
    """Return the arguments of `create_inputs` for a call of `extend` whose y is `table`."""
    source = sources.read_history("y", table)
    mapping = _map_y_axes(source, labels, arguments.adds_labels)
    info = get_array_info(source.values)
    y_array = info.xp.moveaxis(source.values, -1, table.axis)

    def align_one_regressor(name: str, values: object) -> Regressor:
        values = sources.load_to_host(name, values)
        regressor = align_regressor(name, values, info, y_array, table.axis)
        array = sources.move_time_last(regressor.array, table.axis)
        return replace(regressor, array=mapping.reorder_array(array, source.series_shape))

    x = table.align_regressors(attach_weights(arguments.x, arguments.weights))
    return source, mapping, map_regressors(align_one_regressor, x)


def align_long_columns(arguments: CallArguments, table: Table, axis: SeriesAxis) -> AlignedInputs:
    """Return y, which is the long `table`, and its regressors as vectors. Results are on `axis`."""
    x = attach_weights(convert_name_list(arguments.x), arguments.weights)
    y = unwrap_array(sources.load_to_host("y", long_table.select_value_column(table, x)))
    info = get_array_info(y)

    def align_column(name: str, values: object) -> Regressor:
        regressor = align_regressor(name, sources.load_to_host(name, values), info, y, table.axis)
        return replace(regressor, array=_flatten_array(regressor.array))

    x = table.align_regressors(x)
    source = sources.read_long_column(table, _flatten_array(y), axis)
    series_shape = (len(axis.labels or ()),)
    return AlignedInputs(
        source.values, map_regressors(align_column, x), source, (axis,), series_shape
    )


def _flatten_array(array: Array) -> Array:
    flat: Array = get_array_info(array).xp.reshape(array, (-1,))
    return flat


def align_time_step(
    arguments: CallArguments, labels: LabelState, layout: InputLayout | None
) -> AlignedInputs:
    """Align the arguments of `update` with a stream that counts positions."""
    source, time = read_step(arguments)
    if time is False:
        source = source._replace(time=None)
    elif time is not None:
        if is_column(time) or time is True:
            raise TypeError(
                f"time is a {type(time).__name__}, but win counts positions, which all series "
                "share; pass one date, or use a duration as win"
            )
        source = source._replace(time=create_key("time", [time], 1), is_time_explicit=True)
    mapping, x = align_step_regressors(arguments, source, labels, layout)
    return _add_dates(create_inputs(source, mapping, x), source, arguments.calendar, labels)


def read_step(arguments: CallArguments) -> tuple[Source, object]:
    """Return the `y` of `update`, and its `time` unless that names a column of y."""
    y, time = arguments.y, arguments.time
    source = sources.read_time_step("y", nan if y is None else y)
    if (
        isinstance(time, str)
        and (table := source.table)
        and table.has_named_columns
        and table.has_column(time)
    ):
        return sources.read_history("y", create_table(y, 0, time=time)), None
    return source, time


def align_step_regressors(
    arguments: CallArguments, source: Source, labels: LabelState, layout: InputLayout | None
) -> tuple[AxisMapping, object]:
    """Return the other arguments of `create_inputs` for a call of `update` whose y is `source`."""
    mapping = _map_y_axes(source, labels, arguments.adds_labels)
    axes, x_structure = mapping.axes or labels.axes, layout.x_structure if layout else None
    x = _split_factor_row(convert_name_list(arguments.x), axes, x_structure)
    return mapping, map_regressors(
        lambda name, values: align_step_regressor(name, values, source, mapping, axes),
        attach_weights(x, arguments.weights),
    )


def align_step_regressor(
    name: str, values: object, y: Source, y_mapping: AxisMapping, axes: tuple[SeriesAxis, ...]
) -> Regressor:
    """Return one regressor of `update`, aligned by its labels or else in the order of `y`."""
    if isinstance(values, str) and y.table and y.table.has_column(values):
        values = y.table.align_regressor(name, values)[0, ...]
    if TABLE_ADAPTERS.find(values):
        source = sources.read_time_step(name, values)
        regressor = unwrap_regressor(name, source.values)
        is_one_date = getattr(values, "shape", ()) == (1,) and create_table(values).time
        if is_one_date and _has_no_series_label(source, axes):  # All series share its value.
            return replace(regressor, array=np.reshape(regressor.array, 1))
        if axes and any(axis.labels is not None for axis in source.axes):
            mapping = map_axes(name, source.axes, axes)
            array = mapping.reorder_array(regressor.array, source.series_shape)
            return replace(regressor, array=array)
        values = replace(regressor, array=regressor.array[..., 0])
    regressor = unwrap_regressor(name, sources.load_to_host(name, values))
    array = _add_time_axis(name, regressor.array, y.series_shape)
    return replace(regressor, array=y_mapping.reorder_array(array, y.series_shape))


def _add_time_axis(name: str, array: Array, series_shape: Shape) -> Array:
    """Return `array`, which must broadcast to `series_shape`, with that rank plus a time axis."""
    size_pairs = zip(array.shape[::-1], series_shape[::-1], strict=False)
    if array.ndim > len(series_shape) or any(size not in (1, full) for size, full in size_pairs):
        raise ValueError(
            f"{name} has shape {tuple(array.shape)}, but y has {series_shape}; pass one number for "
            "all series, or one for each"
        )
    return array[*(None,) * (len(series_shape) - array.ndim), ..., None]


def _has_no_series_label(source: Source, axes: tuple[SeriesAxis, ...]) -> bool:
    """Return whether the labels of `source` are disjoint from those of the stream's `axes`."""
    source_labels = {label for axis in source.axes for label in axis.labels or ()}
    return all(source_labels.isdisjoint(axis.labels or ()) for axis in axes)


def _split_factor_row(x: object, axes: tuple[SeriesAxis, ...], x_structure: XStructure) -> object:
    """Return `x` as a dict of scalars if it is one row of a table of factors, or else unchanged."""
    if not TABLE_ADAPTERS.find(x):
        return x
    source = sources.read_time_step("x", x)
    if len(source.axes) != 1 or (names := source.axes[0].labels) is None:
        return x
    if isinstance(x_structure, dict):
        is_factor_row = set(names) == set(x_structure)
    else:
        is_frame = source.table is not None and source.table.has_named_columns
        is_factor_row = is_frame and _has_no_series_label(source, axes)
    if not is_factor_row:
        return x
    indices = index_series_labels("x", names)
    return {name: source.values[index, 0, ...] for name, index in indices.items()}


def _map_y_axes(source: Source, labels: LabelState, adds_labels: bool) -> AxisMapping:
    """Return the mapping of y. Without labels, it is taken to be in the stream's order."""
    return map_axes("y", source.axes, labels.axes, adds_labels) if source.axes else AxisMapping()


def create_inputs(source: Source, mapping: AxisMapping, x: object) -> AlignedInputs:
    """Combine `source`, which is y, with the aligned `x`."""
    y = mapping.reorder_array(source.values, source.series_shape)
    return AlignedInputs(y, x, source.reorder_labels(mapping), mapping.axes, tuple(y.shape[:-1]))


def _add_dates(
    inputs: AlignedInputs, source: Source, calendar: object, labels: LabelState
) -> AlignedInputs:
    """Validate the dates of `source`, which is y, and return `inputs` with them."""
    if source.time and (time_range := _get_time_range(source, labels)) is not None:
        first_time, last_time = time_range
        _check_after_latest(first_time, labels.latest_time)
        calendar_dates = None if calendar is None else parse_calendar(calendar)
        rows = locate_wide_rows(source.time, calendar_dates, labels.latest_time)
        return inputs._replace(last_time=last_time, rows=rows)
    if calendar is not None:
        raise ValueError("calendar is given, but y has no dates; pass labelled values, or time=")
    return inputs


def _get_time_range(source: Source, labels: LabelState) -> Array | None:
    """Return the first and the last of `source.time`, or None if it may be a row number.

    A numeric column name is a time only if the stream's latest time is a number too, or if it is
    YYYYMM and names the stream's first labelled input.
    """
    assert source.time
    time_range = source.time.to_timestamps([0, -1])
    if time_range[0] != time_range[0]:  # It is NaN or NaT.
        raise ValueError(f"y's date is {time_range[0]}; give it a date, or drop that label")
    if not source.is_column or source.is_time_explicit or time_range.dtype.kind in "mM":
        return time_range
    if labels.latest_time is None:
        return time_range if not labels.axes and is_yyyymm(time_range) else None
    return time_range if is_same_kind(time_range, labels.latest_time) else None


def _check_after_latest(time: Timestamp, latest_time: Timestamp | None) -> None:
    if latest_time is not None and not (
        is_same_kind(time, latest_time) and np.greater(time, latest_time)
    ):
        raise ValueError(
            f"y has the date {format_timestamp(time)}, but this stream's latest date is "
            f"{format_timestamp(latest_time)}; pass only later values, or drop the dates of ticks "
            "that are in order"
        )
