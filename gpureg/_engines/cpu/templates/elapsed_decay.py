"""The decay across an elapsed time, as a formula on vectors. `math.exp` takes only scalars."""

from math import factorial, log
from typing import TYPE_CHECKING

from gpureg._engines.cpu.vectors import inline_formula
from gpureg._math.values import Value

if TYPE_CHECKING:
    from gpureg._engines.cpu.templates.generated import VECTOR_TYPE, real, shift_to_exponent, where

# ln 2 in two parts. The first has 32 significant bits, so its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds to an integer n, and leaves the biased exponent of 2ⁿ in the lowest bits.
EXPONENT_OFFSET = 1.5 * 2.0**52 + 1023
MIN_EXPONENT = -700.0  # A smaller power of e counts as 0, since it is flushed from any state.
TAYLOR_DEGREE = 13  # The first omitted term is below 5e-18.


def evaluate_decay(offset: Value, rate: Value) -> tuple[Value]:
    """Return exp(`rate` × min(0, `offset`)), within one unit in the last place."""
    exponent = where(offset < real(0), offset * rate, real(0))
    rounded = exponent * real(1 / log(2)) + real(EXPONENT_OFFSET)
    count = rounded - real(EXPONENT_OFFSET)
    remainder = exponent - count * real(LN2_HIGH) - count * real(LN2_LOW)
    # Estrin's scheme, whose chain of dependent operations is a third as long as Horner's.
    terms, power = [real(1 / factorial(n)) for n in range(2, TAYLOR_DEGREE + 1)], remainder
    while len(terms) > 1:
        pairs = [low + high * power for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, power = pairs + terms[2 * len(pairs) :], power * power
    fraction = real(1) + (remainder + terms[0] * (remainder * remainder))
    return (where(exponent < real(MIN_EXPONENT), real(0), fraction * shift_to_exponent(rounded)),)


compute_decay = inline_formula(VECTOR_TYPE, 1)(evaluate_decay)
