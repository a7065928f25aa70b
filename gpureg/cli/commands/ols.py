"""`gpureg ols`: one fit for each stock, over all of its dates, or one for each date."""

import time
from argparse import Namespace
from collections.abc import Sequence
from functools import partial

import numpy as np

import gpureg
from gpureg._lib.formatting import escape_text
from gpureg._lib.typing import Array
from gpureg._lib.validation import validate_choices, validate_fraction
from gpureg.cli.batches import Batch, build_batch, iter_batches
from gpureg.cli.commands.fitting import (
    Statistic,
    flatten_statistics,
    load_dataset,
    translate_errors,
)
from gpureg.cli.dataset import Dataset
from gpureg.cli.output import files, plots, report
from gpureg.cli.terminal import format_date

DEFAULT_STATS = ("slope", "intercept", "stderr", "tstat", "pvalue", "r2", "nobs", "intercept_tstat")
SUPPORTED_STATS = (
    *DEFAULT_STATS,
    *("ci_low", "ci_high", "corr", "intercept_stderr", "intercept_pvalue", "effects"),
    *("adj_r2", "resid_std", "f", "f_pvalue", "loglik", "aic", "bic", "durbin_watson", "bp_pvalue"),
)


def run_command(options: Namespace) -> None:
    """Print a row for each fit, or the summary of a single stock, and write the requested files."""
    # A fit through the origin has no intercept to test.
    names = options.stats or (DEFAULT_STATS[:-1] if options.no_intercept else DEFAULT_STATS)
    with translate_errors():
        validate_choices("stats", names, SUPPORTED_STATS)
        validate_fraction("level", options.level)
    if "effects" in names and len(options.absorb) != 1:
        raise ValueError("--stats effects needs exactly one --absorb")
    if options.by == "date":
        _validate_cross_section_options(options, names)
    dataset = load_dataset(options)
    with translate_errors():
        seconds = (_report_dates if options.by == "date" else _report_stocks)(dataset, names)
    report.print_footer(dataset, seconds)


def _validate_cross_section_options(options: Namespace, names: Sequence[str]) -> None:
    if not options.x:
        raise ValueError("--by date needs regressors; name columns beside the prices with --x")
    if options.cov == "HAC" or "durbin_watson" in names:
        raise ValueError("--cov HAC and durbin_watson need an order in time; omit it or --by date")
    if options.plot:
        raise ValueError("--plot draws stocks, not dates; omit it or --by date")


def _print_title(dataset: Dataset, model: str) -> None:
    span = " to ".join(map(format_date, dataset.calendar.dates[[0, -1]]))
    absorbed = f"absorbing {', '.join(dataset.options.absorb)}, " * bool(dataset.options.absorb)
    report.print_title(dataset, model, f"{absorbed}from {span}")


def _print_fits(heading: str, labels: list[str], stats: dict[str, Array], reasons: Array) -> None:
    """Print a row for each of `labels`, and then those whose fit has one of `reasons`."""
    table = {name: report.format_statistic(name, values) for name, values in stats.items()}
    report.print_table({heading: labels, **table})
    for reason in filter(None, dict.fromkeys(reasons)):
        incomplete = [labels[index] for index in np.flatnonzero(reasons == reason)]
        report.print_omitted_stocks(f"incomplete ({reason})", incomplete)


def _report_stocks(dataset: Dataset, names: Sequence[str]) -> float:
    """Fit each stock, output the statistics `names`, and return the seconds that fitting took."""
    options, tickers = dataset.options, dataset.rows.tickers
    _check_categories_vary(dataset)
    stats, reasons, seconds = _fit_stocks(dataset, names)
    if options.out:
        last_dates = dataset.rows.dates[dataset.offsets[1:] - 1]
        files.write_results(options.out, tickers, np.arange(len(tickers)), last_dates, stats)
    if options.plot:
        plots.plot_ols(dataset, np.flatnonzero(reasons == ""), partial(_fit_stock, dataset))

    _print_title(dataset, "fit" if dataset.regressors else "trend")
    if len(tickers) == 1 and not options.stats:
        print(escape_text(tickers[0]), _fit_stock(dataset, 0).summary(options.level), sep="\n")
    else:
        _print_fits("ticker", tickers, stats, reasons)
    return seconds


def _check_categories_vary(dataset: Dataset) -> None:
    """Reject an absorbed column that is constant for each stock, as an industry usually is."""
    rows, starts = dataset.rows, dataset.offsets[:-1]
    for name in dataset.options.absorb:
        codes = rows.extras[name]
        if not (np.fmin.reduceat(codes, starts) < np.fmax.reduceat(codes, starts)).any():
            raise ValueError(
                f"--absorb {name!r} has one category for each stock, so it cannot affect their "
                "fits; pass --by date to fit each date over all stocks"
            )


