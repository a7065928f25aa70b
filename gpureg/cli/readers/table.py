"""Open a source as a table that DuckDB can query."""

import glob
import gzip
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TextIO

from gpureg._lib.typing import Array
from gpureg.cli import signals, sql
from gpureg.cli.readers.columns import Columns, order_levels
from gpureg.cli.readers.header import find_header
from gpureg.cli.readers.options import ReadOptions
from gpureg.cli.readers.sources import Source
from gpureg.cli.readers.workbook import write_sheet

HEAD_ROW_COUNT = 60  # The header and the first date must be among this many rows.
_MIN_PARALLEL_BYTES = 2**25  # One thread reads a smaller file, which allows line breaks in cells.
_QUOTE_CHECK_COLUMN_COUNT = 30  # Later columns are a wide table's prices.
# The values of `Table.defect_sql` for a malformed CSV row.
TOO_FEW_FIELDS, TOO_MANY_FIELDS, UNCLOSED_QUOTE = 1, 2, 3


class NoPricesError(ValueError):
    """The file is readable but empty, as after a failed download."""


@dataclass
class Table:
    """A source's data rows, as the SQL `relation` with the columns c0, c1 and so on."""

    connection: sql.Connection
    relation: str
    names: list[str]
    types: list[str]
    head: list[list[str]]  # The first rows, as text.
    tickers: list[str]  # The second level of the header, or empty.
    delimiter: str = ""
    defect_sql: str = "0"
    timezones: Mapping[int, str] = field(default_factory=dict)  # By column index, if declared.
    other_sheets: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.names = [name or f"column {index + 1}" for index, name in enumerate(self.names)]

    def fetch_arrays(self, *expressions: str) -> list[Array]:
        """Return an array for each of the SQL `expressions`, with one value per row."""
        query = f"SELECT {sql.alias_expressions(expressions)} FROM {self.relation}"
        return list(self.connection.execute(query).fetchnumpy().values())

    def fetch_row(self, row: int) -> list[str]:
        """Return the cells of the row at index `row`, as text."""
        query = f"SELECT COLUMNS(*)::VARCHAR FROM (FROM {self.relation} LIMIT 1 OFFSET {row})"
        return [(cell or "").strip() for cell in self.connection.execute(query).fetchall()[0]]

    def describe_row(self, row: int) -> str:
        """Return the number and the start of the row at index `row`, for an error message."""
        text = (self.delimiter or ",").join(self.fetch_row(row)[:8]).rstrip(",;\t|")
        return f"data row {row + 1} ({text[:60]!r})"

    def describe_cell(self, row: int, index: int, columns: Columns) -> str:
        """Return the text, stock and date of column `index` in `row`, for an error message."""
        cells = self.fetch_row(row)
        name = self.names[index] if columns.ticker is None else cells[columns.ticker]
        return f"{cells[index][:60]!r} for {name!r} on {cells[columns.date]!r}"


@contextmanager
def open_table(connection: sql.Connection, source: Source, options: ReadOptions) -> Iterator[Table]:
    """Yield the table in `source`. A workbook or an encoded file is first copied to UTF-8 CSV."""
    with source.files[0].open("rb") as file:
        magic = file.read(4)
    is_workbook = magic in (b"PK\3\4", b"\xd0\xcf\x11\xe0")
    if magic in (b"PAR1", b"ARRO"):
        yield _open_columnar(connection, source, is_arrow=magic == b"ARRO")
    elif is_workbook or options.encoding:
        other_sheets = []
        with signals.make_temporary_directory() as directory:
            with (directory / "copy.csv").open("w", encoding="utf-8", newline="") as copy:
                if is_workbook:
                    other_sheets = write_sheet(source.path, options, copy)
                else:
                    with _open_text(source.path, options.encoding) as text:
                        shutil.copyfileobj(text, copy)
            table = _open_csv(connection, directory / "copy.csv", options)
            table.other_sheets = other_sheets
            yield table
    else:
        yield _open_csv(connection, source.path, options)


def _open_text(path: Path, encoding: str | None) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding, newline="")
    return path.open(encoding=encoding, newline="")


def _quote_path(path: Path) -> str:
    return sql.quote_literal(glob.escape(str(path.absolute())))  # DuckDB expands * and [.


