"""The kernel of `factorization.py`: a hash table with open addressing and linear probing."""

from numpy import uint64

from gpureg._lib.typing import Array

HASH_MULTIPLIER = uint64(0x9E3779B97F4A7C15)
COMPARISON_WIDTH = uint64(32)  # The number of rows that are compared with a repeated key at once.


def run_kernel(
    keys: Array,
    buckets: Array,
    entries: Array,
    entry_count: int,
    codes: Array,
    group_ranks: Array,
    first_row: int,
) -> tuple[int, int]:
    """Insert `keys` until `entries` is full, and return the rows done and the new `entry_count`.

    Indices are unsigned, so that Numba does not test them for negative values.

    Parameters
    ----------
    keys, first_row
        The keys, and the index of the first of them in the whole column.
    buckets
        Each bucket has 1 plus a key's code, or 0 if it is empty. The length is a power of two.
    entries, entry_count
        Three rows, indexed by code: the keys, their first indices and their counts. The first
        `entry_count` codes are in use.
    codes, group_ranks
        The outputs, with an element for each of `keys`.
    """
    unique_keys, first_indices, counts = entries[0], entries[1], entries[2]
    one, mask = uint64(1), uint64(len(buckets) - 1)
    row = code = code_step = uint64(0)
    while row < uint64(len(keys)):
        # In a sorted table, a row has the previous row's code or the next code. Predict which.
        key, previous_code, code = keys[row], code, code + code_step
        if code >= uint64(entry_count) or unique_keys[code] != key:
            bucket = (uint64(key ^ key >> 32) * HASH_MULTIPLIER >> uint64(32)) & mask
            while buckets[bucket] and unique_keys[buckets[bucket] - one] != key:
                bucket = (bucket + one) & mask
            if not buckets[bucket]:
                if entry_count == len(unique_keys):
                    break
                unique_keys[entry_count] = key
                first_indices[entry_count], counts[entry_count] = first_row + int(row), 0
                entry_count += 1
                buckets[bucket] = entry_count
            code = buckets[bucket] - one
            code_step = uint64(code != previous_code)
        start, rank = row, counts[code]
        row += one
        if not code_step:  # The key repeats. LLVM vectorizes these two inner loops.
            while row + COMPARISON_WIDTH <= uint64(len(keys)):
                difference = 0
                for i in range(COMPARISON_WIDTH):
                    difference |= keys[row + i] ^ key
                if difference:
                    break
                row += COMPARISON_WIDTH
            for i in range(start + one, row):
                codes[i], group_ranks[i] = code, rank + int(i - start)
        codes[start], group_ranks[start], counts[code] = code, rank, rank + int(row - start)
    return int(row), entry_count
