"""A stream's operations, with array operations."""

from collections.abc import Sequence

import numpy as np
from array_api_compat import array_namespace, device

from gpureg._engines.array.inputs import States
from gpureg._engines.interface import Job
from gpureg._engines.stepper import Stepper
from gpureg._lib.typing import Array
from gpureg._math.model import Window

MAX_TEMPORARY_SIZE = 2**22  # The total number of values in temporary arrays.


class ArrayStepper(Stepper):
    """A `Stepper` for any library that follows the array API."""

    def __init__(self, job: Job, series_count: int, like: Array) -> None:
        super().__init__(job, series_count, like)
        self.xp, self.device = array_namespace(like), device(like)
        self.accumulator = job.accumulator

    def _create_scalar(self, value: float) -> Array:
        scalar: Array = self.xp.full((), value, dtype=self.xp.float64, device=self.device)
        return scalar

    def _store_state(self, fields: Sequence[Array | float], out: Array) -> None:
        xp, shape = self.xp, (self.padded_series_count,)
        arrays = (
            self._create_scalar(field) if isinstance(field, int | float) else field
            for field in fields
        )
        out[...] = xp.stack([xp.broadcast_to(array, shape) for array in arrays])

    def _reduce_rows(self, columns: Sequence[Array], decay: Array) -> States:
        """Return the state of `columns`, whose length is a power of two, by pairwise merges."""
        xp, accumulator = self.xp, self.accumulator
        states = accumulator.append_observation(
            xp, accumulator.create_state(xp, columns), columns, 0, decay
        )
        length = 1
        while length < columns[0].shape[0]:
            left, right = ([field[start::2, :] for field in states] for start in (0, 1))
            states = accumulator.merge_shifted(xp, left, right, length, (length - 1) / 2, length)
            length *= 2
        return [field[0, :] for field in states]

    def create_state(self, row: Array, out: Array) -> None:
        self._store_state(self.accumulator.create_state(self.xp, self.xp.unstack(row)), out)

    @np.errstate(all="ignore")
    def append_rows(self, state: Array, rows: Array, time: int) -> None:
        xp, accumulator = self.xp, self.accumulator
        total, decay = xp.unstack(state), self._create_scalar(self.job.decay)
        size_per_row = 4 * accumulator.state_size * self.padded_series_count
        max_count, start = max(1, MAX_TEMPORARY_SIZE // size_per_row), 0
        while start < rows.shape[0]:
            count = 1 << (min(rows.shape[0] - start, max_count).bit_length() - 1)
            columns = xp.unstack(rows[start : start + count, ...], axis=1)
            if count == 1:
                row = [column[0, :] for column in columns]
                total = accumulator.append_observation(xp, total, row, time + start, decay)
            else:
                block, center = self._reduce_rows(columns, decay), (count - 1) / 2
                total = accumulator.merge_shifted(xp, total, block, time + start, center, count)
            start += count
        self._store_state(total, state)

    @np.errstate(all="ignore")
    def compute_suffix_states(
        self, state: Array, rows: Array, start: int, time: int, suffix_states: Array
    ) -> None:
        xp = self.xp
        suffix, decay = xp.unstack(state), self._create_scalar(self.job.decay)
        for index in reversed(range(suffix_states.shape[0])):
            row = xp.unstack(rows[(start + index) % rows.shape[0], ...])
            suffix = self.accumulator.prepend_observation(xp, suffix, row, time + index, decay)
            self._store_state(suffix, suffix_states[index, ...])

    @np.errstate(all="ignore")
    def merge_shifted(
        self, left: Array, right: Array, offset: int, center: float, length: int, out: Array
    ) -> None:
        xp = self.xp
        merged = self.accumulator.merge_shifted(
            xp, xp.unstack(left), xp.unstack(right), offset, center, length
        )
        self._store_state(merged, out)

    @np.errstate(all="ignore")
    def append_and_finalize(
        self,
        suffix_state: Array,
        prefix_state: Array,
        row: Array,
        time: int,
        center: float,
        position_count: int,
    ) -> Array:
        xp, accumulator, job = self.xp, self.accumulator, self.job
        self.append_rows(prefix_state, row[None, ...], time)
        state = accumulator.merge_aligned(xp, xp.unstack(suffix_state), xp.unstack(prefix_state))
        window = Window(
            last_observation=xp.unstack(row),
            center_time=self._create_scalar(center),
            length=self._create_scalar(job.window_length),
            position_count=self._create_scalar(position_count),
            min_periods=self._create_scalar(job.min_periods),
            min_r2=self._create_scalar(job.min_r2),
            ridge=self._create_scalar(job.ridge),
        )
        results: Array = xp.stack(accumulator.finalize_state(xp, state, window))
        return results
