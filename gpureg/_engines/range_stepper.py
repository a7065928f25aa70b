"""The interface between the engines and a stream whose window is measured in time."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from array_api_compat import array_namespace

from gpureg._engines.range_interface import RangeJob
from gpureg._lib.typing import Array


class StepScalars(NamedTuple):
    """The arguments of `RangeStepper.append_and_finalize` that all series share."""

    suffix_column: int  # The first series' column in `suffixes`, or -1 if there is no suffix.
    time: float  # Of the row.
    decay: float  # Since the previous row.
    block_offset: float  # The old origin of the block, relative to the new one.
    total_offset: float  # The same for the total and the suffix.


class RangeStepper(ABC):
    """The operations of `job.accumulator`, applied elementwise. Each returns a new array.

    Every array is a contiguous float64 matrix with the same number of columns, which is not 0.
    States have a row for each field, `rows` has one for each input, and the other arguments have
    one row.
    """

    def __init__(self, job: RangeJob) -> None:
        self.job = job

    @abstractmethod
    def create_states(self, rows: Array, times: Array, decays: Array) -> Array:
        """Return the state of each single observation, which is at `times` after its origin.

        `decays` holds the decay since the previous observation.
        """

    @abstractmethod
    def merge_states(self, left: Array, right: Array, offsets: Array) -> Array:
        """Return the merges with the origins of `right`. Those of `left` are `offsets` later."""

    @abstractmethod
    def finalize_states(self, states: Array, rows: Array, times: Array) -> Array:
        """Return the stacked outputs of windows that end with `rows`, which are at `times`."""

    def append_and_finalize(
        self, suffixes: Array, totals: Array, blocks: Array, rows: Array, scalars: StepScalars
    ) -> tuple[Array, Array]:
        """Return `blocks` with `rows` appended, and the outputs of the three states' merge.

        `suffixes` may have more columns. An engine can override this with one kernel.
        """
        xp, column_count = array_namespace(rows), rows.shape[1]
        times, decays, block_offsets, total_offsets = (
            xp.full((1, column_count), value, dtype=rows.dtype, device=rows.device)
            for value in scalars[1:]
        )
        blocks = self.merge_states(blocks, self.create_states(rows, times, decays), block_offsets)
        states = self.merge_states(totals, blocks, total_offsets)
        if (start := scalars.suffix_column) >= 0:
            suffixes = suffixes[:, start : start + column_count].copy()
            states = self.merge_states(suffixes, states, total_offsets)
        return blocks, self.finalize_states(states, rows, times)
