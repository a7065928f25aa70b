"""Pass the rows of one call to a `RangeAggregator`, in batches of bounded size."""

from collections.abc import Iterator

import numpy as np

from gpureg._execution.timeline import MAX_TICK
from gpureg._lib.exact_floats import exceeds_float64
from gpureg._lib.typing import Array
from gpureg._stream.layout import CHUNK_SIZE, RowReader
from gpureg._stream.range_aggregator import RangeAggregator, RowBatch
from gpureg._stream.timestamps import RowTimes


class TimedCall:
    """The rows of `reader` at `times`. Creating it validates them, and changes no state.

    Attributes
    ----------
    aggregator
        The given one, or a copy: for the series `series_indices` if those are given, with a
        timeline for each series, or with float ticks.
    """

    def __init__(
        self,
        aggregator: RangeAggregator,
        reader: RowReader,
        times: RowTimes,
        series_indices: Array | None,
    ) -> None:
        aggregator.bounds.time_format.check_compatible(times.time_format)
        self.aggregator = aggregator = _adapt_aggregator(aggregator, times, series_indices)
        self._reader, self._runs, ticks = reader, times.runs, times.ticks
        if ticks.dtype != aggregator.buffers.ticks.dtype:
            ticks = _convert_to_floats(ticks)
        if times.runs:
            self._timelines, self._counts, _ = times.runs
            stops = self._counts.cumsum()
            first_ticks, self._last_ticks = ticks[stops - self._counts], ticks[stops - 1]
        else:
            self._timelines, ticks = self._select_timelines(ticks)
            self._counts = np.array(ticks.shape[1:])
            first_ticks, self._last_ticks = ticks[:, 0], ticks[:, -1]
        self._ticks = ticks
        if len(self._timelines):
            self._check_order(first_ticks)
        if not reader.has_layout_dtypes:  # Raise before the state changes.
            for _ in self._iter_batches():
                pass

    def _select_timelines(self, ticks: Array) -> tuple[Array, Array]:
        """Return the timelines that have rows, and their `ticks` as a matrix."""
        reader, step_count = self._reader, ticks.shape[-1]
        if self.aggregator.is_shared:
            return np.zeros(1, np.intp), ticks.reshape(1, step_count)
        shape = (*reader.layout.series_shape, step_count)
        matrix = np.broadcast_to(np.ma.getdata(ticks), shape).reshape(-1, step_count)
        if not np.ma.is_masked(ticks):
            return np.arange(len(matrix)), matrix
        is_absent = np.broadcast_to(np.ma.getmaskarray(ticks), shape)[..., 0].ravel()
        absent = self.aggregator.operations.upload_array(np.flatnonzero(is_absent))
        if reader.info.xp.isfinite(self._read_steps(0, 1)[0, 0].take(absent)).any():
            raise ValueError("y has a value for a series that has no time; pass its time, or NaN")
        return np.flatnonzero(~is_absent), matrix[~is_absent]

    def _check_order(self, first_ticks: Array) -> None:
        """Raise if one of `first_ticks` is before its timeline's latest, or too long after it."""
        buffers, timelines = self.aggregator.buffers, self._timelines
        stops, format_tick = (
            buffers.stops[timelines],
            self.aggregator.bounds.time_format.format_tick,
        )
        latest = np.where(stops > 0, buffers.get_ticks(timelines, stops - 1), first_ticks)
        if (is_earlier := first_ticks < latest).any():
            index = is_earlier.argmax()
            owner = (
                "this stream"
                if self.aggregator.is_shared
                else f"the series at index {timelines[index]}"
            )
            raise ValueError(
                f"time has {format_tick(first_ticks[index])}, but the latest time of {owner} is "
                f"{format_tick(latest[index])}; pass only rows from that time on"
            )
        earliest = np.minimum(latest.min(), self.aggregator.get_earliest_origin())
        if latest.dtype.kind == "i" and int(self._last_ticks.max()) - int(earliest) > MAX_TICK:
            raise ValueError(
                f"time has {format_tick(self._last_ticks.max())}, which is over {MAX_TICK} ticks "
                f"after {format_tick(earliest)}; pass floats as time"
            )

    def append_rows(self, commit: bool) -> Array:
        """Return the stacked outputs after the rows. Only one time step can be left uncommitted."""
        aggregator, outputs = self.aggregator, None
        for batch in self._iter_batches():
            outputs = aggregator.append_rows(batch, commit)
        if commit:
            aggregator.position_count += int(self._counts.max())
        return aggregator.get_outputs() if outputs is None else outputs

    def _iter_batches(self) -> Iterator[RowBatch]:
        """Yield the rows, apart from leading ones that no window from the last one on has."""
        if not len(self._timelines):
            return iter(())
        bounds, retained = self.aggregator.bounds, None
        if bounds.duration and self._counts.max() > 1:
            retained, _ = bounds.compute_bounds(self._last_ticks)
        return self._iter_runs(retained) if self._runs else self._iter_steps(retained)

    def _iter_runs(self, retained: Array | None) -> Iterator[RowBatch]:
        assert self._runs
        ticks, rows, series = (
            self._ticks,
            self._runs.row_indices,
            self._timelines.repeat(self._counts),
        )
        if retained is not None:
            is_kept = ticks >= retained.repeat(self._counts)
            ticks, rows, series = ticks[is_kept], rows[is_kept], series[is_kept]
        for start in range(0, len(rows), CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            values = self._reader.info.xp.stack(self._reader.read_selection(rows[chunk]))
            timelines, counts = np.unique(series[chunk], return_counts=True)
            yield RowBatch(timelines, counts, ticks[chunk], values[:, :, None])

    def _iter_steps(self, retained: Array | None) -> Iterator[RowBatch]:
        ticks, timelines, aggregator = self._ticks, self._timelines, self.aggregator
        first = 0 if retained is None else int((ticks < retained[:, None]).sum(1).min())
        for start in range(first, ticks.shape[1], self._reader.chunk_length):
            chunk_ticks = ticks[:, start : start + self._reader.chunk_length]
            values = self._read_steps(start, chunk_ticks.shape[1]).swapaxes(0, 1)
            if not aggregator.is_shared:
                if len(timelines) < aggregator.series_count:
                    values = values.take(aggregator.operations.upload_array(timelines), 2)
                values = values.swapaxes(1, 2).reshape(len(values), -1, 1)
            counts = np.full(len(timelines), chunk_ticks.shape[1])
            yield RowBatch(timelines, counts, chunk_ticks.ravel(), values)

    def _read_steps(self, start: int, count: int) -> Array:
        """Return `count` time steps, with the axes (steps, inputs, series)."""
        aggregator = self.aggregator
        shape = (count, aggregator.job.accumulator.model.input_count, aggregator.series_count)
        rows: Array = aggregator.info.xp.empty(shape, dtype=np.float64, device=aggregator.device)
        self._reader.copy_rows(start, rows)
        return rows


def _adapt_aggregator(
    aggregator: RangeAggregator, times: RowTimes, series_indices: Array | None
) -> RangeAggregator:
    """Return `aggregator`, or a copy that has the series `series_indices` and accepts `times`."""
    ticks = times.ticks
    has_own_times = times.runs or ticks.size > ticks.shape[-1] or np.ma.is_masked(ticks)
    if has_own_times and aggregator.is_shared:
        aggregator = aggregator.replace_state(aggregator.export_state().split_timeline())
    if ticks.dtype.kind == "f" and aggregator.buffers.ticks.dtype.kind == "i":
        state = aggregator.export_state()
        ticks, origins = _convert_to_floats(state.ticks), _convert_to_floats(state.origins)
        aggregator = aggregator.replace_state(state._replace(ticks=ticks, origins=origins))
    return aggregator if series_indices is None else aggregator.select_series(series_indices)


def _convert_to_floats(ticks: Array) -> Array:
    if exceeds_float64(ticks):
        raise TypeError(
            "time has floats in one call and integers beyond 2**53 in another, which float64 would "
            "round; pass integers in every call"
        )
    return ticks.astype(np.float64)
