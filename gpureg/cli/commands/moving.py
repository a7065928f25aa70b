"""`gpureg slope` and `gpureg regress`: fit every window, and print each stock's latest."""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np

import gpureg
from gpureg._containers.long_format.calendar import has_window_with_rows
from gpureg._execution.calendar_months import compute_earliest_ticks
from gpureg._execution.timeline import convert_duration_to_ticks
from gpureg._lib.typing import Array
from gpureg._types.arguments import Window
from gpureg._types.decay import DECAY_PARAMETERS
from gpureg._types.time_window import TimeWindow, is_time_window, parse_time_window
from gpureg.cli.batches import Batch, build_batch, iter_batches
from gpureg.cli.commands.fitting import flatten_statistics, load_dataset, translate_errors
from gpureg.cli.commands.memory import parse_decay
from gpureg.cli.dataset import Dataset
from gpureg.cli.output import files, plots, report
from gpureg.cli.terminal import format_date

DEFAULT_WINDOW_LENGTH = 20


def run_command(options: Namespace) -> None:
    """Print the latest results, and write the files that `options` request."""
    with translate_errors():
        win, window_template = _parse_window(options)
        time_window = parse_time_window(win) if is_time_window(win) else None
    dataset = load_dataset(options, is_timed=bool(time_window))
    rows, calendar = dataset.rows, dataset.calendar
    if isinstance(win, int):
        _validate_window_length(dataset, win)
    elif time_window and time_window.duration:
        _validate_duration(dataset, time_window.duration)
    fit_batch = partial(_fit_batch, options, win)
    reported_rows = _find_reported_rows(dataset)
    with translate_errors():
        stats, seconds = _fit_dataset(dataset, fit_batch, None if options.out else reported_rows)
    if options.out:
        files.write_results(options.out, rows.tickers, rows.stock_indices, rows.dates, stats)
        stats = {name: values[reported_rows] for name, values in stats.items()}

    is_current = _find_current_stocks(dataset, rows.dates[reported_rows], time_window)
    stats = {name: np.where(is_current, values, np.nan) for name, values in stats.items()}
    labels: dict[str, list[str]] = {}
    if options.command == "slope":
        order, table = _rank_stocks(dataset, rows.prices[reported_rows], stats)
        labels["rank"] = [str(index + 1) for index in range(len(order))]
        model = "slope" if dataset.regressors else "trend"
    else:
        order, table = _list_stocks(stats)
        model = "regression"
    omitted = np.setdiff1d(np.arange(len(rows.tickers)), order)
    if options.plot:
        plots.plot_moving(dataset, [*order, *omitted], win, fit_batch)

    labels["ticker"] = [rows.tickers[index] for index in order]
    if dataset.has_own_rows:
        labels["date"] = [format_date(date) for date in rows.dates[reported_rows[order]]]
    window = window_template.format(unit=dataset.time_unit)
    method = f" by {options.method}" * (options.method != "ols")
    method += f", weighted by {dataset.weight_column}," * bool(dataset.weight_column)
    date = "each stock's last date" if dataset.has_own_rows else format_date(calendar.report_date)
    report.print_title(dataset, f"{window} {model}{method}", f"on {date}")
    report.print_table(labels | table)
    _print_omitted_stocks(dataset, omitted)
    if time_window and not dataset.regressors and "slope" in stats:
        print("\nSlopes are per 24 hours of elapsed time.")
    if not dataset.has_own_rows and (last_date := calendar.dates[-1]) > calendar.report_date:
        print(f"Few stocks have later prices, up to {format_date(last_date)}; --out has those.")
    report.print_footer(dataset, seconds)


