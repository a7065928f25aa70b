"""`plot.trend` draws the fitted lines of the right windows, and rejects invalid calls."""

from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

import gpureg
from gpureg import Decay, Expanding, Weights, plot
from tests.support.plots import create_figure, draw_plot, get_artists, render_figure

pytest.importorskip("matplotlib")

X = np.arange(200)
RISING_WAVE = np.sin(X / 10) + X / 10
DAYS = np.busday_offset("2024-01-01", X)


def draw_trend(y=RISING_WAVE, win=10, **options):
    return draw_plot(plot.trend, y, win, **options)


def list_x_values(axes, gid):
    return [x for line in get_artists(axes, gid) for x in line.get_xdata()]


@pytest.fixture(scope="module")
def prices():
    path = Path(gpureg.__file__).parent / "cli/data/sample_prices.csv"
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)


@pytest.mark.parametrize(
    ("win", "weights"),
    [(20, np.ones(20)), (Weights(X[1:21]), X[1:21]), (Expanding(), np.ones(300))],
    ids=["plain", "weights", "expanding"],
)
@pytest.mark.parametrize("at", ["turns", [8, 50, 103, -1]], ids=["turns", "chosen"])
def test_lines_are_those_of_polyfit(prices, win, weights, at):
    y = prices[-300:].copy()
    y[[45, 100, 101]] = np.nan
    upper, lower = draw_trend(y, win, at=at, min_periods=5)
    (curve,) = get_artists(lower, "slope")
    assert len(get_artists(upper, "fit")) >= 2
    for line in get_artists(upper, "fit"):
        start, end = line.get_xdata()
        assert start == max(0, end - len(weights) + 1)
        times = np.arange(start, end + 1)
        is_present = np.isfinite(y[times])
        fit = np.polyfit(
            times[is_present],
            y[times][is_present],
            1,
            w=np.sqrt(weights[-len(times) :][is_present]),
        )
        np.testing.assert_allclose(line.get_ydata(), np.polyval(fit, [start, end]), rtol=1e-11)
        assert curve.get_ydata()[end] == pytest.approx(fit[0], abs=1e-11)


def test_window_that_ends_in_a_missing_value_has_its_line():
    upper, _ = draw_trend([0, 2, 4, None], 4, at=-1, min_periods=2)
    np.testing.assert_allclose(get_artists(upper, "fit")[0].get_ydata(), [0, 6], atol=1e-14)


def test_extension_lies_on_its_line():
    upper, _ = draw_trend(at=100, time=DAYS)
    (line,), (extension,) = get_artists(upper, "fit"), get_artists(upper, "continuation")
    x, y = extension.get_xydata().T
    np.testing.assert_allclose(y, np.polyval(np.polyfit(*line.get_xydata().T, 1), x))


def test_rising_series_turns_where_it_is_steepest_and_flattest():
    upper, lower = draw_trend(RISING_WAVE, 11)
    assert not list_x_values(upper, "reversals")
    assert list_x_values(upper, "inflections") == list_x_values(lower, "inflections")
    assert list_x_values(upper, "inflections") == [round(10 * np.pi * k) + 5 for k in range(1, 7)]


def test_wave_reverses_at_its_peaks_and_troughs():
    upper, _ = draw_trend(np.sin(X / 10), 11, at="reversals")
    assert not list_x_values(upper, "inflections")
    assert list_x_values(upper, "reversals") == [
        round(10 * np.pi * (k + 0.5)) + 5 for k in range(6)
    ]


def test_turn_among_missing_values_is_not_drawn():
    y = np.sin(X / 10)
    y[40:55] = np.nan
    upper, _ = draw_trend(y, 11, at="reversals")
    assert list_x_values(upper, "reversals") == [
        round(10 * np.pi * (k + 0.5)) + 5 for k in (0, 2, 3, 4, 5)
    ]


@pytest.mark.parametrize("max_lines", [1, 4, 10])
def test_max_lines_limits_the_lines_of_real_prices(prices, max_lines):
    upper, _ = draw_trend(prices, 20, max_lines=max_lines)
    assert len(get_artists(upper, "fit")) == max_lines
    assert any(abs(end - 10 - prices.argmax()) < 20 for end in list_x_values(upper, "reversals"))


@pytest.mark.parametrize(
    "y", [0 * X, 1e6 + X / 7, (X / 7).astype("f4"), X**2.0], ids=["flat", "line", "f4", "square"]
)
def test_series_with_no_turn_gets_its_latest_line(y):
    upper, _ = draw_trend(y)
    assert (list_x_values(upper, "fit"), list_x_values(upper, "latest")) == ([190, 199], [199])


def test_every_kind_of_missing_value_breaks_the_curve():
    y = np.ma.array([1, 2, 9, 4, np.inf, 6, 7], mask=[0, 0, 1, 0, 0, 0, 0])
    (curve,) = get_artists(draw_trend(y, 2)[0], "series")
    np.testing.assert_array_equal(curve.get_ydata(), [1, 2, np.nan, 4, np.nan, 6, 7])
    assert np.flatnonzero(curve.get_markevery()).tolist() == [3]


def test_any_library(array_library):
    y, time, at = map(array_library.asarray, (RISING_WAVE, X / 2, np.array([50])))
    assert list_x_values(draw_trend(y, time=time, at=at)[0], "fit") == [20.5, 25]


