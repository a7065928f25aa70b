"""Run a `RangeJob` with array operations, on one chunk of rows at a time.

A window is a head in the chunk of its start, then whole chunks, then a tail in its own chunk. Each
part is merged from a doubling table: of a chunk's rows, or of the chunks' totals.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, is_numpy_array

from gpureg._engines.range_interface import RangeJob
from gpureg._lib.tracing import get_device
from gpureg._lib.typing import Array
from gpureg._math.model import Window

type ArrayState = Sequence[Array]

# The values in all temporary arrays of a chunk. NumPy needs them in cache, and a GPU few launches.
MAX_NUMPY_TEMPORARY_SIZE, MAX_TEMPORARY_SIZE = 2**20, 2**24
STATE_COPY_COUNT = 8  # The states of a chunk that exist at once.


class Items(NamedTuple):
    """Consecutive states along the last axis. The origin of each is its entry in `times`."""

    state: ArrayState
    times: Array


class RangeEvaluator:
    """The results for one group of series, from arrays with the axes (series, rows)."""

    def __init__(
        self, job: RangeJob, inputs: Sequence[Array], times: Array, starts: Array, chunk_length: int
    ) -> None:
        self.job, self.accumulator, self.xp = job, job.accumulator, array_namespace(inputs[0])
        self.inputs, self.times, self.starts = inputs, times, starts
        self.chunk_length = chunk_length
        self.series_count, self.row_count = inputs[0].shape
        self._totals: Items | None = None

    def _create_indices(self, start: int, stop: int) -> Array:
        indices: Array = self.xp.arange(start, stop, device=get_device(self.times))[None, :]
        return indices

    def _gather_rows(self, array: Array, indices: Array) -> Array:
        """Return `array[s, indices[s, i]]`, with `indices` clipped. Either may have one series."""
        xp, indices = self.xp, self.xp.clip(indices, 0, array.shape[1] - 1)
        if indices.shape[0] > 1:
            array = xp.broadcast_to(array, (indices.shape[0], array.shape[1]))
            gathered: Array = xp.take_along_axis(array, indices, axis=1)
        else:
            gathered = xp.take(array, indices[0, :], axis=1)
        return gathered

    def _compute_elapsed(self, later: Array, earlier: Array) -> Array:
        elapsed: Array = self.xp.astype(later - earlier, self.xp.float64)
        return elapsed

    def _read_rows(self, start: int, stop: int) -> list[Array]:
        xp, shape = self.xp, (self.series_count, stop - start)
        return [
            xp.broadcast_to(xp.astype(a[:, start:stop], xp.float64), shape) for a in self.inputs
        ]

    def _create_row_items(self, start: int, stop: int) -> Items:
        """Return the state of each single row from `start` to `stop`."""
        xp, rows, times = self.xp, self._read_rows(start, stop), self.times[:, start:stop]
        decay: Array | float = 1
        if self.accumulator.model.has_decay:
            previous_times = self._gather_rows(
                self.times, self._create_indices(start - 1, stop - 1)
            )
            elapsed = xp.clip(self._compute_elapsed(times, previous_times), 0.0, None)
            decay = xp.exp(elapsed * -self.job.decay_rate)
        empty = self.accumulator.create_state(xp, rows)
        time = xp.zeros_like(rows[0])
        return Items(self.accumulator.append_observation(xp, empty, rows, time, decay), times)

    def _prepend_items(
        self, items: Items, indices: Array, state: ArrayState, origins: Array
    ) -> ArrayState:
        """Merge the items at `indices` with the later `state`, whose origins are `origins`."""
        offset = self._compute_elapsed(self._gather_rows(items.times, indices), origins)
        earlier = [self._gather_rows(field, indices) for field in items.state]
        earlier = list(self.accumulator.shift_time(earlier, offset))
        return self.accumulator.merge_shifted(self.xp, earlier, state, 0, 0, 0)

    def _prepend_range(
        self,
        items: Items,
        last: Array,
        count: Array,
        state: ArrayState,
        origins: Array,
        max_count: int = 0,
    ) -> ArrayState:
        """Prepend to `state` the `count` items that end at the index `last`.

        In each round, `items` holds the state of `span` items up to each index, and one binary
        digit of `count` is merged. `max_count` is a bound on `count`, or 0 to read its maximum.
        """
        xp, max_count, span = self.xp, max_count or int(self.xp.max(count)), 1
        indices = self._create_indices(0, items.times.shape[1])
        while span <= max_count:
            is_selected = (count & span) != 0
            merged = self._prepend_items(items, last - (count & (span - 1)), state, origins)
            state = [xp.where(is_selected, a, b) for a, b in zip(merged, state, strict=True)]
            if 2 * span <= max_count:
                doubled = self._prepend_items(items, indices - span, items.state, items.times)
                items = Items(doubled, items.times)
            span *= 2
        return state

    def _compute_chunk_total(self, start: int) -> Items:
        """Return the state of the whole chunk at `start`, by merging pairs."""
        items = self._create_row_items(start, start + self.chunk_length)
        while (count := items.times.shape[1]) > 1:
            later = Items([field[:, 1::2] for field in items.state], items.times[:, 1::2])
            earlier_indices = 2 * self._create_indices(0, count // 2)
            items = Items(self._prepend_items(items, earlier_indices, *later), later.times)
        return items

    def _get_chunk_totals(self) -> Items:
        if self._totals is None:
            starts = range(0, self.row_count - self.chunk_length, self.chunk_length)
            states, times = zip(*map(self._compute_chunk_total, starts), strict=True)
            fields = [self.xp.concat(field, axis=1) for field in zip(*states, strict=True)]
            self._totals = Items(fields, self.xp.concat(times, axis=1))
        return self._totals

    def compute_results(self, start: int, stop: int) -> list[Array]:
        """Return the results for the chunk of rows from `start` to `stop`."""
        xp, length = self.xp, self.chunk_length
        rows, origins = self._read_rows(start, stop), self.times[:, start:stop]
        indices = self._create_indices(start, stop)
        starts = xp.astype(self.starts[:, start:stop], indices.dtype)

        state = self.accumulator.create_state(xp, rows)
        tail_count = indices + 1 - xp.clip(starts, start, None)
        tail_items = self._create_row_items(start, stop)
        state = self._prepend_range(tail_items, indices - start, tail_count, state, origins)

        chunk_index, head_chunks = start // length, starts // length
        middle_count = xp.clip(chunk_index - 1 - head_chunks, 0, None)
        if bool(xp.any(middle_count > 0)):
            last = xp.full_like(indices, chunk_index - 1)
            totals = self._get_chunk_totals()
            state = self._prepend_range(totals, last, middle_count, state, origins)

        for head_chunk in xp.unique_values(head_chunks[head_chunks < chunk_index]):
            head_stop = (int(head_chunk) + 1) * length
            head_count = (head_stop - starts) * xp.astype(head_chunks == head_chunk, starts.dtype)
            max_count = int(xp.max(head_count))
            head_items = self._create_row_items(head_stop - max_count, head_stop)
            last = xp.full_like(indices, max_count - 1)
            state = self._prepend_range(head_items, last, head_count, state, origins)

        return self._finalize_state(state, rows)

    def compute_single_chunk(self, max_length: int) -> list[Array]:
        """Return the results for all rows, whose ranges have at most `max_length` rows."""
        rows, indices = self._read_rows(0, self.row_count), self._create_indices(0, self.row_count)
        items, count = self._create_row_items(0, self.row_count), indices + 1 - self.starts
        state = self.accumulator.create_state(self.xp, rows)
        state = self._prepend_range(items, indices, count, state, self.times, max_length)
        return self._finalize_state(state, rows)

    def _finalize_state(self, state: ArrayState, rows: list[Array]) -> list[Array]:
        window = Window(rows, 0, 1, 1, self.job.min_periods, self.job.min_r2, self.job.ridge)
        return self.accumulator.finalize_state(self.xp, state, window)


def run_range_job(
    job: RangeJob, inputs: Sequence[Array], times: Array, starts: Array, out: Array
) -> None:
    """Fill `out`; see `RangeRunner`."""
    y, xp = inputs[0], array_namespace(inputs[0])
    series_count, row_count = y.shape
    temporary_size = MAX_NUMPY_TEMPORARY_SIZE if is_numpy_array(y) else MAX_TEMPORARY_SIZE
    chunk_size = max(2, temporary_size // (STATE_COPY_COUNT * job.accumulator.state_size))
    chunk_length = 1 << (chunk_size.bit_length() - 1)  # Totals are merged in pairs.
    group_size = max(1, chunk_size // row_count)
    for first in range(0, series_count, group_size):
        group = slice(first, min(first + group_size, series_count))
        *arrays, group_times, group_starts = (
            array[group, :] if array.shape[0] > 1 else array for array in (*inputs, times, starts)
        )
        evaluator = RangeEvaluator(job, arrays, group_times, group_starts, chunk_length)
        for start in range(0, row_count, chunk_length):
            stop = min(start + chunk_length, row_count)
            with np.errstate(all="ignore"):
                for index, result in enumerate(evaluator.compute_results(start, stop)):
                    out[index, group, start:stop] = xp.astype(result, out.dtype, copy=False)
