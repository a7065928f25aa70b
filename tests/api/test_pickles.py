"""Stored pickles load, and new ones name only the public path of a class.

The files in pickles/ were written by version 0.1.0. Never regenerate them.
"""

import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpureg

PICKLE_DIRECTORY = Path(__file__).with_name("pickles")
WINDOWS = {
    "decay": gpureg.Decay(halflife=10, win=30),
    "expanding": gpureg.Expanding(),
    "weights": gpureg.Weights([1, 2, 3]),
}
Y = [1.0, 2, 4, 8, 16]


def load_pickle(name):
    return pickle.loads((PICKLE_DIRECTORY / f"{name}.pickle").read_bytes())


def fit_line(y):
    """Return the slope and the intercept of `y` on time."""
    return np.polyfit(range(len(y)), y, 1)


@pytest.mark.parametrize("name", WINDOWS)
def test_stored_window_loads(name):
    assert load_pickle(name) == WINDOWS[name]


def test_stored_regression_loads():
    fit = load_pickle("regression")
    expected = [fit_line(Y[start : start + 3]) for start in range(3)]
    assert type(fit) is gpureg.Regression
    assert_allclose(np.c_[fit.slope, fit.intercept], expected)
    assert list(fit.to_frame()) == ["slope", "intercept", "r2"]


def test_stored_stream_continues():
    stream = load_pickle("stream")
    fit = stream.update(32.0)
    assert stream.seen == len(Y) + 1
    assert_allclose([fit.slope, fit.intercept], fit_line([8, 16, 32]))


def test_stored_pickle_loads_before_gpureg_is_imported():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    process = subprocess.run(
        [sys.executable, "-c", code],
        input=(PICKLE_DIRECTORY / "decay.pickle").read_bytes(),
        cwd=Path(gpureg.__file__).parents[1],
        capture_output=True,
        check=True,
    )
    assert process.stdout.decode().strip() == repr(WINDOWS["decay"])


@pytest.mark.parametrize("name", [*WINDOWS, "regression", "stream"])
def test_new_pickle_names_only_the_public_module(name):
    original = load_pickle(name)
    data = pickle.dumps(original)
    strings = {argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)}
    assert {string for string in strings if "gpureg" in string} == {"gpureg"}
    assert repr(pickle.loads(data)) == repr(original)
