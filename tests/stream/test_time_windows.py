"""A stream with a window in time gives the batch result at each series' newest row."""

import pickle
import tracemalloc
from datetime import datetime, timedelta, timezone

import array_api_strict
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from dateutil.tz import tzstr
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay, Duration, Stream
from tests.support.engines import require_gpu
from tests.support.exact import assert_exact
from tests.support.series import make_adversarial_series, make_random_walk
from tests.support.streams import assert_matches_batch, save_and_load

STATS = ("slope", "intercept", "fitted", "r2", "nobs")
START = np.datetime64("2024-03-01T09:30", "ms")
WINDOWS = ["3min", Decay(halflife="20s"), Decay(halflife="20s", win="1min")]


def make_times(shape, seed=0):
    """Return times with repeats, bursts and gaps that are longer than each of `WINDOWS`."""
    steps = np.random.default_rng(seed).choice(
        [0, 7, 900, 400_000], shape, p=[0.2, 0.3, 0.497, 0.003]
    )
    return START + steps.cumsum(-1).astype("m8[ms]")


@pytest.fixture(params=["cpu", "array", "cuda-on-host", "cuda-cupy", "array-cupy"])
def backend(request, monkeypatch):
    """The argument `engine`, and the conversions to and from the device."""
    engine, _, library = request.param.partition("-")
    if library == "cupy":
        return engine, require_gpu().asarray, require_gpu().asnumpy
    if library:
        request.getfixturevalue("cuda_emulator")
        from gpureg._engines.cuda.range_stepper import CudaRangeStepper

        monkeypatch.setattr(
            "gpureg._stream.stream.load_range_stepper_class", lambda _: CudaRangeStepper
        )
    return None if library else engine, np.asarray, np.asarray


@pytest.mark.parametrize("win", WINDOWS[:2], ids=str)
def test_each_engine_with_shared_and_then_own_times(backend, win):
    (engine, to_device, to_host), y = backend, make_random_walk((9, 60), missing_fraction=0.1)
    times = START + np.arange(60) * np.timedelta64(20, "s") + np.zeros((9, 1), int)
    times[:, 45:] += np.arange(9)[:, None] * 7000
    batch = gpureg.regress(y, win, time=times, stats=STATS, engine="array")
    stream = Stream(win, stats=STATS, engine=engine)
    assert_matches_batch(
        stream.extend(to_device(y[:, :30]), time=times[0, :30]), batch, 29, to_host
    )
    for index in range(30, 60):
        stream = pickle.loads(pickle.dumps(stream)) if index in (40, 50) else stream
        time = times[0, index] if index < 45 else times[:, index]
        assert_matches_batch(
            stream.update(to_device(y[:, index]), time=time), batch, index, to_host
        )


@pytest.mark.parametrize("win", WINDOWS, ids=str)
@pytest.mark.parametrize("is_shared", [True, False])
def test_any_sequence_of_calls_previews_and_loads(tmp_path, win, is_shared):
    y, times = (
        make_random_walk((5, 900), missing_fraction=0.1),
        make_times(900 if is_shared else (5, 900)),
    )
    batch = gpureg.regress(y, win, time=times, stats=STATS, engine="array")
    stream, plain = Stream(win, stats=STATS), Stream(win, stats=STATS)
    for call_index, count in enumerate([1] * 5 + [7, 400, 2] + [1] * 290 + [30, 1, 1, 150, 1]):
        start, stop = stream.seen, stream.seen + count
        if count == 1:
            stream.update(
                y[:, start] * 1e9,
                time=times[..., start] + np.timedelta64(start % 2, "h"),
                commit=False,
            )
            preview = stream.update(y[:, start], time=times[..., start], commit=False)
            result, expected = (
                s.update(y[:, start], time=times[..., start]) for s in (stream, plain)
            )
            assert_array_equal(list(vars(preview).values()), list(vars(result).values()))
        else:
            result, expected = (
                s.extend(y[:, start:stop], time=times[..., start:stop]) for s in (stream, plain)
            )
        assert_array_equal(list(vars(result).values()), list(vars(expected).values()))
        assert_matches_batch(result, batch, stop - 1)
        stream = save_and_load(stream, tmp_path) if call_index % 41 == 0 else stream
    np.testing.assert_equal(stream.__getstate__(), plain.__getstate__())


