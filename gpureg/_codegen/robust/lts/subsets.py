"""The least-squares fits to the contiguous subsets of `ORDER`, and bounds on their residuals.

`best_ss` is always the least trimmed sum of squares so far, or an upper bound on it.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpureg._codegen.robust.common import VALUES, Scratch, X, Y
    from gpureg._codegen.robust.lts.layout import BEST_LINE, HUGE, ORDER, RELATIVE_ERROR_BOUND, SUMS
    from gpureg._codegen.robust.worker import inf, load, routine, store, to_float, to_int


@routine
def extend_sums(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, offset: int, stride: int,
    rank: int, rank_step: int, count: int,
) -> None:  # fmt: skip
    """Add `count` points, from `rank` in steps of `rank_step`, to the five sums at `offset`.

    After each point, the sums are written `stride` further on.
    """
    offset += SUMS * win
    x0, y0 = load(float_scratch, VALUES * win), load(float_scratch, VALUES * win + 1)
    sx, sy = load(float_scratch, offset), load(float_scratch, offset + 1)
    sxx, sxy = load(float_scratch, offset + 2), load(float_scratch, offset + 3)
    syy = load(float_scratch, offset + 4)
    for i in range(count):
        point, offset = load(int_scratch, ORDER * win + rank + rank_step * i), offset + stride
        x, y = load(float_scratch, X * win + point) - x0, load(float_scratch, Y * win + point) - y0
        sx, sy, sxx, sxy, syy = sx + x, sy + y, sxx + x * x, sxy + x * y, syy + y * y
        store(float_scratch, offset, sx)
        store(float_scratch, offset + 1, sy)
        store(float_scratch, offset + 2, sxx)
        store(float_scratch, offset + 3, sxy)
        store(float_scratch, offset + 4, syy)


@routine
def sum_subsets(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, kept_count: int,
    trimmed_count: int,
) -> None:  # fmt: skip
    """Write the sums of every subset, accumulated outward from a point that all of them contain.

    Subset s has the sums of its ranks below `kept_count` at 10 s, and of the others at 10 s + 5.
    Nothing is subtracted, so an outlier at either end affects no subset that excludes it.
    """
    reference = load(int_scratch, ORDER * win + kept_count - 1)
    store(float_scratch, VALUES * win, load(float_scratch, X * win + reference))
    store(float_scratch, VALUES * win + 1, load(float_scratch, Y * win + reference))
    last = 10 * trimmed_count
    for i in range(5):
        store(float_scratch, SUMS * win + 5 + i, to_float(0))
        store(float_scratch, SUMS * win + last + i, to_float(0))
    zero, one, ten = to_int(0), to_int(1), to_int(10)
    shared_count = kept_count - 1 - trimmed_count
    extend_sums(float_scratch, int_scratch, win, last, zero, trimmed_count, one, shared_count)
    extend_sums(float_scratch, int_scratch, win, last, -ten, trimmed_count - 1, -one, trimmed_count)
    extend_sums(float_scratch, int_scratch, win, to_int(5), ten, kept_count, one, trimmed_count)


@routine
def compute_residual(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, rank: int, x: float,
    y: float, slope: float,
) -> float:  # fmt: skip
    """Return the residual of the point at `rank`, from the line of `slope` through `x` and `y`."""
    point = load(int_scratch, ORDER * win + rank)
    dy = load(float_scratch, Y * win + point) - y
    return dy - slope * (load(float_scratch, X * win + point) - x)


@routine
def find_farthest(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, subset: int, kept_count: int
) -> int:
    """Return the point of `subset` whose x is farthest from their mean."""
    total, max_distance, farthest = to_float(0), to_float(-1), to_int(0)
    for rank in range(subset, subset + kept_count):
        total += load(float_scratch, X * win + load(int_scratch, ORDER * win + rank))
    for rank in range(subset, subset + kept_count):
        point = to_int(load(int_scratch, ORDER * win + rank))
        distance = abs(load(float_scratch, X * win + point) - total / kept_count)
        if distance > max_distance:
            max_distance, farthest = distance, point
    return farthest


@routine
def fit_subset(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, subset: int,
    kept_count: int, best_ss: float,
) -> float:  # fmt: skip
    """Fit `subset`, store its line in `BEST_LINE` if it beats `best_ss`, and return the new best.

    The reference point is the one nearest to the origin, which is no large outlier. The point of
    highest leverage is added last, by a rank-one update, so that the rounding of its coordinates
    does not enter the other points' residuals.
    """
    farthest, count = (
        find_farthest(float_scratch, int_scratch, win, subset, kept_count),
        kept_count - 1,
    )
    x0, y0 = to_float(inf), to_float(inf)
    for rank in range(subset, subset + kept_count):
        point = load(int_scratch, ORDER * win + rank)
        x, y = load(float_scratch, X * win + point), load(float_scratch, Y * win + point)
        if (abs(x) + abs(y) < abs(x0) + abs(y0)) & (point != farthest):
            x0, y0 = x, y
    sx, sy, sxx, sxy = to_float(0), to_float(0), to_float(0), to_float(0)
    for rank in range(subset, subset + kept_count):
        point = load(int_scratch, ORDER * win + rank)
        if point != farthest:
            x = load(float_scratch, X * win + point) - x0
            y = load(float_scratch, Y * win + point) - y0
            sx, sy, sxx, sxy = sx + x, sy + y, sxx + x * x, sxy + x * y
    mean_x, mean_y = sx / count, sy / count
    sxx, sxy = sxx - mean_x * sx, sxy - mean_x * sy
    slope, residual_ss = sxy / sxx if sxx > 0 else to_float(0), to_float(0)
    for rank in range(subset, subset + kept_count):
        point = load(int_scratch, ORDER * win + rank)
        if point != farthest:
            residual = compute_residual(float_scratch, int_scratch, win, rank, x0, y0, slope)
            residual -= mean_y - slope * mean_x
            residual_ss += residual * residual
    x = load(float_scratch, X * win + farthest) - x0 - mean_x
    y = load(float_scratch, Y * win + farthest) - y0 - mean_y
    weight, residual = to_float(count) / kept_count, y - slope * x
    total_sxx = sxx + weight * x * x
    last_residual = weight * (sxx / total_sxx) * residual
    residual_ss += last_residual * residual
    if (residual_ss < best_ss) & (total_sxx < inf):
        best_ss, slope = residual_ss, (sxy + weight * x * y) / total_sxx
        store(float_scratch, BEST_LINE * win, slope)
        store(float_scratch, BEST_LINE * win + 1, x0)
        rise = mean_y + last_residual / count - slope * mean_x
        store(float_scratch, BEST_LINE * win + 2, y0 + rise)
    return best_ss


@routine
def bound_residual_ss(
    float_scratch: Scratch[float], win: int, subset: int, kept_count: int
) -> tuple[float, float]:
    """Return a lower and an upper bound on the residual sum of squares of `subset`."""
    offset, inverse_count = SUMS * win + 10 * subset, to_float(1) / kept_count
    sx = load(float_scratch, offset) + load(float_scratch, offset + 5)
    sy = load(float_scratch, offset + 1) + load(float_scratch, offset + 6)
    sxx = load(float_scratch, offset + 2) + load(float_scratch, offset + 7)
    sxy = load(float_scratch, offset + 3) + load(float_scratch, offset + 8)
    syy = load(float_scratch, offset + 4) + load(float_scratch, offset + 9)
    centered_xx, centered_xy = sxx - sx * inverse_count * sx, sxy - sx * inverse_count * sy
    slope = centered_xy / centered_xx
    residual_ss = syy - sy * inverse_count * sy - slope * centered_xy
    error = RELATIVE_ERROR_BOUND * (syy + slope * slope * sxx)
    error = error if (centered_xx > RELATIVE_ERROR_BOUND * sxx) & (error > 0) else to_float(inf)
    return residual_ss - error, residual_ss + error


@routine
def fit_candidates(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, first: int, last: int,
    kept_count: int, best_ss: float,
) -> float:  # fmt: skip
    """Fit the subsets from `first` to `last` that their bounds allow, and return the new best."""
    for subset in range(first, last + 1):
        lower_bound, _upper_bound = bound_residual_ss(float_scratch, win, subset, kept_count)
        if (best_ss > 0) & (not lower_bound >= best_ss):
            best_ss = fit_subset(float_scratch, int_scratch, win, subset, kept_count, best_ss)
    return best_ss


@routine
def bound_centered_ss(total: float, squares: float, count: int) -> float:
    """Return a lower bound on Σ(v - mean)², for `count` values v with Σv and Σv² as given."""
    bound = (1 - RELATIVE_ERROR_BOUND) * squares - total * (to_float(1) / count) * total
    return bound if bound > 0 else to_float(0)


@routine
def bound_trimmed_ss(
    float_scratch: Scratch[float], int_scratch: Scratch[int], win: int, kept_count: int,
    trimmed_count: int, slope: float,
) -> float:  # fmt: skip
    """Return a lower bound on the trimmed sum of all lines of `slope`, whose order is in `ORDER`.

    Like `sum_subsets` it accumulates outward, but only the residuals and their squares.
    """
    reference = load(int_scratch, ORDER * win + kept_count - 1)
    x, y = load(float_scratch, X * win + reference), load(float_scratch, Y * win + reference)
    total, squares = to_float(0), to_float(0)
    for i in range(kept_count):
        store(float_scratch, SUMS * win + 2 * i, total)
        store(float_scratch, SUMS * win + 2 * i + 1, squares)
        rank = kept_count - 1 - i
        residual = compute_residual(float_scratch, int_scratch, win, rank, x, y, slope)
        total, squares = total + residual, squares + residual * residual
    min_bound = bound_centered_ss(total, squares, kept_count)
    total, squares = to_float(0), to_float(0)
    for i in range(trimmed_count):
        residual = compute_residual(float_scratch, int_scratch, win, kept_count + i, x, y, slope)
        offset = SUMS * win + 2 * (kept_count - 1 - i)
        total, squares = total + residual, squares + residual * residual
        lower_total, lower_squares = load(float_scratch, offset), load(float_scratch, offset + 1)
        bound = bound_centered_ss(total + lower_total, squares + lower_squares, kept_count)
        min_bound = bound if bound < min_bound else min_bound
    return min(min_bound, to_float(HUGE))
