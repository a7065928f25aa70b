"""Parse a table's date and time columns. A date that two formats read differently is an error."""

import re

import numpy as np

from gpureg._lib.typing import Array
from gpureg.cli import sql
from gpureg.cli.readers import date_formats
from gpureg.cli.readers.columns import Columns, is_unnamed
from gpureg.cli.readers.date_formats import EPOCH_FORMATS, ISO_FORMAT, list_formats
from gpureg.cli.readers.table import Table

UTC_NOTE, NAIVE_NOTE = "times in UTC", "times without a zone"


def has_date_type(dtype: str) -> bool:
    """Return whether the DuckDB type `dtype` is a date or a timestamp."""
    return dtype.startswith(("DATE", "TIMES"))


def has_time_of_day(dates: Array) -> Array:
    """Return the mask of the `dates`, in microseconds, that are not at midnight."""
    return np.not_equal(dates.view(np.int64) % (86_400 * 10**6), 0)


def to_datetimes(microseconds: Array) -> Array:
    """Return datetimes, with NaT for a masked value and for a year outside 1600 to 2300."""
    dates: Array = np.ma.filled(microseconds, np.iinfo(np.int64).min).view("M8[us]")
    is_outside = (dates < np.datetime64("1600")) | (dates > np.datetime64("2300"))
    dates[is_outside] = np.datetime64("NaT", "us")
    return dates


class DateParser:
    """Parses the dates of `table`, and appends how it did so to `notes`.

    `sql_by_format` has SQL for the local time in each candidate format, so that the caller can
    fetch it in the same scan as the prices.
    """

    def __init__(
        self, table: Table, columns: Columns, date_format: str | None, notes: list[str]
    ) -> None:
        self.table, self.columns, self.notes = table, columns, notes
        is_typed = has_date_type(table.types[columns.date])
        self.sql_by_format, self._offset_sql = (
            self._build_typed_sql() if is_typed else self._build_text_sql(date_format)
        )

    def _build_typed_sql(self) -> tuple[dict[str, str], str | None]:
        index = self.columns.date
        utc, offset = f"epoch_us(c{index}::TIMESTAMP)", None
        zone = self.table.timezones.get(index)
        if zone and (zone == "UTC" or zone[0] in "+-"):
            offset = date_formats.build_offset_sql(sql.quote_literal(zone.replace("UTC", "+00")))
        elif zone:
            offset = f"epoch_us(timezone({sql.quote_literal(zone)}, c{index}::TIMESTAMPTZ)) - {utc}"
        return {ISO_FORMAT: f"{utc} + {offset or 0}"}, offset

    def _build_text_sql(self, date_format: str | None) -> tuple[dict[str, str], str | None]:
        index = self.columns.date
        texts = (row[index] for row in self.table.head)
        example = next((text for text in texts if list_formats(text, date_format)), "")
        formats = list_formats(example, date_format) or [date_format or ISO_FORMAT]
        local, offset = date_formats.split_timezone(f"trim(c{index}::VARCHAR)", example)
        name, is_text = self.table.names[index], self.table.types[index] == "VARCHAR"
        if formats[0].startswith("Unix") or (not offset and "%z" in formats[0].removesuffix("%z")):
            offset = "0"
        elif formats[0] in (*EPOCH_FORMATS, "%Y") and name.lower() != "year":
            # A short integer may also be a row number or, in Parquet, a pandas period's ordinal.
            formats = formats if is_text and not is_unnamed(name) else [ISO_FORMAT]
        return {key: date_formats.build_date_sql(local, key) for key in formats}, offset

    def choose_dates(self, dates_by_format: dict[str, Array], is_used: Array) -> Array:
        """Return the dates on which all formats that parse every used row agree."""
        failures = {
            key: np.flatnonzero(np.isnat(dates) & is_used) for key, dates in dates_by_format.items()
        }
        if not (formats := [key for key, rows in failures.items() if not len(rows)]):
            raise self.make_error(min(failures.values(), key=len)[0])
        dates = dates_by_format[formats[0]]
        if any((dates_by_format[other] != dates)[is_used].any() for other in formats[1:]):
            example = self.table.fetch_row(int(is_used.argmax()))[self.columns.date]
            order = "the day, month or year" if "%y" in "".join(formats) else "the day or the month"
            raise ValueError(
                f"dates such as {example!r} could have {order} first; "
                f"pass --date-format {' or '.join(map(repr, formats))}"
            )
        self.notes += [f"dates as {formats[0]}"] * (not formats[0].startswith("%Y"))
        return dates

    def needs_time_column(self) -> bool:
        """Return whether the time column has several values for one stock and date."""
        columns = self.columns
        keys = f"c{columns.date}" + f", c{columns.ticker}" * (columns.ticker is not None)
        test = f"count(DISTINCT ({keys}, c{columns.time})) > count(DISTINCT ({keys}))"
        return bool(self.table.fetch_arrays(test)[0][0])

    def add_time_column(self, dates: Array, index: int, is_used: Array) -> Array:
        """Return `dates` plus the time of day in column `index`."""
        cell = rf"regexp_replace(trim(c{index}::VARCHAR), '^(\d\d?)(\d\d)(\d\d)$', '\1:\2:\3')"
        time = f"try_strptime({cell}, {sql.quote_list(date_formats.TIME_FORMATS)})::TIME"
        (times,) = self.table.fetch_arrays(f"coalesce(epoch_us({time}), -1)")
        if (is_invalid := (times < 0) & is_used).any():
            cell = self.table.describe_cell(int(is_invalid.argmax()), index, self.columns)
            raise ValueError(f"{cell} is not a time of day; write it as 09:30:00 or 093000")
        self.notes.append(f"time={self.table.names[index]}")
        timestamps: Array = dates.astype("M8[D]") + times.view("m8[us]")
        return timestamps

    def convert_to_utc(self, dates: Array, is_used: Array) -> Array:
        """Return `dates` in UTC if they have a zone. Midnights are calendar dates, in any zone."""
        if not has_time_of_day(dates).any(where=is_used):
            return dates
        if self._offset_sql is None:
            self.notes.append(NAIVE_NOTE)
            return dates
        (offsets,) = self.table.fetch_arrays(f"coalesce({self._offset_sql}, 0)::BIGINT")
        self.notes += [UTC_NOTE] * bool(np.any(offsets, where=is_used))
        utc_dates: Array = dates - offsets.view("m8[us]")
        return utc_dates

    def make_error(self, row: int, is_table_end: bool = False) -> ValueError:
        """Return the error for a `row` without a valid date. `is_table_end` if no data follows."""
        text = self.table.fetch_row(row)[self.columns.date][:60]
        is_header = text == self.table.names[self.columns.date]
        advice = "correct it, name the date column with --date, or give its --date-format"
        if re.search(r":\d\d.* (?![AP]M$)[A-Za-z/_]+$", text):
            advice = "write each zone as an offset, such as -05:00"
        elif is_header or (is_table_end and not re.search(r"\d", text)):
            advice = "if it is a total or starts another table, stop there with --first-table"
        return ValueError(f"{text!r} is not a date, in {self.table.describe_row(row)}; {advice}")
