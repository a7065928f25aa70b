"""Read a time step or a history from any container, and return results in the same container."""

from typing import NamedTuple, Self

import numpy as np

from gpureg._containers import check_eager, create_table
from gpureg._containers.base import Table
from gpureg._containers.keys import Key
from gpureg._containers.labels import AxisLabels
from gpureg._containers.registry import TABLE_ADAPTERS, TENSOR_ADAPTERS
from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import to_host
from gpureg._lib.typing import Array, Shape
from gpureg._lib.unwrapping import restore_mask, unwrap_array
from gpureg._stream.labels import AxisMapping, SeriesAxis


class Source(NamedTuple):
    """One argument as an array whose last axis is time, and the metadata of its container."""

    original: object  # The unlabelled values in the caller's library.
    values: Array
    table: Table | None = None  # None if the argument has no labels.
    result_labels: tuple[AxisLabels, ...] = ()  # For each series axis, in the caller's library.
    axes: tuple[SeriesAxis, ...] = ()
    time: Key | None = None  # The date of each time step.
    is_column: bool = False  # Whether `table` has no time axis, and `time` is the column's name.
    is_time_explicit: bool = False  # Whether `time` is instead the argument of `update`.

    @property
    def series_shape(self) -> Shape:
        return tuple(self.values.shape[:-1])

    def reorder_labels(self, mapping: AxisMapping) -> Self:
        """Return a source whose `wrap_result` labels arrays that are in the stream's order."""
        if not self.table or (mapping.is_identity and not self.table.has_stacked_labels):
            return self
        result_labels = tuple(
            _replace_labels(self.result_labels[source_axis], axis)
            for axis, source_axis in zip(mapping.axes, mapping.source_axes, strict=True)
            if source_axis is not None
        )
        # Any further labels, such as a DataArray's other coordinates, would be in the wrong order.
        return self._replace(table=self.table.drop_labels(), result_labels=result_labels)

    def wrap_result(self, array: Array, name: str) -> object:
        """Return the statistic `name`, which has one value for each series, in y's container."""
        if tensor_adapter := TENSOR_ADAPTERS.find(self.original):
            array = tensor_adapter.wrap_result(array, self.original)
        elif not self.table:
            array = restore_mask(array, self.original)
        if isinstance(array, np.ndarray):
            array = array[()]  # A single series gives a scalar.
        if not self.table:
            return array
        if self.is_column and self.axes[0].labels is None:
            return self.table.wrap_result(array)
        return self.table.build_result(array, list(self.result_labels), name)


def read_history(name: str, table: Table) -> Source:
    """Return the source for `table`, the argument `name`, which has a time axis."""
    values = move_time_last(unwrap_array(load_to_host(name, table.values), name), table.axis)
    if not table.has_labels:
        return Source(table.values, values, time=table.time)
    series_labels = [labels for axis, labels in enumerate(table.get_labels()) if axis != table.axis]
    return _create_labeled_source(table, values, series_labels, table.time)


def read_long_column(table: Table, values: Array, axis: SeriesAxis) -> Source:
    """Return the source for the `values` of a long `table`, with results along `axis`."""
    if not table.has_labels:
        return Source(table.values, values)
    levels = [axis.labels] if len(table.by) == 1 else zip(*axis.labels or (), strict=True)
    result_labels = [
        (key.label, list(level or ())) for key, level in zip(table.by, levels, strict=True)
    ]
    return Source(table.values, values, table.drop_labels(), (result_labels,), (axis,))


def read_time_step(name: str, step: object) -> Source:
    """Return the source for `step`, the argument `name`. Its time axis has length 1."""
    if not (adapter := TABLE_ADAPTERS.find(step)):
        return Source(step, unwrap_array(load_to_host(name, step), name)[..., None])
    check_eager(name, step)
    if table := adapter.create_step_table(name, step):
        return read_history(name, table)
    table = create_table(step, time=False)
    time = table.parse_name() if name == "y" else None
    source = _create_labeled_source(table, table.values[:, None], table.get_labels(), time)
    return source._replace(is_column=True)


def load_to_host(name: str, values: object) -> object:
    """Return a host copy of a tensor, and any other eager `values` unchanged.

    A stream updates its state in place and in small steps, which suits no tensor library.
    """
    if isinstance(values, np.ndarray | float):
        return values
    check_eager(name, values)
    if not TENSOR_ADAPTERS.find(values):
        return values
    tensor = unwrap_array(values, name)
    return to_host(get_array_info(tensor, name), tensor)


def move_time_last(array: Array, axis: int) -> Array:
    """Return a view of `array` in which the time `axis` is last."""
    if axis != array.ndim - 1:
        array = get_array_info(array).xp.moveaxis(array, axis, -1)
    return array


def _create_labeled_source(
    table: Table, values: Array, series_labels: list[AxisLabels], time: Key | None
) -> Source:
    axes = tuple(map(SeriesAxis.from_labels, series_labels))
    return Source(table.values, values, table, tuple(series_labels), axes, time)


def _replace_labels(source_labels: AxisLabels, axis: SeriesAxis) -> AxisLabels:
    """Return the labels of the stream's `axis`, with the level names of `source_labels`."""
    ((name, column),) = source_labels
    level_names = getattr(column, "names", ())
    if axis.labels is None or len(level_names) < 2:
        return [(name, axis.labels)]
    levels = map(list, zip(*axis.labels, strict=True))
    return list(zip(level_names, levels, strict=True))
