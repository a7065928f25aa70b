"""Run a `RangeJob` on the GPU kernels."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gpureg._engines.cuda import device
from gpureg._engines.cuda.engine import TRANSFER_BYTES, Executor, create_executor
from gpureg._engines.cuda.parameters import Parameters
from gpureg._engines.cuda.planning.ranges import RangePlanner
from gpureg._engines.cuda.specification import MAX_REGISTERS
from gpureg._engines.interface import Job
from gpureg._engines.layout import create_layout, get_strides
from gpureg._engines.range_interface import RangeJob
from gpureg._lib import cuda_runtime
from gpureg._lib.typing import Array


@lru_cache(256)
def get_range_executor(
    range_job: RangeJob,
    shape: tuple[int, ...],
    strides: tuple[tuple[int, ...], ...],
    dtypes: tuple[np.dtype[Any], np.dtype[Any]],
    device_id: int,
) -> tuple[Executor, int]:
    """Plan `range_job` for y and `starts` of `dtypes`, with `strides` as if all had y's dtype.

    Also return the most series whose tree fits the limit on scratch memory.
    """
    accumulator, min_periods, min_r2, decay_rate, ridge = range_job
    job = Job(accumulator, 1, 1, min_periods, min_r2=min_r2, decay=decay_rate, ridge=ridge)
    layout, parameters = create_layout(shape, strides, 1), Parameters(1, 1, 1, MAX_REGISTERS, 0)
    planner = RangePlanner(
        job, layout, dtypes[0].name, device.get_shared_memory_limit(), parameters
    )
    plan = planner.create_range_plan(dtypes[1].name)
    return create_executor(job, plan), plan.max_value_count // shape[1]


def _iter_series_groups(
    arrays: Sequence[Array], out: Array, group_size: int
) -> Iterator[tuple[list[Array], Array]]:
    for first in range(0, out.shape[1], group_size):
        group = slice(first, first + group_size)
        yield [array[group] if len(array) > 1 else array for array in arrays], out[:, group]


def run_range_job(
    job: RangeJob, inputs: Sequence[Array], times: Array, starts: Array, out: Array
) -> None:
    """Fill `out`; see `RangeRunner`. The work is only queued, on the current stream."""
    y, arrays = inputs[0], [*inputs, times, starts]
    strides = tuple(
        tuple(stride // array.itemsize * y.itemsize for stride in array_strides)
        for array, array_strides in zip([out, *arrays], get_strides(arrays, out), strict=True)
    )
    dtypes, device_id = (y.dtype, starts.dtype), cuda_runtime.get_device_id()
    execute, max_series_count = get_range_executor(job, y.shape, strides, dtypes, device_id)
    if len(y) <= max_series_count:
        execute(arrays, out, device.get_library())
        return
    for (*group, group_times, group_starts), result in _iter_series_groups(
        arrays, out, max_series_count
    ):
        run_range_job(job, group, group_times, group_starts, result)


def run_range_job_on_host_arrays(
    job: RangeJob, inputs: Sequence[Array], times: Array, starts: Array, out: Array
) -> None:
    """Fill `out` from NumPy arrays, which pass through the current device in whole series."""
    arrays = [*inputs, times, starts]
    series_bytes = 8 * out.shape[2] * (len(arrays) + len(out))
    group_size = max(1, min(TRANSFER_BYTES, device.get_free_bytes() // 2) // series_bytes)
    for group, host_result in _iter_series_groups(arrays, out, group_size):
        *device_inputs, device_times, device_starts = map(device.upload_array, group)
        result = device.allocate_array(host_result.shape, out.dtype)
        run_range_job(job, device_inputs, device_times, device_starts, result)
        device.download_array(result, host_result)
