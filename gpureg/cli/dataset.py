"""Load the stocks and benchmarks that a command's options name, and check that they match."""

from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpureg._containers.alignment import find_near_matches
from gpureg._containers.long_format.calendar import MIN_LISTED_PERCENT
from gpureg.cli.calendar import Calendar
from gpureg.cli.readers.benchmarks import (
    RegressorSpec,
    parse_regressor_spec,
    read_benchmarks,
    require_ticker,
)
from gpureg.cli.readers.options import ReadOptions
from gpureg.cli.readers.prices import find_similar_tickers, read_prices
from gpureg.cli.readers.rows import Rows
from gpureg.cli.readers.sources import expand_paths
from gpureg.cli.terminal import format_count, format_date, format_truncated

SAMPLE_PATH = Path(__file__).with_name("data") / "sample_prices.csv"
SAMPLE_CREDIT = "sample prices: Quandl WIKI Prices (public domain), by way of bokeh-sampledata"
MAX_LISTED_DATES = 100
RETURN_UNITS = ("returns", "percent")


class Inputs(NamedTuple):
    """What a command reads. `skipped_paths` are the directory entries that are not data files."""

    stock_paths: list[Path]
    skipped_paths: list[Path]
    x_specs: list[RegressorSpec]
    rate_specs: list[RegressorSpec]

    def list_paths(self) -> list[Path]:
        """Return the path of every file that will be read."""
        specs = *self.x_specs, *self.rate_specs
        return [*self.stock_paths, *(spec.path for spec in specs if spec.path)]


def resolve_inputs(options: Namespace) -> Inputs:
    """Return the inputs that `options` name. Without files, the stocks are the bundled sample."""
    paths, skipped = expand_paths(options.files) if options.files else ([SAMPLE_PATH], [])
    rate_specs = [parse_regressor_spec(options.risk_free)] if options.risk_free else []
    return Inputs(paths, skipped, list(map(parse_regressor_spec, options.x)), rate_specs)


