"""Run a job with array operations, one chunk of bounded size at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
from array_api_compat import array_namespace, is_numpy_array

from gpureg._engines.array import algorithms, projection
from gpureg._engines.array.inputs import JobInputs
from gpureg._engines.chunking import iter_chunks
from gpureg._engines.interface import Job
from gpureg._lib.typing import Array
from gpureg._math.accumulators.full_windows import FullWindowAccumulator
from gpureg._math.statistics import is_linear_in_y

# The total number of values in a chunk's temporary arrays. A GPU is fastest with few large kernel
# launches, and NumPy with arrays that fit the cache.
MAX_TEMPORARY_SIZE = 2**22
NUMPY_TEMPORARY_SIZE = 2**19
# Until glibc has freed a block this large, it returns each chunk's temporary arrays to the system,
# and the next chunk takes page faults. See M_MMAP_THRESHOLD in mallopt(3).
np.empty(2 * NUMPY_TEMPORARY_SIZE)


def run_job(job: Job, inputs: Sequence[Array], out: Array) -> None:
    """Fill `out` with the results of `job` on `inputs`; see `JobRunner`."""
    y, accumulator, window_length = inputs[0], job.accumulator, job.window_length
    xp, is_linear = array_namespace(y), is_linear_in_y(accumulator.model)
    compute_dtype = y.dtype if is_linear else xp.float64
    projector, temporary_count = None, 2 * accumulator.state_size + accumulator.output_count
    can_project = is_linear and isinstance(accumulator, FullWindowAccumulator)
    if can_project and window_length <= projection.MAX_WINDOW_BY_BITS[xp.finfo(y.dtype).bits]:
        projector = projection.Projector(xp, accumulator, window_length, y)
        temporary_count = projector.temporary_count
    chunk_size = MAX_TEMPORARY_SIZE // temporary_count
    if is_numpy_array(y):
        chunk_size = min(chunk_size, max(NUMPY_TEMPORARY_SIZE // temporary_count, 2**14))
    # A longer window is accumulated in several ranges, so that memory stays bounded.
    max_range_length = min(2**16, MAX_TEMPORARY_SIZE // 4 // temporary_count)
    overlap = 0 if job.algorithm == "direct" else min(window_length, max_range_length) - 1

    def iter_results(chunk_inputs: JobInputs) -> Iterator[list[Array]]:
        """Yield the outputs for consecutive ranges of the chunk's windows."""
        if projector:
            length = chunk_inputs.window_count + window_length - 1
            yield projector.project_windows(chunk_inputs.read_range(0, length)[0])
        elif job.algorithm == "scan":
            yield from algorithms.compute_scan(chunk_inputs, chunk_size)
        elif job.algorithm == "direct":
            yield algorithms.compute_direct(chunk_inputs)
        else:
            yield algorithms.compute_by_doubling(chunk_inputs, max_range_length)

    for chunk in iter_chunks(job, y, chunk_size, overlap):
        arrays = [xp.moveaxis(chunk.slice_input(array), job.axis, -1) for array in inputs]
        slices = list(chunk.output_slices[1:])
        stop = slices[job.axis].start
        with np.errstate(all="ignore"):
            for results in iter_results(JobInputs(xp, chunk.job, arrays, compute_dtype)):
                start, stop = stop, stop + results[0].shape[-1]
                slices[job.axis] = slice(start, stop)
                for index, result in enumerate(results):
                    result = xp.astype(result, out.dtype, copy=False)
                    key: tuple[int | slice, ...] = (index, *slices)
                    out[key] = xp.moveaxis(result, -1, job.axis)
