"""A public function's computation on plain arrays, and what adapters must know about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpureg._execution.timeline import Timeline, create_empty_timeline
from gpureg._lib import allocation
from gpureg._lib.typing import Array
from gpureg._types import x_structure
from gpureg._types.decay import Decay
from gpureg._types.time_window import is_time_window, parse_time_window
from gpureg._types.windows import Expanding, Weights


@dataclass(frozen=True, eq=False)
class TimedRun:
    """An `Operation.run` with its times bound. An adapter that splits y splits them too."""

    run: Callable[..., Array]
    timeline: Timeline

    def __call__(self, y: Array, x: object, axis: int, pad: bool) -> Array:
        return self.run(y, x, axis, pad, self.timeline)


class Operation(NamedTuple):
    """A moving computation whose options are bound.

    Attributes
    ----------
    run
        `run(y, x, axis, pad)` returns the outputs, stacked along a new first axis. With an
        unbounded window it may get a fifth positional argument, `time_index`: the position in time
        of each value of series that are stored without their gaps. With a window in time, that
        argument is the `Timeline`.
    win, min_periods
        The caller's arguments. `run` validates them.
    stacked_axis_name
        If not empty, the outputs form one result, along a last axis of this name.
    parts
        The same computation as several operations, whose outputs follow one another. A lazy
        adapter runs only the part that a result needs.
    is_pairwise
        Whether `run` takes one regressor at a time.
    """

    run: Callable[..., Array]
    win: Any
    min_periods: Any = None
    stacked_axis_name: str = ""
    parts: tuple["Operation", ...] = ()
    is_pairwise: bool = False

    @property
    def is_timed(self) -> bool:
        """Whether the window is measured in time."""
        return is_time_window(self.win)

    def bind_timeline(self, timeline: Timeline) -> "Operation":
        """Return this operation with `timeline` as the fifth argument of `run`."""
        return self._replace(run=TimedRun(self.run, timeline))

    @property
    def window_length(self) -> int | None:
        """The number of positions in a window, or None if it is unbounded. `win` must be valid."""
        if isinstance(self.win, Expanding) or self.is_timed:
            return None
        if isinstance(self.win, Decay):
            return self.win.win and int(self.win.win)
        return len(self.win) if isinstance(self.win, Weights) else int(self.win)

    def count_outputs(self, x: object) -> int:
        """Validate the options and return the number of outputs, by a run on empty arrays.

        Only the structure of `x` is used.
        """
        empty = np.empty(0)
        empty_xs = self.split_regressors(x_structure.map_regressors(lambda *_: empty, x))
        times = [create_empty_timeline(parse_time_window(self.win))] if self.is_timed else []
        return len(empty_xs) * len(self.run(empty, empty_xs[0], 0, True, *times))

    def split_regressors(self, x: object) -> list[object]:
        """Return the `x` of each call of `run`. The outputs of those calls follow one another."""
        return x_structure.split_regressors(x) if self.is_pairwise else [x]

    def split_outputs(self, stacked_outputs: Array) -> list[Array]:
        """Return the caller's results, given what `run` returned."""
        if self.stacked_axis_name:
            return [allocation.move_output_axis_last(stacked_outputs)]
        return [stacked_outputs[index, ...] for index in range(stacked_outputs.shape[0])]
