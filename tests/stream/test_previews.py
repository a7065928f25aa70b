"""`update(commit=False)` returns what the update would, and leaves the stream unchanged."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpureg import Decay, Expanding, Stream
from tests.support.series import make_random_walk


@pytest.mark.parametrize(
    ("win", "length"), [(1, 3), (4, 12), (97, 135), (Expanding(), 132), (Decay(lam=0.9, win=4), 12)]
)
def test_previews_change_no_bit(non_cuda_engine, win, length):
    runner, y = non_cuda_engine, make_random_walk((5, length))
    options = {"stats": "mean", "engine": runner.name}
    previewed, plain = Stream(win, **options), Stream(win, **options)
    if start := max(0, length - 12) * (runner.name != "cpu"):
        previewed.extend(runner.asarray(y[:, :start]))
        plain.extend(runner.asarray(y[:, :start]))
    for values in map(runner.asarray, y.T[start:]):
        previewed.update(values * 1e9, commit=False)
        preview = previewed.update(values, commit=False).mean
        assert pickle.dumps(previewed) == pickle.dumps(plain)
        expected = runner.to_numpy(plain.update(values).mean)
        assert_array_equal(runner.to_numpy(preview), expected)
        assert_array_equal(runner.to_numpy(previewed.update(values).mean), expected)
    assert np.isfinite(expected).all()


def test_preview_keeps_no_label_date_or_skipped_date():
    days = pd.bdate_range("2024-01-01", periods=4)
    stream = Stream(4, stats="slope", min_periods=2, new="add", engine="array")
    stream.update(np.ones(7), commit=False)
    stream.update(pd.Series({"a": 1.0}, name=days[0]))
    saved = pickle.dumps(stream)
    for values in {"a": 7.0}, {"a": 7.0, "b": 1.0}:
        slope = stream.update(pd.Series(values, name=days[3]), calendar=days, commit=False).slope
        assert (slope["a"], list(slope.index)) == (2, list(values))
        assert pickle.dumps(stream) == saved
    with pytest.raises(TypeError, match="commit"):
        stream.update([1.0], commit="no")
