"""Print the results of the fitting commands. Text from a file is always escaped."""

from collections.abc import Mapping, Sequence

import numpy as np

from gpureg._engines import get_default_engine
from gpureg._lib.formatting import TableRow, escape_text, format_table
from gpureg._lib.typing import Array
from gpureg.cli.dataset import Dataset
from gpureg.cli.terminal import format_count, format_truncated

_MIN_COLUMN_WIDTHS = {"rank": 5, "ticker": 0, "of price": 9}
_DEFAULT_MIN_COLUMN_WIDTH = 10


def format_statistic(name: str, values: Array) -> list[str]:
    """Return each of the `values` of the statistic `name` as text, with a dash for NaN."""
    format_spec = ".0f" if name == "nobs" else ".5g"
    return ["-" if np.isnan(value) else f"{value:{format_spec}}" for value in values]


def print_table(columns: Mapping[str, Sequence[str]]) -> None:
    """Print `columns` under their names. Tickers are left-aligned, and the rest right-aligned."""
    names = list(columns)
    rows = [names, *zip(*columns.values(), strict=True)]
    lines = format_table(
        [TableRow(list(map(escape_text, cells))) for cells in rows],
        left_aligned=[index for index, name in enumerate(names) if name == "ticker"],
        min_widths=[_MIN_COLUMN_WIDTHS.get(name, _DEFAULT_MIN_COLUMN_WIDTH) for name in names],
    )
    print("\n".join(lines))


def print_title(dataset: Dataset, model: str, period: str) -> None:
    """Print the `model` that was fitted, its `period`, and the columns that were read."""
    if dataset.regressors or dataset.response_name != "prices":
        model += f" of {dataset.response_name}"
    if dataset.regressors:
        model += f" on {format_truncated(list(dataset.regressors), str)},"
    print(escape_text(f"{model} {period} ({dataset.description})"), end="\n\n")


def print_omitted_stocks(reason: str, tickers: Sequence[str]) -> None:
    """Print the `tickers`, if any, that lack a result for `reason`."""
    if tickers:
        print(f"\n{len(tickers):,} {reason}: {escape_text(', '.join(tickers))}")


def print_footer(dataset: Dataset, fit_seconds: float) -> None:
    """Print the dataset's notes, the size and duration of the fit, and the files written."""
    options = dataset.options
    stocks = format_count(len(dataset.rows.tickers), "stock")
    dates = format_count(len(dataset.calendar.dates), dataset.time_unit)
    engine = options.engine or get_default_engine("numpy")
    timing = f"{stocks} x {dates} on the {engine} engine in {fit_seconds * 1e3:.2f} ms"
    written = [f"wrote {path}" for path in (options.out, options.plot) if path]
    print("", *map(escape_text, [*dataset.notes, timing, *written]), sep="\n")
