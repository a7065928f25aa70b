"""Combine the statistics of a fit into one flat table, for `to_frame`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from gpureg._containers import keys, registry
from gpureg._containers.base import ResultKeys

# The `(axis, by, time)` of a moving call, whose results repeat y's key columns.
type KeyArguments = tuple[object, object, object]


def build_flat_table(
    statistics: Mapping[str, object],
    key_arguments: KeyArguments | None = None,
    regressor_names: Sequence[str] | None = None,
) -> Any:
    """Return a table with a row for each element of a statistic, and a column for each statistic.

    A value of `statistics` is a result, or a tuple or dict with a result for each regressor.
    `key_arguments` is None for results of `Table.build_result`, such as those of a stream.
    `regressor_names` replace the indices of a tuple in the column names.
    """
    results: dict[str, object] = {}
    for name, result in _name_results(statistics, regressor_names):
        if name in results:
            raise ValueError(f"two regressors in x give the column name {name!r}; rename one")
        results[name] = result
    result_keys = (
        ResultKeys(*key_arguments)
        if key_arguments
        else ResultKeys(statistic_name=next(iter(statistics)))
    )
    first_result = next(iter(results.values()))
    adapter = registry.COMPOSITE_ADAPTERS.find(first_result)
    return (adapter or registry.get_table_adapter(first_result)).combine_results(
        results, result_keys
    )


def _name_results(
    statistics: Mapping[str, object], regressor_names: Sequence[str] | None
) -> Iterator[tuple[str, object]]:
    for name, value in statistics.items():
        if isinstance(value, tuple | dict):
            labels = regressor_names or range(len(value))
            pairs = zip(labels, value, strict=True) if isinstance(value, tuple) else value.items()
            for label, result in pairs:
                levels = label if isinstance(label, tuple) else (label,)
                yield "_".join(map(str, (name, *levels))), result
        else:
            yield name, value


def find_key_names(result: object, names: Collection[object], result_keys: ResultKeys) -> set[Any]:
    """Return the `names` in `result` that `by` or `time` refer to, by name or by value."""

    def is_name(key: object) -> bool:
        return not (keys.is_column(key) or key is None or key is False) and key in names

    key_names = set()
    for key in (*keys.list_keys(result_keys.by, is_name), result_keys.time):
        if is_name(key):
            key_names.add(key)
        elif adapter := registry.find_container_adapter(key):
            key_names.add(adapter.find_key_name(key, result, names))
    return key_names - {None}


def find_equal_column(key: Any, result: Any, names: Collection[object]) -> object:
    """Return the name of the labelled column `key`, if `result` has an equal column so named."""
    if key.name not in result:
        return None
    column = result[key.name]  # The sample of a LazyFrame has no rows.
    return key.name if type(key) is type(column) and column.equals(key[: len(column)]) else None


def check_key_names(key_names: Sequence[object], statistic_names: Collection[str]) -> None:
    """Raise if one of y's key columns has the name of a statistic's column."""
    if duplicates := [name for name in key_names if name in statistic_names]:
        raise ValueError(
            f"y's key column {duplicates[0]!r} has the name of a statistic; rename that column"
        )
