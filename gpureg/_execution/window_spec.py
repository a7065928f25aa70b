"""Validate `win` and `min_periods`, and derive the model that the formulas are generated for."""

from typing import NamedTuple

from gpureg._execution.request import StatisticsRequest
from gpureg._execution.timeline import check_window_suits_times
from gpureg._inference.student import get_engine_statistics
from gpureg._lib.validation import validate_integer, validate_min_periods
from gpureg._math.accumulators.selection import MAX_POWER_SUM_DEGREE
from gpureg._math.model import Column, Model
from gpureg._math.statistics import list_min_nobs
from gpureg._types.decay import Decay
from gpureg._types.time_window import TimeWindow, is_time_window, make_missing_times_error
from gpureg._types.windows import Expanding, Weights

# The work per window grows with the square of the degree, and the cube of the regressor count.
MAX_DEGREE = 200
MAX_REGRESSOR_COUNT = 64
# Below this decay, one sequential pass over a series of any length meets the accuracy bound.
MAX_SINGLE_PASS_DECAY = 0.997
MAX_MIN_PERIODS = 2**62  # Larger values are clamped, so that kernels can hold them in an int64.


class WindowSpec(NamedTuple):
    """A validated window. The last three fields are those of `Job`."""

    model: Model
    window_length: int  # 1 if the window is unbounded.
    min_periods: int
    decay: float


def resolve_window(
    request: StatisticsRequest, x_columns: tuple[Column, ...], win: object, min_periods: object
) -> WindowSpec:
    """Validate `win` and `min_periods` for a fit of `request` on the regressors `x_columns`."""
    if is_time_window(win):
        raise make_missing_times_error(win)
    model = _create_unbounded_model(request, x_columns)
    if request.stats == ("rise_over_run",) and isinstance(win, Weights | Decay):
        raise TypeError(f"win={win!r} has no meaning for rise_over_run; pass a length")
    decay = 1.0
    if isinstance(win, Decay):
        if win.win is None and min_periods is None:
            min_periods = round(win.mean_memory)
        is_single_pass = not win.win and win.lam < MAX_SINGLE_PASS_DECAY
        model = model._replace(has_decay=True, has_fast_decay=is_single_pass)
        decay, win = win.lam, win.win or Expanding()
    if isinstance(win, Expanding):
        model, required_nobs = _resolve_min_periods(model, min_periods, None)
        model = model._replace(has_explicit_time=request.has_explicit_time)
        return WindowSpec(model, 1, required_nobs, decay)
    length = _validate_window_length(win, max(1, *list_min_nobs(model)), request)
    model, required_nobs = _resolve_min_periods(model, min_periods, length)
    # Only the accumulator for missing values restores the scale of listed weights.
    needs_scale = isinstance(win, Weights) and "sum" in model.stats
    model = model._replace(
        allows_missing=required_nobs < length or model.is_weighted or needs_scale,
        window="weights" if isinstance(win, Weights) else "plain",
    )
    return WindowSpec(model, length, required_nobs, decay)


def resolve_time_window(
    request: StatisticsRequest,
    x_columns: tuple[Column, ...],
    window: TimeWindow,
    min_periods: object,
    time_dtype: str,
) -> tuple[Model, int]:
    """Validate a call with `window`. Return its model, without timestamps, and `min_periods`."""
    check_window_suits_times(window, time_dtype)
    if "forecast" in request.stats:
        raise ValueError(
            "stats has 'forecast', but a window in time has no next position; add 'slope' times "
            "the horizon to 'fitted'"
        )
    if request.stats == ("rise_over_run",) and window.halflife:
        raise TypeError("a Decay has no meaning for rise_over_run; pass a duration as win")
    if request.degree > MAX_POWER_SUM_DEGREE:
        raise ValueError(
            f"deg={request.degree} is too high for a window in time; use at most "
            f"{MAX_POWER_SUM_DEGREE}"
        )
    model = _create_unbounded_model(request, x_columns)._replace(
        window="plain" if window.duration else "expanding", has_decay=bool(window.halflife)
    )
    return _resolve_min_periods(model, min_periods, None)


def _resolve_min_periods(
    model: Model, min_periods: object, length: int | None
) -> tuple[Model, int]:
    """Return `model`, and the fewest observations for which any of its statistics has a value."""
    counts = list_min_nobs(model)
    requested = 1 if min_periods is length is None else validate_min_periods(min_periods, length)
    required_nobs = min(max(requested, min(counts)), MAX_MIN_PERIODS)
    return model._replace(checks_nobs=required_nobs < max(counts)), required_nobs


def _create_unbounded_model(request: StatisticsRequest, x_columns: tuple[Column, ...]) -> Model:
    if request.degree > MAX_DEGREE:
        raise ValueError(f"deg={request.degree} is too high; use at most {MAX_DEGREE}")
    model = Model(
        get_engine_statistics(request.stats),
        allows_missing=True,
        window="expanding",
        columns=(Column(), *x_columns),
        degree=request.degree,
        intercept=request.fit_intercept,
        has_sample_weights=request.has_sample_weights,
        squares_residuals=request.squares_residuals,
        has_ridge=request.ridge > 0,
    )
    if x_columns and (count := len(model.regressors)) > MAX_REGRESSOR_COUNT:
        raise ValueError(f"x has {count} regressors; use at most {MAX_REGRESSOR_COUNT}")
    return model


def _validate_window_length(win: object, min_nobs: int, request: StatisticsRequest) -> int:
    """Return the length of a bounded `win`, which must have room for `min_nobs` observations."""
    if isinstance(win, Weights):
        if (count := int((win.values > 0).sum())) < min_nobs:
            raise ValueError(
                f"win={win!r} has {count} positive weights; it needs {min_nobs} for this fit"
            )
        return len(win)
    remedy = "pass an int, Weights([...]), Decay(...), Expanding() or a duration such as '30min'"
    length = validate_integer("win", win, remedy=remedy)
    if 0 < length < min_nobs and request.stats == ("coefficients",):
        raise ValueError(
            f"deg={request.degree} is too high for win={length}; use at most {length - 1}"
        )
    return validate_integer("win", length, minimum=min_nobs)
