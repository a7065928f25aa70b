"""Ring buffers that grow and shrink, for the rows in the windows of a stream in time."""

from collections.abc import Callable

import numpy as np

from gpureg._lib.array_info import ArrayInfo
from gpureg._lib.devices import from_host
from gpureg._lib.typing import Array, DType

MIN_SPARE_SLOTS = 4  # In each ring.
MAX_SLOTS_PER_ROW = 8  # A pool with more is compacted.


def expand_ranges(starts: Array, counts: Array) -> Array:
    """Return the concatenation of `arange(start, start + count)` for each of those pairs."""
    offsets: Array = (starts + counts - counts.cumsum()).repeat(counts)
    return offsets + np.arange(len(offsets))


class RowBuffers:
    """One ring for each timeline, all in one pool of slots.

    A timeline's rows are numbered consecutively, and its ring holds those from `firsts` up to
    `stops`. A slot has a row's time in `ticks`, on the host, and its values and suffix states in
    `values` and `suffix_states`. Those two have the axes (fields, slots, the timeline's series),
    and are on the device of `like`.
    """

    def __init__(
        self,
        timeline_count: int,
        tick_dtype: DType,
        info: ArrayInfo,
        like: Array,
        shapes: list[tuple[int, int]],
    ) -> None:
        """`shapes` holds the field count and the series count of the two device arrays."""
        self._info, self.ticks = info, np.empty(0, tick_dtype)
        self.values, self.suffix_states = (
            info.xp.empty((field_count, 0, width), dtype=np.float64, device=like.device)
            for field_count, width in shapes
        )
        self.firsts, self.stops, self._offsets = np.zeros((3, timeline_count), np.int64)
        self._capacities, self._used_count = np.ones(timeline_count, np.int64), 0
        self._compact_pool(np.zeros(timeline_count, np.int64))

    def locate_slots(self, timelines: Array, numbers: Array) -> Array:
        """Return the slot of the row `numbers` of each of `timelines`."""
        slots: Array = self._offsets[timelines] + numbers % self._capacities[timelines]
        return slots

    def locate_ranges(self, timelines: Array, starts: Array, counts: Array) -> Array:
        """Return the slots of `counts` rows of each of `timelines`, from the rows `starts` on."""
        return self.locate_slots(timelines.repeat(counts), expand_ranges(starts, counts))

    def get_ticks(self, timelines: Array, numbers: Array) -> Array:
        """Return the time of the row `numbers` of each of `timelines`."""
        return self.ticks[self.locate_slots(timelines, numbers)]

    def locate_slot(self, number: int) -> int:
        """Return the slot of the row `number`, if there is only one timeline."""
        return number % len(self.ticks)

    def get_tick(self, number: int) -> float:
        """Return the time of the row `number`, if there is only one timeline."""
        tick: float = self.ticks.item(self.locate_slot(number))
        return tick

    def search_rows(self, timelines: Array, starts: Array, stops: Array, earliest: Array) -> Array:
        """Return each timeline's first row from `starts` on whose time is at least `earliest`.

        The row before `stops` must be one. The search gallops, so a short distance is cheap.
        """
        lasts, step = stops - 1, 1

        def is_earlier(step: int) -> Array:
            return self.get_ticks(timelines, np.minimum(starts + (step - 1), lasts)) < earliest

        while (is_skipped := is_earlier(step)).any():
            starts, step = starts + step * is_skipped, 2 * step
        while step := step // 2:
            starts = starts + step * is_earlier(step)
        return starts

    def is_sparse(self, row_count: int) -> bool:
        """Return whether the pool is too large for `row_count` rows."""
        return len(self.ticks) > MAX_SLOTS_PER_ROW * (row_count + MIN_SPARE_SLOTS * len(self.stops))

    def reserve_slots(self, timelines: Array, counts: Array) -> None:
        """Make room for `counts` more rows in each of `timelines`. Stored rows may change slots."""
        sizes = self.stops[timelines] - self.firsts[timelines] + counts
        is_full, slot_count = sizes > self._capacities[timelines], len(self.ticks)
        is_sparse = self.is_sparse((self.stops - self.firsts).sum() + counts.sum())
        if not is_sparse and not is_full.any():
            return
        capacities = _choose_capacities(sizes[is_full])
        if is_sparse or self._used_count + capacities.sum() > slot_count:
            self._compact_pool(np.bincount(timelines, counts, len(self.stops)).astype(np.int64))
        else:
            self._move_rings(timelines[is_full], capacities, lambda array: array)

    def _compact_pool(self, extra_counts: Array) -> None:
        """Move all rings to a new pool, with room for `extra_counts` more rows in each."""
        capacities = _choose_capacities(self.stops - self.firsts + extra_counts)
        # The rest of the pool takes the rings that outgrow their slots. A single ring needs none.
        slot_count = int(capacities.sum()) * (3 if len(capacities) > 1 else 2) // 2

        def allocate_array(array: Array) -> Array:
            shape = (len(array), slot_count, array.shape[2]) if array.ndim > 1 else (slot_count,)
            return np.empty_like(array, order="C", shape=shape)

        self._used_count = 0
        self._move_rings(np.arange(len(capacities)), capacities, allocate_array)

    def _move_rings(
        self, timelines: Array, capacities: Array, get_target: Callable[[Array], Array]
    ) -> None:
        """Move the rings of `timelines` to the first unused slots of `get_target(array)`."""
        firsts = self.firsts[timelines]
        counts = self.stops[timelines] - firsts
        sources = self.locate_ranges(timelines, firsts, counts)
        self._offsets[timelines] = self._used_count + capacities.cumsum() - capacities
        self._capacities[timelines] = capacities
        self._used_count += int(capacities.sum())
        targets, ticks = self.locate_ranges(timelines, firsts, counts), get_target(self.ticks)
        ticks[targets] = self.ticks[sources]
        sources, targets = (from_host(self._info, a, self.values) for a in (sources, targets))
        values, suffix_states = get_target(self.values), get_target(self.suffix_states)
        values[:, targets] = self.values.take(sources, 1)
        suffix_states[:, targets] = self.suffix_states.take(sources, 1)
        self.ticks, self.values, self.suffix_states = ticks, values, suffix_states


def _choose_capacities(row_counts: Array) -> Array:
    capacities: Array = row_counts + row_counts // 2 + MIN_SPARE_SLOTS
    return capacities
