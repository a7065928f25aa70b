"""Turn the options and the shape of a moving call into a cached execution plan."""

__lazy_modules__ = ["gpureg._execution.sandwich"]

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gpureg import _engines
from gpureg._engines.interface import MAX_FLOAT32_WINDOW_LENGTH, Job, JobRunner
from gpureg._execution.options import MovingOptions, is_cacheable
from gpureg._execution.range_plan import clear_range_plan_cache
from gpureg._execution.request import StatisticsRequest, count_outputs
from gpureg._execution.robust_method import RobustMethod, validate_robust_options
from gpureg._execution.sandwich import SandwichRunner
from gpureg._execution.window_spec import resolve_window
from gpureg._lib.indexing import Index, index_along_axis
from gpureg._lib.typing import Shape
from gpureg._lib.validation import normalize_axis, validate_bool, validate_window_fits
from gpureg._math.accumulators.selection import select_accumulator
from gpureg._math.model import Column, Model
from gpureg._math.statistics import ERROR_STATISTICS
from gpureg._types.windows import Weights


@dataclass(frozen=True, slots=True)
class ExecutionPlan:
    """A validated call: all that an executor needs besides the arrays.

    Attributes
    ----------
    request, method
        As in `MovingOptions`.
    job
        The engine's work, or None if no window can have a result.
    engine, run_job
        The engine's name, and its function that runs a least-squares job.
    needs_float64
        Whether the engine must compute in float64 even if the inputs are float32.
    output_count, output_shape
        The number of outputs, and the shape of each. They are stacked along a new first axis.
    job_index, nan_index
        The part of the stacked outputs that the job fills, and the leading part that is NaN. Both
        are None if the job fills everything.
    """

    request: StatisticsRequest
    method: RobustMethod | None
    job: Job | None
    engine: str
    run_job: JobRunner
    needs_float64: bool
    output_count: int
    output_shape: Shape
    job_index: Index | None
    nan_index: Index | None


def get_plan(
    options: MovingOptions, library: str, shape: Shape, x_columns: tuple[Column, ...] = ()
) -> ExecutionPlan:
    """Validate `options` for a y of `library` and `shape`, and return the plan of the call."""
    try:
        if type(options.win) is int or is_cacheable(options.win):
            # Concatenation is faster than unpacking a named tuple.
            key: tuple[Any, ...] = (library, shape, x_columns) + options  # noqa: RUF005
            return _get_cached_plan(*key)
    except TypeError:  # An option is unhashable or invalid. The uncached call tells which.
        pass
    return _create_plan(options, library, shape, x_columns)


def clear_plan_cache() -> None:
    """Discard the cached plans. A test calls this after it patches what plans depend on."""
    _get_cached_plan.cache_clear()
    clear_range_plan_cache()


@lru_cache(256, typed=True)
def _get_cached_plan(
    library: str, shape: Shape, x_columns: tuple[Column, ...], *option_values: Any
) -> ExecutionPlan:
    """The options are unpacked because `typed` must tell `win=3` from the invalid `win=3.0`."""
    return _create_plan(MovingOptions(*option_values), library, shape, x_columns)


def _create_plan(
    options: MovingOptions, library: str, shape: Shape, x_columns: tuple[Column, ...]
) -> ExecutionPlan:
    request, win, method = options.request, options.win, options.method
    if method:
        validate_robust_options(method, request, len(x_columns), win, options.engine)
    axis, pad = normalize_axis(options.axis, shape), validate_bool("pad", options.pad)
    # A robust fit takes only the geometry from its job, which is that of a least-squares slope.
    job_request = StatisticsRequest(("slope",)) if method else request
    model, window_length, min_periods, decay = resolve_window(
        job_request, x_columns, win, options.min_periods
    )

    result_length, left_padding, nan_prefix_length, weights = shape[axis], 0, 0, b""
    if model.window == "expanding":
        nan_prefix_length = result_length if min_periods > result_length else 0
    else:
        if pad:
            # No window holds more than the series, and the first ones hold too few observations.
            window_length = min(window_length, shape[axis])
            nan_prefix_length = min(max(min_periods - 1, 0), result_length)
            left_padding = window_length - max(min_periods, 1)
        else:
            validate_window_fits(window_length, shape, axis, "pass pad=True, ")
            result_length -= window_length - 1
        model, weights = _encode_weights(model, win, window_length, decay)

    is_full_sample = "solution" in model.stats or model.squares_residuals  # `ols` has one window.
    engine = _engines.select_engine(options.engine, library, model, not is_full_sample)
    has_results = nan_prefix_length < result_length
    if engine == "cuda" and has_results:  # Its kernel writes those NaNs, which saves a launch.
        left_padding, nan_prefix_length = left_padding + nan_prefix_length, 0

    accumulator, job = select_accumulator(model), None
    if has_results and 0 not in shape:
        job = Job(
            accumulator, axis, window_length, min_periods, left_padding, weights, request.min_r2,
            decay, request.ridge / _get_weight_scale(model, win, window_length),
        )  # fmt: skip
    needs_inference = request.confidence_level is not None
    output_count = accumulator.output_count
    if method or needs_inference:  # The outputs are derived from those of the engine.
        output_count = count_outputs(request.stats, len(model.regressors))
    job_index = nan_index = None
    if nan_prefix_length:
        job_index = index_along_axis(1 + axis, slice(nan_prefix_length, None))
        nan_index = index_along_axis(1 + axis, slice(nan_prefix_length))
    run_job, needs_float64 = _engines.load_runner(engine, library), needs_inference
    if request.covariance and set(model.stats) & set(ERROR_STATISTICS):
        run_job, needs_float64 = SandwichRunner(request.covariance, engine, library, run_job), True
    return ExecutionPlan(
        request=request,
        method=method,
        job=job,
        engine=engine,
        run_job=run_job,
        needs_float64=needs_float64 or window_length > MAX_FLOAT32_WINDOW_LENGTH,
        output_count=output_count,
        output_shape=(*shape[:axis], result_length, *shape[axis + 1 :]),
        job_index=job_index,
        nan_index=nan_index,
    )


def _get_weight_scale(model: Model, win: object, window_length: int) -> float:
    """Return the unit of `Job.weights`: the largest weight, unless a sum needs their scale."""
    if not isinstance(win, Weights) or "sum" in model.stats:
        return 1
    return float(win.values[len(win) - window_length :].max(initial=0)) or 1


def _encode_weights(
    model: Model, win: object, window_length: int, decay: float
) -> tuple[Model, bytes]:
    """Return the model of a bounded window, and its explicit weights as `Job.weights`."""
    if isinstance(win, Weights):
        newest = win.values[len(win) - window_length :]
        return model, (newest / _get_weight_scale(model, win, window_length)).tobytes()
    # An accumulator that cannot merge states applies a decay as explicit weights.
    if model.has_decay and not select_accumulator(model).is_mergeable:
        weights = decay ** np.arange(window_length)[::-1]
        return model._replace(window="weights", has_decay=False), weights.tobytes()
    return model, b""
