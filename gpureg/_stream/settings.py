"""Validate the arguments of `Stream`, and derive the engine's job from them."""

from numbers import Integral
from typing import NamedTuple, SupportsIndex

from gpureg._engines import ENGINE_NAMES
from gpureg._engines.interface import Job
from gpureg._engines.range_interface import RangeJob
from gpureg._execution.estimator import add_ridge
from gpureg._execution.request import StatisticsRequest, create_regression_request
from gpureg._execution.timeline import compute_decay_rate, get_time_unit
from gpureg._execution.window_spec import WindowSpec, resolve_time_window, resolve_window
from gpureg._math.accumulators.selection import select_accumulator
from gpureg._math.model import Column
from gpureg._stream.layout import InputLayout
from gpureg._types.decay import Decay
from gpureg._types.duration import Duration
from gpureg._types.time_window import TimeWindow, is_time_window, parse_time_window
from gpureg._types.windows import Expanding, Weights


class StreamSettings(NamedTuple):
    """The validated arguments of `Stream`."""

    win: int | Duration | Decay | Expanding
    time_window: TimeWindow | None  # None if `win` counts positions.
    request: StatisticsRequest
    min_periods: int | None
    engine: str | None
    adds_labels: bool  # Whether a new label becomes a series, as opposed to an error.

    def resolve_window(self, x_columns: tuple[Column, ...] = ()) -> WindowSpec:
        """Return the window of positions for an unweighted fit on the regressors `x_columns`."""
        return _resolve_window(self.request, x_columns, self.win, self.min_periods)

    def create_job(self, layout: InputLayout) -> Job | RangeJob:
        """Return the job for inputs that have `layout`."""
        if layout.x_structure is not None and "forecast" in self.request.stats:
            raise ValueError("x has no meaning for 'forecast', which is in stats; omit x")
        request = self.request._replace(has_sample_weights=layout.has_weights)
        if self.time_window:
            return self._create_range_job(request, self.time_window, layout)
        window = _resolve_window(request, layout.columns[1:], self.win, self.min_periods)
        is_expanding = window.model.window == "expanding"
        model = window.model._replace(
            columns=layout.columns,
            # A window of one position has no pivot, which only this accumulator allows.
            allows_missing=window.model.allows_missing or window.window_length == 1,
            # A decay of 1 centers the sums of an expanding window, as sample weights do.
            has_decay=window.model.has_decay or (is_expanding and not layout.has_weights),
            has_fast_decay=False,
        )
        return Job(
            select_accumulator(model),
            axis=0,
            window_length=window.window_length,
            min_periods=window.min_periods,
            decay=window.decay,
            ridge=request.ridge,
        )

    def _create_range_job(
        self, request: StatisticsRequest, window: TimeWindow, layout: InputLayout
    ) -> RangeJob:
        time_dtype = _get_time_dtype(window)
        model, min_periods = resolve_time_window(
            request, layout.columns[1:], window, self.min_periods, time_dtype
        )
        # Engines get times relative to an origin, so integer times need no formulas of their own.
        model = model._replace(
            columns=layout.columns, timestamp_dtype="float64", time_unit=get_time_unit(time_dtype)
        )
        decay_rate = compute_decay_rate(window.halflife, time_dtype) if window.halflife else 0
        return RangeJob(select_accumulator(model), min_periods, 0, decay_rate, request.ridge)


def _resolve_window(
    request: StatisticsRequest, x_columns: tuple[Column, ...], win: object, min_periods: object
) -> WindowSpec:
    """Like `resolve_window`, but a window of one position gives NaN for "std" and is no error."""
    length = win.win if isinstance(win, Decay) else win
    if not (isinstance(length, Integral) and length == 1 and {"mean", "std"} >= {*request.stats}):
        return resolve_window(request, x_columns, win, min_periods)
    window = resolve_window(request._replace(stats=("mean",)), x_columns, win, min_periods)
    return window._replace(model=window.model._replace(stats=request.stats, checks_nobs=True))


def _get_time_dtype(window: TimeWindow) -> str:
    """Return a dtype that has the unit of a stream's ticks for `window`."""
    return "" if window.is_numeric else "M8[ns]"


def validate_settings(
    win: object,
    stats: object,
    min_periods: SupportsIndex | None,
    fit_intercept: object,
    level: object,
    ridge: object,
    new: object,
    engine: str | None,
) -> StreamSettings:
    """Validate the arguments of `Stream`, except for the conditions that depend on `x`."""
    if isinstance(win, Weights):
        raise TypeError(f"win={win!r} cannot be streamed; call regress on the last window")
    if engine not in (None, *ENGINE_NAMES):
        raise ValueError(f"engine={engine!r} is unknown; use None, 'array', 'cpu' or 'cuda'")
    if not isinstance(new, str) or new not in ("error", "add"):
        raise ValueError(f"new={new!r} is unknown; use 'error' or 'add'")
    request = create_regression_request(stats, fit_intercept, level)
    if ridge is not None:
        request = add_ridge(request, ridge)
    length: int | Duration
    if time_window := parse_time_window(win) if is_time_window(win) else None:
        resolve_time_window(request, (), time_window, min_periods, _get_time_dtype(time_window))
        length = time_window.duration or 1
    else:
        length = _resolve_window(request, (), win, min_periods).window_length
    return StreamSettings(
        win if isinstance(win, Decay | Expanding) else length,
        time_window,
        request,
        None if min_periods is None else int(min_periods),
        engine,
        new == "add",
    )
