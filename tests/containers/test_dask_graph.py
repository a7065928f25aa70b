"""Dask graphs are built lazily, with bounded chunks, shared tasks and deterministic names."""

import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest

import gpureg
from gpureg import Decay, Expanding, Weights
from gpureg._engines.cpu import build
from gpureg._execution import pipeline
from gpureg._ols import array_fit
from tests.support.dask_arrays import (
    ARRAY_ENGINE,
    DATES,
    OLS_STATISTICS,
    SERIES_X,
    SHARED_X,
    WINDOWS,
    Y,
    make_uncomputable_array,
)
from tests.support.dask_arrays import configure_dask as configure_dask
from tests.support.dask_arrays import default_chunk_limits as default_chunk_limits


def record_calls(monkeypatch, module, name, has_values):
    """Return a list that grows with each call of `module.name` for which `has_values` is true."""
    calls, function = [], getattr(module, name)

    def call_and_record(*arguments):
        if has_values(*arguments):
            calls.append(name)
        return function(*arguments)

    monkeypatch.setattr(module, name, call_and_record)
    return calls


@pytest.mark.usefixtures("default_chunk_limits")
def test_results_keep_suitable_chunks():
    y = make_uncomputable_array((100, 1003), (40, 100))
    assert gpureg.slope(y, 20, pad=True).chunks == y.chunks
    assert gpureg.slope(y, 20).chunks == (y.chunks[0], (100,) * 9 + (84,))


@pytest.mark.parametrize(
    "call",
    [
        lambda y: gpureg.mean(y, Expanding()),
        lambda y: gpureg.slope(y, 2000),
        lambda y: gpureg.slope(y, 2, by=np.arange(10**4) % 7, time=False),
        lambda y: gpureg.ols(y, np.arange(10**4)).resid,
    ],
)
@pytest.mark.usefixtures("default_chunk_limits")
def test_chunks_that_get_longer_hold_fewer_series(call):
    y = make_uncomputable_array((10**4, 10**4), (10**4, 500))
    assert np.prod(call(y).chunksize) <= np.prod(y.chunksize)


@pytest.mark.parametrize(("shape", "chunks"), [((5000, 2000), -1), ((10**8,), 10**7)])
@pytest.mark.usefixtures("default_chunk_limits")
def test_many_outputs_stay_within_the_chunk_size(shape, chunks):
    assert (
        np.prod(gpureg.windows(make_uncomputable_array(shape, chunks), 50).chunksize) * 8 <= 2**27
    )


def test_nothing_is_computed_or_compiled_early(monkeypatch):
    monkeypatch.setattr(build, "build_kernel", lambda _: pytest.fail("compiled"))
    y, x = make_uncomputable_array(), make_uncomputable_array((24,), 5, "M8[s]")
    gpureg.regress(y, 5, x=(x, y), stats=("pvalue", "ci_low"))
    gpureg.slope(y, 5, method="lts")
    fit = gpureg.ols(y, x, weights=y, cov="HAC")
    assert all(isinstance(getattr(fit, name), da.Array) for name in OLS_STATISTICS)
    fit.conf_int(), fit.breusch_pagan(), fit.predict(x)
    assert "(5,)" in repr(fit)


def test_statistics_share_one_pass(monkeypatch):
    y = da.from_array(Y, (3, 12))
    moving_calls = record_calls(monkeypatch, pipeline, "run_eager", lambda plan, *_: plan.job)
    dask.compute(vars(gpureg.regress(y, 5, **ARRAY_ENGINE)))
    assert len(moving_calls) == 4

    solver_calls = record_calls(
        monkeypatch, array_fit, "solve_sample", lambda sample, *_: sample.y.size
    )
    fit = gpureg.ols(y, SHARED_X, **ARRAY_ENGINE)
    dask.compute(fit.slope, fit.r2, fit.resid, fit.conf_int(0.9), *fit.predict(0))
    assert len(solver_calls) == 2
    fit.summary()
    assert len(solver_calls) == 4


