"""A reference for weighted least squares, from NumPy's pseudo-inverse."""

import numpy as np


def compute_solution_matrix(design, weights):
    """Return the matrix that maps observations to their weighted least-squares coefficients."""
    sqrt_weights = np.sqrt(weights)
    return np.linalg.pinv(design * sqrt_weights[:, None]) * sqrt_weights
