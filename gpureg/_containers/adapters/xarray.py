"""The adapter of xarray's DataArrays, over any array library."""

from collections.abc import Hashable, Sequence
from datetime import tzinfo
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gpureg._containers import flat_table, keys, labels, registry
from gpureg._containers.adapters import pandas_columns, pandas_indexes, plain
from gpureg._containers.base import ResultKeys, Table
from gpureg._containers.keys import Key
from gpureg._containers.labels import AxisLabels
from gpureg._lib import validation
from gpureg._lib.typing import Array


class XarrayTable(Table):
    """A DataArray. `axis` may name a dimension. Results drop its attributes, since units change."""

    def __init__(self, y: xr.DataArray, axis: object, by: object, time: object) -> None:
        if isinstance(axis, str) and axis not in y.dims:
            raise ValueError(f"axis={axis!r} is not a dimension of y; use one of {y.dims}")
        axis = y.dims.index(axis) if isinstance(axis, str) else axis
        if axis is None and y.ndim > 1:
            key_dimension = _find_key_dimension(y, by, time)
            has_keys = by is not None or (time is not None and time is not False)
            axis = y.dims.index(key_dimension or _infer_time_dimension(y, has_keys))
            self.is_axis_inferred = key_dimension is None and axis != y.ndim - 1
        self.y, self.values, self.series_name = y, _convert_nullable(y.data), y.name
        self.axis = validation.normalize_axis(axis, y.shape)
        self.dimension = y.dims[self.axis]
        self.sort_hint = f"sort it with sortby({self.dimension!r})"
        super().__init__(by, time)

    @cached_property
    def _index(self) -> pd.Index | None:
        """The labels along `dimension`."""
        return self.y.indexes.get(self.dimension)

    @property
    def has_stacked_labels(self) -> bool:
        return any(index.nlevels > 1 for index in self.y.indexes.values())

    def has_column(self, name: object) -> bool:
        return isinstance(name, str) and name in self.y.coords

    def get_column(self, name: object) -> Any:
        return self.align_to_y(str(name), self.y[name])

    def find_label_dates(self) -> Key | None:
        index, group_names = self._index, [key.label for key in self.by]
        if index is not None and (dates := pandas_indexes.find_dates(index, group_names)):
            return dates
        coordinate = _find_date_coordinate(self.y, self.dimension, group_names)
        return None if coordinate is None else pandas_indexes.find_dates(coordinate)

    def find_series_level(self) -> str | None:
        index = self._index
        return None if index is None else pandas_indexes.find_series_level(index, self.time)

    def align_to_y(self, name: str, argument: object) -> Any:
        if not isinstance(argument, xr.DataArray):
            self.reject_foreign_labels(name, argument)
            return argument
        y, variable = self.y, argument.variable
        for dimension in argument.dims:
            source, target = argument.indexes.get(dimension), y.indexes.get(dimension)
            target_dimension = dimension
            if dimension not in y.dims:
                is_key = dimension in y.coords and y[dimension].dims == (self.dimension,)
                if not is_key or source is None or self.dimension in variable.dims:
                    raise ValueError(
                        f"{name} has the dimension {dimension!r}, which y lacks; for several "
                        f"regressors, pass its to_dataset({dimension!r})"
                    )
                # The dimension is a key of a long table: its dates, or its tickers.
                target, target_dimension = _to_index(y[dimension]), self.dimension
            elif source is None and target is None:
                source = _find_date_coordinate(argument, dimension)
                target = _find_date_coordinate(y, dimension)
            if source is not None and target is not None:
                rows = pandas_indexes.locate_labels(name, source, target)
                variable = _reindex_variable(variable, dimension, rows, target_dimension)
        if variable.dims != (self.dimension,):
            converted = xr.Variable(variable.dims, _convert_nullable(variable.data))
            return converted.set_dims(y.dims).data
        if isinstance(variable.data, pd.api.extensions.ExtensionArray):
            return pd.Series(variable.data, name=argument.name)
        return variable.data

    def read_points(self, name: str, regressor: xr.DataArray) -> tuple[Array, AxisLabels]:
        if not isinstance(regressor, xr.DataArray):
            self.reject_foreign_labels(name, regressor)
        dimension = self.dimension
        points = regressor.indexes.get(dimension, range(regressor.sizes.get(dimension, 1)))
        values = self.align_regressor(name, _drop_coordinates(regressor, dimension))
        return values, [(dimension, points)]

    def drop_labels(self) -> Table:
        return XarrayTable(self.y.drop_vars(list(self.y.coords)), self.axis, None, None)

    def get_labels(self) -> list[AxisLabels]:
        return [[(dimension, self.y.indexes.get(dimension))] for dimension in self.y.dims]

    def wrap_result(self, array: Array) -> xr.DataArray:
        result = self.y.copy(deep=False, data=array)  # The constructor would copy each index.
        result.attrs, result.encoding = {}, {}
        return result

    def wrap_stacked_result(self, array: Array, axis_name: str) -> xr.DataArray:
        coordinates = self.y.coords.assign({axis_name: range(array.shape[-1])})
        return xr.DataArray(array, coordinates, (*self.y.dims, axis_name), self.y.name)

    def build_result(self, array: Array, labels: list[AxisLabels], name: str) -> xr.DataArray:
        dimensions: list[Hashable] = []
        added: dict[Hashable, Any] = {}
        inherited = _drop_coordinates(self.y, self.dimension).coords
        for levels in labels:
            dimension = levels[0][0] if len(levels) == 1 and levels[0][0] else "group"
            dimensions.append(dimension)
            for level_name, column in levels:
                if column is None or level_name in inherited:
                    continue
                if isinstance(column, pd.MultiIndex):
                    for level in column.names:
                        added[level] = (dimension, column.get_level_values(level))
                else:
                    values = registry.get_table_adapter(column).to_numpy(column)
                    added[level_name or dimension] = (dimension, values)
        return xr.DataArray(array, inherited, dimensions, name).assign_coords(added)


