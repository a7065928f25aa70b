"""Select the statistics that `OLS.summary` shows, and arrange them in tables."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpureg._lib.formatting import TableRow
from gpureg._lib.typing import Array, Shape
from gpureg._ols.labels import format_name
from gpureg._ols.number_formats import (
    NumberFormat,
    choose_column_format,
    format_count,
    format_estimate,
    format_pvalue,
    format_r2,
    format_statistic,
)
from gpureg._ols.queries import INTERCEPT_STATISTICS, RANK_DEFICIENT, BreuschPagan, Query
from gpureg._ols.specification import Specification
from gpureg._ols.summary_tables import Summary, SummaryTable

# The NumPy arrays that each query gave, by the name of its statistic.
type Results = dict[str, list[Array]]

_SLOPE_STATISTICS = ("slope", "stderr", "tstat", "pvalue")
# Pickles of a `Summary` from version 0.1.0 name its parts like this.
_Row, _Table = TableRow, SummaryTable


class _Coefficient(NamedTuple):
    """The name of a coefficient, and its statistics for each series."""

    name: str
    estimate: Array
    stderr: Array
    tstat: Array
    pvalue: Array
    ci_low: Array
    ci_high: Array


class _Column(NamedTuple):
    """A titled statistic, with a value for each series."""

    title: str
    values: Array
    format_value: NumberFormat


def build_summary(
    specification: Specification,
    shape: Shape,
    evaluate_queries: Callable[[Sequence[Query]], Results],
    level: float,
    series_names: list[str] | None,
) -> Summary:
    """Return the summary of a fit whose statistics have `shape`.

    `evaluate_queries` is called once, so that Dask reads y once. `series_names` default to indices.
    """
    results = evaluate_queries(_list_queries(specification, level, is_single_series=not shape))
    coefficients, (reasons,) = _collect_coefficients(specification, results), results["reason"]
    if not shape:
        tables = [_tabulate_coefficients(coefficients, level), _tabulate_model(results)]
        footnote = f"Incomplete: {reasons.item()}." if reasons.item() else ""
        return Summary(_format_title(specification, ""), tables, footnote)
    columns = _list_series_columns(specification.regressor_count, coefficients, results, level)
    title = _format_title(specification, f" of {reasons.size:,} series")
    incomplete_count = np.count_nonzero(reasons != "")
    footnote = f"Incomplete: {incomplete_count:,} series." if incomplete_count else ""
    return Summary(title, [_tabulate_series(columns, reasons, series_names)], footnote)


def _list_queries(
    specification: Specification, level: float, is_single_series: bool
) -> list[Query]:
    """Return the queries of a summary. For many series, none reads the observations again."""
    names = ["reason", "nobs", "r2", *_SLOPE_STATISTICS]
    queries = [Query("conf_int", (level,))]
    if specification.model.intercept:
        names += INTERCEPT_STATISTICS
    if is_single_series:
        names += ["resid_std", "durbin_watson", "loglik", "aic", "bic"]
        if specification.regressor_count or specification.absorbed_count:
            names += ["adj_r2", "f", "f_pvalue"]
        if specification.regressor_count and not specification.absorbed_count:
            queries.append(Query("breusch_pagan", (True,)))
    return [*queries, *map(Query, names)]


def _collect_coefficients(specification: Specification, results: Results) -> list[_Coefficient]:
    """Return each coefficient, with any intercept first."""
    names = [format_name(label) for label in specification.regressor_labels]
    statistics = [results[name] for name in _SLOPE_STATISTICS]
    if specification.model.intercept:
        names.insert(0, "intercept")
        pairs = zip(INTERCEPT_STATISTICS, statistics, strict=True)
        statistics = [results[name] + slope_arrays for name, slope_arrays in pairs]
    lower_bounds, upper_bounds = np.moveaxis(results["conf_int"][0], (-1, -2), (0, 1))
    rows = zip(names, *statistics, lower_bounds, upper_bounds, strict=True)
    return [_Coefficient(*row) for row in rows]


def _format_title(specification: Specification, series_clause: str) -> str:
    model, cov, lags = specification.model, specification.cov, specification.lags
    method = "Weighted" if model.has_sample_weights else "Ordinary"
    origin_clause = "" if model.intercept else " through the origin (R-squared is uncentred)"
    errors = "clustered errors" if cov == "cluster" else f"{cov} errors"
    if specification.absorbed_count:
        errors = f"fixed effects and {errors}"
    if cov == "HAC":
        errors += ", default lags" if lags is None else f", lags={lags}"
    return f"{method} least squares{series_clause}{origin_clause}, with {errors}"


def _format_bound_titles(level: float) -> list[str]:
    return [f"{100 * level:.10g}% {bound}" for bound in ("low", "high")]


def _tabulate_coefficients(coefficients: list[_Coefficient], level: float) -> SummaryTable:
    """Return the table of one series' coefficients."""

    def format_row(coefficient: _Coefficient) -> TableRow:
        cells = [
            coefficient.name,
            format_estimate(float(coefficient.estimate)),
            format_estimate(float(coefficient.stderr)),
            format_statistic(float(coefficient.tstat)),
            format_pvalue(float(coefficient.pvalue)),
            format_estimate(float(coefficient.ci_low)),
            format_estimate(float(coefficient.ci_high)),
        ]
        return TableRow(cells)

    header = ["", "coef", "stderr", "tstat", "pvalue", *_format_bound_titles(level)]
    return SummaryTable(header, [format_row(coefficient) for coefficient in coefficients])


