"""The inputs of the cases, computed from prices that are (series, time) in float64."""

from collections.abc import Callable

import numpy as np

from gpureg._lib.typing import Array

MISSING_FRACTION = 0.18
RECENT_DAY_COUNT = 1100  # Slightly more than the longest window.
TICKS_PER_PRICE = 5_000_000 / (5000 * 2520)
FIRST_TICK_NANOSECONDS = 1_700_000_000 * 10**9
CROSS_SECTION_DAY_COUNT, INDUSTRY_COUNT, NEUTRALIZED_FACTOR_COUNT = 100, 30, 10


def to_time_major(array: Array) -> Array:
    """Return a contiguous copy of `array` with time as its first axis."""
    return np.ascontiguousarray(array.T)


def to_float32(prices: Array) -> Array:
    """Return `prices` in single precision."""
    return prices.astype(np.float32)


def cast_floats(array: Array, dtype: str) -> Array:
    """Return `array` as a contiguous array of `dtype`. Times and categories stay integers."""
    return np.ascontiguousarray(array, dtype if array.dtype.kind == "f" else None)


def select_recent_days(prices: Array) -> Array:
    """Return the last `RECENT_DAY_COUNT` days of `prices`."""
    return prices[:, -RECENT_DAY_COUNT:]


def add_missing_values(values: Array, fraction: float = MISSING_FRACTION) -> Array:
    """Return `values` with random NaNs, so that `fraction` of them are missing in total."""
    existing_fraction = np.isnan(values).mean()
    probability = (fraction - existing_fraction) / (1 - existing_fraction)
    return np.where(np.random.default_rng(1).random(values.shape) < probability, np.nan, values)


def add_late_listings(prices: Array) -> Array:
    """Return `prices` with a fifth of the series starting late, so a long table is ragged."""
    start_indices = np.random.default_rng(2).uniform(-4, 1, (len(prices), 1)) * prices.shape[1] / 2
    return np.where(np.arange(prices.shape[1]) < start_indices, np.nan, prices)


