"""The types that every timed implementation provides."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from benchmarks.problem import Problem
from gpureg._lib.typing import Array

# One (series, time) array with the last window last, or one for each of `Problem.outputs`.
type OutputRows = Array | Iterable[Array]


class Variant(NamedTuple):
    """One way in which an implementation solves a problem.

    Attributes
    ----------
    run
        The timed call.
    to_rows
        Converts the result of `run` for the comparison with the reference. None if there is
        nothing to compare, as for a copy.
    work_ratio
        The work of `run` divided by the work that is reported: the fraction of the series that
        it processes, or its number of stream updates. The measured time is divided by it.
    checked_problem
        The problem that `run` solves, if that is not the given problem on its first series.
    min_repeat_count
        The minimum number of calls after a round's first call, unless that one takes seconds.
    """

    run: Callable[[], Any]
    to_rows: Callable[[Any], OutputRows] | None
    work_ratio: float = 1.0
    checked_problem: Problem | None = None
    min_repeat_count: int = 2


@dataclass(frozen=True)
class Implementation:
    """A library or an engine. Its time is that of its fastest variant with a correct result.

    If `is_on_device`, its inputs are already on the GPU, and CUDA events time it.
    """

    name: str
    make_variants: Callable[[Problem], list[Variant]]
    is_gpureg: bool = False
    is_on_device: bool = False