def _tabulate_model(results: Results) -> SummaryTable:
    """Return the table of one series' model statistics, as columns of titles and values."""
    has_regressors = "f" in results
    entries = [
        _Column("Observations", results["nobs"][0], format_count),
        _Column("Residual std", results["resid_std"][0], format_estimate),
        _Column("Durbin-Watson", results["durbin_watson"][0], format_statistic),
    ]
    if "breusch_pagan" in results:
        test = BreuschPagan(*results["breusch_pagan"])
        entries.append(_Column("Breusch-Pagan p", test.f_pvalue, format_pvalue))
    elif has_regressors:  # A blank cell keeps the other entries in their columns.
        entries.append(_Column("", results["nobs"][0], lambda _: ""))
    if has_regressors:
        entries += [
            _Column("R-squared", results["r2"][0], format_r2),
            _Column("Adj. R-squared", results["adj_r2"][0], format_r2),
            _Column("F", results["f"][0], format_statistic),
            _Column("p of F", results["f_pvalue"][0], format_pvalue),
        ]
    entries += [
        _Column("Log-likelihood", results["loglik"][0], format_statistic),
        _Column("AIC", results["aic"][0], format_statistic),
        _Column("BIC", results["bic"][0], format_statistic),
    ]
    pairs = [(entry.title, entry.format_value(float(entry.values))) for entry in entries]
    row_count = 4 if has_regressors else 3
    rows = [
        TableRow([cell for pair in pairs[index::row_count] for cell in pair])
        for index in range(row_count)
    ]
    return SummaryTable([], rows, label_columns=(0, 2, 4))


def _list_series_columns(
    regressor_count: int, coefficients: list[_Coefficient], results: Results, level: float
) -> list[_Column]:
    """Return the columns of the table of many series.

    With several regressors, each coefficient has its t statistic. Otherwise the last coefficient
    has all of its statistics.
    """
    columns = [_Column("nobs", results["nobs"][0], format_count)]
    for coefficient in coefficients:
        estimate_format = choose_column_format(coefficient.estimate)
        columns.append(_Column(coefficient.name, coefficient.estimate, estimate_format))
        if regressor_count > 1:
            columns.append(_Column("tstat", coefficient.tstat, format_statistic))
    if regressor_count <= 1:
        last, estimate_format = coefficients[-1], columns[-1].format_value
        low_title, high_title = _format_bound_titles(level)
        columns += [
            _Column("stderr", last.stderr, choose_column_format(last.stderr)),
            _Column("tstat", last.tstat, format_statistic),
            _Column("pvalue", last.pvalue, format_pvalue),
            _Column(low_title, last.ci_low, estimate_format),
            _Column(high_title, last.ci_high, estimate_format),
        ]
    if regressor_count:  # Without residual degrees of freedom, R² is 1, which is uninformative.
        has_r2 = np.isin(results["reason"][0], ["", RANK_DEFICIENT])
        columns.append(_Column("r2", np.where(has_r2, results["r2"][0], np.nan), format_r2))
    return columns


def _tabulate_series(
    columns: list[_Column], reasons: Array, series_names: list[str] | None
) -> SummaryTable:
    """Return the table with a row for each series. An incomplete row ends with its reason."""
    if series_names is None:
        names = [",".join(map(str, index)) for index in np.ndindex(reasons.shape)]
    else:
        names = [format_name(name) for name in series_names]
    texts = [map(column.format_value, column.values.ravel().tolist()) for column in columns]
    rows = [
        TableRow(_blank_nan_cells(cells) if reason else cells, reason)
        for reason, *cells in zip(reasons.flat, names, *texts, strict=True)
    ]
    return SummaryTable(["series", *(column.title for column in columns)], rows)


def _blank_nan_cells(cells: list[str]) -> list[str]:
    """Return `cells` with "nan" blanked, and dropped from the end to make room for the reason."""
    last_index = max(index for index, cell in enumerate(cells) if cell != "nan")
    return ["" if cell == "nan" else cell for cell in cells[: last_index + 1]]
