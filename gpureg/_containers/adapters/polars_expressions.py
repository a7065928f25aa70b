"""The adapter of polars' expressions and LazyFrames, which run when their query is collected."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np
import polars as pl
from polars import selectors

from gpureg._containers import keys
from gpureg._containers.adapters import polars as eager_polars
from gpureg._containers.base import MISSING_TIME_MESSAGE, ApplyEager, ResultKeys, Table
from gpureg._containers.cross_sections import ApplyCrossSections, CrossSectionInputs
from gpureg._containers.labels import DATE_NAME_PATTERN
from gpureg._containers.operation import Operation
from gpureg._types import x_structure
from gpureg._types.time_window import make_missing_times_error

type Query = pl.Expr | pl.LazyFrame

# In its text, these show that an expression's values are not in the order of the frame's rows.
_REORDERING = re.compile(r"\.(sort_by|reverse)\(|\belement\(\)")
_LEADING_YEAR = r"^\s*(1[7-9]|2[01])\d\d"


def extract_factors(x: Query, table: Table) -> None:
    """Return None for an expression, which is one regressor. An eager y takes no LazyFrame."""
    if isinstance(x, pl.LazyFrame):
        raise TypeError("x is a LazyFrame, but y is not; pass x.collect()")


def find_key_name(key: Query, result: object, names: Collection[object]) -> str | None:
    """Return the name of the column that `key` is, if it is a plain `pl.col`."""
    return key.meta.output_name() if isinstance(key, pl.Expr) and key.meta.is_column() else None


def combine_results(results: dict[str, Any], result_keys: ResultKeys) -> object:
    """Return one LazyFrame, or for expressions a list of named ones for `with_columns`."""
    first = next(iter(results.values()))
    if isinstance(first, pl.LazyFrame):
        return eager_polars.combine_results(results, result_keys)
    if _has_multiple_outputs(first):
        return [result.name.prefix(f"{name}_") for name, result in results.items()]
    return [result.alias(name) for name, result in results.items()]


def raise_not_eager(name: str, query: Query) -> NoReturn:
    """Raise the TypeError for an argument `name` whose values are needed now."""
    raise TypeError(
        f"{name} is a lazy {type(query).__name__}, but its values are needed now; collect it first"
    )


def apply_operation(
    apply_eager: ApplyEager,
    operation: Operation,
    y: Query,
    x: object,
    axis: object,
    by: object,
    time: object,
) -> tuple[Any, list[Any]]:
    """Return `x`, and a query for each result.

    polars shares no work among queries, so each computes only its own statistic.
    """
    outcomes = [
        _build_expressions(apply_eager, part, y, x, axis, by, time)
        if isinstance(y, pl.Expr)
        else _build_lazy_frames(apply_eager, part, y, x, axis, by, time)
        for part in operation.parts or [operation]
    ]
    return outcomes[0][0], [result for _, results in outcomes for result in results]


def _build_lazy_frames(
    apply_eager: ApplyEager,
    operation: Operation,
    y: pl.LazyFrame,
    x: object,
    axis: object,
    by: object,
    time: object,
) -> tuple[Any, list[Any]]:
    empty_frame = y.clear().collect()
    group_keys = keys.list_keys(by, lambda name: isinstance(name, str) and name in empty_frame)

    def run_on_frame(frame: pl.DataFrame, is_dry_run: bool) -> tuple[Any, list[Any]]:
        resolve_argument = partial(_collect_argument, is_dry_run=is_dry_run)
        columns = x_structure.map_regressors(lambda _, regressor: resolve_argument(regressor), x)
        groups = list(map(resolve_argument, group_keys)) or None
        return apply_eager(operation, frame, columns, axis, True, groups, resolve_argument(time))

    def compute_result(index: int, frame: pl.DataFrame) -> Any:
        return run_on_frame(frame, is_dry_run=False)[1][index]

    # The dry run validates the arguments, and gives each result's schema.
    final_x, empty_results = run_on_frame(empty_frame, is_dry_run=True)
    return final_x, [
        _map_whole_frame(y, partial(compute_result, index), result.schema)
        for index, result in enumerate(empty_results)
    ]


def _build_expressions(
    apply_eager: ApplyEager,
    operation: Operation,
    y: pl.Expr,
    x: object,
    axis: object,
    by: object,
    time: object,
) -> tuple[Any, list[Any]]:
    if axis not in (None, 0, -1):
        raise ValueError(f"axis={axis!r} is not an axis of an expression; leave it out")
    if operation.is_timed and (time is None or time is False):
        raise make_missing_times_error(operation.win, "an expression has no times")
    if by is not None and time is None:
        raise ValueError(MISSING_TIME_MESSAGE)
    group_keys = keys.list_keys(by, lambda name: isinstance(name, str))
    arguments = x_structure.name_regressors(x) | {
        f"by[{i}]": key for i, key in enumerate(group_keys)
    }
    arguments |= {} if time is None or time is False else {"time": time}
    inputs = [_to_expression(name, argument) for name, argument in arguments.items()]
    if checks_order := time is None and not _REORDERING.search(str(y)):
        inputs.append(_build_order_flags())
    output_count = operation.count_outputs(x)

    def compute_result(index: int, y_column: pl.Series, *input_columns: pl.Series) -> Any:
        if checks_order:
            _check_row_order(input_columns[-1])
        columns = dict(zip(arguments, input_columns, strict=False))
        x_columns = x_structure.map_regressors(lambda name, _: columns.pop(name), x)
        dates = columns.pop("time", time)
        groups = list(columns.values()) or None
        return apply_eager(operation, y_column, x_columns, None, True, groups, dates)[1][index]

    def build_expression(index: int) -> pl.Expr:
        # This has the result's dtype: Float32 for Float32 and Float16, and else Float64.
        floats = y / 1.0 * pl.lit(1, pl.Float32)
        if _has_multiple_outputs(y):
            dtype, column = pl.self_dtype(), floats
        else:
            dtype, column = pl.dtype_of(floats), y
        if operation.stacked_axis_name:
            dtype = dtype.wrap_in_array(width=output_count)
        if not inputs:
            return column.map_batches(partial(compute_result, index), dtype)
        return pl.map_batches([column, *inputs], lambda batch: compute_result(index, *batch), dtype)

    results = list(map(build_expression, range(1 if operation.stacked_axis_name else output_count)))
    return x, results


def map_cross_sections(
    apply_eager: ApplyCrossSections, y: Query, inputs: CrossSectionInputs
) -> Query:
    """Return a query that calls `apply_eager` once, on all columns of `y`."""
    if isinstance(y, pl.LazyFrame):
        return _map_lazy_frame(apply_eager, y, inputs)
    expressions: list[pl.Expr] = []

    def append_expression(name: str, argument: object) -> None:
        expressions.append(_to_expression(name, argument))

    inputs.map_columns(append_expression)

    def compute_result(batch: Sequence[pl.Series]) -> Any:
        y_column, columns = batch[0], iter(batch[1:])
        # Without names, no input is taken for a key column of y.
        arguments = inputs.map_columns(lambda *_: next(columns).alias(""))
        if y_column.dtype != pl.Struct:
            return apply_eager(y_column, *arguments)
        return apply_eager(y_column.struct.unnest(), *arguments).to_struct(y_column.name)

    floats = y / 1.0 * pl.lit(1, pl.Float32)  # Float32 for narrow floats, and else Float64.
    if not _has_multiple_outputs(y):
        return pl.map_batches([y, *expressions], compute_result, pl.dtype_of(floats))
    fields = pl.struct(floats)

    def compute_fields(batch: Sequence[pl.Series]) -> Any:
        return compute_result(batch).cast(batch[0].dtype)

    return pl.map_batches(
        [fields, *expressions], compute_fields, pl.dtype_of(fields)
    ).struct.unnest()


def _map_lazy_frame(
    apply_eager: ApplyCrossSections, y: pl.LazyFrame, inputs: CrossSectionInputs
) -> pl.LazyFrame:
    def run_on_frame(frame: pl.DataFrame, is_dry_run: bool = False) -> Any:
        return apply_eager(
            frame, *inputs.map_columns(lambda _, c: _collect_argument(c, is_dry_run))
        )

    return _map_whole_frame(y, run_on_frame, run_on_frame(y.clear().collect(), True).schema)


def _collect_argument(argument: Any, is_dry_run: bool) -> object:
    """Return an argument of a LazyFrame's function in memory. In a dry run it has no rows."""
    if isinstance(argument, pl.LazyFrame):
        return (argument.clear() if is_dry_run else argument).collect()
    has_values = keys.is_column(argument) and not isinstance(argument, pl.Expr)
    return argument[:0] if has_values and is_dry_run else argument


