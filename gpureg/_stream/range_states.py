"""States of ranges of rows, as arrays with the axes (fields, items, series)."""

from math import nan

import numpy as np

from gpureg._engines.range_stepper import RangeStepper, StepScalars
from gpureg._lib.array_info import ArrayInfo
from gpureg._lib.devices import from_host
from gpureg._lib.typing import Array
from gpureg._stream.row_buffers import expand_ranges

MAX_CHUNK_SIZE = 2**13  # The states that a scan merges at a time, so that they stay in the cache.


class StateOperations:
    """A `RangeStepper` for items whose series share their times, which are host vectors."""

    def __init__(self, stepper: RangeStepper, info: ArrayInfo, like: Array) -> None:
        self.stepper, self.info, self.job = stepper, info, stepper.job
        shape = (self.job.accumulator.model.input_count, 1, 1)
        self.missing_row: Array = info.xp.full(shape, nan, dtype=np.float64, device=like.device)
        self.empty_state = self.create_states(self.missing_row, np.zeros(1), np.zeros(1))

    def upload_array(self, host_array: Array) -> Array:
        """Return `host_array` on the device of the states."""
        return from_host(self.info, host_array, self.missing_row)

    def _broadcast_items(self, values: Array, like: Array) -> Array:
        """Return the host vector `values` as a matrix with a column for each state of `like`."""
        if len(values) == 1:  # This needs no transfer.
            shape = (1, like.shape[2])
            filled: Array = self.info.xp.full(shape, float(values[0]), device=like.device)
            return filled
        row = self.upload_array(values.astype(np.float64, copy=False)[None])
        return row if like.shape[2] == 1 else row.repeat(like.shape[2], 1)

    def create_states(self, rows: Array, times: Array, elapsed: Array) -> Array:
        """Return the state of each of `rows`, which is `elapsed` after the previous row."""
        decays = np.exp(elapsed * -self.job.decay_rate)
        vectors = self._broadcast_items(times, rows), self._broadcast_items(decays, rows)
        return self.stepper.create_states(_flatten_items(rows), *vectors).reshape(
            -1, *rows.shape[1:]
        )

    def merge_states(self, left: Array, right: Array, offsets: Array) -> Array:
        """Return the merges with the origins of `right`. Those of `left` are `offsets` later."""
        matrices = _flatten_items(left), _flatten_items(right), self._broadcast_items(offsets, left)
        return self.stepper.merge_states(*matrices).reshape(left.shape)

    def finalize_states(self, states: Array, rows: Array, times: Array) -> Array:
        """Return the outputs of windows that end with `rows`, which are at `times`."""
        matrices = _flatten_items(states), _flatten_items(rows), self._broadcast_items(times, rows)
        return self.stepper.finalize_states(*matrices).reshape(-1, *rows.shape[1:])

    def append_and_finalize(
        self, suffixes: Array, totals: Array, blocks: Array, rows: Array, scalars: StepScalars
    ) -> tuple[Array, Array]:
        """Return the matrices of `RangeStepper.append_and_finalize`, for one item."""
        suffixes, totals, blocks, rows = map(_flatten_items, (suffixes, totals, blocks, rows))
        return self.stepper.append_and_finalize(suffixes, totals, blocks, rows, scalars)

    def scan_suffixes(self, states: Array, counts: Array) -> None:
        """Merge each of `states`, in place, with all later ones in its segment.

        The segments have `counts` items, which share an origin. It is the Brent-Kung scan, so the
        work is linear and the rounding errors are logarithmic. The merges are aligned with the end
        of a segment, so no result depends on the number of earlier items.
        """
        stops, spans = (
            counts.cumsum(),
            [1 << bit for bit in range(int(counts.max()).bit_length() - 1)],
        )
        for span in spans:
            self._merge_spans(states, stops - 2 * span, counts // (2 * span), span)
        for span in reversed(spans):
            self._merge_spans(states, stops - 3 * span, (counts - span).clip(0) // (2 * span), span)

    def _merge_spans(self, states: Array, lasts: Array, counts: Array, span: int) -> None:
        """Merge `counts` items up to each of `lasts`, `2 × span` apart, with those `span` later."""
        items = lasts.repeat(counts) - 2 * span * expand_ranges(np.zeros_like(counts), counts)
        step = len(items) if self.info.library != "numpy" else MAX_CHUNK_SIZE // states.shape[2]
        for start in range(0, len(items), max(step, 1)):
            chunk = self.upload_array(items[start : start + max(step, 1)])
            left, right = states.take(chunk, 1), states.take(chunk + span, 1)
            states[:, chunk] = self.merge_states(left, right, np.zeros(len(chunk)))


def _flatten_items(array: Array) -> Array:
    """Return `array` as a contiguous matrix with a row for each field."""
    return (array if array.flags.c_contiguous else array.copy()).reshape(len(array), -1)
