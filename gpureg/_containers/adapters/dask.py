"""The adapter for Dask arrays. Each task is the eager call on one chunk and its overlap."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

import dask.array as da

from gpureg._containers.adapters import dask_arguments, dask_chunks, dask_times
from gpureg._containers.adapters.dask_arguments import ArgumentStructure
from gpureg._containers.operation import Operation, TimedRun
from gpureg._lib.typing import Array
from gpureg._types.time_window import parse_time_window


def apply_operation(
    operation: Operation, y: da.Array, x: object, axis: int, pad: bool
) -> list[da.Array]:
    """Return the results of `operation` as lazy arrays, which share one task for each chunk."""
    dask_arguments.check_known_shape("y", y)
    structure, xs = dask_arguments.flatten_arguments(
        partial(dask_arguments.align_to_y, y.shape, axis), x
    )
    if isinstance(operation.run, TimedRun):
        xs.insert(0, dask_times.get_times(operation.run.timeline, y.shape, axis))
        operation = operation._replace(run=dask_times.drop_ticks(operation.run))
    empty_outputs = _infer_outputs(operation, structure, y, xs, axis, pad)
    output_count, output_length = len(empty_outputs), empty_outputs.shape[1 + axis]

    length, window_length = y.shape[axis], operation.window_length
    if operation.is_timed:
        window_length = dask_times.bound_window_length(
            parse_time_window(operation.win), xs[0], axis
        )
    depth = window_length - 1 if window_length and window_length < length else length
    chunks = list(dask_chunks.plan_chunks(y, axis, depth, pad, output_count))
    time_chunks = result_time_chunks = chunks[axis]
    has_overlap = bool(depth) and len(time_chunks) > 1
    if has_overlap and time_chunks[-1] < depth:  # `map_overlap` rejects a chunk below the overlap.
        chunks[axis] = time_chunks = dask_chunks.merge_last_chunks(time_chunks)
        has_overlap = len(time_chunks) > 1
    inputs = [dask_chunks.rechunk_array(array, chunks) for array in (y, *xs)]
    if not pad:
        last_size = time_chunks[-1] - (length - output_length)
        chunks[axis] = result_time_chunks = (*time_chunks[:-1], last_size)

    # With the overlap on these sides, uniform chunks give uniform result chunks, as Zarr needs.
    overlap = (depth, 0) if pad else (0, depth)
    outputs = da.map_overlap(
        partial(_run_chunk, operation.run, structure, axis, pad, overlap[0]),
        *inputs,
        depth={axis: overlap if has_overlap else 0},
        boundary="none",
        trim=False,
        align_arrays=False,
        allow_rechunk=False,
        new_axis=0,
        chunks=((output_count,), *chunks),
        meta=dask_arguments.make_meta(empty_outputs, y),
    )
    if result_time_chunks != chunks[axis]:
        outputs = outputs.rechunk({1 + axis: result_time_chunks})
    return (
        [outputs.transpose((*range(1, outputs.ndim), 0))]
        if operation.stacked_axis_name
        else list(outputs)
    )


def map_chunks(
    function: Callable[..., object],
    output_axes: Sequence[int],
    inputs: Sequence[tuple[da.Array, Sequence[int]]],
    meta: Array,
    new_axes: dict[int, int] | None = None,
) -> da.Array:
    """Call Dask's `blockwise` on `inputs`, pairs of an array and its axes with aligned chunks."""
    return da.blockwise(
        function,
        tuple(output_axes),
        *chain.from_iterable(inputs),
        token="gpureg",
        align_arrays=False,
        meta=meta,
        new_axes=new_axes,
    )


def limit_worker_threads() -> None:
    """Default to one thread in a worker process, since Dask runs a task on each core."""
    with suppress(KeyError, ValueError):  # This process is not a worker.
        if not sys.modules["distributed"].get_worker().address.startswith("inproc:"):
            os.environ.setdefault("GPUREG_NUM_THREADS", "1")


def _infer_outputs(
    operation: Operation,
    structure: ArgumentStructure,
    y: da.Array,
    xs: Sequence[da.Array],
    axis: int,
    pad: bool,
) -> Array:
    """Validate the call with a dry run, and return its stacked outputs, which have no series."""
    empty_y, *empty_xs = (
        dask_arguments.make_dry_run_input(y.ndim, axis, array) for array in (y, *xs)
    )
    run_empty = partial(_run_on_arrays, operation.run, structure, empty_y, empty_xs, axis)
    with dask_arguments.explain_missing_client_gpu():
        padded_outputs = run_empty(True)
    if pad or not (window_length := operation.window_length):
        return padded_outputs
    if window_length > y.shape[axis]:  # Raise the eager call's error, which shows y's real shape.
        operation.run(dask_arguments.make_placeholder(y.shape), None, axis, False)
    return run_empty(False)


def _run_on_arrays(
    run: Callable[..., Array],
    structure: ArgumentStructure,
    y: Array,
    xs: Sequence[Array],
    axis: int,
    pad: bool,
) -> Array:
    """Call `run` on the flattened arguments `xs`. Those of a `TimedRun` start with its times."""
    if isinstance(run, TimedRun):
        x, _ = dask_arguments.unflatten_arguments(structure, xs[1:])
        return dask_times.run_timed_chunk(run, y, x, axis, pad, xs[0])
    return run(y, dask_arguments.unflatten_arguments(structure, xs)[0], axis, pad)


def _run_chunk(
    run: Callable[..., Array],
    structure: ArgumentStructure,
    axis: int,
    pad: bool,
    left_overlap: int,
    y: Array,
    *xs: Array,
    block_id: tuple[int, ...],
) -> Array:
    """Return one chunk's stacked outputs, without those of the overlap with the previous chunk."""
    limit_worker_threads()
    start = left_overlap if block_id[1 + axis] else 0
    return _run_on_arrays(run, structure, y, xs, axis, pad)[*(slice(None),) * (1 + axis), start:]
