"""torch's `make_fx`, and JAX's buffer donation and explicit sharding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpureg
from tests.support.subprocesses import run_script
from tests.support.tensors import compute_polyfit_slopes, import_library

FIRST, SECOND = np.random.default_rng(0).normal(size=(2, 2, 12))


@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_make_fx_graph_computes_from_its_inputs(pre_dispatch):
    torch = import_library("torch")
    from torch.fx.experimental.proxy_tensor import make_fx

    def compute_results(y, x):
        return gpureg.slope(y, 4), gpureg.slope(y, 4, x=x), gpureg.returns(y)

    graph = make_fx(compute_results, pre_dispatch=pre_dispatch)(
        *map(torch.tensor, (FIRST, SECOND[0]))
    )
    trend, beta, returns = graph(*map(torch.tensor, (SECOND, FIRST[0])))
    assert_allclose(trend, compute_polyfit_slopes(SECOND, 4))
    assert_allclose(beta, compute_polyfit_slopes(SECOND, 4, FIRST[0]))
    assert_allclose(returns[:, 1:], SECOND[:, 1:] / SECOND[:, :-1] - 1)
    with pytest.raises(TypeError, match="cannot be traced"):
        make_fx(lambda y: gpureg.ols(y, FIRST[0]).slope, pre_dispatch=pre_dispatch)(trend)


def test_other_torch_modes_are_not_tracing():
    torch = import_library("torch")
    with torch.device("cpu"):
        fit = gpureg.ols(torch.tensor(FIRST), SECOND[0], engine="array")
    assert_allclose(fit.slope, compute_polyfit_slopes(FIRST, 12, SECOND[0])[:, 0])


@pytest.mark.parametrize("is_labeled", [False, True])
def test_jax_fit_outlives_its_donated_inputs(is_labeled):
    import xarray as xr

    jax = import_library("jax")
    # These are too large for the fit to copy.
    values, regressor = np.random.default_rng(1).normal(size=(2, 70_000)).astype("f4")
    y, x = jax.numpy.array(values), jax.numpy.array(regressor)
    fit = gpureg.ols(xr.DataArray(y) if is_labeled else y, x, engine="array")
    jax.block_until_ready(jax.jit(lambda y, x: (y * 0, x * 0), donate_argnums=(0, 1))(y, x))
    assert y.is_deleted()
    assert x.is_deleted()
    slope, intercept = np.polyfit(regressor.astype(float), values, 1)
    assert_allclose(fit.slope, slope, 1e-5)
    assert_allclose(fit.resid, values - slope * regressor - intercept, atol=1e-5)
    assert_allclose(fit.predict(1).fitted, slope + intercept, 1e-5)


def test_jax_arrays_sharded_on_explicit_axes():
    import_library("jax")
    script = """
        import jax
        from functools import partial
        from numpy.lib.stride_tricks import sliding_window_view
        assert_allclose = partial(np.testing.assert_allclose, atol=1e-4)
        y, x = (9 + np.random.default_rng(0).normal(size=(2, 2, 12))).astype("f4")
        mesh = jax.make_mesh((2, 2), ("series", "time"), (jax.sharding.AxisType.Explicit,) * 2)
        sharded_y = jax.device_put(y, jax.NamedSharding(mesh, jax.P("series", "time")))
        sharded_x = jax.device_put(x[0], jax.NamedSharding(mesh, jax.P("time")))

        def fit_windows(x):
            return np.array([np.polyfit(x[i : i + 4], y.T[i : i + 4], 1)[0] for i in range(9)]).T

        trend = jax.jit(lambda y: gpureg.slope(y, 4, min_periods=3, pad=True))(sharded_y)
        first = np.polyfit(range(3), y.T[:3], 1)[0]
        assert_allclose(trend, np.c_[np.full((2, 2), np.nan), first, fit_windows(np.arange(12))])
        assert trend.sharding.spec[0] == "series"
        assert_allclose(gpureg.slope(sharded_y, 4, x=sharded_x), fit_windows(x[0]))
        assert_allclose(gpureg.returns(sharded_y)[:, 1:], y[:, 1:] / y[:, :-1] - 1)
        assert_allclose(gpureg.windows(sharded_y, 4), sliding_window_view(y, 4, 1))
        print("passed")
    """
    environment = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    assert run_script(script, **environment) == "passed"
