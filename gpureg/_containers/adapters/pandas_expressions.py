"""The adapter of `pd.col` expressions, which pandas evaluates on a DataFrame later."""

from collections.abc import Collection
from functools import partial
from typing import Any, NoReturn

import pandas as pd
from pandas.api.typing import Expression

from gpureg._containers import keys
from gpureg._containers.adapters import pandas_columns, pandas_indexes
from gpureg._containers.adapters.pandas import PandasTable
from gpureg._containers.base import ApplyEager, ResultKeys, Table
from gpureg._containers.cross_sections import ApplyCrossSections, CrossSectionInputs
from gpureg._containers.labels import YEAR_NAMES
from gpureg._containers.operation import Operation
from gpureg._lib import unwrapping
from gpureg._types import x_structure


def extract_factors(x: Expression, table: Table) -> None:
    """Return None: an expression is one regressor."""


def find_key_name(key: Expression, result: object, names: Collection[object]) -> object:
    """Return the one of `names` for which `key` is `pd.col(name)`, or None."""
    return pandas_columns.find_expression_column(key, names)


def combine_results(results: dict[str, Expression], result_keys: ResultKeys) -> object:
    """Return the expressions by name, for `DataFrame.assign(**results)`."""
    return results


def raise_not_eager(name: str, expression: Expression) -> NoReturn:
    """Raise the TypeError for an argument `name` whose values are needed now."""
    unwrapping.reject_pandas_expression(expression, name)
    raise AssertionError("every pandas expression is refused")


def _check_row_order(frame: pd.DataFrame) -> pd.Series | None:
    """Raise unless `frame` is one series, oldest first. Return its date column, if that is time."""
    year_indices = [
        index
        for index, (name, dtype) in enumerate(frame.dtypes.items())
        if name in YEAR_NAMES and dtype.kind in "iuf"
    ]
    indices = sorted({*pandas_indexes.find_date_columns(frame), *year_indices})
    table = PandasTable(frame.iloc[:, indices], 0, None, None)
    table.check_single_series()
    return table.time.column if table.time and table.time is table.date_column else None


def _is_name(frame: pd.DataFrame, name: object) -> bool:
    return not keys.is_column(name) and (name in frame or name in frame.index.names)


def _resolve_argument(frame: pd.DataFrame, argument: object) -> object:
    """Return the values of an expression or a column name, and any other `argument` unchanged."""
    if isinstance(argument, Expression):
        return pandas_columns.evaluate_expression(frame, argument)
    if argument is None or argument is False or not _is_name(frame, argument):
        return argument
    return frame.get(argument, argument)  # An index level stays a name.


def map_cross_sections(
    apply_eager: ApplyCrossSections, y: Expression, inputs: CrossSectionInputs
) -> Expression:
    """Return an expression that calls `apply_eager` on the columns of its DataFrame."""

    def compute_result(frame: pd.DataFrame) -> pd.Series:
        columns = inputs.map_columns(lambda _, argument: _resolve_argument(frame, argument))
        return apply_eager(_resolve_argument(frame, y), *columns)

    return Expression(compute_result, f"gpureg({y!r})")


def apply_operation(
    apply_eager: ApplyEager,
    operation: Operation,
    y: Expression,
    x: object,
    axis: object,
    by: object,
    time: object,
) -> tuple[Any, list[Any]]:
    """Return `x`, and an expression for each result. Each computes only its own statistic."""
    if isinstance(x_structure.strip_weights(x), pd.DataFrame):
        raise TypeError("x is a DataFrame, but y is an expression; pass a dict of its columns")

    def compute_result(part: Operation, index: int, frame: pd.DataFrame) -> pd.Series:
        is_name, resolve_argument = partial(_is_name, frame), partial(_resolve_argument, frame)
        columns = x_structure.map_regressors(lambda _, regressor: resolve_argument(regressor), x)
        groups = keys.map_keys(resolve_argument, by, is_name)
        dates = _check_row_order(frame) if by is time is None else resolve_argument(time)
        return apply_eager(part, resolve_argument(y), columns, axis, True, groups, dates)[1][index]

    # `Expression.pipe` cannot reach the DataFrame, whose columns and levels `by` may name.
    return x, [
        Expression(partial(compute_result, part, index), f"gpureg({y!r})")
        for part in operation.parts or [operation]
        for index in range(1 if part.stacked_axis_name else part.count_outputs(x))
    ]
