"""Choose the chunks of a Dask computation, and rechunk its inputs to them."""

from collections.abc import Sequence
from math import prod

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from gpureg._lib.typing import Array

# The sizes of the chunks along each axis.
type Chunks = tuple[tuple[int, ...], ...]

ITEM_BYTES = 8
MIN_BUDGET_BYTES = 2**24  # A chunk may grow to this size, however small the caller's chunks are.
OVERLAP_MULTIPLE = 8  # Chunks that are too short are merged to this multiple of the overlap.
MIN_CHUNK_LENGTH = 64  # In shorter chunks, the overhead per series dominates engines and copies.


def plan_chunks(
    y: da.Array, axis: int, depth: int, pad: bool = True, output_count: int = 1
) -> Chunks:
    """Return chunk sizes that allow an overlap of `depth` elements along `axis`.

    `y.chunks` is kept if it satisfies the overlap and the size limit. If a chunk gets longer, or
    its `output_count` results would exceed the limit, it holds fewer series. Without `pad`, the
    last chunk along `axis` is longer than `depth`.
    """
    chunks = [tuple(filter(None, sizes)) or (0,) for sizes in y.chunks]
    max_elements = _get_max_elements(prod(map(max, chunks)), output_count)
    time_chunks = _plan_time_chunks(chunks[axis], depth, max_elements)
    if not pad and len(time_chunks) > 1 and time_chunks[-1] <= depth:  # No window starts in it.
        time_chunks = merge_last_chunks(time_chunks)
    chunks[axis] = time_chunks

    series_axes = set(range(y.ndim)) - {axis}
    for series_axis in sorted(series_axes, key=lambda index: (-max(chunks[index]), index)):
        if (element_count := prod(map(max, chunks))) > max_elements:
            chunk_size = max(chunks[series_axis])
            max_chunk_size = max(1, chunk_size * max_elements // element_count)
            part_count = -(-chunk_size // max_chunk_size)
            chunks[series_axis] = _split_evenly(y.shape[series_axis], -(-chunk_size // part_count))
    return tuple(chunks)


def merge_last_chunks(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Return `sizes` with its last two chunks merged."""
    return (*sizes[:-2], sizes[-2] + sizes[-1])


def rechunk_array(array: Array | da.Array, chunks: Sequence[tuple[int, ...]]) -> da.Array:
    """Return `array` as a Dask array with `chunks`, or with one chunk on each broadcast axis."""
    array_chunks = tuple(
        sizes if sum(sizes) == length else (length,)
        for sizes, length in zip(chunks, array.shape, strict=True)
    )
    if isinstance(array, da.Array):
        if set(array.shape) != {0}:  # `rechunk` has no effect if every axis is empty.
            return array.rechunk(array_chunks)
        array = array._meta
    # Dask names an array by its bytes, which a square array shares with its transpose.
    return da.from_array(np.asanyarray(array, order="C"), array_chunks, asarray=False)


def _get_max_elements(input_elements: int, output_count: int) -> int:
    """Return the limit on a chunk's elements, if the largest input chunk has `input_elements`."""
    configured_elements = int(parse_bytes(dask.config.get("array.chunk-size"))) // ITEM_BYTES
    input_limit = max(input_elements, min(configured_elements, MIN_BUDGET_BYTES // ITEM_BYTES))
    output_limit = max(input_limit, configured_elements) // output_count
    return max(1, min(input_limit, output_limit))


def _plan_time_chunks(sizes: tuple[int, ...], depth: int, max_elements: int) -> tuple[int, ...]:
    """Merge the chunk `sizes` along time if they are too short, or split them if too long."""
    length = sum(sizes)
    if depth >= length:
        return (length,)
    if depth and len(sizes) > 1 and min(sizes[:-1]) < max(depth, MIN_CHUNK_LENGTH):
        target_size = OVERLAP_MULTIPLE * max(depth, MIN_CHUNK_LENGTH // 2)
        min_size = max(depth, min(target_size, max_elements))
        return _merge_short_chunks(sizes, min_size) if 2 * min_size <= length else (length,)
    max_size = max(max_elements, OVERLAP_MULTIPLE * depth)
    return _split_evenly(length, max_size) if max(sizes) > max_size else sizes


def _merge_short_chunks(sizes: Sequence[int], min_size: int) -> tuple[int, ...]:
    """Merge adjacent chunks, so that only the last can be shorter than `min_size`."""
    merged_sizes = [0]
    for size in sizes:
        if merged_sizes[-1] >= min_size:
            merged_sizes.append(0)
        merged_sizes[-1] += size
    return tuple(merged_sizes)


def _split_evenly(length: int, chunk_size: int) -> tuple[int, ...]:
    return tuple(min(chunk_size, length - start) for start in range(0, length, chunk_size))
