"""The interface of the pass over each window's scores, which `_math/sandwich.py` describes."""

from collections.abc import Callable
from typing import NamedTuple

from gpureg._lib.typing import Array
from gpureg._math.model import Model


class ScoreJob(NamedTuple):
    """The scores of one coefficient. Arrays are float64, and end with the axes (series, time).

    Attributes
    ----------
    model
        The fit. Its statistics are not read.
    observations
        Each input, with `window_length - 1` more times than there are windows.
    residual_lines, influence_lines
        Each value of those lines, for each window.
    span
        The number of consecutive scores in a sum S, from 1 to `window_length`.
    is_selected
        For each window, whether its result is needed.
    """

    model: Model
    observations: Array
    residual_lines: Array
    influence_lines: Array
    span: int
    is_selected: Array

    @property
    def window_length(self) -> int:
        """The number of positions in a window."""
        return int(self.observations.shape[-1] - self.is_selected.shape[-1] + 1)


# It returns ΣS² for each selected window, and any value for the others. Each S is the difference
# of two partial sums of that window's scores, so no value outside the window affects it.
type ScoreRunner = Callable[[ScoreJob], Array]