def _drop_coordinates(array: xr.DataArray, dimension: Hashable) -> xr.DataArray:
    return array.drop_vars([name for name, item in array.coords.items() if dimension in item.dims])


def _to_index(coordinate: xr.DataArray) -> pd.Index:
    return pd.Index(coordinate.data, name=coordinate.name)


def _find_date_coordinate(
    array: xr.DataArray, dimension: Hashable, excluded_names: Sequence[object] = ()
) -> pd.Index | None:
    for name, coordinate in array.coords.variables.items():
        is_candidate = coordinate.dims == (dimension,) and name not in excluded_names
        if is_candidate and (
            pandas_indexes.is_date_dtype(coordinate.dtype) or labels.is_date_name(name)
        ):
            return _to_index(array.coords[name])
    return None


def _find_key_dimension(y: xr.DataArray, by: object, time: object) -> Hashable | None:
    """Return the dimension of `y` along which `time` or `by` lies, if either has one."""
    group_keys = keys.list_keys(by, lambda name: isinstance(name, str) and name in y.coords)
    for key in (time, *group_keys):
        key = y.coords.get(key) if isinstance(key, str) else key
        if isinstance(key, xr.DataArray) and key.ndim == 1 and key.dims[0] in y.dims:
            dimension: Hashable = key.dims[0]
            return dimension
    return None


def _infer_time_dimension(y: xr.DataArray, has_keys: bool) -> Hashable:
    """Return the dimension that holds dates. It is the last if none does, or if that one ties.

    `has_keys` says that `by` or `time` is given, so that the labels need not identify time.
    """
    indexes = y.indexes

    def score_dimension(dimension: Hashable) -> tuple[int, bool]:
        is_named = labels.is_time_name(dimension)
        index = indexes.get(dimension)
        has_dates = index is not None and pandas_indexes.find_dates(index) is not None
        is_unknown = not is_named and not has_dates
        return is_named + has_dates, is_unknown and _find_date_coordinate(y, dimension) is not None

    scores = {dimension: score_dimension(dimension) for dimension in y.dims}
    best_score = max(scores.values())
    best: list[Hashable] = [dimension for dimension in y.dims if scores[dimension] == best_score]
    if len(best) > 1 and best[-1] != y.dims[-1]:
        raise ValueError(f"y has dates along each of {tuple(best)}; name its time with axis=")
    if not any(best_score) and not has_keys and indexes:
        *other_indexes, last_index = map(y.get_index, y.dims)
        for other_axis, other_index in enumerate(other_indexes):
            if pandas_indexes.is_time_axis_unclear(last_index, other_index):
                raise labels.make_unclear_axis_error(y.ndim - 1, other_axis, other_index[0])
    return best[-1]


