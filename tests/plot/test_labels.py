"""The plots accept tables and tensors, and use their dates, names and labels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from gpureg import plot
from tests.support.ols_fits import DAYS, X1, Y, fit_by_qr
from tests.support.plots import draw_plot, get_artist, get_scatter_points, render_figure

pytest.importorskip("matplotlib")

TICKERS = ["KO", "PEP", "$GS$", "MAR", "T", "F"]
WIDE = pd.DataFrame(Y.T, pd.DatetimeIndex(DAYS, name="date"), TICKERS)
MARKET = pd.Series(X1, WIDE.index, name="market")
LONG = WIDE.join(MARKET).reset_index().melt(["date", "market"], var_name="ticker", value_name="ret")
LONG = LONG.sample(frac=1, random_state=0)
POLARS = pl.DataFrame({"date": DAYS} | dict(zip(TICKERS, Y, strict=True)))
DATA_ARRAY = xr.DataArray(Y, {"ticker": TICKERS, "date": WIDE.index.to_numpy()})


@pytest.mark.parametrize(
    ("call", "has_dates"),
    [
        ("WIDE['$GS$']", True),
        ("WIDE[['$GS$']]", True),
        ("WIDE['$GS$'].to_period('D')", True),
        ("WIDE['$GS$'].set_axis(DAYS.astype(str))", True),
        ("WIDE['$GS$'].reset_index(), time='date'", True),
        ("WIDE['$GS$'], time=WIDE.index.to_series()[::-1]", True),
        ("POLARS['date', '$GS$']", True),
        ("POLARS['$GS$'], time=POLARS['date']", True),
        ("DATA_ARRAY[2].rename('$GS$')", True),
        ("Y[2], time=DATA_ARRAY.date, label='$GS$'", True),
        ("POLARS['$GS$']", False),
        ("WIDE['$GS$'], time=False", False),
        ("WIDE['$GS$'].set_axis(DAYS - DAYS[0])", False),
    ],
)
def test_trend_has_its_dates_and_name(call, has_dates):
    upper, lower = eval(f"draw_plot(plot.trend, {call}, win=5, at=[-1])")
    times, values = get_artist(upper, "series").get_data()
    assert_array_equal(times, DAYS if has_dates else range(40))
    assert_array_equal(values, Y[2])
    assert (upper.get_ylabel(), upper.yaxis.label.get_parse_math()) == ("$GS$", False)
    assert lower.get_xlabel() == ("" if has_dates else "position")


def test_trend_keeps_the_timezone():
    frame = POLARS.select(pl.col("date").cast(pl.Datetime).dt.replace_time_zone("Asia/Tokyo"), "KO")
    for y in WIDE.KO.tz_localize("Asia/Tokyo"), frame:
        upper, _ = draw_plot(plot.trend, y, 5, at=["2024-01-10"], label="")
        assert list(get_artist(upper, "chosen").get_xdata()) == [np.datetime64("2024-01-09T15")]
        assert upper.get_ylabel() == ""


@pytest.mark.parametrize(
    ("call", "label", "xlabel"),
    [
        ("WIDE.PEP, MARKET[::-1]", "PEP", "market"),
        ("WIDE, MARKET, series='PEP'", "PEP", "market"),
        ("fit_by_qr(WIDE, MARKET.to_frame()), series=1", "PEP", "market"),
        ("fit_by_qr(WIDE.set_axis([5, 0, 1, 2, 3, 4], axis=1), X1), series=0", "0", "x"),
        ("POLARS, pl.Series('market', X1), series='PEP'", "PEP", "market"),
        ("DATA_ARRAY, xr.DataArray(MARKET)[::-1], series='PEP'", "PEP", "market"),
        ("DATA_ARRAY.expand_dims(side=2), X1, series=(1, 'PEP')", "PEP", "x"),
        ("LONG.ret, LONG.market, by=LONG.ticker, series='PEP'", "ret, PEP", "market"),
        ("LONG[['ret']], LONG.market, by=LONG.ticker, series=('PEP', 0)", "PEP, ret", "market"),
        (
            "LONG.ret, LONG.market, by=[LONG.ticker] * 2, series=('PEP',) * 2",
            "ret, PEP, PEP",
            "market",
        ),
        ("LONG.ret.values, LONG.market.values, by=LONG.ticker, series=4", "y", "x"),
        ("WIDE.T.set_axis(DAYS[:6]), X1, axis=1, series='2024-01-02'", "2024-01-02", "x"),
    ],
)
def test_fit_is_selected_and_named_by_label(call, label, xlabel):
    axes = eval(f"draw_plot(plot.fit, {call})")
    x, y = get_scatter_points(axes)
    assert_allclose([np.sort(x), y[x.argsort()]], [np.sort(X1), Y[1, X1.argsort()]])
    assert axes.get_title().startswith(f"Slope {np.polyfit(X1, Y[1], 1)[0]:.4g}, ")
    assert (axes.get_ylabel(), axes.get_xlabel()) == (label, xlabel)


def test_groups_of_very_different_sizes():
    rng = np.random.default_rng(0)
    by = rng.permutation(np.repeat(np.arange(40) * 10, [5] * 20 + [900] + [20] * 19))
    x, y = rng.normal(size=(2, len(by)))
    fit = fit_by_qr(pd.Series(y), x, by=by)
    assert len(fit._inner_fit._block_fits) == 3
    for group in 0, 200, 390:
        axes, in_group = draw_plot(plot.residuals, fit, series=group), by == group
        fitted = np.polyval(np.polyfit(x[in_group], y[in_group], 1), x[in_group])
        assert_allclose(get_scatter_points(axes), [fitted, y[in_group] - fitted])
        assert axes.get_xlabel() == f"fitted {group}"


@pytest.mark.parametrize("module_name", ["torch", "jax.numpy"])
def test_tensors(module_name):
    xp = pytest.importorskip(module_name)
    y, x = (xp.asarray(array.astype("f4")) for array in (Y, X1))
    upper, _ = draw_plot(plot.trend, y[1], 5, time=xp.arange(40), at=xp.asarray([9]))
    assert_allclose(get_artist(upper, "series").get_ydata(), Y[1], rtol=1e-6)
    assert_allclose(get_scatter_points(draw_plot(plot.fit, y, x, series=1)), [X1, Y[1]], rtol=1e-6)
    assert get_scatter_points(draw_plot(plot.residuals, fit_by_qr(y[1], x))).shape == (2, 40)


def test_lazy_input_is_rejected():
    y = pytest.importorskip("dask.array").from_array(Y)
    for plot_function, *arguments in (
        (plot.trend, y[0], 5),
        (plot.fit, y, X1),
        (plot.fit, fit_by_qr(y, X1)),
    ):
        with pytest.raises(TypeError, match=r"y is a lazy Array.*compute it first"):
            plot_function(*arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("trend(WIDE, 5)", r"shape \(40, 6\); pass one series"),
        ("trend(WIDE.KO[::-1], 5)", "dates must increase.*sort_index"),
        ("fit(WIDE, MARKET)", "as with series='KO'"),
        ("fit(WIDE, MARKET, series='IBM')", r"label of none of the fits; select one of \['KO', "),
        ("fit(WIDE[['KO', 'KO']], X1, series='KO')", "label of 2 of the fits"),
        ("fit(WIDE.set_axis(np.arange(1, 7), axis=1), X1, series=0)", r"one of \[1, 2, "),
    ],
)
def test_invalid_call(call, message):
    with pytest.raises(ValueError, match=message):
        eval(f"plot.{call}")


def test_trend_of_large_integers_keeps_every_digit():
    _, lower = draw_plot(plot.trend, [2**60, None, 2**60 + 2], 3, min_periods=2)
    assert_allclose(lower.lines[0].get_ydata(), [np.nan, np.nan, 1])
    render_figure(lower)
