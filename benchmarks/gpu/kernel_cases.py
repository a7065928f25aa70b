"""Calls on the universe as the CUDA engine's jobs, for tuning and for the compiler's figures."""

from typing import Any, NamedTuple

import numpy as np

import gpureg
from gpureg._engines.interface import Job
from gpureg._engines.layout import Layout, create_layout
from gpureg._execution.options import MovingOptions
from gpureg._execution.plan import get_plan
from gpureg._execution.request import StatisticsRequest
from gpureg._math.model import Column

SERIES_COUNT, LENGTH = 5000, 2520
HALFLIFE = 63


class Statistics(NamedTuple):
    """What is computed. Regressors are shared by all series."""

    names: tuple[str, ...]
    regressor_count: int = 0
    has_gaps: bool = False
    window_kind: str = "plain"  # Or "cut decay", "decay" or "expanding".

    @property
    def is_bounded(self) -> bool:
        """Whether the window has a length."""
        return self.window_kind in ("plain", "cut decay")


STATISTICS = {
    "mean": Statistics(("mean",)),
    "slope": Statistics(("slope",)),
    "std": Statistics(("std",)),
    "beta": Statistics(("slope",), 1),
    "slope, r2, resid": Statistics(("slope", "r2", "resid")),
    "beta, alpha, r2, tstat": Statistics(("slope", "intercept", "r2", "tstat"), 1),
    "three factors": Statistics(("slope", "intercept"), 3),
    "slope, gaps": Statistics(("slope",), has_gaps=True),
    "beta, gaps": Statistics(("slope",), 1, has_gaps=True),
    "three factors, gaps": Statistics(("slope", "intercept"), 3, has_gaps=True),
    "mean, cut decay": Statistics(("mean",), window_kind="cut decay"),
    "slope, cut decay": Statistics(("slope",), window_kind="cut decay"),
    "mean, decay": Statistics(("mean",), window_kind="decay"),
    "slope, decay": Statistics(("slope",), window_kind="decay"),
    "slope, expanding": Statistics(("slope",), window_kind="expanding"),
}


class KernelCase(NamedTuple):
    """A key of `STATISTICS`, on a C-ordered universe. An unbounded window has length 1."""

    name: str
    window: int
    dtype: str
    is_time_major: bool

    @property
    def shape(self) -> tuple[int, int]:
        """That of y."""
        return (LENGTH, SERIES_COUNT) if self.is_time_major else (SERIES_COUNT, LENGTH)

    def create_job(self) -> Job:
        """Return the job that the public function would give the engine."""
        statistics = STATISTICS[self.name]
        windows: dict[str, Any] = {
            "plain": self.window,
            "cut decay": gpureg.Decay(halflife=HALFLIFE, win=max(2, self.window)),
            "decay": gpureg.Decay(halflife=HALFLIFE),
            "expanding": gpureg.Expanding(),
        }
        degree = int(statistics.names not in (("mean",), ("std",)))
        options = MovingOptions(
            StatisticsRequest(statistics.names, degree),
            windows[statistics.window_kind],
            axis=int(not self.is_time_major),
            min_periods=self.window // 2 if statistics.has_gaps else None,
        )
        job = get_plan(options, "numpy", self.shape, (Column(),) * statistics.regressor_count).job
        assert job
        return job

    def create_layout(self) -> Layout:
        """Return the layout of y, of the regressors and of a new result."""
        job, size = self.create_job(), np.dtype(self.dtype).itemsize
        window_count = job.count_windows(LENGTH)
        row_length = SERIES_COUNT if self.is_time_major else window_count
        output_strides = (SERIES_COUNT * window_count * size, row_length * size, size)
        x_strides = [(size, 0) if self.is_time_major else (0, size)] * (
            job.accumulator.model.input_count - 1
        )
        return create_layout(
            self.shape, [output_strides, (self.shape[1] * size, size), *x_strides], job.axis
        )
