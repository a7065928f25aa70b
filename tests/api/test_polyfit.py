"""`polyfit`, against exact arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Expanding, Weights
from tests.support.exact_fits import fit_polynomials, list_windows
from tests.support.series import make_random_walk
from tests.support.window_strategies import draw_window


def assert_polynomials(result, y, win, degree, rtol=1e-10, **options):
    """Assert that each term's error at the window's end is at most `rtol` of the largest term."""
    expected = np.array(list(fit_polynomials(y, win, degree, **options)), float)
    lengths = [len(times) for times, _ in list_windows(len(y), win, options.get("pad"))]
    end_powers = np.array(lengths, float)[:, None] ** np.arange(degree + 1)
    assert_array_equal(np.isnan(result), np.isnan(expected))
    scale = np.fmax((abs(expected) * end_powers)[:, 1:].max(axis=1, initial=0), np.nanstd(y))
    assert not (
        abs(result - expected) > rtol * scale[:, None] / end_powers + np.spacing(abs(result))
    ).any()


@pytest.mark.parametrize(
    ("kind", "degree"),
    [
        *[("full", 2), ("full", 5), ("gaps", 0), ("gaps", 2), ("weights", 2), ("expanding", 2)],
        *[("gaps", 3), ("weights and gaps", 4), ("expanding", 3)],
        *[("decay", 2), ("cut-off decay", 2), ("decay", 3), ("cut-off decay", 4)],
    ],
)
@settings(max_examples=10)
@given(data=st.data())
def test_any_call_matches_exact_arithmetic(engine, kind, degree, data):
    draw = data.draw
    missing_fraction = draw(st.sampled_from([0, 0.05, 0.4]))
    y = draw(st.sampled_from([0, 1e9])) + make_random_walk(
        (9, draw(st.integers(9, 24))), draw(st.integers(0, 99)), missing_fraction
    )
    (win, options), axis = draw(draw_window(kind, degree + 1, y.shape[1])), draw(st.integers(0, 1))
    result = engine("polyfit", np.moveaxis(y, 1, axis).copy(), win, degree, axis=axis, **options)
    assert_polynomials(np.take(result, -1, 1 - axis), y[-1], win, degree, **options)


@pytest.mark.parametrize(("win", "degree"), [(1000, 2), (1000, 5), (81, 14), (15, 14)])
def test_long_windows_and_high_degrees(engine, win, degree):
    y = 1e6 + make_random_walk(win + 1)
    assert_polynomials(engine("polyfit", y, win, degree), y, win, degree)


def test_81_ones_at_degree_14_fit_as_1(engine):
    assert_array_equal(engine("polyfit", np.ones(81), 81, 14), [[1] + [0] * 14])


@pytest.mark.parametrize("degree", [2, 3])
def test_few_observations_around_many_missing_values(engine, degree):
    y = make_random_walk(256)
    y[5:250] = np.nan
    assert_polynomials(
        engine("polyfit", y, 250, degree, min_periods=0), y, 250, degree, min_periods=0
    )


def test_any_degree_below_the_window():
    y = make_random_walk(31)
    assert_polynomials(gpureg.polyfit(y, 30, 29), y, 30, 29)
    with pytest.raises(ValueError, match="deg=29, but engine='cpu' takes up to 20"):
        gpureg.polyfit(y, 30, 29, engine="cpu")


@pytest.mark.parametrize("win", [6, Weights(range(1, 7)), Expanding()])
def test_degree_1_is_the_trend(win):
    y = make_random_walk((2, 20), missing_fraction=0.1)
    options = {"min_periods": 3, "pad": True, "engine": "array"}
    fit = gpureg.regress(y, win, **options)
    assert_allclose(gpureg.polyfit(y, win, 1, **options), np.stack([fit.intercept, fit.slope], -1))
