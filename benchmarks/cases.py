"""The CPU benchmark's table of cases, implementations and targets.

To add a case, add a `Case` to `CASES`. It can then be selected with `--case`, and the tests check
it. A new input goes in `inputs.py`, and a new statistic needs an entry in `reference.STATISTICS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

import gpureg
from benchmarks import inputs
from benchmarks.implementations import (
    containers,
    copies,
    cross_sections,
    exponential,
    factor_libraries,
    filters,
    full_sample,
    kunquant,
    moments,
    robust,
    solvers,
    streaming,
    talib,
    ticks,
)
from benchmarks.implementations.interface import Implementation
from benchmarks.implementations.public_api import ARRAY, CPU, CPU_ON_NEW_PAGES
from benchmarks.problem import (
    ABSORBED_CROSS_SECTION,
    CROSS_SECTION,
    HAC,
    LAD,
    LTS,
    MEAN,
    OLS,
    OLS_WITH_TESTS,
    RESIDUALIZE,
    SLOPE,
    STD,
    THEIL_SEN,
    Problem,
    TimeWindow,
    Window,
    Workload,
    define_moment,
    define_polyfit,
    define_regress,
)
from gpureg._lib.typing import Array

type Metric = Literal["memory", "memory as timed", "start-up", "host time"]


@dataclass(frozen=True)
class Target:
    """A `bound` on the ratio of times between `subject` and the fastest of `baselines`.

    "faster" is a minimum of baseline / subject, and "within" is a maximum of subject / baseline.
    The target is also met wherever its `alternative` is.
    """

    subject: Implementation
    kind: Literal["faster", "within"]
    bound: float
    baselines: tuple[Implementation, ...]
    alternative: "Target | None" = None

    @property
    def implementations(self) -> list[Implementation]:
        """Every implementation that this target and its alternative name."""
        others = self.alternative.implementations if self.alternative else []
        return [self.subject, *self.baselines, *others]


@dataclass(frozen=True)
class Case:
    """One table of the report: a `workload` on one input, at several windows.

    Attributes
    ----------
    targets
        The required speeds. Every implementation that they name is timed.
    also_timed
        Further implementations to time, without a target.
    windows
        The `Problem.win` of each column.
    make_y, make_x
        Compute y and the regressors, as (series, time), from the prices.
    make_keywords
        Computes `Problem.time`, `weights` or `absorb` in the same way, by name.
    axis
        The time axis of the timed arrays: -1, or 0 for a time-major copy.
    allows_half_windows
        Whether `min_periods` is half the window length.
    extra_metrics
        What to measure besides time. Each adds rows to the table of limits. "memory" covers
        several windows and both axis orders, and "memory as timed" only the timed calls.
    """

    name: str
    workload: Workload
    _: KW_ONLY
    targets: tuple[Target, ...] = ()
    also_timed: tuple[Implementation, ...] = ()
    windows: tuple[Window | tuple[Window, ...], ...] = (5, 20, 60, 252, 1000)
    make_y: Callable[[Array], Array] = np.asarray
    make_x: Callable[[Array], tuple[Array, ...]] = lambda prices: ()
    make_keywords: Mapping[str, Callable[[Array], Array]] = field(default_factory=dict)
    axis: int = -1
    allows_half_windows: bool = False
    extra_metrics: tuple[Metric, ...] = ()

    @property
    def implementations(self) -> list[Implementation]:
        """Every timed implementation, those of gpureg first."""
        targeted = [item for target in self.targets for item in target.implementations]
        distinct = dict.fromkeys([*targeted, *self.also_timed])
        return sorted(distinct, key=lambda implementation: not implementation.is_gpureg)

    def make_inputs(self, prices: Array) -> list[Array]:
        """Return y, each regressor and each of `make_keywords`, with time along `axis`."""
        keyword_arrays = (make_array(prices) for make_array in self.make_keywords.values())
        arrays = [self.make_y(prices), *self.make_x(prices), *keyword_arrays]
        return list(map(inputs.to_time_major, arrays)) if self.axis == 0 else arrays

    def bind_inputs(self, y: Array, *arrays: Array) -> list[Problem]:
        """Return a problem for each of `windows`, on the arrays that `make_inputs` returned."""
        x = arrays[: len(arrays) - len(self.make_keywords)]
        keywords: dict[str, Any] = dict(zip(self.make_keywords, arrays[len(x) :], strict=True))
        problems = [
            Problem(self.workload, y, win, self.axis, x=x, **keywords) for win in self.windows
        ]
        if not self.allows_half_windows:
            return problems
        return [
            replace(problem, min_periods=max(2, problem.window_length // 2)) for problem in problems
        ]

    def make_problems(self, prices: Array) -> list[Problem]:
        """Return a problem for each of `windows`, on inputs that are computed from `prices`."""
        return self.bind_inputs(*self.make_inputs(prices))


def require_speedup(
    min_speedup: float, *baselines: Implementation, subject: Implementation = CPU
) -> Target:
    """Return the target that `subject` is `min_speedup` times as fast as each of `baselines`."""
    return Target(subject, "faster", min_speedup, baselines)


def limit_slowdown(
    max_slowdown: float, *baselines: Implementation, subject: Implementation = CPU
) -> Target:
    """Return the target that `subject` takes at most `max_slowdown` times the baselines' time."""
    return Target(subject, "within", max_slowdown, baselines)


