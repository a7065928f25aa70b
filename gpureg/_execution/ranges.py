"""Execute a plan with a window in time: find each row's range, and pass panels to the engine."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from gpureg._engines.interface import Job
from gpureg._execution import staging
from gpureg._execution.calendar_months import compute_earliest_ticks
from gpureg._execution.eager import create_inference_step
from gpureg._execution.options import MovingOptions
from gpureg._execution.range_plan import RangePlan, get_range_plan
from gpureg._execution.timeline import MAX_TICK, Timeline, bound_duration
from gpureg._execution.window_starts import (
    find_series_starts,
    find_window_starts,
    search_window_starts,
)
from gpureg._lib.allocation import allocate_outputs
from gpureg._lib.array_info import ArrayInfo, get_array_info, is_engine_ready
from gpureg._lib.devices import from_host, use_device_of
from gpureg._lib.indexing import Index
from gpureg._lib.out_argument import run_into_out
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array
from gpureg._math.model import Column

MIN_OVERLAP_MULTIPLE = 4  # A chunk has this many results for each earlier row that it reads.


class Panel(NamedTuple):
    """The arrays of a `RangeRunner`, with the axes (series, rows). `inputs` may have any dtype."""

    inputs: Sequence[Array]
    times: Array
    starts: Array


def run_time_window(
    options: MovingOptions,
    info: ArrayInfo,
    inputs: list[Array],
    x_columns: tuple[Column, ...],
    timeline: Timeline,
    out: Array | None,
) -> Array:
    """Return the stacked outputs for `inputs`, which are y and then the regressors.

    `info` describes y. `out` is as in `run_moving`.
    """
    y, ticks = inputs[0], timeline.ticks
    plan = get_range_plan(options, info.library, tuple(y.shape), x_columns, timeline)
    library = get_array_info(ticks).library
    if library != "numpy" and (library != info.library or ticks.device != y.device):
        raise TypeError(
            f"time is a {library} array on {ticks.device}, but y is a {info.library} array on "
            f"{y.device}; move time to y's library and device, or to NumPy"
        )
    run = partial(run_ranges, plan, info, inputs, timeline)
    with use_device_of(info, y):
        return run() if out is None else run_into_out(run, info, [*inputs, ticks], y.shape, out)


def run_ranges(
    plan: RangePlan,
    info: ArrayInfo,
    inputs: list[Array],
    timeline: Timeline,
    outputs: Array | None = None,
) -> Array:
    """Run `plan` on `inputs`, which are y and then the regressors, and return the stacked outputs.

    `info` describes y. The outputs are written to `outputs`, or else to a new array.
    """
    y, xp = inputs[0], info.xp
    if outputs is None:
        outputs = allocate_outputs(info, y, plan.output_count, y.shape, info.dtype)
    if 0 in y.shape:
        return outputs
    # The panels' series lie along the longest of the other axes, and there is a loop over the rest.
    series_axes = sorted(set(range(y.ndim)) - {plan.axis}, key=lambda axis: y.shape[axis])
    order = (*series_axes, plan.axis)

    def reorder_axes(array: Array) -> Array:
        reordered: Array = get_array_info(array).xp.permute_dims(array, order)
        return reordered if series_axes else reordered[None, :]

    ticks = timeline.ticks
    ticks = ticks[*(None,) * max(y.ndim - 1, 1), :] if ticks.ndim == 1 else reorder_axes(ticks)
    arrays = [*map(reorder_axes, inputs), *find_ranges(plan, timeline, ticks, info, y)]
    if info.is_strided:
        target = outputs.transpose(0, *(1 + axis for axis in order))
        target = target if series_axes else target[:, None]
    else:  # The array API does not guarantee a view.
        target = allocate_outputs(info, y, plan.output_count, arrays[0].shape, info.dtype)
    for index in np.ndindex(arrays[0].shape[:-2]):
        *panel_inputs, times, starts = (
            array[*(min(i, size - 1) for i, size in zip(index, array.shape, strict=False)), ...]
            for array in arrays
        )
        _run_panel(plan, info, Panel(panel_inputs, times, starts), target, index)
    if not info.is_strided:
        inverse_order = (0, *(1 + order.index(axis) for axis in range(y.ndim)))
        outputs[...] = xp.permute_dims(target, inverse_order) if series_axes else target[:, 0, :]
    return outputs


def find_ranges(
    plan: RangePlan, timeline: Timeline, ticks: Array, info: ArrayInfo, y: Array
) -> tuple[Array, Array]:
    """Return `ticks` and the first row of each window, on the device of `y`.

    `ticks` are those of `timeline`, with time along their last axis. `info` describes `y`.
    """
    window, engine = plan.window, plan.engine
    ticks_xp, duration, offsets = get_array_info(ticks).xp, window.duration, timeline.series_offsets
    time_dtype, is_integer = timeline.time_dtype, ticks.dtype == ticks_xp.int64
    flat_ticks = ticks_xp.reshape(ticks, (-1, ticks.shape[-1]))
    times = from_host(info, flat_ticks, y) if ticks_xp is np else flat_ticks
    max_length = bound_duration(window, ticks, time_dtype)
    if duration is None:
        starts = find_series_starts(times, offsets)
    elif duration.unit == "mo":
        month_count = int(duration.length)
        earliest = compute_earliest_ticks(flat_ticks, time_dtype, month_count, timeline.timezone)
        starts = search_window_starts(times, from_host(info, earliest, y), offsets, engine)
    else:
        starts = find_window_starts(times, max_length, offsets, engine)
    if is_integer and max_length > MAX_TICK:
        _check_span(flat_ticks, offsets)
    starts_shape = ticks.shape if duration else (*(1,) * (ticks.ndim - 1), -1)
    return info.xp.reshape(times, ticks.shape), info.xp.reshape(starts, starts_shape)


def _check_span(ticks: Array, series_offsets: Array | None) -> None:
    """Raise if the difference of two integer `ticks`, with the axes (series, rows), overflows."""
    xp, first, last = get_array_info(ticks).xp, ticks[:, 0], ticks[:, -1]
    if series_offsets is not None:
        first, last = ticks[:, series_offsets], ticks[:, series_offsets - 1]
    if (span := int(xp.max(last)) - int(xp.min(first))) > MAX_TICK:
        raise ValueError(
            f"the times span {span} ticks, but a window can span at most {MAX_TICK}; convert them "
            "to a coarser unit, or use a shorter duration as win"
        )


def _run_panel(
    plan: RangePlan, info: ArrayInfo, panel: Panel, outputs: Array, index: tuple[int, ...]
) -> None:
    """Fill `outputs[:, *index]`. Conversions and Student's t are applied one chunk at a time."""
    y, xp, needs_inference = panel.inputs[0], info.xp, plan.request.confidence_level is not None
    input_infos = list(map(get_array_info, panel.inputs))
    is_narrow = all(item.dtype == item.xp.float32 for item in input_infos) and not needs_inference
    compute_dtype = xp.float32 if is_narrow else xp.float64
    is_ready = all(
        item.library == info.library
        and is_engine_ready(item, array)
        and item.dtype == compute_dtype
        for item, array in zip(input_infos, panel.inputs, strict=True)
    )
    if is_ready and info.is_strided and not needs_inference:
        panel_index: Index = (slice(None), *index)
        plan.run_job(plan.job, *panel, outputs[panel_index])
        return

    accumulator = plan.job.accumulator
    job = Job(accumulator, 1, _bound_window_length(panel) if needs_inference else 1, 0)
    postprocess = create_inference_step(plan.request, job, info, y)
    copy_count = 2 * len(panel.inputs) + accumulator.output_count + 1
    if postprocess:
        copy_count += staging.POSTPROCESSOR_TEMPORARY_COUNT + plan.output_count
    chunk_size = max(staging.MEMORY_BUDGET, prod(y.shape) // 64) // copy_count + 2
    thread_count = 1
    if plan.engine == "cpu":  # The chunks must not depend on the threads, or the last bits would.
        total_size, chunk_size = chunk_size, min(chunk_size // 2, 4 * staging.MIN_CHUNK_SIZE)
        thread_count = min(get_threads(), total_size // chunk_size)

    def run_chunk(chunk: tuple[slice, int, slice]) -> None:
        series, first_row, rows = chunk
        *arrays, times, starts = (
            array[series if array.shape[0] > 1 else slice(None), first_row : rows.stop]
            for array in (*panel.inputs, panel.times, panel.starts)
        )
        if first_row:
            starts = xp.clip(starts - first_row, 0, None)
        with np.errstate(all="ignore"):
            chunk_job, converted = staging.convert_inputs(job, info, compute_dtype, arrays, y)
            buffer = allocate_outputs(
                info, converted[0], accumulator.output_count, arrays[0].shape, compute_dtype
            )
            range_job = plan.job._replace(accumulator=chunk_job.accumulator)
            plan.run_job(range_job, converted, times, starts, buffer)
            for start in range(rows.start, rows.stop, chunk_size):  # Long windows enlarge a chunk.
                stop = min(start + chunk_size, rows.stop)
                block = buffer[:, :, start - first_row : stop - first_row]
                results = [block[i, ...] for i in range(accumulator.output_count)]
                for i, result in enumerate(postprocess(results) if postprocess else results):
                    target: Index = (i, *index, series, slice(start, stop))
                    outputs[target] = xp.astype(result, info.dtype, copy=False)

    run_parallel(run_chunk, _iter_chunks(panel, chunk_size), thread_count)


def _bound_window_length(panel: Panel) -> int:
    """Return a number of rows that no window exceeds, so that tables of Student's t are short."""
    starts, row_count, step = panel.starts, panel.times.shape[1], staging.MIN_CHUNK_SIZE
    if row_count <= step or not isinstance(starts, np.ndarray):
        return int(row_count)
    firsts = range(0, row_count, step)
    ends = (np.arange(first + 1, min(first + step, row_count) + 1) for first in firsts)
    return max(int((end - starts[:, end[0] - 1 : end[-1]]).max()) for end in ends)


def _iter_chunks(panel: Panel, chunk_size: int) -> Iterator[tuple[slice, int, slice]]:
    """Yield each chunk's series, the first row that it reads, and the rows of its results."""
    xp, (series_count, row_count) = get_array_info(panel.starts).xp, panel.inputs[0].shape
    group_size = max(1, chunk_size // row_count)
    for first_series in range(0, series_count, group_size):
        series = slice(first_series, min(first_series + group_size, series_count))
        starts = panel.starts[series, :] if panel.starts.shape[0] > 1 else panel.starts
        start = 0
        while start < row_count:
            stop = min(start + chunk_size, row_count)
            # A chunk grows until the next one would read few rows twice.
            while stop < row_count and (
                stop - start < MIN_OVERLAP_MULTIPLE * (stop - int(starts[0, stop]))
            ):
                stop = min(2 * stop - start, row_count)
            yield series, int(xp.min(starts[:, start:stop])) if start else 0, slice(start, stop)
            start = stop
