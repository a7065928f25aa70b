"""Describe arrays of any rank and strides as panels with the axes (outer, inner, time)."""

from collections.abc import Sequence
from typing import NamedTuple

from gpureg._lib.strides import sort_axes_by_stride
from gpureg._lib.typing import Array


class Axis(NamedTuple):
    """An axis's length, and its stride in the output, in y, and in each other input."""

    size: int
    strides: tuple[int, ...]

    @property
    def y_stride(self) -> int:
        """The stride in y."""
        return self.strides[1]


class Layout(NamedTuple):
    """The axes of a job's arrays, merged where their strides allow it.

    Attributes
    ----------
    loop_axes
        The axes that a panel does not cover. An engine runs its kernel once for each index.
    outer, inner
        The two axes along which a panel's series lie. `inner` has the smaller stride in y.
    time
        The time axis.
    axis_order
        The indices of the original axes, in the order of the fields above.
    output_stride
        The stride from one output array to the next.
    """

    loop_axes: tuple[Axis, ...]
    outer: Axis
    inner: Axis
    time: Axis
    axis_order: tuple[int, ...]
    output_stride: int

    @property
    def series_count(self) -> int:
        """The number of series in a panel."""
        return self.outer.size * self.inner.size

    @property
    def is_time_major(self) -> bool:
        """Whether adjacent series are closer in y's memory than adjacent times."""
        return self.inner.size > 1 and abs(self.inner.y_stride) < abs(self.time.y_stride)


def get_strides(inputs: Sequence[Array], out: Array) -> tuple[tuple[int, ...], ...]:
    """Return the strides of `out` and of each of `inputs`, with 0 along a broadcast axis."""
    if len(inputs) == 1:  # The most common call, where a microsecond matters.
        return out.strides, inputs[0].strides
    return out.strides, *[
        _get_broadcast_strides(array) if 1 in array.shape else array.strides for array in inputs
    ]


def _get_broadcast_strides(array: Array) -> tuple[int, ...]:
    pairs = zip(array.shape, array.strides, strict=True)
    return tuple([stride * (size > 1) for size, stride in pairs])


def create_layout(shape: Sequence[int], strides: Sequence[Sequence[int]], time_axis: int) -> Layout:
    """Merge the axes other than `time_axis` wherever every array is contiguous across them.

    `shape` is that of y, and `strides` is the result of `get_strides`, in any unit.
    """
    (output_stride, *result_strides), *input_strides = strides
    strides_by_axis = zip(result_strides, *input_strides, strict=True)
    axes = [Axis(*pair) for pair in zip(shape, strides_by_axis, strict=True)]
    series_axes = [index for index in sort_axes_by_stride(input_strides[0]) if index != time_axis]
    merged: list[Axis] = []
    for size, axis_strides in (axes[index] for index in series_axes if shape[index] > 1):
        if merged and merged[-1].strides == tuple(size * stride for stride in axis_strides):
            size *= merged.pop().size
        merged.append(Axis(size, axis_strides))
    *loop_axes, outer, inner = [Axis(1, (0,) * len(strides))] * (2 - len(merged)) + merged
    axis_order = (*series_axes, time_axis)
    return Layout(tuple(loop_axes), outer, inner, axes[time_axis], axis_order, output_stride)


def ceil_div(dividend: int, divisor: int) -> int:
    """Return `dividend / divisor`, rounded up."""
    return -(-dividend // divisor)
