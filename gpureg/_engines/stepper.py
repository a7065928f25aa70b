"""The interface between a stream and the engines."""

from abc import ABC, abstractmethod

from gpureg._engines.interface import Job
from gpureg._lib.typing import Array


class Stepper(ABC):
    """The operations of `job.accumulator`, applied to all series of a stream at once.

    Every array is float64 and contiguous, and its last axis has `padded_series_count` series, which
    is at least `series_count`. A state has the shape (fields, series), and a row, which is one
    observation of each series, has the shape (inputs, series). `like` is an array of the library
    and device to use.
    """

    def __init__(self, job: Job, series_count: int, like: Array) -> None:
        self.job, self.padded_series_count = job, series_count

    @abstractmethod
    def create_state(self, row: Array, out: Array) -> None:
        """Write to `out` an empty state whose reference values come from `row`."""

    @abstractmethod
    def append_rows(self, state: Array, rows: Array, time: int) -> None:
        """Add `rows` to `state` in place. The first row is at `time`."""

    @abstractmethod
    def compute_suffix_states(
        self, state: Array, rows: Array, start: int, time: int, suffix_states: Array
    ) -> None:
        """Prepend `len(suffix_states)` rows to a copy of `state`, and store each partial state.

        `rows` is a ring buffer. The oldest row to prepend is at index `start` and at `time`. Only
        `append_and_finalize` can read `suffix_states`, since their constant fields may be unset.
        """

    @abstractmethod
    def merge_shifted(
        self, left: Array, right: Array, offset: int, center: float, length: int, out: Array
    ) -> None:
        """Write the merge of the states `left` and `right` to `out`, which may be either of them.

        The origin of `right` is `offset` later, and it covers `length` times around `center`.
        """

    @abstractmethod
    def append_and_finalize(
        self,
        suffix_state: Array,
        prefix_state: Array,
        row: Array,
        time: int,
        center: float,
        position_count: int,
    ) -> Array:
        """Add `row`, at `time`, to `prefix_state` in place, and return the window's results.

        The window is the merge of the two states, and its middle is at time `center`.
        `position_count` is the number of positions of the series so far.
        """
