"""The values that formulas operate on, and arithmetic that avoids cancellation."""

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest
from operator import add
from typing import Any, Protocol

# In these protocols an operand is `Any`, since each implementation accepts only its own type and
# Python numbers: an array cannot be added to a symbol.


class Mask(Protocol):
    """The result of a comparison. A formula selects with it in `where`, and never in an `if`."""

    def __and__(self, other: Any, /) -> "Mask": ...


class Value(Protocol):
    """A Python number, an array or a traced symbol. A formula can use only these operators."""

    def __add__(self, other: Any, /) -> "Value": ...
    def __radd__(self, other: Any, /) -> "Value": ...
    def __sub__(self, other: Any, /) -> "Value": ...
    def __rsub__(self, other: Any, /) -> "Value": ...
    def __mul__(self, other: Any, /) -> "Value": ...
    def __rmul__(self, other: Any, /) -> "Value": ...
    def __truediv__(self, other: Any, /) -> "Value": ...
    def __rtruediv__(self, other: Any, /) -> "Value": ...
    def __neg__(self) -> "Value": ...
    def __lt__(self, other: Any, /) -> Mask: ...
    def __gt__(self, other: Any, /) -> Mask: ...
    def __ge__(self, other: Any, /) -> Mask: ...


class FormulaNamespace(Protocol):
    """The functions that a formula can call: those of an array library, or of a `Trace`."""

    def where(self, condition: Any, if_true: Any, if_false: Any, /) -> Value: ...
    def isfinite(self, value: Any, /) -> Mask: ...
    def sqrt(self, value: Any, /) -> Value: ...
    def zeros_like(self, value: Any, /) -> Value: ...


# A number as an unevaluated sum of floats, largest first. A 64-bit integer needs two parts.
type Parts = Sequence[Value]


def sum_values[T: Value](values: Sequence[T]) -> T:
    """Return the sum of `values`. Unlike `sum`, it makes no pass over an array to add 0."""
    return reduce(add, values) if values else 0  # type: ignore[return-value]


def mask_infinite(value: Value) -> Value:
    """Return `value` with NaN for ±inf, which an overflow or a missing observation may give."""
    return value + (value - value)


def sum_products(left: Sequence[Value], right: Sequence[Value]) -> Value:
    """Return the dot product of `left` and `right`, over the length of the shorter one."""
    return sum_values([a * b for a, b in zip(left, right, strict=False)])


def sum_scaled_squares(values: Sequence[Value], scales: Sequence[Value]) -> Value:
    """Return Σ value² × scale, in an order in which value² cannot underflow or overflow."""
    scaled = [value * scale for value, scale in zip(values, scales, strict=False)]
    return sum_products(values, scaled)


def subtract_parts[T: Value](value: Sequence[T], reference: Sequence[T]) -> T:
    """Return `value - reference`, with a rounding error relative to that difference."""
    pairs: zip_longest[tuple[Any, Any]] = zip_longest(value, reference, fillvalue=0)
    differences: list[T] = [a - b for a, b in pairs]
    return sum_values(differences)


def add_offset(reference: Parts, offset: Value) -> Value:
    """Return `reference + offset`, with only one rounding at the magnitude of `reference`."""
    leading_part, *other_parts = reference
    return leading_part + sum_values([*other_parts, offset])


def evaluate_line[T: Value](bias: T, slopes: Sequence[T], xs: Sequence[T]) -> T:
    """Return `bias` + Σ x × slope. `xs` and the result are relative to their reference values."""
    products: list[Any] = [x * slope for x, slope in zip(xs, slopes, strict=True)]
    return sum_values([bias, *products])
