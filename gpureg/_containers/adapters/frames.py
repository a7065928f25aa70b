"""What the adapters of pandas and polars share: series columns, and pairing them by name."""

from collections.abc import Callable, Sequence
from math import nan
from typing import Any

import numpy as np

from gpureg._containers import labels, registry
from gpureg._containers.base import Table
from gpureg._containers.keys import Key
from gpureg._containers.labels import AxisLabels
from gpureg._lib.sequences import MAX_EXACT_INTEGER
from gpureg._lib.typing import Array

RUN_SAMPLE_SIZE = 2**12  # The rows that show whether a column consists of long runs.


class FrameTable(Table):
    """A data frame, whose series `columns` names, or a single column, for which it is empty."""

    columns: Sequence[Any] = ()
    _cross_section_dates: Key | None = None  # The column of dates, if `axis` is 1.

    def set_date_column(self, column: object, label: object) -> None:
        """Record `column`, which is called `label`, as y's column of dates."""
        key = Key("y's dates", column, label)
        self.date_column, self._cross_section_dates = (None, key) if self.axis else (key, None)

    def find_row_dates(self) -> Key | None:
        """Return each row's date, on which another table's rows are aligned."""
        return self._cross_section_dates if self.axis else self.find_dates()

    def check_paired(self, name: str, source_columns: Sequence[object]) -> None:
        """Raise unless the table `name` has a column for each of y's, so is one regressor."""
        if not labels.is_paired(name, source_columns, self.columns):
            remedy = "a list of its columns" if name == "absorb" else "one column"
            raise ValueError(
                f"{name} is a table with none of y's columns; pass {remedy}, or a table with a "
                "column for each of y's"
            )

    def read_points(self, name: str, regressor: Any) -> tuple[Array, AxisLabels]:
        axis = self.axis * (len(regressor.shape) - 1)
        points = registry.get_table_adapter(regressor).create_table(regressor, axis, None, False)
        if points.values.ndim == 1:
            return points.values, points.get_labels()[0]
        if not isinstance(points, FrameTable):
            raise TypeError(f"{name} has several series, so it must be a DataFrame, as y is")
        self.check_paired(name, points.columns)
        indices = {column: index for index, column in enumerate(points.columns)}
        values = points.values[:, [indices[column] for column in self.columns]]
        return values, points.get_labels()[self.axis]


def can_infer_axis(axis: object, by: object, time: object) -> bool:
    """Return whether these arguments leave it to a frame's labels which axis is time."""
    return axis is None and by is None and (time is None or time is False)


def check_single_row(name: str, row_count: int) -> None:
    """Raise unless the frame `name`, which is passed as one time step, has one row."""
    if row_count != 1:
        raise ValueError(f"{name} has {row_count} rows; pass one, or a history to extend")


def stack_as_longdouble(columns: list[Array]) -> Array:
    """Return `columns` of several dtypes as one array, with all digits of 64-bit integers."""
    return np.array([np.ma.filled(column.astype(np.longdouble), nan) for column in columns]).T


def has_rounded_integers(values: Array, integer_columns: list[int]) -> bool:
    """Return whether the `integer_columns` of `values` may have lost digits as floats."""
    return any((abs(values[:, index]) >= MAX_EXACT_INTEGER).any() for index in integer_columns)


def encode_text(
    text: Any, encode: Callable[[Any], Array], take_rows: Callable[[Any, Array], object]
) -> Array:
    """Return `encode(text)`. If the column consists of long runs, each run is hashed only once."""

    def find_run_starts(stop: int) -> Array:
        return np.flatnonzero(np.asarray(text[1:stop] != text[: stop - 1], bool)) + 1

    if len(text) < RUN_SAMPLE_SIZE or len(find_run_starts(RUN_SAMPLE_SIZE)) > RUN_SAMPLE_SIZE // 8:
        return encode(text)
    starts = np.r_[0, find_run_starts(len(text))]
    codes = encode(take_rows(text, starts)).astype(np.int32)
    return np.repeat(codes, np.diff(starts, append=len(text)))


def make_mixed_columns_error(other_column: object) -> ValueError:
    """Return the error for a frame with dates as column labels, and `other_column` beside them."""
    return ValueError(
        f"y's columns are dates, except for some such as {other_column!r}; keep only the columns "
        "of dates to fit along them, or pass axis=0 to fit down the rows"
    )


def make_non_numeric_error(column: object, dtype: object) -> TypeError:
    """Return the error for a `column` of y that is neither a series nor a key."""
    return TypeError(
        f"y's column {column!r} has dtype {dtype}; select the columns of numbers, or name it in "
        "by= if it holds the tickers or in time= if it holds the dates"
    )


def make_key_mismatch_error(name: str, column: object) -> ValueError:
    """Return the error for a long table `name` whose key `column` differs from y's."""
    return ValueError(f"{name}'s column {column!r} is not y's; join it to y first")
