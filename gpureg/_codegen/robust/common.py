"""What all robust fits share: the scratch layout, and a window's input and output."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpureg._codegen.robust.worker import (
        nan,
        read_input,
        routine,
        store,
        to_float,
        to_int,
        write_result,
    )

X, Y, VALUES, WEIGHTS, COMMON_BLOCK_COUNT = 0, 1, 2, 3, 4  # The first blocks of `float_scratch`.
EPSILON, MAX_FINITE = 2.0**-52, 1.7e308


class Input:
    """The engine's handle to y or x, for `read_input`."""


class Output:
    """The engine's handle to the results, for `write_result`."""


class Scratch[T]:
    """The engine's handle to one worker's scratch array of `T`, for `load` and `store`."""


@routine
def gather_points(
    y: Input, x: Input, series: int, start: int, float_scratch: Scratch[float], win: int
) -> int:
    """Copy the observations of the window at `start` to `X` and `Y`, and return their count."""
    count = to_int(0)
    for time in range(start, start + win):
        store(float_scratch, X * win + count, read_input(x, series, time))
        store(float_scratch, Y * win + count, read_input(y, series, time))
        count += to_int(read_input(y, series, time) == read_input(y, series, time))
    return count


@routine
def write_window(
    out: Output, series: int, start: int, count: int, has_result: bool, slope: float,
    point_x: float, point_y: float,
) -> None:  # fmt: skip
    """Write the results of the window at `start`."""
    write_result(out, 0, series, start, to_float(count) if has_result else to_float(nan))
    write_result(out, 1, series, start, slope if has_result else to_float(nan))
    write_result(out, 2, series, start, point_x)
    write_result(out, 3, series, start, point_y)
