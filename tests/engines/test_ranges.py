"""Every engine's `RangeRunner`, against a weighted least-squares fit of each range by itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpureg import _engines
from gpureg._engines.array import ranges as array_ranges
from gpureg._engines.range_interface import RangeJob
from gpureg._math.accumulators.selection import select_accumulator
from gpureg._math.model import Column, Model

STATS = ("mean", "slope", "intercept", "fitted")
EPOCH = 1_700_000_000 * 10**9


def create_starts(kind, times, rng):
    indices = np.arange(times.shape[-1])
    if kind == "groups":
        return np.broadcast_to(indices - indices % 307, times.shape)
    if kind == "unordered":
        return (indices * rng.random(times.shape) ** 0.2).astype(int)
    duration = {"short": 5, "long": 400}[kind] * 10**9
    return np.array([np.searchsorted(row, row - duration, "right") for row in times])


def fit_range(y, x, times, decay_rate):
    """Return `STATS` for one range. Without `x`, the regressor is seconds since its first value."""
    weights = np.exp(-decay_rate * (times[-1] - times))
    is_valid = np.isfinite(y)
    if not is_valid.any():
        return [np.nan] * 4
    x = (times - times[is_valid][0]) / 1e9 if x is None else x
    last_x, x, y, weights = x[-1], x[is_valid], y[is_valid], weights[is_valid]
    x_mean, y_mean = np.average(x, weights=weights), np.average(y, weights=weights)
    if np.ptp(x) == 0:
        return [y_mean, np.nan, np.nan, np.nan]
    slope = np.sum(weights * (x - x_mean) * (y - y_mean)) / np.sum(weights * (x - x_mean) ** 2)
    return [y_mean, slope, y_mean - slope * x_mean, y_mean + slope * (last_x - x_mean)]


def run_job(engine, job, inputs, times, starts):
    library = "numpy" if type(engine.asarray(times)) is np.ndarray else "other"
    out = engine.asarray(np.zeros((job.accumulator.output_count, *inputs[0].shape)))
    arrays = [engine.asarray(array) for array in (*inputs, times, starts)]
    _engines.load_range_runner(engine.name, library)(job, arrays[:-2], *arrays[-2:], out)
    return engine.to_numpy(out)


@pytest.mark.parametrize("kind", ["short", "long", "groups", "unordered"])
@pytest.mark.parametrize(
    ("has_x", "decay_rate", "time_series_count", "start_dtype"),
    [(False, 0, 1, "i4"), (True, 0, 2, "i8"), (False, 1e-11, 2, "i4")],
)
def test_ranges_match_separate_fits(
    engine, monkeypatch, kind, has_x, decay_rate, time_series_count, start_dtype
):
    for name in "MAX_NUMPY_TEMPORARY_SIZE", "MAX_TEMPORARY_SIZE":
        monkeypatch.setattr(array_ranges, name, 2**14)
    rng, shape = np.random.default_rng(3), (2, 701)
    steps = rng.choice([0, 1, 2, 90], (time_series_count, shape[1]), p=[0.3, 0.49, 0.2, 0.01])
    times = EPOCH + steps.cumsum(axis=1) * 10**9
    starts = create_starts(kind, times, rng).astype(start_dtype)
    y, x = 100 + rng.normal(size=shape).cumsum(axis=1), rng.normal(size=(1, shape[1]))
    y[rng.random(shape) < 0.1] = np.nan
    columns = (Column(),) * (1 + has_x)
    model = Model(STATS, True, columns=columns, has_decay=decay_rate > 0)
    model = model._replace(timestamp_dtype="int64", time_unit=1e9)
    job = RangeJob(select_accumulator(model), 1, decay_rate=decay_rate)

    actual = run_job(engine, job, [y, x][: len(columns)], times, starts)

    expected = np.empty_like(actual)
    for series, row in np.ndindex(shape):
        rows = slice(starts[series % len(starts), row], row + 1)
        own_times, own_x = times[series % len(times), rows], x[0, rows] if has_x else None
        expected[:, series, row] = fit_range(y[series, rows], own_x, own_times, decay_rate)
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-11)
