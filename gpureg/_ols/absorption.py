"""Remove fixed effects: one by weighted demeaning, and several by alternating projections."""

from collections.abc import Callable, Sequence
from math import nan

import numpy as np

from gpureg._lib.array_info import get_array_info
from gpureg._lib.typing import Array
from gpureg._ols.categories import Categories, Grouping
from gpureg._ols.linalg import normalize_magnitude

# The projections have converged when a sweep changes a column by less than this part of its norm.
CONVERGENCE_TOLERANCE = 1e-14
MAX_ITERATION_COUNT = 10_000

type Projection = Callable[[Array], Array]


def remove_effects(absorbed: Sequence[Categories], weights: Array, values: Array) -> Array:
    """Return the part of `values` that is orthogonal to the weighted dummies of `absorbed`.

    `values` and the result are multiplied by √w, and are 0 where `weights` is.
    """
    xp = get_array_info(values).xp
    shape = np.broadcast_shapes(values.shape, weights.shape, *(c.codes.shape for c in absorbed))
    projections = [_create_projection(Grouping(c, shape), weights) for c in absorbed]
    if len(projections) == 1:  # The second pass removes the rounding error of the means.
        return projections[0](projections[0](values))
    values, scale = normalize_magnitude(xp, xp.broadcast_to(values, shape), -1)
    return _alternate_projections(projections, values) * scale


def _create_projection(grouping: Grouping, weights: Array) -> Projection:
    """Return the function that subtracts each group's weighted mean from values times √w."""
    xp, group_weights = grouping.xp, grouping.sum_groups(weights)
    root_weights, divisors = xp.sqrt(weights), xp.where(group_weights > 0, group_weights, 1.0)

    def subtract_means(values: Array) -> Array:
        means = grouping.sum_groups(values * root_weights) / divisors
        return values - grouping.expand_groups(means) * root_weights

    return subtract_means


def _alternate_projections(projections: list[Projection], values: Array) -> Array:
    """Return the limit of applying `projections` to `values` in turn.

    A sweep T forward and back is symmetric, so conjugate gradients on (I - T) v = 0 reach the same
    limit in about the square root of the number of sweeps.
    """
    xp = get_array_info(values).xp

    def compute_sweep_change(vector: Array) -> Array:
        swept = vector
        for project in (*projections, *projections[-2::-1]):
            swept = project(swept)
        return vector - swept

    def compute_dot(left: Array, right: Array) -> Array:
        return xp.sum(left * right, axis=-1, keepdims=True)

    threshold = CONVERGENCE_TOLERANCE**2 * compute_dot(values, values)
    values = projections[0](values)
    direction = change = compute_sweep_change(values)
    change_ss = compute_dot(change, change)
    for _ in range(MAX_ITERATION_COUNT):
        if not xp.any(is_active := change_ss > threshold):
            return values
        image = compute_sweep_change(direction)
        step = xp.where(is_active, change_ss / compute_dot(direction, image), 0.0)
        values, change = values - step * direction, change - step * image
        previous_ss, change_ss = change_ss, compute_dot(change, change)
        direction = change + xp.where(is_active, change_ss / previous_ss, 0.0) * direction
    raise RuntimeError(
        f"the alternating projections for absorb= did not converge in {MAX_ITERATION_COUNT:,} "
        "iterations, since few observations connect its categories; merge sparse categories, or "
        "pass the column with the fewest categories as dummies in x"
    )


def compute_category_means(grouping: Grouping, weights: Array, values: Array) -> Array:
    """Return the weighted mean of `values` in each group, or NaN if it has no observation."""
    weighted_values = grouping.xp.where(weights > 0, weights * values, 0.0)
    return grouping.sum_groups(weighted_values) / grouping.sum_groups(weights)


def fit_effects(absorbed: Sequence[Categories], weights: Array, values: Array) -> Array:
    """Return the fitted values of the regression of `values` on the dummies of `absorbed`.

    An observation of weight 0 gets the mean of its category, or NaN if there are several columns.
    """
    xp = get_array_info(values).xp
    if len(absorbed) > 1:
        root_weights = xp.sqrt(weights)
        within = remove_effects(
            absorbed, weights, xp.where(weights > 0, values * root_weights, 0.0)
        )
        return xp.where(weights > 0, values - within / root_weights, nan)
    (categories,) = absorbed
    shape = np.broadcast_shapes(values.shape, weights.shape, categories.codes.shape)
    grouping = Grouping(categories, shape)
    means = grouping.expand_groups(compute_category_means(grouping, weights, values))
    return xp.where(categories.codes >= 0, means, nan)
