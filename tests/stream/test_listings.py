"""`new="add"` and `drop` give the batch results of the table that has every series."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay, Duration, Expanding, Stream
from tests.support.series import make_random_walk
from tests.support.streams import save_and_load


def make_listed_panel(length, start_step):
    """Return a table of 19 series, in which series i lists at row `i * start_step`."""
    frame = pd.DataFrame(make_random_walk((length, 19), missing_fraction=0.002)).add_prefix("s")
    return frame.where(np.arange(length)[:, None] >= np.arange(19) * start_step)


@pytest.mark.parametrize(
    ("win", "min_periods"),
    [(5, None), (100, None), (100, 2), (Expanding(), None), (Decay(lam=0.9, win=70), 3)],
)
def test_new_series_equal_columns_that_were_missing(win, min_periods):
    frame = make_listed_panel(150, 8)
    options = {"stats": "intercept", "min_periods": min_periods}
    batch = gpureg.regress(frame, win, axis=0, engine="array", **options)
    stream, complete = Stream(win, new="add", **options), Stream(win, **options)
    for index, row in frame.iterrows():
        actual = stream.update(row.dropna()[::-1]).intercept
        columns = frame.columns.get_indexer(actual.index)
        assert_array_equal(actual, complete.update(row.to_numpy()).intercept[columns])
        assert_allclose(actual, batch.intercept.to_numpy()[index, columns], 1e-7, 1e-9)
    assert sorted(stream.labels) == sorted(frame)


@pytest.mark.parametrize("win", [6, Decay(lam=0.8)])
def test_listings_in_each_library(non_cuda_engine, win):
    runner, y = non_cuda_engine, make_random_walk((3, 30))
    y[2, :11] = np.nan
    stream = Stream(win, stats="slope", min_periods=2, new="add", engine=runner.name)
    for start, stop in (0, 11), (11, 20), (20, 30):
        if start == 20:
            stream.drop(0)
            y[0] = np.nan
        series, times = np.nonzero(np.isfinite(y[:, start:stop]))
        values = runner.asarray(y[series, times + start])
        slope = stream.extend(values, by=series, time=times + start).slope
        expected = gpureg.slope(y[:, :stop], win, min_periods=2, engine="array")[stream.labels, -1]
        assert_allclose(runner.to_numpy(slope), expected)
    assert stream.labels == [1, 2]


@pytest.mark.parametrize("is_loaded", [False, True])
def test_dropped_series_returns_without_history(tmp_path, is_loaded):
    stream = Stream(3, stats="mean", min_periods=1, new="add")
    stream.extend(pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4], "c": [5.0, 6]}))
    stream = save_and_load(stream, tmp_path) if is_loaded else stream
    stream.drop(pd.Index(["a", "c"]))
    assert_allclose(stream.update(np.array([8.0])).mean, [5])
    stream = save_and_load(stream, tmp_path)
    assert stream.update(pd.Series({"a": 7.0, "b": 0})).mean.to_dict() == {"b": 4, "a": 7}
    assert_allclose(stream.update(np.array([1.0, 9])).mean, [3, 8])


def test_labels_change_along_one_of_several_dimensions():
    coords = {"side": ["bid", "ask"], "ticker": ["a", "b", "c"]}
    cube = xr.DataArray(make_random_walk((2, 3, 5)), coords, ["side", "ticker", "step"])
    stream = Stream(4, stats="mean", min_periods=1, new="add", engine="array")
    stream.extend(cube[:, :2, :4], axis="step")
    with pytest.raises(ValueError, match=r"axis=None, .* along \['side', 'ticker'\]"):
        stream.drop("a")
    stream.drop("a", axis="ticker")
    cube[:, 2, :4] = np.nan
    xr.testing.assert_allclose(stream.update(cube[:, 1:, 4]).mean, cube[:, 1:, 1:].mean("step"))


def test_regressor_is_aligned_with_a_new_label():
    stream = Stream(2, stats="slope", new="add", engine="array")
    stream.update(pd.Series({"a": 0.0}), pd.Series({"a": 0.0, "b": 9}))
    stream.update(pd.Series({"b": 1.0, "a": 2}), pd.Series({"a": 1.0, "b": 1}))
    slope = stream.update(pd.Series({"b": 7.0, "a": 3}), [3.0, 2.0]).slope
    assert slope.to_dict() == {"a": 1, "b": 3}


def test_rejected_calls_add_and_drop_nothing():
    stream = Stream(3, new="add", engine="array")
    with pytest.raises(ValueError, match="drop needs a labelled input"):
        stream.drop("a")
    stream.update(pd.Series({"a": 1.0, "b": 2}), 1.0)
    saved = pickle.dumps(stream)
    with pytest.raises(TypeError, match="x holds dates"):
        stream.update(pd.Series({"c": 1.0}), np.datetime64("2024-01-01"))
    with pytest.raises(ValueError, match=r"labels has \['c'\]"):
        stream.drop(["a", "c"])
    with pytest.raises(ValueError, match="all series"):
        stream.drop(["a", "b"])
    assert pickle.dumps(stream) == saved


def test_new_label_is_an_error_by_default():
    with pytest.raises(ValueError, match="new='append' is unknown"):
        Stream(3, new="append")
    stream = Stream(3, engine="array")
    stream.update(pd.Series({"a": 1.0}))
    with pytest.raises(ValueError, match=r"new labels \['b'\].*new='add'"):
        stream.update(pd.Series({"b": 1.0}))


@pytest.mark.parametrize(
    "win", [6, Decay(lam=0.8), Duration(6), Decay(halflife=Duration(3))], ids=str
)
@pytest.mark.parametrize("library", ["numpy", "cupy"])
def test_weighted_listings_previews_and_drops(request, library, win):
    xp, engine = (np, "array") if library == "numpy" else (request.getfixturevalue("cupy"), None)
    y, weights = make_random_walk((3, 12)), np.arange(1.0, 13) + np.zeros((3, 1))
    y[2, :5] = np.nan
    options = {"stats": "mean", "min_periods": 1}
    batch = gpureg.regress(
        y, win, weights=weights, time=np.arange(12), pad=True, engine="array", **options
    )
    stream = Stream(win, new="add", engine=engine, **options)
    for start, stop in (0, 5), (5, 11):
        series, times = np.nonzero(np.isfinite(y[:, start:stop]))
        values, row_weights = (xp.asarray(array[series, times + start]) for array in (y, weights))
        stream.extend(values, weights=row_weights, by=series, time=times + start)
    stream.drop(1)
    for commit in False, True:
        result = stream.update(xp.asarray(y[::2, 11]), weights=12, time=11, commit=commit)
        assert_allclose(result.mean.tolist(), batch.mean[::2, 11])
