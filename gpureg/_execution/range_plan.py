"""Turn the options of a call with a window in time into a cached plan."""

from functools import lru_cache
from typing import Any, NamedTuple

from gpureg import _engines
from gpureg._engines.range_interface import RangeJob, RangeRunner
from gpureg._execution.options import MovingOptions
from gpureg._execution.request import StatisticsRequest, count_outputs
from gpureg._execution.robust_method import validate_robust_options
from gpureg._execution.timeline import Timeline, compute_decay_rate, get_time_unit
from gpureg._execution.window_spec import resolve_time_window
from gpureg._lib.array_info import get_array_info
from gpureg._lib.typing import Shape
from gpureg._lib.validation import normalize_axis
from gpureg._math.accumulators.selection import select_accumulator
from gpureg._math.model import Column
from gpureg._types.time_window import TimeWindow, parse_time_window


class RangePlan(NamedTuple):
    """A validated call with a window in time. Its fields are like those of `ExecutionPlan`."""

    request: StatisticsRequest
    window: TimeWindow
    axis: int
    job: RangeJob
    engine: str
    run_job: RangeRunner
    output_count: int


def get_range_plan(
    options: MovingOptions,
    library: str,
    shape: Shape,
    x_columns: tuple[Column, ...],
    timeline: Timeline,
) -> RangePlan:
    """Validate `options` for a y of `library` and `shape`, and return the plan of the call."""
    if method := options.method:  # This raises, since no robust method takes a window in time.
        validate_robust_options(method, options.request, len(x_columns), options.win, None)
    is_integer = timeline.ticks.dtype == get_array_info(timeline.ticks).xp.int64
    arguments: tuple[Any, ...] = (
        options.request,
        parse_time_window(options.win),
        normalize_axis(options.axis, shape),
        options.min_periods,
        options.engine,
        library,
        x_columns,
        timeline.time_dtype,
        is_integer,
    )
    try:
        return _get_cached_plan(*arguments)
    except TypeError:  # An option is unhashable or invalid. The uncached call tells which.
        pass
    return _create_plan(*arguments)


def clear_range_plan_cache() -> None:
    """Discard the cached plans."""
    _get_cached_plan.cache_clear()


def _create_plan(
    request: StatisticsRequest,
    window: TimeWindow,
    axis: int,
    min_periods: object,
    engine: str | None,
    library: str,
    x_columns: tuple[Column, ...],
    time_dtype: str,
    is_integer: bool,
) -> RangePlan:
    model, required_nobs = resolve_time_window(request, x_columns, window, min_periods, time_dtype)
    model = model._replace(timestamp_dtype="int64" if is_integer else "float64")
    if (
        model.regressors and not model.column_names[1:]
    ):  # Other models need no kernel for each unit.
        model = model._replace(time_unit=get_time_unit(time_dtype))
    decay_rate = compute_decay_rate(window.halflife, time_dtype) if window.halflife else 0
    is_on_cpu = (engine or _engines.get_default_engine(library)) == "cpu"
    engine = _engines.select_engine(engine, library, model, allows_bytecode=is_on_cpu)
    accumulator = select_accumulator(model)
    output_count = accumulator.output_count
    if request.confidence_level is not None:
        output_count = count_outputs(request.stats, len(model.regressors))
    job = RangeJob(accumulator, required_nobs, request.min_r2, decay_rate, request.ridge)
    run_job = _engines.load_range_runner(engine, library)
    return RangePlan(request, window, axis, job, engine, run_job, output_count)


_get_cached_plan = lru_cache(256, typed=True)(_create_plan)
