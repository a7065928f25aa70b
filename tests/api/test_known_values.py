"""Agreement with published values, and with other libraries on real prices."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from tests.support.exact_fits import list_stats

STATS_ON_X, STATS_ON_TIME = list_stats(1), list_stats(0)


def test_mean_of_two_ramps(engine):
    y = np.array([np.arange(14), np.arange(10, 24)])
    assert_array_equal(engine("mean", y, 5), [np.arange(2, 12), np.arange(12, 22)])


def test_rise_over_run_is_last_minus_first(engine):
    y = np.array([1.0, 7.0, 2.0, 10.0, -4.0])
    assert_allclose(engine("rise_over_run", y, 3), [0.5, 1.5, -3.0], rtol=1e-15)


def test_published_talib_values(engine, data_directory):
    bars = pd.read_csv(data_directory / "reference/talib_input_252.csv")
    close, high = bars["close"].to_numpy(), bars["high"].to_numpy()

    def compute_indicator(function, period):
        if function == "BETA":
            y, x = gpureg.returns(high), gpureg.returns(close)
            return engine("regress", y, period, x=x, stats=STATS_ON_X, pad=True).slope
        if function == "CORREL":
            return engine("regress", high, period, x=close, stats=STATS_ON_X, pad=True).corr
        fit = engine("regress", close, period, stats=STATS_ON_TIME, pad=True)
        return {
            "LINEARREG": fit.fitted,
            "LINEARREG_ANGLE": np.degrees(np.arctan(fit.slope)),
            "LINEARREG_INTERCEPT": fit.intercept,
            "LINEARREG_SLOPE": fit.slope,
            "TSF": fit.forecast,
        }[function]

    published = pd.read_csv(data_directory / "reference/talib_expected.csv")
    assert len(published) == 42
    for call, rows in published.groupby(["function", "period"]):
        assert_allclose(
            compute_indicator(*call)[rows["bar"]], rows["value"], rtol=1e-10, err_msg=str(call)
        )


@cache
def load_ashares(data_directory):
    table = pd.read_parquet(data_directory / "ashares_2015_2016.parquet")
    prices = np.full((3023, 488), np.nan, "f4")
    stock, day = (pd.factorize(table[name], sort=True)[0] for name in ("ticker", "date"))
    prices[stock, day] = table["close"]
    assert round(np.isnan(prices).mean(), 2) == 0.18
    return prices


def compute_polyfit_slopes(windows, min_periods):
    """Fit each window with `np.polyfit`. Windows with the same missing positions share a call."""
    flat = windows.reshape(-1, windows.shape[-1])
    slopes, is_present = np.full(len(flat), np.nan), ~np.isnan(flat)
    patterns = is_present @ (1 << np.arange(flat.shape[1]))
    order = np.argsort(patterns)
    for rows in np.split(order, np.flatnonzero(np.diff(patterns[order])) + 1):
        times = np.flatnonzero(is_present[rows[0]])
        if len(times) >= min_periods:
            slopes[rows] = np.polyfit(times, flat[rows][:, times].T.astype(float), 1)[0]
    return slopes.reshape(windows.shape[:-1])


@cache
def summarize_ashare_windows(data_directory):
    """Return each 20-day window's slope, observation count, and highest and lowest price."""
    windows = sliding_window_view(load_ashares(data_directory), 20, axis=1)
    highest, lowest = np.fmax.reduce(windows, axis=-1), np.fmin.reduce(windows, axis=-1)
    return compute_polyfit_slopes(windows, 10), np.isfinite(windows).sum(axis=-1), highest, lowest


@pytest.mark.parametrize(("min_periods", "axis"), [(20, 1), (10, 0)])
def test_every_window_of_the_ashares_agrees_with_polyfit(engine, data_directory, min_periods, axis):
    slopes, observations, highest, lowest = summarize_ashare_windows(data_directory)
    expected = np.where(observations >= min_periods, slopes, np.nan)
    for dtype, tolerance in ("f4", 1e-5), ("f8", 1e-13):
        y = np.array(np.moveaxis(load_ashares(data_directory), 1, axis), dtype, order="C")
        result = np.moveaxis(engine("slope", y, 20, axis=axis, min_periods=min_periods), axis, 1)
        assert_array_equal(np.isnan(result), np.isnan(expected))
        max_error = (
            tolerance * (highest - lowest) / min_periods + 1e-15 * highest
        )  # Plus polyfit's.
        assert not (abs(result - expected) > max_error).any()


