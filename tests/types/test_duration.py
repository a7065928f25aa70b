"""`Duration`, its parser, and a `Decay` in time."""

import pickle
from datetime import timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from gpureg import Decay, Duration


@pytest.mark.parametrize(
    "text",
    ["7ns", "7us", "7ms", "7s", "90min", "1.5h", "1h30min", "1h 30min", "30 min", "2D", "3W"],
)
def test_text_has_the_length_that_pandas_gives_it(text):
    duration = Duration(text)
    assert (duration.length, duration.unit) == (pd.Timedelta(text).value, "ns")


def test_every_form_of_a_length_is_equal():
    forms = ["2w", "14d", timedelta(14), pd.Timedelta(days=14), np.timedelta64(2, "W")]
    assert {Duration(form) for form in [*forms, np.timedelta64(2, "168h"), Duration("336h")]} == {
        Duration("2w")
    }
    assert Duration("1y") == Duration("12mo") == Duration(np.timedelta64(1, "Y"))
    assert Duration("1y6mo") == Duration("1.5y") == Duration(np.timedelta64(18, "M"))
    assert len({Duration("1mo"), Duration("1ns"), Duration(1), Duration(1.0)}) == 3


def test_lengths_are_exact():
    assert Duration(pd.Timedelta(10**18 + 1, "ns")).length == 10**18 + 1
    assert Duration(timedelta.max).length == 86_400 * 10**18 - 1000
    assert Duration(np.timedelta64(5, "ps")).length == Fraction(1, 200)
    assert Duration(np.int64(2**62 + 1)).length == 2**62 + 1


@pytest.mark.parametrize(
    ("length", "error", "message"),
    [
        *(
            (text, ValueError, "'min' for minutes or 'mo' for months")
            for text in ("m", "30m", "1M")
        ),
        *((text, ValueError, "not a duration") for text in ("", "30", "min", "1,5s", "1h-5min")),
        *(
            (length, ValueError, "not positive")
            for length in ("0s", "-5min", 0, -1.5, timedelta(0), np.timedelta64(-1, "s"))
        ),
        ("5 days", ValueError, "unknown unit 'days'; use ns, us, ms, s, min, h, d, w, mo, y"),
        ("1mo2d", ValueError, "mixes calendar units"),
        ("1.5mo", ValueError, "whole number of months"),
        (np.timedelta64("NaT", "s"), ValueError, "NaT"),
        (np.nan, ValueError, "not finite"),
        (10**400, ValueError, "not finite"),
        (True, TypeError, "not a duration"),
        (None, TypeError, "not a duration"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_length(length, error, message):
    with pytest.raises(error, match=message):
        Duration(length)


@pytest.mark.parametrize(
    "window",
    [
        *map(Duration, ("90min", "0.5ns", "18mo", 30, 0.1, 1e300)),
        Decay(halflife="10min"),
        Decay(halflife=timedelta(days=7), win="1mo"),
        Decay(halflife=Duration(2.5), win=Duration(9)),
    ],
    ids=repr,
)
def test_repr_and_pickle_round_trip(window):
    pickled = pickle.dumps(window)
    assert b"gpureg._" not in pickled
    assert {eval(repr(window)), pickle.loads(pickled)} == {window}
    with pytest.raises(AttributeError, match="read-only"):
        window.length = 1


def test_decay_in_time_has_only_its_lengths():
    decay = Decay(halflife="10min", win="1h")
    assert (decay.halflife, decay.win) == (Duration("600s"), Duration("60min"))
    assert decay != Decay(halflife="10min")
    assert Decay(halflife=Duration(3)) != Decay(halflife=3)
    for name in "lam mean_memory trend_memory average_age mean_variance slope_variance".split():  # noqa: SIM905
        with pytest.raises(TypeError, match="depend on the spacing of the rows"):
            getattr(decay, name)
    with pytest.raises(TypeError, match="decays with time"):
        decay.slope_kernel(3)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"halflife": "10min", "win": 20}, TypeError, "win=20 is not a duration"),
        ({"halflife": 10, "win": "1h"}, TypeError, "halflife counts positions"),
        ({"halflife": "10min", "win": Duration(20)}, TypeError, "only one of .* has a unit"),
        ({"span": "10min"}, TypeError, "only halflife takes a duration"),
        ({"com": np.timedelta64(5, "s")}, TypeError, "only halflife takes a duration"),
        ({"halflife": "1mo"}, ValueError, "no fixed length"),
        ({"halflife": "10m"}, ValueError, "halflife='10m' has an ambiguous unit"),
        ({"halflife": "1h", "win": "0s"}, ValueError, "win='0s' is not positive"),
    ],
)
def test_invalid_decay_in_time(options, error, message):
    with pytest.raises(error, match=message):
        Decay(**options)
