"""Weighted medians by interpolation search, which moves no values."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpureg._codegen.robust.common import MAX_FINITE, Scratch
    from gpureg._codegen.robust.worker import (
        inf,
        load,
        maximum,
        minimum,
        reduction,
        routine,
        to_float,
        to_int,
        where,
    )


@reduction
def rank_guess(
    float_scratch: Scratch[float], offset: int, count: int, is_weighted: bool, low: float,
    guess: float, high: float,
) -> tuple[float, float, float]:  # fmt: skip
    """Return the weight of the values up to `guess`, and its neighbors from `low` to `high`."""
    total_weight, predecessor, successor = to_float(0), low, high
    for j in range(count):
        value = load(float_scratch, offset + j)
        weight = load(float_scratch, offset + count + j) if is_weighted else to_float(1)
        is_below = value <= guess
        total_weight += where(is_below, weight, to_float(0))
        predecessor = maximum(predecessor, where(is_below, value, low))
        successor = minimum(successor, where(is_below, high, value))
    return total_weight, predecessor, successor


@routine
def select_median(
    float_scratch: Scratch[float], offset: int, count: int, is_weighted: bool,
    half_weight: float, guess: float, spacing: float,
) -> tuple[float, float, float]:  # fmt: skip
    """Return the lower and the upper median of `count` values at `offset`, and a new `spacing`.

    No value is NaN. If `is_weighted`, their weights follow them. `half_weight` is half of the total
    weight, and `spacing` estimates the distance between values per unit of weight. `guess` and
    `spacing` affect only the number of passes.
    """
    low, high, upper_median = to_float(-inf), to_float(inf), to_float(inf)
    low_weight, high_weight = to_float(0), 2 * half_weight
    mean_weight = 2 * half_weight / count if is_weighted else to_float(1)
    pass_count, index = to_int(0), to_int(0)
    while low < high:
        weight, predecessor, successor = rank_guess(
            float_scratch, offset, count, is_weighted, low, guess, high
        )
        distance = successor - predecessor
        if distance < MAX_FINITE:
            smoothed = 0.875 * spacing + 0.125 * distance / mean_weight
            spacing = min(smoothed, 2 * distance * count / mean_weight)
        if weight >= half_weight:
            high, high_weight = predecessor, weight
            upper_median = successor if weight == half_weight else predecessor
            low = high if weight == half_weight else low
            guess = high - spacing * (weight - half_weight) * (1 + pass_count)
        else:
            low, low_weight = successor, weight
            guess = low + spacing * (half_weight - weight - 0.5 * mean_weight) * (1 + pass_count)
        if high - low < MAX_FINITE:
            missing_weight = half_weight - low_weight - 0.5 * mean_weight
            inner_weight = high_weight - low_weight - 0.5 * mean_weight
            guess = low + (high - low) * missing_weight / inner_weight
        pass_count, guess = pass_count + 1, max(low, guess)
        # If interpolation does not converge, any value between the bounds is the next guess.
        if (low < high) & ((pass_count > 5) | (not guess < high)):
            guess, probe_count = high, to_int(0)
            while (probe_count <= count) & ((guess < low) | (guess >= high)):
                index += to_int(0.618 * count) if probe_count == 0 else to_int(1)
                index, probe_count = index if index < count else index - count, probe_count + 1
                guess = load(float_scratch, offset + index)
            low = low if (low <= guess) & (guess < high) else high
    return high, upper_median, spacing
