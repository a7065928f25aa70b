"""`y` may have any axis, rank, strides and dtype."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._execution import staging
from tests.support.exact import assert_exact
from tests.support.series import make_random_walk

ALL, REVERSED = slice(None), slice(None, None, -1)
VIEWS = {
    "contiguous": (ALL,) * 4,
    "step 2": (slice(None, None, 2),) * 4,
    "reversed": (REVERSED,) * 4,
    "interior": (slice(1, None), slice(1, None), slice(1, -1), slice(2, None)),
    "one row": (slice(1), slice(1), ALL, ALL),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("axis", [0, 1, -2, -1])
def test_any_axis_of_any_view(engine, axis, view):
    base = make_random_walk((3, 4, 5, 19), missing_fraction=0.1)
    y, converted = base[VIEWS[view]], engine.asarray(base)[VIEWS[view]]
    win = min(3, y.shape[axis])
    for options in {}, {"pad": True, "min_periods": 1}:
        result = gpureg.mean(converted, win, axis=axis, engine=engine.name, **options)
        assert_exact("mean", y, engine.to_numpy(result), win, axis=axis, **options)
    assert_array_equal(engine.to_numpy(converted), y)


@pytest.mark.parametrize("shape", [(1, 5000), (3, 3500), (67, 150), (700, 14)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_few_long_and_many_short_series(engine, shape, order):
    y = np.asarray(make_random_walk(shape, missing_fraction=0.01), order=order)
    assert_exact("slope", y, engine("slope", y, 10), 10)


def test_broadcast_read_only_input(engine):
    y = np.broadcast_to(make_random_walk(30), (9, 30))
    assert_exact("slope", y, engine("slope", y, 4), 4)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers_and_booleans_give_float64(engine, dtype):
    y = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 127, (3, 40)).astype(dtype)
    assert_exact("slope", y, engine("slope", y, 6), 6)


@pytest.mark.parametrize("stat", ["slope", "rise_over_run"])
@pytest.mark.parametrize(
    "offset", [np.int64(-(2**63)), np.int64(18 * 10**17), np.uint64(2**64 - 9999)]
)
def test_integers_beyond_float64_precision(engine, stat, offset):
    y = offset + np.arange(0, 9000, 90, dtype=offset.dtype)
    assert_allclose(engine(stat, y, 7), 90, rtol=1e-13)


@pytest.mark.parametrize("engine_name", ["array", "cpu"])
@pytest.mark.parametrize("dtype", [">f8", ">f4", ">i4", "f2", np.longdouble])
def test_big_endian_half_and_long_double_dtypes(engine_name, dtype):
    y = make_random_walk((3, 40)).astype(dtype)
    assert_exact("slope", y, gpureg.slope(y, 6, engine=engine_name), 6)


def test_long_doubles_keep_their_precision():
    y = np.longdouble(2**60) + np.arange(20, dtype=np.longdouble) * 3
    assert_exact("slope", y, gpureg.slope(y, 5), 5)


def test_unaligned_field_of_structured_array():
    records = np.zeros((3, 40), [("flag", "u1"), ("close", "f8")])
    records["close"] = make_random_walk((3, 40))
    assert_exact("slope", records["close"], gpureg.slope(records["close"], 6), 6)


@pytest.mark.parametrize("axis", [0, 1])
def test_converted_input_is_correct_across_chunks(engine, monkeypatch, axis):
    monkeypatch.setattr(staging, "MEMORY_BUDGET", 300)
    y, options = (
        make_random_walk((23, 130)).astype("i4"),
        {"axis": axis, "pad": True, "min_periods": 3},
    )
    assert_exact("slope", y, engine("slope", y, 8, **options), 8, **options)


def test_float32_window_longer_than_2_to_the_24():
    y = np.ones(2**24 + 3, "f4")
    assert_array_equal(gpureg.rise_over_run(y, len(y)), np.zeros(1, "f4"), strict=True)
    y[5] = np.nan
    assert np.isnan(gpureg.rise_over_run(y, len(y))).all()


@pytest.mark.parametrize("dtype", ["f8", "i8"])
def test_masked_values_are_missing(dtype):
    y = np.ma.array([1, 4, 999, 10, 13, 999, 999], dtype, mask=[0, 0, 1, 0, 0, 1, 1])
    result = gpureg.slope(y, 3, min_periods=2)
    assert_array_equal(result.mask, [0, 0, 0, 0, 1])
    assert_allclose(result.compressed(), 3)
    assert y.data[2] == 999


def test_sequences_and_none():
    assert_array_equal(gpureg.mean([1, None, 3, 5], 2), [np.nan, np.nan, 4])
    rows = [[np.ma.array([1, 999, 3], mask=[0, 1, 0])], [[1, 2, 3]]]
    assert_array_equal(gpureg.mean(rows, 3, min_periods=2), [[[2]], [[2]]])
    assert_array_equal(gpureg.mean(range(3), 2), [0.5, 1.5])


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [((0, 9), {}, (0, 7)), ((2, 0), {"pad": True}, (2, 0)), ((2, 1), {"pad": True}, (2, 1))],
)
def test_empty_and_short_series(engine, shape, options, expected):
    assert_array_equal(engine("slope", np.ones(shape), 3, **options), np.full(expected, np.nan))


def test_padded_window_length_may_exceed_int64(engine):
    result = engine("mean", np.array([2.0, 4.0, 9.0]), 10**30, pad=True, min_periods=2)
    assert_allclose(result, [np.nan, 3, 5], rtol=1e-15)


def test_result_has_the_memory_order_of_the_input():
    assert gpureg.slope(np.asfortranarray(make_random_walk((5, 30))), 3).flags.f_contiguous
