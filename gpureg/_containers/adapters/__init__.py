"""One adapter module for each kind of container, and its entry in a registry.

To add a container, write a module that implements a protocol of `base`, and register it below. The
loader's return type makes mypy check the module against that protocol. Each import is inside its
loader, since an adapter imports its library.
"""

from typing import Any

from gpureg._containers.base import ArrayAdapter, CompositeAdapter, TableAdapter, TensorAdapter
from gpureg._containers.registry import (
    ARRAY_ADAPTERS,
    COMPOSITE_ADAPTERS,
    TABLE_ADAPTERS,
    TENSOR_ADAPTERS,
    UNLABELED_ADAPTERS,
)


@UNLABELED_ADAPTERS.register("builtins", "object")
def _load_plain() -> TableAdapter[Any]:
    from gpureg._containers.adapters import plain

    return plain


@TABLE_ADAPTERS.register("pandas", "Series", "DataFrame", "Index")
def _load_pandas() -> TableAdapter[Any]:
    from gpureg._containers.adapters import pandas

    return pandas


@TABLE_ADAPTERS.register("polars", "Series", "DataFrame")
def _load_polars() -> TableAdapter[Any]:
    from gpureg._containers.adapters import polars

    return polars


@TABLE_ADAPTERS.register("xarray", "DataArray")
def _load_xarray() -> TableAdapter[Any]:
    from gpureg._containers.adapters import xarray

    return xarray


@COMPOSITE_ADAPTERS.register("pandas.api.typing", "Expression")
def _load_pandas_expressions() -> CompositeAdapter[Any]:
    from gpureg._containers.adapters import pandas_expressions

    return pandas_expressions


@COMPOSITE_ADAPTERS.register("polars", "Expr", "LazyFrame")
def _load_polars_expressions() -> CompositeAdapter[Any]:
    from gpureg._containers.adapters import polars_expressions

    return polars_expressions


@COMPOSITE_ADAPTERS.register("xarray", "Dataset")
def _load_xarray_datasets() -> CompositeAdapter[Any]:
    from gpureg._containers.adapters import xarray_datasets

    return xarray_datasets


@ARRAY_ADAPTERS.register("dask.array", "Array")
def _load_dask() -> ArrayAdapter:
    from gpureg._containers.adapters import dask

    return dask


@ARRAY_ADAPTERS.register("torch", "Tensor")
@TENSOR_ADAPTERS.register("torch", "Tensor")
def _load_torch() -> TensorAdapter:
    from gpureg._containers.adapters import torch

    return torch


@ARRAY_ADAPTERS.register("jax", "Array")
@TENSOR_ADAPTERS.register("jax", "Array")
def _load_jax() -> TensorAdapter:
    from gpureg._containers.adapters import jax

    return jax
