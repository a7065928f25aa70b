"""Incremental aggregation: what a stream stores about the past, and how one time step updates it.

Arrays follow the conventions of `Stepper`: a row is one observation of every series, a state holds
the accumulator's fields, and the last axis indexes the series.
"""

from abc import ABC, abstractmethod
from collections import deque
from math import nan
from typing import NamedTuple, Self

from gpureg._engines.interface import BLOCK_LENGTH
from gpureg._engines.stepper import Stepper
from gpureg._lib.array_info import ArrayInfo
from gpureg._lib.devices import from_host, use_device_of
from gpureg._lib.typing import Array
from gpureg._math.merge_schedule import build_merge_schedule, choose_block_length

# The sums of an unbounded window are centred, so its blocks can be longer than `BLOCK_LENGTH`.
# Saved streams depend on this value.
UNBOUNDED_BLOCK_LENGTH = 128


class Aggregator(ABC):
    """The newest window of each series, stored in the library and on the device of `like`."""

    def __init__(self, stepper: Stepper, info: ArrayInfo, like: Array) -> None:
        self.stepper, self.job = stepper, stepper.job
        self.info, self.xp, self.device = info, info.xp, like.device
        self.position_count = 0
        self.scratch_row = self.allocate_nan(self.job.accumulator.model.input_count)
        self._scratch_state = self.allocate_nan(self.job.accumulator.state_size)

    def allocate_nan(self, *shape: int) -> Array:
        """Return a new array of NaN with the axes `shape`, followed by the axis of the series."""
        full_shape = (*shape, self.stepper.padded_series_count)
        array: Array = self.xp.full(full_shape, nan, dtype=self.xp.float64, device=self.device)
        return array

    def select_series(self, indices: Array) -> Self:
        """Return a new aggregator of the series at `indices`. At -1, a series has no history."""
        with use_device_of(self.info, self.scratch_row):
            return self._copy_series(indices)

    def _copy_series(self, indices: Array) -> Self:
        xp, buffers, count = self.xp, self._list_buffers(), len(indices)
        selected = type(self)(
            type(self.stepper)(self.job, count, buffers[0]), self.info, buffers[0]
        )
        selected._resume_from(self)
        is_new, sources = (
            from_host(self.info, a, buffers[0]) for a in (indices < 0, indices.clip(0))
        )
        for source, target in zip(buffers, selected._list_buffers(), strict=True):
            taken = xp.take(source, sources, axis=source.ndim - 1)
            target[..., :count] = xp.where(is_new, target[..., :count], taken)
        return selected

    def _resume_from(self, other: Self) -> None:
        """Move this new aggregator to the position of `other`, as if all values were missing."""
        self.position_count = other.position_count

    @abstractmethod
    def _list_buffers(self) -> list[Array]:
        """Return all arrays that later results depend on."""

    @abstractmethod
    def count_skippable(self, step_count: int) -> int:
        """Return how many of `step_count` new time steps precede the last one's window."""

    @abstractmethod
    def get_next_row(self) -> Array:
        """Return the buffer in which the caller writes the row for `commit_row`."""

    @abstractmethod
    def commit_row(self) -> Array:
        """Append that row, and return the stacked outputs of the window that ends with it."""

    @abstractmethod
    def preview_row(self) -> Array:
        """Return what `commit_row` would for `scratch_row`, and change no later result."""

    @abstractmethod
    def append_rows(self, rows: Array) -> None:
        """Append `rows`, whose results are not needed."""

    @abstractmethod
    def export_state(self) -> Array:
        """Return the array that `restore_state` needs. It may be a view of this object's data."""

    @abstractmethod
    def restore_state(self, exported: Array, position_count: int) -> None:
        """Initialize a new aggregator from an array that was exported after `position_count`."""


