"""Find the first row of each window in time, on the CPU's threads and in linear time."""

from functools import cache

import numpy as np
from numba import types

from gpureg._engines.cpu.compiler import Kernel, compile_kernel, read_template
from gpureg._engines.cpu.plan import MIN_TASK_SIZE, TASK_SIZE
from gpureg._engines.layout import ceil_div
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array, DType

LIMIT_COUNT = 2**11  # The rows whose limits are computed at a time.

HEADER = """
from gpureg._engines.cpu.start_intrinsics import create_start_advancer

IS_INTEGER = {is_integer}
GROUP_LENGTH, CANDIDATE_COUNT = 8, 20
advance_starts = create_start_advancer(GROUP_LENGTH, CANDIDATE_COUNT)
"""


@cache
def _build_kernel(time_dtype: DType, start_dtype: DType) -> Kernel:
    time_type = getattr(types, time_dtype.name)
    signature = types.void(
        *[types.Array(time_type, 2, "A", readonly=True)] * 2,  # times, earliest
        time_type,  # max_age
        types.intp[::1],  # series_offsets
        getattr(types, start_dtype.name)[:, ::1],  # starts
        time_type[::1],  # limits
        *[types.intp] * 2,  # first, stop
    )
    header = HEADER.format(is_integer=time_dtype.kind == "i")
    return compile_kernel(header + read_template("start_search.py"), signature)


def search_starts(
    times: Array, limit: Array | float, series_offsets: Array | None, dtype: DType
) -> Array:
    """Return the first row of each window, for int64 or float64 `times` of shape (series, rows).

    Parameters
    ----------
    limit
        For integers, the earliest time in each window, or the largest age in every window. For
        floats, the duration. A window always includes the rows at its own time.
    series_offsets
        The first row of each series, if those follow each other in a row of `times`.
    """
    starts, size = np.empty(times.shape, dtype), times.size
    kernel = _build_kernel(times.dtype, starts.dtype)
    earliest, max_age = (limit, 0) if isinstance(limit, np.ndarray) else (times[:0], limit)
    if series_offsets is None:
        bounds = np.array([0, times.shape[1]], np.intp)
    else:
        bounds = np.append(series_offsets, times.shape[1]).astype(np.intp)
    thread_count = min(get_threads(), size // MIN_TASK_SIZE) if size > 2 * MIN_TASK_SIZE else 1
    task_size = ceil_div(size, thread_count * ceil_div(size, TASK_SIZE * thread_count))

    def run_task(first: int) -> None:
        limits = np.empty(min(LIMIT_COUNT, size), times.dtype)
        stop = min(first + task_size, size)
        kernel(times, earliest, max_age, bounds, starts, limits, first, stop)

    if task_size == size:
        run_task(0)
    else:
        run_parallel(run_task, range(0, size, task_size), thread_count)
    return starts