def _parse_window(options: Namespace) -> tuple[Window, str]:
    """Return the window, and its description with the placeholder `{unit}` for the time unit."""
    bar_weights = options.weights if isinstance(options.weights, list) else None
    has_decay = any(getattr(options, name) is not None for name in DECAY_PARAMETERS)
    if bar_weights and (has_decay or options.expanding):
        raise ValueError("--weights with numbers is a window of its own; omit the other window")
    if has_decay:
        decay = parse_decay(options)
        if is_time_window(decay):
            cut_off = f"{options.win} " * bool(decay.win)
            return decay, f"{cut_off}decaying (half-life {options.halflife})"
        return decay, f"{decay.win}-{{unit}} " * bool(decay.win) + f"decaying (lam {decay.lam:.6g})"
    if not (options.expanding or bar_weights):
        win = DEFAULT_WINDOW_LENGTH if options.win is None else options.win
        return win, win if isinstance(win, str) else f"{win}-{{unit}}"
    if options.win is not None:
        raise ValueError("--win has no effect with --expanding or --weights; omit one of them")
    if not bar_weights:
        return gpureg.Expanding(), "expanding"
    return gpureg.Weights(bar_weights), f"{len(bar_weights)}-{{unit}} weighted"


def _validate_window_length(dataset: Dataset, win: int) -> None:
    """Reject a `win` that exceeds the calendar, or that its gaps leave no stock able to fill."""
    row_counts, min_row_count = np.diff(dataset.offsets), dataset.options.min_periods or win
    if win > (date_count := max(len(dataset.calendar.dates), row_counts.max())):
        raise ValueError(f"--win {win} is more than the file's {date_count} dates; use fewer")
    if dataset.options.own_dates or not 1 < min_row_count <= min(win, row_counts.max()):
        return
    for index in np.argsort(-row_counts):  # The first stock nearly always has such a window.
        rows = dataset.rows.select_rows(slice(*dataset.offsets[index : index + 2]))
        positions, _ = dataset.calendar.compute_positions(rows)
        if has_window_with_rows(rows.stock_indices, positions, win, min_row_count):
            return
    raise ValueError(
        f"no window of {win} dates has {min_row_count} prices, as each shared date that a stock "
        "lacks is a gap; pass --own-dates to count each stock's own rows, or lower --min-periods"
    )


def _is_within_duration(dates: Array, end_dates: Array, duration: gpureg.Duration) -> Array:
    """Return whether each of `dates` is later than `duration` before its one of `end_dates`."""
    ticks, end_ticks, dtype = dates.view(np.int64), end_dates.view(np.int64), dates.dtype.str[1:]
    if duration.unit == "mo":
        return ticks >= compute_earliest_ticks(end_ticks, dtype, int(duration.length))
    ages: Array = end_ticks - ticks
    return ages < convert_duration_to_ticks(duration, dtype, is_integer=True)


def _validate_duration(dataset: Dataset, duration: gpureg.Duration) -> None:
    """Reject a `duration` in which no two dates fit, such as 30min on daily prices."""
    dates = dataset.calendar.dates
    if len(dates) < 2 or _is_within_duration(dates[:-1], dates[1:], duration).any():
        return
    if not dataset.rows.find_repeats().any():
        raise ValueError(
            f"no window of --win {dataset.options.win} has two prices, as the dates are at least "
            f"{gpureg.Duration(np.diff(dates).min())} apart; use a longer one"
        )


def _find_current_stocks(dataset: Dataset, dates: Array, time_window: TimeWindow | None) -> Array:
    """Return the mask of the stocks whose reported `dates` are recent enough to print."""
    calendar = dataset.calendar
    if dataset.options.own_dates:
        return np.ones(len(dates), bool)
    if duration := time_window and (time_window.duration or time_window.halflife):
        return _is_within_duration(dates, np.array([calendar.end_date]), duration)
    return np.asarray(dates == calendar.report_date)


def _find_reported_rows(dataset: Dataset) -> Array:
    """Return each stock's last row index or, on a shared calendar, its last by the report date."""
    starts, last_rows = dataset.offsets[:-1], dataset.offsets[1:] - 1
    if dataset.has_own_rows:
        return last_rows
    later_rows = np.flatnonzero(dataset.rows.dates > dataset.calendar.report_date)
    later_counts = np.bincount(dataset.rows.stock_indices[later_rows], minlength=len(starts))
    reported_rows: Array = np.maximum(last_rows - later_counts, starts)
    return reported_rows


