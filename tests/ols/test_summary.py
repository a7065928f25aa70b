"""`summary` shows the right numbers under the right names, in text and in HTML."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

from tests.support.ols_fits import X1, X2, Y, fit_by_qr


def parse_html_rows(summary):
    """Return the cells of each row of the HTML, which must be well formed."""
    root = ElementTree.fromstring(summary._repr_html_())
    return [[cell.text or "" for cell in row] for row in root.iter("tr")]


def parse_text_row(summary, name):
    (line,) = (line for line in str(summary).splitlines() if line.startswith(f"{name} "))
    return np.array(line.split()[1:], float)


def parse_model_statistic(summary, name):
    return float(re.search(rf"(?:^|  ){name}  +(\S+)", str(summary), re.MULTILINE)[1])


def tabulate_coefficients(fit, alpha=0.05):
    return np.column_stack([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int(alpha)])


def test_published_temperature_table(data_directory):
    table = json.loads((data_directory / "reference/published_values.json").read_text())[
        "temperatures"
    ]
    summary = fit_by_qr(table["fahrenheit"], table["celsius"]).summary()
    rows = np.array([parse_text_row(summary, "intercept"), parse_text_row(summary, "slope")])
    assert rows[:, 0].round(4).tolist() == [table["alpha"], table["beta"]]
    assert rows[:, 1:3].T.round(3).tolist() == [table["se"], table["t"]]
    assert rows[:, 4:].round(3).tolist() == table["ci95"]
    assert [
        parse_model_statistic(summary, "F"),
        parse_model_statistic(summary, "Log-likelihood"),
    ] == [table["f"], table["loglik"]]


def test_one_series(array_library):
    y, x1, x2, weights = map(array_library.asarray, (Y[0], X1, X2, 1 + X2**2))
    summary = fit_by_qr(y, {"mkt": x1, "smb": x2}, weights=weights, cov="HC1").summary(0.9)
    design = sm.add_constant(np.column_stack([X1, X2]))
    expected_fit = sm.WLS(Y[0], design, 1 + X2**2).fit(cov_type="HC1", use_t=True)
    for name, row in zip(
        ["intercept", "mkt", "smb"], tabulate_coefficients(expected_fit, 0.1), strict=True
    ):
        assert_allclose(parse_text_row(summary, name), row, atol=5e-4)
    for name, value in {
        "Observations": 40,
        "Residual std": expected_fit.scale**0.5,
        "Durbin-Watson": durbin_watson(expected_fit.wresid),
        "Breusch-Pagan p": het_breuschpagan(expected_fit.wresid, design)[3],
        "R-squared": expected_fit.rsquared,
        "Adj. R-squared": expected_fit.rsquared_adj,
        "F": expected_fit.fvalue,
        "p of F": expected_fit.f_pvalue,
        "Log-likelihood": expected_fit.llf,
        "AIC": expected_fit.aic,
        "BIC": expected_fit.bic,
    }.items():
        assert_allclose(parse_model_statistic(summary, name), value, atol=5e-4, err_msg=name)
    assert str(summary).startswith("Weighted least squares, with HC1 errors")
    assert parse_html_rows(summary)[0][-2:] == ["90% low", "90% high"]
    assert repr(summary) == str(summary)


def test_one_row_for_each_series(array_library):
    y, x1, x2 = map(array_library.asarray, (Y, X1, X2))
    simple, multiple, mean_only = (fit_by_qr(y, x).summary() for x in (x1, (x1, x2), ()))
    expected_fit = sm.OLS(Y[4], sm.add_constant(X1)).fit()
    expected = [
        40,
        expected_fit.params[0],
        *tabulate_coefficients(expected_fit)[1],
        expected_fit.rsquared,
    ]
    assert_allclose(parse_text_row(simple, 4), expected, atol=5e-4)
    expected_fit = sm.OLS(Y[4], sm.add_constant(np.column_stack([X1, X2]))).fit()
    expected = [40, *tabulate_coefficients(expected_fit)[:, [0, 2]].flat, expected_fit.rsquared]
    assert_allclose(parse_text_row(multiple, 4), expected, atol=5e-4)
    assert parse_html_rows(multiple)[0][2:-1:2] == ["intercept", "x[0]", "x[1]"]
    expected = [40, *tabulate_coefficients(sm.OLS(Y[4], np.ones(40)).fit())[0]]
    assert_allclose(parse_text_row(mean_only, 4), expected, atol=5e-4)
    assert parse_html_rows(simple) == [
        re.split("  +", line) for line in str(simple).splitlines() if "  " in line
    ]


@pytest.mark.parametrize("y", [Y[0], Y], ids=["one", "many"])
def test_statistics_that_a_model_lacks_are_omitted(y):
    text = str(fit_by_qr(y, X1, fit_intercept=False, cov="HAC", lags=2).summary())
    assert "intercept" not in text
    assert "uncentred), with HAC errors, lags=2" in text
    assert not re.search("nan|slope|r2|R-squared", str(fit_by_qr(y, ()).summary()))


@pytest.mark.parametrize("scale", [1e-120, 1e-5, 1, 1e6, 1e120])
def test_any_scale_keeps_its_digits_within_100_columns(scale):
    y = Y * np.array([-scale, 1, 1, 1, 1, 1])[:, None]
    slope = sm.OLS(y[0], sm.add_constant(X1)).fit().params[1]
    single_summary, panel_summary = fit_by_qr(y[0], X1).summary(), fit_by_qr(y, X1).summary()
    assert_allclose(parse_text_row(single_summary, "slope")[0], slope, rtol=1e-5)
    assert_allclose(parse_text_row(panel_summary, 0)[2], slope, rtol=5e-3)
    assert max(map(len, f"{single_summary}\n{panel_summary}".splitlines())) <= 100


@pytest.mark.parametrize("convert", [np.asarray, np.ma.masked_invalid, np.float32])
def test_series_without_a_fit_show_their_reason(convert):
    y = Y.copy()
    y[1], y[5, 2:] = np.nan, np.nan
    summary = fit_by_qr(convert(y.reshape(2, 3, 40)), X1).summary()
    rows = parse_html_rows(summary)[1:]
    assert [row[0] for row in rows] == ["0,0", "0,1", "0,2", "1,0", "1,1", "1,2"]
    assert rows[1] == ["0,1", "0", "too few observations"]
    assert rows[5][4:] == ["no observations to spare for the errors"]
    assert re.search(r"^0,1 +0  too few observations$", str(summary), re.MULTILINE)
    assert str(summary).endswith("Incomplete: 2 series.")
    assert str(fit_by_qr(convert(y[1]), X1).summary()).endswith("too few observations.")


def test_no_series():
    summary = fit_by_qr(Y[:0], X1).summary()
    assert "of 0 series" in repr(summary)
    assert len(parse_html_rows(summary)) == 1


def test_only_print_gives_every_row():
    summary = fit_by_qr(np.resize(Y, (5000, 40)), X1).summary()
    assert re.findall(r"^\d+", str(summary), re.MULTILINE) == [*map(str, range(5000))]
    expected_labels = [*map(str, range(10)), "...", *map(str, range(4990, 5000))]
    assert re.findall(r"^[\d.]+", repr(summary), re.MULTILINE) == expected_labels
    assert [row[0] for row in parse_html_rows(summary)[1:]] == expected_labels
    assert "20 of 5,000 rows" in repr(summary)


@pytest.mark.parametrize(
    ("key", "expected_text"),
    [
        ("<b>S&P</b>", "<b>S&P</b>"),
        ("a\nb\t\x1b[2J\u202e", r"a\nb\t\x1b[2J\u202e"),
        ("市场e\u0301", "市场e\u0301"),
        ("a" * 99 + "z", "a" * 14 + "..." + "a" * 13 + "z"),
        (("lag", 1), "('lag', 1)"),
        ("intercept", "'intercept'"),
        ("", "''"),
    ],
)
def test_key_is_escaped_and_truncated(key, expected_text):
    for y in Y[0], Y:
        summary = fit_by_qr(y, {key: X1, "b": X2}).summary()
        assert any(expected_text in row for row in parse_html_rows(summary))
        ascii_text = str(summary).replace("市场e\u0301", "12345")
        assert len({len(line) for line in ascii_text.splitlines()[1:6]}) == 1
