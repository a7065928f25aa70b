"""Batched linear algebra for matrices of any scale and any rank."""

from typing import NamedTuple

import numpy as np

from gpureg._lib.typing import Array, Namespace

MIN_TOLERANCE = 1e-300  # For a column of zeros, whose own tolerance is 0.
ESTIMABILITY_MARGIN = 4


class Orthogonalization(NamedTuple):
    """The result of `orthogonalize_columns` for a matrix `r`.

    For an independent column of `r`, `basis` has an orthonormal column, and equals `r @ inverse`.
    For a dependent column, `null_space` has the combination of columns that vanishes, divided by
    its tolerance. All other columns of the three matrices are 0.
    """

    basis: Array
    inverse: Array
    null_space: Array


def normalize_magnitude(xp: Namespace, values: Array, axis: int) -> tuple[Array, Array]:
    """Return `values` divided by a scale near their largest magnitude along `axis`, and the scale.

    The scale is a power of 2, so the division is exact.
    """
    largest = xp.max(xp.abs(values), axis=axis, keepdims=True)
    largest = xp.where(largest > 0, largest, 1.0)
    # The array API has no `frexp`, which is several times faster than a logarithm and a power.
    scale = largest / (2 * np.frexp(largest)[0]) if xp is np else 2.0 ** xp.floor(xp.log2(largest))
    return values / scale, scale


def compute_norm(xp: Namespace, values: Array, axis: int) -> Array:
    """Return the Euclidean norm along `axis`, without underflow or overflow in the squares."""
    values, scale = normalize_magnitude(xp, values, axis)
    return xp.linalg.vector_norm(values, axis=axis) * xp.squeeze(scale, axis=axis)


def orthogonalize_columns(xp: Namespace, r: Array, tolerances: Array) -> Orthogonalization:
    """Run Gram-Schmidt on each square matrix in `r`, and skip the dependent columns.

    A column is dependent if errors of norm `tolerances` in the columns could account for its
    distance from the span of the earlier ones.
    """
    basis, inverse, null_space = (xp.zeros_like(r) for _ in range(3))
    identity = xp.eye(r.shape[-1], dtype=r.dtype, device=r.device)
    tolerances = xp.where(tolerances > 0, tolerances, MIN_TOLERANCE)[..., None]
    for index in range(r.shape[-1]):
        column = slice(index, index + 1)
        residual, combination = r[..., column], identity[:, column]
        for _ in range(2):  # The second pass restores the orthogonality that rounding loses.
            projection = xp.matrix_transpose(basis) @ residual
            residual = residual - basis @ projection
            combination = combination - inverse @ projection
        norm = xp.linalg.vector_norm(residual, axis=-2, keepdims=True)
        tolerance = compute_norm(xp, combination * tolerances, -2)[..., None]
        is_dependent = norm <= tolerance
        basis[..., column] = xp.where(is_dependent, 0.0, residual / norm)
        inverse[..., column] = xp.where(is_dependent, 0.0, combination / norm)
        null_space[..., column] = xp.where(is_dependent, combination / tolerance, 0.0)
    return Orthogonalization(basis, inverse, null_space)


def count_dependent(xp: Namespace, null_space: Array) -> Array:
    """Return the number of dependent columns that `null_space` records, as float64."""
    return xp.sum(xp.astype(xp.abs(xp.linalg.diagonal(null_space)) > 0, xp.float64), axis=-1)


def is_estimable(xp: Namespace, null_coordinates: Array, basis_coordinates: Array) -> Array:
    """Return whether linear combinations of the coefficients are orthogonal to the null space.

    Each combination has its coordinates along axis -2. Errors in the regressors of the size of
    their tolerance move a null coordinate by up to the norm of the basis coordinates.
    """
    limit = ESTIMABILITY_MARGIN * compute_norm(xp, basis_coordinates, -2)
    return xp.all(xp.abs(null_coordinates) <= limit[..., None, :], axis=-2)


def is_slope_estimable(xp: Namespace, null_space: Array, inverse: Array) -> Array:
    """Return whether each slope is estimable, from those matrices of an `Orthogonalization`."""
    return is_estimable(xp, xp.matrix_transpose(null_space), xp.matrix_transpose(inverse))
