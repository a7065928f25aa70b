"""Monte Carlo estimates of the variance of `gpureg.slope` on white noise of variance 1."""

from math import ceil, log

import numpy as np

from gpureg._api.moving import slope
from gpureg._types.decay import Decay

_SERIES_COUNT = 1000  # An estimated variance then has a standard error of 4.5%.
_MAX_SERIES_LENGTH = 400  # A longer window is simulated on the means of blocks.
_MIN_WEIGHT = 1e-6  # The decay's weight at the start of a simulated series.


def simulate_plain_variance(window_length: int, rng: np.random.Generator) -> float:
    """Estimate the variance of the slope of an unweighted window."""
    block_length = _choose_block_length(window_length)
    block_count = window_length // block_length
    return _estimate_variance(block_count, block_count, block_length, rng)


def simulate_decay_variance(decay: Decay, rng: np.random.Generator) -> float:
    """Estimate the variance of the slope under `decay`."""
    history_length = 3 + ceil(log(_MIN_WEIGHT) / log(decay.lam))
    window_length = min(history_length, decay.win or history_length)
    block_length = _choose_block_length(window_length)
    block_count = window_length // block_length
    block_decay = Decay(lam=decay.lam**block_length, win=block_count)
    return _estimate_variance(block_decay, block_count, block_length, rng)


def _choose_block_length(window_length: int) -> int:
    """Return the number of positions that each simulated value represents."""
    return -(-window_length // _MAX_SERIES_LENGTH)


def _estimate_variance(
    win: int | Decay, block_count: int, block_length: int, rng: np.random.Generator
) -> float:
    """Estimate the variance of the slope of the positions from the slope of their block means.

    The means of blocks of b positions have 1/b of the variance and lie b apart, so their slope has
    1/b³ of the variance of a slope on unit noise. With hundreds of blocks, that is within 2% of
    the variance of the slope of the positions themselves.
    """
    noise = rng.normal(size=(_SERIES_COUNT, block_count))
    return float(np.mean(slope(noise, win, engine="array") ** 2)) / block_length**3