def _define_long_table_case(row_order: containers.RowOrder, is_categorical: bool) -> Case:
    peer, *subjects = containers.define_long_table_implementations(row_order, is_categorical)
    min_speedup = 5 if is_categorical else 2
    return Case(
        f"slope, long frames by {row_order}{', categorical' if is_categorical else ''}",
        SLOPE,
        targets=tuple(require_speedup(min_speedup, peer, subject=subject) for subject in subjects),
        windows=(20,),
        make_y=inputs.add_late_listings,
    )


def _define_tick_case(
    name: str,
    workload: Workload,
    win: TimeWindow,
    target: Target,
    *also_timed: Implementation,
) -> Case:
    return Case(
        name,
        workload,
        windows=(win,),
        make_y=inputs.make_ticks,
        make_keywords={"time": inputs.make_tick_times},
        targets=(target,),
        also_timed=(*also_timed, CPU_ON_NEW_PAGES, copies.INPUT_THREADED),
        extra_metrics=MEMORY_AS_TIMED if workload == SLOPE else (),
    )


def _define_symbol_tick_case(row_order: containers.RowOrder) -> Case:
    peer, *subjects = ticks.define_long_table_implementations(row_order)
    return Case(
        f"mean, ticks in long frames by {row_order}",
        MEAN,
        windows=(HALF_HOUR,),
        make_y=inputs.make_symbol_ticks,
        make_keywords={"time": inputs.make_symbol_tick_times},
        targets=tuple(require_speedup(5, peer, subject=subject) for subject in subjects),
        also_timed=(copies.INPUT_THREADED,),
    )


def _define_moment_case(name: str, *peers: Implementation, has_x: bool = False) -> Case:
    near_copy = limit_slowdown(1.3, copies.INPUT_THREADED)
    case = Case(
        name,
        define_moment(name),
        windows=MOMENT_WINDOWS,
        targets=(
            replace(require_speedup(2, *peers, *factor_libraries.ALL), alternative=near_copy),
        ),
    )
    if not has_x:
        return case
    return replace(case, make_y=inputs.make_returns, make_x=inputs.make_per_series_market)


# The cases that the charts and the scores read by name.
MAIN_JOB = "the main job"
STREAM_BY_WINDOW = "Stream.update, by window"
TICKS_BY_DURATION = "slope, ticks, by duration"
CASES_BY_REGRESSOR_COUNT = {count: f"{count} factors" for count in (8, 9, 16, 32)}
TENFOLD_SERIES = "slope, ten times the series"
SERIES_FACTORS = {
    "slope, a hundredth of the series": 0.01,
    "slope, a tenth of the series": 0.1,
    TENFOLD_SERIES: 10,
}

