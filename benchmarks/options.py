"""The options that the CPU and GPU benchmarks share: the prices, the cases and the output."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.cases import Case
from benchmarks.report import PAGE_NAME, RESULTS_FILE_NAME
from gpureg._lib.typing import Array
from gpureg.cli.readers.options import ReadOptions

MIN_DAY_COUNT = 20


def add_report_options(parser: ArgumentParser, cases: Iterable[Case], default_out: Path) -> None:
    """Add `file`, `--out`, `--series`, `--days`, `--case` and the file's options."""
    add = parser.add_argument
    add("file", nargs="?", type=Path, help="a price file, as for `gpureg slope`")
    add("--missing", action="append", metavar="TEXT", help="its other code for a missing value")
    add("--date-format", metavar="FORMAT", help="its dates, as for strptime, such as %%d/%%m/%%Y")
    add("--out", type=Path, default=default_out, help=f"the report's directory ({default_out})")
    add("--series", type=int, default=5000, help="random walks, without a file (default: 5000)")
    add("--days", type=int, default=2520, help="their length (default: 2520)")
    add("--case", action="append", choices=[case.name for case in cases], help="run only these")


def load_prices(options: Namespace) -> Array:
    """Return the prices as (series, time): those of `options.file`, or seeded random walks."""
    if options.file:
        from gpureg.cli.readers.prices import read_prices  # Only a file needs DuckDB.

        read_options = ReadOptions(missing=options.missing or (), date_format=options.date_format)
        prices: Array = read_prices(options.file, read_options).values
    else:
        steps = np.random.default_rng(0).normal(0, 0.02, (options.series, options.days))
        prices = 50 * np.exp(steps.cumsum(axis=1))
    if not len(prices) or prices.shape[1] < MIN_DAY_COUNT:
        raise ValueError(
            f"prices must have at least 1 series and {MIN_DAY_COUNT} days, got shape {prices.shape}"
        )
    return prices


def describe_source(options: Namespace) -> str:
    """Return the report's name for the prices."""
    return str(options.file.name) if options.file else "seeded random walks"


def create_report_directory(directory: Path) -> None:
    """Create `directory`. Raise ValueError if it holds a README that is not an earlier report."""
    directory.mkdir(parents=True, exist_ok=True)
    readme = directory / PAGE_NAME
    if readme.exists() and not (directory / RESULTS_FILE_NAME).exists():
        raise ValueError(f"{readme} is not an earlier report; choose another --out")
