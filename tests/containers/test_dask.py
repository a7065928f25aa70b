"""The moving functions give the eager results for Dask arrays with any chunks."""

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from hypothesis import given
from hypothesis import strategies as st

import gpureg
from gpureg import Decay, Expanding
from tests.support.dask_arrays import (
    ARRAY_ENGINE,
    DATES,
    SERIES_X,
    SHARED_X,
    WINDOWS,
    Y,
    assert_lazy_results_match,
)
from tests.support.dask_arrays import configure_dask as configure_dask
from tests.support.dask_arrays import default_chunk_limits as default_chunk_limits

CHUNKS = {"series": (2, -1), "time": (-1, 7), "both": (3, 10), "short": (3, 2)}

parametrize_chunks = pytest.mark.parametrize("chunks", CHUNKS.values(), ids=CHUNKS)


def assert_matches_numpy(function, y, chunks, *arguments, tolerance=1e-9, **options):
    lazy_results = function(da.from_array(y, chunks), *arguments, **options)
    assert_lazy_results_match(lazy_results, function(y, *arguments, **options), tolerance)


@parametrize_chunks
@pytest.mark.parametrize("pad", [False, True])
def test_every_moving_function(chunks, pad):
    options = {"pad": pad, "min_periods": 3, **ARRAY_ENGINE}
    for function in gpureg.slope, gpureg.mean, gpureg.std, gpureg.rise_over_run:
        assert_matches_numpy(function, Y, chunks, 5, **options)
    assert_matches_numpy(gpureg.polyfit, Y, chunks, 5, 2, **options)
    assert_matches_numpy(gpureg.returns, Y, chunks, log=pad)
    assert_matches_numpy(gpureg.windows, Y, chunks, 5)


@pytest.mark.parametrize("chunks", [CHUNKS["both"], CHUNKS["short"]])
@pytest.mark.parametrize("win", WINDOWS, ids=repr)
def test_every_window_type_with_and_without_padding(chunks, win):
    stats = ("slope", "intercept", "forecast", "pvalue", "nobs")
    assert_matches_numpy(
        gpureg.regress, Y, chunks, win, stats=stats, pad=True, min_periods=3, **ARRAY_ENGINE
    )
    assert_matches_numpy(gpureg.slope, Y, chunks, win, **ARRAY_ENGINE)


def draw_chunk_sizes(size):
    """Return a strategy for chunk sizes that sum to `size`. Some may be 0."""
    boundaries = st.lists(st.integers(0, size), max_size=4)
    return boundaries.map(lambda offsets: tuple(np.diff([0, *sorted(offsets), size]).tolist()))


@given(st.data())
def test_any_shape_axis_and_chunks(data):
    shape = data.draw(st.lists(st.integers(0, 3), max_size=2))
    axis, length = data.draw(st.integers(0, len(shape))), data.draw(st.integers(0, 30))
    shape.insert(axis, length)
    win = data.draw(st.integers(2, 8))
    pad = win > length or data.draw(st.booleans())
    y, x = np.random.default_rng(length).normal(size=(2, *shape))
    lazy_y, lazy_x = (
        da.from_array(a, data.draw(st.tuples(*map(draw_chunk_sizes, shape)))) for a in (y, x)
    )
    options = {"axis": axis, "pad": pad, "min_periods": 2, **ARRAY_ENGINE}
    with dask.config.set({"array.chunk-size": data.draw(st.sampled_from([64, 2**27]))}):
        trend = gpureg.polyfit(lazy_y, win, 1, **options)
        beta = gpureg.slope(lazy_y, win, x=lazy_x, **options)
    expected = gpureg.polyfit(y, win, 1, **options), gpureg.slope(y, win, x=x, **options)
    assert_lazy_results_match((trend, beta), expected)


@pytest.mark.parametrize("chunks", [((0, 0), (0, 0)), ((0, 0), (3, 0, 3)), ((2, 0, 1), (0, 0))])
def test_empty_arrays(chunks):
    y = np.empty(tuple(map(sum, chunks)))
    assert_matches_numpy(gpureg.mean, y, chunks, 2, pad=True, **ARRAY_ENGINE)
    assert_matches_numpy(gpureg.returns, y, chunks)


@pytest.mark.parametrize(("win", "chunk"), [(20, 15), (20, 100), (100, 70), (400, 300)])
@pytest.mark.usefixtures("default_chunk_limits")
def test_long_series_on_the_fused_engine(win, chunk):
    y = np.random.default_rng(win).normal(size=(3, 1700))
    assert_matches_numpy(gpureg.slope, y, (2, chunk), win, pad=win == 20)


