"""`--plot`: a figure of the first few stocks in a command's table."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gpureg
from gpureg._lib.formatting import escape_text
from gpureg._lib.typing import Array
from gpureg._types.arguments import Window
from gpureg.cli.batches import Batch, build_batch
from gpureg.cli.dataset import Dataset
from gpureg.cli.output.files import replace_output
from gpureg.plot import _canvas

MAX_PLOTTED_STOCKS = 4


class _StockSeries(NamedTuple):
    """One stock's `y` and moving `stats`, with a value for each of `dates`."""

    label: str
    dates: Array
    y: Array
    stats: dict[str, Array]


@contextmanager
def _create_axes_grid(
    path: Path, row_count: int, column_count: int, row_height: float
) -> Iterator[Array]:
    """Yield a 2-D array of axes, and then save their figure to `path`."""
    from matplotlib.figure import Figure

    if not row_count:
        raise ValueError("--plot has nothing to draw, since no stock has a fit")
    figure = Figure((10, 0.5 + row_height * row_count), layout="constrained")
    yield figure.subplots(row_count, column_count, squeeze=False)
    with replace_output(path) as temporary_path, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The default font has no Chinese.
        figure.savefig(temporary_path, format=path.suffix[1:].lower(), dpi=120)


def plot_moving(
    dataset: Dataset,
    stock_indices: Iterable[int],
    win: Window,
    fit_batch: Callable[[Batch], dict[str, Array]],
) -> None:
    """Draw tangents for a least-squares trend on bars, and otherwise a panel for each statistic."""
    options, stocks = dataset.options, _collect_series(dataset, stock_indices, fit_batch)
    is_ols_slope = options.command == "slope" and options.method == "ols" and options.min_r2 is None
    is_plain_trend = not (dataset.regressors or options.no_intercept or dataset.weight_column)
    if not stocks or (is_ols_slope and is_plain_trend and not dataset.is_timed):
        with _create_axes_grid(options.plot, len(stocks), 1, 4) as grid:
            for (label, dates, y, _), (ax,) in zip(stocks, grid, strict=True):
                gpureg.plot.trend(
                    y, win, time=dates, min_periods=options.min_periods, label=label, ax=ax
                )
        return
    with _create_axes_grid(options.plot, len(stocks[0].stats), 1, 2.5) as grid:
        for name, (ax,) in zip(stocks[0].stats, grid, strict=True):
            lines = [ax.plot(stock.dates, stock.stats[name], linewidth=1)[0] for stock in stocks]
            _canvas.set_ylabel(ax, escape_text(name))
            _canvas.set_date_ticks(ax, None)
        for text in grid[0, 0].legend(lines, [stock.label for stock in stocks]).get_texts():
            text.set_parse_math(False)


def _collect_series(
    dataset: Dataset, stock_indices: Iterable[int], fit_batch: Callable[[Batch], dict[str, Array]]
) -> list[_StockSeries]:
    """Return the series of the first few of `stock_indices` that have any result."""
    stocks = []
    for index in stock_indices:
        batch = build_batch(dataset, index, index + 1)
        stats = fit_batch(batch)
        if any(np.isfinite(values).any() for values in stats.values()):
            rows = dataset.rows.select_rows(batch.rows)
            dates = rows.dates if dataset.has_own_rows else dataset.calendar.list_dates(rows)
            series = {name: batch.scatter_rows(values) for name, values in stats.items()}
            label = escape_text(rows.tickers[index])
            stocks.append(_StockSeries(label, dates, batch.scatter_rows(batch.y), series))
        if len(stocks) == MAX_PLOTTED_STOCKS:
            break
    return stocks


def plot_ols(
    dataset: Dataset, stock_indices: Array, fit_stock: Callable[[int], gpureg.OLS]
) -> None:
    """Draw each stock's residuals and, with one regressor, its fitted line."""
    options, has_line = dataset.options, len(dataset.regressors) < 2 and not dataset.options.absorb
    stock_indices = stock_indices[:MAX_PLOTTED_STOCKS]
    with _create_axes_grid(options.plot, len(stock_indices), 1 + has_line, 3.8) as grid:
        for index, axes in zip(stock_indices, grid, strict=True):
            fit, label = fit_stock(index), escape_text(dataset.rows.tickers[index])
            if has_line:
                gpureg.plot.fit(fit, level=options.level, label=label, ax=axes[0])
            gpureg.plot.residuals(fit, level=options.level, label=label, ax=axes[-1])