def build_task_names():
    """Return the Dask names of many calls that differ in one argument each."""
    y, square = da.from_array(Y, (3, 12)), np.arange(36.0).reshape(6, 6)
    ones = np.ones(2000)
    windows = [*WINDOWS, 6, Decay(lam=0.81), Decay(lam=0.8, win=6), Weights([1, 0, 2, 4, 9])]
    windows += [Weights(ones), Weights(np.where(np.arange(2000) == 1000, 2, ones))]
    slope_options = [
        {"min_periods": 3},
        {"min_r2": 0.5},
        {"min_r2": 0.6},
        {"axis": 0},
        ARRAY_ENGINE,
        {},
    ]
    slope_options += [{"x": x} for x in (SHARED_X, -SHARED_X, DATES, DATES.view("i8"), y)]
    slope_options += [{"x": np.ma.masked_greater(SHARED_X, limit)} for limit in (0, 1)]
    slope_options += [{"method": "lts", "keep": keep} for keep in (0.6, 0.8)]
    slope_options += [{"by": np.arange(24) % n, "time": False} for n in (2, 3)]
    ols_options = [{}, {"cov": "HC1"}, {"cov": "HAC", "lags": 1}, {"cov": "HAC", "lags": 2}]
    ols_options += [{"weights": SERIES_X**2}, {"fit_intercept": False}]
    ols_options += [{"by": np.arange(24) % n} for n in (2, 3)]
    fit = gpureg.ols(y, SHARED_X)
    arrays = [
        *(gpureg.slope(y, win, pad=True) for win in windows),
        *(gpureg.slope(y, 4, **options) for options in slope_options),
        *(gpureg.slope(da.ones((6, 6)), 3, x=x) for x in (square, square.T)),
        *(gpureg.regress(y, 5, stats="ci_low", level=level).ci_low for level in (0.9, 0.8)),
        *(gpureg.returns(y, log=log) for log in (False, True)),
        *(gpureg.ols(y, SHARED_X, **options).stderr for options in ols_options),
        *(fit.slope, fit.conf_int(0.9), fit.conf_int(0.8), fit.breusch_pagan(koenker=False).lm),
        *(*fit.breusch_pagan(), *fit.predict(1), *fit.predict(2), *fit.predict(1, level=0.5)),
    ]
    return [array.name for array in arrays]


def test_task_names_are_deterministic_and_unique():
    with dask.config.set({"tokenize.ensure-deterministic": True}):
        names = build_task_names()
        assert build_task_names() == names
    assert len(set(names)) == len(names)


def test_client_needs_no_gpu_for_cupy_chunks():
    cp = pytest.importorskip("cupy")
    memory = cp.cuda.MemoryPointer(cp.cuda.UnownedMemory(0, 0, None, 0), 0)
    y = make_uncomputable_array().map_blocks(cp.asarray, meta=cp.ndarray((0, 0), "i4", memory))
    fit = gpureg.ols(y, SHARED_X)
    for array in (
        gpureg.slope(y, 12, x=y),
        gpureg.regress(y, Decay(lam=0.9), x=DATES).r2,
        gpureg.polyfit(y, 5, 2, pad=True),
        *(fit.slope, fit.conf_int(), fit.predict([1, 2]).fitted),
    ):
        assert (type(array._meta), array.dtype) == (cp.ndarray, np.float64)
    assert type(fit.reason._meta) is np.ndarray


def test_client_without_a_gpu_is_told_to_omit_the_engine(monkeypatch):
    def require_device():
        raise gpureg.EngineUnavailableError("no GPU")

    monkeypatch.setattr("gpureg._lib.cuda_runtime.require_device", require_device)
    with pytest.raises(gpureg.EngineUnavailableError, match="leave engine= out"):
        gpureg.slope(make_uncomputable_array(), 7, engine="cuda")


def test_gpureg_does_not_import_dask():
    code = "import sys, gpureg; gpureg.returns([1, 2]); sys.exit('dask' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
