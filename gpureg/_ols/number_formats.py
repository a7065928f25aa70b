"""Format the numbers in a summary."""

from collections.abc import Callable
from functools import partial
from math import floor, isfinite, log10

import numpy as np

from gpureg._lib.typing import Array

type NumberFormat = Callable[[float], str]


def format_count(value: float) -> str:
    return f"{value:.0f}"


def format_estimate(value: float) -> str:
    """Format a value of any scale with six significant digits."""
    return f"{value:#.6g}".removesuffix(".") if value else "0"


def format_statistic(value: float) -> str:
    """Format a test statistic or an information criterion."""
    return f"{value:z.3f}" if abs(value) < 1e5 else f"{value:.3e}"


def format_r2(value: float) -> str:
    return f"{value:z.4f}"


def format_pvalue(value: float) -> str:
    return f"{value:.1e}" if 0 < value < 1e-4 else f"{value:.4f}"


def choose_column_format(values: Array) -> NumberFormat:
    """Return a fixed-point format that gives the median magnitude of `values` about four digits."""
    magnitudes = np.sort(abs(values[np.isfinite(values) & (values != 0)]))
    exponent = floor(log10(magnitudes[magnitudes.size // 2])) if magnitudes.size else 0
    return partial(_format_fixed_point, min(max(3 - exponent, 0), 6))


def _format_fixed_point(decimals: int, value: float) -> str:
    """Use scientific notation for a `value` that would show under two digits, or over eight."""
    is_in_range = 10.0 ** (1 - decimals) <= abs(value) < 10.0 ** (8 - decimals)
    if is_in_range or not value or not isfinite(value):
        return f"{value:z.{decimals}f}"
    return f"{value:.2e}"
