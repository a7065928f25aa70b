"""Split a job into chunks of bounded size, which overlap in time as their windows require."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from gpureg._engines.interface import Job
from gpureg._lib.strides import sort_axes_by_stride
from gpureg._lib.typing import Array


class Chunk(NamedTuple):
    """A part of a job: running `job` on `y[input_slices]` fills `out[output_slices]`."""

    job: Job
    input_slices: tuple[slice, ...]
    output_slices: tuple[slice, ...]

    def slice_input(self, array: Array) -> Array:
        """Return the part of the input `array` that this chunk reads."""
        return slice_broadcast(array, self.input_slices)


def slice_broadcast(array: Array, slices: tuple[slice, ...]) -> Array:
    """Return `array[slices]`, but leave each broadcast axis, of length 1, unsliced."""
    pairs = zip(slices, array.shape, strict=True)
    return array[tuple(axis_slice if size > 1 else slice(None) for axis_slice, size in pairs)]


def iter_chunk_slices(
    y: Array, axis: int, result_length: int, max_size: int, overlap: int, min_length: int = 1
) -> Iterator[tuple[slice, ...]]:
    """Partition the results for `y` into chunks that are as contiguous in `y` as possible.

    Parameters
    ----------
    y
        The input. Only its shape and strides are read.
    axis, result_length
        The time axis, and the number of results along it.
    max_size
        The maximum number of input values in a chunk. It is exceeded if the chunk would otherwise
        have fewer results along `axis` than `overlap` or `min_length`.
    overlap
        The number of inputs along `axis` that a chunk reads beyond one for each result.
    min_length
        The minimum number of results along `axis` in each chunk but the last.
    """
    shape = [*y.shape[:axis], result_length, *y.shape[axis + 1 :]]
    chunk_shape = [1] * y.ndim
    preferred_length = min(8 * overlap, max_size - overlap)
    chunk_shape[axis] = min(result_length, max(min_length, overlap, preferred_length))
    strides = getattr(y, "strides", range(y.ndim, 0, -1))
    for index in reversed(sort_axes_by_stride(strides)):
        input_shape = [size + overlap * (i == axis) for i, size in enumerate(chunk_shape)]
        cross_section = prod(input_shape) // input_shape[index]
        max_length = max_size // cross_section - overlap * (index == axis)
        chunk_shape[index] = min(shape[index], max(chunk_shape[index], max_length))
    slices_by_axis = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, chunk_shape, strict=True)
    )
    return product(*slices_by_axis)


def iter_chunks(job: Job, y: Array, max_size: int, overlap: int | None = None) -> Iterator[Chunk]:
    """Split `job` into chunks of at most `max_size` values of `y`.

    A chunk may always hold two windows, or for a scan one whole series. `overlap` is as in
    `iter_chunk_slices`; pass it if a chunk does not hold all of its `window_length - 1` at once.
    """
    axis, history_length = job.axis, job.window_length - 1
    window_count = job.count_windows(y.shape[axis])
    overlap = history_length if overlap is None else overlap
    min_length = window_count if job.algorithm == "scan" else 1
    for slices in iter_chunk_slices(y, axis, window_count, max_size, overlap, min_length):
        start, stop = slices[axis].start - job.left_padding, slices[axis].stop - job.left_padding
        input_slices = list(slices)
        input_slices[axis] = slice(max(start, 0), stop + history_length)
        chunk_job = job._replace(left_padding=max(-start, 0))
        yield Chunk(chunk_job, tuple(input_slices), (slice(None), *slices))
