"""`plot.fit` and `plot.residuals` draw statsmodels' results, and reject invalid calls."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import het_breuschpagan

import gpureg
from gpureg import plot
from gpureg._ols import sample
from tests.support.ols_fits import DAYS, X1, X2, Y, fit_by_qr
from tests.support.plots import draw_plot, get_artist, get_scatter_points, render_figure

pytest.importorskip("matplotlib")


def test_line_and_band_with_missing_values_and_weights(array_library):
    y, x, weights = Y.copy(), X1.copy(), 1 + X2**2
    y[4, 3], x[5], weights[7], weights[9] = np.nan, np.inf, 0, np.nan
    is_used = ~np.isin(np.arange(40), [3, 5, 7, 9])
    convert = array_library.asarray
    fit = fit_by_qr(convert(y.T), {"mkt": convert(x)}, weights=convert(weights), cov="HC3", axis=0)
    axes = draw_plot(plot.fit, fit, series=-2, level=0.9)

    model = sm.WLS(y[4, is_used], sm.add_constant(x[is_used]), weights[is_used])
    expected_fit = model.fit(cov_type="HC3", use_t=True)
    assert_allclose(get_scatter_points(axes), [x[is_used], y[4, is_used]])
    sizes = get_artist(axes, "observations").get_sizes()
    assert sizes.argmax() == weights[is_used].argmax()
    grid, line = get_artist(axes, "fit").get_data()
    assert_allclose(grid[[0, -1]], [x[is_used].min(), x[is_used].max()])
    expected = expected_fit.get_prediction(sm.add_constant(grid))
    assert_allclose(line, expected.predicted_mean)
    outline = get_artist(axes, "band").get_paths()[0].vertices
    band = [np.unique(outline[outline[:, 0] == x_value, 1]) for x_value in grid]
    assert_allclose(band, expected.conf_int(alpha=0.1))
    assert axes.get_legend().get_texts()[-1].get_text() == "90% confidence band (HC3)"
    assert axes.get_xlabel() == "mkt"
    assert axes.get_title().startswith(f"Slope {expected_fit.params[1]:.4g}, ")


@pytest.mark.parametrize("weights", [None, 1 + X2**2], ids=["plain", "weighted"])
def test_residuals_of_several_regressors(array_library, weights):
    y, x1, x2 = map(array_library.asarray, (Y.reshape(2, 3, 40), X1, np.array([[X1**2], [X2]])))
    axes = draw_plot(plot.residuals, y, (x1, x2), weights=weights, series=(1, 2))
    design = sm.add_constant(np.column_stack([X1, X2]))
    expected_fit = sm.WLS(Y[5], design, 1 if weights is None else weights).fit()
    assert_allclose(get_scatter_points(axes), [expected_fit.fittedvalues, expected_fit.wresid])
    assert axes.get_title().endswith(
        f"(p = {het_breuschpagan(expected_fit.wresid, design)[3]:.2g})"
    )


@pytest.mark.parametrize(
    ("x_ticker", "level", "expected_title"),
    [
        ("GS", 0.95, "finds no heteroskedasticity (p = 0.84)"),
        ("XLF", 0.95, "finds heteroskedasticity (p = 2e-06)"),
        ("XLF", 1 - 1e-7, "finds no heteroskedasticity (p = 2e-06)"),
    ],
)
def test_breusch_pagan_title_on_real_pairs(data_directory, x_ticker, level, expected_title):
    prices = pd.read_csv(data_directory / "spy_gs_xlf_2005_2009.csv")[
        ["SPY_adj", f"{x_ticker}_adj"]
    ]
    y, x = gpureg.returns(prices.to_numpy().T)
    assert draw_plot(plot.residuals, y, x, level=level).get_title().endswith(expected_title)


@pytest.mark.parametrize(
    "call",
    [
        "y, days",
        "y, days.tolist()",
        "y, {'day': days.astype('M8[s]')}",
        "ols(y, days.astype('M8[ns]'))",
        "ols(y, days)",
    ],
)
def test_dates(call):
    axes = eval(
        f"fit({call})",
        {"fit": partial(draw_plot, plot.fit), "ols": fit_by_qr, "y": X1, "days": DAYS},
    )
    days = DAYS.astype(float)
    expected_fit = sm.OLS(X1, sm.add_constant(days)).fit()
    assert_allclose(get_scatter_points(axes)[0], days)
    assert_allclose(
        get_artist(axes, "fit").get_ydata()[[0, -1]], expected_fit.fittedvalues[[0, -1]]
    )
    assert f"{expected_fit.params[1]:.4g} per day" in axes.get_title()
    assert "Date" in type(axes.xaxis.get_major_formatter()).__name__


def test_durations_are_in_days():
    axes = draw_plot(plot.fit, X1, np.arange(40).astype("m8[h]"))
    assert_allclose(get_scatter_points(axes)[0], np.arange(40) / 24)


def test_degenerate_fits_are_drawn():
    y = np.ma.array([1, 3, 9], mask=[0, 0, 1], dtype="f4")
    assert len(draw_plot(plot.fit, y, range(3)).collections) == 1  # There is no band.
    assert "no observations to spare" in draw_plot(plot.residuals, y, range(3)).get_title()
    assert "too little variation" in draw_plot(plot.residuals, np.ones(40), X1).get_title()
    assert "no regressor" in draw_plot(plot.residuals, X1, ()).get_title()
    assert "intercept" not in draw_plot(plot.fit, Y[:1], X1, fit_intercept=False).get_title()


@pytest.mark.parametrize(
    ("plot_function", "expected_labels"),
    [(plot.fit, (r"$\x{$", r"$\y{$")), (plot.residuals, (r"fitted $\y{$", "residual"))],
)
def test_default_is_a_new_figure_with_literal_labels(plot_function, expected_labels):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    previous_numbers = pyplot.get_fignums()
    axes = plot_function(Y[0], {r"$\x{$": X1}, label=r"$\y{$")
    assert pyplot.get_fignums() == [*previous_numbers, axes.figure.number]
    pyplot.close(axes.figure)
    assert axes.figure.axes == [axes]
    assert (axes.get_xlabel(), axes.get_ylabel()) == expected_labels
    assert not axes.xaxis.label.get_parse_math()
    assert not axes.yaxis.label.get_parse_math()
    render_figure(axes)  # These labels are invalid formulas, so parsing them would raise.


def test_modified_input_is_detected(monkeypatch):
    monkeypatch.setattr(sample, "MAX_COPIED_SIZE", 0)
    fit = fit_by_qr(y := Y.copy(), X1)
    y[1, 7] += 5
    for plot_function in plot.fit, plot.residuals:
        with pytest.raises(RuntimeError, match="written to since the fit"):
            draw_plot(plot_function, fit, series=1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("fit(y[0])", TypeError, "x is missing"),
        ("fit(y[0], (x, x**2))", ValueError, "has 2; use plot.residuals"),
        ("fit(y[0], ())", ValueError, "has 0; pass one as x"),
        ("fit(ols(y, x), 1)", TypeError, "x has no effect .* series="),
        ("fit(ols(y[0], x), cov='HC3')", TypeError, "cov has no effect"),
        ("fit(y, x)", ValueError, r"shape \(6,\); select one, as with series=0"),
        ("fit(y, x, series=6)", ValueError, "series=6 is outside"),
        ("fit(y, x, series='KO')", TypeError, "series='KO'"),
        ("fit(y[0], x, series=0)", ValueError, "omit it"),
        ("fit(y[:0], x)", ValueError, "no series to draw"),
        ("residuals(y[None], x, series=1)", ValueError, r"series=\(0, 0\)"),
        (
            "residuals(y, x * float('nan'), series=1)",
            ValueError,
            "series=1 has no fit to draw: too few",
        ),
        ("fit(y, 0 * x, series=1)", ValueError, "no line to draw: .*collinear"),
        ("residuals(y[0], x, level=95)", ValueError, "level=95"),
        ("residuals(y[0], x, label=3)", TypeError, "label must be a str, got 3"),
        ("residuals(y[0], x, ax=3)", TypeError, "ax must be Matplotlib axes.*got 3"),
    ],
)
def test_invalid_call(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, {**vars(plot), "ols": fit_by_qr, "y": Y, "x": X1})
