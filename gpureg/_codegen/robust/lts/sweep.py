"""The steps of one sweep: the order of the residuals as the slope passes the pairwise slopes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpureg._codegen.robust.common import Scratch, X, Y
    from gpureg._codegen.robust.lts.layout import ORDER, PAIRS, SLOT_BITS, SLOT_MASK, SLOTS
    from gpureg._codegen.robust.lts.pair_slopes import get_signed_slope, is_tied
    from gpureg._codegen.robust.lts.subsets import extend_sums, fit_candidates, sum_subsets
    from gpureg._codegen.robust.worker import load, routine, store, to_int


@routine
def is_before(float_scratch: Scratch[float], win: int, a: int, b: int, sign: int) -> bool:
    """Return whether point `a` has a lower x than `b`, or an equal x and a lower y × `sign`."""
    dx = load(float_scratch, X * win + b) - load(float_scratch, X * win + a)
    dy = load(float_scratch, Y * win + b) - load(float_scratch, Y * win + a)
    return (dx > 0) | ((dx == 0) & (sign * dy > 0))


@routine
def start_sweep(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, count: int, sign: int
) -> None:
    """Sort the `count` points in `SLOTS` by x, and make that the order of the sweep `sign`.

    A sweep orders the residuals times `sign`, so in both sweeps a point of lower x rises in rank.
    """
    for rank in range(1, count):
        index, point = rank, load(int_scratch, SLOTS * win + rank)
        while index > 0 and is_before(
            float_scratch, win, point, load(int_scratch, SLOTS * win + index - 1), sign
        ):
            store(int_scratch, SLOTS * win + index, load(int_scratch, SLOTS * win + index - 1))
            index -= 1
        store(int_scratch, SLOTS * win + index, point)
    for rank in range(count):
        point = load(int_scratch, SLOTS * win + rank)
        store(int_scratch, (ORDER - sign) * win + point, rank)
        # If differences overflow, ranks may repeat later, so every entry starts as a valid slot.
        store(int_scratch, ORDER * win + rank, point)


@routine
def exchange_ranks(int_scratch: Scratch[int], win: int, pair_index: int, sign: int) -> int:
    """Let the points of a pair pass each other in the sweep `sign`, and return the lower rank.

    Among tied slopes, the ranks are a permutation again only after all of those pairs.
    """
    pair, ranks = load(int_scratch, PAIRS * win + pair_index), (ORDER - sign) * win
    rising, falling = ranks + (pair >> SLOT_BITS), ranks + (pair & SLOT_MASK)
    rank = load(int_scratch, rising)
    store(int_scratch, rising, rank + 1)
    store(int_scratch, falling, load(int_scratch, falling) - 1)
    return rank


@routine
def swap_neighbors(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, rank: int, kept_count: int,
    trimmed_count: int, best_ss: float,
) -> float:  # fmt: skip
    """Swap `rank` and the next in `ORDER`, fit the subsets that change, and return the new best."""
    point = load(int_scratch, ORDER * win + rank)
    store(int_scratch, ORDER * win + rank, load(int_scratch, ORDER * win + rank + 1))
    store(int_scratch, ORDER * win + rank + 1, point)
    is_low, is_high = rank < trimmed_count, rank >= kept_count - 1
    if is_low | is_high:
        first = rank + 1 - kept_count if is_high else rank + 1
        last = rank + 1 if is_low else first
        if (rank == trimmed_count - 1) | (rank == kept_count - 1):
            sum_subsets(float_scratch, int_scratch, win, kept_count, trimmed_count)
        else:
            source = 10 * first + to_int(10 if is_low else -5)
            stride, new_rank = to_int(-10 if is_low else 10), rank + to_int(is_low)
            extend_sums(
                float_scratch, int_scratch, win, source, stride, new_rank, to_int(0), to_int(1)
            )
        best_ss = fit_candidates(float_scratch, int_scratch, win, first, last, kept_count, best_ss)
    return best_ss


@routine
def skip_to_slope(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, pair_index: int, sign: int,
    target: float,
) -> int:  # fmt: skip
    """Advance the ranks of a sweep past the signed slope `target`. Return the next pair's index."""
    while get_signed_slope(float_scratch, win, pair_index, sign) <= target or is_tied(
        float_scratch, win, pair_index, sign
    ):
        exchange_ranks(int_scratch, win, pair_index, sign)
        pair_index += sign
    return pair_index


@routine
def write_order(int_scratch: Scratch[int], win: int, count: int, sign: int) -> None:
    """Write the order of the sweep `sign` to `ORDER`."""
    for i in range(count):
        point = load(int_scratch, SLOTS * win + i)
        store(int_scratch, ORDER * win + load(int_scratch, (ORDER - sign) * win + point), point)


@routine
def sort_by_swaps(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, sign: int, kept_count: int,
    trimmed_count: int, best_ss: float,
) -> float:  # fmt: skip
    """Sort `ORDER` into the order of a sweep, fit each subset on the way, and return the new best.

    The slopes from a far point to all others tie within rounding. Skipping those ties would move
    it from one end of the order to the other, past the subsets in which it fits.
    """
    ranks = (ORDER - sign) * win
    sum_subsets(float_scratch, int_scratch, win, kept_count, trimmed_count)
    for index in range(1, kept_count + trimmed_count):
        rank, target = load(int_scratch, ranks + load(int_scratch, ORDER * win + index)), index - 1
        while (
            target >= 0
            and load(int_scratch, ranks + load(int_scratch, ORDER * win + target)) > rank
        ):
            best_ss = swap_neighbors(
                float_scratch, int_scratch, win, target, kept_count, trimmed_count, best_ss
            )
            target -= 1
    return best_ss


@routine
def advance_sweep(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, pair_index: int, sign: int,
    step_count: int, kept_count: int, trimmed_count: int, best_ss: float,
) -> tuple[int, float]:  # fmt: skip
    """Fit the subsets of the current order and of the next `step_count`, up to the first tie.

    Return the next pair's index and the new `best_ss`.
    """
    best_ss = fit_candidates(
        float_scratch, int_scratch, win, to_int(0), trimmed_count, kept_count, best_ss
    )
    while step_count > 0 and not is_tied(float_scratch, win, pair_index + sign, sign):
        rank = exchange_ranks(int_scratch, win, pair_index, sign)
        best_ss = swap_neighbors(
            float_scratch, int_scratch, win, rank, kept_count, trimmed_count, best_ss
        )
        pair_index, step_count = pair_index + sign, step_count - 1
    return pair_index, best_ss
