"""`ridge=` against the closed form, window by window."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg._execution.options import MovingOptions
from gpureg._execution.plan import get_plan
from gpureg._execution.request import StatisticsRequest

STATS = ("slope", "intercept", "fitted", "resid", "r2", "nobs")
LENGTH = 50
AGES = np.arange(LENGTH)[::-1]
# Each window, and the weights of the `LENGTH` positions up to its end.
WINDOWS = {
    "plain": (12, 1.0 * (AGES < 12)),
    "weights": (gpureg.Weights([3, 9, 1, 5, 2]), np.r_[np.zeros(LENGTH - 5), 3, 9, 1, 5, 2]),
    "decay": (gpureg.Decay(lam=0.9), 0.9**AGES),
    "cut-off decay": (gpureg.Decay(lam=0.9, win=40), 0.9**AGES * (AGES < 40)),
    "expanding": (gpureg.Expanding(), np.ones(LENGTH)),
}


def fit_ridge(y, xs, weights, ridge, min_periods, fit_intercept=True):
    """Return `STATS` of each window of the series `y`, from the augmented least-squares problem."""
    design = np.column_stack([np.full(len(y), float(fit_intercept)), *xs])
    expected = {name: np.full(len(y), np.nan) for name in STATS}
    expected["slope"] = np.full((len(xs), len(y)), np.nan)
    for end in range(len(y)):
        rows, values, w = design[: end + 1], y[: end + 1], weights[len(weights) - end - 1 :]
        is_used = np.isfinite(values + rows.sum(axis=1)) & (w > 0)
        if is_used.sum() < min_periods:
            continue
        rows, values, w = rows[is_used], values[is_used], w[is_used]
        penalty_rows = np.sqrt(ridge) * np.eye(1 + len(xs))[1:]
        coefficients = np.linalg.lstsq(
            np.vstack([rows * np.sqrt(w)[:, None], penalty_rows]),
            np.r_[values * np.sqrt(w), np.zeros(len(xs))],
        )[0]
        total_ss = w @ (values - fit_intercept * np.average(values, weights=w)) ** 2
        expected["slope"][:, end], expected["intercept"][end] = coefficients[1:], coefficients[0]
        expected["fitted"][end] = design[end] @ coefficients
        expected["resid"][end] = y[end] - design[end] @ coefficients
        expected["r2"][end] = 1 - w @ (values - rows @ coefficients) ** 2 / total_ss
        expected["nobs"][end] = is_used.sum()
    return expected


def assert_matches(fit, expected, selection=slice(None)):
    for name in vars(fit):
        actual = np.asarray(getattr(fit, name))[..., selection]
        assert_allclose(actual, expected[name][..., selection], 1e-9, 1e-11, err_msg=name)


def create_sample(regressor_count):
    rng = np.random.default_rng(0)
    xs = rng.normal(2, 1, (regressor_count, LENGTH))
    y = 5 + xs.sum(axis=0) + rng.normal(size=LENGTH)
    y[[7, 20, 21]] = np.nan
    return y, tuple(xs)


def check_window(run, window_name, fit_intercept=True):
    (y, xs), (win, weights) = create_sample(2), WINDOWS[window_name]
    options = {"min_periods": 2, "pad": True, "fit_intercept": fit_intercept}
    for ridge in 0.3, 40:
        fit = run("regress", y, win, x=xs, stats=STATS, ridge=ridge, **options)
        # An unbounded window has no result where its last observation is missing.
        selection = np.isfinite(y) | (window_name not in ("decay", "expanding"))
        assert_matches(fit, fit_ridge(y, xs, weights, ridge, 2, fit_intercept), selection)


@pytest.mark.parametrize("window_name", WINDOWS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_window(array_library, window_name, fit_intercept):
    check_window(array_library, window_name, fit_intercept)


@pytest.mark.parametrize("window_name", ["weights", "expanding"])
def test_sequential_kernels(fused_engine, window_name):
    check_window(fused_engine, window_name)


def test_shared_design(engine, monkeypatch):
    monkeypatch.setattr("gpureg._engines.shared_design.MIN_VALUE_COUNT", 0)
    y, xs = create_sample(2)
    slopes = engine("slope", np.tile(y, (70, 1)), 12, x=xs, ridge=3, pad=True)
    expected = fit_ridge(y, xs, WINDOWS["plain"][1], 3, 12)["slope"]
    assert_allclose(np.array(slopes)[:, -1], expected, 1e-10)


def test_collinear_regressors_and_a_window_shorter_than_them():
    y, xs = create_sample(4)
    xs = (*xs, xs[0], np.ones(LENGTH))
    fit = gpureg.regress(y, 3, x=xs, stats=STATS, ridge=0.5, pad=True, engine="array")
    assert_matches(fit, fit_ridge(y, xs, 1.0 * (AGES < 3), 0.5, 3))


def test_trend_and_min_r2():
    fit = gpureg.regress(
        [1, 3, 5], 3, stats=("slope", "forecast", "r2", "corr"), ridge=2, engine="array"
    )
    assert_allclose([fit.slope, fit.forecast, fit.r2, fit.corr], [[1], [5], [0.75], [1]])
    slopes = [gpureg.slope([1, 3, 5], 3, ridge=2, min_r2=r2, engine="array") for r2 in (0.7, 0.8)]
    assert_allclose(slopes, [[1], [np.nan]])


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_datetime_slopes_are_penalized_per_day(unit):
    y, _ = create_sample(1)
    days = np.arange(LENGTH) * 3 // 2 + 19_000
    dates = days.astype("datetime64[D]").astype(f"datetime64[{unit}]")
    slopes = gpureg.slope(y, 12, x=dates, ridge=50, pad=True, engine="array")
    assert_allclose(slopes, fit_ridge(y, [days], WINDOWS["plain"][1], 50, 12)["slope"][0], 1e-8)


@pytest.mark.parametrize("win", ["12d", gpureg.Decay(halflife="4d")])
def test_windows_in_time(non_cuda_engine, win):
    y, _ = create_sample(1)
    days = np.arange(LENGTH)
    dates = days.astype("datetime64[D]").astype("datetime64[s]")
    slopes = non_cuda_engine("slope", y, win, time=dates, ridge=50, min_periods=2)
    weights = WINDOWS["plain"][1] if win == "12d" else 0.5 ** (AGES / 4)
    expected = fit_ridge(y, [days], weights, 50, 2)["slope"][0]
    assert_allclose(slopes[np.isfinite(y)], expected[np.isfinite(y)], 1e-9)


def test_sample_weights_multiply_those_of_the_window():
    (y, xs), weights = create_sample(2), np.random.default_rng(1).uniform(1, 9, LENGTH)
    for win, window_weights in WINDOWS.values():
        options = {"ridge": 4, "min_periods": 2, "pad": True, "engine": "array"}
        fit = gpureg.regress(y, win, x=xs, stats=STATS, weights=weights, **options)
        assert_matches(fit, fit_ridge(y, xs, window_weights * weights, 4, 2), -1)


def test_a_sweep_shares_its_formulas():
    requests = (StatisticsRequest(("slope",), ridge=ridge) for ridge in (0.1, 7.0))
    first, second = (get_plan(MovingOptions(request, 5), "numpy", (9,)) for request in requests)
    assert first.job.accumulator is second.job.accumulator


def test_zero_is_least_squares():
    y, xs = create_sample(2)
    fits = (gpureg.regress(y, 9, x=xs, stats="tstat", ridge=r, engine="array") for r in (0, None))
    assert_array_equal(*(fit.tstat for fit in fits))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"ridge": -1}, ValueError, "ridge=-1 is out of range"),
        ({"ridge": np.nan}, ValueError, "out of range"),
        ({"ridge": np.inf}, ValueError, "out of range"),
        ({"ridge": True}, TypeError, "not a number"),
        ({"ridge": [1, 2]}, TypeError, "not a number"),
        ({"ridge": 1, "method": "lad"}, ValueError, "is for least squares"),
        *(
            ({"ridge": 1, "stats": name}, ValueError, f"{name}', which assumes unbiased")
            for name in ("resid_std", "stderr", "intercept_tstat", "pvalue", "ci_low")
        ),
    ],
)
def test_invalid_options(options, error, message):
    with pytest.raises(error, match=message):
        gpureg.regress(np.arange(9.0), 5, **options)