COPY_TARGET = limit_slowdown(1.3, copies.INPUT)
TALIB_TARGETS = (require_speedup(6, talib.PER_STOCK), require_speedup(2.5, talib.FLATTENED))
ALPHA158, ALPHA158_WINDOWS = define_regress("slope", "r2", "resid"), (5, 10, 20, 30, 60)
BETA_WINDOWS, WHOLE_SERIES = (20, 252, 1000), (None,)
UNBOUNDED_DECAY, BARRA_DECAY = (gpureg.Decay(halflife=20),), (gpureg.Decay(halflife=63, win=252),)
HALF_HOUR, DECAY_IN_TIME = TimeWindow(30, "min"), TimeWindow(10, "min", is_halflife=True)
MOMENT_WINDOWS = (20,)
FORTY_STYLES, TEN_STYLES = partial(inputs.make_styles, 40), partial(inputs.make_styles, 10)
MEMORY_AND_START_UP: tuple[Metric, ...] = ("memory", "start-up")
MEMORY_AS_TIMED: tuple[Metric, ...] = ("memory as timed",)
NUMBAGG_DECAY_TARGET = require_speedup(3, ticks.NUMBAGG)

CASES = (
    Case(
        MAIN_JOB, SLOPE, windows=(20,),
        targets=(require_speedup(30_000, solvers.POLYNOMIAL_LOOP),),
        also_timed=(
            CPU_ON_NEW_PAGES, ARRAY, filters.PINV, talib.PER_STOCK, talib.FLATTENED,
            moments.NUMBAGG, moments.POLARS, moments.PANDAS, *factor_libraries.ALL, copies.INPUT,
        ),
    ),
    Case(
        "slope", SLOPE, targets=(*TALIB_TARGETS, COPY_TARGET),
        also_timed=(CPU_ON_NEW_PAGES, talib.FLATTENED_SERIAL, copies.INPUT_THREADED),
        extra_metrics=MEMORY_AND_START_UP,
    ),
    Case(
        "slope, time-major", SLOPE, axis=0,
        targets=(*TALIB_TARGETS, limit_slowdown(1, copies.INPUT)), also_timed=(CPU_ON_NEW_PAGES,),
    ),
    Case(
        "slope, float32", SLOPE, make_y=inputs.to_float32,
        targets=(require_speedup(6, kunquant.KUNQUANT),), also_timed=(copies.INPUT,),
    ),
    Case(
        "slope, float32, time-major", SLOPE, make_y=inputs.to_float32, axis=0,
        targets=(require_speedup(6, kunquant.KUNQUANT),),
        also_timed=(kunquant.TIME_MAJOR, copies.INPUT),
    ),
    Case(
        "slope, 18% gaps", SLOPE, windows=(20, 60, 252),
        make_y=inputs.add_missing_values, allows_half_windows=True,
        targets=(require_speedup(25, moments.POLARS),),
        also_timed=(CPU_ON_NEW_PAGES, moments.NUMBAGG, copies.INPUT),
    ),
    Case(
        "slope, one long series", SLOPE, make_y=np.ravel,
        targets=(require_speedup(2, talib.PER_STOCK),), also_timed=(copies.INPUT,),
    ),
    Case(
        "slope, one series of 100", SLOPE, windows=(20,),
        make_y=lambda prices: prices[0, -100:].copy(),
        targets=(limit_slowdown(3, talib.PER_STOCK),),
    ),
    Case(
        "slope, Weights", SLOPE,
        windows=tuple(gpureg.Weights(np.arange(1, win + 1)) for win in (20, 60)),
        also_timed=(CPU, filters.CORRELATE, filters.OACONVOLVE),
    ),
    Case(
        "slope, Expanding", SLOPE, windows=(gpureg.Expanding(),),
        also_timed=(CPU, moments.NUMBAGG, moments.CUMSUM),
    ),
    Case("mean", MEAN, targets=(COPY_TARGET,), also_timed=(moments.BOTTLENECK, moments.NUMBAGG)),
    Case(
        "mean, time-major", MEAN, axis=0,
        targets=(COPY_TARGET,), also_timed=(moments.BOTTLENECK, moments.NUMBAGG),
    ),
    Case("std", STD, windows=(20, 252), also_timed=(CPU, moments.BOTTLENECK, moments.NUMBAGG)),
    _define_moment_case("sum", moments.NUMBAGG, moments.BOTTLENECK),
    _define_moment_case("var", moments.NUMBAGG, moments.BOTTLENECK),
    _define_moment_case("zscore", moments.NUMBAGG, moments.BOTTLENECK),
    _define_moment_case("cov", moments.NUMBAGG, has_x=True),
    _define_moment_case("corr", moments.NUMBAGG, has_x=True),
    *(
        Case(
            name, define_moment(name), windows=MOMENT_WINDOWS, make_y=inputs.make_returns,
            targets=(require_speedup(3, *factor_libraries.ALL, moments.POLARS_MOMENTS),),
            also_timed=(copies.INPUT_THREADED,), extra_metrics=metrics,
        )
        for name, metrics in (("skew", ()), ("kurt", MEMORY_AS_TIMED))
    ),
    _define_tick_case(
        "slope, ticks", SLOPE, HALF_HOUR, require_speedup(10, ticks.PANDAS, ticks.POLARS),
        ticks.GPUREG_PANDAS,
    ),
    _define_tick_case(
        "mean, ticks", MEAN, HALF_HOUR, require_speedup(5, ticks.POLARS, ticks.PANDAS)
    ),
    _define_symbol_tick_case("ticker"),
    _define_symbol_tick_case("date"),
    _define_tick_case("slope, ticks, Decay", SLOPE, DECAY_IN_TIME, NUMBAGG_DECAY_TARGET),
    _define_tick_case("mean, ticks, Decay", MEAN, DECAY_IN_TIME, NUMBAGG_DECAY_TARGET),
    Case(
        TICKS_BY_DURATION, SLOPE, windows=(TimeWindow(1, "min"), HALF_HOUR, TimeWindow(24, "h")),
        make_y=inputs.make_ticks, make_keywords={"time": inputs.make_tick_times},
        also_timed=(CPU, copies.INPUT_THREADED),
    ),
    Case(
        "Alpha158", ALPHA158, windows=(ALPHA158_WINDOWS,),
        targets=(require_speedup(6, kunquant.KUNQUANT),), also_timed=(kunquant.TIME_MAJOR,),
    ),
    Case(  # Also without window 5, where the drift of KunQuant's float32 sums fails the check.
        "Alpha158, float32", ALPHA158, windows=(ALPHA158_WINDOWS, ALPHA158_WINDOWS[1:]),
        make_y=inputs.to_float32, also_timed=(CPU, kunquant.KUNQUANT),
    ),
    Case(
        "beta", SLOPE, windows=BETA_WINDOWS, make_y=inputs.make_returns, make_x=inputs.make_market,
        targets=(require_speedup(2, moments.NUMBAGG),), also_timed=(CPU_ON_NEW_PAGES, copies.INPUT),
    ),
    Case(
        "beta, time-major", SLOPE, windows=BETA_WINDOWS,
        make_y=inputs.make_returns, make_x=inputs.make_market, axis=0,
        also_timed=(CPU, copies.INPUT),
    ),
    Case(
        "beta, per-series x", SLOPE, windows=BETA_WINDOWS,
        make_y=inputs.make_returns, make_x=inputs.make_per_series_market,
        targets=(require_speedup(2, moments.NUMBAGG),),
    ),
    Case(
        "beta, alpha, r2, tstat", define_regress("slope", "intercept", "r2", "tstat"),
        windows=(60, 252), make_y=inputs.make_returns, make_x=inputs.make_market,
        targets=(limit_slowdown(1.5, copies.RESULTS),),
        also_timed=(copies.RESULTS_THREADED, solvers.STATSMODELS),
        extra_metrics=MEMORY_AND_START_UP,
    ),
    Case(
        "beta, weights", SLOPE, windows=(252,), make_y=inputs.make_returns,
        make_x=inputs.make_market, make_keywords={"weights": inputs.make_weights},
        targets=(require_speedup(100, solvers.POLARS_OLS),),
        also_timed=(exponential.BOTTLENECK, copies.INPUT_THREADED), extra_metrics=MEMORY_AS_TIMED,
    ),
    Case(
        "beta, HAC errors", HAC, windows=(252,),
        make_y=partial(inputs.select_returns, 0.1), make_x=inputs.make_market,
        targets=(require_speedup(5000, solvers.STATSMODELS_HAC),),
        also_timed=(copies.RESULTS_THREADED,), extra_metrics=MEMORY_AS_TIMED,
    ),
    Case(
        "three factors", define_regress("slope", "intercept"), windows=(60, 252),
        make_y=inputs.make_returns, make_x=inputs.make_factors,
        targets=(require_speedup(150, solvers.POLARS_OLS),), extra_metrics=MEMORY_AND_START_UP,
    ),
    Case(
        "three factors, 18% gaps", define_regress("slope", "intercept"), windows=(60, 252),
        make_y=inputs.make_incomplete_returns, make_x=inputs.make_factors, allows_half_windows=True,
        targets=(require_speedup(100, solvers.POLARS_OLS),),
    ),
    *(
        Case(
            name, define_regress("slope", "intercept"), windows=(252,),
            make_y=partial(inputs.select_returns, 0.04),
            make_x=partial(inputs.make_many_factors, count),
            targets=(require_speedup(50, solvers.POLARS_OLS),),
            also_timed=(copies.RESULTS_THREADED,),
            extra_metrics=MEMORY_AS_TIMED if count == max(CASES_BY_REGRESSOR_COUNT) else (),
        )
        for count, name in CASES_BY_REGRESSOR_COUNT.items()
    ),
    Case(
        "polyfit, degree 2", define_polyfit(2), windows=(60,),
        targets=(require_speedup(10, filters.OACONVOLVE),), also_timed=(copies.RESULTS_THREADED,),
    ),
    Case(
        "slope, Decay", SLOPE, windows=UNBOUNDED_DECAY,
        targets=(require_speedup(3, exponential.NUMBAGG),), also_timed=(copies.INPUT,),
    ),
    Case(
        "mean, Decay", MEAN, windows=UNBOUNDED_DECAY,
        targets=(require_speedup(2, exponential.NUMBAGG),), also_timed=(copies.INPUT,),
    ),
    Case(
        "Barra beta, 18% gaps", SLOPE, windows=BARRA_DECAY,
        make_y=inputs.make_incomplete_returns, make_x=inputs.make_market, allows_half_windows=True,
        also_timed=(CPU, exponential.BOTTLENECK),
    ),
    Case(
        "Stream.update", SLOPE, windows=(20,), make_y=inputs.select_recent_days,
        targets=(require_speedup(2, streaming.RING_BUFFER, subject=streaming.STREAM),),
    ),
    Case(
        STREAM_BY_WINDOW, SLOPE, windows=(20, 252, 1000), make_y=inputs.select_recent_days,
        also_timed=(streaming.STREAM,),
    ),
    Case(
        "ols", OLS, windows=WHOLE_SERIES, make_y=inputs.make_returns, make_x=inputs.make_market,
        targets=(require_speedup(3, full_sample.PINV),), also_timed=(full_sample.SUMS,),
    ),
    Case(
        "ols, intervals and Breusch-Pagan", OLS_WITH_TESTS, windows=WHOLE_SERIES,
        make_y=inputs.make_returns, make_x=inputs.make_market,
        targets=(
            require_speedup(200, full_sample.STATSMODELS_PARALLEL, full_sample.STATSMODELS_SERIAL),
        ),
        extra_metrics=("memory",),
    ),
    Case(
        "ols, 18% gaps", OLS, windows=WHOLE_SERIES,
        make_y=inputs.make_incomplete_returns, make_x=inputs.make_market,
        also_timed=(CPU, full_sample.SUMS),
    ),
    Case(
        "ols, daily cross-section", OLS, windows=WHOLE_SERIES,
        make_y=inputs.make_cross_sections, make_x=inputs.make_cross_section_scores, axis=0,
        also_timed=(CPU, full_sample.SUMS),
    ),
    Case(
        "ols, 40 styles", CROSS_SECTION, windows=WHOLE_SERIES,
        make_y=inputs.make_recent_cross_sections, make_x=FORTY_STYLES,
        targets=(require_speedup(6, cross_sections.LSTSQ),),
        also_timed=(cross_sections.NORMAL_EQUATIONS, copies.ALL_INPUTS_THREADED),
        extra_metrics=MEMORY_AS_TIMED,
    ),
    Case(
        "ols, 10 styles and 30 industries", ABSORBED_CROSS_SECTION, windows=WHOLE_SERIES,
        make_y=inputs.make_recent_cross_sections, make_x=TEN_STYLES,
        make_keywords={"absorb": inputs.make_industries},
        targets=(require_speedup(2, cross_sections.NORMAL_EQUATIONS),),
        also_timed=(cross_sections.LSTSQ, copies.ALL_INPUTS_THREADED),
        extra_metrics=MEMORY_AS_TIMED,
    ),
    Case(
        "residualize, 10 factors on 40 styles", RESIDUALIZE, windows=WHOLE_SERIES,
        make_y=inputs.make_raw_factors, make_x=FORTY_STYLES,
        targets=(require_speedup(5, cross_sections.LSTSQ),),
        also_timed=(cross_sections.NORMAL_EQUATIONS, copies.ALL_INPUTS_THREADED),
        extra_metrics=MEMORY_AS_TIMED,
    ),
    Case(
        "Theil-Sen", THEIL_SEN, windows=(20,),
        targets=(require_speedup(500, robust.SCIPY, subject=robust.CPU),),
    ),
    Case(
        "LAD", LAD, windows=(20,),
        targets=(require_speedup(5000, robust.QUANTREG, subject=robust.CPU),),
    ),
    Case(
        "LTS", LTS, windows=(20,),
        targets=(limit_slowdown(5, robust.GPUREG_THEIL_SEN, subject=robust.CPU),),
    ),
    Case(
        "slope, array engine", SLOPE, windows=(10, 252),
        targets=(require_speedup(1, filters.PINV, subject=ARRAY),),
    ),
    Case(
        "slope, wide frames", SLOPE, windows=(20,),
        targets=(
            limit_slowdown(1.3, CPU, subject=containers.WIDE_FRAMES[0]),
            require_speedup(2, moments.POLARS, subject=containers.WIDE_FRAMES[1]),
        ),
        also_timed=containers.ARRAY_LIBRARIES,
    ),
    _define_long_table_case("ticker", is_categorical=False),
    _define_long_table_case("ticker", is_categorical=True),
    _define_long_table_case("date", is_categorical=False),
    _define_long_table_case("date", is_categorical=True),
    *(
        Case(
            name, SLOPE, windows=(20,), make_y=inputs.make_series_resizer(factor),
            also_timed=(CPU, talib.PER_STOCK, copies.INPUT),
        )
        for name, factor in SERIES_FACTORS.items()
    ),
)  # fmt: skip
