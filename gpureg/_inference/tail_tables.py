"""Student's p-values from a table of polynomials, for degrees of freedom that repeat.

With d degrees of freedom, p = (1 + t²/d)^(-d/2) × G. The power contains the steep decline, and G is
a smooth function of z = |t| / √(1 + t²/d), so a few polynomials give it to 13 digits.
"""

from functools import cache, lru_cache

import numpy as np

from gpureg._lib.typing import Array, Namespace

# Each d has a polynomial for each of the equal intervals of z / (z + Z_OFFSET), up to MAX_Z.
INTERVAL_COUNT, DEGREE, Z_OFFSET = 8, 9, 2.0
MAX_Z = 39.0  # At a larger z, p underflows.
INTERVAL_SCALE = (INTERVAL_COUNT - 1e-9) * (MAX_Z + Z_OFFSET) / MAX_Z
BATCH_SIZE = 16  # The number of rows, one for each d, that are computed at once.
MAX_ROW_COUNT = 2**12  # These take 2.6 MB.
MAX_TSTAT = 1e153  # Its square is finite.


def _integrate_factor(z: Array, dof: Array) -> Array:
    """Return G up to a constant: ∫ exp(-y) / √(1 - (1 - z²/d) exp(-2y/d)) dy over y > 0.

    The incomplete beta function would underflow at large z, and round z away at large d. This is
    the trapezoidal rule, in a variable that makes both ends vanish doubly exponentially.
    """
    nodes = np.arange(-14.25, 4, 0.25)
    damping = np.exp(-10 - nodes)
    y, dof = np.exp(nodes - damping), dof[..., None]
    terms = z[..., None] ** 2 * (np.exp(-2 * y / dof) / dof)
    terms -= np.expm1(-2 * y / dof)
    np.divide(y * (1 + damping) * np.exp(-y), np.sqrt(terms, out=terms), out=terms)
    integrals: Array = terms.sum(axis=-1)
    return integrals


def _fit_polynomials(dof: Array) -> Array:
    """Return G's coefficients, with a row for each power and a column for each d and interval.

    Each polynomial's variable is 0 at the start of its interval, where it is exact.
    """
    nodes = (1 - np.cos(np.linspace(0, np.pi, DEGREE + 1)))[:, None] / 2
    positions = np.arange(INTERVAL_COUNT) + nodes
    z = Z_OFFSET * positions / (INTERVAL_SCALE - positions)
    values = _integrate_factor(z, dof[:, None, None])
    values = values / values[:, :1, :1]
    vandermonde = nodes[1:] ** np.arange(1, DEGREE + 1)
    higher_coefficients = np.linalg.solve(vandermonde, values[:, 1:] - values[:, :1])
    return np.hstack(list(np.concatenate([values[:, :1], higher_coefficients], axis=1)))


@lru_cache(256)
def get_single_table(dof: float) -> Array:
    """Return the table for the one value `dof`, which need not be an integer."""
    return _fit_polynomials(np.array([dof]))


@cache
def get_table(row_count: int) -> Array:
    """Return the table for each integer d below `row_count`, a multiple of `BATCH_SIZE`.

    The row for 0 is a placeholder.
    """
    table = np.empty((DEGREE + 1, row_count * INTERVAL_COUNT))
    for start in range(0, row_count, BATCH_SIZE):
        stop = start + BATCH_SIZE
        dof = np.maximum(np.arange(start, stop), 1.0)
        table[:, start * INTERVAL_COUNT : stop * INTERVAL_COUNT] = _fit_polynomials(dof)
    return table


def compute_pvalues(
    xp: Namespace, table: Array, tstat: Array, dof: Array | float, row_indices: Array | None
) -> Array:
    """Return the two-sided p-value of each `tstat`. `row_indices` is None for a single table.

    Temporary arrays are overwritten where possible, so that they stay in the cache.
    """
    max_tstat = xp.asarray(MAX_TSTAT, dtype=tstat.dtype, device=tstat.device)
    z = xp.abs(tstat)
    # Above MAX_TSTAT, p underflows unless d is 1, and then it is proportional to 1 / t.
    pvalues: Array = max_tstat / xp.maximum(z, max_tstat)
    z = xp.minimum(z, max_tstat)
    z *= z
    exponent = z / dof
    base = 1 + exponent
    z /= base
    exponent -= base - 1  # `log1p` is slower than `log` with a term for the rounding of `base`.
    exponent /= base
    exponent += xp.log(base)
    exponent *= dof * -0.5
    pvalues *= xp.exp(exponent)
    del exponent, base
    z = xp.where(z < MAX_Z**2, xp.sqrt(z), 0.0)
    pvalues *= _interpolate_factor(xp, table, z, row_indices)
    return pvalues


def _interpolate_factor(xp: Namespace, table: Array, z: Array, row_indices: Array | None) -> Array:
    """Return G, by Horner's rule. `z` is overwritten."""
    z /= z + Z_OFFSET
    z *= INTERVAL_SCALE
    columns = xp.astype(z, xp.int64)
    z -= xp.floor(z)
    if row_indices is not None:
        columns += row_indices * INTERVAL_COUNT
    factor: Array = table[DEGREE, :][columns]
    for power in reversed(range(DEGREE)):
        factor *= z
        factor += table[power, :][columns]
    return factor
