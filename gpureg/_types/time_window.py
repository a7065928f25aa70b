"""The one form of every window that is measured in time."""

from functools import lru_cache
from typing import NamedTuple

from gpureg._types.decay import Decay
from gpureg._types.duration import Duration, is_duration, parse_duration


class TimeWindow(NamedTuple):
    """The rows within `duration`, weighted by `halflife`. At least one of the two is set."""

    duration: Duration | None  # None if the window is unbounded.
    halflife: Duration | None  # None if the weights are equal.

    @property
    def is_numeric(self) -> bool:
        """Whether the window is for times that are numbers, and not dates or timedeltas."""
        return not any(length.unit for length in self if length)


def is_time_window(win: object) -> bool:
    """Return whether the argument `win` is measured in time. It may still be invalid."""
    return isinstance(win.halflife, Duration) if isinstance(win, Decay) else is_duration(win)


def parse_time_window(win: object) -> TimeWindow:
    """Validate a `win` for which `is_time_window` is true."""
    if isinstance(win, Decay):
        return TimeWindow(win.win, win.halflife)
    return _parse_text(win) if type(win) is str else TimeWindow(parse_duration("win", win), None)


@lru_cache(256)
def _parse_text(win: str) -> TimeWindow:
    return TimeWindow(parse_duration("win", win), None)


def make_missing_times_error(win: object, cause: str = "y has no times") -> ValueError:
    """Return the error for a valid `win` in time that has no times to apply to."""
    parse_time_window(win)
    return ValueError(
        f"win={win!r} is measured in time, but {cause}; pass each row's time in time=, or a "
        "number of positions as win"
    )
