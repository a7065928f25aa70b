"""The saved format is frozen: released files still load, and the same files are still written."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gpureg
from gpureg import Decay, Expanding, Stream
from tests.support.streams import (
    RELEASED_FILES,
    assert_matches_batch,
    make_released_history,
    read_archive,
)

VERSION_1_WINDOWS = {
    "plain-1": 30,
    "cut-off-1": Decay(lam=0.9, win=30),
    "expanding-1": Expanding(),
    "decay-1": Decay(lam=0.9),
}


def make_labeled_history(name):
    """Return the window, `y` and `x` of the released file `name` of version 2. Never change it."""
    y, x = make_released_history()
    days = pd.date_range("2024-01-01", periods=60, name="date")
    if name == "dimensions-2":
        coords = {"date": days, "ticker": ["KO", "GS", "é"]}
        cube = xr.DataArray([y, -y], coords, ["side", "ticker", "date"])
        return Decay(lam=0.9), cube, x["market"]
    contracts = [("CL", pd.Timestamp("2025-03-20")), ("CL", date(2025, 4, 22)), (7, 2.5)]
    columns = pd.MultiIndex.from_arrays(np.array(contracts, object).T)
    return 30, pd.DataFrame(y.T, days, columns), x["market"]


def make_yearly_history():
    """Return the table whose years 2010 to 2014 are in the file years-3. Never change it."""
    return pd.DataFrame({"a": np.arange(6) ** 2}, pd.RangeIndex(2010, 2016, name="year"))


def assert_saves_released_file(stream, name, directory):
    stream.save(directory / "stream")
    header, state = read_archive(directory / "stream")
    expected_header, expected_state = read_archive(RELEASED_FILES / f"{name}.gpureg")
    assert list(header.items()) == list(expected_header.items())
    assert_allclose(state, expected_state, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("name", "win"), VERSION_1_WINDOWS.items())
def test_version_1_files_load(name, win):
    (y, x), stream = make_released_history(), Stream.load(RELEASED_FILES / f"{name}.gpureg")
    saved_stats = read_archive(RELEASED_FILES / f"{name}.gpureg")[0]["stats"]
    batch = gpureg.regress(y, win, x=x, stats=saved_stats, min_periods=9, pad=True, engine="array")
    for index in range(50, 60):
        result = stream.update(y[:, index], {key: values[index] for key, values in x.items()})
        assert_matches_batch(result, batch, index)


@pytest.mark.parametrize("name", ["levels-2", "dimensions-2"])
def test_version_2_files_load(name):
    win, y, x = make_labeled_history(name)
    stream = Stream.load(RELEASED_FILES / f"{name}.gpureg")
    expected = gpureg.slope(y, win, x=x, min_periods=9, engine="array")

    def select_time_step(table, index, label_step=1):
        is_frame = isinstance(table, pd.DataFrame)
        return table.iloc[index, ::label_step] if is_frame else table[:, ::label_step, index]

    with pytest.raises(ValueError, match="latest date is 2024-02-19"):
        stream.update(select_time_step(y, 49), x[49])
    for index in range(50, 60):
        slope = stream.update(select_time_step(y, index, label_step=-1), x[index]).slope
        assert_allclose(slope, select_time_step(expected, index))


def test_version_3_file_loads():
    frame, stream = make_yearly_history(), Stream.load(RELEASED_FILES / "years-3.gpureg")
    with pytest.raises(ValueError, match="latest date is 2014"):
        stream.update(frame.loc[2014])
    assert_allclose(stream.update(frame.loc[2015]).slope, [8])


@pytest.mark.parametrize(("name", "win"), [*VERSION_1_WINDOWS.items(), ("std-3", Decay(lam=0.9))])
def test_save_reproduces_released_files_of_arrays(tmp_path, name, win):
    header, _ = read_archive(RELEASED_FILES / f"{name}.gpureg")
    y, x = make_released_history()
    x = {key: values[:50] for key, values in x.items()} if header["keys"] else None
    stream = Stream(win, stats=header["stats"], min_periods=9, engine="array")
    stream.extend(y[:, :50], x)
    assert_saves_released_file(stream, name, tmp_path)


@pytest.mark.parametrize("name", ["levels-2", "dimensions-2"])
def test_save_reproduces_released_files_with_labels(tmp_path, name):
    win, y, x = make_labeled_history(name)
    stream = Stream(win, stats="slope", min_periods=9, engine="array")
    stream.extend(y[:50] if isinstance(y, pd.DataFrame) else y[..., :50], x[:50])
    assert_saves_released_file(stream, name, tmp_path)


def test_the_released_file_with_tiny_values(tmp_path):
    stream = Stream(Expanding(), stats="std", engine="array")
    stream.extend(np.array([[0, 1e-200, 0, 0], [1, 2, 4, 8]]))
    assert_saves_released_file(stream, "tiny-4", tmp_path)
    actual = Stream.load(RELEASED_FILES / "tiny-4.gpureg").update(np.array([0.0, 16])).std
    assert_allclose(actual, [np.nan, np.std([1, 2, 4, 8, 16], ddof=1)])


def test_save_reproduces_the_released_file_with_years(tmp_path):
    stream = Stream(3, stats="slope", engine="array")
    stream.extend(make_yearly_history().loc[:2014])
    assert_saves_released_file(stream, "years-3", tmp_path)


def test_only_labels_need_version_2(tmp_path):
    stream, versions = Stream(6, stats="slope", engine="array"), []
    for values in np.ones(2), pd.Series({"KO": 1.0, "GS": 2.0}):
        stream.update(values)
        stream.save(tmp_path / "stream")
        versions.append(read_archive(tmp_path / "stream")[0]["version"])
    assert versions == [1, 2]


def test_header_of_a_trend_in_time(tmp_path):
    stream = Stream(Expanding(), stats="slope", engine="array")
    stream.extend([1.0, 2.0, 6.0])
    stream.save(tmp_path / "stream")
    header, state = read_archive(tmp_path / "stream")
    assert header == {
        "format": "gpureg stream",
        "version": 1,
        "win": None,
        "lam": None,
        "stats": ["slope"],
        "min_periods": None,
        "fit_intercept": True,
        "level": None,
        "engine": "array",
        "seen": 3,
        "shape": [],
        "x": "time",
        "keys": None,
        "columns": [{"parts": 1, "unit": 1, "rounding": 0, "times": ""}],
        "rows": [
            *("t[0]", "t[1]", "y[0]", "y[1]"),
            *("sum()", "sum(#)", "sum(t t)", "sum(t y)", "fade"),
        ],
    }
    # Each mean is the newest value plus an offset. The sums are centred on t = 1 and y = 3.
    assert_allclose(state[1, :, 0], [2, -1, 6, -3, 3, 3, 2, 5, 1])


def test_header_of_a_tuple_of_regressors(tmp_path):
    stream = Stream(3, stats="slope", engine="array")
    stream.update(1.0, (np.float32(2), np.timedelta64(1, "h")))
    stream.save(tmp_path / "stream")
    header, _ = read_archive(tmp_path / "stream")
    assert (header["x"], header["keys"]) == ("tuple", None)
    assert header["rows"] == ["y[0]", "x0[0]", "x1[0]", "x1[1]"]
    assert header["columns"][1:] == [
        {"parts": 1, "unit": 1, "rounding": 2**-23, "times": ""},
        {"parts": 2, "unit": 24, "rounding": 0, "times": "m8[h]"},
    ]


@pytest.mark.parametrize("module_name", ["gpureg._stream", "gpureg"])
def test_class_paths_of_released_pickles_resolve(module_name):
    assert pickle.loads(f"c{module_name}\nStream\n.".encode()) is Stream


def test_pickle_names_no_internal_module():
    stream = Stream(Decay(lam=0.5), engine="array")
    stream.update(pd.Series({"KO": 1.0}, name="2024-01-02"), {"market": 2.0})
    assert b"gpureg._" not in pickle.dumps(stream)


VERSION_5_SETTINGS = {
    "weights-5": (30, {"stats": ("slope", "r2"), "ridge": 0.5}),
    "moments-5": (Expanding(), {"stats": ("kurt", "slope", "pvalue")}),
    "duration-5": ("20d", {"stats": ("slope", "intercept", "stderr", "std")}),
    "month-5": ("1mo", {"stats": ("slope", "tstat", "skew")}),
    "halflife-5": (Decay(halflife="9d"), {"stats": ("slope", "intercept", "pvalue")}),
}


def make_version_5_arguments(name, steps):
    """Return the arguments of `extend` for the file `name`, which has 50 steps. Never change it."""
    (y, x), days = make_released_history(), pd.date_range("2024-02-20", periods=60, tz="EST5EDT")
    frame = pd.DataFrame(y.T, days, ["KO", "GS", "PEP"])
    weights = 2 + x["market"]
    if name == "duration-5":
        table = frame[steps].stack().dropna().rename_axis(["date", "ticker"])
        return {"y": table, "by": "ticker", "time": "date"}
    return {
        "y": frame[steps],
        "x": None if name == "halflife-5" else x["market"][steps],
        "weights": None if name == "month-5" else weights[steps],
    }


def create_version_5_stream(name):
    win, options = VERSION_5_SETTINGS[name]
    stream = Stream(win, min_periods=9, new="add", engine="array", **options)
    for steps in slice(45), slice(45, 50):
        stream.extend(**make_version_5_arguments(name, steps))
    return stream


@pytest.mark.parametrize("name", VERSION_5_SETTINGS)
def test_version_5_files_load_and_are_reproduced(tmp_path, name):
    (win, options), path = VERSION_5_SETTINGS[name], RELEASED_FILES / f"{name}.gpureg"
    arguments = make_version_5_arguments(name, slice(55))
    batch = gpureg.regress(win=win, min_periods=9, engine="array", **arguments, **options)
    result = Stream.load(path).extend(**make_version_5_arguments(name, slice(50, 55)))
    for stat, actual in vars(result).items():
        expected = getattr(batch, stat).loc[pd.Timestamp("2024-04-14", tz="EST5EDT")]
        assert_allclose(actual, expected[actual.index], 1e-9, equal_nan=False)
    assert_saves_released_file(create_version_5_stream(name), name, tmp_path)


@pytest.mark.parametrize(
    ("stats", "x", "version"),
    [("slope", 1.0, 1), (("mean", "std"), None, 1), ("mean", 1.0, 5), ("var", None, 5)],
)
def test_only_new_statistics_need_version_5(stats, x, version):
    stream = Stream(3, stats=stats, engine="array")
    stream.update(1.0, x)
    assert stream.__getstate__()[0]["version"] == version


@pytest.mark.parametrize("member", ["counts", "origins", "times", "values", "state"])
def test_inconsistent_member_of_a_window_in_time_is_rejected(tmp_path, member):
    with np.load(RELEASED_FILES / "duration-5.gpureg") as archive:
        np.savez(tmp_path / "cut.npz", **{**archive, member: archive[member][..., :-1]})
    with pytest.raises(ValueError, match="is damaged"):
        Stream.load(tmp_path / "cut.npz")
