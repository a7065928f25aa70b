"""The argument `x`: its shapes, its tuple and dict structures, and integer and datetime dtypes."""

from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Expanding
from gpureg._execution import staging
from tests.support.exact_fits import assert_fits, list_stats
from tests.support.series import make_random_walk


def compute_betas(y, x, win, axis=-1):
    y, x = (gpureg.windows(array, win, axis=axis) for array in np.broadcast_arrays(y, x))
    y, x = y - y.mean(-1, keepdims=True), x - x.mean(-1, keepdims=True)
    return (x * y).sum(-1) / (x * x).sum(-1)


@pytest.mark.parametrize("axis", [0, 2, 3])
@pytest.mark.parametrize("broadcast_axes", [(), (1,), (0, 2), (0, 1, 2)])
def test_x_broadcasts_along_any_axes_but_time(engine, broadcast_axes, axis):
    shape = np.array([2, 3, 9, 14])
    y = np.moveaxis(make_random_walk(shape), -1, axis).copy()
    shape[list(broadcast_axes)] = 1
    x = np.moveaxis(make_random_walk(shape, 1)[..., ::-1], -1, axis)
    assert_allclose(engine("slope", y, 6, x=x, axis=axis), compute_betas(y, x, 6, axis), atol=1e-12)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(1, 20_000), (40, 40), (70, 3000)])
def test_one_dimensional_x_runs_along_time(engine, shape, axis):
    y, x = np.moveaxis(make_random_walk(shape), 1, axis).copy(), make_random_walk(shape[1], 1)
    expected = compute_betas(y, np.expand_dims(x, 1 - axis), 30, axis)
    assert_allclose(engine("slope", y, 30, x=x, axis=axis), expected, atol=1e-12)


def test_results_have_the_structure_of_x():
    a, b = make_random_walk(20, 1), make_random_walk(20, 2)
    options = {"engine": "array", "stats": ("pvalue", "slope", "intercept")}
    fit = gpureg.regress(2 * a - 3 * b + 1, 9, x={"mkt": a, 7: list(b)}, **options)
    assert list(fit.slope) == list(fit.pvalue) == ["mkt", 7]
    assert_allclose([fit.slope["mkt"], fit.slope[7], fit.intercept], np.outer([2, -3, 1], [1] * 12))
    (slope,) = gpureg.slope(2 * a, 9, x=(a,))
    assert_allclose(slope, 2)


@pytest.mark.parametrize("offset", [np.int64(18 * 10**17), np.uint64(2**63)])
def test_nanosecond_x_spanning_years_keeps_its_precision(engine, offset):
    steps = np.random.default_rng(0).integers(1, 9, 40)
    steps[20] = 10**17
    x, y = offset + steps.cumsum().astype(offset.dtype), make_random_walk(40)
    fit = engine("regress", y, 6, x=x, stats=("slope", "intercept", "resid", "tstat"))
    assert assert_fits(vars(fit), y, 6, [x]) == 35


def test_large_integers_in_y_keep_their_precision(engine):
    y = 2**62 + np.random.default_rng(0).integers(0, 99, 30)
    assert_allclose(engine("std", y, 6), gpureg.windows(y - 2**62, 6).std(-1, ddof=1), rtol=1e-13)


@pytest.mark.parametrize("unit", ["M8[D]", "M8[ns]", ">m8[12h]"])
def test_slope_on_datetimes_is_per_day(engine, unit):
    days = 20_000 + np.random.default_rng(0).integers(1, 4, 30).cumsum()
    x = days.astype(f"{unit.lstrip('>')[:2]}[D]").astype(unit)
    x[9], y = "NaT", make_random_walk(30)
    options = {"min_periods": 5, "pad": True}
    fit = engine("regress", y, 8, x=x, stats=list_stats(1), **options)
    assert assert_fits(vars(fit), y, 8, [np.where(np.isnat(x), np.nan, days)], **options) == 26


def test_months_and_python_dates_are_converted_to_days():
    months = np.arange("2024-01", "2024-05", dtype="M8[M]")
    for x in months, [date(2024, month, 1) for month in range(1, 5)]:
        assert_allclose(gpureg.slope([0, 31, 60, 91], 3, x=x), 1)


def test_float64_x_is_not_rounded_to_a_float32_y(engine):
    x = 1.7e9 + np.arange(20.0)
    result = engine("slope", np.arange(0, 60, 3, dtype="f4"), 5, x=x)
    assert_array_equal(result, np.full(16, 3, "f4"), strict=True)


def test_masked_x_is_missing_and_masked_y_gives_masked_results():
    y, x = np.ma.array([1.0, 3, 5, 7, 9]), np.ma.array([1, 2, 3, 4, 99], mask=[0, 0, 0, 0, 1])
    assert gpureg.regress(y, 3, x=x, stats="slope").slope.tolist() == [2, 2, None]
    assert gpureg.polyfit(y, 5, 1, engine="array").tolist() == [[1, 2]]


@pytest.mark.parametrize("win", [8, Expanding()])
def test_converted_x_is_correct_across_chunks(engine, monkeypatch, win):
    y, x, options = (
        make_random_walk((23, 130)),
        make_random_walk((23, 130), 1).round(),
        {"pad": True, "min_periods": 5},
    )
    expected = gpureg.slope(y, win, x=x, engine="array", **options)
    monkeypatch.setattr(staging, "MEMORY_BUDGET", 1000)
    assert_allclose(engine("slope", y, win, x=x.astype("i4"), **options), expected, atol=1e-11)


def test_out_may_overlap_x(engine):
    y, x = make_random_walk((9, 4000)), make_random_walk((9, 4000), 1)
    converted = engine.asarray(x.copy())
    gpureg.slope(engine.asarray(y), 10, x=converted, out=converted[:, 9:], engine=engine.name)
    assert_allclose(engine.to_numpy(converted)[:, 9:], compute_betas(y, x, 10), atol=1e-11)


DAYS = [datetime(2024, 1, day) for day in range(1, 5)]
NANOSECOND = np.timedelta64(1, "ns")


@pytest.mark.parametrize("missing", [None, np.nan, pd.NaT])
@pytest.mark.parametrize(
    ("times", "step_in_days"),
    [
        (DAYS, 1),
        ([np.datetime64(day, "s") for day in DAYS], 1),
        ([day.replace(tzinfo=timezone(timedelta(hours=i))) for i, day in enumerate(DAYS)], 23 / 24),
        ([day - DAYS[0] for day in DAYS], 1),
        ([pd.Timestamp(DAYS[0]) + 700 * i * NANOSECOND for i in range(4)], 700 / 86_400e9),
    ],
)
def test_list_of_times_with_a_missing_value(times, step_in_days, missing):
    for x in [missing, *times], np.array([missing, *times], object):
        assert_allclose(
            gpureg.slope(range(5), 3, x=x, engine="array"), [np.nan, *[1 / step_in_days] * 2]
        )


def test_list_of_large_integers_with_a_missing_value():
    values = 17 * 10**17 + 300 * np.arange(4)
    for x in [[*values[:3].tolist(), None]], [np.ma.array(values, mask=[0, 0, 0, 1])]:
        assert_allclose(gpureg.slope([range(4)], 3, x=x, engine="array"), [[1 / 300, np.nan]])
