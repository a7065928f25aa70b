"""The scratch layout of least trimmed squares, and its limits.

A point's slot is its time modulo `win`. A pair is two slots in one integer, with the slot of the
lower x in the high bits.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpureg._codegen.robust.common import COMMON_BLOCK_COUNT, WEIGHTS

# More blocks of `float_scratch`: the best line so far, the subsets' sums and the pairs' slopes.
BEST_LINE, SUMS, SLOPES = WEIGHTS, COMMON_BLOCK_COUNT, 16
# The blocks of `int_scratch`. Block `ORDER - sign` has each slot's rank in the order of that sweep.
ORDER, SLOTS, NEW_PAIRS, PAIRS = 1, 3, 4, 5
SLOT_BITS, SLOT_MASK = 10, 1023

RELATIVE_ERROR_BOUND = 1e-12  # For the rounding error of a subset's sums.
TINY, HUGE = 1e-307, 1e300  # More than underflow can lose, and less than any sum that overflowed.
