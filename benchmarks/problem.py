"""The description of what is measured: a function of gpureg, its inputs and its windows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

import gpureg
from gpureg._lib.typing import Array

NANOSECONDS_PER_UNIT = {"min": 60 * 10**9, "h": 3600 * 10**9}
NANOSECONDS_PER_DAY = 24 * NANOSECONDS_PER_UNIT["h"]
# The reference omits older rows of a decay in time. Their weights are below 1e-18.
REFERENCE_HALFLIFE_COUNT = 60


@dataclass(frozen=True)
class TimeWindow:
    """A window of `count` times `unit` or, if `is_halflife`, an uncut decay with that half-life."""

    count: int
    unit: str
    is_halflife: bool = False

    @property
    def text(self) -> str:
        """The duration as gpureg and pandas write it."""
        return f"{self.count}{self.unit}"

    @property
    def nanoseconds(self) -> int:
        """The duration in the unit of `Problem.time`."""
        return self.count * NANOSECONDS_PER_UNIT[self.unit]

    @property
    def max_age(self) -> int:
        """The age in nanoseconds from which the reference omits a row."""
        return self.nanoseconds * (REFERENCE_HALFLIFE_COUNT if self.is_halflife else 1)


# A `win` argument. None is one window over the whole series, as in `ols`.
type Window = int | gpureg.Weights | gpureg.Decay | gpureg.Expanding | TimeWindow | None


@dataclass(frozen=True)
class Workload:
    """The public `function`, its keyword `options`, and the `stats` that it returns, in order.

    Without regressors, the statistics describe a fit on a polynomial in time of this `degree`.
    """

    function: str
    stats: tuple[str, ...]
    degree: int = 1
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def method(self) -> str | None:
        """The robust method, or None for least squares."""
        return self.options.get("method")


def define_moment(name: str) -> Workload:
    """Return the workload of the function `name`, whose one statistic has the same name."""
    return Workload(name, (name,), degree=0)


SLOPE = Workload("slope", ("slope",))
MEAN, STD = define_moment("mean"), define_moment("std")
HAC = Workload(
    "regress", ("slope", "stderr"), options={"stats": ("slope", "stderr"), "cov": "HAC", "lags": 5}
)
RESIDUALIZE = Workload("residualize", ("residuals",))
CROSS_SECTION = Workload("ols", ("slope", "intercept", "stderr"))
ABSORBED_CROSS_SECTION = Workload("ols", ("slope", "effects", "stderr"))
OLS = Workload("ols", ("slope", "intercept", "stderr", "intercept_stderr", "r2"))
OLS_WITH_TESTS = Workload("ols", (*OLS.stats, "conf_int", "breusch_pagan"))
THEIL_SEN = replace(SLOPE, options={"method": "theil-sen"})
LAD = replace(SLOPE, options={"method": "lad"})
LTS = replace(SLOPE, options={"method": "lts"})


def define_regress(*stats: str) -> Workload:
    """Return the workload of `gpureg.regress` with these `stats`."""
    return Workload("regress", stats, options={"stats": stats})


def define_polyfit(degree: int) -> Workload:
    """Return the workload of `gpureg.polyfit` of this `degree`."""
    return Workload("polyfit", ("coefficients",), degree, {"deg": degree})


class ResolvedWindow(NamedTuple):
    """A `win` argument as explicit `weights`, one for each position, oldest first."""

    label: int | str
    weights: Array
    default_min_periods: int
    is_bounded: bool = True
    decay_factor: float = 1.0


def _count_max_window_rows(time_rows: Array, max_age: int) -> int:
    """Return the most rows less than `max_age` apart in any series of `time_rows`."""
    row_counts = (
        np.arange(1, len(time) + 1) - np.searchsorted(time, time - max_age, "right")
        for time in time_rows
    )
    return max(int(counts.max()) for counts in row_counts)


def resolve_window(win: Window, series_length: int, time_rows: Array | None) -> ResolvedWindow:
    """Return the weights and defaults of `win` on a series of `series_length` positions.

    A window in time gets the positions of its longest instance, and the reference weights them.
    """
    if isinstance(win, TimeWindow):
        assert time_rows is not None
        label = f"uncut (half-life {win.text})" if win.is_halflife else win.text
        weights = np.ones(_count_max_window_rows(time_rows, win.max_age))
        return ResolvedWindow(label, weights, 0, is_bounded=False)
    if win is None:
        return ResolvedWindow("", np.ones(series_length), 0)
    if isinstance(win, gpureg.Expanding):
        return ResolvedWindow("Expanding", np.ones(series_length), 0, is_bounded=False)
    if isinstance(win, gpureg.Weights):
        return ResolvedWindow(len(win), win.values, len(win))
    if isinstance(win, gpureg.Decay):
        label = f"{win.win or 'uncut'} (half-life {win.halflife:g})"
        weights = win.lam ** np.arange(win.win or series_length)[::-1]
        effective_length = round((1 + win.lam) / (1 - win.lam))
        return ResolvedWindow(label, weights, win.win or effective_length, bool(win.win), win.lam)
    return ResolvedWindow(win, np.ones(win), win)


@dataclass(frozen=True)
class Problem:
    """A `workload` on every window of `y`, with time along `axis`.

    If `win` is a tuple, the workload runs at each of those windows, and the total time is measured.
    The arrays of `x`, and `time`, `weights` and `absorb`, broadcast against `y` or are one series.
    `time` is int64 nanoseconds, or datetime64[ns]. `absorb` numbers its categories from 0.
    `sample_count` overrides the number of windows that are compared with the reference.
    """

    workload: Workload
    y: Array
    win: Window | tuple[Window, ...]
    axis: int = -1
    min_periods: int | None = None
    x: tuple[Array, ...] = ()
    sample_count: int | None = None
    time: Array | None = None
    weights: Array | None = None
    absorb: Array | None = None

    def view_as_rows(self, array: Array) -> Array:
        """Return a (series, time) view of `array`, which is laid out like `y` or is one series."""
        time_last = np.moveaxis(array, self.axis, -1)
        return time_last.reshape(-1, time_last.shape[-1])

    def convert_arrays(self, convert: Callable[[Array], Array]) -> Self:
        """Return this problem with `convert` applied to each of its arrays."""
        converted: dict[str, Any] = {
            name: convert(array) for name, array in self.keyword_arrays.items()
        }
        return replace(self, y=convert(self.y), x=tuple(map(convert, self.x)), **converted)

    @property
    def keyword_arrays(self) -> dict[str, Array]:
        """Those of `time`, `weights` and `absorb` that are set, by gpureg's keyword."""
        arrays = {"time": self.time, "weights": self.weights, "absorb": self.absorb}
        return {name: array for name, array in arrays.items() if array is not None}

    @property
    def input_bytes(self) -> int:
        """The size of all input arrays."""
        return sum(array.nbytes for array in (self.y, *self.x, *self.keyword_arrays.values()))

    @property
    def time_rows(self) -> Array:
        """A (series, time) view of `time`, in int64 nanoseconds. A shared time has one row."""
        assert self.time is not None
        return self.view_as_rows(self.time.view(np.int64))

    @property
    def category_count(self) -> int:
        """The number of categories in `absorb`."""
        return 0 if self.absorb is None else int(self.absorb.max()) + 1

    @property
    def rows(self) -> Array:
        """A (series, time) view of `y`."""
        return self.view_as_rows(self.y)

    @property
    def series_length(self) -> int:
        """The number of positions along `axis`."""
        return int(self.y.shape[self.axis])

    @property
    def subproblems(self) -> list[Self]:
        """One problem for each window of `win`."""
        if not isinstance(self.win, tuple):
            return [self]
        return [replace(self, win=win) for win in self.win]

    @property
    def window_label(self) -> int | str:
        """The report's name for `win`."""
        labels = [subproblem.window.label for subproblem in self.subproblems]
        return " + ".join(map(str, labels)) if len(labels) > 1 else labels[0]

    @property
    def regressor_count(self) -> int:
        """The number of regressors, without the intercept."""
        return len(self.x) or self.workload.degree

    @property
    def outputs(self) -> list[tuple[Self, str]]:
        """The subproblem and the statistic of each (series, time) array of the result, in order."""
        coefficient_count = self.regressor_count + 1
        array_counts = dict.fromkeys(("slope", "stderr", "tstat"), self.regressor_count)
        array_counts["effects"] = self.category_count
        array_counts.update(
            coefficients=coefficient_count, conf_int=2 * coefficient_count, breusch_pagan=4
        )
        stats = [stat for stat in self.workload.stats for _ in range(array_counts.get(stat, 1))]
        return [(subproblem, stat) for subproblem in self.subproblems for stat in stats]

    @property
    def traffic_ratio(self) -> float:
        """The bytes of the inputs and outputs, divided by the bytes that a copy of `y` moves."""
        output_size = sum(subproblem.result_size for subproblem, _ in self.outputs)
        return (self.input_bytes + output_size * self.y.itemsize) / self.y.nbytes / 2

    # The remaining properties need a single window.

    @cached_property
    def window(self) -> ResolvedWindow:
        """The weights and defaults of `win`."""
        if isinstance(self.win, tuple):
            raise TypeError(f"win={self.win} has several windows; use one of `subproblems`")
        time_rows = None if self.time is None else self.time_rows
        return resolve_window(self.win, self.series_length, time_rows)

    @property
    def time_window(self) -> TimeWindow:
        """`win`, which must be a window in time."""
        assert isinstance(self.win, TimeWindow)
        return self.win

    @property
    def window_length(self) -> int:
        """The maximum number of positions in a window."""
        return len(self.window.weights)

    @property
    def min_nobs(self) -> int:
        """The minimum number of observations for a result."""
        return self.min_periods or max(self.window.default_min_periods, self.regressor_count + 1)

    @property
    def first_result_index(self) -> int:
        """The position at which the first window ends."""
        return self.window_length - 1 if self.window.is_bounded else 0

    @property
    def result_size(self) -> int:
        """The number of values in one output, including any padding."""
        series_count = self.y.size // self.series_length
        is_full_length = self.workload.options.get("pad") or self.workload == RESIDUALIZE
        omitted_count = 0 if is_full_length else self.first_result_index
        return series_count * (self.series_length - omitted_count)
