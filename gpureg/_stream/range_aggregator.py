"""Two-stack aggregation of windows in time, for all series of a stream at once.

A timeline is a sequence of rows with their times. Either one timeline is shared by all series, or
each series has its own. Device arrays therefore have the axes (fields, timelines or rows, series of
one timeline). A timeline's window is split at a pivot:

    | expired | suffix: one state for each row | pivot | total: complete blocks | current block |

New rows are merged into the block. Once the window starts after the pivot, the pivot moves to the
newest row, and one scan computes the suffix states. A row takes part in one such scan.

In a bounded window all states have the pivot's time as their origin, so equal times stay equal. An
unbounded window has no suffix, and the origin of its block is the newest row.
"""

from collections.abc import Callable
from math import exp
from typing import NamedTuple, Self

import numpy as np

from gpureg._engines.range_stepper import StepScalars
from gpureg._execution.timeline import MAX_TICK
from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import from_host, use_device_of
from gpureg._lib.typing import Array
from gpureg._stream.aggregators import UNBOUNDED_BLOCK_LENGTH
from gpureg._stream.range_states import StateOperations
from gpureg._stream.row_buffers import RowBuffers, expand_ranges
from gpureg._stream.timestamps import WindowBounds


class RowBatch(NamedTuple):
    """`counts` new rows, at least one, for each of the increasing `timelines`."""

    timelines: Array
    counts: Array
    ticks: Array
    values: Array


class RangeState(NamedTuple):
    """All that later results depend on. Only the last two arrays may be on a device."""

    is_shared: bool  # Whether there is one timeline for all series.
    counts: Array  # Rows of each timeline's stored rows, its suffix's rows, and its block's merges.
    origins: Array  # Rows of the origins of each timeline's total, and of its block.
    ticks: Array  # The stored rows' times, by timeline and then oldest first.
    values: Array  # Their inputs, with the axes (inputs, rows, series of one timeline).
    states: Array  # The totals and the blocks, with the axes (2, fields, series).

    def move_arrays(self, move: Callable[[Array], Array]) -> Self:
        """Return this state with `move` applied to the arrays that may be on a device."""
        return self._replace(values=move(self.values), states=move(self.states))

    def split_timeline(self) -> Self:
        """Return this state, which has one timeline, with a copy of that for each series."""
        input_count, _, series_count = self.values.shape
        return self._replace(
            is_shared=False,
            counts=self.counts.repeat(series_count, 1),
            origins=self.origins.repeat(series_count, 1),
            ticks=np.tile(self.ticks, series_count),
            values=self.values.swapaxes(1, 2).reshape(input_count, -1, 1),
        )

    def select_series(self, indices: Array, empty_state: Array | float = 0) -> Self:
        """Return the series at `indices`. At -1, a series has `empty_state` and no observation."""
        info, is_new = get_array_info(self.states), indices < 0
        sources, mask = (from_host(info, a, self.states) for a in (indices.clip(0), is_new))
        states = info.xp.where(mask, empty_state, self.states.take(sources, 2))
        if self.is_shared:
            values = info.xp.where(mask, np.nan, self.values.take(sources, 2))
            return self._replace(values=values, states=states)
        counts, row_counts = self.counts[:, indices] * ~is_new, self.counts[0]
        rows = expand_ranges((row_counts.cumsum() - row_counts)[indices], counts[0])
        values = self.values.take(from_host(info, rows, self.states), 1)
        return type(self)(False, counts, self.origins[:, indices], self.ticks[rows], values, states)


def create_empty_state(operations: StateOperations, series_count: int, ticks: Array) -> RangeState:
    """Return the state of `series_count` series that share a timeline for times like `ticks`."""
    return RangeState(
        is_shared=True,
        counts=np.zeros((3, 1), np.int64),
        origins=np.zeros((2, 1), ticks.dtype),
        ticks=np.empty(0, ticks.dtype),
        values=operations.missing_row.repeat(series_count, 2)[:, :0],
        states=operations.empty_state[None, :, 0].repeat(2, 0).repeat(series_count, 2),
    )


class _Prefixes(NamedTuple):
    """The part after the pivot, for some timelines. Each array has the timelines on its axis 1."""

    totals: Array
    blocks: Array
    origins: Array  # Rows for the totals and for the blocks.
    cursors: Array  # Rows for the number of the first row after the pivot, and the block's merges.


