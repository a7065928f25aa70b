"""Inputs, fixtures and assertions for the tests of Dask arrays."""

from functools import cached_property

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay, Expanding, Weights
from gpureg._containers.adapters import dask_chunks

_RNG = np.random.default_rng(7)
Y = 100 + _RNG.normal(size=(5, 24)).cumsum(1)
Y[1, 7], Y[3, :2], Y[4, 15] = np.nan, np.nan, np.inf
SHARED_X, SERIES_X = _RNG.normal(size=24), _RNG.normal(size=Y.shape)
DATES = np.datetime64("2024-01-01", "ns") + _RNG.integers(1, 10**14, 24).cumsum().astype("m8[ns]")
WINDOWS = [5, Weights([1, 0, 2, 4, 8]), Decay(lam=0.8, win=5), Decay(lam=0.8), Expanding()]
ARRAY_ENGINE = {"engine": "array"}
OLS_STATISTICS = [
    name
    for name, member in vars(gpureg.OLS).items()
    if isinstance(member, cached_property) and name != "effects"  # It needs absorb=.
]


@pytest.fixture(autouse=True)
def configure_dask(request, monkeypatch):
    """Compute in the calling thread, and lower the chunk limits so that short series overlap."""
    if "default_chunk_limits" not in request.fixturenames:
        monkeypatch.setattr(dask_chunks, "MIN_CHUNK_LENGTH", 0)
        monkeypatch.setattr(dask_chunks, "OVERLAP_MULTIPLE", 2)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def default_chunk_limits():
    """Keep `configure_dask` from lowering the chunk limits."""


def flatten_results(results):
    """Return the arrays in nested `Regression` objects, dicts and tuples, keyed by their paths."""
    if isinstance(results, gpureg.Regression):
        results = vars(results)
    elif isinstance(results, tuple):
        results = dict(enumerate(results))
    if not isinstance(results, dict):
        return {(): results}
    return {
        (key, *path): array
        for key, value in results.items()
        for path, array in flatten_results(value).items()
    }


def assert_lazy_results_match(lazy_results, expected_results, tolerance=1e-9):
    """Compare structures and values, and check each chunk against the array's metadata."""
    lazy_arrays, expected_arrays = flatten_results(lazy_results), flatten_results(expected_results)
    assert list(lazy_arrays) == list(expected_arrays)
    lazy_chunks = {
        path: array.to_delayed(optimize_graph=False).ravel().tolist()
        for path, array in lazy_arrays.items()
    }
    actual_arrays, chunks = dask.compute(lazy_arrays, lazy_chunks, optimize_graph=False)
    for path, array in lazy_arrays.items():
        actual = actual_arrays[path]
        expected = np.asanyarray(expected_arrays[path], object if array.dtype == object else None)
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype), path
        assert type(array._meta) is type(expected), path
        for indices, chunk in zip(np.ndindex(array.numblocks), chunks[path], strict=True):
            shape = tuple(sizes[index] for sizes, index in zip(array.chunks, indices, strict=True))
            assert np.shape(chunk) == shape
            assert getattr(chunk, "dtype", object) == array.dtype
        if expected.dtype == object:
            assert_array_equal(actual, expected)
        else:
            assert_array_equal(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
            values = np.ma.getdata(actual), np.ma.getdata(expected)
            assert_allclose(*values, tolerance, tolerance, err_msg=str(path))


def make_uncomputable_array(shape=Y.shape, chunks=(2, 7), dtype=float):
    """Return a Dask array that fails the test if any of its chunks is computed."""

    def raise_assertion_error(chunk):
        raise AssertionError("a chunk was computed")

    meta = np.empty((0,) * len(shape), dtype)
    return da.empty(shape, chunks=chunks).map_blocks(raise_assertion_error, meta=meta)
