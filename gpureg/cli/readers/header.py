"""Find the header of a text file: the row that names its date column."""

import csv
from typing import NamedTuple

from gpureg.cli.readers.columns import find_date_column, order_levels
from gpureg.cli.readers.date_formats import list_formats
from gpureg.cli.readers.options import ReadOptions


class Header(NamedTuple):
    """The column `names`, and the first data `rows`, which follow `skip_count` other rows."""

    delimiter: str
    skip_count: int
    rows: list[list[str]]
    names: list[str]
    tickers: list[str]  # The second level of the header, or empty.


def find_header(lines: list[str], options: ReadOptions) -> Header | None:
    """Return the header among the first `lines` of a file, or None if there is none."""
    for delimiter in ";\t|,":  # Commas are last, since they may be decimal separators.
        records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [[cell.strip() for cell in record] for record in records]
        if options.columns:
            if 2 * sum(len(row) >= len(options.columns) for row in rows) >= sum(map(any, rows)) > 0:
                return Header(delimiter, 0, rows, list(options.columns), [])
        elif sorted(row[0] for row in rows[:2] if row[1:]) == ["Price", "Ticker"]:  # yfinance
            fields, tickers = order_levels(rows[0], rows[1])
            return Header(delimiter, 2, rows[2:], [options.date or "Date", *fields[1:]], tickers)
        elif (index := _find_header_row(rows, options)) is not None:
            names, tickers = rows[index], []
            if not any(names[1:]) and index >= 2:  # pandas puts two levels above the index's name.
                fields, tickers = order_levels(rows[index - 2], rows[index - 1])
                names = [names[0], *fields[1:]]
            return Header(delimiter, index + 1, rows[index + 1 :], names, tickers)
    return None


def _find_header_row(rows: list[list[str]], options: ReadOptions) -> int | None:
    """Return the index of the last row that names a date column, above that column's first date."""
    header_index, date_index = None, 0
    for index, row in enumerate(rows):
        date_cell = "".join(row[date_index : date_index + 1])
        if header_index is not None and list_formats(date_cell, options.date_format):
            return header_index
        candidate = find_date_column(row, options) if len(row) > 1 and any(row) else None
        # A row of units has an empty first cell, as has a header with an unnamed index.
        is_wider = header_index is None or sum(map(bool, row)) > sum(map(bool, rows[header_index]))
        if candidate is not None and (row[candidate] or is_wider):
            header_index, date_index = index, candidate
    return header_index if header_index is not None and rows[header_index][date_index] else None
