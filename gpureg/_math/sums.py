"""Sums and cross-products of observations, relative to reference values.

Each reference value lies among the observations, so the sums scale with the window's range and not
with its magnitude. That is why an offset of 1e9 costs no digits.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from gpureg._math.model import Row, Term
from gpureg._math.values import Value, subtract_parts

type Totals = dict[Term, Value]

Y: Term = ("y",)
WEIGHT: Term = ()  # Σw. Without weights, that is the number of observations.
VARIATION: Term = ("~",)  # Positive if y is not constant; see `underflow.py`.
# Only weighted windows store the following. Their markers sort before every column name, and saved
# streams hold the sums in sorted order.
NOBS: Term = ("#",)  # The number of observations.
NONZERO_WEIGHT_COUNT: Term = ("+",)  # The number of observations whose weight is not 0.
# An observation's weight w is its window weight k times its sample weight. Either may be 1.
SQUARED_WEIGHT: Term = ("*",)  # Σkw. As a factor of a longer term, it makes the weight kw.
WINDOW_WEIGHT: Term = ("%",)  # Σk. Without sample weights, `WEIGHT` is read instead.
SQUARED_WINDOW_WEIGHT: Term = ("$",)  # Σk². Without them, `SQUARED_WEIGHT` is.
# Σwᵢwⱼ over i < j. It equals ((Σw)² - Σw²) / 2, without that cancellation.
WEIGHT_PAIRS: Term = ("&",)
MAX_WEIGHT: Term = ("!",)  # The largest k. Only a cut-off decay stores it; elsewhere it is 1.


def get_peak_term(column: str) -> Term:
    """Return the term for the largest Σw(column - reference)² before the reference moved."""
    return (f"^{column}",)


def multiply_terms(*terms: Term) -> Term:
    """Return the term that is the product of `terms`."""
    return tuple(sorted(column for term in terms for column in term))


def add_totals(left: Totals, right: Totals) -> Totals:
    """Return the totals of the union of two sets of observations with equal reference values."""
    totals = {term: value + right[term] for term, value in left.items()}
    if WEIGHT_PAIRS in totals:
        totals[WEIGHT_PAIRS] = totals[WEIGHT_PAIRS] + left[WEIGHT] * right[WEIGHT]
    return totals


@cache
def _build_shift_steps(terms: tuple[Term, ...]) -> dict[str, list[tuple[Term, Term]]]:
    """Return, for each column, the steps `totals[term] += shift × totals[lower]` that shift it.

    Each pass, from the highest terms down, adds a row of Pascal's triangle to (column + shift)ⁿ.
    """
    steps: dict[str, list[tuple[Term, Term]]] = {}
    for pass_index in range(max(map(len, terms))):
        for term in sorted(terms, key=len, reverse=True):
            for column in (c for c in dict.fromkeys(term) if term.count(c) > pass_index):
                index = term.index(column)
                steps.setdefault(column, []).append((term, term[:index] + term[index + 1 :]))
    return steps


def _compute_product(term: Term, deviations: Mapping[str, Value], products: Totals) -> Value:
    """Return what one observation adds to `term`, and cache it and its prefixes in `products`.

    As a closure it would refer to itself, and keep its arrays until the garbage collector ran.
    """
    if term not in products:
        products[term] = _compute_product(term[:-1], deviations, products) * deviations[term[-1]]
    return products[term]


@dataclass(frozen=True)
class Sums:
    """`totals[term]` is the weighted sum of the product of (column - reference) over `term`."""

    references: Row
    totals: Totals

    def add_observation(self, deviations: Mapping[str, Value], products: Totals) -> "Sums":
        """Return the sums with one more observation, which is `deviations` from the references.

        `products` gives its contribution to the terms that are not products of `deviations`.
        """
        totals = {
            term: value + _compute_product(term, deviations, products)
            for term, value in self.totals.items()
        }
        return Sums(self.references, totals)

    def shift_totals(self, shifts: Mapping[str, Value]) -> Totals:
        """Return the totals after `shifts` are added to every observation's deviations."""
        totals, steps = dict(self.totals), _build_shift_steps(tuple(self.totals))
        for column, shift in shifts.items():
            for term, lower_term in steps.get(column, ()):
                totals[term] = totals[term] + shift * totals[lower_term]
        return totals

    def move_references(self, references: Row) -> "Sums":
        """Return the same observations' sums about `references`, which may omit columns."""
        shifts = {
            column: subtract_parts(self.references[column], parts)
            for column, parts in references.items()
        }
        return Sums(self.references | references, self.shift_totals(shifts))

    def shift_time(self, offset: Value) -> "Sums":
        """Return the sums of the same observations at times that are `offset` later."""
        references = {
            column: (parts[0] + offset, *parts[1:]) if column == "t" else parts
            for column, parts in self.references.items()
        }
        return Sums(references, self.totals)

    def merge_with(self, other: "Sums") -> "Sums":
        """Return the sums of both sets of observations, about the references of `self`."""
        other_totals = other.move_references(self.references).totals
        return Sums(self.references, add_totals(self.totals, other_totals))
