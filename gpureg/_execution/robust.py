"""Execute a robust fit in chunks, and derive its statistics from the line that an engine finds."""

from math import nan, prod

import numpy as np

from gpureg import _engines
from gpureg._engines.array.strided import get_sliding_windows
from gpureg._engines.chunking import Chunk, iter_chunks
from gpureg._engines.interface import Job
from gpureg._engines.robust_interface import RobustJob, RobustRunner
from gpureg._execution.plan import ExecutionPlan
from gpureg._execution.robust_method import RobustMethod
from gpureg._lib.allocation import allocate_outputs
from gpureg._lib.array_info import ArrayInfo, get_array_info
from gpureg._lib.devices import import_tensor, use_device_of
from gpureg._lib.exact_floats import exceeds_float64, split_into_floats
from gpureg._lib.indexing import Index
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array
from gpureg._math.values import sum_values

# For each engine, a chunk's maximum number of values, and of nanoseconds on one CPU core. Ctrl-C
# takes effect between chunks.
CHUNK_LIMITS = {"cpu": (2**15, 10**8), "cuda": (2**22, 10**11)}


def run_robust(
    plan: ExecutionPlan, method: RobustMethod, job: Job, inputs: list[Array], outputs: Array
) -> None:
    """Write the statistics of `plan` to `outputs`. `inputs` holds y and at most one regressor."""
    y_info = get_array_info(inputs[0])
    inputs = [import_tensor(array) for array in inputs]
    if y_info.is_strided:
        _run_chunks(plan, method, job, inputs, outputs)
        return
    info = get_array_info(y := inputs[0])
    with use_device_of(info, y):
        buffer = allocate_outputs(info, y, plan.output_count, outputs.shape[1:], info.dtype)
        _run_chunks(plan, method, job, inputs, buffer)
        exported = buffer if info.library == "numpy" else y_info.xp.from_dlpack(buffer)
        outputs[...] = y_info.xp.asarray(exported, device=outputs.device)


def _run_chunks(
    plan: ExecutionPlan, method: RobustMethod, job: Job, inputs: list[Array], outputs: Array
) -> None:
    """Like `run_robust`, for NumPy or CuPy arrays."""
    info, stats, window_length = get_array_info(inputs[0]), plan.request.stats, job.window_length
    needs_point = not set(stats) <= {"slope", "nobs"}
    robust_job = RobustJob(method.name, window_length, job.min_periods, method.keep, needs_point)
    run_robust_job = _engines.load_robust_runner(plan.engine, info.library)
    slope_unit = job.accumulator.model.columns[-1].unit
    center_windows = any(map(exceeds_float64, inputs))

    def run_chunk(chunk: Chunk) -> None:
        with np.errstate(all="ignore"):
            chunk_inputs = [chunk.slice_input(array) for array in inputs]
            results = _fit_chunk(
                run_robust_job, robust_job, info, chunk.job, chunk_inputs, center_windows
            )
            results["slope"] *= slope_unit
            for index, name in enumerate(stats):
                target: Index = (index, *chunk.output_slices[1:])
                outputs[target] = info.xp.moveaxis(results[name], -1, job.axis)

    max_size, max_nanoseconds = CHUNK_LIMITS[plan.engine]
    max_size = min(max_size, max_nanoseconds // robust_job.nanoseconds_per_window)
    chunk_size = max(max_size, window_length // 8)
    if center_windows:  # Every window is copied.
        chunk_size = max(1, chunk_size // window_length)
    chunks = iter_chunks(job, inputs[0], chunk_size, min(window_length - 1, chunk_size // 2))
    run_parallel(run_chunk, chunks, get_threads() if plan.engine == "cpu" else 1)


def _prepare_input(
    info: ArrayInfo, job: Job, array: Array, y: Array, center_windows: bool
) -> tuple[Array, Array | int]:
    """Return `array` as left-padded float64 with time last, and the reference value subtracted.

    With `center_windows`, each window becomes a separate series, whose reference value is its
    median. This keeps the digits of values that float64 would round.
    """
    xp, parts = info.xp, []
    for part in split_into_floats(info, xp.float64, array, y):
        part = xp.moveaxis(part, job.axis, -1)
        padding = xp.full((*part.shape[:-1], job.left_padding), nan)
        parts.append(xp.concat([padding, xp.where(xp.isfinite(part), part, nan)], axis=-1))
    if not center_windows:
        return sum_values(parts), 0
    high, *low = (get_sliding_windows(part, job.window_length, -1) for part in parts)
    median_index = xp.sum(xp.isfinite(high), axis=-1, keepdims=True) // 2
    median = xp.take_along_axis(xp.sort(high, axis=-1), median_index, axis=-1)
    return sum_values([high - median, *low]), median


def _fit_chunk(
    run_robust_job: RobustRunner,
    robust_job: RobustJob,
    info: ArrayInfo,
    job: Job,
    inputs: list[Array],
    center_windows: bool,
) -> dict[str, Array]:
    """Return the statistics of one chunk by name, each with time last."""
    xp, last_index = info.xp, job.window_length - 1
    y, y_reference = _prepare_input(info, job, inputs[0], inputs[0], center_windows)
    # The intercept is the line's value at `x_origin`.
    if inputs[1:]:
        x, x_reference = _prepare_input(info, job, inputs[1], inputs[0], center_windows)
        x_origin = -x_reference
    else:
        starts = xp.arange(job.count_windows(inputs[0].shape[job.axis]), dtype=xp.float64)
        x = xp.arange(y.shape[-1], dtype=xp.float64)
        x_origin = xp.maximum(starts, job.left_padding)
        if center_windows:
            x_origin = (x_origin - starts)[:, None]

    shape = (prod(y.shape[:-1]), y.shape[-1])
    flat_y, flat_x = (
        xp.asarray(xp.reshape(array, shape), order="C")
        for array in (xp.where(xp.isnan(x), nan, y), xp.zeros_like(y) + x)
    )
    lines = run_robust_job(robust_job, flat_y, flat_x)
    nobs, slope, point_x, point_y = xp.reshape(lines, (4, *y.shape[:-1], -1))
    results = {"nobs": nobs, "slope": slope}
    if robust_job.needs_point:
        rise = slope * (x[..., last_index:] - point_x)
        results["intercept"] = y_reference + (point_y + slope * (x_origin - point_x))
        results["fitted"] = y_reference + (point_y + rise)
        results["resid"] = y[..., last_index:] - point_y - rise
        results["forecast"] = y_reference + (point_y + (rise + slope))
    return {name: result[..., 0] if center_windows else result for name, result in results.items()}
