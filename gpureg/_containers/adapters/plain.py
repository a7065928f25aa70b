"""The adapter of arrays and lists, which have no labels."""

import sys
from collections.abc import Collection, Sequence
from itertools import count
from math import nan
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from gpureg._containers import registry
from gpureg._containers.base import ResultKeys, Table
from gpureg._containers.labels import AxisLabels
from gpureg._lib import devices, unwrapping, validation
from gpureg._lib.array_info import get_array_info
from gpureg._lib.tracing import DETACH_HINT, is_tracked
from gpureg._lib.typing import Array

if TYPE_CHECKING:
    import pandas as pd


class PlainTable(Table):
    """An array of any library. Its results need no wrapping."""

    has_labels = False
    sort_hint = "sort y and time together, oldest first"

    def __init__(self, y: Array, axis: object, by: object, time: object) -> None:
        self.values = y if registry.ARRAY_ADAPTERS.find(y) else unwrapping.unwrap_array(y)
        self.axis = validation.normalize_axis(axis, tuple(self.values.shape))
        super().__init__(by, time)

    def get_labels(self) -> list[AxisLabels]:
        return [[(None, range(size))] for size in self.values.shape]

    def wrap_result(self, array: Array) -> Array:
        return array

    def wrap_stacked_result(self, array: Array, axis_name: str) -> Array:
        return array

    def build_result(self, array: Array, labels: list[AxisLabels], name: str) -> Array:
        return array


create_table = PlainTable


def create_step_table(name: str, step: object) -> None:
    """Return None: an array that is one time step has no time axis."""


def extract_factors(x: object, table: Table) -> None:
    """Return None: an array is one regressor."""


def to_numpy(column: Array | Sequence[object]) -> Array:
    """Return a column of labels on the host."""
    if isinstance(column, np.ndarray):
        return column
    if hasattr(column, "__dlpack__"):
        array = cast("Array", column)
        return devices.to_host(get_array_info(array), array)
    is_mixed = isinstance(column, list | tuple) and len(set(map(type, column))) > 1
    return np.asarray(column, object if is_mixed else None)  # Otherwise 1 would become "1".


labels_to_numpy = to_numpy


def encode_labels(column: Array) -> tuple[Array, Array | bool]:
    """Return integers that are equal where the labels are, and the mask of missing labels."""
    values = np.ma.getdata(column)
    is_missing: Any = np.ma.getmask(column)
    if values.dtype.kind in "biu":
        return values, is_missing
    is_missing = is_missing | ~(values == values)  # For a missing string, `!=` is false too.
    if values.dtype.kind in "mM":
        return values.view(np.int64), is_missing
    if values.dtype.kind == "f":
        return (values.astype(np.float64) + 0).view(np.int64), is_missing  # Adding 0 turns -0 to 0.
    first_rows: dict[object, int] = {}
    codes = np.fromiter(map(first_rows.setdefault, values.tolist(), count()), np.int64, len(values))
    return codes, is_missing | (codes == first_rows.get(None, -1))


def take_rows(column: Array, rows: Array) -> Array:
    """Return the elements of `column` at the indices `rows`."""
    return np.asanyarray(column[rows])


def get_name(column: object) -> None:
    """Return None: an array has no name."""


def get_timezone(column: object) -> None:
    """Return None: NumPy's dates have no time zone."""


def find_key_name(key: object, result: object, names: Collection[object]) -> None:
    """Return None: an array is no named column of a result."""


def combine_results(results: dict[str, Any], result_keys: ResultKeys) -> "pd.DataFrame":
    """Return a pandas DataFrame whose index has a level of positions for each axis."""
    import pandas as pd

    if any(hasattr(result, "__dask_graph__") for result in results.values()):
        (results,) = sys.modules["dask"].compute(results)  # Together, they share one pass.
    columns = {name: _copy_to_host(result) for name, result in results.items()}
    shape = next(iter(columns.values())).shape
    index = pd.MultiIndex.from_product(list(map(range, shape))) if len(shape) > 1 else None
    return pd.DataFrame({name: array.reshape(-1) for name, array in columns.items()}, index)


def _copy_to_host(result: Array) -> Array:
    if is_tracked(result):
        raise TypeError(
            f"to_frame cannot hold a result that is traced or differentiated; {DETACH_HINT}"
        )
    if hasattr(result, "__dlpack__") and not isinstance(result, np.ndarray):
        return devices.to_host(get_array_info(result), result)
    return np.asarray(np.ma.filled(result, nan))
