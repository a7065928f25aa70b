"""`plot.memory` draws the slope variance and the weights of a decay and of plain windows."""

import numpy as np
import pytest

from gpureg import Decay, plot
from tests.support.plots import create_figure, get_artist, render_figure


@pytest.fixture
def figure():
    return create_figure()


def get_line_points(axes, gid):
    return np.asarray(get_artist(axes, gid).get_xydata()).T


@pytest.mark.parametrize(
    "decay",
    [
        *(Decay(lam=lam) for lam in (0.05, 0.9, 0.99999)),
        Decay(halflife=63, win=252),
        Decay(lam=0.9999, win=5000),
        Decay(lam=0.5, win=2),
    ],
    ids=str,
)
def test_markers_lie_on_the_curves(figure, decay):
    left, right = plot.memory(decay, ax=figure.subplots(1, 2))
    for gid, tolerance in ("plain", 1e-12), ("simulated plain", 0.15):
        lengths, variance = get_line_points(left, gid)
        assert len(lengths) >= 2
        np.testing.assert_allclose(variance, 12 / (lengths**3 - lengths), rtol=tolerance)
    assert get_line_points(left, "decay")[1, 0] == decay.slope_variance
    np.testing.assert_allclose(
        get_line_points(left, "simulated decay")[1], decay.slope_variance, rtol=0.15
    )
    assert get_line_points(left, "mean memory")[0, 0] == decay.mean_memory > left.get_xlim()[0]
    assert get_line_points(left, "trend memory")[0, 0] == decay.trend_memory < left.get_xlim()[1]

    ages, weights = get_line_points(right, "decay")
    kernel = decay.slope_kernel(int(ages[-1]) + 1)
    assert len(ages) < 2100
    np.testing.assert_allclose(weights, kernel[ages.astype(int)], atol=1e-12 * kernel[0])


def test_plain_weights_are_those_of_least_squares(figure):
    _, right = plot.memory(Decay(trend_memory=10), simulate=False, ax=figure.subplots(1, 2))
    ages, weights = get_line_points(right, "plain")
    np.testing.assert_allclose(weights[:10], np.polyfit(-ages[:10], np.eye(10), 1)[0])
    assert not weights[10:].any()


def test_seed_determines_the_simulation(figure):
    axes_pairs = figure.subplots(3, 2)
    first, repeated, other = (
        get_line_points(plot.memory(Decay(lam=0.5), seed=seed, ax=pair)[0], "simulated decay")[1, 0]
        for seed, pair in zip((0, 0, 1), axes_pairs, strict=True)
    )
    assert first == repeated != other


@pytest.mark.parametrize("is_subplot", [True, False])
def test_one_axes_is_split_in_two(figure, is_subplot):
    ax = figure.subplots() if is_subplot else figure.add_axes((0.1, 0.1, 0.8, 0.8))
    left, right = plot.memory(Decay(lam=0.9), simulate=False, ax=ax)
    render_figure(left)
    assert left is ax
    assert left.get_position().x1 < right.get_position().x0
    assert not any("simulated" in line.get_gid() for line in left.lines)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"decay": 0.9}, TypeError, "decay=0.9"),
        ({"decay": Decay(lam=0.9, win=1)}, ValueError, "no slope"),
        ({"simulate": "no"}, TypeError, "simulate='no'"),
        ({"seed": -1}, ValueError, "seed=-1"),
        ({"ax": "left"}, TypeError, r"\(left, right\)"),
    ],
)
def test_invalid_call_draws_nothing(figure, arguments, error, message):
    with pytest.raises(error, match=message):
        plot.memory(**{"decay": Decay(lam=0.9), "ax": figure.add_subplot(), **arguments})
    assert [len(axes.lines) for axes in figure.axes] == [0]
