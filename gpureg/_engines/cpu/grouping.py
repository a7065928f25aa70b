"""Bring the rows of each key together by a stable counting sort, on the CPU's threads."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from numba import types

from gpureg._engines.cpu.compiler import Kernel, compile_kernel, read_template
from gpureg._engines.cpu.templates import counting_sort
from gpureg._engines.cpu.templates.counting_sort import (
    ASSIGN_TARGETS,
    COUNT_KEYS,
    GATHER_VALUES,
    SCATTER_VALUES,
)
from gpureg._engines.layout import ceil_div
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array, DType

MIN_TASK_LENGTH = 2**16
MIN_ROWS_PER_KEY = 8  # In each task. This bounds the memory of the tasks' tables of counts.

# For the arguments that an operation ignores.
NO_KEYS, NO_TABLE = np.empty(0, np.int32), np.empty((2, 0), np.int32)
NO_TARGETS, NO_VALUES = np.empty(0, np.int32), np.empty(0, np.int64)


class Grouping(NamedTuple):
    """The order in which each key's rows are adjacent. Keys follow by their first appearance."""

    offsets: Array  # For each key, its first row in that order.
    targets: Array | None  # For each row, its index in that order, or None if no row moves.
    values: Array  # One column in that order.


@cache
def _build_kernel(key_dtype: DType) -> Kernel:
    if numba.config.DISABLE_JIT:  # Long tables must still work on the array engine.
        return counting_sort.run_kernel
    signature = types.boolean(
        types.intp,  # operation
        types.Array(numba.from_dtype(key_dtype), 1, "C", readonly=True),  # keys
        types.int32[:, ::1],  # table
        types.int32[::1],  # targets
        types.Array(types.int64, 1, "A", readonly=True),  # source
        types.int64[::1],  # out
    )
    return compile_kernel(read_template("counting_sort.py"), signature)


def _split_rows(row_count: int, min_length: int = 0) -> list[slice]:
    """Return at most one slice of rows for each thread, and at least one slice."""
    max_count = row_count // max(MIN_TASK_LENGTH, min_length)
    length = ceil_div(row_count, min(get_threads(), max_count)) if max_count > 1 else row_count
    return [slice(start, start + length) for start in range(0, row_count or 1, length or 1)]


def _run_tasks(run_task: Callable[[int], None], count: int) -> None:
    if count == 1:
        run_task(0)
    else:
        run_parallel(run_task, range(count), count)


def group_rows(keys: Array, key_count: int, values: Array) -> Grouping | None:
    """Group fewer than 2³¹ rows by their integer `keys`, and reorder their 64-bit `values`.

    Return None if a key is negative, or not less than `key_count`.
    """
    keys = np.require(keys, keys.dtype.newbyteorder("="), ["C", "A"])
    keys = keys.view(np.uint8) if keys.dtype == bool else keys
    kernel, parts = _build_kernel(keys.dtype), _split_rows(len(keys), MIN_ROWS_PER_KEY * key_count)
    tables, are_in_range = np.zeros((len(parts), 2, key_count), np.int32), []

    def count_keys(part: int) -> None:
        arrays = keys[parts[part]], tables[part], NO_TARGETS, NO_VALUES, NO_VALUES
        are_in_range.append(kernel(COUNT_KEYS, *arrays))

    _run_tasks(count_keys, len(parts))
    if not all(are_in_range):
        return None
    used_keys = np.flatnonzero(tables[:, 0].any(axis=0))
    counts, first_rows = tables[:, 0, used_keys], tables[:, 1, used_keys]
    first_rows += np.array([[part.start] for part in parts], np.int32)
    first_rows = np.where(counts > 0, first_rows, len(keys)).min(axis=0)
    order = first_rows.argsort()
    counts = counts[:, order]
    # Within a key, the parts' rows follow each other.
    part_offsets = counts.T.cumsum().reshape(counts.T.shape).T - counts
    if np.array_equal(first_rows[order], part_offsets[0]):
        return Grouping(part_offsets[0], None, values)

    tables[:, 0, used_keys[order]] = part_offsets
    targets, grouped = np.empty(len(keys), np.int32), np.empty(len(keys), values.dtype)

    def assign_targets(part: int) -> None:
        rows = parts[part]
        columns = values[rows].view(np.int64), grouped.view(np.int64)
        kernel(ASSIGN_TARGETS, keys[rows], tables[part], targets[rows], *columns)

    _run_tasks(assign_targets, len(parts))
    return Grouping(part_offsets[0], targets, grouped)


def permute_values(values: Array, targets: Array, is_inverse: bool = False) -> Array:
    """Return 64-bit `values` with each row of the last axis at its target, or taken from there."""
    kernel, parts = _build_kernel(NO_KEYS.dtype), _split_rows(len(targets))
    permuted = np.empty(values.shape, values.dtype)
    sources, outs = values.view(np.int64), permuted.view(np.int64)

    def permute_part(part: int) -> None:
        rows = parts[part]
        for index in np.ndindex(values.shape[:-1]):
            source, out = sources[index], outs[index]
            if is_inverse:
                kernel(GATHER_VALUES, NO_KEYS, NO_TABLE, targets[rows], source, out[rows])
            else:
                kernel(SCATTER_VALUES, NO_KEYS, NO_TABLE, targets[rows], source[rows], out)

    _run_tasks(permute_part, len(parts))
    return permuted
