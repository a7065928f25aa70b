"""The Theil-Sen line: the median of the pairwise slopes, and then the median of the residuals.

A point's slot is its time modulo `win`. The slopes of all pairs of slots form a triangular matrix.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpureg._codegen.robust.common import (
        COMMON_BLOCK_COUNT,
        MAX_FINITE,
        VALUES,
        Input,
        Output,
        Scratch,
        X,
        Y,
        gather_points,
        write_window,
    )
    from gpureg._codegen.robust.median import select_median
    from gpureg._codegen.robust.worker import (
        inf,
        load,
        nan,
        read_input,
        routine,
        store,
        to_float,
        to_int,
    )

TRIANGLE = COMMON_BLOCK_COUNT  # The block of `float_scratch` at which that matrix starts.


@routine
def update_slopes(
    y: Input, x: Input, series: int, start: int, end: int, float_scratch: Scratch[float], win: int,
    new_slot: int,
) -> int:  # fmt: skip
    """Write the slopes from the point `end`, in `new_slot`, to the points from `start` on.

    A pair that has no slope gets +inf. Return the change in the number of pairs that have one.
    """
    change, slot = to_int(0), new_slot
    for lag in range(1, end - start + 1):
        slot = slot - 1 if slot > 0 else win - 1
        row, dx = max(slot, new_slot), read_input(x, series, end) - read_input(x, series, end - lag)
        index = TRIANGLE * win + (row * (row - 1) >> 1) + min(slot, new_slot)
        slope = (read_input(y, series, end) - read_input(y, series, end - lag)) / dx
        has_slope = (slope == slope) & (dx != 0)
        change += to_int(has_slope) - to_int(load(float_scratch, index) < inf)
        slope = max(min(slope, to_float(MAX_FINITE)), to_float(-MAX_FINITE))
        store(float_scratch, index, slope if has_slope else to_float(inf))
    return change


@routine
def find_reference_x(float_scratch: Scratch[float], win: int, count: int) -> float:
    """Return the x nearest to 0, which shares the other points' offset and is no large outlier."""
    reference = to_float(inf)
    for j in range(count):
        x = load(float_scratch, X * win + j)
        reference = x if abs(x) < abs(reference) else reference
    return reference


@routine
def fit_windows(
    y: Input, x: Input, out: Output, series: int, first: int, stop: int,
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, min_periods: int,
    keep: float, needs_point: bool,
) -> None:  # fmt: skip
    """Each window replaces one point's slopes, and searches near the previous window's median."""
    triangle_size, pair_count = win * (win - 1) >> 1, to_int(0)
    count, new_slot = to_int(0), to_int(0)
    lower, slope_spacing, residual_spacing = to_float(0), to_float(0), to_float(0)
    for i in range(triangle_size):
        store(float_scratch, TRIANGLE * win + i, to_float(inf))
    for end in range(first, stop + win - 1):
        start = end - win + 1
        pair_count += update_slopes(
            y, x, series, max(start, first), end, float_scratch, win, new_slot
        )
        new_slot = new_slot + 1 if new_slot + 1 < win else to_int(0)
        count += to_int(read_input(y, series, end) == read_input(y, series, end))
        if start >= first:
            slope, point_x, point_y = to_float(nan), to_float(nan), to_float(nan)
            if (count >= min_periods) & (pair_count > 0):
                lower, upper, slope_spacing = select_median(
                    float_scratch, TRIANGLE * win, triangle_size, False, 0.5 * to_float(pair_count),
                    lower, slope_spacing,
                )  # fmt: skip
                slope = 0.5 * lower + 0.5 * upper
                if needs_point:
                    point_count = gather_points(y, x, series, start, float_scratch, win)
                    point_x = find_reference_x(float_scratch, win, point_count)
                    for j in range(count):
                        rise = slope * (load(float_scratch, X * win + j) - point_x)
                        residual = load(float_scratch, Y * win + j) - rise
                        store(float_scratch, VALUES * win + j, residual)
                    point_y = load(float_scratch, VALUES * win + (count >> 1))
                    point_y, upper, residual_spacing = select_median(
                        float_scratch, VALUES * win, count, False, 0.5 * to_float(count), point_y,
                        residual_spacing,
                    )  # fmt: skip
                    point_y = 0.5 * point_y + 0.5 * upper
            write_window(out, series, start, count, count >= min_periods, slope, point_x, point_y)
            count -= to_int(read_input(y, series, start) == read_input(y, series, start))
