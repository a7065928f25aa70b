"""The adapter of xarray's Datasets. As y, each variable is a table; as x, each is a factor."""

from collections.abc import Collection
from typing import Any, NoReturn

import xarray as xr

from gpureg._containers import flat_table, keys, labels
from gpureg._containers.adapters import xarray as data_arrays
from gpureg._containers.base import ApplyEager, ResultKeys, Table
from gpureg._containers.cross_sections import ApplyCrossSections, CrossSectionInputs
from gpureg._containers.operation import Operation


def extract_factors(x: xr.Dataset, table: Table) -> dict[Any, xr.DataArray]:
    """Return the variables of `x` by name."""
    labels.check_factor_names(list(x.data_vars))
    return dict(x.data_vars)


def find_key_name(key: xr.Dataset, result: object, names: Collection[object]) -> None:
    """Return None: a Dataset is never a key."""


def combine_results(results: dict[str, xr.Dataset], result_keys: ResultKeys) -> object:
    """Return one pandas DataFrame, in which the variables form an index level named "variable"."""
    first = next(iter(results.values()))
    key_names = flat_table.find_key_names(first, first.variables, result_keys)
    key_names |= {name for name, array in first.items() if result_keys.axis not in array.dims}
    arrays = {name: item.set_coords(key_names).to_dataarray() for name, item in results.items()}
    return data_arrays.combine_results(arrays, result_keys)


def raise_not_eager(name: str, dataset: xr.Dataset) -> NoReturn:
    """Raise the TypeError for an argument `name` that must be one array."""
    raise TypeError(f"{name} is a Dataset; pass one variable, or its to_dataarray()")


def map_cross_sections(
    apply_eager: ApplyCrossSections, y: xr.Dataset, inputs: CrossSectionInputs
) -> NoReturn:
    """Raise TypeError, since the variables of a Dataset may have different dimensions."""
    raise_not_eager("y", y)


def apply_operation(
    apply_eager: ApplyEager,
    operation: Operation,
    y: xr.Dataset,
    x: object,
    axis: object,
    by: object,
    time: object,
) -> tuple[Any, list[Any]]:
    """Return `x`, and a Dataset for each result. Variables that lack `axis` pass through."""

    def is_name(key: object) -> bool:
        return isinstance(key, str) and key in y

    key_names = list(filter(is_name, (*keys.list_keys(by, is_name), time)))
    keyed = y.set_coords(key_names)
    names = [name for name, array in keyed.data_vars.items() if axis in array.dims]
    if not names:
        raise ValueError(f"y is a Dataset, so axis= must name its time, one of {tuple(y.dims)}")
    outcomes = [apply_eager(operation, keyed[name], x, axis, True, by, time) for name in names]
    key_variables = [name for name in key_names if name in y.data_vars]
    datasets = [
        keyed.assign(dict(zip(names, arrays, strict=True))).reset_coords(key_variables)
        for arrays in zip(*(results for _, results in outcomes), strict=True)
    ]
    return outcomes[0][0], datasets
