"""A stream's operations, on the CPU kernel."""

import numpy as np

from gpureg._engines.cpu import build
from gpureg._engines.cpu.plan import select_variant
from gpureg._engines.cpu.templates.stream import (
    APPEND_AND_FINALIZE,
    APPEND_ROWS,
    COMPUTE_SUFFIX_STATES,
    CREATE_STATE,
    DECAY,
    MERGE_SHIFTED,
    MIN_PERIODS,
    MIN_R2,
    OPTION_COUNT,
    RIDGE,
    WINDOW_LENGTH,
)
from gpureg._engines.interface import Job
from gpureg._engines.layout import ceil_div
from gpureg._engines.stepper import Stepper
from gpureg._lib.typing import Array


class CpuStepper(Stepper):
    """A `Stepper` whose series are padded to whole lane groups.

    Each method is one call of `run_kernel` in `templates/stream.py`, which names the arguments.
    """

    def __init__(self, job: Job, series_count: int, like: Array) -> None:
        variant = select_variant(job, np.dtype(np.float64))
        lane_count = variant.lane_count
        super().__init__(job, ceil_div(series_count, lane_count) * lane_count, like)
        self._kernel = build.build_stream_kernel(variant)
        self._result_shape = (job.accumulator.output_count, self.padded_series_count)
        self._options = options = np.empty(OPTION_COUNT)
        options[WINDOW_LENGTH], options[MIN_PERIODS] = job.window_length, job.min_periods
        options[MIN_R2], options[DECAY], options[RIDGE] = job.min_r2, job.decay, job.ridge

    def create_state(self, row: Array, out: Array) -> None:
        self._kernel(
            CREATE_STATE, out, out, row, out, self.padded_series_count,
            0, 0, 0, 0, 0, 0, self._options,
        )  # fmt: skip

    def append_rows(self, state: Array, rows: Array, time: int) -> None:
        self._kernel(
            APPEND_ROWS, state, state, rows[0], state, self.padded_series_count,
            len(rows), 0, 0, time, 0, 0, self._options,
        )  # fmt: skip

    def compute_suffix_states(
        self, state: Array, rows: Array, start: int, time: int, suffix_states: Array
    ) -> None:
        self._kernel(
            COMPUTE_SUFFIX_STATES, state, state, rows[0], suffix_states[0],
            self.padded_series_count,
            len(suffix_states), start, len(rows), time, 0, 0, self._options,
        )  # fmt: skip

    def merge_shifted(
        self, left: Array, right: Array, offset: int, center: float, length: int, out: Array
    ) -> None:
        self._kernel(
            MERGE_SHIFTED, left, right, out, out, self.padded_series_count,
            length, 0, 0, offset, center, 0, self._options,
        )  # fmt: skip

    def append_and_finalize(
        self,
        suffix_state: Array,
        prefix_state: Array,
        row: Array,
        time: int,
        center: float,
        position_count: int,
    ) -> Array:
        out = np.empty(self._result_shape)
        self._kernel(
            APPEND_AND_FINALIZE, suffix_state, prefix_state, row, out, self.padded_series_count,
            0, 0, 0, time, center, position_count, self._options,
        )  # fmt: skip
        return out