class RangeAggregator:
    """The newest window of each series, which continues from `state`."""

    def __init__(
        self,
        operations: StateOperations,
        bounds: WindowBounds,
        state: RangeState,
        position_count: int,
    ) -> None:
        self.operations, self.bounds, self.position_count = operations, bounds, position_count
        self.job, self.info = operations.job, operations.info
        self.device, self._is_bounded = operations.missing_row.device, bool(bounds.duration)
        row_counts, field_count, width = (
            state.counts[0],
            state.states.shape[1],
            state.values.shape[2],
        )
        self.timeline_count, timelines = len(row_counts), np.arange(len(row_counts))
        self.series_count, self.is_shared = self.timeline_count * width, state.is_shared

        shapes = [(len(state.values), width), (field_count * self._is_bounded, width)]
        self.buffers = buffers = RowBuffers(
            self.timeline_count, state.ticks.dtype, self.info, operations.missing_row, shapes
        )
        self._write_rows(RowBatch(timelines, row_counts, state.ticks, state.values))
        buffers.stops += row_counts
        totals, blocks = state.states.reshape(2, field_count, -1, width).copy()
        self._prefixes = _Prefixes(totals, blocks, state.origins.copy(), state.counts[1:].copy())

        shape = (self.job.accumulator.output_count, self.timeline_count, width)
        self._outputs: Array = self.info.xp.full(
            shape, np.nan, dtype=np.float64, device=self.device
        )
        if len(timelines := np.flatnonzero(row_counts)):
            self._restore_outputs(timelines)

    def _restore_outputs(self, timelines: Array) -> None:
        """Compute the suffix states and the outputs of `timelines`, which have rows."""
        buffers, prefixes = self.buffers, self._select_prefixes(timelines)
        firsts, stops, suffixes = buffers.firsts[timelines], buffers.stops[timelines], None
        if self._is_bounded:
            slots, states = self._scan_rows(
                timelines, firsts, prefixes.cursors[0], prefixes.origins[0]
            )
            buffers.suffix_states[:, slots] = states
            suffixes = self._take_rows(
                buffers.suffix_states, timelines, self._locate_window(timelines, stops)[1]
            )
        outputs = self._compute_outputs(timelines, stops, suffixes, prefixes)
        self._outputs[:, self.operations.upload_array(timelines)] = outputs

    def export_state(self) -> RangeState:
        """Return a copy of the state."""
        buffers, prefixes = self.buffers, self._prefixes
        row_counts = buffers.stops - buffers.firsts
        suffix_counts = (prefixes.cursors[0] - buffers.firsts) * self._is_bounded
        slots = buffers.locate_ranges(np.arange(self.timeline_count), buffers.firsts, row_counts)
        with use_device_of(self.info, buffers.values):
            return RangeState(
                self.is_shared,
                np.stack([row_counts, suffix_counts, prefixes.cursors[1]]),
                prefixes.origins.copy(),
                buffers.ticks[slots],
                buffers.values.take(self.operations.upload_array(slots), 1),
                self.info.xp.stack(prefixes[:2]).reshape(2, -1, self.series_count),
            )

    def replace_state(self, state: RangeState) -> Self:
        """Return a new aggregator that continues from `state`."""
        return type(self)(self.operations, self.bounds, state, self.position_count)

    def select_series(self, indices: Array) -> Self:
        """Return a new aggregator of the series at `indices`. At -1, a series has no history."""
        empty_state = self.operations.empty_state[:, 0]
        with use_device_of(self.info, empty_state):
            return self.replace_state(self.export_state().select_series(indices, empty_state))

    def get_earliest_origin(self) -> np.generic:
        """Return the earliest tick that a state's times are relative to."""
        origin: np.generic = self._prefixes.origins.min()
        return origin

    def get_outputs(self) -> Array:
        """Return a copy of the stacked outputs at each series' newest row."""
        return self._outputs.reshape(-1, self.series_count).copy()

    def append_rows(self, batch: RowBatch, commit: bool = True) -> Array:
        """Return the outputs after `batch`. Without `commit`, no later result changes."""
        is_step = self.is_shared and len(batch.ticks) == 1
        if is_step and (outputs := self._append_shared_row(batch, commit)) is not None:
            return outputs
        buffers, operations, timelines = self.buffers, self.operations, batch.timelines
        self._write_rows(batch)  # They are in unused slots until `stops` advances.
        old_stops, prefixes = buffers.stops[timelines], self._select_prefixes(timelines)
        stops, suffixes = old_stops + batch.counts, None
        if not self._is_bounded:
            firsts, origins = stops - 1, buffers.get_ticks(timelines, stops - 1)
            prefixes.origins[:, old_stops == 0] = origins[old_stops == 0]
            prefixes = self._extend_prefixes(prefixes, batch, old_stops, origins)
        else:
            firsts, starts = self._locate_window(timelines, stops)
            suffixes = self._take_rows(buffers.suffix_states, timelines, starts)
            if not (is_rescanned := starts >= prefixes.cursors[0]).all():
                prefixes = self._extend_prefixes(prefixes, batch, old_stops, prefixes.origins[1])
            if len(rescanned := np.flatnonzero(is_rescanned)):
                moved, moved_firsts, pivots = (
                    timelines[rescanned],
                    firsts[rescanned],
                    stops[rescanned],
                )
                origins = buffers.get_ticks(moved, pivots - 1)
                slots, states = self._scan_rows(moved, moved_firsts, pivots, origins)
                if commit:
                    buffers.suffix_states[:, slots] = states
                items = (pivots - moved_firsts).cumsum() - pivots + starts[rescanned]
                targets = operations.upload_array(rescanned)
                suffixes[:, targets] = states.take(operations.upload_array(items), 1)
                prefixes.totals[:, targets] = prefixes.blocks[:, targets] = operations.empty_state
                prefixes.origins[:, rescanned] = origins
                prefixes.cursors[0, rescanned], prefixes.cursors[1, rescanned] = pivots, 0

        outputs = self._outputs if commit else self._outputs.copy()
        host_index, index = self._index_timelines(timelines)
        outputs[:, index] = self._compute_outputs(timelines, stops, suffixes, prefixes)
        if not commit:
            return outputs.reshape(-1, self.series_count)
        buffers.firsts[host_index], buffers.stops[host_index] = firsts, stops
        for target, source, at in zip(
            self._prefixes, prefixes, (index, index, host_index, host_index), strict=True
        ):
            target[:, at] = source
        return self.get_outputs()

    def _append_shared_row(self, batch: RowBatch, commit: bool) -> Array | None:
        """Do what `append_rows` does for one row of a shared timeline, with scalar indices.

        Return None unless the row only extends the block, and neither completes it nor moves the
        pivot. That depends on the exported state alone, so a loaded stream rounds alike.
        """
        buffers, (totals, blocks, origins, cursors) = self.buffers, self._prefixes
        first, stop, tick = buffers.firsts.item(), buffers.stops.item(), batch.ticks.item()
        (pivot, merge_count), (total_origin, origin) = (
            cursors[:, 0].tolist(),
            origins[:, 0].tolist(),
        )
        if not stop or merge_count + 1 >= UNBOUNDED_BLOCK_LENGTH or self.bounds.has_months:
            return None
        if stop - first == len(buffers.ticks) or buffers.is_sparse(stop - first):
            buffers.reserve_slots(batch.timelines, batch.counts)
        if self._is_bounded:
            new_origin, earliest = origin, self.bounds.compute_bounds(batch.ticks)[1].item()
            if buffers.get_tick(pivot - 1) < earliest:
                return None
            while buffers.get_tick(first) < earliest:
                first += 1
        else:
            new_origin, first = tick, stop

        scalars = StepScalars(
            suffix_column=buffers.locate_slot(first) * self.series_count
            if self._is_bounded
            else -1,
            time=tick - new_origin,
            decay=exp((tick - buffers.get_tick(stop - 1)) * -self.job.decay_rate),
            block_offset=origin - new_origin,
            total_offset=total_origin - new_origin,
        )
        blocks, outputs = self.operations.append_and_finalize(
            buffers.suffix_states if self._is_bounded else totals,
            totals,
            blocks,
            batch.values,
            scalars,
        )
        if commit:
            slot = buffers.locate_slot(stop)
            buffers.ticks[slot], buffers.values[:, slot] = tick, batch.values[:, 0]
            buffers.firsts[0], buffers.stops[0] = first, stop + 1
            origins[1, 0], cursors[1, 0] = new_origin, merge_count + 1
            self._prefixes = _Prefixes(totals, blocks[:, None], origins, cursors)
            self._outputs[:, 0] = outputs
        return outputs

    def accepts_tick(self, tick: float) -> bool:
        """Return whether one row at `tick` can be appended to a shared timeline without checks."""
        buffers = self.buffers
        if not (stop := buffers.stops.item()) or isinstance(tick, float) != (
            buffers.ticks.dtype.kind == "f"
        ):
            return False
        latest = buffers.get_tick(stop - 1)
        return bool(latest <= tick < self._prefixes.origins.item(0) + MAX_TICK)

    def _index_timelines(self, timelines: Array) -> tuple[Array | slice, Array | slice]:
        """Return the index of the increasing `timelines` in host arrays, and in device arrays."""
        if len(timelines) == self.timeline_count:
            return slice(None), slice(None)
        return timelines, self.operations.upload_array(timelines)

    def _select_prefixes(self, timelines: Array) -> _Prefixes:
        """Return a copy of the prefixes of `timelines`."""
        totals, blocks, origins, cursors = self._prefixes
        if len(timelines) == self.timeline_count:
            return _Prefixes(totals.copy(), blocks.copy(), origins.copy(), cursors.copy())
        index = self.operations.upload_array(timelines)
        return _Prefixes(
            totals.take(index, 1),
            blocks.take(index, 1),
            origins.take(timelines, 1),
            cursors.take(timelines, 1),
        )

    def _write_rows(self, batch: RowBatch) -> None:
        """Store `batch` after the newest rows of its timelines."""
        buffers = self.buffers
        buffers.reserve_slots(batch.timelines, batch.counts)
        slots = buffers.locate_ranges(batch.timelines, buffers.stops[batch.timelines], batch.counts)
        buffers.ticks[slots] = batch.ticks
        buffers.values[:, self.operations.upload_array(slots)] = batch.values

    def _take_rows(self, pool: Array, timelines: Array, numbers: Array) -> Array:
        slots = self.buffers.locate_slots(timelines, numbers)
        return pool.take(self.operations.upload_array(slots), 1)

    def _locate_window(self, timelines: Array, stops: Array) -> tuple[Array, Array]:
        """Return the first row that any later window needs, and the newest window's first row."""
        buffers = self.buffers
        retained, earliest = self.bounds.compute_bounds(buffers.get_ticks(timelines, stops - 1))
        firsts = buffers.search_rows(timelines, buffers.firsts[timelines], stops, retained)
        if retained is earliest:
            return firsts, firsts
        return firsts, buffers.search_rows(timelines, firsts, stops, earliest)

    def _scan_rows(
        self, timelines: Array, starts: Array, stops: Array, origins: Array
    ) -> tuple[Array, Array]:
        """Return the slots of the rows `starts:stops` of `timelines`, and their suffix states."""
        buffers, operations, counts = self.buffers, self.operations, stops - starts
        if has_segments := counts.max() > 1:
            timelines, origins = timelines.repeat(counts), origins.repeat(counts)
            starts = expand_ranges(starts, counts)
        slots = buffers.locate_slots(timelines, starts)
        ticks, slots = buffers.ticks[slots], operations.upload_array(slots)
        previous_ticks = ticks
        if self.job.decay_rate:
            previous_ticks = buffers.get_ticks(
                timelines, np.maximum(starts - 1, buffers.firsts[timelines])
            )
        states = operations.create_states(
            buffers.values.take(slots, 1), ticks - origins, ticks - previous_ticks
        )
        if has_segments:
            operations.scan_suffixes(states, counts)
        return slots, states

    def _extend_prefixes(
        self, prefixes: _Prefixes, batch: RowBatch, old_stops: Array, origins: Array
    ) -> _Prefixes:
        """Return `prefixes`, which are modified, with `batch` in blocks that have `origins`."""
        operations, counts = self.operations, batch.counts
        _, states = self._scan_rows(batch.timelines, old_stops, old_stops + counts, origins)
        if states.shape[1] > len(counts):
            states = states.take(operations.upload_array(counts.cumsum() - counts), 1)
        blocks = operations.merge_states(prefixes.blocks, states, prefixes.origins[1] - origins)
        prefixes.origins[1] = origins
        prefixes.cursors[1] += 1
        if len(complete := np.flatnonzero(prefixes.cursors[1] >= UNBOUNDED_BLOCK_LENGTH)):
            index, offsets = operations.upload_array(complete), prefixes.origins[0] - origins
            prefixes.totals[:, index] = operations.merge_states(
                prefixes.totals.take(index, 1), blocks.take(index, 1), offsets[complete]
            )
            blocks[:, index] = operations.empty_state
            prefixes.origins[0, complete], prefixes.cursors[1, complete] = origins[complete], 0
        return prefixes._replace(blocks=blocks)

    def _compute_outputs(
        self, timelines: Array, stops: Array, suffixes: Array | None, prefixes: _Prefixes
    ) -> Array:
        """Return the outputs of the windows of `timelines` that end before the rows `stops`."""
        buffers, operations, (total_origins, origins) = (
            self.buffers,
            self.operations,
            prefixes.origins,
        )
        offsets = total_origins - origins
        states = operations.merge_states(prefixes.totals, prefixes.blocks, offsets)
        if suffixes is not None:
            states = operations.merge_states(suffixes, states, offsets)
        slots = buffers.locate_slots(timelines, stops - 1)
        rows = buffers.values.take(operations.upload_array(slots), 1)
        return operations.finalize_states(states, rows, buffers.ticks[slots] - origins)
