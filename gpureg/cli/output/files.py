"""Write the files of `--out` and `--plot` atomically, and never over an input."""

import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from gpureg._lib.atomic_files import replace_atomically
from gpureg._lib.typing import Array
from gpureg.cli import signals, sql
from gpureg.cli.readers.dates import has_time_of_day
from gpureg.cli.terminal import show_progress

SUFFIXES = {"out": (".csv", ".parquet", ".pq"), "plot": (".png", ".svg", ".pdf")}
# The start of a spreadsheet formula. Excel also accepts the full-width characters.
_FORMULA_PREFIX = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def validate_output_paths(options: Namespace, input_paths: Sequence[Path]) -> None:
    """Raise ValueError if `--out` or `--plot` cannot be written, or is one of `input_paths`."""
    for option, suffixes in SUFFIXES.items():
        if (argument := getattr(options, option)) is None:
            continue
        path, subject = argument.expanduser(), f"--{option} {argument}"
        if path.exists() and (same := [other for other in input_paths if path.samefile(other)]):
            raise ValueError(f"{subject} would overwrite the input {same[0]}; choose another path")
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"{subject} has an unsupported suffix; use {', '.join(suffixes)}")
        if path.exists() and not path.is_file():
            raise ValueError(f"{subject} exists and is not a regular file; choose another path")
        directory = path.resolve().parent
        if not directory.is_dir():
            raise ValueError(f"{subject} is in a directory that does not exist; create {directory}")
        if not all(os.access(entry, os.W_OK) for entry in (directory, path) if entry.exists()):
            raise ValueError(f"{subject} is not writable; choose another path")


@contextmanager
def replace_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success. A signal leaves nothing behind."""
    destination = path.expanduser().resolve()
    try:
        with (
            signals.make_temporary_directory(destination.parent) as directory,
            replace_atomically(destination, temporary_directory=directory) as temporary_path,
        ):
            yield temporary_path
    except (OSError, duckdb.Error) as error:
        raise OSError(f"{path} was not written: {error}") from error


def write_results(
    path: Path,
    tickers: list[str],
    stock_indices: Array | None,
    dates: Array,
    stats: dict[str, Array],
) -> None:
    """Write a row for each of `dates`, with NaN as null.

    `stock_indices` index `tickers`. Without them, there is no ticker column.
    """
    is_csv = path.suffix.lower() == ".csv"
    if is_csv:
        tickers = ["'" * bool(_FORMULA_PREFIX.match(ticker)) + ticker for ticker in tickers]
    date_type = "TIMESTAMP" if has_time_of_day(dates).any() else "DATE"
    arrays = {f"stat{index}": values for index, values in enumerate(stats.values())}
    stat_columns = ", ".join(
        f"{alias}{'::BIGINT' * (name == 'nobs')} AS {sql.quote_identifier(name)}"
        for alias, name in zip(arrays, stats, strict=True)
    )
    copy_options, ticker_column = "FORMAT csv, HEADER" if is_csv else "FORMAT parquet", ""
    if stock_indices is not None:
        arrays["stock"] = stock_indices
        copy_options += ", FORCE_QUOTE (ticker)" * is_csv
        ticker_column = f"{sql.quote_list(tickers)}[stock + 1] AS ticker,"
    with (
        sql.open_connection() as connection,
        replace_output(path) as temporary_path,
        show_progress("writing"),
    ):
        connection.register("results", {"date": dates, **arrays})
        connection.execute(
            f"""COPY (
                SELECT date::{date_type} AS date, {ticker_column} {stat_columns} FROM results
            ) TO {sql.quote_literal(temporary_path)} ({copy_options})"""
        )