def select_first_fifth(rows: Array) -> Array:
    """Return the first fifth of `rows`, on which a slow peer is timed."""
    return rows[: -(-len(rows) // 5)]


def make_series_resizer(factor: float) -> Callable[[Array], Array]:
    """Return a function that truncates or repeats prices to `factor` times as many series."""
    return lambda prices: np.resize(prices, (max(1, round(len(prices) * factor)), prices.shape[1]))


def crop_to_odd_shape(prices: Array) -> Array:
    """Return 4,731 × 2,203 of 5,000 × 2,520 values, for unaligned rows and partial tiles."""
    return prices[: len(prices) * 4731 // 5000 | 1, : prices.shape[1] * 2203 // 2520 | 1]


def make_factors(prices: Array) -> tuple[Array, ...]:
    """Return the seeded returns of a market, and of two factors that are correlated with it."""
    market, *noises = np.random.default_rng(3).normal(0, 0.01, (3, prices.shape[1]))
    return market, *(0.3 * market + 0.5 * noise for noise in noises)


def make_market(prices: Array) -> tuple[Array, ...]:
    """Return one regressor that all series share."""
    return make_factors(prices)[:1]


def make_per_series_market(prices: Array) -> tuple[Array, ...]:
    """Return one regressor with different values for each series."""
    return (make_market(prices)[0] + np.random.default_rng(4).normal(0, 0.005, prices.shape),)


def make_returns(prices: Array) -> Array:
    """Return the simple returns of `prices`, 0 on the first day, plus random factor exposures."""
    with np.errstate(all="ignore"):
        returns: Array = prices / np.concatenate([prices[:, :1], prices[:, :-1]], axis=1) - 1
    exposures = np.random.default_rng(5).normal((1, 0, 0), 0.4, (len(prices), 3))
    return np.asarray(returns + exposures @ np.array(make_factors(prices)))


def make_incomplete_returns(prices: Array) -> Array:
    """Return the result of `make_returns` with `MISSING_FRACTION` of its values missing."""
    return add_missing_values(make_returns(prices))


def make_cross_sections(prices: Array) -> Array:
    """Return the returns as (day, stock), so that each series is one day's cross-section."""
    return make_returns(prices).T


def make_cross_section_scores(prices: Array) -> tuple[Array, ...]:
    """Return a regressor for `make_cross_sections`: a standard normal score per day and stock."""
    return (np.transpose(np.random.default_rng(6).normal(size=prices.shape)),)


def make_weights(prices: Array) -> Array:
    """Return a log-normal weight for each of `prices`, like a trading volume."""
    return np.asarray(np.random.default_rng(7).lognormal(size=prices.shape))


def select_returns(fraction: float, prices: Array) -> Array:
    """Return the returns of the first `fraction` of the series."""
    return make_returns(make_series_resizer(fraction)(prices))


def make_many_factors(factor_count: int, prices: Array) -> tuple[Array, ...]:
    """Return the market and further factors that are correlated with it, which all series share."""
    (market,) = make_market(prices)
    noises = np.random.default_rng(8).normal(0, 0.005, (factor_count - 1, len(market)))
    return market, *(0.3 * market + noises)


def make_ticks(prices: Array) -> Array:
    """Return a seeded walk near 100, with 5 million ticks for 5,000 × 2,520 `prices`."""
    steps = np.random.default_rng(9).normal(0, 0.01, round(prices.size * TICKS_PER_PRICE))
    return np.asarray(100 + steps.cumsum())


def make_symbol_ticks(prices: Array) -> Array:
    """Return the same ticks as (symbol, tick), with a symbol for every ten series of `prices`."""
    ticks, symbol_count = make_ticks(prices), max(2, len(prices) // 10)
    return ticks[: len(ticks) - len(ticks) % symbol_count].reshape(symbol_count, -1)


def _draw_nanoseconds(shape: tuple[int, ...], mean_gap_seconds: float = 1) -> Array:
    """Return Unix times that increase along the last axis, by exponentially distributed gaps."""
    gaps = np.random.default_rng(10).exponential(1e9 * mean_gap_seconds, shape)
    return FIRST_TICK_NANOSECONDS + np.ceil(gaps).astype(np.int64).cumsum(axis=-1)


def make_tick_nanoseconds(prices: Array) -> Array:
    """Return the time of each of `make_ticks` as an integer, since CuPy has no datetimes."""
    return _draw_nanoseconds(make_ticks(prices).shape)


def make_tick_times(prices: Array) -> Array:
    """Return the time of each of `make_ticks`, about one a second."""
    return make_tick_nanoseconds(prices).view("M8[ns]")


def make_symbol_tick_times(prices: Array) -> Array:
    """Return the time of each of `make_symbol_ticks`, about one a second for each symbol."""
    return _draw_nanoseconds(make_symbol_ticks(prices).shape).view("M8[ns]")


def make_shared_nanoseconds(prices: Array) -> Array:
    """Return irregular times, about two a minute, that all series of `prices` share."""
    return _draw_nanoseconds(prices.shape[1:], mean_gap_seconds=30)


def make_recent_cross_sections(prices: Array) -> Array:
    """Return the last days' returns as contiguous (day, stock), with 0 for a missing one."""
    returns = make_returns(prices[:, -CROSS_SECTION_DAY_COUNT:])
    return to_time_major(np.where(np.isfinite(returns), returns, 0))


def _draw_scores(score_count: int, prices: Array, seed: int) -> Array:
    shape = score_count, min(CROSS_SECTION_DAY_COUNT, prices.shape[1]), len(prices)
    return np.random.default_rng(seed).normal(size=shape)


def make_styles(style_count: int, prices: Array) -> tuple[Array, ...]:
    """Return standard normal regressors for `make_recent_cross_sections`."""
    return tuple(_draw_scores(style_count, prices, seed=11))


def make_raw_factors(prices: Array) -> Array:
    """Return the (factor, day, stock) scores to neutralize."""
    return _draw_scores(NEUTRALIZED_FACTOR_COUNT, prices, seed=12)


def make_industries(prices: Array) -> Array:
    """Return each stock's industry as (day, stock). Every industry has the same size."""
    industries = np.random.default_rng(13).permutation(len(prices)) % INDUSTRY_COUNT
    return np.tile(industries, (min(CROSS_SECTION_DAY_COUNT, prices.shape[1]), 1))
