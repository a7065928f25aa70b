"""Resolve the rows that share a ticker and a date."""

from collections.abc import Callable, Iterable
from shlex import quote
from typing import NamedTuple

import numpy as np

from gpureg._lib.typing import Array
from gpureg.cli.readers.columns import find_words, is_unnamed
from gpureg.cli.readers.dates import has_time_of_day
from gpureg.cli.readers.numbers import is_number
from gpureg.cli.readers.rows import Rows
from gpureg.cli.readers.sources import Source
from gpureg.cli.terminal import format_date

SOURCE_COLUMN = "\0source"  # A key of `Rows.extras` that no command-line argument can be.


class RowOrigin(NamedTuple):
    """The `source` of a row, and its `cells` in the columns that were not read, by name."""

    source: Source
    has_ticker: bool
    price: float
    cells: dict[str, str]


def order_oldest_first(rows: Rows) -> Rows:
    """Reverse the `rows` of a file that lists the newest first, so ticks of one time are too."""
    is_later, is_earlier = rows.dates[1:] > rows.dates[:-1], rows.dates[1:] < rows.dates[:-1]
    is_descending = np.count_nonzero(is_earlier) > np.count_nonzero(is_later)
    return rows.select_rows(slice(None, None, -1)) if is_descending else rows


def are_repeats_ticks(rows: Rows, source_indices: Array | None) -> bool:
    """Return whether the sorted `rows` have times of day, and repeat one only within a file.

    Otherwise, a repeat is a daily price or an overlap of two files, and should not count twice.
    """
    if source_indices is not None and np.diff(source_indices)[rows.find_repeats()].any():
        return False
    return bool(has_time_of_day(rows.dates).any())


def drop_repeats(
    rows: Rows, keep: str | None, find_origins: Callable[[str, np.datetime64], Iterable[RowOrigin]]
) -> Rows:
    """Return the sorted `rows` with one row for each ticker and date, unless `keep` is "all".

    `keep` may also be "first" or "last". Without it, repeated rows that differ are an error, for
    whose message `find_origins(ticker, date)` is called.
    """
    if keep == "all" or not (is_repeat := rows.find_repeats()).any():
        return rows
    differs = np.zeros_like(is_repeat)
    for values in rows.prices, *rows.extras.values():
        differs |= ~np.isclose(values[1:], values[:-1], rtol=0, atol=0, equal_nan=True)
    if not keep and (is_conflict := is_repeat & differs).any():
        index = is_conflict.argmax()
        ticker, date = rows.tickers[rows.stock_indices[index]], rows.dates[index]
        first, *others = find_origins(ticker, date)
        second = max(others, key=lambda other: other.price != first.price, default=first)
        paths = " and ".join(dict.fromkeys(str(origin.source.path) for origin in (first, second)))
        is_systematic = int(is_conflict.sum()) > max(2, len(is_conflict) // 5)
        advice = _choose_advice(first, second, is_systematic)
        if has_time_of_day(rows.dates).any():
            advice += "; if each row is a separate tick, pass --repeats all"
        raise ValueError(
            f"{paths}: {ticker!r} has more than one price on {format_date(date)}; {advice}"
        )
    return rows.select_rows(~np.pad(is_repeat, (0, 1) if keep == "last" else (1, 0)))


def _choose_advice(first: RowOrigin, second: RowOrigin, is_systematic: bool) -> str:
    """Return the remedy. It is `--repeats` only if nothing shows that the series differ."""
    names = [name for name, text in first.cells.items() if text != second.cells.get(name, text)]
    if names := [name for name in names if not (find_words(name, "field") or is_unnamed(name))]:
        name = min(names, key=lambda name: bool(is_number(first.cells[name])))
        filters = (f"--where {quote(f'{name}={row.cells[name]}')}" for row in (first, second))
        return (
            f"the rows differ in {name!r}; if that column names a series, select one with "
            f"{' or '.join(filters)}{', or pass it to --ticker' * (not first.has_ticker)}"
        )
    if not first.has_ticker and first.source != second.source:
        return "each file's name is its ticker, so rename or omit one of the files"
    if is_systematic:
        return "many dates do, so add the ticker or time that is missing, or omit one download"
    return "if one row corrects the other, keep it with --repeats first or --repeats last"
