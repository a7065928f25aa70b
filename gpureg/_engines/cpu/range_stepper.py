"""The operations of a stream in time, on the CPU kernel."""

import numpy as np

from gpureg._engines.cpu import build
from gpureg._engines.cpu.plan import select_variant
from gpureg._engines.cpu.templates.range_stream import CREATE_STATES, FINALIZE_STATES, MERGE_STATES
from gpureg._engines.interface import Job
from gpureg._engines.range_interface import RangeJob
from gpureg._engines.range_stepper import RangeStepper, StepScalars
from gpureg._lib.typing import Array


class CpuRangeStepper(RangeStepper):
    """Each method is one call of the kernel in `templates/range_stream.py` or `range_step.py`."""

    def __init__(self, job: RangeJob) -> None:
        super().__init__(job)
        self._variant = variant = select_variant(
            Job(job.accumulator, 0, 1, 0), np.dtype(np.float64)
        )
        self._kernel = build.build_range_stream_kernel(variant)
        self._lane_indices = np.arange(variant.lane_count)
        self._scalar_variant = variant._replace(lane_count=1)
        self._thresholds = job.min_periods, job.min_r2, job.ridge

    def _run_kernel(self, operation: int, field_count: int, *arrays: Array) -> Array:
        """Return the `field_count` rows that `operation` computes from the kernel's `arrays`."""
        if (column_count := arrays[0].shape[1]) < len(self._lane_indices):
            padded = (array.take(self._lane_indices, 1, mode="clip") for array in arrays)
            return self._run_kernel(operation, field_count, *padded)[:, :column_count].copy()
        out = np.empty((field_count, column_count))
        self._kernel(operation, *arrays, out, *self._thresholds)
        return out

    def create_states(self, rows: Array, times: Array, decays: Array) -> Array:
        return self._run_kernel(CREATE_STATES, self.job.accumulator.state_size, decays, rows, times)

    def merge_states(self, left: Array, right: Array, offsets: Array) -> Array:
        return self._run_kernel(MERGE_STATES, len(left), left, right, offsets)

    def finalize_states(self, states: Array, rows: Array, times: Array) -> Array:
        output_count = self.job.accumulator.output_count
        return self._run_kernel(FINALIZE_STATES, output_count, states, rows, times)

    def append_and_finalize(
        self, suffixes: Array, totals: Array, blocks: Array, rows: Array, scalars: StepScalars
    ) -> tuple[Array, Array]:
        is_narrow = (column_count := rows.shape[1]) < self._variant.lane_count
        kernel = build.build_range_step_kernel(self._scalar_variant if is_narrow else self._variant)
        new_blocks = np.empty(blocks.shape)
        out = np.empty((self.job.accumulator.output_count, column_count))
        kernel(suffixes, totals, blocks, rows, new_blocks, out, *scalars, *self._thresholds)
        return new_blocks, out