class Dataset:
    """The data that a command fits.

    Attributes
    ----------
    rows, offsets
        The selected stocks' sorted rows, and the result of their `compute_offsets`.
    calendar
        The dates of all stocks in the files, including those that are not selected.
    regressors, rates
        The series of `--x` and of `--risk-free`, by name. None stands for one of `rows.extras`.
    is_timed, has_own_rows
        Whether the window is measured in time; and whether each stock's rows are consecutive,
        without the calendar's gaps.
    description, notes
        How the files were read; and the omissions and warnings to print after the results.
    """

    def __init__(self, options: Namespace, inputs: Inputs, is_timed: bool = False) -> None:
        self.options, self.is_timed = options, is_timed
        self.has_own_rows: bool = options.own_dates or is_timed
        self.weight_column: str | None = options.weights if type(options.weights) is str else None
        if options.repeats == "all" and not self.has_own_rows:
            raise ValueError("--repeats all needs --own-dates, or a window such as --win 30min")
        _validate_units(options)
        self.rate_unit: str = options.risk_free_holds or options.x_holds
        specs = *inputs.x_specs, *inputs.rate_specs
        local_names = [name for spec in specs if not spec.path for name in spec.names]
        extra_names = [*local_names, *filter(None, [self.weight_column])]
        flags_by_label = _list_label_columns(options, extra_names)
        stocks = read_prices(
            inputs.stock_paths,
            ReadOptions.for_stocks(options),
            extra_names,
            label_names=list(flags_by_label),
            accepts_ticks=is_timed,
        )
        rows = stocks.rows
        for name, flag in (*flags_by_label.items(), (self.weight_column, "--weights")):
            if name and name not in rows.extras:
                raise ValueError(f"{flag} {name!r} is not a column beside the prices")

        read_options = ReadOptions.for_benchmark(options)
        self.regressors, files = read_benchmarks(inputs.x_specs, stocks, read_options, "--x")
        self.rates, rate_files = read_benchmarks(
            inputs.rate_specs, stocks, read_options, "--risk-free"
        )
        if len(self.rates) > 1:
            raise ValueError(
                f"--risk-free has {format_truncated(list(self.rates))}; name one series, "
                "as in factors.csv:RF"
            )
        for name in self.rates if len(self.regressors) > 1 else ():
            self.regressors.pop(name, None)  # A whole file of factors includes the rate.
        files |= rate_files
        self.description = "; ".join(
            [stocks.description if options.files else SAMPLE_CREDIT]
            + [f"{path.name}: {file.description}" for path, file in files.items()]
        )
        omissions = [omission for file in (stocks, *files.values()) for omission in file.omissions]
        if inputs.skipped_paths:
            omissions.insert(0, f"not a data file: {', '.join(map(str, inputs.skipped_paths))}")
        del stocks  # It would keep the rows that are filtered out below in memory.

        rows = _select_date_range(rows, options.start, options.end)
        self.calendar = Calendar(rows)
        benchmark_tickers = [name for name in local_names if name not in rows.extras]
        self.rows, empty_tickers = _select_stocks(rows, options.only, benchmark_tickers)
        if empty_tickers:
            omissions.append(f"no prices from --start to --end for {', '.join(empty_tickers)}")
        self.offsets = self.rows.compute_offsets()
        self.notes = [f"left out: {omission}" for omission in omissions]
        self.notes += [*self._list_warnings(), *self._check_benchmark_dates()]

    @property
    def time_unit(self) -> str:
        """The name of one position: "day" if that is the usual step, or "bar" or "timestamp"."""
        hours = np.diff(self.calendar.dates) / np.timedelta64(1, "h")
        is_daily = len(hours) and hours.min() >= 20 and np.quantile(hours, 0.4) <= 28
        if is_daily and self.has_own_rows:  # Each stock has its own step.
            spans = self.rows.dates[self.offsets[1:] - 1] - self.rows.dates[self.offsets[:-1]]
            is_daily = (spans <= np.timedelta64(2, "D") * np.diff(self.offsets)).all()
        return "day" if is_daily else "timestamp" if self.is_timed else "bar"

    @property
    def response_name(self) -> str:
        """The name of the dependent variable, such as "prices" or "excess log returns"."""
        names = {"returns": "returns", "log_returns": "log returns", "log": "log prices"}
        name = next((names[key] for key in names if getattr(self.options, key)), "prices")
        return "excess " * bool(self.rates) + name

    def _list_warnings(self) -> Iterator[str]:
        is_logarithmic = self.options.log or self.options.log_returns
        if is_logarithmic and (count := int(np.count_nonzero(self.rows.prices <= 0))):
            yield f"no logarithm for {format_count(count, 'price')} of 0 or less: left out"
        if not self.rates and any(name.upper().endswith("RF") for name in self.regressors):
            yield "the intercept includes the risk-free rate; for alpha, pass --risk-free FILE:RF"
        for name in self.rows.categories:
            if count := int(np.isnan(self.rows.extras[name]).sum()):
                yield f"no {name} in {format_count(count, 'row')}: left out"
        if self.has_own_rows and (count := int(self.rows.find_repeats().sum())):
            yield (
                f"kept {format_count(count, 'row')} with a repeated timestamp as separate ticks; "
                "--repeats last keeps one row for each"
            )
            # Where timestamps repeat, sharing one does not show that two stocks are distinct.
            for indices in find_similar_tickers(self.rows.tickers):
                names = " and ".join(repr(self.rows.tickers[index]) for index in indices)
                yield f"{names} are fitted as two stocks; spell them alike if they are one"
        unshared_dates = self.calendar.dates[~self.calendar.is_shared]
        if len(unshared_dates) and not self.has_own_rows:
            texts = [format_date(date) for date in unshared_dates[: MAX_LISTED_DATES + 1]]
            yield (
                f"excluded {format_count(len(unshared_dates), 'date')} from the shared calendar, "
                f"as under {MIN_LISTED_PERCENT}% of the listed stocks have a price: "
                f"{format_truncated(texts, str, MAX_LISTED_DATES)}"
            )

    def _check_benchmark_dates(self) -> Iterator[str]:
        """Yield a warning for each benchmark that lacks dates. Raise if its dates do not match."""
        dates, is_shared = self.calendar.dates, self.calendar.is_shared | self.has_own_rows
        for name, benchmark in (self.regressors | self.rates).items():
            if benchmark is None:
                continue
            span = " to ".join(map(format_date, benchmark.dates[[0, -1]]))
            if (is_missing := np.isnan(benchmark.align_to(dates))).all():
                raise ValueError(
                    f"{name!r} has none of the stocks' dates: it runs from {span}, and they run "
                    f"from {' to '.join(map(format_date, dates[[0, -1]]))}"
                )
            if matches := find_near_matches(benchmark.dates, dates[is_shared]):
                cause = matches.describe(repr(name), "the stocks")
                raise ValueError(f"{cause}; give each bar the same date in all files")
            if count := int(np.count_nonzero(is_missing & is_shared)):
                missing = format_count(count, "date")
                yield f"{name} lacks {missing} of the stocks; it runs from {span}"