@pytest.mark.parametrize("is_x_lazy", [False, True])
@pytest.mark.parametrize(
    "x",
    [
        SHARED_X,
        SERIES_X,
        SERIES_X[:1],
        DATES,
        np.where(np.arange(24) == 9, np.datetime64("NaT", "ns"), DATES),
        np.arange(24).astype("M8[M]"),
        2**60 + np.arange(24) ** 2,
        np.ma.masked_greater(SERIES_X, 1.5),
        (SHARED_X, SERIES_X),
        {"market": SHARED_X, ("a", 1): DATES},
    ],
)
def test_regressors(x, is_x_lazy):
    def to_dask(x):
        if isinstance(x, dict):
            return {key: to_dask(value) for key, value in x.items()}
        return tuple(map(to_dask, x)) if isinstance(x, tuple) else da.from_array(x, 4)

    options = {"stats": ("slope", "resid"), "pad": True, "min_periods": 4, **ARRAY_ENGINE}
    actual = gpureg.regress(
        da.from_array(Y, (3, 10)), 6, x=to_dask(x) if is_x_lazy else x, **options
    )
    assert_lazy_results_match(actual, gpureg.regress(Y, 6, x=x, **options))


def test_shared_regressor_follows_the_time_axis():
    assert_matches_numpy(
        gpureg.slope, Y.T, (7, 2), 5, x=[None, *SHARED_X[1:]], axis=0, **ARRAY_ENGINE
    )
    assert_matches_numpy(
        gpureg.slope, Y.T, (7, 2), 5, x=DATES.astype("M8[us]").tolist(), axis=0, **ARRAY_ENGINE
    )


@pytest.mark.parametrize("dtype", ["?", "i2", "i8", "f2", "f4", ">f8"])
def test_dtypes(dtype):
    y = (SERIES_X * 3).astype("i2").astype(dtype)
    assert_matches_numpy(gpureg.slope, y, (3, 7), 4, tolerance=1e-5, **ARRAY_ENGINE)
    assert_matches_numpy(gpureg.slope, y, (3, 7), 4, x=SHARED_X, tolerance=1e-5, **ARRAY_ENGINE)
    assert_matches_numpy(gpureg.returns, y, (3, 7))
    assert_matches_numpy(gpureg.windows, y, (3, -1), 4)


@parametrize_chunks
def test_masked_chunks(chunks):
    y = np.ma.masked_greater((SERIES_X * 10).astype(int), 15)
    assert_matches_numpy(gpureg.regress, y, chunks, 5, pad=True, min_periods=4, **ARRAY_ENGINE)
    assert_matches_numpy(gpureg.mean, y, chunks, Expanding(), **ARRAY_ENGINE)
    assert_matches_numpy(gpureg.polyfit, y, chunks, 5, 1, **ARRAY_ENGINE)
    assert_matches_numpy(gpureg.windows, y, chunks, 3)


@pytest.mark.parametrize("win", [3, Decay(lam=0.7)], ids=repr)
@pytest.mark.parametrize(("rows", "chunks"), [(0, 5), (slice(None), (2, 5))])
def test_long_tables(win, rows, chunks):
    order = np.random.default_rng(1).permutation(27)[:24]
    keys = {"by": np.array(list("abc"))[order % 3], "time": order // 3}
    assert_matches_numpy(
        gpureg.regress, Y[rows], chunks, win, x=SHARED_X, min_periods=2, **keys, **ARRAY_ENGINE
    )
    assert_matches_numpy(gpureg.returns, Y[rows], chunks, **keys)


def test_xarray_keeps_its_labels_and_stays_lazy():
    coords = {"day": DATES, "stock": list("abcde")}
    y = xr.DataArray((SERIES_X.T * 10).astype(int), coords, ("day", "stock"))
    x = xr.DataArray(SHARED_X, {"day": DATES})[2:]

    def call_functions(y, x):
        fit = gpureg.ols(y, {"market": x}, axis="day", **ARRAY_ENGINE)
        return [
            gpureg.slope(y, 5, x=x, axis="day", **ARRAY_ENGINE),
            gpureg.polyfit(y, 5, 2, axis="day", min_periods=3, **ARRAY_ENGINE),
            gpureg.windows(y, 3, axis="day"),
            gpureg.mean(y.to_dataset(name="close"), 3, axis="day", **ARRAY_ENGINE)["close"],
            *(fit.slope["market"], fit.resid, fit.conf_int()),
            fit.predict({"market": x[:3]}).pi_low,
        ], fit

    with Callback(start=lambda _: pytest.fail("computed")):
        actual, lazy_fit = call_functions(y.chunk(day=4, stock=2), x.chunk(day=9))
    expected, fit = call_functions(y, x)
    for lazy_array, expected_array in zip(actual, expected, strict=True):
        assert_lazy_results_match(lazy_array.data, expected_array.data)
        xr.testing.assert_allclose(lazy_array.compute(), expected_array)
    assert str(lazy_fit.summary()) == str(fit.summary())