def _open_columnar(connection: sql.Connection, source: Source, is_arrow: bool) -> Table:
    relation = f"""read_parquet([{", ".join(map(_quote_path, source.files))}], union_by_name = true,
        hive_partitioning = {source.path.is_dir()}, hive_types_autocast = false)"""
    if is_arrow:
        from pyarrow.dataset import dataset

        relation = "arrow_file"
        connection.register(relation, dataset(source.path, format="arrow").to_table())
    fields = connection.execute(f"FROM {relation} LIMIT 0").description
    names, types = [name for name, *_ in fields], [str(dtype) for _, dtype, *_ in fields]
    relation += f" AS file({', '.join(f'c{index}' for index in range(len(names)))})"
    query = f"SELECT COLUMNS(*)::VARCHAR FROM (FROM {relation} LIMIT {HEAD_ROW_COUNT})"
    head = [[cell or "" for cell in row] for row in connection.execute(query).fetchall()]
    timezones, tickers = {}, list[str]()
    if zoned := [index for index, dtype in enumerate(types) if re.search("ZONE|TZ", dtype)]:
        from pyarrow.dataset import dataset  # DuckDB converts to UTC, and drops the time zone.

        schema = dataset(source.files[0], format="arrow" if is_arrow else "parquet").schema
        timezones = {index: getattr(schema.types[index], "tz", None) or "UTC" for index in zoned}
    # pandas joins the two levels of a header, as in ('Close', 'AAPL').
    pairs = [re.fullmatch(r"\('(.*)', '(.*)'\)", name) or ("", name, name) for name in names]
    if any(pair[0] for pair in pairs):
        names, tickers = order_levels([pair[1] for pair in pairs], [pair[2] for pair in pairs])
        names = [name or ticker for name, ticker in zip(names, tickers, strict=True)]
    return Table(connection, relation, names, types, head, tickers, timezones=timezones)


def _open_csv(connection: sql.Connection, path: Path, options: ReadOptions) -> Table:
    """Open `path` without DuckDB's sniffer, which may skip rows or split at decimal commas."""
    with _open_text(path, "utf-8-sig") as file:
        lines = list(islice(file, HEAD_ROW_COUNT))
    if not (header := find_header(lines, options)):
        nonblank = [line.strip() for line in lines if line.strip()]
        if len(lines) < HEAD_ROW_COUNT and not re.search(r"\d", "".join(nonblank[1:])):
            raise NoPricesError
        raise ValueError(
            f"no header names a date column, and the first line is {''.join(nonblank[:1])[:60]!r}; "
            "give its exact name with --date or, if there is no header, every name with --columns"
        )
    delimiter, field_count = header.delimiter, len(header.names)
    width = 1 + max(index for index, name in enumerate(header.names) if name or not index)
    # With this nullstr, an empty cell is '', and only the padding of a short row is NULL.
    relation = f"""read_csv({_quote_path(path)}, delim = {sql.quote_literal(delimiter)},
        columns = { ({f"c{index}": "VARCHAR" for index in range(field_count + 1)}) },
        skip = {header.skip_count}, quote = '"', escape = '"', header = false, auto_detect = false,
        nullstr = '\1', null_padding = true, strict_mode = false, hive_partitioning = false,
        parallel = {path.stat().st_size > _MIN_PARALLEL_BYTES},
        compression = '{"gzip" if path.suffix.lower() == ".gz" else "none"}')"""
    # After an unclosed quote, a cell contains a line break and a whole row.
    cells = [f"c{index}" for index in range(min(width, _QUOTE_CHECK_COLUMN_COUNT))]
    pattern = sql.quote_literal(rf"[\r\n](.*{re.escape(delimiter)}){{{len(cells) - 1}}}")
    tests = (f"(strlen({cell}) > 12 AND regexp_matches({cell}, {pattern}))" for cell in cells)
    overflow = ", ".join(f"c{index}" for index in range(width, field_count + 1))
    defect_sql = f"""CASE WHEN {" OR ".join(tests)} THEN {UNCLOSED_QUOTE}
        WHEN trim(concat({overflow})) <> '' THEN {TOO_MANY_FIELDS}
        WHEN c{width - 1} IS NULL THEN {TOO_FEW_FIELDS} ELSE 0 END"""
    names, types = header.names[:width], ["VARCHAR"] * width
    head = [(row + [""] * width)[:width] for row in header.rows]
    return Table(connection, relation, names, types, head, header.tickers, delimiter, defect_sql)