def _list_label_columns(options: Namespace, number_names: list[str]) -> dict[str, str]:
    """Return the option that names each column of categories. None may be in `number_names`."""
    if options.command != "ols":
        return {}
    flags = dict.fromkeys(options.absorb, "--absorb")
    flags |= {options.clusters: "--clusters"} if options.clusters else {}
    for name in flags.keys() & number_names:
        raise ValueError(f"{flags[name]} {name!r} is also read as numbers; name it only once")
    return flags


def _validate_units(options: Namespace) -> None:
    """Reject an invalid combination of `--x-holds`, `--risk-free` and `--risk-free-holds`."""
    if options.x_holds != "prices" and not options.x:
        raise ValueError("--x-holds has no effect without --x; name a benchmark")
    if options.risk_free_holds and not options.risk_free:
        raise ValueError("--risk-free-holds has no effect without --risk-free; name a series")
    if options.risk_free and not (options.returns or options.log_returns):
        raise ValueError("--risk-free is subtracted from returns; pass --returns or --log-returns")
    if options.risk_free and not options.risk_free_holds and options.x_holds not in RETURN_UNITS:
        raise ValueError("--risk-free needs --risk-free-holds prices, returns or percent")


def _select_date_range(rows: Rows, start: datetime | None, end: datetime | None) -> Rows:
    """Return the `rows` from `start` to `end`. An `end` at midnight includes that whole day."""
    if not (start or end):
        return rows
    if end and end.time() == time.min:
        end = datetime.combine(end, time.max)
    min_date, max_date = np.datetime64(start or datetime.min), np.datetime64(end or datetime.max)
    is_within = (min_date <= rows.dates) & (rows.dates <= max_date)
    if not is_within.any():
        span = " to ".join(map(format_date, (rows.dates.min(), rows.dates.max())))
        raise ValueError(f"--start and --end leave no prices; the dates run from {span}")
    return rows.select_rows(is_within)


def _select_stocks(
    rows: Rows, included: list[str] | None, excluded: list[str]
) -> tuple[Rows, list[str]]:
    """Return the rows of `included`, or else of all but `excluded`, and the tickers with none."""
    is_selected = np.full(len(rows.tickers), not included)
    for name in included or excluded:
        is_selected[require_ticker(rows, name, "--only" if included else "--x")] = bool(included)
    if not is_selected.all():
        rows = rows.select_rows(is_selected[rows.stock_indices])
    if not len(rows.dates):
        raise ValueError("no stock is left to fit; see --x, --only, --start and --end")
    is_empty = is_selected & (np.diff(rows.compute_offsets()) == 0)
    return rows.drop_unused_tickers(), [rows.tickers[index] for index in np.flatnonzero(is_empty)]
