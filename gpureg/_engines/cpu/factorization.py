"""Assign a code to each distinct key of an integer column, and rank the rows of each key."""

from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from numba import types

from gpureg._engines.cpu.compiler import Kernel, compile_kernel, read_template
from gpureg._engines.cpu.templates import hash_table
from gpureg._lib.typing import Array

CHUNK_LENGTH = 2**16  # The rows that are converted to int64 at a time.
MIN_CAPACITY = 2**13  # The distinct keys that the first hash table can hold.
MAX_RUN_LENGTH = 8  # Sorted keys in shorter runs are faster to compare than to hash.


class Factorization(NamedTuple):
    """The groups of equal keys in a column. Codes are in the order of first appearance."""

    codes: Array  # For each row, the code of its key.
    group_ranks: Array  # For each row, the number of earlier rows with its key.
    first_indices: Array  # For each code, its first row.
    counts: Array  # For each code, its number of rows.


@cache
def _build_kernel() -> Kernel:
    if numba.config.DISABLE_JIT:  # Long tables must still work on the array engine.
        return np.errstate(over="ignore")(hash_table.run_kernel)
    signature = types.UniTuple(types.intp, 2)(
        types.Array(types.int64, 1, "C", readonly=True),  # keys
        types.uint32[::1],  # buckets
        types.int64[:, ::1],  # entries
        types.intp,  # entry_count
        types.int32[::1],  # codes
        types.int32[::1],  # group_ranks
        types.intp,  # first_row
    )
    return compile_kernel(read_template("hash_table.py"), signature)


def _is_sorted(column: Array) -> bool:
    return bool((column[1:] >= column[:-1]).all())


def _factorize_runs(column: Array) -> Factorization:
    """Return the factorization of a sorted `column`, in which each key has one run of rows."""
    is_first = np.r_[True, column[1:] != column[:-1]]
    codes, first_indices = np.cumsum(is_first, dtype=np.int32), np.flatnonzero(is_first)
    codes -= 1
    ranks = np.arange(len(column), dtype=np.int32)
    ranks -= first_indices.astype(np.int32).take(codes, mode="clip")
    return Factorization(codes, ranks, first_indices, np.diff(first_indices, append=len(column)))


def factorize_keys(column: Array) -> Factorization:
    """Return the factorization of an integer `column` with fewer than 2³¹ rows."""
    kernel = _build_kernel()
    codes, ranks = np.empty((2, len(column)), np.int32)
    entries, buckets = np.empty((3, 0), np.int64), np.empty(0, np.uint32)
    entry_count = start = 0
    while start < len(column):
        has_many_keys = MIN_CAPACITY == entry_count == entries.shape[1]
        if has_many_keys and start < MAX_RUN_LENGTH * entry_count and _is_sorted(column):
            return _factorize_runs(column)
        if entry_count == entries.shape[1]:  # Grow the table, and insert the old keys again.
            old_entries, capacity = entries, max(4 * entry_count, MIN_CAPACITY)
            entries, buckets = np.empty((3, capacity), np.int64), np.zeros(2 * capacity, np.uint32)
            kernel(old_entries[0], buckets, entries, 0, *np.empty((2, entry_count), np.int32), 0)
            entries[:, :entry_count] = old_entries
        keys = np.require(column[start : start + CHUNK_LENGTH], np.int64, ["C", "A"])
        row_count, entry_count = kernel(
            keys, buckets, entries, entry_count, codes[start:], ranks[start:], start
        )
        start += row_count
    first_indices, counts = entries[1:, :entry_count].copy()
    return Factorization(codes, ranks, first_indices, counts)
