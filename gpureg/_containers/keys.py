"""Key columns, which give each row's series (`by`) and date (`time`), in any library."""

import sys
from collections.abc import Callable, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np

from gpureg._containers import dates, registry
from gpureg._lib import unwrapping
from gpureg._lib.typing import Array

type RowSelection = Sequence[int] | Array | None  # None selects all rows.


class Key(NamedTuple):
    """A key column. Errors call it `name`; `label` is its own name in y, if it has one.

    If the column was text that several date formats read differently, `ambiguous_text` is one such
    text. `column` then holds dates only if all those formats order the rows alike, and nothing but
    that order may be used.
    """

    name: str
    column: Any
    label: Any = None
    ambiguous_text: str | None = None

    def check_unambiguous(self) -> None:
        """Raise if the values of these dates are unknown."""
        if self.ambiguous_text:
            raise ValueError(
                f"{self.name} are text such as {self.ambiguous_text!r}, in which the order of day, "
                "month and year is ambiguous; parse them with pandas.to_datetime(format=...)"
            )

    def take_rows(self, rows: Sequence[int] | Array) -> Any:
        """Return the labels at the indices `rows`, in the column's own library."""
        adapter = registry.get_table_adapter(self.column)
        return adapter.take_rows(self.column, np.asarray(rows, np.intp))

    def to_numpy(self, rows: RowSelection = None) -> Array:
        """Return the labels of `rows` in NumPy."""
        column = self.column if rows is None else self.take_rows(rows)
        return registry.get_table_adapter(column).labels_to_numpy(column)

    def to_timestamps(self, rows: RowSelection = None) -> Array:
        """Return the dates of `rows` as datetime64, timedelta64 or numbers."""
        self.check_unambiguous()
        return self.to_sort_keys(rows)

    def to_sort_keys(self, rows: RowSelection = None) -> Array:
        """Return values that sort as the dates of `rows` do, even if only their order is known."""
        if self.ambiguous_text and self.column.dtype.kind != "M":
            self.check_unambiguous()
        return dates.to_timestamps(self.name, self.to_numpy(rows))

    def encode_labels(self) -> Array:
        """Return integers that are equal where the labels are. Raise if a label is missing."""
        codes, is_missing = registry.get_table_adapter(self.column).encode_labels(self.column)
        if np.any(is_missing):
            raise ValueError(
                f"row {np.argmax(is_missing)} has no value in {self.name}; drop such rows, or fill "
                "them in"
            )
        return codes

    def get_timezone(self) -> tzinfo | None:
        """Return the time zone of the dates, or for objects that of the first, if there is one."""
        if isinstance(self.column.dtype, np.dtypes.ObjectDType) and len(self.column):
            return getattr(np.asarray(self.column).flat[0], "tzinfo", None)
        return registry.get_table_adapter(self.column).get_timezone(self.column)

    def format_label(self, row: int) -> str:
        """Return the label of `row` for an error message."""
        (label,) = self.to_numpy([row])
        return repr(str(label)) if isinstance(label, str) else dates.format_timestamp(label)


def is_column(argument: object) -> bool:
    """Return whether `argument` holds values or is an expression, as opposed to a column name."""
    if isinstance(argument, str | bytes):
        return False
    return hasattr(argument, "__len__") or bool(registry.COMPOSITE_ADAPTERS.find(argument))


def list_keys(by: object, is_name: Callable[[Any], bool]) -> list[Any]:
    """Return the keys in `by`, which is None, one key, or a list of columns and column names.

    A list with a repeated name is one column of labels.
    """
    if by is None:
        return []
    if isinstance(by, list | tuple) and by and all(is_name(key) or is_column(key) for key in by):
        names = [key for key in by if not is_column(key)]
        if len(set(names)) == len(names):
            return list(by)
    return [by]


def map_keys(function: Callable[[Any], Any], by: object, is_name: Callable[[Any], bool]) -> Any:
    """Return `by`, which may be None, with `function` applied to each of its keys."""
    if not (group_keys := list_keys(by, is_name)):
        return by
    return function(by) if group_keys[0] is by else list(map(function, group_keys))


def to_column(labels: object) -> Any:
    """Return `labels` as a PeriodIndex, as a column of a table library, or as a NumPy array."""
    column: Any = labels
    if unwrapping.is_extension_array(column):
        column = sys.modules["pandas"].Index(column)
    if not registry.TABLE_ADAPTERS.find(column):
        column = registry.get_table_adapter(column).to_numpy(column)
    if not _has_periods(column) or (hasattr(column, "array") and hasattr(column.dtype, "freq")):
        return column
    return sys.modules["pandas"].PeriodIndex(np.asarray(column))


def _has_periods(column: Any) -> bool:
    """Return whether `column` holds pandas' periods: in their own dtype, objects or categories."""
    if "pandas" not in sys.modules or len(column.shape) != 1 or not len(column):
        return False
    if isinstance(column.dtype, np.dtypes.ObjectDType):
        return isinstance(np.asarray(column)[0], sys.modules["pandas"].Period)
    categories = getattr(column.dtype, "categories", None)
    return hasattr(getattr(categories, "dtype", column.dtype), "freq")


def parse_calendar(calendar: object) -> Array:
    """Return the distinct timestamps in the argument `calendar`, in increasing order."""
    if registry.COMPOSITE_ADAPTERS.find(calendar):
        raise TypeError(f"calendar has type {type(calendar).__name__}; pass the dates' values")
    column = to_column(calendar)
    if len(column.shape) != 1 or not len(column):
        raise ValueError(
            f"calendar is a {type(calendar).__name__} of shape {tuple(column.shape)}; pass a "
            "non-empty list, array, index or Series of dates"
        )
    key = Key("calendar", column)
    key.encode_labels()  # Raises for a missing date.
    return np.unique(key.to_timestamps())


def create_key(name: str, labels: object, row_count: int, label: object = None) -> Key:
    """Return the argument `name` as a key, after checking that it has `row_count` labels."""
    column = to_column(labels)
    if tuple(column.shape) != (row_count,):
        raise ValueError(
            f"{name} has shape {tuple(column.shape)}, but y has {row_count} values along its axis "
            "of time; pass one for each"
        )
    return Key(name, column, label)


def _are_increasing_datetimes(values: Array) -> bool:
    """Return whether `values` are several datetimes that increase. NaT fails any comparison."""
    is_datetimes = type(values) is np.ndarray and values.dtype.kind == "M" and len(values) > 1
    return is_datetimes and bool((values[1:] > values[:-1]).all())


def check_order(time: Key, sort_hint: str, allows_repeats: bool = False) -> bool:
    """Return whether the dates in `time` increase strictly, or raise an error with `sort_hint`.

    With `allows_repeats`, dates among which some repeat may be in any order.
    """
    if _are_increasing_datetimes(time.to_numpy()):
        return True
    time.encode_labels()  # Raises for a missing date.
    sort_keys = time.to_sort_keys()
    if not (unordered_rows := np.flatnonzero(sort_keys[1:] <= sort_keys[:-1]) + 1).size:
        return True
    row, has_repeats = int(unordered_rows[0]), len(np.unique(sort_keys)) < len(sort_keys)
    if has_repeats and allows_repeats:
        return False
    advice = f"; {sort_hint}"
    if has_repeats:
        advice = (
            ", and some repeat; for a long table, name each row's series with by=; for ticks that "
            "are in order, pass time=False; or else drop the repeats"
        )
    raise ValueError(
        f"{time.name} must increase, but row {row} has {time.format_label(row)} after "
        f"{time.format_label(row - 1)}{advice}"
    )