@pytest.mark.parametrize("win", WINDOWS, ids=str)
def test_ticks_of_a_long_table_with_listings(tmp_path, win):
    rng = np.random.default_rng(0)
    symbols = np.minimum(rng.geometric(0.4, 1200), 1 + np.arange(1200) // 150)
    ticks = pd.DataFrame(
        {"price": make_random_walk(1200), "symbol": -symbols, "at": make_times(1200)}
    )
    batch = gpureg.regress(ticks, win, by="symbol", time="at", stats=STATS, engine="array")
    stream, stops = Stream(win, stats=STATS, new="add"), [0, 200, *range(203, 330, 4), 900, 1200]
    for start, stop in zip(stops, stops[1:], strict=False):  # noqa: RUF007
        result = stream.extend(ticks[start:stop], by="symbol", time="at")
        for name, actual in vars(result).items():
            newest = getattr(batch, name)[:stop].drop_duplicates("symbol", keep="last")
            assert_allclose(actual, newest.set_index("symbol").price[actual.index], 1e-7, 1e-9)
        if stop == 900:
            stream = save_and_load(stream, tmp_path)
            stream.drop(-2)
            ticks.loc[(ticks.symbol == -2) & (ticks.index < stop), "price"] = np.nan
            batch = gpureg.regress(ticks, win, by="symbol", time="at", stats=STATS, engine="array")
    assert sorted(stream.labels) == sorted(set(-symbols))


def test_series_without_a_time_keeps_its_result():
    stream = Stream(Duration(10), stats="mean", new="add", engine="array")

    def update(values, time):
        return stream.update(
            pd.Series(values), time=pd.Series(time) if isinstance(time, dict) else time
        ).mean.to_dict()

    assert update({"a": 1.0}, {"a": 100}) == {"a": 1}
    assert update({"b": 5.0}, {"b": 0}) == {"a": 1, "b": 5}
    assert update({"b": 7.0, "a": np.nan}, {"a": np.nan, "b": 9.5}) == {"a": 1, "b": 6}
    with pytest.raises(ValueError, match="value for a series that has no time"):
        update({"a": 1.0, "b": 1.0}, {"b": 11})
    with pytest.raises(
        ValueError, match=r"time has 50.0, but the latest time of the series at index 0 is 100"
    ):
        update({"b": 1.0}, 50)
    assert_array_equal(list(update({"b": 3.0}, 110).values()), [np.nan, 3])


def test_listings_on_shared_times():
    stream = Stream("2d", stats="mean", new="add", engine="array")
    stream.update(pd.Series({"a": 1.0, "b": 2.0}, name="2024-01-01"))
    stream.drop("a")
    assert stream.update(pd.Series({"c": 4.0}, name="2024-01-02")).mean.to_dict() == {
        "b": 2,
        "c": 4,
    }


@pytest.mark.parametrize("zone", ["America/New_York", timezone(timedelta(hours=9)), None])
def test_calendar_month_whose_start_decreases(tmp_path, zone):
    times = pd.date_range("2024-02-27", "2024-04-12", freq="437min", tz=zone)
    frame = pd.DataFrame({"a": make_random_walk(len(times))}, times)
    expected = [
        frame.a[:time][frame.a[:time].index > time - pd.DateOffset(months=1)].mean()
        for time in times[90:]
    ]
    stream = Stream("1mo", stats="mean", engine="array")
    stream.update(frame.iloc[0])
    stream.extend(frame[1:90])
    stream = save_and_load(stream, tmp_path)
    assert_allclose(
        [stream.update(frame.loc[time]).mean["a"] for time in times[90:]], expected, 1e-13
    )


@pytest.mark.parametrize("zone", ["Asia/Tokyo", None])
def test_times_with_and_without_a_zone_do_not_mix(tmp_path, zone):
    times = pd.date_range("2024-01-01", periods=9, freq="D", tz=zone)
    frame = pd.DataFrame({"a": np.arange(9.0), "b": 1.0}, times)
    stream = Stream("2d", stats="sum", engine="array")
    stream.extend(frame[:2])
    stream = save_and_load(stream, tmp_path)
    calls = [
        lambda row: stream.update(row.to_numpy()[0], time=row.index[0]),
        lambda row: stream.update(row.iloc[0]),
        lambda row: stream.update(row),
        lambda row: stream.extend(row),
        lambda row: stream.update(pl.from_pandas(row.reset_index())),
        lambda row: stream.update(row.iloc[0], time=[row.index[0]] * 2),
        lambda row: stream.update(row.iloc[0], time=pd.Series(row.index[0], ["b", "a"])),
    ]
    for index, call in enumerate(calls, 2):
        row = frame[index : index + 1]
        with pytest.raises(TypeError, match=r"dates with(out)? a time zone, but it held"):
            call(row.tz_localize(None if zone else "UTC"))
        assert 2 * index - 1 in np.ravel(call(row).sum).tolist()


def test_times_come_from_each_container():
    days = pd.date_range("2024-01-01", periods=4, unit="s")[[0, 1, 1, 3]]
    frame = pd.DataFrame({"a": [1.0, 2, 4, 9]}, days)
    table, cube = (
        pl.DataFrame({"at": days.to_numpy("M8[us]"), "a": frame.a.to_numpy()}),
        xr.DataArray(frame, dims=["time", "name"]),
    )
    numbered = frame.assign(hour=[0, 24, 24, 72]).reset_index(drop=True)
    for win, history, step, time, slope in [
        ("3d", frame[:3], frame[3:], None, 3),
        ("3d", frame[:3], [9.0], "2024-01-04T00:00:00.000", 3),
        ("3d", frame[:3], [9.0], ["2024-01-04"], 3),
        ("3d", frame[:3], [9.0], 20240104, 3),
        ("3d", frame[:3], [9.0], pd.Period("2024-01-04"), 3),
        (timedelta(3), table[:3], table[3:], None, 3),
        ("3d", cube[:3], cube[3], None, 3),
        (Duration(72), numbered[:3], numbered[3:], "hour", 3 / 24),
    ]:
        stream = Stream(win, stats="slope", engine="array")
        stream.extend(history, time="hour" if time == "hour" else None)
        assert_allclose(np.ravel(stream.update(step, time=time).slope)[-1], slope)


def test_accuracy_against_exact_arithmetic():
    y, stream = (
        make_adversarial_series(10_000, 10_300, "f8"),
        Stream(Duration(10_000), stats="slope"),
    )
    stream.extend(y[:, :9000], time=np.arange(9000))
    slopes = [stream.update(y[:, index], time=index).slope for index in range(9000, 10_040)]
    assert_exact("slope", y[:, :10_040], np.transpose(slopes[999:]), 10_000)


def test_equal_float_times_have_no_slope():
    stream = Stream(Duration(50), stats=STATS)
    for value, time in (1, 0.1), (2, 0.1), (np.nan, 0.7), (np.nan, 3.3), (np.nan, 17.9):
        assert np.isnan(stream.update(value, time=time).slope)


def test_memory_follows_the_rows_in_the_window():
    stream, symbols = Stream(Duration(100), stats=STATS), np.r_[np.arange(200), [0] * 50_000]
    stream.extend(np.ones(200), by=symbols[:200], time=np.zeros(200))
    tracemalloc.start()
    try:
        stream.extend(np.ones(50_200), by=symbols, time=np.ones(50_200))
        burst_bytes, _ = tracemalloc.get_traced_memory()
        for time in range(0, 400, 20):
            stream.update(np.ones(200), time=time + 1.0)
        later_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert burst_bytes < 500 * len(symbols)
    assert later_bytes < burst_bytes / 10


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        ("update([1.0])", ValueError, "y has no times"),
        ("update([1.0], time=False)", ValueError, "time=False ignores"),
        ("update([1.0], time='2024-01-01')", ValueError, "latest time of this stream is 2024-03"),
        ("update([1.0], time=5)", TypeError, "needs dates or timedeltas"),
        ("update([1.0], time=timedelta(1))", TypeError, "held dates before"),
        ("update([1.0], time=np.datetime64('NaT', 's'))", ValueError, "has no time"),
        ("update([1.0], time='2400-01-01')", ValueError, "nanoseconds cannot hold"),
        ("update([1.0], time=START, calendar=[START])", ValueError, "calendar defines positions"),
        (
            "extend([[1.0, 2.0]], time=['2025-01-02', '2025-01-01'])",
            ValueError,
            "must not decrease",
        ),
        ("extend([[1.0]], [5], time=[START])", TypeError, "x holds numbers"),
    ],
)
def test_rejected_call_leaves_the_stream_unchanged(call, error_type, message):
    stream = Stream("1h", engine="array")
    stream.update([1.0], START if "[5]" in call else None, time=START)
    saved = pickle.dumps(stream)
    with pytest.raises(error_type, match=message):
        eval(f"stream.{call}")
    assert pickle.dumps(stream) == saved


def test_unsupported_settings_are_rejected(tmp_path):
    with pytest.raises(ValueError, match="no next position"):
        Stream("1h", stats="forecast")
    with pytest.raises(TypeError, match="takes NumPy and CuPy"):
        Stream("1h").update(array_api_strict.ones(2), time=START)
    with pytest.raises(ValueError, match="may be a row number"):
        Stream(Duration(3)).update(pd.Series({"a": 1.0}, name=7))
    stream = Stream("1mo", engine="array")
    stream.update(1.0, time=datetime(2024, 3, 1, tzinfo=tzstr("EST5EDT")))
    with pytest.raises(TypeError, match="only IANA names"):
        stream.save(tmp_path / "stream")
    assert pickle.loads(pickle.dumps(stream)).seen == 1
