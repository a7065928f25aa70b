"""The interface between the engines and the windows that are measured in time.

Such a window is a range of rows, from `starts[i]` to row `i`. The engines know nothing of
durations, calendars or groups: all of those are expressed in `starts`. An unbounded window starts
at its series' first row, and the series of a long table follow each other in one row of the arrays.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpureg._lib.typing import Array
from gpureg._math.accumulators.base import Accumulator


class RangeJob(NamedTuple):
    """A validated request for the statistics of each row's range. It is hashable.

    Attributes
    ----------
    accumulator
        The formulas. It is mergeable, and its model has a `timestamp_dtype`. The time of a row
        is its timestamp less that of an origin, which must be a row of the window.
    min_periods, min_r2, ridge
        As in `Job`.
    decay_rate
        If the model has a decay, row `i` is appended with the weight argument
        `exp(-decay_rate × max(0, times[i] - times[i - 1]))`.
    """

    accumulator: Accumulator
    min_periods: int
    min_r2: float = 0
    decay_rate: float = 0
    ridge: float = 0


# `run_range_job(job, inputs, times, starts, out)` fills `out`, whose axes are (outputs, series,
# rows). The other arrays have the axes (series, rows), and all but y, the first input, may have one
# series for all. They are non-empty, have any strides, and do not overlap `out`.
# - `inputs` and `out` have one native float dtype. States are float64.
# - `times` has the model's `timestamp_dtype`, and does not decrease within a range.
# - `starts` is int32 or int64, with 0 <= starts[i] <= i. It rarely decreases: a calendar month
#   before 31 March at 01:00 is earlier than one before 30 March at 23:00.
type RangeRunner = Callable[[RangeJob, Sequence[Array], Array, Array, Array], None]