def _fit_batch(options: Namespace, win: Window, batch: Batch) -> dict[str, Array]:
    """Return a column for each requested statistic of `batch`."""
    keywords = {
        name: getattr(options, name) for name in ("method", "keep", "min_periods", "engine")
    }
    keywords |= {"x": batch.x or None, "fit_intercept": not options.no_intercept, **batch.keys}
    keywords |= {"weights": batch.weights} | ({"time": batch.dates} if is_time_window(win) else {})
    if options.command == "slope":
        slopes = gpureg.slope(batch.y, win, min_r2=options.min_r2, **keywords)
        return flatten_statistics({"slope": slopes})
    if options.stats:
        keywords["stats"] = options.stats
    stats = vars(gpureg.regress(batch.y, win, level=options.level, **keywords))
    return flatten_statistics({name: stats[name] for name in options.stats or stats})


def _fit_dataset(
    dataset: Dataset, fit_batch: Callable[[Batch], dict[str, Array]], kept_rows: Array | None
) -> tuple[dict[str, Array], float]:
    """Return the statistics of all rows or of `kept_rows`, one per stock, and the seconds taken."""
    stats: dict[str, Array] = {}
    seconds, size = 0.0, len(dataset.rows.dates if kept_rows is None else kept_rows)
    for batch in iter_batches(dataset):
        if not stats:  # This call compiles the kernel, so it is not timed.
            stats = {name: np.empty(size) for name in fit_batch(build_batch(dataset, 0, 1))}
        start_time = time.perf_counter()
        results = fit_batch(batch)
        seconds += time.perf_counter() - start_time
        for name, values in results.items():
            if kept_rows is None:
                stats[name][batch.rows] = values[: batch.row_count]
            else:
                stats[name][batch.stocks] = values[kept_rows[batch.stocks] - batch.rows.start]
    return stats, seconds


def _rank_stocks(
    dataset: Dataset, prices: Array, slopes: dict[str, Array]
) -> tuple[Array, dict[str, list[str]]]:
    """Return the stock indices by descending first slope, and their table.

    A trend in prices is ranked as a fraction of the latest of `prices`.
    """
    first_slopes = next(iter(slopes.values()))
    is_price_trend = not dataset.regressors and dataset.response_name == "prices"
    with np.errstate(all="ignore"):  # An adjusted price can be negative, or zero.
        scores = first_slopes / np.abs(prices) if is_price_trend else first_slopes
    order = np.argsort(-scores, kind="stable")
    order = order[np.isfinite(scores[order])]
    table = {"price": [f"{price:.6g}" for price in prices[order]]}
    for name, values in slopes.items():
        unit = "day" if dataset.is_timed else dataset.time_unit
        heading = name if dataset.regressors else f"slope/{unit}"
        table[heading] = [f"{value:+.4g}" for value in values[order]]
    if is_price_trend:
        table["of price"] = [f"{score:+.3%}" for score in scores[order]]
    return order, table


def _list_stocks(stats: dict[str, Array]) -> tuple[Array, dict[str, list[str]]]:
    """Return the indices of the stocks that have any of `stats`, and their table."""
    order = np.flatnonzero(~np.isnan(list(stats.values())).all(axis=0))
    return order, {name: report.format_statistic(name, stats[name][order]) for name in stats}


def _print_omitted_stocks(dataset: Dataset, stock_indices: Array) -> None:
    options, tickers = dataset.options, dataset.rows.tickers
    reason = "not ranked" if options.command == "slope" else "without a fit"
    reason += ", for no latest price or too few (--min-periods)"
    if getattr(options, "min_r2", None) is not None:
        reason += ", or no clear trend (--min-r2)"
    report.print_omitted_stocks(reason, [tickers[index] for index in stock_indices])
    if 2 * len(stock_indices) >= len(tickers) > 1 and not options.own_dates:
        print("If the stocks trade on different dates, --own-dates fits each on its own.")
