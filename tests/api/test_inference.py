"""Standard errors and test statistics at the limits of float64 are correct or NaN."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpureg import Decay, Expanding, Stream, Weights
from tests.support.exact_fits import list_stats, to_fractions
from tests.support.series import make_noise
from tests.support.streams import RELEASED_FILES, make_released_history

WINDOWS = [20, Weights(np.arange(1, 21)), Expanding(), Decay(lam=0.9), Decay(lam=0.9, win=20)]
# The powers of y's scale and of x's scale by which each statistic is multiplied.
DIMENSIONS = {"r2": (0, 0), "corr": (0, 0), "tstat": (0, 0), "intercept_tstat": (0, 0)}
DIMENSIONS |= {"pvalue": (0, 0), "resid_std": (1, 0), "stderr": (1, -1), "ci_low": (1, -1)}


def assert_close_or_nan(actual, expected, rtol, name=""):
    assert_allclose(np.where(np.isnan(actual), expected, actual), expected, rtol, err_msg=name)


def compute_weighted_std(y, weights):
    """Use the pairwise form of the variance, which has no cancellation."""
    is_present = np.isfinite(y)
    y, weights = y[is_present], weights[is_present]
    pair_weights = np.triu(np.outer(weights, weights), 1)
    return np.sqrt(np.sum(pair_weights * (y[:, None] - y) ** 2) / (2 * pair_weights.sum()))


@pytest.mark.parametrize("win", WINDOWS, ids=lambda win: type(win).__name__)
def test_extreme_scales_give_the_scaled_result_or_nan(engine, win):
    exponents = [(0, 0), (-80, 90), (-140, -140), (140, 140), (140, -140), (-140, 140)]
    supported_count = len(exponents)
    exponents += [(e, 0) for e in (-270, -200, -162, -160, -157, 155, 200)] + [(0, -158), (0, 160)]
    y_scale, x_scale = 10.0 ** np.transpose(exponents)[..., None]
    y, x = make_noise(2, 30)
    y[[0, 19, 29]] = 0  # A window's reference value may be 0.
    fit = vars(
        engine("regress", y * y_scale, win, x=x * x_scale, stats=list_stats(1), min_periods=20)
    )
    std = engine("std", y * y_scale, win, min_periods=20) / y_scale
    results = {n: fit[n] / (y_scale**a * x_scale**b) for n, (a, b) in DIMENSIONS.items()}
    for name, result in (results | {"std": std}).items():
        assert np.isfinite(result[:supported_count, -1]).all(), name
        assert_close_or_nan(result, np.broadcast_to(result[0], result.shape), 1e-9, name)


def test_regressors_of_very_different_scales(engine):
    y, a, b, c = make_noise(4, 30)
    expected, actual = (
        engine("regress", y, 20, x=(a * scale, (a + b) / scale, c), stats=list_stats(3)).tstat
        for scale in (1, 1e100)
    )
    assert_allclose(actual, expected, rtol=1e-10)


@pytest.mark.parametrize("win", [252, Expanding(), Decay(lam=0.99)], ids=repr)
def test_small_noise_on_a_steep_trend_is_not_a_perfect_fit(engine, win):
    noise, scales = make_noise(300), 10.0 ** -np.arange(2, 10)[:, None]
    y = np.vstack([noise, np.arange(300) + scales * noise, 3 + 0.1 * np.arange(300)])
    result = engine("regress", y, win, stats=list_stats(0), min_periods=252).resid_std[:, -49:]
    assert_allclose(result[1:3], scales[:2] * result[0], rtol=1e-4)
    assert_close_or_nan(result[1:-1], scales * result[0], 2e-3)
    assert_array_equal(result[-1], 0)


def test_outlier_with_a_leverage_of_1_is_not_a_perfect_fit(engine):
    y, x = make_noise(2, 20)
    y[-1] = x[-1] = 1e15
    assert np.isnan(engine("regress", y, 20, x=x, stats=list_stats(1)).resid_std).all()


@pytest.mark.parametrize("missing_count", [40, 60, 300])
def test_std_of_a_decay_after_many_missing_values(engine, missing_count):
    y = np.r_[make_noise(30), np.full(missing_count, np.nan), 0.5, -1]
    weights = 0.5 ** np.arange(len(y))[::-1]
    expected = [compute_weighted_std(y[:stop], weights[:stop]) for stop in (-1, None)]
    length = len(y)
    for win in Decay(lam=0.5), Decay(lam=0.5, win=length), Weights(weights):
        assert_allclose(engine("std", y, win, min_periods=2, pad=True)[-2:], expected, rtol=1e-12)


@pytest.mark.parametrize("min_periods", [None, 2])
def test_std_of_a_weighted_window_of_several_blocks(engine, min_periods):
    y, weights = np.random.default_rng(0).random((2, 70))
    result = engine("std", y, Weights(weights), min_periods=min_periods)
    assert_allclose(result, [compute_weighted_std(y, weights)], rtol=1e-13)


def test_std_of_a_stream_after_many_missing_values(non_cuda_engine):
    y = np.r_[make_noise(30), np.full(200, np.nan), 0.5]
    stream = Stream(Decay(lam=0.5), stats="std", engine=non_cuda_engine.name)
    stream.extend(non_cuda_engine.asarray(y[None, :-1]))
    expected = compute_weighted_std(y, 0.5 ** np.arange(len(y))[::-1])
    assert_allclose(
        non_cuda_engine.to_numpy(stream.update(non_cuda_engine.asarray(y[-1:])).std),
        [expected],
        rtol=1e-12,
    )


def test_std_of_a_decay_falls_to_0_over_many_zeros(engine):
    result = engine("std", np.r_[make_noise(30), np.zeros(3000)], Decay(lam=0.7))
    assert (result[2500:] < 1e-150).all()
    assert np.isfinite(result[10:]).all()


def make_inputs_with_outliers():
    """Return y and x with an outlier at index 50 of all but the first series."""
    y, x = np.tile(make_noise(2, 1, 700), (1, 5, 1))
    y[1, 50], y[2, 50], x[3, 50], x[4, 49:51] = 1e160, -1.79e308, 1e160, [1e308, -1e308]
    return y, x


def test_decay_recovers_from_a_value_whose_square_overflows(engine):
    y, x = make_inputs_with_outliers()
    fit = vars(engine("regress", y, Decay(lam=0.5), x=x, stats=list_stats(1)))
    fit["std"] = engine("std", y, Decay(lam=0.5))[:3]
    for name, result in fit.items():
        assert np.isnan(result[1:, 50 : 50 + 466]).all(), name
        assert np.isfinite(result[:, 50 + 466 :]).all(), name
        for series in result[1:]:
            assert_allclose(series[50 + 466 :], result[0, 50 + 466 :], 1e-9, 1e-12, err_msg=name)


def test_stream_recovers_from_a_value_whose_square_overflows(non_cuda_engine):
    y, x = map(non_cuda_engine.asarray, make_inputs_with_outliers())
    stream = Stream(Decay(lam=0.5), stats="r2", engine=non_cuda_engine.name)
    stream.extend(y[:, :515], x[:, :515])
    before, after = (
        non_cuda_engine.to_numpy(stream.update(y[:, t], x[:, t]).r2) for t in (515, 516)
    )
    assert np.isnan(before[1:]).all()
    assert_allclose(after, after[0], rtol=1e-9, equal_nan=False)


@pytest.mark.parametrize("version", [1, 3])
def test_saved_std_streams_continue(version):
    (y, _), stream = make_released_history(), Stream.load(RELEASED_FILES / f"std-{version}.gpureg")
    for stop in range(51, 55):
        weights = 0.9 ** np.arange(stop)[::-1]
        expected = [compute_weighted_std(series[:stop], weights) for series in y]
        assert_allclose(stream.update(y[:, stop - 1]).std, expected, rtol=1e-13)


def compute_exact_lts(x, y, kept_count):
    """Return the slope and the intercept of the subset with the least exact residual squares."""
    points, fits = np.array([to_fractions(x), to_fractions(y)]), []
    for subset in combinations(range(len(x)), kept_count):
        means = points[:, subset].sum(axis=1) / kept_count
        centered = points[:, subset] - means[:, None]
        (xx, xy), (_, yy) = centered @ centered.T
        fits.append((yy - xy * xy / xx, xy / xx, means[1] - xy / xx * means[0]))
    return [float(value) for value in min(fits)[1:]]


@pytest.mark.parametrize("distance", [1e13, 1e16, -1e30])
def test_lts_keeps_a_good_point_of_extreme_leverage(fused_engine, distance):
    x, noise = make_noise(2, 6, 9)
    x[:, 4] = distance * np.arange(1, 7)
    y = 3 + 1.7 * x + 0.01 * noise
    fit = fused_engine("regress", y, 9, x=x, method="lts")
    expected = [compute_exact_lts(*series, 7) for series in zip(x, y, strict=True)]
    assert_allclose(np.c_[fit.slope, fit.intercept], expected, rtol=1e-10)
