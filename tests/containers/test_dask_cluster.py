"""A job runs on a local cluster that cannot hold its data."""

import os

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpureg
from tests.support.dask_arrays import (
    ARRAY_ENGINE,
    DATES,
    Y,
    assert_lazy_results_match,
)
from tests.support.dask_arrays import configure_dask as configure_dask
from tests.support.dask_arrays import default_chunk_limits as default_chunk_limits


@pytest.mark.usefixtures("default_chunk_limits")
def test_job_larger_than_the_cluster_memory(tmp_path, monkeypatch):
    import zarr
    from distributed import Client, LocalCluster

    monkeypatch.delenv("GPUREG_NUM_THREADS", raising=False)
    # Dask imports CuPy if it can, and the CUDA libraries alone would exceed a worker's limit.
    (tmp_path / "cupy.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    memory_limit, shape, chunks = 320 * 10**6, (8000, 5500), (1000, 550)
    assert np.prod(shape) * 8 > memory_limit  # With the result, it exceeds both workers' memory.
    # Zarr stores no chunk that holds only its fill value, so few series need to be written.
    prices = zarr.create_array(
        tmp_path / "prices", shape=shape, chunks=chunks, dtype="f8", fill_value=100
    )
    rows = [0, 999, 1000, 7999]
    prices.oindex[rows] = y = 100 + np.random.default_rng(2).normal(size=(4, shape[1])).cumsum(1)
    # A worker that paused for its imports' memory would never resume, and the test would hang.
    config = {"distributed.worker.memory.pause": False, "distributed.worker.profile.enabled": False}
    with (
        dask.config.set(config),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path),
        ) as cluster,
        Client(cluster) as client,
        dask.config.set(scheduler="distributed"),  # A worker's restart cannot pickle a Client.
    ):
        worker_pids = client.run(os.getpid)
        gpureg.slope(da.from_zarr(prices), 5, **ARRAY_ENGINE).to_zarr(str(tmp_path / "slopes"))
        assert set(client.run(gpureg.get_threads).values()) == {1}

        fit = gpureg.ols(da.from_array(Y, (1, 5)), DATES, **ARRAY_ENGINE)
        expected = gpureg.ols(Y, DATES, **ARRAY_ENGINE)
        assert_lazy_results_match((fit.slope, fit.resid), (expected.slope, expected.resid))
        assert client.run(os.getpid) == worker_pids  # No worker was killed for its memory use.

    slopes = zarr.open_array(tmp_path / "slopes")
    assert slopes.shape == (shape[0], shape[1] - 4)
    assert_allclose(slopes.oindex[rows], gpureg.slope(y, 5, **ARRAY_ENGINE), atol=1e-12)
    assert not slopes[1:999].any()
    assert "GPUREG_NUM_THREADS" not in os.environ
