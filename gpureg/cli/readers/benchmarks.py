"""Resolve `--x` and `--risk-free` to stocks, columns beside the prices, or series in files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpureg._lib.typing import Array
from gpureg.cli.readers.columns import find_name
from gpureg.cli.readers.options import ReadOptions
from gpureg.cli.readers.prices import Prices, merge_timezone_notes, read_prices
from gpureg.cli.readers.rows import Rows
from gpureg.cli.terminal import format_date, format_truncated


class Benchmark(NamedTuple):
    """A series that all stocks share, with `values` on increasing `dates`."""

    dates: Array
    values: Array

    def align_to(self, dates: Array) -> Array:
        """Return the value on each of `dates`, or NaN where there is no exact match."""
        indices = np.searchsorted(self.dates.view(np.int64), dates.view(np.int64))
        indices = indices.clip(max=len(self.dates) - 1)
        return np.where(self.dates[indices] == dates, self.values[indices], np.nan)

    def compound_returns(self, dates: Array, divisor: int) -> Array:
        """Return the returns `values / divisor`, compounded from each of `dates` to the next.

        The result is NaN where the benchmark's own periods do not start and end on those dates.
        """
        returns = self.align_to(dates) / divisor
        stops = np.searchsorted(self.dates.view(np.int64), dates.view(np.int64), "right")
        starts, is_matched = np.roll(stops, 1), ~np.isnan(returns)
        is_complete = is_matched & np.roll(is_matched, 1)
        if len(indices := np.flatnonzero(is_complete & (stops - starts > 1))):
            growth_factors = np.append(1 + self.values / divisor, 1)
            bounds = np.c_[starts[indices], stops[indices]].ravel()
            returns[indices] = np.multiply.reduceat(growth_factors, bounds)[::2] - 1
        returns[is_complete & (stops == starts)] = 0  # No time passes between repeated dates.
        return np.where(is_complete | (stops == 1), returns, np.nan)


class RegressorSpec(NamedTuple):
    """The series `names` (all, if empty) in the file `path`, or else in the stocks' files."""

    path: Path | None
    names: list[str]


def parse_regressor_spec(argument: str) -> RegressorSpec:
    """Parse an `argument` of the form FILE, FILE:NAME,NAME or NAME,NAME."""
    file, colon, names = argument.rpartition(":")
    if (path := Path(argument).expanduser()).is_file():
        return RegressorSpec(path, [])
    if colon and (path := Path(file).expanduser()).is_file():
        return RegressorSpec(path, names.split(","))
    return RegressorSpec(None, argument.split(","))


def require_ticker(rows: Rows, name: str, flag: str) -> int:
    """Return the index in `rows.tickers` of `name`, the value of `flag`, or raise ValueError."""
    if (index := find_name(rows.tickers, name)) is None:
        expected = "ticker" if flag == "--only" else "file, ticker or column"
        raise ValueError(
            f"{flag} {name!r} is not a {expected}; the tickers are {format_truncated(rows.tickers)}"
        )
    return index


def _extract_stock(rows: Rows, name: str, flag: str) -> tuple[str, Benchmark]:
    index = require_ticker(rows, name, flag)
    stock_rows = rows.select_rows(rows.stock_indices == index)
    return rows.tickers[index], Benchmark(stock_rows.dates, stock_rows.prices)


def read_benchmarks(
    specs: Sequence[RegressorSpec], stocks: Prices, options: ReadOptions, flag: str
) -> tuple[dict[str, Benchmark | None], dict[Path, Prices]]:
    """Return the series that `specs` name, and the files that were read.

    A series is None if it is a column of `stocks.rows.extras`. `flag` is the option, for errors.
    """
    series: list[tuple[str, Benchmark | None]] = []
    files = {}
    for path, names in specs:
        if path is None:
            rows = stocks.rows
            series += [
                (name, None) if name in rows.extras else _extract_stock(rows, name, flag)
                for name in names
            ]
            continue
        try:
            files[path] = read_prices(path, options, names)
        except ValueError as error:
            raise ValueError(f"{error} (for this file, write --x- in place of --)") from error
        merge_timezone_notes([stocks, files[path]])
        rows = files[path].rows
        for name in names or rows.tickers:
            if name in rows.extras and len(rows.tickers) == 1:
                series.append((name, Benchmark(rows.dates, rows.extras[name])))
            else:
                series.append(_extract_stock(rows, name, flag))
    for name, benchmark in series:
        if benchmark and len(
            dates := benchmark.dates[1:][np.diff(benchmark.dates.view("i8")) == 0]
        ):
            raise ValueError(
                f"{flag} {name!r} has more than one price on {format_date(dates[0])}, so it cannot "
                "be aligned; pass --repeats last, or --x-repeats last for a file of its own"
            )
    labels = [name for name, _ in series]
    if duplicates := [name for name in labels if labels.count(name) > 1]:
        raise ValueError(f"{flag} has {duplicates[0]!r} twice; name it once, or rename one")
    return dict(series), files
