"""The array engine's results for integers that float64 cannot represent."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpureg
from tests.support.exact_fits import fit_polynomials


@pytest.mark.parametrize("degree", [1, 2, 6])
def test_intercept_is_rounded_once(degree):
    y = 2**61 + np.random.default_rng(0).integers(-3000, 3000, 60)
    expected = [float(coefficients[0]) for coefficients in fit_polynomials(y, 11, degree)]
    assert_array_equal(gpureg.polyfit(y, 11, degree, engine="array")[:, 0], expected)
    if degree == 1:
        assert_array_equal(gpureg.regress(y, 11, engine="array").intercept, expected)
