"""Encode the labels of `absorb` and `clusters`, in any container, as integer codes."""

import sys
from itertools import count
from typing import NamedTuple

import numpy as np

from gpureg._containers import keys, registry
from gpureg._containers.base import Table
from gpureg._containers.dispatch import check_eager
from gpureg._containers.keys import Key
from gpureg._containers.long_format.blocks import run_in_chunks
from gpureg._lib.array_info import get_array_info
from gpureg._lib.typing import Array
from gpureg._types.regressors import align_regressor

MISSING_CODE = -1
# Integer keys whose range is at most this index a lookup table. Others go through a hash table.
MAX_LOOKUP_SIZE = 2**16


class EncodedLabels(NamedTuple):
    """An argument's labels, as int32 `codes` that broadcast to y and index the sorted `labels`."""

    codes: Array
    labels: object  # A column in the argument's own library.
    category_count: int
    name: object  # The name of the argument's column, or None.


def encode_argument(table: Table, name: str, argument: object) -> EncodedLabels:
    """Align the argument `name`, a column name or labels in a regressor's shape, and encode it."""
    if table.has_column(argument):
        labels, column_name = table.get_column(argument), argument
    elif keys.is_column(argument):
        labels, column_name = table.align_to_y(name, argument), getattr(argument, "name", None)
    else:
        raise ValueError(f"{name}={argument!r} names no column of y; pass each observation's label")
    check_eager(name, labels)
    if registry.TABLE_ADAPTERS.find(labels) and len(labels.shape) > 1:
        labels = labels.to_numpy()
    column = keys.to_column(labels)
    y, shape = np.broadcast_to(0.0, tuple(table.values.shape)), tuple(column.shape)
    align_regressor(name, np.broadcast_to(0.0, shape), get_array_info(y), y, table.axis)
    # A transposed array is encoded in its memory order, so that the codes have the layout of y.
    is_transposed = len(shape) > 1 and column.flags.f_contiguous
    if len(shape) > 1:
        column = (column.T if is_transposed else column).reshape(-1)
    codes, sorted_labels = _encode_column(Key(name, column))
    codes = codes.reshape(shape, order="F" if is_transposed else "C")
    column_name = column_name if isinstance(column_name, str | int) else None
    return EncodedLabels(codes, sorted_labels, len(sorted_labels), column_name)


def _encode_column(key: Key) -> tuple[Array, Array]:
    """Return the code of each label in `key`, and the sorted distinct labels."""
    integers, is_missing = _convert_to_integers(key.column)
    if np.any(is_missing):
        rows = np.flatnonzero(np.logical_not(is_missing))
        codes = np.full(len(key.column), MISSING_CODE, np.int32)
        codes[rows], labels = _encode_column(key._replace(column=key.take_rows(rows)))
        return codes, labels
    indices, offset, sample_rows = _index_integers(integers)
    used_indices = np.flatnonzero(sample_rows >= 0)
    try:
        order = np.argsort(key.to_numpy(sample_rows[used_indices]), kind="stable")
    except TypeError as error:
        raise TypeError(f"{key.name} has labels that cannot be sorted: {error}") from None
    lookup_table, codes = np.empty(len(sample_rows), np.int32), np.empty(len(indices), np.int32)
    lookup_table[used_indices[order]] = np.arange(len(order))

    def encode_chunk(chunk: slice) -> None:
        lookup_table.take(_subtract_offset(indices[chunk], offset), out=codes[chunk], mode="clip")

    run_in_chunks(encode_chunk, len(codes))
    return codes, key.take_rows(sample_rows[used_indices[order]])


def _convert_to_integers(column: Array) -> tuple[Array, Array | bool]:
    """Return integers that are equal where the labels are, and the mask of missing labels."""
    if not isinstance(column, np.ndarray) or column.dtype != object:
        return registry.get_table_adapter(column).encode_labels(column)
    # The objects of a frame may include pandas' NA, whose comparisons have no truth value.
    first_rows: dict[object, int] = {}
    integers = np.fromiter(map(first_rows.setdefault, column.tolist(), count()), np.int64)
    pandas_na = getattr(sys.modules.get("pandas"), "NA", None)
    missing_rows = [
        row
        for label, row in first_rows.items()
        if label is None or label is pandas_na or label != label
    ]
    return integers, np.isin(integers, missing_rows)


def _index_integers(integers: Array) -> tuple[Array, int, Array]:
    """Return `indices`, `offset` and `sample_rows`.

    `indices - offset` are small, and equal where `integers` are. `sample_rows` has a row with each
    such value, or -1 if there is none.
    """
    low, high = (int(integers.min()), int(integers.max())) if len(integers) else (0, 0)
    if high - low >= MAX_LOOKUP_SIZE or high >= 2**63:
        from gpureg._engines.cpu.factorization import factorize_keys

        factorization = factorize_keys(integers)
        return factorization.codes, 0, factorization.first_indices
    sample_rows = np.full(high - low + 1, -1)

    def sample_chunk(chunk: slice) -> None:
        if sample_rows.min() < 0:
            indices = _subtract_offset(integers[chunk], low)
            sample_rows[indices] = np.arange(chunk.start, chunk.start + len(indices))

    run_in_chunks(sample_chunk, len(integers))
    return integers, low, sample_rows


def _subtract_offset(integers: Array, offset: int) -> Array:
    indices: Array = integers.astype(np.intp, copy=False)
    return indices - offset if offset else indices
