"""The branch-and-bound search that alternates the two sweeps."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpureg._codegen.robust.common import Input, Output, Scratch, X, Y, write_window
    from gpureg._codegen.robust.lts.layout import (
        BEST_LINE,
        HUGE,
        RELATIVE_ERROR_BOUND,
        SLOPES,
        SLOTS,
        TINY,
    )
    from gpureg._codegen.robust.lts.pair_slopes import get_signed_slope, merge_new_slopes
    from gpureg._codegen.robust.lts.subsets import bound_residual_ss, bound_trimmed_ss, sum_subsets
    from gpureg._codegen.robust.lts.sweep import (
        advance_sweep,
        skip_to_slope,
        sort_by_swaps,
        start_sweep,
        write_order,
    )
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

SKIP_COST = 10  # The approximate cost of one skip, in swaps.
FAR_RATIO = 1e3  # With a smaller ratio of ranges in x, only perfect fits tie by rounding.


@routine
def compute_skip_bound(slope: float, excess_ss: float, inverse_sxx: float) -> float:
    """Return the signed slope up to which no line beats the best one.

    The trimmed sum at `slope` is `excess_ss` above the best. A better line, of slope b, would leave
    an excess below (`slope` - b)² × Σ(x - x̄)² over its points. `inverse_sxx` is 1 / the largest
    possible value of that sum.
    """
    square = excess_ss * inverse_sxx - RELATIVE_ERROR_BOUND * slope * slope - TINY
    return slope + to_float(min(square if square > 0 else to_float(0), to_float(HUGE)) ** 0.5)


@routine
def compute_sxx(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, count: int
) -> float:
    """Return Σ(x - x̄)² over the `count` points in `SLOTS`. No subset has a larger one."""
    total, squares = to_float(0), to_float(0)
    for i in range(count):
        total += load(float_scratch, X * win + load(int_scratch, SLOTS * win + i))
    for i in range(count):
        x = load(float_scratch, X * win + load(int_scratch, SLOTS * win + i)) - total / count
        squares += x * x
    return squares


@routine
def has_far_point(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, count: int
) -> bool:
    """Return whether the range of x is over `FAR_RATIO` times that of its densest half."""
    min_range, offset = to_float(inf), (count - 1) >> 1
    for i in range(count - offset):
        low, high = load(int_scratch, SLOTS * win + i), load(int_scratch, SLOTS * win + i + offset)
        x_range = load(float_scratch, X * win + high) - load(float_scratch, X * win + low)
        min_range = min(min_range, x_range)
    low, high = load(int_scratch, SLOTS * win), load(int_scratch, SLOTS * win + count - 1)
    x_range = load(float_scratch, X * win + high) - load(float_scratch, X * win + low)
    return x_range > FAR_RATIO * min_range


@routine
def find_best_line(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, first: int, stop: int,
    kept_count: int, count: int,
) -> tuple[float, float, float]:  # fmt: skip
    """Return the slope and a point of the best line for `kept_count` of the points in `SLOTS`.

    The pairwise slopes are at the indices from `first` to `stop`. A sweep has covered all signed
    slopes up to its `position`. The sweep with the higher trimmed sum moves next. Where it cannot
    skip, it advances by swaps, and their number doubles each time.
    """
    trimmed_count, best_ss = count - kept_count, to_float(inf)
    sign, max_steps = to_int(1), to_int(SKIP_COST)
    start_sweep(float_scratch, int_scratch, win, count, -sign)
    start_sweep(float_scratch, int_scratch, win, count, sign)
    inverse_sxx = 1 / compute_sxx(float_scratch, int_scratch, win, count)
    for i in range(3):
        store(float_scratch, BEST_LINE * win + i, to_float(nan))
    index, position = first, get_signed_slope(float_scratch, win, first, sign)
    other_index, other_position = stop - 1, get_signed_slope(float_scratch, win, stop - 1, -sign)
    other_trimmed_ss = to_float(inf)
    visits_ties = has_far_point(float_scratch, int_scratch, win, count)
    while (position <= -other_position) & (best_ss > 0):
        if visits_ties:
            write_order(int_scratch, win, count, sign)
        index = skip_to_slope(float_scratch, int_scratch, win, index, sign, position)
        if visits_ties:
            best_ss = sort_by_swaps(
                float_scratch, int_scratch, win, sign, kept_count, trimmed_count, best_ss
            )
        write_order(int_scratch, win, count, sign)
        trimmed_ss = bound_trimmed_ss(
            float_scratch, int_scratch, win, kept_count, trimmed_count, sign * position
        )
        pair_count = sign * (other_index - index) + 1  # Between the two sweeps.
        may_skip = (pair_count > SKIP_COST) & (trimmed_count > 0)
        next_slope = (
            get_signed_slope(float_scratch, win, index, sign) if may_skip else to_float(inf)
        )
        target = compute_skip_bound(position, trimmed_ss - best_ss, inverse_sxx)
        if target <= next_slope:
            sum_subsets(float_scratch, int_scratch, win, kept_count, trimmed_count)
            for subset in range(
                trimmed_count + 1
            ):  # The search will fit this line, or a better one.
                _lower_bound, upper_bound = bound_residual_ss(
                    float_scratch, win, subset, kept_count
                )
                best_ss = upper_bound if upper_bound < best_ss else best_ss
            target = compute_skip_bound(position, trimmed_ss - best_ss, inverse_sxx)
        if target <= next_slope:
            step_count = min(max_steps, pair_count) if trimmed_count > 0 else to_int(0)
            index, best_ss = advance_sweep(
                float_scratch, int_scratch, win, index, sign, step_count, kept_count, trimmed_count,
                best_ss,
            )  # fmt: skip
            target = (
                get_signed_slope(float_scratch, win, index, sign)
                if trimmed_count > 0
                else to_float(inf)
            )
            max_steps = min(2 * max_steps, 4 * count)
        position = target
        if other_trimmed_ss >= trimmed_ss:
            sign, index, other_index = -sign, other_index, index
            position, other_position, other_trimmed_ss = other_position, position, trimmed_ss
    line = BEST_LINE * win
    return load(float_scratch, line), load(float_scratch, line + 1), load(float_scratch, line + 2)


@routine
def fit_windows(
    y: Input, x: Input, out: Output, series: int, first: int, stop: int,
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, min_periods: int,
    keep: float, needs_point: bool,
) -> None:  # fmt: skip
    """The sorted pairwise slopes alternate between two lists from window to window."""
    list_size, list_start, new_slot = (win * (win - 1) >> 1) + 2, to_int(1), to_int(0)
    store(float_scratch, SLOPES * win, to_float(nan))
    store(float_scratch, SLOPES * win + list_start, to_float(nan))
    store(float_scratch, SLOPES * win + list_size, to_float(nan))
    for slot in range(win):
        store(float_scratch, X * win + slot, to_float(nan))
        store(float_scratch, Y * win + slot, to_float(nan))
    for end in range(first, stop + win - 1):
        store(float_scratch, X * win + new_slot, read_input(x, series, end))
        store(float_scratch, Y * win + new_slot, read_input(y, series, end))
        source, list_start = list_start, list_size + 2 - list_start
        list_stop = merge_new_slopes(float_scratch, int_scratch, win, new_slot, source, list_start)
        start, new_slot = end - win + 1, new_slot + 1 if new_slot + 1 < win else to_int(0)
        if start >= first:
            count, slope, point_x, point_y = to_int(0), to_float(nan), to_float(nan), to_float(nan)
            for i in range(new_slot, new_slot + win):
                slot = i if i < win else i - win
                store(int_scratch, SLOTS * win + count, slot)
                value = load(float_scratch, Y * win + slot)
                count += to_int(value == value)
            if (count >= min_periods) & (list_stop > list_start):
                kept_count = max(count - to_int((1 - keep) * count + 1e-9), to_int(2))
                slope, point_x, point_y = find_best_line(
                    float_scratch, int_scratch, win, list_start, list_stop, kept_count, count
                )
            write_window(out, series, start, count, count >= min_periods, slope, point_x, point_y)