def _map_whole_frame(
    y: pl.LazyFrame, function: Callable[[pl.DataFrame], pl.DataFrame], schema: pl.Schema
) -> pl.LazyFrame:
    # A row's result depends on other rows and on the keys, so no filter may move before it.
    return y.map_batches(
        function,
        schema=schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


@cache
def _build_order_flags() -> pl.Expr:
    """Return one struct that describes each date column of the frame that it is evaluated on.

    The field "+name" is whether that column never decreases, and "-name" whether it never
    increases. Text sorts by date only if it starts with the year, which is the field "?name".
    """
    named = selectors.matches(DATE_NAME_PATTERN)
    texts = named & selectors.string()
    columns = selectors.date() | selectors.datetime() | (named & selectors.integer()) | texts
    dates = columns.as_expr().drop_nulls()
    return pl.struct(
        pl.lit(True).alias("gpureg_placeholder"),  # A struct must have a field.
        dates.is_sorted().name.prefix("+"),
        dates.is_sorted(descending=True).name.prefix("-"),
        texts.as_expr().str.contains(_LEADING_YEAR).all().name.prefix("?"),
    )


def _check_row_order(order_flags: pl.Series) -> None:
    """Raise if `_build_order_flags` shows that a date column decreases, and none increases."""
    flags = order_flags[0] if len(order_flags) else {}
    names = [field[1:] for field in flags if field.startswith("+")]
    unsorted = [name for name in names if not (flags[f"+{name}"] and flags.get(f"?{name}", True))]
    if unsorted and all(name in unsorted or flags[f"-{name}"] for name in names):
        name = unsorted[0]
        raise ValueError(
            f"the frame's column {name!r} must not decrease, and if it is text must start with the "
            f"year; sort the frame oldest first, or for a long table pass by= and time={name!r}, "
            "or pass time=False if the rows are in order"
        )


def _has_multiple_outputs(expression: pl.Expr) -> bool:
    """Return whether `expression` has a selector, apart from that in a nested call's date check."""
    if not expression.meta.has_multiple_outputs() or expression.meta.eq(_build_order_flags()):
        return False
    inputs = expression.meta.pop()
    return not inputs or any(map(_has_multiple_outputs, inputs))


def _to_expression(name: str, argument: object) -> pl.Expr:
    if isinstance(argument, str):
        return pl.col(argument)
    if isinstance(argument, pl.Series | list) or (
        type(argument) is np.ndarray and argument.ndim == 1
    ):
        return pl.lit(pl.Series(argument))
    if not isinstance(argument, pl.Expr):
        raise TypeError(
            f"{name} is a {type(argument).__name__}, but y is an expression; pass a column's name, "
            "an expression or a Series"
        )
    if _has_multiple_outputs(argument):
        raise ValueError(f"{name} selects several columns; pass a list with one item for each")
    return argument
