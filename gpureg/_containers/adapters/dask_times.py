"""Windows in time on Dask arrays: the times are one more input, and they determine the overlap."""

from dataclasses import replace
from math import prod

import dask.array as da
import numpy as np

from gpureg._containers.adapters import dask_arguments
from gpureg._containers.operation import TimedRun
from gpureg._execution.timeline import (
    Timeline,
    bound_duration,
    check_window_suits_times,
    create_timeline,
)
from gpureg._execution.window_starts import find_window_starts
from gpureg._lib.typing import Array, Shape
from gpureg._types.time_window import TimeWindow

MAX_SAMPLE_SIZE = 2**20  # The times that are read to bound the length of the windows.
MIN_SAMPLE_LENGTH = 2**6  # The least of those for each series.
SORT_HINT = "sort y and time together, oldest first"


def get_times(timeline: Timeline, y_shape: Shape, axis: int) -> Array | da.Array:
    """Return the times of `timeline` in their original dtype, with the rank of y."""
    times, time_dtype = timeline.ticks, timeline.time_dtype
    return dask_arguments.align_to_y(
        y_shape, axis, "time", times.view(time_dtype) if time_dtype else times
    )


def drop_ticks(run: TimedRun) -> TimedRun:
    """Return `run` without the times, so that a task holds only those of its chunk."""
    return replace(run, timeline=run.timeline._replace(ticks=np.empty(0)))


def bound_window_length(window: TimeWindow, times: Array | da.Array, axis: int) -> int | None:
    """Return a number of rows that no window exceeds, or None if `window` is unbounded.

    Only a regular sample of `times` is read. If they are lazy, that sample is computed now.
    """
    row_count = times.shape[axis]
    if window.duration is None or 0 in times.shape:
        return None
    sample_length = max(MAX_SAMPLE_SIZE * row_count // prod(times.shape), MIN_SAMPLE_LENGTH)
    step = -(-row_count // sample_length)
    sample = np.asanyarray(times[*(slice(None),) * axis, ::step])
    name = "time" if step == 1 else f"time, sampled every {step} rows,"
    ticks, time_dtype, *_ = create_timeline(name, sample, axis, SORT_HINT)
    check_window_suits_times(window, time_dtype)
    ticks = np.moveaxis(ticks, axis, -1).reshape(-1, ticks.shape[axis])
    starts = find_window_starts(ticks, bound_duration(window, ticks, time_dtype))
    # A window may extend to just short of the next sample on each side.
    max_sample_count = int((np.arange(ticks.shape[1]) - starts).max()) + 2
    return max(2, max_sample_count * step - 1)  # With an overlap, the chunks check all the order.


def run_timed_chunk(
    run: TimedRun, y: Array, x: object, axis: int, pad: bool, times: Array
) -> Array:
    """Validate the `times` of one chunk, and return its stacked outputs."""
    name = "one chunk of time"
    return run.run(
        y, x, axis, pad, create_timeline(name, times, axis, SORT_HINT, run.timeline.timezone)
    )
