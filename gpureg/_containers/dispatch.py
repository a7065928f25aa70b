"""Run an operation on any container: read it, align `x`, run on arrays, and wrap the results."""

from functools import partial
from typing import Any

from gpureg._containers import registry
from gpureg._containers.base import Table, convert_name_list
from gpureg._containers.long_format.execution import adapt_to_rows
from gpureg._containers.operation import Operation
from gpureg._containers.time_windows import create_timed_table
from gpureg._lib import unwrapping, validation


def create_table(
    y: object, axis: object = None, by: object = None, time: object = None, calendar: object = None
) -> Table:
    """Return `y` as an array with its labels. The other arguments are those of `slope`."""
    table = registry.get_table_adapter(y).create_table(y, axis, by, time)
    if calendar is not None:
        table.set_calendar(calendar)
    return table


def check_eager(name: str, value: object) -> None:
    """Raise TypeError unless the argument `name` holds one array of values that is in memory."""
    if adapter := registry.COMPOSITE_ADAPTERS.find(value):
        adapter.raise_not_eager(name, value)
    if unwrapping.is_lazy(value):
        raise TypeError(
            f"{name} is a lazy {type(value).__name__}, but its values are needed now; "
            "compute it first"
        )


def apply_operation(
    operation: Operation,
    y: object,
    x: object,
    axis: object,
    pad: object,
    by: object,
    time: object,
    calendar: object = None,
) -> tuple[Any, list[Any]]:
    """Return `x` in its final structure, and the results of `operation` in the container of `y`.

    The structure of `x` is an array, a tuple or a dict. A table of factors becomes a dict.
    """
    is_padded = validation.validate_bool("pad", pad)
    if composite_adapter := registry.COMPOSITE_ADAPTERS.find(y):
        apply_eager = partial(apply_operation, calendar=calendar)
        x = convert_name_list(x)
        return composite_adapter.apply_operation(apply_eager, operation, y, x, axis, by, time)

    split_regressors = operation.split_regressors
    if operation.is_timed:
        table, operation = create_timed_table(operation, y, axis, by, time, calendar)
        x, is_padded = table.align_regressors(x), True
    else:
        table = create_table(y, axis, by, time, calendar)
        x = table.align_regressors(x)
        if by is None:
            table.check_single_series()
        if rows := table.locate_wide_rows() if by is None else table.index_rows(requires_time=True):
            operation.count_outputs(x)  # `adapt_to_rows` needs a validated window.
            operation = adapt_to_rows(operation, rows)
        is_padded = is_padded or table.has_labels or by is not None or calendar is not None

    results, array_adapter = [], registry.ARRAY_ADAPTERS.find(table.values)
    for regressors in split_regressors(x):
        arguments = (table.values, regressors, table.axis, is_padded)
        if array_adapter:
            results += array_adapter.apply_operation(operation, *arguments)
        else:
            results += operation.split_outputs(operation.run(*arguments))
    if operation.stacked_axis_name:
        return x, [table.wrap_stacked_result(results[0], operation.stacked_axis_name)]
    return x, [table.wrap_result(result) for result in results]
