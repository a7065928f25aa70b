"""Convert a dataset to the library's arguments `y` and `x`, a few stocks at a time."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import NamedTuple, NotRequired, Self, TypedDict

import numpy as np

import gpureg
from gpureg._lib.typing import Array
from gpureg.cli.dataset import Dataset
from gpureg.cli.readers.benchmarks import Benchmark
from gpureg.cli.readers.rows import Rows
from gpureg.cli.terminal import show_progress

BATCH_ROW_COUNT = 2**18  # It bounds the library's memory, and sets the step of the progress bar.
MAX_ANNUAL_RATE = 1.0


class RowKeys(TypedDict):
    """The library's keywords that give the stock and the time position of each row."""

    by: Array
    time: Array | bool
    calendar: NotRequired[Array]


class Batch(NamedTuple):
    """The columns for the dataset's `stocks` and `rows`, both consecutive.

    On a shared calendar, those rows are followed by an all-NaN series with every position. It keeps
    the library from rejecting a batch of sparse stocks, for which no window has enough rows.
    """

    stocks: slice
    rows: slice
    y: Array
    x: dict[str, Array]
    weights: Array | None
    categories: dict[str, Array]  # As in `Rows`.
    dates: Array  # Without the padding.
    keys: RowKeys

    @property
    def row_count(self) -> int:
        """The number of rows before the padding."""
        return int(self.rows.stop - self.rows.start)

    def map_columns(self, convert: Callable[[Array], Array]) -> Self:
        """Return this batch with `convert` applied to y, x, the weights and the categories."""
        return self._replace(
            y=convert(self.y),
            x={name: convert(values) for name, values in self.x.items()},
            weights=None if self.weights is None else convert(self.weights),
            categories={name: convert(codes) for name, codes in self.categories.items()},
        )

    def compute_positions(self) -> Array:
        """Return the time position of each row."""
        by, time = self.keys["by"], self.keys["time"]
        return np.arange(len(by)) - np.searchsorted(by, by) if isinstance(time, bool) else time

    def scatter_rows(self, values: Array) -> Array:
        """Return the column `values` of a batch of one stock as a series, with NaN in its gaps."""
        positions = self.compute_positions()
        series = np.full(positions.max() + 1, np.nan)
        series[positions[: self.row_count]] = values[: self.row_count]
        return series


def iter_batches(dataset: Dataset) -> Iterator[Batch]:
    """Yield batches that cover all stocks of `dataset`, and show the progress."""
    offsets, start = dataset.offsets, 0
    min_row_count = max(BATCH_ROW_COUNT, len(dataset.calendar.dates))
    with show_progress("fitting", len(dataset.rows.dates)) as advance_progress:
        while start < len(dataset.rows.tickers):
            stop = int(np.searchsorted(offsets[:-1], offsets[start] + min_row_count))
            yield build_batch(dataset, start, stop)
            advance_progress(int(offsets[stop] - offsets[start]))
            start = stop


def build_batch(dataset: Dataset, start: int, stop: int) -> Batch:
    """Return the batch of the stocks with indices from `start` up to `stop`."""
    options, row_range = dataset.options, slice(dataset.offsets[start], dataset.offsets[stop])
    rows = dataset.rows.select_rows(row_range)
    keys, padding = RowKeys(by=rows.stock_indices - start, time=False), np.empty(0)
    if not dataset.has_own_rows:
        positions, position_count = dataset.calendar.compute_positions(rows)
        calendar, padding = np.arange(position_count), np.full(position_count, np.nan)
        by = np.concat([keys["by"], np.full(position_count, stop - start, np.int32)])
        keys = RowKeys(by=by, time=np.concat([positions, calendar]), calendar=calendar)

    def pad_column(values: Array) -> Array:
        return np.concat([values, padding])

    def build_column(name: str, benchmark: Benchmark | None, unit: str) -> Array:
        values = pad_column(benchmark.align_to(rows.dates) if benchmark else rows.extras[name])
        if unit == "prices":
            return _transform_prices(values, options, keys)
        if unit == "values":
            return values
        divisor = 100 if unit == "percent" else 1
        if benchmark and (options.returns or options.log_returns):
            return pad_column(benchmark.compound_returns(rows.dates, divisor))
        return values / divisor

    y = _transform_prices(pad_column(rows.prices), options, keys)
    x = {
        name: build_column(name, benchmark, options.x_holds)
        for name, benchmark in dataset.regressors.items()
    }
    for name, benchmark in dataset.rates.items():
        rate = build_column(name, benchmark, dataset.rate_unit)
        if dataset.rate_unit != "prices":
            _validate_rate(name, rate[1 : len(rows.dates)], rows)
            rate = np.log1p(rate) if options.log_returns else rate
        y = y - rate
        if options.x_holds == "prices":  # Factors of returns are excess returns already.
            x = {name: values - rate for name, values in x.items()}
    weights = pad_column(rows.extras[dataset.weight_column]) if dataset.weight_column else None
    categories = {name: pad_column(rows.extras[name]) for name in rows.categories}
    return Batch(slice(start, stop), row_range, y, x, weights, categories, rows.dates, keys)


def _transform_prices(prices: Array, options: Namespace, keys: RowKeys) -> Array:
    """Apply `--log`, `--returns` or `--log-returns` to `prices`."""
    if options.log:
        return np.log(np.where(prices > 0, prices, np.nan))
    if not (options.returns or options.log_returns):
        return prices
    returns: Array = gpureg.returns(prices, log=options.log_returns, **keys)
    return np.multiply(returns, np.sign(np.roll(prices, 1)))  # From -4 to -3 is a rise.


def _validate_rate(name: str, rates: Array, rows: Rows) -> None:
    """Reject annual yields, or a wrong unit, in the `rates` from each of `rows` to the next."""
    years = np.diff(rows.dates) / np.timedelta64(365, "D")
    is_used = (rows.stock_indices[1:] == rows.stock_indices[:-1]) & (years > 0) & ~np.isnan(rates)
    if is_used.any() and (annual := np.median(rates[is_used] / years[is_used])) > MAX_ANNUAL_RATE:
        raise ValueError(
            f"--risk-free {name!r} amounts to {annual:.0%} a year; it must hold the return of each "
            "period, not an annual yield, in the unit of --risk-free-holds"
        )
