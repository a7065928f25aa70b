"""How a long range is cut into blocks, and the order in which their states are merged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpureg._lib.typing import Array, Namespace

MERGE_COST = 16  # The approximate cost of one merge, in appended observations.


def build_merge_schedule(length: int) -> list[tuple[int, int]]:
    """Return the (left, right) sizes of the merges that grow a range from 1 to `length`.

    It is the binary addition chain: `left` is the size so far, and `right` equals it or is 1.
    Rounding errors therefore grow with the logarithm of `length`.

    >>> build_merge_schedule(5)
    [(1, 1), (2, 2), (4, 1)]
    """
    if length <= 1:
        return []
    right = 1 if length % 2 else length // 2
    return [*build_merge_schedule(length - right), (length - right, right)]


def choose_block_length(length: int, max_length: int) -> int:
    """Return the block length with the lowest cost for merges and for the remainder of `length`.

    A block and the remainder are accumulated in sequence, so their sum is at most `max_length`.
    """
    if length <= max_length:
        return length
    candidates = [n for n in range(max_length // 2, max_length + 1) if n + length % n <= max_length]
    return min(candidates, key=lambda n: (length % n + MERGE_COST) / n)


def scan_inclusive(
    xp: Namespace,
    merge: Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]],
    states: Sequence[Array],
) -> Sequence[Array]:
    """Return each of `states`, along the last axis, merged with all before it.

    It is the Hillis-Steele scan: each round doubles the number of states that a result covers.
    """
    for stride in (2**power for power in range((states[0].shape[-1] - 1).bit_length())):
        left = [field[..., :-stride] for field in states]
        right = [field[..., stride:] for field in states]
        states = [
            xp.concat([field[..., :stride], merged], axis=-1)
            for field, merged in zip(states, merge(left, right), strict=True)
        ]
    return states
