"""`absorb=` and `clusters=` give the results of the regression on dummies."""

import numpy as np
import pytest

import gpureg
from gpureg._ols import absorbed_rank, absorption
from tests.support.dummy_regression import assert_close, assert_matches_dummies, fit_dummies
from tests.support.ols_fits import EngineFit

SHAPE = (3, 90)
_RNG = np.random.default_rng(0)
INDUSTRY, COUNTRY, SIZE_BAND, CLUSTERS = (
    _RNG.integers(count, size=SHAPE).astype(float) for count in (6, 4, 3, 12)
)
XS = tuple(_RNG.normal(size=(2, *SHAPE)) + 0.3 * INDUSTRY)
Y = 2 + XS[0] - 0.5 * XS[1] + np.sin(INDUSTRY) + COUNTRY + _RNG.normal(size=SHAPE)
WEIGHTS = _RNG.uniform(0.2, 3, SHAPE)
COMPLETE_Y, COMPLETE_INDUSTRY = Y.copy(), INDUSTRY.copy()
Y[0, [0, 17]] = Y[1, INDUSTRY[1] == 2] = INDUSTRY[2, 5:9] = CLUSTERS[1, 3] = np.nan
WEIGHTS[2, 20] = 0


def assert_all_match(gram_engine, absorbed, weights=None, xs=XS, **options):
    fit = EngineFit(gram_engine, Y, xs, absorb=absorbed, weights=weights, **options)
    for day, y in enumerate(Y):
        day_options = {k: v[day] if k == "clusters" else v for k, v in options.items()}
        day_weights = None if weights is None else weights[day]
        labels = [np.broadcast_to(column, SHAPE)[day] for column in absorbed]
        expected = fit_dummies(y, [x[day] for x in xs], labels, day_weights, **day_options)
        assert_matches_dummies(fit, day, expected)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("cov", ["classic", "HC1", "HC3"])
def test_one_column_matches_dummies(gram_engine, cov, weights):
    assert_all_match(gram_engine, [INDUSTRY], weights, cov=cov)


def test_hac_errors_match_dummies(gram_engine):
    options = {"cov": "HAC", "lags": 3}
    fit = EngineFit(gram_engine, COMPLETE_Y, XS, absorb=COUNTRY[0], **options)
    expected = fit_dummies(COMPLETE_Y[1], [x[1] for x in XS], [COUNTRY[0]], **options)
    assert_matches_dummies(fit, 1, expected)


@pytest.mark.parametrize("absorbed", [[], [INDUSTRY], [INDUSTRY, COUNTRY]], ids=len)
def test_clustered_errors_match_statsmodels(gram_engine, absorbed):
    assert_all_match(gram_engine, absorbed, WEIGHTS, cov="cluster", clusters=CLUSTERS)


