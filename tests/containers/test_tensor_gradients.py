"""Traced and differentiated torch tensors and JAX arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpureg
from gpureg import Decay, Expanding, Weights
from tests.support.tensors import X, Y, compute_polyfit_slopes, import_library

IRREGULAR_Y = Y.copy()  # It has NaN, an infinity and a constant range.
IRREGULAR_Y[0, [0, 17]], IRREGULAR_Y[0, 30], IRREGULAR_Y[1, 10:20] = np.nan, np.inf, 3


def bind_regress(win, stats=("slope", "intercept", "r2", "corr", "tstat", "resid"), **options):
    return lambda y, x, **overrides: vars(
        gpureg.regress(y, win, x=x, stats=stats, **options, **overrides)
    )


def bind_function(function, *arguments, **options):
    return lambda y, x, **overrides: {
        "": getattr(gpureg, function)(y, *arguments, **options, **overrides)
    }


def fit_two_regressors(y, x, **overrides):
    return gpureg.slope(
        y, 7, x={"a": x, "b": x * x}, min_periods=6, fit_intercept=False, **overrides
    )


CALLS = {
    "slope": bind_function("slope", 5, pad=True),
    "slope with missing values": bind_function("slope", 6, min_periods=3, pad=True),
    "slope with min_r2": bind_function("slope", 5, min_r2=0.3),
    "std": bind_function("std", 5),
    "weighted mean": bind_function("mean", Weights(np.arange(35.0)), min_periods=9),
    "ewma": bind_function("mean", Decay(lam=0.7)),
    "rise": bind_function("rise_over_run", 5, min_periods=2),
    "rise, full": bind_function("rise_over_run", 3),
    "parabola": bind_function("polyfit", 6, 2),
    "cubic with missing values": bind_function("polyfit", 7, 3, min_periods=6),
    "expanding cubic": bind_function("polyfit", Expanding(), 3, min_periods=6),
    "plain": bind_regress(6),
    "missing values": bind_regress(6, min_periods=4, pad=True),
    "weights": bind_regress(Weights([1, 0, 2, 3, 4, 5])),
    "weights with missing values": bind_regress(Weights([1, 2, 3, 4, 5]), min_periods=4),
    "expanding": bind_regress(Expanding(), min_periods=4),
    "decay": bind_regress(Decay(lam=0.8), min_periods=4),
    "cut-off decay": bind_regress(Decay(lam=0.8, win=6), min_periods=5),
    "two regressors": fit_two_regressors,
    "returns": lambda y, x, **_: {"": gpureg.returns(y)},
    "log returns": lambda y, x, **_: {"": gpureg.returns(y, log=True)},
}


def compute_loss(xp, results):
    """Return a loss that masks NaN only after a nonlinear function, as callers of `nansum` do."""
    return sum(xp.nansum(xp.tanh(result)) for result in results.values())


def assert_gradients_match_differences(call, gradients, tolerance):
    """Compare with central differences, in a direction that keeps constant windows constant."""
    assert all(np.isfinite(gradient).all() for gradient in gradients)
    assert not gradients[0][~np.isfinite(IRREGULAR_Y)].any()
    dy, dx = np.where(IRREGULAR_Y == 3, 0.5, np.cos(Y * 50)), np.sin(X * 50)
    lower_loss, upper_loss = (
        compute_loss(np, call(IRREGULAR_Y + step * dy, X + step * dx, engine="array"))
        for step in (-1e-7, 1e-7)
    )
    derivative = (gradients[0] * dy).sum() + (gradients[1] * dx).sum()
    assert derivative == pytest.approx(
        (upper_loss - lower_loss) / 2e-7, rel=tolerance, abs=tolerance
    )


@pytest.mark.parametrize("name", CALLS)
def test_torch_gradients(name):
    torch = import_library("torch")
    inputs = [torch.tensor(array, requires_grad=True) for array in (IRREGULAR_Y, X)]
    results = CALLS[name](*inputs)
    for key, expected in CALLS[name](IRREGULAR_Y, X, engine="array").items():
        assert_allclose(results[key].detach(), expected, rtol=1e-8, atol=1e-10)
    gradients = torch.autograd.grad(compute_loss(torch, results), inputs, materialize_grads=True)
    assert_gradients_match_differences(
        CALLS[name], [gradient.numpy() for gradient in gradients], 1e-5
    )


@pytest.mark.parametrize("name", ["slope", "std", "weighted mean", "ewma", "log returns"])
def test_jax_gradients(name):
    """Each case has a different kind of loop. x64 is disabled."""
    jax = import_library("jax")
    gradient = jax.grad(lambda *inputs: compute_loss(jax.numpy, CALLS[name](*inputs)), (0, 1))
    assert_gradients_match_differences(
        CALLS[name], jax.device_get(jax.jit(gradient)(IRREGULAR_Y, X)), 1e-4
    )


def test_jax_traces_accumulate_in_float64():
    jax = import_library("jax")
    y, days = (1e4 + Y).astype(np.float32), np.arange(40) ** 2
    dates = np.datetime64("2020-01-01", "ns") + days.astype("m8[D]")
    result = jax.jit(jax.vmap(lambda row: gpureg.slope(row, 6, x=dates)))(y)
    assert result.dtype == np.float32
    assert_allclose(result, compute_polyfit_slopes(y.astype(float) - 1e4, 6, days), rtol=1e-6)
    assert not jax.config.jax_enable_x64

    cubics = jax.jit(lambda y: gpureg.polyfit(y, Expanding(), 3))(y)
    assert_allclose(cubics[:, -1], np.polyfit(np.arange(40), y.T.astype(float), 3)[::-1].T, 1e-6)


def test_jaxpr_does_not_grow_with_the_window():
    jax = import_library("jax")

    def count_jaxpr_lines(win):
        return str(jax.make_jaxpr(lambda y: gpureg.std(y, win))(np.zeros(4000))).count("\n")

    assert count_jaxpr_lines(Weights(np.ones(3000))) < 1.2 * count_jaxpr_lines(Weights(np.ones(40)))
    assert count_jaxpr_lines(3000) < 1.2 * count_jaxpr_lines(5)


def test_constant_inside_a_trace_runs_on_the_fused_engine():
    jax = import_library("jax")
    y = jax.device_put(Y)
    assert_allclose(
        jax.jit(lambda: gpureg.slope(y, 5, engine="cpu"))(), compute_polyfit_slopes(Y, 5), atol=1e-6
    )


def test_gradient_depends_only_on_its_window():
    torch = import_library("torch")
    y = torch.tensor(np.r_[1e300, np.nan, [2] * 6, Y[0, :6], -np.inf, 1e-300], requires_grad=True)
    gpureg.regress(y, 6, stats="r2", min_periods=3).r2[8].backward()
    window = torch.tensor(Y[0, :6], requires_grad=True)
    (torch.corrcoef(torch.stack([window, torch.arange(6.0)]))[0, 1] ** 2).backward()
    assert_allclose(y.grad, np.r_[[0] * 8, window.grad.numpy(), 0, 0])


def test_gradients_at_constant_values():
    torch = import_library("torch")
    y = torch.full((3,), 2.0, requires_grad=True)
    for result, expected in (
        (gpureg.slope(y, 3)[0], [-0.5, 0, 0.5]),
        (gpureg.std(y, 3)[0], [0, 0, 0]),
        (gpureg.returns(y, log=True)[1], [-0.5, 0.5, 0]),
        (gpureg.windows(y, 2).sum(), [1, 2, 1]),
        (gpureg.slope(y, 9, pad=True).nansum(), [0, 0, 0]),
    ):
        assert torch.autograd.grad(result, y)[0].tolist() == expected


def test_first_and_second_derivatives_in_x():
    torch = import_library("torch")
    y, x = torch.tensor(IRREGULAR_Y[:, 14:23].T), torch.tensor(X[:9], requires_grad=True)

    def compute_beta(x):
        return gpureg.slope(y, 4, x=x, axis=0).nan_to_num()

    assert torch.autograd.gradcheck(compute_beta, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(compute_beta, x, fast_mode=True)


def test_torch_func_transforms():
    torch = import_library("torch")
    y = torch.tensor(Y)
    assert_allclose(
        torch.func.vmap(lambda row: gpureg.slope(row, 5))(y), compute_polyfit_slopes(Y, 5)
    )
    gradient = torch.func.grad(lambda row: gpureg.slope(row, 3)[0] * gpureg.slope(y, 5)[0, 0])
    assert_allclose(
        gradient(y[0, :3]), np.array([-0.5, 0, 0.5]) * compute_polyfit_slopes(Y, 5)[0, 0]
    )


REJECTED_CALLS = {
    "method='lad'": lambda y: gpureg.slope(y, 5, method="lad"),
    "'pvalue'": lambda y: gpureg.regress(y, 5, stats="pvalue"),
    "engine='cpu'": lambda y: gpureg.slope(y, 5, engine="cpu"),
    "by=": lambda y: gpureg.slope(y, 5, by=np.zeros(40), time=False),
    "ols": lambda y: gpureg.ols(y, X),
    "x is": lambda y: gpureg.slope(Y, 5, x=y),
    "weights is": Weights,
}


@pytest.mark.parametrize("cause", REJECTED_CALLS)
def test_call_that_would_drop_a_gradient_is_rejected(cause):
    torch = import_library("torch")
    jax = import_library("jax")
    for call in (
        lambda: REJECTED_CALLS[cause](torch.tensor(X, requires_grad=True)),
        lambda: jax.jit(REJECTED_CALLS[cause])(X),
    ):
        with pytest.raises((TypeError, ValueError), match=f"{cause}.*traced or differentiated.*; "):
            call()
