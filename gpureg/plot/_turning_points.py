"""Select the most prominent turning points of a moving slope."""

__lazy_modules__ = ["scipy"]

from collections import deque

import numpy as np
import scipy

from gpureg._lib.typing import Array

# A turning point is omitted if its prominence is below this fraction of the largest.
_MIN_RELATIVE_PROMINENCE = 0.05


def _find_reversals(slope: Array, tolerance: float) -> Array:
    """Return the indices where `slope` changes sign, which are the extrema of its running sum."""
    indices = np.flatnonzero(np.isfinite(slope))
    values = np.where(abs(slope[indices]) > tolerance, slope[indices], 0)
    before_change = _find_extrema(np.cumsum(values), 0)
    before_change = before_change[indices[before_change + 1] - indices[before_change] == 1]
    is_next_nearer_zero = abs(values[before_change + 1]) < abs(values[before_change])
    return indices[before_change + is_next_nearer_zero]


def _find_inflections(slope: Array, tolerance: float) -> Array:
    """Return the indices where `slope` has a peak or a trough."""
    indices = np.flatnonzero(np.isfinite(slope))
    extrema = _find_extrema(slope[indices], tolerance)
    return indices[extrema[indices[extrema + 1] - indices[extrema - 1] == 2]]


def _find_extrema(values: Array, tolerance: float) -> Array:
    """Return the indices of the peaks and troughs of `values`, by decreasing prominence."""
    peaks, peak_properties = scipy.signal.find_peaks(values, prominence=0)
    troughs, trough_properties = scipy.signal.find_peaks(-values, prominence=0)
    prominences = np.concatenate([peak_properties["prominences"], trough_properties["prominences"]])
    order = np.argsort(-prominences, kind="stable")
    threshold = max(tolerance, _MIN_RELATIVE_PROMINENCE * prominences.max(initial=0))
    return np.concatenate([peaks, troughs])[order[prominences[order] > threshold]]


FINDERS = {"reversals": _find_reversals, "inflections": _find_inflections}


def select_turning_points(
    slope: Array, kinds: list[str], max_count: int, min_distance: int, tolerance: float
) -> dict[str, list[int]]:
    """Return up to `max_count` indices, by kind, that are over `min_distance` apart.

    The `kinds`, which are keys of `FINDERS`, select their most prominent points in round-robin
    order. A change in `slope` of at most `tolerance` is rounding error. A point next to a missing
    slope is skipped, since the true turning point may be among the missing values.
    """
    selected: dict[str, list[int]] = {kind: [] for kind in kinds}
    queue = deque((kind, iter(FINDERS[kind](slope, tolerance))) for kind in kinds)
    is_available = np.ones(len(slope), bool)
    while queue and sum(map(len, selected.values())) < max_count:
        kind, candidates = queue.popleft()
        if (index := next((int(i) for i in candidates if is_available[i]), None)) is not None:
            selected[kind].append(index)
            is_available[max(0, index - min_distance) : index + min_distance + 1] = False
            queue.append((kind, candidates))
    return {kind: sorted(indices) for kind, indices in selected.items() if indices}
