"""The GPU benchmark's table of cases, implementations and targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import gpureg
from benchmarks import inputs
from benchmarks.cases import (
    ALPHA158,
    BARRA_DECAY,
    DECAY_IN_TIME,
    FORTY_STYLES,
    HALF_HOUR,
    MAIN_JOB,
    TEN_STYLES,
    UNBOUNDED_DECAY,
    WHOLE_SERIES,
    Case,
)
from benchmarks.implementations import filters, public_api, robust, solvers, talib
from benchmarks.implementations.gpu import ARRAY, COPY, CUDA, TENSORS, TRANSFERS
from benchmarks.implementations.gpu_arrays import CONV1D, CORRELATE, CUMSUM, STRIDED_PINV
from benchmarks.implementations.interface import Implementation
from benchmarks.implementations.kunquant_mlir import KUNQUANT_MLIR
from benchmarks.implementations.torchrolling import TORCHROLLING
from benchmarks.problem import (
    ABSORBED_CROSS_SECTION,
    CROSS_SECTION,
    LAD,
    LTS,
    MEAN,
    OLS,
    RESIDUALIZE,
    SLOPE,
    STD,
    THEIL_SEN,
    define_polyfit,
    define_regress,
)

# A case with peers must be this much faster than the best, or reach this share of copy bandwidth.
MIN_PEER_SPEEDUP, SUFFICIENT_BANDWIDTH = 3, 0.9
# The bandwidth target is at most this for a time-major input with a longer bounded window.
LONG_WINDOW_BANDWIDTH, MAX_SHORT_WINDOW = 0.5, 252
MAX_HOST_SECONDS = {CUDA.name: 20e-6, TENSORS.name: 50e-6}


@dataclass(frozen=True, kw_only=True)
class GpuCase(Case):
    """A case that runs at each of its windows, in each of `dtypes` and along each of `axes`.

    `min_bandwidth` is a share of the device copy's bandwidth, and `min_cpu_speedup` is against
    the CPU engine. `extra_metrics` may name "memory" and "host time", which then have targets.
    """

    peers: tuple[Implementation, ...] = ()
    min_bandwidth: float | None = None
    min_cpu_speedup: float | None = None
    dtypes: tuple[str, ...] = ("float64", "float32")
    axes: tuple[int, ...] = (-1, 0)

    @property
    def implementations(self) -> list[Implementation]:
        """Every timed implementation, the CUDA engine first."""
        return [CUDA, *self.also_timed, COPY, *self.peers]


PADDED_SLOPE = replace(SLOPE, options={"pad": True})
FILTERS = (CORRELATE, CONV1D, STRIDED_PINV)
MOMENTS = (TORCHROLLING, KUNQUANT_MLIR, CUMSUM)
THREE_WINDOWS, TWO_WINDOWS = (20, 252, 1000), (60, 252)
FLOAT64_TIME_LAST: dict[str, Any] = {"dtypes": ("float64",), "axes": (-1,)}
CROSS_SECTION_OPTIONS: dict[str, Any] = FLOAT64_TIME_LAST | {
    "windows": WHOLE_SERIES,
    "also_timed": (public_api.CPU,),
    "min_cpu_speedup": 10,
}

CASES = (
    GpuCase(
        MAIN_JOB, SLOPE, windows=(20,), **FLOAT64_TIME_LAST,
        also_timed=(
            TRANSFERS, ARRAY, public_api.CPU, talib.PER_STOCK, filters.PINV,
            solvers.POLYNOMIAL_LOOP,
        ),
    ),
    GpuCase("slope", SLOPE, min_bandwidth=0.8, peers=MOMENTS + FILTERS, extra_metrics=("memory",)),
    GpuCase("mean", MEAN, windows=THREE_WINDOWS, min_bandwidth=0.8, peers=MOMENTS + FILTERS),
    GpuCase("std", STD, windows=THREE_WINDOWS, min_bandwidth=0.8, peers=MOMENTS),
    GpuCase(
        "beta", SLOPE, windows=THREE_WINDOWS, make_y=inputs.make_returns, make_x=inputs.make_market,
        min_bandwidth=0.8, peers=MOMENTS,
    ),
    GpuCase(
        "slope, uncut Decay", SLOPE, windows=UNBOUNDED_DECAY, min_bandwidth=0.8,
        peers=(TORCHROLLING,),
    ),
    GpuCase(
        "mean, uncut Decay", MEAN, windows=UNBOUNDED_DECAY, min_bandwidth=0.8,
        peers=(TORCHROLLING,),
    ),
    GpuCase(
        "slope, r2, resid", ALPHA158, windows=(20, 60), min_bandwidth=0.6, peers=(KUNQUANT_MLIR,),
    ),
    GpuCase(
        "beta, alpha, r2, tstat", define_regress("slope", "intercept", "r2", "tstat"),
        windows=TWO_WINDOWS, make_y=inputs.make_returns, make_x=inputs.make_market,
        min_bandwidth=0.6, extra_metrics=("memory",),
    ),
    GpuCase(
        "slope, 18% gaps", SLOPE, windows=TWO_WINDOWS, make_y=inputs.add_missing_values,
        allows_half_windows=True, min_bandwidth=0.6, peers=(TORCHROLLING,),
    ),
    GpuCase(
        "beta, 18% gaps", SLOPE, windows=(252,), make_y=inputs.make_incomplete_returns,
        make_x=inputs.make_market, allows_half_windows=True, min_bandwidth=0.6,
        peers=(TORCHROLLING,),
    ),
    GpuCase(
        "three factors", define_regress("slope", "intercept"), windows=TWO_WINDOWS,
        make_y=inputs.make_returns, make_x=inputs.make_factors, min_bandwidth=0.4,
        extra_metrics=("memory",),
    ),
    GpuCase("slope, cut-off Decay", SLOPE, windows=BARRA_DECAY, min_bandwidth=0.4, peers=FILTERS),
    GpuCase(
        "Barra beta, 18% gaps", SLOPE, windows=BARRA_DECAY, make_y=inputs.make_incomplete_returns,
        make_x=inputs.make_market, allows_half_windows=True, min_bandwidth=0.4,
    ),
    GpuCase(
        "slope, shared times", SLOPE, windows=(HALF_HOUR, DECAY_IN_TIME),
        make_keywords={"time": inputs.make_shared_nanoseconds}, min_bandwidth=0.4,
        extra_metrics=("memory",),
    ),
    GpuCase(
        "mean, shared times", MEAN, windows=(HALF_HOUR,),
        make_keywords={"time": inputs.make_shared_nanoseconds}, min_bandwidth=0.4,
    ),
    GpuCase(
        "slope, ticks", SLOPE, windows=(HALF_HOUR, DECAY_IN_TIME), make_y=inputs.make_ticks,
        make_keywords={"time": inputs.make_tick_nanoseconds}, min_bandwidth=0.4, axes=(-1,),
    ),
    GpuCase(
        "ols, 40 styles", CROSS_SECTION, make_y=inputs.make_recent_cross_sections,
        make_x=FORTY_STYLES, **CROSS_SECTION_OPTIONS,
    ),
    GpuCase(
        "ols, 10 styles and 30 industries", ABSORBED_CROSS_SECTION,
        make_y=inputs.make_recent_cross_sections, make_x=TEN_STYLES,
        make_keywords={"absorb": inputs.make_industries}, **CROSS_SECTION_OPTIONS,
    ),
    GpuCase(
        "residualize, 10 factors on 40 styles", RESIDUALIZE, make_y=inputs.make_raw_factors,
        make_x=FORTY_STYLES, **CROSS_SECTION_OPTIONS,
    ),
    *(
        GpuCase(
            name, workload, also_timed=(robust.CPU,), windows=(20,), min_cpu_speedup=10,
            **FLOAT64_TIME_LAST,
        )
        for name, workload in (("Theil-Sen", THEIL_SEN), ("LAD", LAD), ("LTS", LTS))
    ),
    GpuCase(
        "slope, host time", SLOPE, also_timed=(TENSORS,), windows=(20,),
        extra_metrics=("host time",),
    ),
    GpuCase("slope, NumPy input", SLOPE, also_timed=(TRANSFERS, public_api.CPU), windows=(20,)),
    GpuCase("slope, Weights", SLOPE, windows=(gpureg.Weights(np.arange(1, 21)),)),
    GpuCase("slope, Expanding", SLOPE, windows=(gpureg.Expanding(),)),
    GpuCase("slope, padded", PADDED_SLOPE, windows=(20,)),
    GpuCase(
        "beta, per-series x", SLOPE, windows=(252,), make_y=inputs.make_returns,
        make_x=inputs.make_per_series_market,
    ),
    GpuCase("polyfit, degree 2", define_polyfit(2), windows=(60,), **FLOAT64_TIME_LAST),
    GpuCase(
        "ols", OLS, also_timed=(public_api.CPU,), windows=WHOLE_SERIES, make_y=inputs.make_returns,
        make_x=inputs.make_market, **FLOAT64_TIME_LAST,
    ),
    GpuCase("slope, one long series", SLOPE, windows=(20,), make_y=np.ravel, axes=(-1,)),
    GpuCase("slope, an odd shape", SLOPE, windows=(20,), make_y=inputs.crop_to_odd_shape),
    GpuCase(
        "slope, a hundredth of the series", SLOPE, windows=(20,),
        make_y=inputs.make_series_resizer(0.01), axes=(-1,),
    ),
    GpuCase(
        "slope, ten times the series", SLOPE, windows=(20,), make_y=inputs.make_series_resizer(10),
        axes=(-1,),
    ),
)  # fmt: skip
