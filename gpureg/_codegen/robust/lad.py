"""Least absolute deviations: rotate a line about its points while that lowers the sum."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpureg._codegen.robust.common import (
        EPSILON,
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
        reduction,
        routine,
        store,
        to_float,
        to_int,
    )

# A status is the index of the next pivot, or one of these final ones. `UNIQUE` is also optimal.
OPTIMAL, UNIQUE, SINGULAR = -1, -2, -3


@reduction
def write_pivot_slopes(float_scratch: Scratch[float], win: int, count: int, pivot: int) -> float:
    """Write the slopes from `pivot` to all points, then their weights. Return half their sum."""
    x, y = load(float_scratch, X * win + pivot), load(float_scratch, Y * win + pivot)
    total_weight = to_float(0)
    for j in range(count):
        dx = load(float_scratch, X * win + j) - x
        slope = (load(float_scratch, Y * win + j) - y) / (dx if dx != 0 else to_float(1))
        store(float_scratch, VALUES * win + j, slope if dx != 0 else to_float(inf))
        store(float_scratch, VALUES * win + count + j, abs(dx))
        total_weight += abs(dx)
    return 0.5 * total_weight


@reduction
def write_residual_signs(
    float_scratch: Scratch[float], win: int, count: int, pivot: int, slope: float
) -> tuple[float, float, float]:
    """Write the sign s of each point's residual from the line of `slope` through `pivot`.

    Return Σs, Σs·dx and Σ|dx|, where dx is a point's x less the pivot's.
    """
    x, y = load(float_scratch, X * win + pivot), load(float_scratch, Y * win + pivot)
    sign_sum, moment, distance_sum = to_float(0), to_float(0), to_float(0)
    for j in range(count):
        dx, dy = load(float_scratch, X * win + j) - x, load(float_scratch, Y * win + j) - y
        residual, tolerance = dy - slope * dx, 8 * EPSILON * abs(dy)
        sign = to_float(-1) if residual < -tolerance else to_float(0)
        sign = to_float(1) if residual > tolerance else sign
        sign_sum, moment, distance_sum = sign_sum + sign, moment + sign * dx, distance_sum + abs(dx)
        store(float_scratch, VALUES * win + j, sign)
    return sign_sum, moment, distance_sum


@routine
def find_next_pivot(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, count: int, pivot: int,
    slope: float,
) -> int:  # fmt: skip
    """Return the point on the line about which a rotation gains most, or `UNIQUE` or `OPTIMAL`.

    The indices of the points on the line are left in `int_scratch`.
    """
    sign_sum, moment, distance_sum = write_residual_signs(float_scratch, win, count, pivot, slope)
    line_count, status, max_gain = to_int(0), to_int(OPTIMAL), to_float(-inf)
    for j in range(count):
        store(int_scratch, line_count, j)
        line_count += to_int(load(float_scratch, VALUES * win + j) == 0)
    for i in range(line_count):
        x = load(float_scratch, X * win + load(int_scratch, i))
        # The gain for the points off the line, less the loss for those on it.
        gain = abs(moment - sign_sum * (x - load(float_scratch, X * win + pivot)))
        if (gain > 0) | (line_count == 2):
            for j in range(line_count):
                gain -= abs(load(float_scratch, X * win + load(int_scratch, j)) - x)
            status = to_int(load(int_scratch, i)) if gain > max_gain else status
            max_gain = max(gain, max_gain)
    if max_gain <= 4 * EPSILON * distance_sum:
        is_unique = (line_count == 2) & (max_gain < -1e-9 * distance_sum)
        status = to_int(UNIQUE) if is_unique else to_int(OPTIMAL)
    return status


@routine
def run_descent(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, count: int, pivot: int,
    slope: float, spacing: float,
) -> tuple[int, float, float]:  # fmt: skip
    """Rotate about `pivot` and its successors. Return the final status, the slope and `spacing`.

    Among the lines through one point, the best has a weighted median of the slopes to the others.
    """
    step_count = to_int(0)
    while (pivot >= 0) & (step_count < 8 * count):
        half_weight, step_count = (
            write_pivot_slopes(float_scratch, win, count, pivot),
            step_count + 1,
        )
        if half_weight > 0:
            slope, _upper, spacing = select_median(
                float_scratch, VALUES * win, count, True, half_weight, slope, spacing
            )
            pivot = find_next_pivot(float_scratch, int_scratch, win, count, pivot, slope)
        else:
            pivot = to_int(SINGULAR)
    return min(pivot, to_int(OPTIMAL)), slope, spacing


@routine
def fit_windows(
    y: Input, x: Input, out: Output, series: int, first: int, stop: int,
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, min_periods: int,
    keep: float, needs_point: bool,
) -> None:  # fmt: skip
    """A descent starts from the previous window's line, and is accepted if its optimum is unique.

    Otherwise it restarts from the middle point, so that a tie depends on no earlier window.
    """
    slope, spacing, line_point = to_float(0), to_float(0), to_int(-1)
    store(int_scratch, 1, to_int(0))
    for start in range(first, stop):
        count, status = gather_points(y, x, series, start, float_scratch, win), to_int(SINGULAR)
        if count >= min_periods:
            if line_point >= 0:
                status = find_next_pivot(float_scratch, int_scratch, win, count, line_point, slope)
            if status >= 0:
                status, slope, spacing = run_descent(
                    float_scratch, int_scratch, win, count, status, slope, spacing
                )
            if status != UNIQUE:
                status, slope, spacing = run_descent(
                    float_scratch, int_scratch, win, count, count >> 1, slope, spacing
                )
        result, point_x, point_y = to_float(nan), to_float(nan), to_float(nan)
        line_point = to_int(-1)
        if status != SINGULAR:
            point, line_point = to_int(load(int_scratch, 0)), to_int(load(int_scratch, 1))
            point_x = load(float_scratch, X * win + point)
            point_y = load(float_scratch, Y * win + point)
            result = slope
            if status == UNIQUE:  # An earlier line may have met its second point only by rounding.
                dy = load(float_scratch, Y * win + line_point) - point_y
                result = dy / (load(float_scratch, X * win + line_point) - point_x)
            drops_point = read_input(y, series, start) == read_input(y, series, start)
            line_point = min(line_point, count - 1) - to_int(drops_point)
        write_window(out, series, start, count, count >= min_periods, result, point_x, point_y)
