"""Streams with `weights=`, moments and `ridge=` give the results of the batch functions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from statsmodels.regression.rolling import RollingWLS

import gpureg
from gpureg import Decay, Duration, Expanding, Stream
from tests.support.series import make_random_walk
from tests.support.streams import assert_matches_batch, save_and_load

MOMENTS = ("mean", "sum", "var", "std", "zscore", "skew", "kurt", "cov")
WINDOWS = [
    (12, None),
    (40, 1),
    (Expanding(), None),
    (Decay(lam=0.9), 1),
    (Decay(lam=0.9, win=20), 3),
    (Duration(15), None),
    (Decay(halflife=Duration(5)), None),
]


def assert_replay_matches_batch(directory, win, has_x, has_weights, engine="array", **options):
    y, x = (make_random_walk((3, 150), seed, missing_fraction=0.02) for seed in (0, 1))
    weights = np.random.default_rng(0).integers(0, 50, (3, 150)).astype(float)
    is_timed = isinstance(win, Duration) or isinstance(getattr(win, "halflife", 0), Duration)
    arrays = {"x": x, "weights": weights, "time": np.arange(150) * 1.25}
    arrays = {
        name: arrays[name]
        for name, is_used in zip(arrays, (has_x, has_weights, is_timed), strict=True)
        if is_used
    }
    batch = gpureg.regress(y, win, pad=True, engine="array", **arrays, **options)
    stream = Stream(win, engine=engine, **options)
    for step in 0, 1, 2, 3, slice(4, 126), 126, 127, 128, slice(129, 149), 149:
        append = stream.extend if isinstance(step, slice) else stream.update
        result = append(y[:, step], **{name: array[..., step] for name, array in arrays.items()})
        assert_matches_batch(result, batch, stream.seen - 1)
        stream = save_and_load(stream, directory) if step == 126 else stream


@pytest.mark.parametrize(("win", "min_periods"), WINDOWS, ids=str)
@pytest.mark.parametrize(
    ("has_x", "has_weights"), [(False, False), (False, True), (True, False), (True, True)]
)
def test_moments_beside_a_regression(tmp_path, win, min_periods, has_x, has_weights):
    stats = (*MOMENTS, "slope", "intercept", "r2", "stderr", "pvalue", "nobs")
    assert_replay_matches_batch(
        tmp_path, win, has_x, has_weights, stats=stats, min_periods=min_periods
    )


@pytest.mark.parametrize("engine", ["array", "cpu"])
@pytest.mark.parametrize("win", [12, Duration(15)], ids=str)
def test_ridge_with_weights(tmp_path, win, engine):
    assert_replay_matches_batch(tmp_path, win, True, True, engine, stats="slope", ridge=300.0)


def test_weighted_errors_match_statsmodels():
    y, x, weights = make_random_walk(30), make_random_walk(30, 1), np.arange(30) % 7 + 1
    expected = RollingWLS(y, np.c_[np.ones(30), x], 10, weights=weights).fit()
    stream = Stream(10, stats=("slope", "stderr"), engine="array")
    results = [stream.update(y[i], x[i], weights=weights[i]) for i in range(30)]
    assert_allclose([result.slope for result in results], expected.params[:, 1])
    assert_allclose([result.stderr for result in results], expected.bse[:, 1])


def test_weights_are_aligned_by_label():
    table = pd.DataFrame(
        {"price": [1.0, 10, 4], "size": [1, 5, 2], "symbol": list("aba"), "date": [1, 2, 2]}
    )
    stream = Stream(3, stats="mean", min_periods=1, engine="array")
    stream.extend(table.price, weights=table["size"][::-1], by=table.symbol, time=table.date)
    result = stream.update(pd.Series({"a": 7.0, "b": 4.0}), weights=pd.Series({"b": 1, "a": 3}))
    assert result.mean.to_dict() == {"a": 5, "b": 9}


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame])
def test_long_table_names_its_regressor_and_weights(create_frame):
    columns = {"x": [0, 1, 3], "y": [1.0, 4, 5], "w": [3, 1, 2], "key": [7] * 3, "t": [1, 2, 3]}
    stream = Stream(3, stats="slope", engine="array")
    result = stream.extend(create_frame(columns), "x", weights="w", by="key", time="t")
    expected, _ = np.polyfit(columns["x"], columns["y"], 1, w=np.sqrt(columns["w"]))
    assert_allclose(result.to_frame()["slope"], [expected])


def test_invalid_weights_leave_the_stream_unchanged():
    stream, values = Stream(12, stats="slope", ridge=1.0), np.ones(2)
    stream.update(values, values, weights=values)
    for weights, message in (
        (-values, "weights has -1"),
        (np.inf, "weights has inf"),
        (None, "in every call"),
    ):
        with pytest.raises(ValueError, match=message):
            stream.update(values, values, weights=weights)
    assert stream.seen == 1
    with pytest.raises(ValueError, match="assumes unbiased slopes"):
        Stream(5, stats="stderr", ridge=1.0)
