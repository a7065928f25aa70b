"""The formulas of `_math/sandwich.py` as the source of scalar functions, for the fused engines.

An observation, a line or any other list is passed as consecutive scalar parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any

from gpureg._codegen.trace import GeneratedFunction, Trace
from gpureg._math import sandwich
from gpureg._math.model import Model
from gpureg._math.values import Value, subtract_parts, sum_products, sum_values

type Values = list[Value]


def _generate_function(
    formula: Callable[..., Sequence[Any]], sizes: Sequence[int]
) -> GeneratedFunction:
    """Trace `formula`, which takes a namespace and then lists of these `sizes`."""
    xp = Trace()
    arguments = [
        xp.create_parameters(f"list{position}_{index}" for index in range(size))
        for position, size in enumerate(sizes)
    ]
    parameters = [parameter for argument in arguments for parameter in argument]
    return xp.generate_function(formula.__name__, parameters, formula(xp, *arguments))


def generate_score_function(model: Model) -> GeneratedFunction:
    """Return `add_score(total, time, observation, residual_line, influence_line)`."""

    def add_score(
        xp: Trace, total: Values, time: Values, observation: Values, *lines: Values
    ) -> list[Value]:
        return [sandwich.compute_score(xp, model, observation, time[0], *lines) + total[0]]

    return _generate_function(
        add_score, (1, 1, model.input_count, *sandwich.count_line_values(model))
    )


def generate_sum_functions(model: Model) -> list[GeneratedFunction]:
    """Return the functions that compute ΣS² from sums of fourth order."""
    size, input_count = sandwich.count_products(model), model.input_count
    pairs = sandwich.list_index_pairs(size)

    def add_products(
        xp: Trace, totals: Values, sign: Values, time: Values, row: Values, pivot: Values
    ) -> list[Value]:
        products = sandwich.compute_products(xp, model, row, time[0], pivot)
        return [product * sign[0] + total for product, total in zip(products, totals, strict=True)]

    def compute_coefficients(xp: Trace, pivot: Values, time: Values, *lines: Values) -> list[Value]:
        return sandwich.compute_product_coefficients(model, pivot, time[0], *lines)

    def add_outer_product(xp: Trace, sums: Values, later: Values, earlier: Values) -> list[Value]:
        vector = [subtract_parts([a], [b]) for a, b in zip(later, earlier, strict=True)]
        return [
            sum_values([vector[i] * vector[j], total])
            for total, (i, j) in zip(sums, pairs, strict=True)
        ]

    def evaluate_form(xp: Trace, coefficients: Values, sums: Values) -> list[Value]:
        return list(sandwich.evaluate_quadratic_form(coefficients, sums))

    def combine_products(xp: Trace, coefficients: Values, totals: Values) -> list[Value]:
        return [sum_products(coefficients, totals)]

    return [
        _generate_function(add_products, (size, 1, 1, input_count, input_count)),
        _generate_function(
            compute_coefficients, (input_count, 1, *sandwich.count_line_values(model))
        ),
        _generate_function(add_outer_product, (len(pairs), size, size)),
        _generate_function(evaluate_form, (size, len(pairs))),
        _generate_function(combine_products, (size, size)),
    ]