class UnboundedAggregator(Aggregator):
    """An expanding or decaying window. It exports its two states.

    One state covers all complete blocks, and the other the current block.
    """

    def __init__(self, stepper: Stepper, info: ArrayInfo, like: Array) -> None:
        super().__init__(stepper, info, like)
        accumulator = self.job.accumulator
        self._row = self.scratch_row
        self._states = self.allocate_nan(2, accumulator.state_size)
        self._total_state, self._block_state = self._states[0, ...], self._states[1, ...]
        stepper.create_state(self._row, self._total_state)
        stepper.create_state(self._row, self._block_state)

    def _list_buffers(self) -> list[Array]:
        return [self._states]

    def count_skippable(self, step_count: int) -> int:
        return 0

    def get_next_row(self) -> Array:
        return self._row

    def commit_row(self) -> Array:
        self._prepare_block(self._total_state, self._block_state)
        time = self.position_count
        self.position_count += 1
        return self.stepper.append_and_finalize(
            self._total_state, self._block_state, self._row, time, time, self.position_count
        )

    def preview_row(self) -> Array:
        time, total_state = self.position_count, self._total_state
        block_state = self._scratch_state
        block_state[...] = self._block_state
        if not time % UNBOUNDED_BLOCK_LENGTH:
            total_state = self.xp.asarray(total_state, copy=True)
            self._prepare_block(total_state, block_state)
        return self.stepper.append_and_finalize(
            total_state, block_state, self._row, time, time, time + 1
        )

    def append_rows(self, rows: Array) -> None:
        start = 0
        while start < rows.shape[0]:
            free_count = self._prepare_block(self._total_state, self._block_state)
            stop = min(start + free_count, rows.shape[0])
            self.stepper.append_rows(self._block_state, rows[start:stop, ...], self.position_count)
            self.position_count += stop - start
            start = stop

    def export_state(self) -> Array:
        return self._states

    def restore_state(self, exported: Array, position_count: int) -> None:
        self._states[..., : exported.shape[-1]] = exported
        self.position_count = position_count

    def _prepare_block(self, total_state: Array, block_state: Array) -> int:
        """Start a new block if the current one is complete, and return its free positions."""
        offset = self.position_count % UNBOUNDED_BLOCK_LENGTH
        if not offset:
            self.stepper.merge_shifted(total_state, block_state, 0, 0, 0, total_state)
            self.stepper.create_state(self._row, block_state)
        return UNBOUNDED_BLOCK_LENGTH - offset


class _MergeStage(NamedTuple):
    """One merge of the schedule, which extends a range of `left_blocks` by `right_blocks`."""

    left_blocks: int
    right_blocks: int
    delayed_states: deque[Array]  # The left operand is the stage's input from `right_blocks` ago.


