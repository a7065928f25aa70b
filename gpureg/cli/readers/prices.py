"""Read any number of files as one long table, sorted by ticker and then by date."""

import csv
import os
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import duckdb
import numpy as np

from gpureg._lib.typing import Array
from gpureg.cli import sql
from gpureg.cli.readers.dates import NAIVE_NOTE, UTC_NOTE
from gpureg.cli.readers.options import ReadOptions
from gpureg.cli.readers.reader import TableReader
from gpureg.cli.readers.repeats import (
    SOURCE_COLUMN,
    RowOrigin,
    are_repeats_ticks,
    drop_repeats,
    order_oldest_first,
)
from gpureg.cli.readers.rows import Rows, concatenate_rows, sort_rows
from gpureg.cli.readers.sources import Source, group_partitions
from gpureg.cli.readers.table import NoPricesError, open_table
from gpureg.cli.terminal import format_count, format_truncated, show_progress

_MAX_READER_THREADS = 8
_MAX_ORIGIN_COUNT = 20  # Each origin of a repeated row costs a query.
_TIMEZONE_NOTES = frozenset({UTC_NOTE, NAIVE_NOTE})

type _RowReader = Callable[[TableReader], Rows]


class Prices(NamedTuple):
    """The `rows` of some files, a `description` of how they were read, and what was skipped."""

    rows: Rows
    description: str
    timezone_notes: frozenset[str]
    omissions: list[str]

    @property
    def values(self) -> Array:
        """The prices as an array of shape (stocks, dates), with NaN for missing values."""
        dates, date_indices = np.unique(self.rows.dates, return_inverse=True)
        values = np.full((len(self.rows.tickers), len(dates)), np.nan)
        values[self.rows.stock_indices, date_indices] = self.rows.prices
        return values


def read_prices(
    files: Path | Sequence[Path],
    options: ReadOptions | None = None,
    extra_names: Sequence[str] = (),
    *,
    label_names: Sequence[str] = (),
    accepts_ticks: bool = False,
) -> Prices:
    """Read the prices in `files`, and the columns `extra_names` and `label_names` where they exist.

    The first hold numbers, and the second categories. Each ticker in the result has a price. None
    has two on one date, unless `options.repeats` is "all", or if `accepts_ticks` they are ticks.
    """
    read_rows = partial(TableReader.read_rows, extra_names=extra_names, label_names=label_names)
    sources = group_partitions([files] if isinstance(files, Path) else files)
    options = options or ReadOptions()
    if not (parts := _read_sources(sources, options, read_rows)):
        paths = format_truncated([str(source.path) for source in sources], str)
        raise ValueError(f"{paths}: there are no prices" + " for --where" * bool(options.where))
    description = "; ".join(
        f"{format_count(count, 'file')}: " * (len(sources) > 1) + text
        for text, count in Counter(part.description for part in parts.values()).items()
    )
    omissions = [omission for part in parts.values() for omission in part.omissions]
    if empty := [str(source.path) for index, source in enumerate(sources) if index not in parts]:
        omissions.append(f"no prices in {', '.join(empty)}")
    tickers_by_source = {index: set(part.rows.tickers) for index, part in parts.items()}
    timezone_notes = merge_timezone_notes(parts.values())
    detects_ticks = accepts_ticks and not options.repeats
    for index, part in parts.items():
        if detects_ticks and len(parts) > 1:
            part.rows.extras[SOURCE_COLUMN] = np.broadcast_to(np.int32(index), len(part.rows.dates))
        if detects_ticks or options.repeats == "all":
            parts[index] = part._replace(rows=order_oldest_first(part.rows))
    rows = concatenate_rows([part.rows for part in parts.values()])
    del part
    parts.clear()  # This frees their arrays before the sort.
    all_tickers = rows.tickers
    rows = sort_rows(rows)
    _check_ticker_spellings(rows)
    if unpriced := sorted({*all_tickers} - {"", *rows.tickers}):
        omissions.append(f"no prices for {', '.join(unpriced)}")

    def find_origins(ticker: str, date: np.datetime64) -> Iterator[RowOrigin]:
        for index, tickers in tickers_by_source.items():
            if ticker in tickers:
                yield from _find_origins(sources[index], options, read_rows, ticker, date)

    row_count = len(rows.dates)
    source_indices = rows.extras.pop(SOURCE_COLUMN, None)
    keep = "all" if detects_ticks and are_repeats_ticks(rows, source_indices) else options.repeats
    rows = drop_repeats(rows, keep, find_origins)
    if repeat_count := row_count - len(rows.dates):
        omissions.append(format_count(repeat_count, "repeated row"))
    return Prices(rows, description, timezone_notes, omissions)


