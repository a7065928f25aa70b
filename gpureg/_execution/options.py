"""The options of a moving call, as one value."""

from typing import NamedTuple, SupportsIndex

from gpureg._engines.interface import MAX_CACHED_WEIGHT_BYTES
from gpureg._execution.request import StatisticsRequest
from gpureg._execution.robust_method import RobustMethod
from gpureg._types.arguments import Axis, Window
from gpureg._types.windows import Weights


class MovingOptions(NamedTuple):
    """Every argument of a moving call that is not data.

    The public function has validated `request` and `method`. The other fields are the caller's
    values, which `plan.get_plan` validates once for each distinct call.
    """

    request: StatisticsRequest
    win: Window
    axis: Axis = None
    min_periods: SupportsIndex | None = None
    pad: bool = False
    engine: str | None = None
    method: RobustMethod | None = None  # None is least squares.


def is_cacheable(win: object) -> bool:
    """Return whether `win` is small enough to be kept alive as part of a cache key."""
    return not isinstance(win, Weights) or win.values.nbytes <= MAX_CACHED_WEIGHT_BYTES