def _convert_nullable(data: Array) -> Array:
    """Return pandas' nullable arrays, and objects that may hold its NA, in NumPy."""
    if isinstance(data, pd.api.extensions.ExtensionArray):
        return pandas_columns.to_numpy(pd.Series(data))
    if isinstance(data, np.ndarray) and data.dtype == object:
        return pandas_columns.to_numpy(pd.Series(data.ravel(), dtype=object)).reshape(data.shape)
    return data


def _reindex_variable(
    variable: xr.Variable, dimension: Hashable, rows: Array | None, new_dimension: Hashable
) -> xr.Variable:
    """Select `rows` along `dimension`, with a gap for each -1, and rename it `new_dimension`."""
    if rows is not None:
        numbered = xr.DataArray(variable, {dimension: np.arange(variable.sizes[dimension])})
        variable = numbered.reindex({dimension: rows}).variable
    dimensions = [new_dimension if name == dimension else name for name in variable.dims]
    return xr.Variable(dimensions, variable.data)


create_table = XarrayTable
find_key_name = flat_table.find_equal_column


def create_step_table(name: str, step: xr.DataArray) -> Table:
    """Return `step` with a time dimension of length 1, which has its date if it has one."""
    dimension = next((item for item in step.coords if _is_step_date(step, item)), None)
    if dimension not in step.dims:
        step = step.expand_dims(dimension or "gpureg's time", -1)
    return XarrayTable(step, dimension or -1, None, None)


def _is_step_date(step: xr.DataArray, name: Hashable) -> bool:
    """Return whether the coordinate `name` dates `step`.

    A number called "year" or "month" does not, since many time steps may share it.
    """
    coordinate = step.coords[name].variable
    if coordinate.size != 1 or coordinate.dims not in ((), (name,)):
        return False
    if labels.is_date_name(name) or str(name).lower() == "time":
        return True
    if name == "dim_0":  # xarray gives this name to an index that has none.
        return bool(coordinate.dtype.kind == "M")
    return labels.is_time_name(name) and coordinate.dtype.kind in "MOU"


def extract_factors(x: xr.DataArray, table: Table) -> None:
    """Return None: a DataArray is one regressor."""


def to_numpy(array: xr.DataArray) -> Array:
    """Return the values on the host."""
    is_extension = isinstance(array.data, pd.api.extensions.ExtensionArray)
    values: Array = _convert_nullable(array.data) if is_extension else array.to_numpy()
    return values


labels_to_numpy = to_numpy


def encode_labels(column: xr.DataArray) -> tuple[Array, Array | bool]:
    """Return integers that are equal where the labels are, and the mask of missing labels."""
    return plain.encode_labels(to_numpy(column))


def take_rows(column: xr.DataArray, rows: Array) -> xr.DataArray:
    """Return the elements of `column` at the indices `rows`."""
    return column[rows]


def get_name(array: xr.DataArray) -> object:
    """Return the name of `array`."""
    return array.name


def get_timezone(column: xr.DataArray) -> tzinfo | None:
    """Return the time zone of a pandas dtype of dates."""
    return getattr(column.dtype, "tz", None)


def combine_results(results: dict[str, xr.DataArray], result_keys: ResultKeys) -> pd.DataFrame:
    """Return one pandas DataFrame, with an index level for each dimension."""
    first = next(iter(results.values()))
    flat_table.check_key_names(list(first.coords), results)
    dataset = xr.Dataset({name: array.variable for name, array in results.items()}, first.coords)
    dataset = dataset.compute().as_numpy()
    if not first.dims:
        return dataset.expand_dims("index").to_dataframe()
    table = dataset.to_dataframe(first.dims)
    key_names = [name for name in table if name not in results and name not in table.index.names]
    return table[[*key_names, *results]]
