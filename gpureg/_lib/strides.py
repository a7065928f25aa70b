"""The order of an array's axes in memory."""

from collections.abc import Sequence


def sort_axes_by_stride(strides: Sequence[int]) -> list[int]:
    """Return the axis indices, from the largest absolute value in `strides` to the smallest."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
