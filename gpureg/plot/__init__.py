"""Plots of moving and full-sample fits. Matplotlib is imported on the first call."""

from gpureg.plot._memory import memory
from gpureg.plot._regression import fit, residuals
from gpureg.plot._trend import trend

__all__ = ["fit", "memory", "residuals", "trend"]
