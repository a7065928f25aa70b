"""Connect to DuckDB, and quote text for its queries."""

from collections.abc import Iterable
from functools import cache
from threading import Lock

import duckdb

type Connection = duckdb.DuckDBPyConnection
_connection_lock = Lock()


@cache
def _get_database() -> Connection:
    """Return the in-memory database, which installs no extension, and spills and caches no file."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    return database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_external_file_cache = false")


def open_connection() -> Connection:
    """Return a connection for one thread, without DuckDB's progress bar on standard output."""
    with _connection_lock:
        return _get_database().cursor().execute("SET enable_progress_bar = false")


def quote_literal(value: object) -> str:
    """Return `value` as a string literal."""
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def quote_list(values: Iterable[object]) -> str:
    """Return `values` as a list of string literals."""
    return f"[{', '.join(map(quote_literal, values))}]"


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted identifier."""
    return '"' + name.replace('"', '""') + '"'


def alias_expressions(expressions: Iterable[str]) -> str:
    """Return `expressions` as a select list, in which each has a distinct alias."""
    return ", ".join(f"{text} AS value{index}" for index, text in enumerate(expressions))


def summarize_error(error: duckdb.Error) -> str:
    """Return the first line of `error`. The other lines advise on DuckDB's own options."""
    return str(error).partition("\n")[0].partition("Error: ")[2]
