"""The CPU kernels for ranges of rows are accurate, deterministic, and stay inside their arrays."""

from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpureg._engines.array import ranges as array_ranges
from gpureg._engines.cpu import range_plan, ranges
from gpureg._engines.range_interface import RangeJob
from gpureg._math.accumulators.selection import select_accumulator
from gpureg._math.model import Model
from tests.support.guard_pages import use_guard_pages
from tests.support.subprocesses import requires_linux

EPOCH, SECOND = 1_700_000_000 * 10**9, 10**9
# With these, small inputs have several segments, spans and levels of a tree.
SMALL_LIMITS = {
    "SPAN_LENGTH": 100,
    "LEAF_BITS": 4,
    "MIN_SEGMENT_LENGTH": 50,
    "MAX_SEGMENT_LENGTH": 700,
    "MIN_ITEM_COUNT": 8,
    "MIN_PANEL_SIZE": 0,
    "MIN_SCAN_SEGMENT_LENGTH": 40,
    "MIN_PARALLEL_SCAN_LENGTH": 500,
    "MIN_TASK_SIZE": 1,
    "TASK_SIZE": 2000,
}


@pytest.fixture
def small_limits(monkeypatch):
    for name, value in SMALL_LIMITS.items():
        monkeypatch.setattr(range_plan, name, value)
    monkeypatch.setattr(ranges, "MAX_SERIAL_SIZE", 0)
    range_plan.create_range_plan.cache_clear()
    yield
    range_plan.create_range_plan.cache_clear()


def create_job(decay_rate=0.0):
    """Return a job for the mean and the slope per second. A decay is unbounded."""
    window = "expanding" if decay_rate else "plain"
    model = Model(("mean", "slope"), True, window, has_decay=bool(decay_rate))
    model = model._replace(timestamp_dtype="int64", time_unit=1e9)
    return RangeJob(select_accumulator(model), 1, decay_rate=decay_rate)


def run_job(job, y, times, starts, runner=ranges.run_range_job):
    out = np.full((2, *y.shape), 7.0)
    runner(job, [y], times, starts.astype(np.int32), out)
    return out


def create_times(shape, rng):
    """Return times with repeats, bursts and long gaps."""
    gaps = rng.choice([0, 1, 2, 900], shape, p=[0.3, 0.497, 0.2, 0.003]) * SECOND
    is_burst = np.arange(shape[1]) % 1000 > 600
    return EPOCH + np.where(is_burst, gaps // 1000, gaps).cumsum(axis=1)


def create_starts(kind, times, rng):
    indices = np.arange(times.shape[1])
    if kind == "restarts":
        return np.maximum.accumulate(indices * (rng.random(times.shape) < 0.004), axis=1)
    if kind == "unordered":
        return (indices * rng.random(times.shape) ** 0.1).astype(int)
    return np.array([np.searchsorted(row, row - kind * SECOND, "right") for row in times])


@requires_linux
@pytest.mark.parametrize("shape", [(1, 1), (1, 37), (1, 3001), (3, 514), (6, 1100), (9, 33)])
@pytest.mark.parametrize(
    ("kind", "decay_rate"),
    [(3, 0), (60, 0), (2000, 0), ("restarts", 0), ("unordered", 0), ("restarts", 1e-12)],
)
def test_every_plan_agrees_with_the_array_engine(
    monkeypatch, small_limits, shape, kind, decay_rate
):
    rng, job = np.random.default_rng(5), create_job(decay_rate)
    y = np.where(rng.random(shape) < 0.1, np.nan, 100 + rng.normal(size=shape).cumsum(axis=1))
    for time_series_count in {1, shape[0]}:
        times = create_times((time_series_count, shape[1]), rng)
        starts = create_starts(kind, times, rng)
        results = []
        for thread_count, order in (1, "C"), (5, "F"):
            monkeypatch.setattr(ranges, "get_threads", lambda count=thread_count: count)
            with use_guard_pages(at_end=order == "F"):
                arrays = [array.copy(order) for array in (y, times, starts)]
                results.append(run_job(job, *arrays))
        assert_array_equal(*results)
        expected = run_job(job, y, times, starts, array_ranges.run_range_job)
        assert_allclose(results[0], expected, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("seconds", [40, 6000, 10**6])
def test_errors_are_within_the_promised_bound(seconds):
    """A spike, and a large offset, cost only 1e-13 of each window's own range."""
    rng, row_count = np.random.default_rng(6), 40_000
    times = EPOCH + rng.integers(1, 2 * SECOND, row_count).cumsum()
    y = 1e9 + rng.normal(size=row_count).cumsum()
    y[[0, 7001]] = 1e15
    starts = np.searchsorted(times, times - seconds * SECOND, "right")

    means, slopes = run_job(create_job(), y[None], times[None], starts[None])[:, 0]

    pairs = list(zip(times.tolist(), (int(value * 2**30) for value in y), strict=True))
    terms = [(t, value, t * t, t * value) for t, value in pairs]
    totals = [[0, *accumulate(column)] for column in zip(*terms, strict=True)]
    for row in range(1, row_count, 37):
        start, count = int(starts[row]), row + 1 - int(starts[row])
        t, value, tt, tv = (total[row + 1] - total[start] for total in totals)
        bound, span = 1e-13 * np.ptp(y[start : row + 1]), int(times[row] - times[start])
        mean_error = Fraction(means[row]) - Fraction(value, count * 2**30)
        assert abs(mean_error) <= bound + np.spacing(means[row])
        slope = Fraction(count * tv - t * value, (count * tt - t * t) * 2**30)
        assert abs(Fraction(slopes[row]) / SECOND - slope) * span <= bound


def test_decays_have_full_precision():
    """After a 1 and then a 0, the mean is w / (1 + w), for the weight w of the first row."""
    gaps = np.r_[0, 2**60, np.geomspace(1, 3e14, 300).astype(np.int64)]
    times, y = np.c_[np.zeros_like(gaps), gaps] - EPOCH, np.tile([1.0, 0.0], (len(gaps), 1))
    decay_rate = 2.0**-40

    means = run_job(create_job(decay_rate), y, times, np.zeros((1, 2)))[0, :, 1]

    with localcontext(prec=40):
        weights = [(-gap * Decimal(decay_rate)).exp() for gap in gaps.tolist()]
        expected = [float(weight / (1 + weight)) for weight in weights]
    assert_allclose(means, expected, rtol=7e-16, atol=0)


@pytest.mark.parametrize("row_count", [1, 32, 77])
def test_reused_decays_give_the_results_of_separate_times(row_count):
    rng, job = np.random.default_rng(0), create_job(decay_rate=1e-10)
    y, times = rng.normal(size=(13, row_count)), create_times((1, row_count), rng)
    starts = np.zeros((1, row_count))
    expected = run_job(job, y, times.repeat(len(y), axis=0), starts)
    assert_array_equal(run_job(job, y, times, starts), expected)
