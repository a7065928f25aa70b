"""Load pickles from version 0.1.0 of the fits that wrap another fit.

Each stored wrapper becomes its counterpart in `wrappers` when its state is restored, and `result`
does the same for the innermost fits. Nothing is fitted again, so the coefficients stay as stored.
"""

import sys
from pickle import UnpicklingError
from types import SimpleNamespace
from typing import Any

import gpureg._ols.result  # noqa: F401  It registers the former module of `Model`.
from gpureg._containers import base, registry
from gpureg._containers.long_format.blocks import DenseBlock
from gpureg._containers.long_format.execution import LongColumns
from gpureg._ols.wrappers.base import OLSWrapper
from gpureg._ols.wrappers.grouped import GroupedOLS
from gpureg._ols.wrappers.labeled import LabeledOLS
from gpureg._ols.wrappers.reindexed import ReindexedOLS
from gpureg._ols.wrappers.tensors import TensorOLS

# A wrapper's state names three classes by these former modules. They load as plain records.
Columns = Sheet = Table = SimpleNamespace
for _name in "long", "sheets", "pandas", "polars", "xarray":
    sys.modules[f"gpureg._containers.{_name}"] = sys.modules[__name__]


def _convert_table(stored: SimpleNamespace) -> base.Table:
    """Return the current adapter's table for the stored y, with the stored keys."""
    y = getattr(stored, "given", stored.y)
    # As `by`, the key columns pass through, without today's inference or validation of dates.
    key_names = [y.columns[index] for index in getattr(stored, "kept", ()) if stored.axis == 0]
    table = registry.TABLE_ADAPTERS.get(y).create_table(y, stored.axis, key_names or None, False)
    table.by, table.time = stored.by, getattr(stored, "time", None)
    table.date_column = getattr(stored, "date_column", None)
    return table


def _convert_block(stored: SimpleNamespace) -> DenseBlock:
    return DenseBlock(
        stored.series, stored.length, stored.rows, stored.cells, stored.time_major, stored.clock
    )


def _convert_columns(stored: SimpleNamespace) -> LongColumns:
    return LongColumns(stored.given, stored.axis)


class _StoredLabeledFit:
    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        self.__class__ = LabeledOLS
        table = _convert_table(state["_table"])
        LabeledOLS.__init__(self, state["_inner"], table, state["_groups"], [], None)


class _StoredGroupedFit:
    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        self.__class__ = GroupedOLS
        columns, (blocks, fits) = state["_columns"], zip(*state["_fits"], strict=True)
        shape = list(columns.given.shape)
        shape[columns.axis] = len(state["_order"])
        vars(self).update(
            _specification=fits[0]._specification,
            _shape=tuple(shape),
            _columns=_convert_columns(columns),
            _blocks=list(map(_convert_block, blocks)),
            _block_fits=list(fits),
            _group_indices=state["_order"],
        )


class _StoredReindexedFit:
    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        self.__class__ = ReindexedOLS
        columns, block = _convert_columns(state["_columns"]), _convert_block(state["_sheet"])
        OLSWrapper.__init__(self, state["_inner"], _columns=columns, _block=block)


class _StoredTensorFit:
    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        self.__class__ = TensorOLS
        OLSWrapper.__init__(self, state["_inner"], _placeholder=state["_y"])


def get_stored_class(name: str) -> type:
    """Return the class that loads a stored instance of the former class `name`."""
    if name == "Lazy":
        raise UnpicklingError(
            "this pickle holds an ols fit of Dask arrays from an earlier gpureg, whose task graph "
            "calls functions that no longer exist; call gpureg.ols on the arrays again, or load "
            "the pickle with the gpureg that wrote it and store the computed statistics"
        )
    return {
        "Grouped": _StoredGroupedFit,
        "Labelled": _StoredLabeledFit,
        "Lent": _StoredTensorFit,
        "Reindexed": _StoredReindexedFit,
    }[name]
