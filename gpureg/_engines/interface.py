"""The interface between the public functions and the engines."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from gpureg._lib.typing import Array
from gpureg._math.accumulators.base import Accumulator
from gpureg._math.model import Model

type Algorithm = Literal["prefix_suffix", "direct", "scan"]

# The size of a straight-line kernel grows with the cube of the regressor count.
MAX_STRAIGHT_LINE_REGRESSOR_COUNT = 8
# The number of observations that are accumulated in sequence before a merge. With missing values,
# the rounding error of a block grows with the square of its length.
BLOCK_LENGTH = 32
# float32 cannot represent the half-integer times of a longer window.
MAX_FLOAT32_WINDOW_LENGTH = 2**22
# A job with larger weights bypasses the plan caches, which would keep the weights in memory.
MAX_CACHED_WEIGHT_BYTES = 2**14


def needs_bytecode(model: Model) -> bool:
    """Return whether `model` has too many regressors for a straight-line kernel."""
    return len(model.x_columns) > MAX_STRAIGHT_LINE_REGRESSOR_COUNT


class Job(NamedTuple):
    """A validated request for the statistics of every window along one axis. It is hashable.

    Attributes
    ----------
    accumulator
        The formulas of the statistics.
    axis
        The time axis, which is not negative.
    window_length
        The number of positions in a window. It is 1 for unbounded windows, where each position
        has a result.
    min_periods
        The minimum number of observations for a result other than NaN.
    left_padding
        The number of virtual missing values before each series.
    weights
        The window's float64 weights, oldest first, or empty if there are none.
    min_r2
        The R² below which a masked slope is NaN.
    decay
        The weight argument of each observation in the prefix-suffix and scan algorithms.
    ridge
        The penalty on Σ slope², if the model has one. It is in the unit of `weights`.
    """

    accumulator: Accumulator
    axis: int
    window_length: int
    min_periods: int
    left_padding: int = 0
    weights: bytes = b""
    min_r2: float = 0
    decay: float = 1
    ridge: float = 0

    @property
    def algorithm(self) -> Algorithm:
        """How a window's state is computed.

        "prefix_suffix" merges partial states that neighbouring windows share, "direct" accumulates
        each window separately, and "scan" extends the state of the previous window.
        """
        if self.accumulator.model.window == "expanding":
            return "scan"
        return "direct" if self.weights or not self.accumulator.is_mergeable else "prefix_suffix"

    @property
    def is_interpreted(self) -> bool:
        """Whether a fused engine runs the formulas as bytecode, and not as straight-line code."""
        return needs_bytecode(self.accumulator.model)

    def count_windows(self, series_length: int) -> int:
        """Return the number of windows in a series of `series_length` positions."""
        return self.left_padding + series_length - self.window_length + 1

    def compute_taps(self) -> tuple[Array, Array]:
        """Return a window's indices and their weights, in the direct algorithm's order.

        The first observation becomes the reference value, so the order is by descending weight,
        and then by distance from the window's centre.
        """
        length = self.window_length
        weights = np.frombuffer(self.weights) if self.weights else np.ones(length)
        indices = np.lexsort((abs(np.arange(length) - (length - 1) / 2), -weights))
        return indices, weights[indices]


# `run_job(job, inputs, out)` fills `out`, whose axes are the outputs and then those of y, the first
# input. The other inputs have y's length along time, and its length or 1 along each other axis.
# All arrays are non-empty and have one native float dtype. `out` does not overlap an input.
type JobRunner = Callable[[Job, Sequence[Array], Array], None]