class BoundedAggregator(Aggregator):
    """The prefix-suffix algorithm, one position at a time. It exports the window's rows in order.

    The windows that end in one block share a pivot, which is the position before that block:

        | suffix: a block and the remainder | middle: complete blocks ... pivot | prefix: a block |

    At the start of a block, the middle state is merged, and a backward scan extends it to one
    suffix state for each of the block's windows. The prefix state grows with each new row. Times
    are relative to the pivot, and values before the start of a series are missing.
    """

    def __init__(self, stepper: Stepper, info: ArrayInfo, like: Array) -> None:
        super().__init__(stepper, info, like)
        accumulator, older_count = self.job.accumulator, self.job.window_length - 1
        self._block_length = choose_block_length(max(older_count, 1), BLOCK_LENGTH)
        self._middle_blocks = max(0, older_count // self._block_length - 1)
        suffix_length = older_count - self._middle_blocks * self._block_length

        self._ring_buffer = self.allocate_nan(self.job.window_length, accumulator.model.input_count)
        self._stacked_suffix_states = self.allocate_nan(suffix_length + 1, accumulator.state_size)
        self._suffix_states = self.xp.unstack(self._stacked_suffix_states)
        self._middle_state = self._stacked_suffix_states[-1, ...]  # It has an empty suffix.
        self._merge_buffer = self.allocate_nan(accumulator.state_size)
        self._prefix_state = self.allocate_nan(accumulator.state_size)
        self._block_start = -1  # The position at which the current block was started.

        # The blocks before the start of a series have the state of one missing value.
        stepper.create_state(self._ring_buffer[0, ...], self._prefix_state)
        stepper.append_rows(self._prefix_state, self._ring_buffer[:1, ...], 1)
        self._merge_stages = [
            _MergeStage(
                left_blocks,
                right_blocks,
                deque(self.xp.asarray(self._prefix_state, copy=True) for _ in range(right_blocks)),
            )
            for left_blocks, right_blocks in build_merge_schedule(self._middle_blocks)
        ]

    def _resume_from(self, other: Self) -> None:
        self._start_block()
        self.position_count, self._block_start = other.position_count, other._block_start

    def _list_buffers(self) -> list[Array]:
        delayed_states = (state for stage in self._merge_stages for state in stage.delayed_states)
        return [self._ring_buffer, self._stacked_suffix_states, self._prefix_state, *delayed_states]

    def count_skippable(self, step_count: int) -> int:
        return max(0, step_count - self.job.window_length)

    def get_next_row(self) -> Array:
        return self._ring_buffer[self.position_count % self.job.window_length, ...]

    def commit_row(self) -> Array:
        offset, window_length = self.position_count % self._block_length, self.job.window_length
        if not offset:
            self._start_block()
        row = self._ring_buffer[self.position_count % window_length, ...]
        self.position_count += 1
        time = offset + 1
        return self.stepper.append_and_finalize(
            self._suffix_states[offset],
            self._prefix_state,
            row,
            time,
            time - (window_length - 1) / 2,
            self.position_count,
        )

    def preview_row(self) -> Array:
        if not (offset := self.position_count % self._block_length):
            self._start_block()
        time, prefix_state = offset + 1, self._scratch_state
        prefix_state[...] = self._prefix_state
        return self.stepper.append_and_finalize(
            self._suffix_states[offset],
            prefix_state,
            self.scratch_row,
            time,
            time - (self.job.window_length - 1) / 2,
            self.position_count + 1,
        )

    def append_rows(self, rows: Array) -> None:
        for index in range(rows.shape[0]):
            self.get_next_row()[...] = rows[index, ...]
            self.commit_row()

    def export_state(self) -> Array:
        oldest_index = self.position_count % self.job.window_length
        rows: Array = self.xp.roll(self._ring_buffer, -oldest_index, axis=0)
        return rows

    def restore_state(self, exported: Array, position_count: int) -> None:
        window_length = self.job.window_length
        row_count = min(position_count, window_length)
        self.position_count = position_count - row_count
        for index in range(window_length - row_count, window_length):
            self.get_next_row()[:, : exported.shape[-1]] = exported[index, ...]
            self.commit_row()

    def _start_block(self) -> None:
        """Compute the new block's suffix states, unless a preview has. No new row is read."""
        if self._block_start == self.position_count:
            return
        self._block_start = self.position_count
        stepper, window_length = self.stepper, self.job.window_length
        pivot_row = self._ring_buffer[(self.position_count - 1) % window_length, ...]
        stepper.create_state(pivot_row, self._middle_state)
        if self._middle_blocks:
            self._merge_middle_blocks()
        if window_length > 1:
            stepper.compute_suffix_states(
                self._middle_state,
                self._ring_buffer,
                (self.position_count + 1) % window_length,
                2 - window_length,
                self._stacked_suffix_states[:-1, ...],
            )
        stepper.create_state(pivot_row, self._prefix_state)

    def _merge_middle_blocks(self) -> None:
        """Pass the block that just ended through the merge stages, into the middle state."""
        stepper, block_length = self.stepper, self._block_length
        self._merge_buffer[...] = self._prefix_state
        for left_blocks, right_blocks, delayed_states in self._merge_stages:
            left = delayed_states.popleft()
            right = self._prefix_state if right_blocks == 1 else self._merge_buffer
            length = right_blocks * block_length
            offset = left_blocks * block_length
            stepper.merge_shifted(left, right, offset, (length + 1) / 2, length, left)
            delayed_states.append(self._merge_buffer)
            self._merge_buffer = left
        length, middle_state = self._middle_blocks * block_length, self._middle_state
        stepper.merge_shifted(
            middle_state, self._merge_buffer, -length, (length + 1) / 2, length, middle_state
        )
