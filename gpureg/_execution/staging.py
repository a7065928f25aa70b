"""Run a job in chunks, so that converting its inputs or outputs takes bounded memory."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from gpureg._engines.chunking import Chunk, iter_chunks
from gpureg._engines.interface import Job, JobRunner
from gpureg._lib.allocation import allocate_outputs
from gpureg._lib.array_info import ArrayInfo
from gpureg._lib.exact_floats import split_into_floats
from gpureg._lib.indexing import Index
from gpureg._lib.threads import run_parallel
from gpureg._lib.typing import Array, DType
from gpureg._math.accumulators.selection import select_accumulator

# Maps the engine's outputs for one chunk to the caller's.
type Postprocessor = Callable[[list[Array]], list[Array]]

# The number of values in all temporary arrays. It rises to 1/64 of a larger input.
MEMORY_BUDGET = 2**20
# The number of values at which a chunk outweighs the overhead of running it on another thread.
MIN_CHUNK_SIZE = 2**14
POSTPROCESSOR_TEMPORARY_COUNT = 8


def run_staged(
    run_job: JobRunner,
    job: Job,
    info: ArrayInfo,
    compute_dtype: DType,
    inputs: Sequence[Array],
    outputs: Array,
    *,
    postprocess: Postprocessor | None,
    thread_count: int | None,
) -> None:
    """Like `run_job`, for `inputs` of any real dtype. Each chunk is converted to `compute_dtype`.

    `thread_count` is None for an engine whose chunks do not run on CPU threads.
    """
    y, engine_output_count = inputs[0], job.accumulator.output_count
    temporary_count = engine_output_count
    if postprocess:
        temporary_count += POSTPROCESSOR_TEMPORARY_COUNT + outputs.shape[0]
    copies_per_value = (
        sum(map(_estimate_copy_count, inputs))
        + temporary_count * outputs.shape[1 + job.axis] / y.shape[job.axis]
    )
    total_size = chunk_size = int(max(MEMORY_BUDGET, prod(y.shape) // 64) / copies_per_value)
    if thread_count:  # The chunks must not depend on it, or the last bits of the results would.
        chunk_size = min(total_size // 2, MIN_CHUNK_SIZE * (2 if postprocess else 16))
    indivisible_size = y.shape[job.axis] if job.algorithm == "scan" else 2 * job.window_length
    thread_count = max(1, min(thread_count or 1, total_size // max(indivisible_size, chunk_size)))

    def run_chunk(chunk: Chunk) -> None:
        with np.errstate(all="ignore"):
            chunk_inputs = [chunk.slice_input(array) for array in inputs]
            chunk_job, converted = convert_inputs(chunk.job, info, compute_dtype, chunk_inputs, y)
            if info.is_strided and not postprocess and outputs.dtype == compute_dtype:
                run_job(chunk_job, converted, outputs[chunk.output_slices])
                return
            slices = chunk.output_slices[1:]
            shape = tuple(axis_slice.stop - axis_slice.start for axis_slice in slices)
            buffer = allocate_outputs(info, converted[0], engine_output_count, shape, compute_dtype)
            run_job(chunk_job, converted, buffer)
            results = [buffer[index, ...] for index in range(engine_output_count)]
            for index, result in enumerate(postprocess(results) if postprocess else results):
                target: Index = (index, *slices)
                outputs[target] = (
                    result if info.is_strided else info.xp.astype(result, outputs.dtype)
                )

    run_parallel(run_chunk, iter_chunks(job, y, chunk_size), thread_count)


def _estimate_copy_count(array: Array) -> float:
    """Return the temporary values that converting `array` takes, per value of a chunk of y."""
    return 0.25 if prod(array.shape) <= MIN_CHUNK_SIZE else 2


def convert_inputs(
    job: Job, info: ArrayInfo, dtype: DType, inputs: Sequence[Array], y: Array
) -> tuple[Job, list[Array]]:
    """Return `inputs` as arrays of `dtype` on the device of `y`, and the job that reads them.

    The job changes because an input that `dtype` would round becomes two arrays.
    """
    model, converted, columns = job.accumulator.model, [], []
    for column, array in zip(model.columns, inputs, strict=False):
        parts = split_into_floats(info, dtype, array, y)
        converted += parts
        columns.append(column._replace(part_count=len(parts)))
    converted += inputs[len(columns) :]  # The model's constants and its time index.
    accumulator = select_accumulator(model._replace(columns=tuple(columns)))
    return job._replace(accumulator=accumulator), converted