@pytest.mark.parametrize(
    "absorbed",
    [
        [INDUSTRY, COUNTRY[0]],
        [INDUSTRY, INDUSTRY // 2],
        [INDUSTRY, COUNTRY + 4 * (INDUSTRY > 2)],
        [INDUSTRY, COUNTRY, SIZE_BAND],
        [COUNTRY, SIZE_BAND, COUNTRY + SIZE_BAND],
    ],
    ids=["crossed", "nested", "disconnected", "three", "age-period-cohort"],
)
def test_several_columns_have_the_degrees_of_freedom_of_dummies(gram_engine, absorbed):
    assert_all_match(gram_engine, absorbed, WEIGHTS, cov="HC1")


def test_more_categories_than_observations_in_a_series(gram_engine):
    labels = np.arange(300.0).reshape(100, 3).repeat(4, axis=1)
    y, x = np.random.default_rng(1).normal(size=(2, *labels.shape))
    options = {"cov": "cluster", "clusters": labels}
    fit = EngineFit(gram_engine, y, (x,), absorb=labels, **options)
    expected = fit_dummies(y[70], [x[70]], [labels[70]], cov="cluster", clusters=labels[70])
    assert_close(fit.stderr[70], expected.result.bse[:1])
    assert_close(fit.effects[70, 210:213] + fit.intercept[70], expected.result.params[1:])
    assert np.isfinite(fit.effects).sum() == 300


def test_effects_are_relative_to_the_intercept(gram_engine):
    fit = EngineFit(gram_engine, Y, XS, absorb=INDUSTRY, weights=WEIGHTS)
    for day, y in enumerate(Y):
        expected = fit_dummies(y, [x[day] for x in XS], [INDUSTRY[day]], WEIGHTS[day])
        is_observed = np.isin(range(6), INDUSTRY[day, expected.is_used])
        assert_close(fit.effects[day, is_observed] + fit.intercept[day], expected.result.params[2:])
        assert_close(fit.effects[day, is_observed] @ expected.mean_dummies[2:], 0)
    assert np.argwhere(np.isnan(fit.effects)).tolist() == [[1, 2]]


def test_dropped_observation_is_fitted_if_its_category_is_observed(gram_engine):
    fit = EngineFit(gram_engine, Y, XS, absorb=INDUSTRY, weights=WEIGHTS)
    is_undefined = np.isnan(INDUSTRY)
    is_undefined[1] = INDUSTRY[1] == 2
    effects = np.take_along_axis(fit.effects, np.nan_to_num(INDUSTRY).astype(int), axis=1)
    expected = np.einsum("dk,kdn->dn", fit.slope, XS) + fit.intercept[:, None] + effects
    expected[is_undefined] = np.nan
    assert_close(fit.fitted, expected)
    assert_close(fit.resid, Y - expected)


@pytest.mark.parametrize("cov", ["classic", "HC3"])
def test_category_with_one_member_costs_only_itself(gram_engine, cov):
    labels = COMPLETE_INDUSTRY[0].copy()
    labels[0] = 99
    fit = EngineFit(gram_engine, COMPLETE_Y, XS, absorb=labels, cov=cov)
    expected = fit_dummies(COMPLETE_Y[0, 1:], [x[0, 1:] for x in XS], [labels[1:]], cov=cov)
    assert_close(fit.stderr[0], expected.result.bse[:2])
    assert_close(fit.resid[0], [0, *expected.resid])


@pytest.mark.parametrize("absorbed", [[COUNTRY], [SIZE_BAND, COUNTRY]], ids=len)
def test_regressor_that_is_constant_in_each_category_has_no_slope(gram_engine, absorbed):
    fit = EngineFit(gram_engine, Y, (np.exp(COUNTRY) / 3, XS[0]), absorb=absorbed)
    expected = fit_dummies(Y[0], [XS[0][0]], [labels[0] for labels in absorbed])
    assert_close(fit.slope[0], [np.nan, expected.result.params[0]])
    assert_close(fit.stderr[0], [np.nan, expected.result.bse[0]])
    assert_close(fit.resid[0], expected.resid)
    assert set(fit.reason) == {"the regressors are constant or collinear"}
    assert np.isnan(fit.intercept).all()
    assert len(absorbed) > 1 or np.isnan(fit.effects).all()


def test_large_effects_do_not_cost_digits(gram_engine):
    y, x = np.round(np.array([COMPLETE_Y[0], XS[0][0]]) * 1024) / 1024
    expected = fit_dummies(y, [x], [COUNTRY[0]]).result
    fit = EngineFit(gram_engine, y + 2**16 * COUNTRY[0], x - 2**16 * COUNTRY[0], absorb=COUNTRY[0])
    assert_close([fit.slope, fit.stderr], [expected.params[0], expected.bse[0]], rtol=1e-10)


def test_series_without_a_fit_has_a_reason(gram_engine):
    y = [[np.nan] * 4, [1, np.nan, 2, np.nan], [1, 2, 4, np.nan], [1, 2, 4, 7]]
    x, labels = np.array([0.0, 1, 3, 2]), [0, 0, 1, 1]
    fit = EngineFit(gram_engine, np.array(y), x, absorb=labels, cov="cluster", clusters=[5] * 4)
    assert fit.reason.tolist() == [
        *["too few observations"] * 2,
        "no observations to spare for the errors",
        "fewer than two clusters",
    ]
    assert_close(fit.slope, [np.nan, np.nan, 1, -1])
    assert np.isnan(fit.stderr).all()


def test_long_chain_of_categories_converges_or_raises(monkeypatch):
    first = np.arange(240) // 4
    absorbed, y = [first, np.roll(first, 2).clip(max=np.arange(240))], COMPLETE_Y.ravel()[:240]
    assert_close(gpureg.residualize(y, absorb=absorbed), fit_dummies(y, [], absorbed).resid)
    monkeypatch.setattr(absorption, "MAX_ITERATION_COUNT", 5)
    with pytest.raises(RuntimeError, match="did not converge in 5 iterations"):
        gpureg.residualize(y, absorb=absorbed)


def test_three_large_columns_are_refused(monkeypatch):
    monkeypatch.setattr(absorbed_rank, "MAX_MATRIX_ORDER", 6)
    with pytest.raises(ValueError, match="7 categories outside its largest column"):
        gpureg.ols(Y, XS, absorb=[INDUSTRY, COUNTRY, SIZE_BAND])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "cluster"}, "pass clusters="),
        ({"clusters": CLUSTERS}, "pass cov='cluster'"),
        ({"cov": "cluster", "clusters": [CLUSTERS, COUNTRY]}, "one-way"),
        ({"absorb": INDUSTRY, "fit_intercept": False}, "span the constant"),
        ({"absorb": [INDUSTRY, COUNTRY], "cov": "HC2"}, "needs leverages"),
        ({"absorb": "industry"}, "absorb='industry' names no column"),
        ({"absorb": [1, 2]}, "absorb has 2 values"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(ValueError, match=message):
        gpureg.ols(Y, XS, **options)


def test_unsupported_methods_raise():
    fit = gpureg.ols(Y, XS[0], absorb=[INDUSTRY, COUNTRY])
    with pytest.raises(ValueError, match="predict does not support a fit with absorb="):
        fit.predict(1)
    with pytest.raises(ValueError, match="breusch_pagan does not support"):
        fit.breusch_pagan()
    with pytest.raises(ValueError, match="this fit has 2"):
        _ = fit.effects


def test_summary_names_the_effects_and_the_clusters():
    fit = gpureg.ols(Y[0], XS[0][0], absorb=INDUSTRY[0], cov="cluster", clusters=CLUSTERS[0])
    expected = fit_dummies(Y[0], [XS[0][0]], [INDUSTRY[0]]).result
    text = str(fit.summary())
    assert "with fixed effects and clustered errors" in text
    assert f"{expected.rsquared_adj:.4f}" in text
    assert "Breusch" not in text