def merge_timezone_notes(parts: Iterable[Prices]) -> frozenset[str]:
    """Return the time zone notes of all `parts`. Raise ValueError if their times cannot match."""
    notes = frozenset(note for part in parts for note in part.timezone_notes)
    if notes == _TIMEZONE_NOTES:
        raise ValueError(
            "some files have times with a zone and some without, so they cannot be matched; "
            "write a zone in all of them, or in none"
        )
    return notes


def _read_sources(
    sources: Sequence[Source], options: ReadOptions, read_rows: _RowReader
) -> dict[int, Prices]:
    """Return the prices of each of `sources` that has any, by its index."""
    parts = {}
    with (
        show_progress("reading", len(sources)) as advance_progress,
        ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_READER_THREADS)) as pool,
    ):
        read_source = partial(_read_source, options, read_rows)
        for index, part in enumerate(pool.map(read_source, sources)):
            if part:
                parts[index] = part
            advance_progress(1)
    return parts


@contextmanager
def _open_reader(source: Source, options: ReadOptions) -> Iterator[TableReader]:
    """Yield the reader of `source`, and add its path to any error."""
    try:
        with sql.open_connection() as connection, open_table(connection, source, options) as table:
            yield TableReader(table, options, source)
    except (NoPricesError, duckdb.OutOfMemoryException):
        raise
    except (ValueError, OSError, EOFError, csv.Error, zlib.error, duckdb.Error) as error:
        cause = sql.summarize_error(error) if isinstance(error, duckdb.Error) else str(error)
        if isinstance(error, UnicodeError) or "Invalid unicode" in str(error):
            cause = (
                f"the text is not in {options.encoding or 'UTF-8'}; name its encoding with "
                "--encoding, such as gbk, cp1252 or utf-16"
            )
        elif "quoted new lines" in str(error):
            cause = "a quoted cell contains a line break, which a file over 32 MiB must not have"
        raise ValueError(f"{source.path}: {cause}") from error


def _read_source(options: ReadOptions, read_rows: _RowReader, source: Source) -> Prices | None:
    try:
        with _open_reader(source, options) as reader:
            rows = read_rows(reader)
    except NoPricesError:
        return None
    notes = dict.fromkeys(reader.notes)
    omissions = [f"in {source.path}, {omission}" for omission in reader.omissions]
    return Prices(rows, ", ".join(notes), _TIMEZONE_NOTES.intersection(notes), omissions)


def _find_origins(
    source: Source,
    options: ReadOptions,
    read_rows: _RowReader,
    ticker: str,
    date: np.datetime64,
) -> Iterator[RowOrigin]:
    """Read `source` again, and yield the origins of its first rows for `ticker` on `date`."""
    with _open_reader(source, options) as reader:
        rows, table = read_rows(reader), reader.table
        is_ticker = np.array([other == ticker for other in rows.tickers])[rows.stock_indices]
        for index in np.flatnonzero(is_ticker & (rows.dates == date))[:_MAX_ORIGIN_COUNT]:
            cells = {}
            if len(reader.columns.prices) == 1:
                texts = table.fetch_row(np.flatnonzero(reader.is_used)[index])
                cells = {table.names[column]: texts[column] for column in reader.columns.unread}
            yield RowOrigin(source, reader.has_tickers, rows.prices[index], cells)


def _check_ticker_spellings(rows: Rows) -> None:
    """Reject one stock under two spellings. Distinct stocks, as BCPC and BCpC, share dates."""
    offsets = rows.compute_offsets()
    for indices in find_similar_tickers(rows.tickers):
        first, second = (rows.dates[offsets[index] : offsets[index + 1]] for index in indices)
        if not np.isin(first, second).any():
            names = " and ".join(repr(rows.tickers[index]) for index in indices)
            raise ValueError(
                f"the tickers {names} share no date, so they may be one stock; spell them alike if "
                "they are, and otherwise rename one"
            )


def find_similar_tickers(tickers: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of `tickers` that differ only in case, width or a final period."""
    first_indices: dict[str, int] = {}
    for index, ticker in enumerate(tickers):
        other = first_indices.setdefault(normalize("NFKC", ticker).casefold().rstrip("."), index)
        if other != index:
            yield other, index
