"""Each script in examples/ runs, and its results match an independent reference."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gpureg
from gpureg import _engines
from gpureg._execution.plan import clear_plan_cache

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
PRICES = pd.read_csv(Path(gpureg.__file__).parent / "cli/data/sample_prices.csv", index_col="Date")


@pytest.fixture
def script_globals(request, monkeypatch, capsys):
    """The globals of the script that the test is named after, run on the array engine."""
    monkeypatch.setattr(_engines, "get_default_engine", lambda library: "array")
    clear_plan_cache()
    yield runpy.run_path(str(EXAMPLES_DIRECTORY / f"{request.node.name.removeprefix('test_')}.py"))
    clear_plan_cache()
    assert capsys.readouterr().out.isascii()  # Some terminals cannot encode other text.


def compute_trend(series, win):
    """Return the slope and R² of each window of `series`, computed by pandas."""
    time = pd.Series(np.arange(len(series)), series.index)
    windows = series.rolling(win)
    return windows.cov(time) / time.rolling(win).var(), windows.corr(time) ** 2


def test_every_script_is_tested_and_listed():
    for script in EXAMPLES_DIRECTORY.glob("*.py"):
        assert f"test_{script.stem}" in globals()
        assert f"({script.name})" in (EXAMPLES_DIRECTORY / "README.md").read_text("utf-8")


def test_alpha158(script_globals):
    for (ticker,), rows in script_globals["features"].group_by("ticker"):
        close = PRICES[ticker].dropna()
        for win in 5, 10, 20, 30, 60:
            slope, r2 = compute_trend(close, win)
            resid = close - close.rolling(win).mean() - slope * (win - 1) / 2
            for name, expected in ("BETA", slope / close), ("RSQR", r2), ("RESI", resid / close):
                assert_allclose(rows[f"{name}{win}"], expected, atol=1e-6)


def test_clenow_momentum(script_globals):
    for ticker in PRICES:
        slope, r2 = compute_trend(np.log(PRICES[ticker]), 90)
        assert_allclose(
            script_globals["momentum"][ticker], (np.exp(slope) ** 250 - 1) * r2, atol=1e-7
        )


def test_rsrs(script_globals):
    prices = pd.DataFrame(script_globals["prices"].to_dict(as_series=False))
    slope = prices.high.rolling(18).cov(prices.low) / prices.low.rolling(18).var()
    assert prices.z.count() == 1000 - 17 - 599
    z = (slope - slope.rolling(600).mean()) / slope.rolling(600).std()
    assert_allclose(prices.z, z, atol=1e-7)


def test_barra_beta(script_globals):
    returns = (PRICES / PRICES.shift() - 1).to_numpy()
    market, weights = np.nanmean(returns[-252:], axis=1), 0.5 ** (np.arange(252)[::-1] / 63)
    for stock, y in zip(PRICES, returns[-252:].T, strict=True):
        fit = sm.WLS(y, sm.add_constant(market), weights, missing="drop").fit()
        assert_allclose(script_globals["beta"][stock].iloc[-1], fit.params[1])
    assert script_globals["beta"].FB.count() == PRICES.FB.count() - 126


def test_idiosyncratic_volatility(script_globals):
    for stock in "ABC":
        for end_index in 63, 250:
            y, x = (
                script_globals[name][end_index - 63 : end_index] for name in ("returns", "factors")
            )
            fit = sm.OLS(y[stock], sm.add_constant(x)).fit()
            assert_allclose(
                script_globals["volatility"][stock].iloc[end_index - 1], (252 * fit.scale) ** 0.5
            )
        loadings = script_globals["latest"].loc[stock, ["slope_mkt", "slope_smb", "slope_hml"]]
        assert_allclose(loadings, fit.params[1:])
    assert_allclose(script_globals["volatility"].mean(), [0.1, 0.2, 0.4], rtol=0.15)


def test_pairs_hedge_ratio(script_globals):
    for end_index in 60, 1500, len(PRICES):
        window = PRICES[end_index - 60 : end_index]
        fit = sm.OLS(window.IBM, sm.add_constant(window.MSFT)).fit()
        expected = fit.params.MSFT, fit.resid.iloc[-1] / fit.scale**0.5
        assert_allclose(
            script_globals["pair"].select("hedge_ratio", "z").row(end_index - 1), expected
        )


def test_all_pairs_hedge_ratios(script_globals):
    covariances = PRICES.pct_change().tail(60).cov()
    assert_allclose(script_globals["hedge_ratios"], covariances / np.diag(covariances))


def test_pairs_zscore(script_globals):
    y, x = PRICES.IBM, PRICES.MSFT
    fit = sm.OLS(y[-61:-1], sm.add_constant(x[-61:-1])).fit()
    expected = (y.iloc[-1] - fit.params @ [1, x.iloc[-1]]) / fit.scale**0.5
    assert_allclose(script_globals["z"].iloc[-1], expected)
    shocked = y.where(y.index < y.index[-1], y + 1000 * fit.scale**0.5)
    assert_allclose(script_globals["compute_spread_zscore"](shocked, x).iloc[-1], expected + 1000)


def test_vwap(script_globals):
    for _, rows in script_globals["trades"].set_index("time").groupby("symbol"):
        value, size = (v.rolling("5min").sum() for v in (rows.price * rows["size"], rows["size"]))
        assert_allclose(rows.vwap, value / size)
        window = rows[rows.index > rows.index[-1] - pd.Timedelta("5min")]
        std = np.cov(window.price, aweights=window["size"]) ** 0.5
        assert_allclose(rows.z.iloc[-1], (rows.price - rows.vwap).iloc[-1] / std)


def test_fama_macbeth(script_globals):
    slopes = [
        np.linalg.lstsq(np.c_[rows[["value", "size"]], np.ones(len(rows))], rows.ret)[0][:2]
        for _, rows in script_globals["panel"].groupby("month")
    ]
    for name, series in zip(("value", "size"), np.transpose(slopes), strict=True):
        fit = sm.OLS(series, np.ones(120)).fit(cov_type="HAC", cov_kwds={"maxlags": 6})
        assert_allclose(script_globals["table"].loc[name], [fit.params[0], fit.tvalues[0]])


def test_fama_macbeth_industries(script_globals):
    panel, pooled = script_globals["panel"], script_globals["pooled"]
    design = pd.concat([panel["value"], pd.get_dummies(panel["industry"], dtype=float)], axis=1)
    months = pd.get_dummies(panel["month"], dtype=float, drop_first=True)
    slopes = [
        np.linalg.lstsq(design.loc[rows.index], rows.ret)[0][0]
        for _, rows in panel.groupby("month")
    ]
    fit = sm.OLS(slopes, np.ones(60)).fit(cov_type="HAC", cov_kwds={"maxlags": 6})
    assert_allclose(script_globals["premium"].intercept_tstat, fit.tvalues[0])
    clusters = {"groups": panel["month"].factorize()[0]}
    fit = sm.OLS(panel["ret"], np.c_[design, months]).fit(cov_type="cluster", cov_kwds=clusters)
    assert_allclose([pooled.slope, pooled.tstat], [fit.params.iloc[0], fit.tvalues.iloc[0]])


def test_barra_risk_model(script_globals):
    day = script_globals["panel"][-200:]
    design = np.c_[day["size", "value"], day["industry"].to_dummies()]
    for name in "signal", "ret":
        fit = sm.WLS(day[name].to_numpy(), design, day["root_cap"].to_numpy()).fit()
        assert_allclose(script_globals["neutral"][name][-200:], fit.resid)
    market, industries = (
        script_globals[f"{name}_returns"][-1, 1:] for name in ("market", "industry")
    )
    assert_allclose(market.item() + industries.to_numpy()[0], fit.params[2:])
    assert_allclose(script_globals["style_returns"]["value"][-1, 1], fit.params[1])


def test_live_feed(script_globals):
    window = script_globals["prices"][-20:].copy()
    for day in window.index[-5:]:
        window.loc[day] = window.loc[day].sample(4, random_state=day.day)
    assert window.isna().sum().sum() == 5
    for stock in window:
        observed = window[stock].reset_index(drop=True).dropna()
        assert_allclose(
            script_globals["fit"].slope[stock], np.polyfit(observed.index, observed, 1)[0]
        )
        assert_allclose(
            script_globals["fit"].r2[stock], np.corrcoef(observed.index, observed)[0, 1] ** 2
        )


def test_live_listings(script_globals):
    slopes = script_globals["fit"].slope
    assert sorted(slopes.index) == sorted(set(PRICES) - {script_globals["delisted"]})
    for stock, slope in slopes.items():
        assert_allclose(slope, np.polyfit(range(20), PRICES[stock][-20:], 1)[0])


def test_intraday_trend(script_globals):
    ticks = script_globals["ticks"]
    for _, session in ticks.groupby(["symbol", ticks["ts"].dt.date]):
        assert session[["trend", "decayed_trend"]][:9].isna().all(axis=None)
        for stop in 10, len(session):
            rows = session[:stop]
            hours = (rows["ts"] - rows["ts"].iloc[-1]) / pd.Timedelta("1h")
            for name, weights in ("trend", hours > -0.5), ("decayed_trend", 2 ** (6 * hours)):
                expected = np.polyfit(hours, rows["price"], 1, w=np.sqrt(weights.astype(float)))[0]
                assert_allclose(rows[name].iloc[-1], expected, 1e-8)
