"""Execute a window in time in torch or JAX operations. The ranges are found on the host."""

import numpy as np

from gpureg._engines.array.traced import create_nan_result
from gpureg._engines.array.traced_ranges import run_traced_range_job
from gpureg._engines.interface import Job
from gpureg._execution.options import MovingOptions
from gpureg._execution.range_plan import get_range_plan
from gpureg._execution.ranges import find_ranges
from gpureg._execution.staging import convert_inputs
from gpureg._execution.timeline import Timeline
from gpureg._lib.array_info import ArrayInfo, get_array_info
from gpureg._lib.devices import from_host, to_host
from gpureg._lib.tracing import DETACH_HINT, enable_float64, get_device, is_tracked, move_axis
from gpureg._lib.typing import Array
from gpureg._math.model import Column


def run_traced_time_window(
    options: MovingOptions,
    info: ArrayInfo,
    inputs: list[Array],
    x_columns: tuple[Column, ...],
    timeline: Timeline,
) -> Array:
    """Like `run_time_window`, for a y that `info` describes as a torch or JAX array."""
    y, xp, shape = inputs[0], info.xp, tuple(inputs[0].shape)
    # For a tensor that is not tracked, its adapter catches this and passes a host copy.
    if getattr(get_device(y), "type", None) == "mps" or not any(map(is_tracked, inputs)):
        raise TypeError(
            f"win={options.win!r} is measured in time, which needs float64, so it cannot be traced "
            f"or differentiated on {get_device(y)}; move y to the CPU, or {DETACH_HINT}"
        )
    plan = get_range_plan(options, info.library, shape, x_columns, timeline)
    if 0 in shape:
        return create_nan_result(y, (plan.output_count, *shape), info.dtype)
    row_count, ticks = shape[plan.axis], to_host(get_array_info(timeline.ticks), timeline.ticks)
    ticks = np.moveaxis(ticks, plan.axis, -1) if ticks.ndim > 1 else ticks
    host_info = get_array_info(ticks)
    times, starts = find_ranges(plan, timeline, ticks, host_info, ticks)
    max_length = int((np.arange(1, row_count + 1) - starts).max())
    moved_shape = (*shape[: plan.axis], *shape[plan.axis + 1 :], row_count)

    def flatten_series(array: Array) -> Array:
        """Return `array`, whose last axis is time, with one series for all or one for each."""
        is_shared = all(size == 1 for size in array.shape[:-1])
        flat: Array = xp.reshape(
            array if is_shared else xp.broadcast_to(array, moved_shape), (-1, row_count)
        )
        return flat

    with enable_float64(y):
        job = Job(plan.job.accumulator, plan.axis, 1, plan.job.min_periods)
        job, inputs = convert_inputs(job, info, xp.float64, inputs, y)
        outputs = run_traced_range_job(
            plan.job._replace(accumulator=job.accumulator),
            [flatten_series(move_axis(xp, array, plan.axis, -1)) for array in inputs],
            flatten_series(from_host(info, times, y)),
            flatten_series(from_host(info, starts.astype(np.int64), y)),
            max_length,
        )
        outputs = xp.reshape(xp.astype(outputs, info.dtype), (-1, *moved_shape))
        return move_axis(xp, outputs, -1, 1 + plan.axis)
