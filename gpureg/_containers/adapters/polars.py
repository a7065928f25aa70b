"""The adapter of polars' Series and DataFrames.

A missing result is null, since NaN would sort as the largest value.
"""

from collections.abc import Sequence
from datetime import tzinfo
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from gpureg._containers import flat_table, keys, labels, registry
from gpureg._containers.adapters import frames, polars_columns
from gpureg._containers.alignment import check_near_matches
from gpureg._containers.base import ResultKeys, Table
from gpureg._containers.dates import to_timestamps
from gpureg._containers.keys import Key
from gpureg._containers.labels import AxisLabels
from gpureg._lib import validation
from gpureg._lib.typing import Array

type Container = pl.Series | pl.DataFrame


class PolarsTable(frames.FrameTable):
    """A Series or a DataFrame. Columns of dates, and those in `by` or `time`, pass through.

    `original` is the caller's object, and `y` is that without its key columns.
    """

    sort_hint = "sort it by its dates with sort()"

    def __init__(self, y: Container, axis: object, by: object, time: object) -> None:
        self.original = self.y = y
        if isinstance(y, pl.DataFrame) and frames.can_infer_axis(axis, by, time):
            self.is_axis_inferred = _is_time_along_columns(y)
        default_axis = int(self.is_axis_inferred)
        self.axis = validation.normalize_axis(default_axis if axis is None else axis, y.shape)
        self._column_names: list[str] = []  # Those of `original`.
        self._key_columns: dict[int, pl.Series] = {}  # The columns that pass through, by index.
        if isinstance(y, pl.DataFrame):
            self.has_named_columns = True
            self._read_frame(y, by, time)
        else:
            self.values, self.series_name = to_numpy(y), y.name
        super().__init__(by, time)

    def _read_frame(self, frame: pl.DataFrame, by: object, time: object) -> None:
        """Record the key columns of `frame`, and convert the others to `values`."""
        self.columns = self._column_names = frame.columns
        group_keys = keys.list_keys(by, self.has_column)
        by_names = [name for key in group_keys for name in _find_key_columns(frame, key)]
        key_names = [*by_names, *_find_key_columns(frame, time)]
        series_dtypes: set[type] = set()
        for index, (name, dtype) in enumerate(zip(self._column_names, frame.dtypes, strict=True)):
            if name in key_names or _is_date_column(name, dtype):
                self._key_columns[index] = frame.to_series(index)
            elif type(dtype) is pl.Float64 or polars_columns.is_numeric_dtype(dtype):
                series_dtypes.add(type(dtype))
            else:
                raise frames.make_non_numeric_error(name, dtype)
        for column in self._key_columns.values():
            if _is_date_column(column.name, column.dtype) and column.name not in by_names:
                self.set_date_column(column, column.name)
                break
        if self._key_columns:
            key_names = [column.name for column in self._key_columns.values()]
            self.y = frame = _drop_columns(frame, key_names)
            self.columns = frame.columns
        # Reading the dtypes again in `to_numpy` is slow for thousands of columns.
        is_uniform = series_dtypes in polars_columns.UNIFORM_FLOAT_DTYPES
        self.values = frame.to_numpy() if is_uniform else to_numpy(frame)

    def has_column(self, name: object) -> bool:
        return isinstance(name, str) and name in self._column_names

    def get_column(self, name: object) -> pl.Series:
        assert isinstance(self.original, pl.DataFrame)
        return self.original.get_column(str(name))

    def find_label_dates(self) -> Key | None:
        is_dates = self.axis and _are_dates(self.columns)
        return Key("y's column names", np.array(self.columns)) if is_dates else None

    def align_to_y(self, name: str, argument: object) -> Any:
        if isinstance(argument, pl.Expr) and isinstance(self.original, pl.DataFrame):
            if (selected := self.original.select(argument)).width != 1:
                raise ValueError(
                    f"{name} is an expression for {selected.width} columns; pass one for each, in "
                    "a dict for x= or in a list for by="
                )
            return selected.to_series()
        if isinstance(argument, pl.DataFrame):
            frame = self.align_frame(name, argument)
            self.check_paired(name, frame.columns)
            return frame if frame.columns == self.columns else frame[self.columns]
        if not isinstance(argument, pl.Series):
            self.reject_foreign_labels(name, argument)
        return argument

    def align_frame(self, name: str, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the series of `frame`, at y's dates if both have dates, or else by position."""
        key_names = [column.name for column in self._key_columns.values() if column.name in frame]
        date_names, y_key = _find_date_columns(frame), self.find_row_dates()
        if y_key and y_key.label and y_key.label in frame:
            date_names = [y_key.label, *date_names]
        series = _drop_columns(frame, [*dict.fromkeys(date_names + key_names)])
        if not date_names:
            return series
        source_key = Key(f"{name}'s dates", frame[date_names[0]])
        if not y_key:
            self.record_positional_dates(source_key)
            return series
        if _is_zoned(source_key) != _is_zoned(y_key) and len(frame):
            raise ValueError(
                f"of {name} and y, only one has dates with a time zone; give the other one too, "
                "with dt.replace_time_zone()"
            )
        source, target = source_key.to_timestamps(), y_key.to_timestamps()
        if _are_comparable(source, target) and np.array_equal(source, target):
            self._check_equal_keys(name, frame)
            return series
        return series.select(pl.all().gather(_locate_dates(name, source, target)))

    def _check_equal_keys(self, name: str, frame: pl.DataFrame) -> None:
        for column in (key.column for key in self.by if isinstance(key.column, pl.Series)):
            if column.name in frame and not frame[column.name].equals(column):
                raise frames.make_key_mismatch_error(name, column.name)

    def get_labels(self) -> list[AxisLabels]:
        dates = self.find_row_dates() if self._key_columns else None
        rows = [(dates.label, dates.column) if dates else ("row", range(len(self.y)))]
        return [rows, [("series", self.columns)]] if self._column_names else [rows]

    def wrap_result(self, array: Array) -> Container:
        array = np.ma.getdata(array)
        if isinstance(self.y, pl.Series):
            return _create_series(self.y.name, array)
        return self._split_into_frame(_create_series("", array.T))

    def wrap_stacked_result(self, array: Array, axis_name: str) -> Container:
        array, width = np.ma.getdata(array), array.shape[-1]
        if isinstance(self.y, pl.Series):
            return _create_series(self.y.name, array).reshape((len(array), width))
        concatenated = _create_series("", array.swapaxes(0, 1))
        return self._split_into_frame(concatenated.reshape((array.size // width, width)))

    def _split_into_frame(self, concatenated: pl.Series) -> pl.DataFrame:
        """Return the frame whose series lie end to end in `concatenated`, with y's key columns."""
        height = len(self.original)
        concatenated = concatenated.alias("values")  # polars renames a nameless column twice.
        columns = [concatenated.slice(i * height, height) for i in range(len(self.columns))]
        for index, column in self._key_columns.items():
            columns.insert(index, column)
        return pl.DataFrame(columns, self._column_names)

    def build_result(self, array: Array, labels: list[AxisLabels], name: str) -> Any:
        """Return a frame with the first axis down its rows. The other axes name its columns."""
        if not labels:
            return array
        name_parts = [
            ["_".join(map(str, label)) for label in zip(*(c for _, c in levels), strict=True)]
            for levels in labels[1:]
        ]
        names = ["_".join(parts) or name for parts in product(*name_parts)]
        columns = []
        for index, (level_name, column) in enumerate(labels[0]):
            if not isinstance(column, pl.Series):
                column = registry.get_table_adapter(column).to_numpy(column)
            is_usable = level_name and level_name not in names
            columns.append(pl.Series(level_name if is_usable else f"key_{index}", column))
        values = np.ma.getdata(array).reshape(len(columns[0]), len(names))
        columns += [_create_series(label, values[:, index]) for index, label in enumerate(names)]
        return pl.DataFrame(columns)


def _are_comparable(source: Array, target: Array) -> bool:
    return bool((source.dtype.kind == "M") == (target.dtype.kind == "M"))


def _locate_dates(name: str, source: Array, target: Array) -> pl.Series:
    """Return the index in `source`, the dates of the argument `name`, of each `target`, or null."""
    order = np.argsort(source, kind="stable")
    ordered = source[order]
    if (repeated := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise labels.make_repeated_label_error(name, str(repeated[0]))
    if not len(target) or not len(source):
        return pl.Series(dtype=pl.Int64).clear(len(target))
    if _are_comparable(source, target):
        indices = np.searchsorted(ordered, target).clip(max=len(ordered) - 1)
        if (is_found := ordered[indices] == target).any():
            if not is_found.all():
                is_matched = np.bincount(indices[is_found], minlength=len(ordered)) > 0
                y_dates = np.concat([ordered[is_matched], target[~is_found]])
                check_near_matches(name, source, y_dates)
            return pl.Series(order[indices]).set(pl.Series(~is_found), None)
    raise labels.make_no_common_label_error(name, str(source[0]), str(target[0]))


def _create_series(name: str, array: Array) -> pl.Series:
    if array.dtype == object:
        return pl.Series(name, array.tolist(), pl.String)
    return pl.Series(name, array.reshape(-1), nan_to_null=True)


def _find_key_columns(frame: pl.DataFrame, key: object) -> list[str]:
    """Return the names of the columns of `frame` that `key` refers to.

    A Series that is derived from a numeric column has its name, but does not refer to it.
    """
    if isinstance(key, pl.Expr) and not key.meta.is_column():
        is_struct = frame.clear().select(key).dtypes == [pl.Struct]
        key = frame.select(key).to_series() if is_struct else None
    if isinstance(key, pl.Expr):
        return [key.meta.output_name()]
    if not isinstance(key, pl.Series):
        return [key] if isinstance(key, str) else []
    if key.dtype == pl.Struct and frame.schema.get(key.name) != pl.Struct:
        return [name for field in key.struct.unnest() for name in _find_key_columns(frame, field)]
    if key.name not in frame:
        return []
    column = frame[key.name]
    is_numeric = polars_columns.is_numeric_dtype(column.dtype)
    return [key.name] if not is_numeric or column.equals(key, check_dtypes=True) else []


def _are_dates(names: Sequence[str]) -> bool:
    """Return whether all `names` are dates, as after a pivot on a column of dates."""
    if not names or not names[0][:4].isdigit():
        return False
    try:
        return bool(to_timestamps("names", np.array(names)).dtype.kind == "M")
    except ValueError:
        return False


def _is_time_along_columns(frame: pl.DataFrame) -> bool:
    """Return whether only the column names of `frame` are dates. Raise if the axis is unclear."""
    names = frame.columns
    has_date_names = _are_dates(names[len(names) // 2 :])
    if not (has_date_names or labels.has_years(names)) or _find_date_columns(frame):
        return False
    if _are_dates(names):
        return True
    if has_date_names and len(names) > 2:
        raise frames.make_mixed_columns_error(names[0])
    if labels.is_time_axis_unclear(range(len(frame)), names):
        raise labels.make_unclear_axis_error(0, 1, names[0])
    return False


def _drop_columns(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Return `frame.drop(names)`, without the query that takes longer than a wide frame's fit."""
    frame = frame.clone()
    for name in names:
        frame.drop_in_place(name)
    return frame


def _is_date_column(name: str, dtype: pl.DataType) -> bool:
    dtype_class = type(dtype)
    if dtype_class is pl.Float64:  # The usual case, among thousands of columns.
        return False
    if dtype_class in (pl.Date, pl.Datetime):
        return True
    return (dtype.is_integer() or dtype_class is pl.String) and labels.is_date_name(name)


def _find_date_columns(frame: pl.DataFrame) -> list[str]:
    pairs = zip(frame.columns, frame.dtypes, strict=True)
    return [name for name, dtype in pairs if _is_date_column(name, dtype)]


def _is_zoned(key: Key) -> bool:
    return getattr(key.column.dtype, "time_zone", None) is not None


create_table = PolarsTable
to_numpy = polars_columns.to_numpy
labels_to_numpy = polars_columns.labels_to_numpy
encode_labels = polars_columns.encode_labels
take_rows = polars_columns.take_rows
find_key_name = flat_table.find_equal_column


def create_step_table(name: str, step: Container) -> Table | None:
    """Return a DataFrame of one row as a table, or None for a Series."""
    if isinstance(step, pl.Series):
        return None
    frames.check_single_row(name, len(step))
    return PolarsTable(step, 0, None, None)


def get_name(container: Container) -> str | None:
    """Return the name of a Series."""
    return container.name if isinstance(container, pl.Series) else None


def get_timezone(column: pl.Series) -> tzinfo | None:
    """Return the time zone of the first date in `column`."""
    if getattr(column.dtype, "time_zone", "") is None:
        return None
    return getattr(next(iter(column[:1]), None), "tzinfo", None)


def extract_factors(x: Container, table: Table) -> dict[str, pl.Series] | None:
    """Return the columns of a DataFrame that has none of y's."""
    if isinstance(x, pl.Series):
        return None
    if isinstance(table, PolarsTable):
        if not set(table.columns).isdisjoint(x.columns):
            return None
        x = table.align_frame("x", x)
    else:
        date_names = _find_date_columns(x)
        if date_names and not table.has_labels:
            table.record_positional_dates(Key("x's dates", x[date_names[0]]))
        x = _drop_columns(x, date_names)
    labels.check_factor_names(x.columns)
    return {column.name: column for column in x}


def combine_results(results: dict[str, Any], result_keys: ResultKeys) -> object:
    """Return one frame, which is lazy if `results` are.

    The series of a frame are unpivoted, one after another, under a column named "series".
    """
    first = next(iter(results.values()))
    if isinstance(first, pl.Series):
        return pl.DataFrame(results)
    sample = first.clear().collect() if isinstance(first, pl.LazyFrame) else first
    if sample.columns[-1] == result_keys.statistic_name:  # Each row has one value already.
        key_names = sample.columns[:-1]
        flat_table.check_key_names(key_names, results)
        values = (frame.to_series(-1).alias(name) for name, frame in results.items())
        return first.select(*key_names, *values)

    named = flat_table.find_key_names(sample, sample.columns, result_keys)
    key_names = [item.name for item in sample if not item.dtype.is_float() or item.name in named]
    flat_table.check_key_names(key_names, results)
    label_name = "series"
    while label_name in key_names:
        label_name += "_"
    first_table, *other_tables = (
        frame.unpivot(index=key_names, variable_name=label_name, value_name=name)
        for name, frame in results.items()
    )
    value_tables = (table.select(pl.last()) for table in other_tables)
    return pl.concat([first_table, *value_tables], how="horizontal")
