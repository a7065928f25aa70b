"""`regress` and `std`, for every kind of window and regressor, against exact arithmetic."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay, Expanding, Weights
from tests.support.exact_fits import (
    assert_fits,
    assert_regress_is_exact,
    get_window_weights,
    list_stats,
)
from tests.support.series import make_random_walk
from tests.support.window_strategies import WINDOW_KINDS, draw_window


def draw_adversarial_values(draw, rng, shape):
    """Draw ticks at any offset and scale, with constant ranges, outliers and missing values."""
    offset, scale = draw(st.sampled_from([0, 50, -1e9])), 2.0 ** draw(st.integers(-20, 20))
    steps = rng.normal(size=shape).round(1) * (rng.random(shape) < draw(st.sampled_from([1, 0.3])))
    values = offset + scale * steps.cumsum(axis=-1)
    for value in draw(st.lists(st.sampled_from([np.nan, np.inf, -np.inf, 1e17]), max_size=2)):
        values[rng.random(shape) < draw(st.sampled_from([0.03, 0.2]))] = value
    return values


@pytest.mark.parametrize(
    ("kind", "regressor_count", "fit_intercept"),
    [(kind, regressor_count, True) for kind in WINDOW_KINDS for regressor_count in (0, 1)]
    + [
        ("full", 3, True),
        ("gaps", 3, True),
        ("weights and gaps", 2, True),
        ("expanding", 2, True),
        ("decay", 2, True),
    ]
    + [("full", 1, False), ("gaps", 0, False), ("weights and gaps", 2, False)],
)
@settings(max_examples=12)
@given(data=st.data())
def test_any_call_matches_exact_arithmetic(engine, kind, regressor_count, fit_intercept, data):
    draw, rng = data.draw, np.random.default_rng(data.draw(st.integers(0, 2**32)))
    shape = draw(st.sampled_from([1, 9])), draw(st.integers(7, 16))
    y = draw_adversarial_values(draw, rng, shape)
    xs = [
        draw_adversarial_values(draw, rng, shape[draw(st.booleans()) :])
        for _ in range(regressor_count)
    ]
    win, options = draw(draw_window(kind, max(regressor_count, 1) + 1, shape[1]))
    axis = draw(st.integers(0, 1))
    assert_regress_is_exact(engine, y, win, xs, [-1], axis, fit_intercept=fit_intercept, **options)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kind", WINDOW_KINDS)
@pytest.mark.parametrize("regressor_count", [0, 1])
def test_windows_of_several_blocks(engine, regressor_count, kind, axis):
    missing_fraction = 0 if kind in ("full", "weights") else 0.2
    y = 1e9 + make_random_walk((17, 85), missing_fraction=missing_fraction)
    xs = [make_random_walk(85, 1, missing_fraction / 2)] * regressor_count
    special_windows = {
        "expanding": Expanding(),
        "decay": Decay(lam=0.875),
        "cut-off decay": Decay(lam=0.875, win=75),
    }
    win = special_windows.get(kind, 75)
    win = Weights(0.875 ** np.arange(75 // 5).repeat(5)[::-1]) if "weights" in kind else win
    options = {"min_periods": 40, "pad": True} if missing_fraction else {}
    assert assert_regress_is_exact(engine, y, win, xs, [-1], axis, **options) > 10


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("regressor_count", [0, 1])
def test_window_of_10_000_with_outliers_as_reference_values(
    engine, regressor_count, missing_fraction
):
    y = 1e9 + make_random_walk((2, 10_002), missing_fraction=missing_fraction)
    x = make_random_walk(10_002, 1)
    y[:, [0, 4, 9_999]] = x[[0, 4, 9_999]] = 1e9 + 1e5
    options = {
        "x": (x,) * regressor_count or None,
        "min_periods": 10_000 - 5000 * bool(missing_fraction),
    }
    fit = engine("regress", y, 10_000, stats=list_stats(regressor_count), **options)
    for start in range(3):
        indices = np.flatnonzero(np.isfinite(y[1, start : start + 10_000]))
        dx = (x[start + indices] if regressor_count else indices).astype(np.longdouble)
        dy = y[1, start + indices].astype(np.longdouble) - 1e9
        dx, dy = dx - dx.mean(), dy - dy.mean()
        assert abs(fit.r2[1, start] - (dx @ dy) ** 2 / (dx @ dx) / (dy @ dy)) < 1e-10
        assert_allclose(np.ravel(fit.slope)[3 + start], dx @ dy / (dx @ dx), rtol=1e-10)
        assert_allclose(fit.fitted[1, start] + fit.resid[1, start], y[1, start + 9_999], rtol=1e-15)


@pytest.mark.parametrize("count", [8, 11])
def test_many_regressors(engine, count):
    xs = list(np.random.default_rng(0).normal(size=(count, 24)))
    y = make_random_walk((2, 24), missing_fraction=0.05)
    assert assert_regress_is_exact(engine, y, 22, xs, [0], min_periods=15) == 3


@pytest.mark.parametrize("min_periods", [None, 5])
@pytest.mark.parametrize("win", [7, 150, Weights(np.arange(40)), Decay(lam=0.9, win=70)])
def test_values_outside_a_window_change_no_bit(engine, win, min_periods):
    length = len(get_window_weights(win, 0))
    starts = np.array([0, 1, 9, length - 1, length, length + 1, 2 * length + 37])
    y, x = (
        make_random_walk((len(starts), 3 * length + 50), seed, 0.03 * bool(min_periods))
        for seed in (0, 1)
    )
    position = np.arange(y.shape[1]) - starts[:, None]
    is_outside = (position < 0) | (position >= length)

    def compute_windows(y, x):
        fit = engine("regress", y, win, x=x, stats=list_stats(1), min_periods=min_periods)
        return np.array(list(vars(fit).values()))[:, np.arange(len(starts)), starts]

    expected = compute_windows(y, x)
    assert np.isfinite(expected).mean() > 0.8
    for filler in 1e300, np.inf, np.nan, 0.0:
        assert_array_equal(
            compute_windows(np.where(is_outside, filler, y), np.where(is_outside, -filler, x)),
            expected,
        )


def test_an_expanding_window_uses_no_later_value(engine):
    y = make_random_walk((3, 700), missing_fraction=0.1)
    expected = vars(engine("regress", y, Expanding(), stats=list_stats(0)))
    y[:, 333:] = 1e300
    for name, result in vars(engine("regress", y, Expanding(), stats=list_stats(0))).items():
        assert_array_equal(result[:, :333], expected[name][:, :333])


@pytest.mark.parametrize("min_periods", [None, 5])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_collinear_range_affects_only_its_own_windows(engine, scale, min_periods):
    a, b, c = np.random.default_rng(0).normal(size=(3, 90))
    b[30:60] = a[30:60] + 1e-3 * b[30:60]  # c becomes a small difference of two large regressors.
    c[30:60] = 1e3 * (b[30:60] - a[30:60]) + 0.1
    a[70:82] = 0.3
    options = {"x": (a * scale, b, c), "min_periods": min_periods}
    fit = engine("regress", make_random_walk(90), 10, stats=list_stats(3), **options)
    is_singular = np.isin(np.arange(81), [*range(30, 51), 70, 71, 72])
    assert_array_equal(vars(fit).pop("nobs"), 10)
    for name, result in vars(fit).items():
        assert (np.isnan(result) == is_singular).all(), name


@pytest.mark.parametrize("win", [6, Weights([0.1, 0, 0.7, 0.3, 1, 5]), Expanding(), Decay(lam=0.7)])
def test_constant_y_and_perfect_fits(engine, win):
    constant, line = np.full(80, 1e9 + 0.3), 10 - 0.01 * np.arange(80)
    fit = engine(
        "regress", np.array([constant, line]), win, stats=list_stats(0), min_periods=5, pad=True
    )
    fit = {name: result[:, 5:] for name, result in vars(fit).items()}
    for name, value in {"slope": 0, "intercept": constant[0], "resid": 0, "resid_std": 0}.items():
        assert_array_equal(fit[name][0], value)
    assert np.isnan([fit[name][0] for name in ("r2", "corr", "tstat", "pvalue")]).all()
    assert 1 - 1e-14 < fit["r2"][1].min() <= fit["r2"][1].max() <= 1
    assert -1 <= fit["corr"][1].min() <= fit["corr"][1].max() < -1 + 1e-14
    assert 0 <= fit["resid_std"][1].min() <= fit["resid_std"][1].max() < 1e-7


def test_square_that_overflows_gives_nan(engine):
    y = make_random_walk(12)
    y[6] = 1e200
    fit = engine("regress", y, 5, stats=list_stats(0))
    for result in fit.r2, fit.corr, fit.resid_std, fit.tstat, fit.pvalue:
        assert_array_equal(np.flatnonzero(np.isnan(result)), range(2, 7))


def test_outlier_of_negligible_weight_costs_no_digits(engine):
    y = make_random_walk((1, 70))
    y[0, [0, 1, 69]] = 1e9
    for weights in 0.25 ** np.arange(68), 0.25 ** np.arange(68)[::-1]:
        for min_periods in None, 5:
            options = {"rows": [0], "min_periods": min_periods}
            assert assert_regress_is_exact(engine, y, Weights(weights), **options) == 3


@pytest.mark.parametrize("weights", [[3] * 9, [0, 0, 0, 0, *[1e300] * 5]])
def test_equal_weights_are_a_plain_window(engine, weights):
    y, x, length = make_random_walk((2, 30)), make_random_walk(30, 1), np.count_nonzero(weights)
    plain = vars(engine("regress", y, length, x=x, stats=list_stats(1)))
    weighted = vars(engine("regress", y, Weights(weights), x=x, stats=list_stats(1)))
    assert_array_equal(weighted.pop("nobs"), 9)
    for name, result in weighted.items():
        assert_allclose(result, plain[name][:, 9 - length :], rtol=1e-10, err_msg=name)


@pytest.mark.parametrize("weights", [np.arange(1, 21), np.hanning(32), 0.9 ** np.arange(60)[::-1]])
def test_weighted_errors_match_the_variance_of_simulated_fits(weights):
    noise = np.random.default_rng(0).normal(0, 2, (40_000, len(weights)))
    fit = gpureg.regress(noise, Weights(weights), stats=list_stats(0), engine="array")
    assert_allclose(np.mean(fit.resid_std**2), 4, rtol=0.01)
    assert_allclose(np.mean(fit.stderr**2), fit.slope.var(), rtol=0.025)
    assert_allclose(np.mean(fit.intercept_stderr**2), fit.intercept.var(), rtol=0.025)
    assert abs(np.mean((fit.ci_low < 0) & (fit.ci_high > 0)) - 0.95) < 0.01


@pytest.mark.parametrize("level", [0.01, 0.5, 0.999999])
def test_interval_excludes_0_exactly_where_p_is_significant(engine, level):
    y = np.random.default_rng(0).normal(size=(40, 60)) + np.outer(np.arange(40) % 2, range(60))
    fit = engine("regress", y, 20, stats=list_stats(0), level=level)
    assert_array_equal(fit.ci_low * fit.ci_high > 0, fit.pvalue < 1 - level)
    assert 0 < np.mean(fit.pvalue < 1 - level) < 1


def test_float32_is_rounded_only_once(engine):
    y, x = (1e4 + make_random_walk((9, 300), seed).astype("f4") for seed in (0, 1))
    stats = ["slope", "r2", "tstat"]
    for name, result in vars(engine("regress", y, 252, x=x, stats=stats)).items():
        expected = gpureg.regress(y.astype(float), 252, x=x, stats=name, engine="array")
        assert result.dtype == "f4"
        assert_allclose(result, getattr(expected, name), rtol=7e-8)


def test_min_r2_masks_the_slopes_of_poor_fits(engine):
    y = make_random_walk((5, 200))
    y[0, :30] = 7
    for min_r2 in 0, 0.6:
        expected = np.full((5, 191), np.nan)
        for row, start in np.ndindex(expected.shape):
            window = y[row, start : start + 10]
            if np.ptp(window) and np.corrcoef(range(10), window)[0, 1] ** 2 >= min_r2:
                expected[row, start] = np.polyfit(range(10), window, 1)[0]
        assert_allclose(engine("slope", y, 10, min_r2=min_r2), expected, atol=1e-12)


@pytest.mark.parametrize("kind", WINDOW_KINDS)
@settings(max_examples=15)
@given(data=st.data())
def test_std_and_mean(engine, kind, data):
    draw, rng = data.draw, np.random.default_rng(data.draw(st.integers(0, 2**32)))
    y = draw_adversarial_values(draw, rng, draw(st.integers(7, 40)))
    win, options = draw(draw_window(kind, 2, len(y)))
    fit = {"resid_std": engine("std", y, win, **options)}
    if kind not in ("full", "gaps"):
        fit["fitted"] = engine("mean", y, win, **options)
    assert_fits(fit, y, win, degree=0, **options)


def test_result_has_only_the_requested_statistics_and_is_read_only():
    fit = gpureg.regress(make_random_walk(30), 5, engine="array")
    assert list(vars(fit)) == ["slope", "intercept", "r2"]
    assert_array_equal(pickle.loads(pickle.dumps(fit)).r2, fit.r2)
    with pytest.raises(AttributeError, match="no 'tstat', only slope, intercept, r2; name it in"):
        _ = fit.tstat
    with pytest.raises(AttributeError, match="read-only"):
        fit.slope = 0


def test_missing_values_may_leave_only_weights_whose_squares_underflow(engine):
    weights, y = 2.0 ** (-np.arange(700.0)[::-1]), make_random_walk((1, 700))
    y[:, 12:] = np.nan
    assert assert_regress_is_exact(engine, y, Weights(weights), rows=[0], min_periods=5) == 1


def test_collinearity_does_not_depend_on_the_window_index(engine):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 1000))
    y, a[499], b[499] = a + b + noise, 1e6, 1e6
    fit = engine("regress", y, 500, x=(a, b, make_random_walk(1000)), stats=list_stats(3))
    assert np.isfinite(fit.slope).all()


def test_float32_regressors_are_collinear_within_their_rounding():
    y, a, b = make_random_walk((3, 200), dtype="f4")
    assert np.isnan(gpureg.slope(y, 20, x=(a, b, a + b), engine="array")).all()
    assert np.isfinite(gpureg.slope(y, 20, x=(a, b, a * b), engine="array")).all()


@pytest.mark.parametrize("scale", [1e100, 1e-100])
def test_tstat_has_no_units(engine, scale):
    y, x = make_random_walk(30), make_random_walk(30, 1)
    fits = (engine("regress", y * s, 9, x=x / s, stats=list_stats(1)).tstat for s in (scale, 1))
    assert_allclose(*fits, rtol=1e-10)


def test_a_perfect_fit_through_the_origin(engine):
    x = make_random_walk(50)
    fit = engine("regress", 0.3 * x, 9, x=x, stats=list_stats(1, False), fit_intercept=False)
    assert_array_equal(fit.resid_std, 0)
