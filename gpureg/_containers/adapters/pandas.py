"""The adapter of pandas' Series, DataFrames and indexes."""

import re
from collections.abc import Hashable
from datetime import date, timedelta, tzinfo
from functools import partial
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpureg._containers import flat_table, keys, labels, registry
from gpureg._containers.adapters import frames, pandas_columns, pandas_indexes
from gpureg._containers.base import ResultKeys, Table
from gpureg._containers.keys import Key
from gpureg._containers.labels import AxisLabels
from gpureg._lib import validation
from gpureg._lib.sequences import to_numpy_time
from gpureg._lib.typing import Array

type Container = pd.Series | pd.DataFrame | pd.Index


class PandasTable(frames.FrameTable):
    """A Series or a DataFrame. Columns of dates, and those in `by` or `time`, pass through.

    `original` is the caller's object, and `y` is that without its key columns.
    """

    sort_hint = "sort it with sort_index(), or with sort_values() if a column holds the dates"

    def __init__(self, y: Container, axis: object, by: object, time: object) -> None:
        self.original = self.y = y = y.to_series() if isinstance(y, pd.Index) else y
        self.has_named_columns = y.ndim == 2
        if self.has_named_columns and frames.can_infer_axis(axis, by, time):
            self.is_axis_inferred = _is_time_along_columns(y)
        default_axis = int(self.is_axis_inferred)
        self.axis = validation.normalize_axis(default_axis if axis is None else axis, y.shape)
        self._key_indices: list[int] = []  # The columns of `original` that pass through.
        if self.has_named_columns:
            by = keys.map_keys(partial(_resolve_expression, y), by, self.has_column)
            time = _resolve_expression(y, time)
            self._read_frame(y, [*keys.list_keys(by, self.has_column), time])
        else:
            self.values, self.series_name = to_numpy(y), y.name
        super().__init__(by, time)

    def _read_frame(self, frame: pd.DataFrame, key_arguments: list[object]) -> None:
        """Set `y` to the series of `frame`, and convert it. The last key argument is `time`."""
        key_names = [self._find_key_column(key) for key in key_arguments]
        dtypes = set(frame.dtypes.tolist())
        if all(dtype.kind == "f" for dtype in dtypes) and all(name is None for name in key_names):
            self.values = pandas_columns.convert_with_dtypes(frame, dtypes)
        else:
            self.y = self._split_off_keys(frame, key_names)
            self.values = to_numpy(self.y)
        self.columns = self.y.columns

    def _split_off_keys(self, frame: pd.DataFrame, key_names: list[object]) -> pd.DataFrame:
        """Record the key columns of `frame`, and return the rest. The last name is of `time`."""
        dtypes, date_indices = frame.dtypes.tolist(), pandas_indexes.find_date_columns(frame)
        non_numeric = {dtype for dtype in set(dtypes) if not pandas_columns.is_numeric_dtype(dtype)}
        by_names = key_names[:-1]
        if not non_numeric and not date_indices and all(name is None for name in key_names):
            return frame
        for index, (name, dtype) in enumerate(zip(frame.columns, dtypes, strict=True)):
            if (name is not None and name in key_names) or index in date_indices:
                self._key_indices.append(index)
            elif dtype in non_numeric and not pandas_columns.has_numeric_objects(
                frame.iloc[:, index]
            ):
                raise frames.make_non_numeric_error(name, dtype)
        if time_indices := [i for i in date_indices if frame.columns[i] not in by_names]:
            column = frame.iloc[:, time_indices[0]]
            self.set_date_column(column, column.name)
        return _drop_columns(frame, self._key_indices)

    def _find_key_column(self, key: object) -> object:
        """Return the name of the column of y that `key` refers to, or None.

        A Series that is derived from a numeric column has its name, but does not refer to it.
        """
        if not isinstance(key, pd.Series):
            return key if self.has_column(key) else None
        column = self.original.get(key.name)
        is_same = isinstance(column, pd.Series) and (
            not pandas_columns.is_numeric_dtype(column.dtype) or column.equals(key)
        )
        return key.name if is_same else None

    @property
    def index(self) -> pd.Index:
        """The labels along `axis`."""
        return self.y.columns if self.axis else self.y.index

    def has_column(self, name: object) -> bool:
        if name is None or isinstance(name, bool | tuple) or not isinstance(name, Hashable):
            return False
        return name in self.original.axes[self.axis].names or self._is_frame_column(name)

    def _is_frame_column(self, name: object) -> bool:
        return self.has_named_columns and self.axis == 0 and name in self.original.columns

    def get_column(self, name: object) -> pd.Series | pd.Index:
        if self._is_frame_column(name):
            return self.original[name]
        return self.index.get_level_values(name)

    def find_label_dates(self) -> Key | None:
        return pandas_indexes.find_dates(self.index, [key.label for key in self.by])

    def find_series_level(self) -> str | None:
        return pandas_indexes.find_series_level(self.index, self.time)

    def parse_name(self) -> Key | None:
        name = self.series_name  # `frame.loc[date]` is named by its date.
        if name is None or isinstance(name, tuple | bool) or pd.isna(name):
            return None
        if isinstance(name, date | timedelta):  # An index of one label would take far longer.
            return Key("y's name", np.array([to_numpy_time(name)]))
        if isinstance(name, str) and not re.search(r"\d", name):
            return None
        dates = pandas_indexes.find_dates(pd.Index([name]))
        return dates or (Key("y's name", np.array([name])) if isinstance(name, Real) else None)

    def align_to_y(self, name: str, argument: object) -> Any:
        if pandas_columns.is_expression(argument):
            if not self.has_named_columns or self.axis:
                raise TypeError(
                    f"{name} is the expression {argument!r}, but y is no DataFrame with time down "
                    "its rows; pass its values"
                )
            argument = pandas_columns.evaluate_expression(self.original, argument)
        if isinstance(argument, pd.Series):
            target = self.index if self.axis else self._select_row_labels(name, argument.index)
            return _reindex_rows(name, argument, target)
        if isinstance(argument, pd.DataFrame):
            self.check_paired(name, self.select_series(argument).columns)
            frame = self.align_frame(name, argument)
            return frame if frame.columns.equals(self.columns) else frame.loc[:, self.columns]
        if not isinstance(argument, pd.Index):
            self.reject_foreign_labels(name, argument)
        return argument

    def _select_row_labels(self, name: str, source: pd.Index) -> pd.Index:
        """Return the labels of y's rows that correspond to `source`: its index, keys or dates."""
        y_index = self.y.index
        if source.equals(y_index):
            return y_index
        if set(source.names) != set(y_index.names):
            key_columns = {
                key.label: key.column for key in (*self.by, self.time) if key and not self.axis
            }
            columns = [
                self.get_column(level) if self.has_column(level) else key_columns.get(level)
                for level in source.names
            ]
            if None not in source.names and all(column is not None for column in columns):
                return _build_index(list(zip(source.names, columns, strict=True)))
        if source.nlevels > 1 or pandas_indexes.has_dates(y_index):
            return y_index
        if not (dates := self.find_row_dates()):
            return y_index
        y_dates = _build_index([(None, dates.column)])
        if pandas_indexes.has_dates(source):
            dates.check_unambiguous()
            return y_dates
        is_numeric = y_index.dtype.kind in "iu" and y_dates.dtype.kind in "iuf"
        if is_numeric and y_dates.isin(source).mean() > 0.5 >= y_index.isin(source).mean():
            raise ValueError(
                f"{name}'s index may hold y's row labels or its dates; give it the name of the "
                "column of dates with rename_axis(), or reindex() it like y"
            )
        return y_index

    def select_series(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return another `frame` without its dates, and without the key columns that y has."""
        key_names = [self.original.columns[index] for index in self._key_indices]
        if (dates := self.find_row_dates()) and dates.label is not None:
            key_names.append(dates.label)
        shared = [index for index, name in enumerate(frame.columns.tolist()) if name in key_names]
        return _drop_columns(frame, [*shared, *pandas_indexes.find_date_columns(frame)])

    def align_frame(self, name: str, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the series of `frame` at y's rows: by date if both have dates, else by index."""
        series, y_key, source_dates = self.select_series(frame), self.find_row_dates(), None
        if series is not frame and pandas_indexes.find_dates(frame.index) is None:
            if y_key and y_key.label is not None and y_key.label in frame:
                source_dates = frame[y_key.label]
            elif date_indices := pandas_indexes.find_date_columns(frame):
                source_dates = frame.iloc[:, date_indices[0]]
        if source_dates is None or not (y_key := y_key or pandas_indexes.find_dates(self.y.index)):
            return _reindex_rows(name, series, self._select_row_labels(name, frame.index))
        y_key.check_unambiguous()
        y_dates = _build_index([(None, y_key.column)])
        if source_dates.is_unique or y_dates.is_unique:
            return _reindex_rows(name, series.set_axis(pd.Index(source_dates)), y_dates)
        # Both are long tables, so the index identifies the rows. Their keys must agree.
        rows = pandas_indexes.locate_labels(name, frame.index, self.y.index)
        key_pairs = [(source_dates, y_dates)] + [
            (frame[key.label], key.column)
            for key in self.by
            if key.label in frame and key.label not in series
        ]
        for source_column, y_column in key_pairs:
            source, target = pandas_indexes.make_comparable(
                name, pd.Index(source_column), _build_index([(None, y_column)])
            )
            if rows is not None:
                source, target = source[rows[rows >= 0]], target[rows >= 0]
            if not source.equals(target):
                raise frames.make_key_mismatch_error(name, source_column.name)
        return _reindex_rows(name, series, self.y.index)

    def get_labels(self) -> list[AxisLabels]:
        axes = [[(index.name, index)] for index in self.y.axes]
        if self._key_indices and not self.by and (dates := self.find_row_dates()):
            # Dates of which only the order is known are labelled with the caller's text.
            axes[0] = axes[0] if dates.ambiguous_text else [(dates.label, dates.column)]
        return axes

    def wrap_result(self, array: Array) -> pd.Series | pd.DataFrame:
        array, y, original = np.ma.getdata(array), self.y, self.original
        if y.ndim == 1:
            return pd.Series(array, y.index, name=y.name, copy=False)
        frame = pd.DataFrame(array, y.index, y.columns, copy=False)
        for index in self._key_indices:
            column = original.iloc[:, index].array
            frame.insert(index, original.columns[index], column, allow_duplicates=True)
        return frame

    def wrap_stacked_result(self, array: Array, axis_name: str) -> pd.DataFrame:
        axes = [*self.get_labels(), [(axis_name, range(array.shape[-1]))]]
        return self.build_result(array, axes, axis_name)

    def build_result(self, array: Array, labels: list[AxisLabels], name: str) -> Any:
        if not labels:
            return array
        array, (index, *column_indexes) = np.ma.getdata(array), map(_build_index, labels)
        if not column_indexes:
            return pd.Series(array, index, name=name, copy=False)
        columns = _build_product(column_indexes) if column_indexes[1:] else column_indexes[0]
        return pd.DataFrame(array.reshape(len(index), len(columns)), index, columns, copy=False)


def _is_time_along_columns(frame: pd.DataFrame) -> bool:
    """Return whether only the column labels of `frame` are dates. Raise if the axis is unclear."""
    if pandas_indexes.is_date_dtype(frame.index.dtype):
        return False
    columns = frame.columns
    is_dates = pandas_indexes.find_dates(columns) is not None
    is_mixed = (
        not is_dates and len(columns) > 2 and pandas_indexes.has_dates(columns[len(columns) // 2 :])
    )
    if not (is_dates or is_mixed or pandas_indexes.is_time_axis_unclear(frame.index, columns)):
        return False
    # The rows are examined last, since parsing their labels is slow.
    if pandas_indexes.find_dates(frame.index) or pandas_indexes.find_date_columns(frame):
        return False
    if is_mixed:
        raise frames.make_mixed_columns_error(columns[0])
    if not is_dates:
        raise labels.make_unclear_axis_error(0, 1, columns[0])
    return True


def _resolve_expression(frame: pd.DataFrame, key: object) -> object:
    """Return a `pd.col` expression as its column's name or its values, and other keys unchanged."""
    if not pandas_columns.is_expression(key):
        return key
    name = pandas_columns.find_expression_column(key, frame.columns)
    return pandas_columns.evaluate_expression(frame, key) if name is None else name


def _build_index(axis_labels: AxisLabels) -> pd.Index:
    levels = []
    for name, column in axis_labels:
        if not isinstance(column, pd.Series | pd.Index | range):
            column = registry.get_table_adapter(column).to_numpy(column)
        levels.append(column if isinstance(column, pd.MultiIndex) else pd.Index(column, name=name))
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _build_product(indexes: list[pd.Index]) -> pd.MultiIndex:
    """Return the Cartesian product of `indexes`, each of which may have several levels."""
    sizes = [len(index) for index in indexes]
    codes = np.unravel_index(np.arange(prod(sizes)), sizes)
    expanded = [index.take(rows) for index, rows in zip(indexes, codes, strict=True)]
    return pd.MultiIndex.from_arrays(
        [index.get_level_values(level) for index in expanded for level in range(index.nlevels)]
    )


def _reindex_rows(name: str, container: Container, target: pd.Index) -> Container:
    """Return the rows of `container` that have the labels `target`, with gaps for absent ones."""
    if (rows := pandas_indexes.locate_labels(name, container.index, target)) is None:
        return container
    if container.ndim == 1 and container.dtype.kind in "biu":
        container = container.convert_dtypes()  # A gap would turn them into rounded floats.
    return container.reset_index(drop=True).reindex(rows)


def _drop_columns(frame: pd.DataFrame, indices: list[int]) -> pd.DataFrame:
    return frame.iloc[:, np.delete(np.arange(frame.shape[1]), indices)] if indices else frame


create_table = PandasTable
to_numpy = labels_to_numpy = pandas_columns.to_numpy
encode_labels = pandas_columns.encode_labels
take_rows = pandas_columns.take_rows
find_key_name = flat_table.find_equal_column


def create_step_table(name: str, step: Container) -> Table | None:
    """Return a DataFrame of one row as a table, or None for a Series."""
    if step.ndim == 1:
        return None
    frames.check_single_row(name, len(step))
    return PandasTable(step, 0, None, None)


def get_name(container: Container) -> object:
    """Return the name of a Series or an index."""
    return container.name if container.ndim == 1 else None


def get_timezone(column: pd.Series | pd.Index) -> tzinfo | None:
    """Return the time zone of the first date in `column`, of any dtype."""
    if isinstance(column.dtype, np.dtypes.DateTime64DType):
        return None
    return getattr(next(iter(column[:1]), None), "tzinfo", None)


def extract_factors(x: Container, table: Table) -> dict[Any, pd.Series] | None:
    """Return the columns of a DataFrame that has none of y's."""
    if x.ndim == 1:
        return None
    if isinstance(table, PandasTable):
        if labels.is_paired("x", (series := table.select_series(x)).columns, table.columns):
            return None
        x = series if table.axis else table.align_frame("x", x).set_axis(table.index)
    else:
        x = _drop_columns(x, pandas_indexes.find_date_columns(x))
    labels.check_factor_names(x.columns)
    return {name: x[name] for name in x.columns}


def combine_results(results: dict[str, Container], result_keys: ResultKeys) -> pd.DataFrame:
    """Return one DataFrame. Column labels become the last levels of its index, as with `stack`."""
    first = next(iter(results.values()))
    if first.ndim == 1:
        return pd.DataFrame({name: series.array for name, series in results.items()}, first.index)

    # Results are floats, so a column of any other dtype is a key.
    key_names = flat_table.find_key_names(first, {*first, *first.index.names}, result_keys)
    dtypes = first.dtypes.items()
    is_key = np.array([dtype.kind != "f" or name in key_names for name, dtype in dtypes], bool)
    key_table, series_labels = first.iloc[:, is_key], first.columns[~is_key]
    flat_table.check_key_names(key_table.columns.tolist(), results)
    rows = np.repeat(np.arange(len(first)), len(series_labels))
    table = key_table.take(rows).set_axis(_build_product([first.index, series_labels]))
    values = {name: frame.iloc[:, ~is_key].to_numpy().ravel() for name, frame in results.items()}
    return table.set_axis(pd.Index(key_table.columns.tolist()), axis=1).assign(**values)
