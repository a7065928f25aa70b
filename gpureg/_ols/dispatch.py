"""Choose the wrappers that the container of y needs, and run the fit through them."""

from functools import partial

from gpureg._containers import keys, registry
from gpureg._containers.base import Table
from gpureg._containers.dispatch import create_table
from gpureg._containers.labels import AxisLabels
from gpureg._containers.long_format.rows import RowIndex
from gpureg._lib.unwrapping import reject_pandas_expression
from gpureg._ols.array_fit import fit_arrays
from gpureg._ols.category_arguments import attach_codes, encode_categories
from gpureg._ols.covariance import compute_max_lag
from gpureg._ols.interface import OLS
from gpureg._ols.sample import is_fusable
from gpureg._ols.specification import Covariance
from gpureg._ols.wrappers.base import FitFunction
from gpureg._ols.wrappers.grouped import GroupedOLS
from gpureg._ols.wrappers.labeled import LabeledOLS
from gpureg._ols.wrappers.reindexed import ReindexedOLS
from gpureg._types.arguments import Axis, Engine
from gpureg._types.x_structure import count_slopes


def dispatch_ols(
    y: object,
    x: object,
    *,
    weights: object,
    absorb: object,
    clusters: object,
    fit_intercept: bool,
    cov: Covariance,
    lags: int | None,
    axis: Axis,
    by: object,
    time: object,
    calendar: object,
    engine: Engine,
) -> OLS:
    """Implement `gpureg.ols`, with `fit_intercept`, `cov` and `lags` already validated.

    From the outside in, the wrappers handle labels, the array library, and the layout of the rows.
    """
    table = read_table(y, axis, by, time, calendar, absorb, clusters)
    absorbed, clustered = encode_categories(table, absorb, clusters)
    _validate_absorbed_count(len(absorbed), fit_intercept, cov)
    x_arrays, layout = attach_codes(table.align_regressors(x), absorbed, clustered)
    weight_array = table.align_regressor("weights", weights)
    fit_function: FitFunction = partial(
        fit_arrays, fit_intercept=fit_intercept, cov=cov, lags=lags, engine=engine, layout=layout
    )
    group_labels = None
    if by is not None:
        rows = table.index_rows(requires_time=False, allows_repeats=cov != "HAC")
        max_lag = compute_max_lag(cov, lags, rows.position_count)
        uses_gram = not is_fusable(count_slopes(x_arrays), bool(layout.sizes))
        fit_function = partial(GroupedOLS, fit_function, rows, max_lag, uses_gram=uses_gram)
        group_labels = _get_group_labels(table, rows)
    elif calendar_rows := _locate_calendar_rows(table, cov):
        max_lag = compute_max_lag(cov, lags, calendar_rows.position_count)
        fit_function = partial(ReindexedOLS, fit_function, calendar_rows, max_lag)
    fit_function = _wrap_for_library(fit_function, table.values)
    fit = fit_function(table.values, x_arrays, weight_array, table.axis)
    if not table.has_labels:
        return fit
    category_labels: AxisLabels = [(c.name or "category", c.labels) for c in absorbed[:1]]
    return LabeledOLS(fit, table, group_labels, category_labels, x)


def _validate_absorbed_count(count: int, fit_intercept: bool, cov: Covariance) -> None:
    """Raise if the other arguments do not allow `count` absorbed columns."""
    if count and not fit_intercept:
        raise ValueError(
            "fit_intercept=False has no effect with absorb=, whose categories span the constant; "
            "omit it, and add intercept to effects for each category's own intercept"
        )
    if count > 1 and cov in ("HC2", "HC3"):
        raise ValueError(
            f"cov={cov!r} needs leverages, which are unknown for {count} columns in absorb=; use "
            "'HC1' or 'cluster', or absorb one column"
        )


def read_table(
    y: object, axis: Axis, by: object, time: object, calendar: object, *label_arguments: object
) -> Table:
    """Return the adapter for `y`, or raise if `ols` does not support it or its axis is unclear.

    The columns of `y` that `label_arguments` name are keys, like those in `by`, and not series.
    """
    if registry.COMPOSITE_ADAPTERS.find(y):
        reject_pandas_expression(y, "y")
        raise TypeError(
            f"y is of type {type(y).__name__}, which ols cannot take; collect() a query first, or "
            "pass one variable of a Dataset"
        )
    table = _create_table_with_keys(y, axis, by, time, calendar, label_arguments)
    if table.is_axis_inferred:
        raise ValueError(
            f"y's dates lie along axis {table.axis}, which is not its default axis; pass "
            f"axis={table.axis} to fit each series over time, or the stocks' axis to fit each "
            "date's cross-section"
        )
    return table


def _create_table_with_keys(
    y: object,
    axis: Axis,
    by: object,
    time: object,
    calendar: object,
    label_arguments: tuple[object, ...],
) -> Table:
    group_keys = keys.list_keys(by, lambda key: isinstance(key, str))
    names = {name for argument in label_arguments for name in _find_column_names(y, argument)}
    names -= _find_column_names(y, by) if names else set()
    if not names:
        return create_table(y, axis, by, time, calendar)
    table = create_table(y, axis, [*group_keys, *names], time, calendar)
    table.by = table.by[: len(group_keys)]
    if by is None and time is None:
        table.time = table.find_dates()
    return table


def _find_column_names(y: object, argument: object) -> set[object]:
    """Return the columns of a frame `y` that the keys in `argument` are, by name or by value."""
    names: set[object] = set()
    columns = getattr(y, "columns", ())
    for key in keys.list_keys(argument, lambda key: isinstance(key, str)) if len(columns) else ():
        adapter = registry.find_container_adapter(key)
        if isinstance(key, str) and key in columns:
            names.add(key)
        elif adapter and not hasattr(type(key), "columns"):
            names.add(adapter.find_key_name(key, y, columns))
    return names - {None}


def _get_group_labels(table: Table, rows: RowIndex) -> AxisLabels:
    """Return the sorted labels of the groups, with a level for each key of `by`."""
    first_rows = rows.first_rows[rows.sort_series()]
    names = [key.label for key in table.by]
    if len(names) > 1 and len(set(names) - {None}) < len(names):
        names = [f"key_{index}" for index in range(len(names))]
    return [(name, key.take_rows(first_rows)) for name, key in zip(names, table.by, strict=True)]


def _locate_calendar_rows(table: Table, cov: Covariance) -> RowIndex | None:
    """Validate the order of a wide table's dates, and return their positions if some are absent.

    Every `cov` but "HAC" allows a pooled fit of a panel, whose dates repeat.
    """
    if cov == "HAC":
        table.check_single_series()
    if not table.time:
        return None
    is_increasing = keys.check_order(table.time, table.sort_hint, allows_repeats=True)
    rows = table.locate_wide_rows()
    return rows if is_increasing else None


def _wrap_for_library(fit_function: FitFunction, y: object) -> FitFunction:
    """Return `fit_function`, extended to the library of `y` if that is Dask, torch or JAX."""
    if registry.TENSOR_ADAPTERS.find(y):
        from gpureg._ols.wrappers.tensors import TensorOLS

        return partial(TensorOLS, fit_function)
    if registry.ARRAY_ADAPTERS.find(y):
        from gpureg._ols.wrappers.dask import DaskOLS

        return partial(DaskOLS, fit_function)
    return fit_function
