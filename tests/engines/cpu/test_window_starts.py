"""The CPU engine's search for the first row of each window, against a count of its rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpureg._engines.cpu import window_starts
from gpureg._execution.window_starts import find_window_starts, search_window_starts
from tests.support.guard_pages import use_guard_pages
from tests.support.subprocesses import requires_linux

pytestmark = requires_linux
ROW_COUNT = 1500


@pytest.fixture(params=[False, True], ids=["at the start", "at the end"], autouse=True)
def guarded_small_tasks(request, monkeypatch):
    for name, value in {"MIN_TASK_SIZE": 1, "TASK_SIZE": 333, "LIMIT_COUNT": 100}.items():
        monkeypatch.setattr(window_starts, name, value)
    with use_guard_pages(at_end=request.param):
        yield


def create_times(series_count):
    gaps = np.random.default_rng(2).choice(
        [0, 1, 3, 500], (series_count, ROW_COUNT), p=[0.4, 0.4, 0.19, 0.01]
    )
    return gaps.cumsum(axis=1)


def count_starts(is_inside):
    """Return the starts, given whether each row (last axis) is recent enough for each window."""
    return np.arange(ROW_COUNT) + 1 - np.tril(is_inside).sum(axis=-1)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("duration", [1, 7, 600, 2**70])
@pytest.mark.parametrize("offset", [0, -(2**63), 0.5, 2.0**60])
def test_starts_of_each_series(order, duration, offset):
    """Around 2⁶⁰, a short duration is below the spacing of the floats."""
    times = np.array(create_times(2) + offset, order=order)
    own, others = times[:, :, None], times[:, None, :]
    if isinstance(offset, float):
        duration = float(duration)
        is_inside = (others > own - duration) | (others == own)
    else:
        is_inside = own - others < min(duration, 2**62)

    assert_array_equal(find_window_starts(times, duration, engine="cpu"), count_starts(is_inside))


def test_windows_end_at_the_boundaries_of_a_long_table():
    offsets = np.array([0, 1, 2, 333, 340, 1100, ROW_COUNT - 1])
    series = np.searchsorted(offsets, np.arange(ROW_COUNT), "right")
    times = create_times(1) - 10**6 * (series % 3)
    is_inside = (times.T - times < 40) & (series[:, None] == series)

    assert_array_equal(find_window_starts(times, 40, offsets, "cpu")[0], count_starts(is_inside))


def test_earliest_times_may_decrease():
    times = create_times(1)
    earliest = times - 30 - 700 * (np.arange(ROW_COUNT) % 411 > 400)

    actual = search_window_starts(times, earliest, None, "cpu")

    assert_array_equal(actual[0], count_starts(times >= earliest.T))
