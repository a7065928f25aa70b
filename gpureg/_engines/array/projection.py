"""Least squares in full windows: strided windows times a row of the design's pseudo-inverse.

Consecutive windows share one frame of the series, and their shifted rows form a band matrix. The
series' offset is removed first, so that it costs no precision. Short windows do that with first
differences and the row's cumulative sum. The rounding errors of differences add up, so longer
windows subtract a reference value that every window of the frame contains.
"""

from math import nan
from typing import NamedTuple

import numpy as np
from array_api_compat import device

from gpureg._engines.array.strided import get_sliding_windows
from gpureg._lib.typing import Array, Namespace
from gpureg._math.accumulators.base import Accumulator
from gpureg._math.model import Window

# By the dtype's bit count, the longest sequential sum that stays within the error bound.
MAX_WINDOW_BY_BITS = {32: 256, 64: 1024}
MAX_DIFFERENCED_WINDOW = 32


class Filter(NamedTuple):
    """A linear statistic's coefficients, as a row or a band matrix, and its result for y = 1."""

    coefficients: Array
    dc_gain: float


def compute_pseudo_inverse(accumulator: Accumulator, length: int) -> list[Filter]:
    """Return each statistic's row of the pseudo-inverse for a window of `length`, times `length`.

    Entry t of a row is the statistic of a unit impulse at time t, so the accumulator gives it in
    closed form. The factor `length` makes the mean's row exactly 1.
    """
    times = np.arange(length) - (length - 1) / 2
    window = Window(
        [nan], center_time=0, length=length, position_count=length, min_periods=length, min_r2=0
    )
    zero_state, constant_state = (accumulator.create_state(np, [y]) for y in (0.0, 1.0))
    impulses = [np.full(length, float(length))]
    impulse_states = accumulator.append_observation(np, zero_state, impulses, times)
    rows = accumulator.finalize_state(np, impulse_states, window)
    dc_gains = accumulator.finalize_state(np, constant_state, window)
    return [Filter(row, dc_gain) for row, dc_gain in zip(rows, dc_gains, strict=True)]


class Projector:
    """The linear statistics of full windows, for arrays with the dtype and device of `like`."""

    def __init__(
        self, xp: Namespace, accumulator: Accumulator, window_length: int, like: Array
    ) -> None:
        self.xp, self.window_length = xp, window_length
        self.uses_differences = 1 < window_length <= MAX_DIFFERENCED_WINDOW
        self.windows_per_frame = count = 16 if self.uses_differences else min(window_length, 64)
        self.temporary_count = window_length // count + 2  # About the frames that hold each value.

        def create_band(row: Array) -> Array:
            host_band, shifts = np.zeros((len(row) + count - 1, count)), np.arange(count)
            host_band[np.arange(len(row))[:, None] + shifts, shifts] = row[:, None]
            band: Array = xp.asarray(host_band, dtype=like.dtype, device=device(like))
            return band

        self.filters = []
        for row, dc_gain in compute_pseudo_inverse(accumulator, window_length):
            if self.uses_differences:  # A difference contributes to every later value.
                row = np.cumsum(row[:0:-1])[::-1]
            # Dividing last keeps a mean of integers exact. A zero DC gain saves that pass.
            band = create_band(row if dc_gain else row / window_length)
            self.filters.append(Filter(band, dc_gain))
        self.membership_band = create_band(np.ones(window_length - self.uses_differences))

    def project_windows(self, y: Array) -> list[Array]:
        """Return the statistics of every window along the last axis of `y`."""
        xp, step, frame_length = self.xp, self.windows_per_frame, self.membership_band.shape[0]
        window_count = y.shape[-1] - self.window_length + 1
        if padding := -window_count % step:  # Complete the last frame.
            y = xp.concat([y, xp.broadcast_to(y[..., -1:], (*y.shape[:-1], padding))], axis=-1)
        if self.uses_differences:
            deltas = get_sliding_windows(y[..., 1:] - y[..., :-1], frame_length, -1, step)
            references = xp.reshape(y[..., : window_count + padding], (*deltas.shape[:-1], step))
        else:
            frames = get_sliding_windows(y, frame_length, -1, step)
            references = frames[..., step - 1 : step]
            deltas = frames - references
        shape = (*deltas.shape[:-1], step)
        deltas = xp.reshape(deltas, (-1, frame_length))

        # Even a coefficient of zero would propagate a missing value to its whole frame.
        is_finite, has_missing = xp.isfinite(deltas), None
        if not xp.all(is_finite):
            deltas = xp.where(is_finite, deltas, 0)
            has_missing = (
                xp.reshape(xp.astype(~is_finite, y.dtype) @ self.membership_band, shape) > 0
            )

        results = []
        for band, dc_gain in self.filters:
            result = xp.reshape(deltas @ band, shape)
            if dc_gain:
                result /= self.window_length
                result += dc_gain * references
            if has_missing is not None:
                result = xp.where(has_missing, nan, result)
            results.append(xp.reshape(result, (*y.shape[:-1], -1))[..., :window_count])
        return results
