"""The table of every moving function and kind of window on NumPy arrays."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import gpureg
from benchmarks import inputs
from benchmarks.implementations import (
    exponential,
    factor_libraries,
    filters,
    full_sample,
    moments,
    public_api,
    tables,
    talib,
    ticks,
)
from benchmarks.problem import MEAN, OLS, SLOPE, STD, define_moment, define_polyfit, define_regress
from benchmarks.sweep.cells import (
    CHECKED_LENGTH,
    HALF_HOUR,
    TEN_MINUTE_DECAY,
    Cell,
    Grid,
    Shape,
    SweepCase,
    Timing,
    measure_case,
    time_call,
)
from gpureg._lib.typing import Array


def _double_stride(values: Array) -> Array:
    return np.repeat(values, 2, axis=1)[:, ::2]


SHAPES = {
    "1 × 100": Shape(1, 100),
    "1 × 100 million": Shape(1, 10**8, 10),
    "1 million × 14": Shape(10**6, 14, 5),
    "14 × 1 million, time-major": Shape(10**6, 14, 5, inputs.to_time_major, 0),
    "1,999 × 2,101": Shape(1999, 2101),
    "2,048 × 2,048": Shape(2048, 2048, 3),
    "2,048 × 2,048, time-major": Shape(2048, 2048, 3, inputs.to_time_major, 0),
    "1.4 million × 3, time-major": Shape(3, 1_400_000, 3, inputs.to_time_major, 0),
    "float32": Shape(1999, 2101, 3, inputs.to_float32),
    "every other value": Shape(1999, 2101, 3, _double_stride),
    "1% gaps": Shape(1999, 2101, 3, partial(inputs.add_missing_values, fraction=0.01)),
    "50% gaps": Shape(1999, 2101, 3, partial(inputs.add_missing_values, fraction=0.5)),
    "50,000 × 2,520": Shape(50_000, 2520, 9),
}
SLOPE_PEERS = (talib.FLATTENED, moments.NUMBAGG)
MEAN_PEERS = (moments.BOTTLENECK, moments.NUMBAGG)
SHAPE_PEERS = (tables.POLARS, factor_libraries.ALL[0])
DURATION_PEERS = (tables.POLARS, tables.PANDAS)
CASES = {
    **{f"slope {win:,}": SweepCase(SLOPE, win, SLOPE_PEERS) for win in (2, 10, 1000, 10_000)},
    "mean 10": SweepCase(MEAN, 10, MEAN_PEERS),
    "std 10": SweepCase(STD, 10, MEAN_PEERS),
    **{f"{n} 13": SweepCase(define_moment(n), 13, MEAN_PEERS) for n in ("sum", "var", "zscore")},
    **{f"{n} 13": SweepCase(define_moment(n), 13, SHAPE_PEERS) for n in ("skew", "kurt")},
    **{
        f"{name} 13": SweepCase(define_moment(name), 13, (moments.NUMBAGG,), has_x=True)
        for name in ("cov", "corr")
    },
    "beta 10": SweepCase(SLOPE, 10, (moments.NUMBAGG,), has_x=True),
    "beta 10, weights": SweepCase(
        SLOPE, 10, (exponential.BOTTLENECK,), has_x=True, has_weights=True
    ),
    "slope, r2, resid 10": SweepCase(define_regress("slope", "r2", "resid"), 10),
    "polyfit 10": SweepCase(define_polyfit(2), 10, (filters.CORRELATE,)),
    "slope Weights": SweepCase(SLOPE, gpureg.Weights(np.arange(1, 11)), (filters.CORRELATE,)),
    "slope Expanding": SweepCase(SLOPE, gpureg.Expanding(), (moments.NUMBAGG, moments.CUMSUM)),
    "slope Decay": SweepCase(SLOPE, gpureg.Decay(halflife=3), (exponential.NUMBAGG,)),
    "mean Decay": SweepCase(MEAN, gpureg.Decay(halflife=3), (exponential.NUMBAGG,)),
    "slope cut Decay": SweepCase(SLOPE, gpureg.Decay(halflife=3, win=10)),
    "mean 30min": SweepCase(MEAN, HALF_HOUR, (ticks.CUMSUM, *DURATION_PEERS)),
    "slope 30min": SweepCase(SLOPE, HALF_HOUR, DURATION_PEERS),
    "mean Decay 10min": SweepCase(MEAN, TEN_MINUTE_DECAY, (ticks.NUMBAGG,)),
    "slope Decay 10min": SweepCase(SLOPE, TEN_MINUTE_DECAY, (ticks.NUMBAGG,)),
    "ols": SweepCase(OLS, None, (full_sample.SUMS,), has_x=True),
}


def _measure_difference(
    function: Callable[..., Array],
    numpy_function: Callable[[Array, Array], Array],
    lag: int,
    y: Array,
    axis: int,
) -> Timing | None:
    """Check and time `function`, against `numpy_function` of values that are `lag` apart."""
    if lag > 1 and np.isnan(y).any():
        return None
    gpureg_call = partial(function, y, axis=axis)
    numpy_call = partial(numpy_function, y.swapaxes(axis, 0)[lag:], y.swapaxes(axis, 0)[:-lag])
    expected = numpy_call()[-CHECKED_LENGTH:, :9]
    actual = gpureg_call().swapaxes(axis, 0)[-len(expected) :, :9]
    np.testing.assert_allclose(actual, expected, atol=100 * np.finfo(y.dtype).eps)
    return Timing(time_call(gpureg_call), time_call(y.copy), time_call(numpy_call), "NumPy")


DIFFERENCES: dict[str, tuple[Callable[..., Array], Callable[[Array, Array], Array], int]] = {
    "rise_over_run 10": (partial(gpureg.rise_over_run, win=10), lambda a, b: (a - b) / 9, 9),
    "returns": (gpureg.returns, lambda a, b: a / b - 1, 1),
    "log returns": (partial(gpureg.returns, log=True), lambda a, b: np.log(a / b), 1),
}


def _iterate_cells(shape: Shape, y: Array) -> Iterator[Cell]:
    for name, case in CASES.items():
        yield name, partial(measure_case, case, public_api.CPU, y, shape.axis)
    for name, arguments in DIFFERENCES.items():
        yield name, partial(_measure_difference, *arguments, y, shape.axis)


GRID = Grid("Arrays", SHAPES, _iterate_cells)
