"""The kernel of `grouping.py`: the passes of a stable counting sort, on one range of rows."""

from numpy import uint64

from gpureg._lib.typing import Array

COUNT_KEYS, ASSIGN_TARGETS, SCATTER_VALUES, GATHER_VALUES = range(4)
RUN_LENGTH = 64  # The number of rows that are compared with a repeated key at once.


def run_kernel(
    operation: int, keys: Array, table: Array, targets: Array, source: Array, out: Array
) -> bool:
    """Apply `operation`. Return False if `COUNT_KEYS` meets a key that `table` has no column for.

    Indices are unsigned, so that Numba does not test them for negative values.

    Parameters
    ----------
    keys, table
        Each row's key, and two rows with a column for each key. `COUNT_KEYS` adds to the counts in
        the first, and puts the index of a key's first row in the second. For `ASSIGN_TARGETS`, the
        first has each key's next target.
    targets
        The index of each row after sorting.
    source, out
        64-bit values. A scatter's `out` and a gather's `source` are whole sorted columns.
        `ASSIGN_TARGETS` scatters too.
    """
    counts, first_rows = table[0], table[1]
    if operation == COUNT_KEYS:
        for start in range(0, len(keys), RUN_LENGTH):
            run, difference = keys[start : start + RUN_LENGTH], 0
            for i in range(len(run)):
                difference |= run[i] ^ run[0]
            row_count, increment = (len(run), 1) if difference else (1, len(run))
            for i in range(row_count):
                if not 0 <= run[i] < len(counts):
                    return False
                key = uint64(run[i])
                if counts[key] == 0:
                    first_rows[key] = start + i
                counts[key] += increment
    elif operation == ASSIGN_TARGETS:
        for i in range(len(keys)):
            target = counts[uint64(keys[i])]
            counts[uint64(keys[i])], targets[i] = target + 1, target
            out[uint64(target)] = source[i]
    elif operation == SCATTER_VALUES:
        for i in range(len(targets)):
            out[uint64(targets[i])] = source[i]
    else:
        for i in range(len(targets)):
            out[i] = source[uint64(targets[i])]
    return True
