"""Turns the formulas into straight-line Python that Numba and cupyx.jit both compile."""
