"""The sorted list of a window's pairwise slopes, which is updated from window to window."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpureg._codegen.robust.common import EPSILON, MAX_FINITE, VALUES, Scratch, X, Y
    from gpureg._codegen.robust.lts.layout import (
        NEW_PAIRS,
        PAIRS,
        SLOPES,
        SLOT_BITS,
        SLOT_MASK,
        TINY,
    )
    from gpureg._codegen.robust.worker import inf, load, nan, routine, store, to_float, to_int


@routine
def sort_new_slopes(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, new_slot: int
) -> int:
    """Sort the slopes from `new_slot` into `VALUES` and `NEW_PAIRS`, and return their count."""
    x, y = load(float_scratch, X * win + new_slot), load(float_scratch, Y * win + new_slot)
    count = to_int(0)
    for slot in range(win):
        dx = x - load(float_scratch, X * win + slot)
        slope = (y - load(float_scratch, Y * win + slot)) / dx
        if (slope == slope) & (dx != 0):
            index, slope = count, max(min(slope, to_float(MAX_FINITE)), to_float(-MAX_FINITE))
            while index > 0 and load(float_scratch, VALUES * win + index - 1) > slope:
                value_index, pair_index = VALUES * win + index, NEW_PAIRS * win + index
                store(float_scratch, value_index, load(float_scratch, value_index - 1))
                store(int_scratch, pair_index, load(int_scratch, pair_index - 1))
                index -= 1
            pair = slot << SLOT_BITS | new_slot if dx > 0 else new_slot << SLOT_BITS | slot
            store(float_scratch, VALUES * win + index, slope)
            store(int_scratch, NEW_PAIRS * win + index, pair)
            count += 1
    return count


@routine
def merge_new_slopes(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, new_slot: int, source: int,
    target: int,
) -> int:  # fmt: skip
    """Copy the sorted slopes from offset `source` to `target`, and return the copy's end offset.

    `new_slot` has a new point, so its old pairs are dropped and its new ones are merged in. A list
    lies between two NaN sentinels.
    """
    new_count = sort_new_slopes(float_scratch, int_scratch, win, new_slot)
    store(float_scratch, VALUES * win + new_count, to_float(inf))
    for j in range(new_count + 1):
        new_slope = load(float_scratch, VALUES * win + j)
        slope = load(float_scratch, SLOPES * win + source)
        pair = load(int_scratch, PAIRS * win + source)
        while slope <= new_slope:
            store(float_scratch, SLOPES * win + target, slope)
            store(int_scratch, PAIRS * win + target, pair)
            is_kept = (pair >> SLOT_BITS != new_slot) & (pair & SLOT_MASK != new_slot)
            source, target = source + 1, target + to_int(is_kept)
            slope = load(float_scratch, SLOPES * win + source)
            pair = load(int_scratch, PAIRS * win + source)
        store(float_scratch, SLOPES * win + target, new_slope if j < new_count else to_float(nan))
        new_pair = load(int_scratch, NEW_PAIRS * win + j) if j < new_count else to_int(0)
        store(int_scratch, PAIRS * win + target, new_pair)
        target += 1
    return target - 1


@routine
def get_signed_slope(float_scratch: Scratch[float], win: int, pair_index: int, sign: int) -> float:
    """Return the slope at `pair_index`, times `sign`."""
    return sign * load(float_scratch, SLOPES * win + pair_index)


@routine
def is_tied(float_scratch: Scratch[float], win: int, pair_index: int, sign: int) -> bool:
    """Return whether rounding may have swapped that slope and the sweep's previous one."""
    slope = load(float_scratch, SLOPES * win + pair_index)
    previous = load(float_scratch, SLOPES * win + pair_index - sign)
    return abs(slope - previous) < 4 * EPSILON * abs(slope) + TINY
