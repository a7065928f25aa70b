"""The interface between the robust fits and the fused engines."""

from collections.abc import Callable
from typing import NamedTuple

from gpureg._lib.typing import Array

ROBUST_METHODS = ("lad", "lts", "theil-sen")
# The kernels pack the two indices of a pair of points into one int32, which allows no more.
MAX_ROBUST_WINDOW_LENGTH = 1024


class RobustJob(NamedTuple):
    """A validated request for a robust line fit in every window.

    Attributes
    ----------
    method
        One of `ROBUST_METHODS`.
    window_length, min_periods
        As in `Job`.
    keep
        The fraction of the points that least trimmed squares fits.
    needs_point
        Whether the point on each line is needed. If not, only the count and the slope are valid.
    """

    method: str
    window_length: int
    min_periods: int
    keep: float
    needs_point: bool

    @property
    def scratch_lengths(self) -> tuple[int, int]:
        """The lengths of one thread's float64 and int32 scratch arrays."""
        length = self.window_length
        pair_count = length * (length - 1) // 2
        if self.method == "lts":
            return 16 * length + 2 * pair_count + 4, 5 * length + 2 * pair_count + 4
        return 4 * length + pair_count * (self.method == "theil-sen"), length

    @property
    def nanoseconds_per_window(self) -> int:
        """The approximate time that one CPU core takes to fit one window."""
        if self.method == "lad":
            return 30 * self.window_length
        return 100 + self.window_length**2 * (12 if self.method == "lts" else 1)


# `run_robust_job(job, y, x)` takes contiguous float64 arrays of shape (series, time). Its result
# has a new first axis: each window's observation count, its slope, and a point (x, y) on its line.
type RobustRunner = Callable[[RobustJob, Array, Array], Array]