def _report_dates(dataset: Dataset, names: Sequence[str]) -> float:
    """Fit each date, output the statistics `names`, and return the seconds that fitting took."""
    if shared := [name for name, benchmark in dataset.regressors.items() if benchmark]:
        raise ValueError(
            f"--x {shared[0]!r} is the same for all stocks on a date; with --by date, name columns "
            "beside the prices"
        )
    start_time = time.perf_counter()
    batch = build_batch(dataset, 0, len(dataset.rows.tickers)).map_columns(
        lambda values: values[: len(dataset.rows.dates)]  # Without the padding.
    )
    dates, date_indices = np.unique(batch.dates, return_inverse=True)
    fit = _fit_columns(dataset.options, batch, by=date_indices, time=False)
    stats = _collect_statistics(dataset, batch, fit, names)
    seconds = time.perf_counter() - start_time
    if dataset.options.out:
        files.write_results(dataset.options.out, [], None, dates, stats)
    _print_title(dataset, "cross-sectional fits")
    _print_fits("date", [format_date(date) for date in dates], stats, fit.reason)
    return seconds


def _fit_columns(options: Namespace, batch: Batch, **keywords: object) -> gpureg.OLS:
    """Return `gpureg.ols` of `batch`, with the keywords that `options` set and then `keywords`."""
    arguments = {name: getattr(options, name) for name in ("engine", "cov", "lags")}
    arguments |= {
        "weights": batch.weights,
        "absorb": [batch.categories[name] for name in options.absorb] or None,
        "clusters": batch.categories.get(options.clusters),
        "fit_intercept": not options.no_intercept,
    }
    arguments.update(keywords)
    return gpureg.ols(batch.y, batch.x, **arguments)


def _add_time_regressor(batch: Batch) -> Batch:
    """Return `batch`, with time as its regressor if it has none."""
    return batch._replace(x=batch.x or {"time": batch.compute_positions().astype(float)})


def _fit_stock(dataset: Dataset, index: int) -> gpureg.OLS:
    """Return the fit of the stock at `index`, as that of a single series."""
    batch = _add_time_regressor(build_batch(dataset, index, index + 1))
    return _fit_columns(dataset.options, batch.map_columns(batch.scatter_rows), engine="array")


def _fit_stocks(dataset: Dataset, names: Sequence[str]) -> tuple[dict[str, Array], Array, float]:
    """Return each stock's statistics `names`, its `OLS.reason`, and the seconds taken."""

    def fit_batch(batch: Batch) -> dict[str, Array]:
        batch = _add_time_regressor(batch)
        fit = _fit_columns(dataset.options, batch, **batch.keys)
        columns = _collect_statistics(dataset, batch, fit, names) | {"reason": fit.reason}
        stock_count = batch.stocks.stop - batch.stocks.start
        return {name: values[:stock_count] for name, values in columns.items()}

    fit_batch(build_batch(dataset, 0, 1))  # This call compiles the kernel, so it is not timed.
    start_time = time.perf_counter()
    parts = [fit_batch(batch) for batch in iter_batches(dataset)]
    stats = {name: np.concat([part[name] for part in parts]) for name in parts[0]}
    return stats, stats.pop("reason"), time.perf_counter() - start_time


def _collect_statistics(
    dataset: Dataset, batch: Batch, fit: gpureg.OLS, names: Sequence[str]
) -> dict[str, Array]:
    """Return the columns of the statistics `names`, from the `fit` of `batch`."""
    return flatten_statistics(
        {
            name: _get_effects(dataset, batch, fit)
            if name == "effects"
            else _get_statistic(fit, name, list(batch.x), dataset.options.level)
            for name in names
        }
    )


def _get_effects(dataset: Dataset, batch: Batch, fit: gpureg.OLS) -> Statistic:
    """Return the effect of each category in the files, by label. `batch` may lack some."""
    (name,) = dataset.options.absorb
    labels, codes = dataset.rows.categories[name], batch.categories[name]
    effects = np.full((len(labels), len(fit.effects)), np.nan)
    effects[np.unique(codes[~np.isnan(codes)]).astype(int)] = fit.effects.T
    return dict(zip(labels, effects, strict=True))


def _get_statistic(fit: gpureg.OLS, name: str, regressors: list[str], level: float) -> Statistic:
    if name in ("ci_low", "ci_high"):
        bounds = fit.conf_int(level)[:, -len(regressors) :, int(name == "ci_high")]
        return dict(zip(regressors, bounds.T, strict=True))
    values: Statistic = fit.breusch_pagan().f_pvalue if name == "bp_pvalue" else getattr(fit, name)
    return values