@pytest.mark.parametrize("time", [DAYS, DAYS.astype("M8[ns]"), DAYS.tolist(), DAYS.astype(str)])
def test_dates(time):
    upper, _ = draw_trend(time=time, at=["2024-02-04", DAYS[50], DAYS[60].item(), 70])
    assert list_x_values(upper, "chosen") == [np.datetime64("2024-02-02"), *DAYS[[50, 60, 70]]]


def test_date_is_read_in_the_timezone_of_time():
    start = datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=-5)))
    upper, _ = draw_trend(time=[start + timedelta(i) for i in range(200)], at="2024-02-01")
    assert list_x_values(upper, "chosen") == [np.datetime64("2024-02-01T05")]
    render_figure(upper)


def test_label_is_literal_text():
    upper, _ = draw_trend(label=r"$\oops{$")
    render_figure(upper)
    assert upper.get_ylabel() == r"$\oops{$"


@pytest.mark.parametrize("is_subplot", [True, False])
def test_one_axes_is_split_within_its_bounds(is_subplot):
    ax = (
        create_figure().subplots(2, 2)[0, 1]
        if is_subplot
        else create_figure().add_axes((0.2, 0.3, 0.5, 0.4))
    )
    original_bounds = ax.get_position().frozen()
    upper, lower = draw_trend(ax=ax)
    assert upper is ax
    assert lower.get_position().y1 < upper.get_position().y0
    combined_bounds = original_bounds.union([upper.get_position(), lower.get_position()])
    np.testing.assert_allclose(combined_bounds.bounds, original_bounds.bounds)


def test_pair_of_axes_shares_its_limits():
    pair = create_figure().subplots(2)
    assert draw_trend(ax=pair, time=DAYS, at=[]) == tuple(pair)
    assert pair[0].get_xlim() == pair[1].get_xlim()


def test_default_is_a_new_figure_and_an_invalid_call_creates_none():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    previous_numbers = pyplot.get_fignums()
    with pytest.raises(ValueError, match="at names"):
        plot.trend(RISING_WAVE, 10, at=0)
    assert pyplot.get_fignums() == previous_numbers
    upper, lower = plot.trend(RISING_WAVE, 10)
    assert pyplot.gcf().axes == [upper, lower]
    pyplot.close(upper.figure)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"y": np.ones((2, 50))}, ValueError, r"y has shape \(2, 50\); pass one series"),
        ({"y": []}, ValueError, r"y has shape \(0,\)"),
        ({"y": ["a", "b"]}, TypeError, "y has dtype"),
        ({"win": 1}, ValueError, "win=1 is too small"),
        ({"win": 201}, ValueError, "win=201 .* 200 positions; use a shorter window"),
        ({"min_periods": 11}, ValueError, "min_periods=11"),
        ({"at": "peaks"}, ValueError, "at='peaks' is unknown; use 'turns'"),
        ({"at": [200]}, ValueError, "at has 200, which is outside y; use 0 to 199"),
        ({"at": 3}, ValueError, "position 3, .* nearest with a fit, 9"),
        ({"at": [1.5]}, TypeError, "at=1.5 is not an integer"),
        ({"at": None}, TypeError, "at=None"),
        ({"at": "2024-03-01"}, TypeError, "y has no dates"),
        ({"at": "2030-01-01", "time": DAYS}, ValueError, "outside time; use 2024-01-01 to"),
        ({"at": ["soon"], "time": DAYS}, ValueError, "at has 'soon', which is not a date"),
        ({"max_lines": 0}, ValueError, "max_lines=0 is too small"),
        ({"time": DAYS[1:]}, ValueError, r"time has shape \(199,\), but y has 200"),
        ({"time": DAYS[::-1]}, ValueError, r"time\[1\] .* oldest first"),
        ({"time": np.where(X == 7, np.nan, X)}, ValueError, r"time\[7\] is nan"),
        ({"time": np.ma.masked_equal(X, 7)}, ValueError, r"time\[7\] is masked"),
        ({"time": X * 1j}, TypeError, "time has dtype complex128"),
        ({"label": 3}, TypeError, "label must be a str, got 3"),
        ({"ax": "left"}, TypeError, "ax must be Matplotlib axes.*got 'left'"),
        ({"ax": create_figure().subplots(3)}, ValueError, "ax holds 3 axes"),
    ],
)
def test_invalid_call(options, error, message):
    with pytest.raises(error, match=message):
        plot.trend(**{"y": RISING_WAVE, "win": 10, **options})


@pytest.mark.parametrize(("win", "span"), [(None, 35), (20, 20), (100, 35)])
@pytest.mark.parametrize("at", ["turns", [25, -1]], ids=["turns", "chosen"])
def test_lines_of_a_decay_are_weighted(win, span, at):
    y = np.random.default_rng(0).normal(size=200).cumsum()
    upper, _ = draw_trend(y, Decay(lam=0.9, win=win), at=at, min_periods=5)
    lines = get_artists(upper, "fit")
    assert len(lines) >= 2
    for line in lines:
        start, end = line.get_xdata()
        assert start == max(0, end - span + 1)
        times = np.arange(end + 1)[-(win or 200) :]
        fit = np.polyfit(times, y[times], 1, w=0.9 ** ((end - times) / 2))
        np.testing.assert_allclose(line.get_ydata(), np.polyval(fit, [start, end]), atol=1e-10)
