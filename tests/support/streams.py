"""The streams that earlier releases saved, their inputs, and helpers for the tests of streams."""

import json
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from gpureg import Stream

RELEASED_FILES = Path(__file__).parents[1] / "streams"


def make_released_history():
    """Return `y` and `x`, whose first 50 time steps are in the released files. Never change it."""
    time = np.arange(60)
    y = np.sin(np.outer([1, 2, 3], time) / 7) + time / 10
    y[1, 45] = np.nan
    return y, {"market": np.cos(time / 3), "day": np.datetime64("2024-01-01", "s") + time**2 * 3600}


def save_and_load(stream, directory):
    """Return a copy of `stream` from a file, and assert that no temporary file is left."""
    path = directory / "stream.gpureg"
    stream.save(path)
    assert list(directory.iterdir()) == [path]
    return Stream.load(str(path))


def read_archive(path):
    """Return the header and the state array of a saved stream."""
    with np.load(path) as archive:
        return json.loads(archive["header"].item()), archive["state"]


def assert_matches_batch(result, batch, index, to_numpy=np.asarray):
    """Assert that a stream's `result` equals the padded `batch` result at the time step `index`."""
    for name, expected in vars(batch).items():
        actual = getattr(result, name)
        if not isinstance(expected, dict):
            actual, expected = {None: actual}, {None: expected}
        for key, values in expected.items():
            message = f"{name} at {index}"
            assert_allclose(to_numpy(actual[key]), values[..., index], 1e-7, 1e-9, err_msg=message)