def test_inputs_that_broke_other_libraries(engine, data_directory):
    cases = json.loads((data_directory / "../cases/hard_inputs.json").read_text())
    assert len(cases) == 17
    for case in cases:
        y = np.array(case["y"], case.get("dtype", "f8"))
        if not y.dtype.isnative and engine.asarray is not np.asarray:
            continue  # Only NumPy supports a non-native byte order.
        win = gpureg.Weights(case["weights"]) if "weights" in case else case["win"]
        options = {"min_periods": case.get("min_periods"), "pad": True}
        if "x" in case:
            options["x"] = np.array(case["x"])
        if case["stat"] == "mean":
            result = engine("mean", y, win, **options)
        else:
            fit = engine(
                "regress", y, win, stats=STATS_ON_X if "x" in case else STATS_ON_TIME, **options
            )
            result = getattr(fit, case["stat"])
        assert_allclose(result, case["padded"], rtol=1e-14, err_msg=case["kind"])


@cache
def compute_three_factor_fits(data_directory):
    """Return excess returns, the factors, and `RollingOLS` statistics as (…, stock, day)."""
    from statsmodels.regression.rolling import RollingOLS

    # DHR and O have missing prices, and PYPL lists late.
    tickers = [("ticker", "in", ["AAPL", "DHR", "O", "PYPL", "XOM"])]
    table = pd.read_parquet(data_directory / "sp500_2013_2018.parquet", filters=tickers)
    prices = table.pivot(index="date", columns="ticker", values="close")
    factors = pd.read_csv(data_directory / "fama_french_2000_2018.csv", index_col=0) / 100
    factors = factors.loc[prices.index.strftime("%Y%m%d").astype(int)]
    y = np.ascontiguousarray(prices.pct_change().to_numpy().T - factors.pop("RF").to_numpy())
    assert np.isnan(y[:, 1:]).any(axis=1).tolist() == [False, True, True, True, False]

    x, rng = factors.to_numpy().T.copy(), np.random.default_rng(3)
    y[0, rng.random(y.shape[1]) < 0.1] = y[0, 300:330] = np.nan
    x[rng.random(x.shape) < 0.01] = np.nan

    def fit_stock(returns):
        design = np.c_[np.ones(len(returns)), x.T]
        reference = RollingOLS(returns, design, 60, min_nobs=40).fit(use_t=True)
        low, high = reference.conf_int().transpose(1, 2, 0)
        fitted = (reference.params * design).sum(axis=1)
        return {
            "slope": reference.params.T[1:],
            "stderr": reference.bse.T[1:],
            "tstat": reference.tvalues.T[1:],
            "pvalue": reference.pvalues.T[1:],
            "ci_low": low[1:],
            "ci_high": high[1:],
            "intercept": reference.params[:, 0],
            "intercept_stderr": reference.bse[:, 0],
            "intercept_tstat": reference.tvalues[:, 0],
            "fitted": fitted,
            "resid": returns - fitted,
            "r2": reference.rsquared,
            "resid_std": np.sqrt(reference.mse_resid),
            "nobs": np.where(reference.nobs, reference.nobs, np.nan),
        }

    fits = [fit_stock(returns) for returns in y]
    stats = {name: np.stack([fit[name] for fit in fits], axis=-2)[..., 59:] for name in fits[0]}
    return y, tuple(x), stats


def test_three_factor_fits_agree_with_statsmodels(engine, data_directory):
    y, factors, expected = compute_three_factor_fits(data_directory)
    fit = engine("regress", y, 60, x=factors, stats=list_stats(3), min_periods=40)
    assert 0.8 < np.isfinite(fit.r2).mean() < 0.9
    for name, values in expected.items():
        absolute_tolerance = 1e-12 * np.nanmedian(abs(values))
        assert_allclose(
            getattr(fit, name), values, rtol=1e-10, atol=absolute_tolerance, err_msg=name
        )
