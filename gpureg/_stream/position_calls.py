"""Pass the time steps of one call to an `Aggregator`, in chunks of bounded size."""

import numpy as np

from gpureg._lib.typing import Array
from gpureg._stream.aggregators import Aggregator
from gpureg._stream.layout import RowReader


class PositionCall:
    """The positions of `reader`. Creating it validates them, and changes no state.

    Attributes
    ----------
    aggregator
        The given one, or a copy for the series `series_indices` if those are given.
    """

    def __init__(
        self, aggregator: Aggregator, reader: RowReader, series_indices: Array | None
    ) -> None:
        if series_indices is not None:
            aggregator = aggregator.select_series(series_indices)
        self.aggregator, self._reader = aggregator, reader
        self._start = aggregator.count_skippable(reader.position_count)
        if not reader.has_layout_dtypes:  # Raise before the state changes.
            for start in range(self._start, reader.position_count, reader.chunk_length):
                reader.read_inputs(start, start + reader.chunk_length)

    def append_rows(self, commit: bool) -> Array:
        """Return the stacked outputs at the last position. Without `commit`, nothing is kept."""
        aggregator, reader = self.aggregator, self._reader
        last, input_count = reader.position_count - 1, aggregator.job.accumulator.model.input_count
        if last and not commit:  # The skipped dates are appended to a copy.
            aggregator = aggregator.select_series(np.arange(reader.layout.series_count))
        aggregator.position_count += self._start
        for start in range(self._start, last, reader.chunk_length):
            rows = aggregator.allocate_nan(min(reader.chunk_length, last - start), input_count)
            reader.copy_rows(start, rows)
            aggregator.append_rows(rows)
        row = aggregator.get_next_row() if commit else aggregator.scratch_row
        reader.copy_rows(last, row[None, ...])
        return aggregator.commit_row() if commit else aggregator.preview_row()
