"""Windows in time through each container, in long tables, and in time zones."""

from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from dateutil.relativedelta import relativedelta
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay, Duration
from gpureg._containers.adapters import dask_times
from gpureg._execution import calendar_months
from tests.support.tensors import import_library
from tests.support.ticks import compute_pandas_means, make_ticks

TICKS = make_ticks(symbols="ABC")
TIMES, Y = TICKS["ts"].to_numpy(), TICKS["price"].to_numpy()
MEANS = compute_pandas_means(Y, TIMES, "30min")
SYMBOL_MEANS = compute_pandas_means(Y, TIMES, "30min", TICKS["symbol"])
PANEL = np.stack([Y, Y[::-1]])
OWN_TIMES = np.stack([TIMES, make_ticks(seed=1)["ts"].to_numpy()])
OWN_MEANS = np.stack(
    [compute_pandas_means(*pair, "30min") for pair in zip(PANEL, OWN_TIMES, strict=True)]
)


def assert_means(actual, expected):
    assert_allclose(np.asarray(actual), expected, 1e-12)


def test_pandas():
    series, frame = pd.Series(Y, TIMES, name="price"), TICKS[["ts", "price"]]
    pd.testing.assert_series_equal(gpureg.mean(series, "30min"), series.rolling("30min").mean())
    pd.testing.assert_frame_equal(
        gpureg.mean(frame, "30min"), frame.rolling("30min", on="ts").mean()
    )
    assert_means(gpureg.mean(series.to_frame().T, "30min").iloc[0], MEANS)
    assert_means(gpureg.mean(series.set_axis(TIMES - TIMES[0]), "30min"), MEANS)
    assert_means(frame.assign(mean=gpureg.mean(pd.col("price"), "30min", time="ts"))["mean"], MEANS)
    months = pd.Series([1.0, 2, 4], pd.PeriodIndex(["2024-01", "2024-02", "2024-04"], freq="M"))
    assert gpureg.mean(months, "2mo").tolist() == [1, 1.5, 4]


def test_numeric_index_is_the_time_unless_it_is_the_default():
    seconds = (TIMES - TIMES[0]) / np.timedelta64(1, "s")
    assert_means(gpureg.mean(pd.Series(Y, seconds), Duration(1800), engine="array"), MEANS)
    array = xr.DataArray(Y, {"elapsed": seconds})
    assert_means(gpureg.mean(array, Duration(1800), engine="array"), MEANS)
    for y in pd.Series(Y), pl.Series(Y), xr.DataArray(Y):
        with pytest.raises(ValueError, match="y has no times"):
            gpureg.mean(y, Duration(1800))


def test_polars():
    frame = pl.from_pandas(TICKS).drop("size")
    assert_means(gpureg.mean(frame.drop("symbol"), "30min")["price"], MEANS)
    assert_means(gpureg.mean(frame["price"], "30min", time=frame["ts"]), MEANS)
    assert_means(
        gpureg.mean(frame.lazy(), "30min", by="symbol", time="ts").collect()["price"], SYMBOL_MEANS
    )
    result = frame.lazy().select(
        by=gpureg.mean(pl.col("price"), "30min", by="symbol", time="ts"),
        over=gpureg.mean(pl.col("price"), "30min", time="ts").over("symbol"),
    )
    assert_means(result.collect(), np.c_[SYMBOL_MEANS, SYMBOL_MEANS])
    with pytest.raises(ValueError, match="an expression has no times"):
        gpureg.mean(pl.col("price"), "30min")
    with pytest.raises(ValueError, match="ambiguous unit"):
        gpureg.mean(pl.col("price"), "30m", time="ts")


def test_xarray():
    array = xr.DataArray(PANEL.T, {"ts": TIMES}, ("ts", "stock"))
    expected = compute_pandas_means(PANEL, TIMES, "30min").T
    assert_means(gpureg.mean(array, "30min"), expected)
    assert_means(gpureg.mean(array.to_dataset(name="price"), "30min", axis="ts")["price"], expected)
    assert_means(gpureg.mean(array.chunk(ts=100), "30min"), expected)


def test_tables_of_each_series_own_times():
    for library in pd, pl:
        y = library.DataFrame({"a": PANEL[0], "b": PANEL[1]})
        times = library.DataFrame({"b": OWN_TIMES[1], "a": OWN_TIMES[0]})
        assert_means(gpureg.mean(y, "30min", time=times), OWN_MEANS.T)
        with pytest.raises(ValueError, match="its labels are not y's"):
            gpureg.mean(y, "30min", time=times[["a"]])
    with pytest.raises(ValueError, match="its labels are not y's"):
        gpureg.mean(pd.DataFrame(PANEL.T), "30min", time=pd.DataFrame(OWN_TIMES.T)[::-1])
    times = xr.DataArray(OWN_TIMES.T, dims=("tick", "stock"))
    array = xr.DataArray(PANEL, {"ts": times}, ("stock", "tick"))
    for time in "ts", times:
        assert_means(gpureg.mean(array, "30min", time=time, axis="tick"), OWN_MEANS)


@pytest.mark.parametrize("order", [["ts"], ["symbol", "ts"]], ids=str)
def test_long_table(engine, order):
    rows = TICKS.sort_values(order, kind="stable").index
    if not engine.supports_strides:
        pytest.skip("long tables need NumPy or CuPy")
    actual = engine("mean", Y[rows], "30min", by=TICKS["symbol"].to_numpy()[rows], time=TIMES[rows])
    assert_means(actual, SYMBOL_MEANS[rows])


def test_long_table_with_several_keys_restarts_each_day():
    day, decay = TICKS["ts"].dt.date, Decay(halflife="2d")
    actual = gpureg.mean(
        TICKS["price"], decay, by=(TICKS["symbol"], day), time=TICKS["ts"], engine="array"
    )
    for _, rows in TICKS.groupby(["symbol", day]):
        expected = rows["price"].ewm(halflife="2D", times=rows["ts"]).mean()
        assert_means(actual[rows.index], expected.where(rows["price"].notna()))


def test_long_table_with_an_index_and_a_regressor():
    table = TICKS.set_index(["ts", "symbol"])
    actual = gpureg.slope(table["price"], "1mo", x=table["size"], by="symbol", engine="array")
    rows = table.xs("B", level="symbol").dropna()
    assert_allclose(
        actual.xs("B", level="symbol").iloc[-1], np.polyfit(rows["size"], rows["price"], 1)[0]
    )
    with pytest.raises(ValueError, match="level 'symbol' shows that y's rows are not one series"):
        gpureg.mean(table["price"], "30min")


def test_shuffled_long_table_needs_distinct_times():
    table = TICKS.drop_duplicates(["symbol", "ts"])
    expected = compute_pandas_means(table["price"], table["ts"], "30min", table["symbol"])
    shuffled = gpureg.mean(table.sample(frac=1, random_state=0), "30min", by="symbol", time="ts")
    assert_means(shuffled["price"].sort_index(), expected)
    with pytest.raises(ValueError, match=r"series '.' is not sorted by time, and has 2024"):
        gpureg.mean(TICKS[::-1], "30min", by="symbol", time="ts")
    with pytest.raises(ValueError, match="row 5 has no value in time"):
        gpureg.mean(Y, "30min", by=TICKS["symbol"], time=TICKS["ts"].mask(TICKS.index == 5))
    assert gpureg.mean(TICKS[:0], "30min", by="symbol", time="ts").shape == (0, 4)


def count_rows(y, win):
    counts = gpureg.regress(y, win, stats="nobs", engine="array").nobs
    return np.nan_to_num(np.asarray(counts["y"]), nan=1)


@pytest.mark.parametrize(
    "zone", ["UTC", "America/New_York", "Australia/Lord_Howe", "America/Sao_Paulo"]
)
def test_days_are_fixed_and_months_follow_the_local_calendar(monkeypatch, zone):
    monkeypatch.setattr(calendar_months, "CHUNK_LENGTH", 100)
    times = pd.date_range("2018-01-25", "2018-12-10", freq="433min", tz=zone, unit="us")
    frame = pd.DataFrame({"ts": times, "y": np.arange(len(times))})
    for table in frame, pl.from_pandas(frame):
        assert_array_equal(count_rows(table, "1d"), frame.rolling("1D", on="ts")["y"].count())
        earlier = [
            time.astimezone(ZoneInfo(zone)) - relativedelta(months=1)
            for time in times.to_pydatetime()
        ]
        starts = times.searchsorted([time.astimezone(UTC) for time in earlier], "right")
        assert_array_equal(count_rows(table, "1mo"), frame["y"] + 1 - starts)


@pytest.mark.parametrize("day", ["2024-04-10", "2024-12-03", "2024-03-10", "2024-11-03"])
def test_month_that_starts_or_ends_at_a_change_of_clocks(day):
    zone, end = ZoneInfo("America/New_York"), pd.Timestamp(day, tz=UTC)
    starts = (end - relativedelta(months=1), end)
    times = pd.DatetimeIndex([s + timedelta(minutes=10 * i) for s in starts for i in range(72)])
    local = [time.astimezone(zone) for time in times.to_pydatetime()]
    earlier = [(time - relativedelta(months=1)).replace(fold=0).astimezone(UTC) for time in local]
    frame = pd.DataFrame({"ts": times.tz_convert(zone), "y": np.arange(len(times))})
    assert_array_equal(
        count_rows(frame, "1mo"), frame["y"] + 1 - times.searchsorted(earlier, "right")
    )


@pytest.mark.parametrize("convert", [list, np.array, lambda times: pd.Series(times, dtype=object)])
@pytest.mark.parametrize("by", [None, np.zeros(90)], ids=["wide", "long"])
def test_months_follow_the_zone_of_datetime_objects(convert, by):
    times = pd.date_range("2024-01-20", periods=90, tz="Asia/Tokyo")
    expected = np.arange(1, 91) - times.searchsorted(times - pd.DateOffset(months=1), "right")
    counts = gpureg.sum(
        np.ones(90), "1mo", by=by, time=convert(times.to_pydatetime()), engine="array"
    )
    assert_array_equal(counts, expected)
    own_times = np.array([convert(times.to_pydatetime())] * 2)
    counts = gpureg.sum(np.ones((2, 90)), "1mo", time=own_times, engine="array")
    assert_array_equal(counts, [expected] * 2)


@pytest.mark.parametrize("win", ["1mo", "3mo", "1y"])
def test_calendar_units_match_polars(win):
    dates = pl.date_range(pl.date(1967, 11, 1), pl.date(1970, 4, 1), eager=True).alias("ts")
    for times in (
        dates,
        dates.cast(pl.Datetime("ms")).dt.offset_by("9h").dt.replace_time_zone("Europe/London"),
    ):
        frame = times.to_frame().with_columns(y=1.0)
        assert_array_equal(count_rows(frame, win), frame["y"].rolling_sum_by(times, win))


@pytest.mark.parametrize("sample_size", [2**20, 1])
@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("times", [TIMES, OWN_TIMES], ids=["shared", "own"])
def test_dask_overlap_comes_from_the_times(monkeypatch, times, is_lazy, sample_size):
    monkeypatch.setattr(dask_times, "MAX_SAMPLE_SIZE", sample_size)
    computed = []

    def record_chunk(chunk, block_id=None):
        computed.append(block_id)
        return chunk

    y = da.from_array(PANEL, (1, 75)).map_blocks(record_chunk, meta=np.empty((0, 0)))
    result = gpureg.mean(y, "30min", time=da.from_array(times, 110) if is_lazy else times)
    assert (computed, result.chunks) == ([], y.chunks)
    result[0, -5:].compute(scheduler="sync")
    assert sorted(computed) == [(0, 2), (0, 3)]
    assert_means(
        result, OWN_MEANS if times.ndim > 1 else compute_pandas_means(PANEL, times, "30min")
    )


@pytest.mark.parametrize(
    "win", ["2d", "1mo", Decay(halflife="1h"), Decay(halflife="1h", win="3h")], ids=str
)
def test_dask_matches_numpy(win):
    times = TICKS["ts"].dt.tz_localize("Asia/Tokyo")
    options = {
        "x": TICKS["size"].to_numpy(),
        "stats": ("slope", "pvalue"),
        "time": times,
        "engine": "array",
    }
    for by in None, TICKS["symbol"]:
        (actual,) = dask.compute(vars(gpureg.regress(da.from_array(Y, 70), win, by=by, **options)))
        for name, expected in vars(gpureg.regress(Y, win, by=by, **options)).items():
            assert_allclose(actual[name], expected, 1e-7)


def test_dask_checks_the_order_of_lazy_times_in_each_chunk(monkeypatch):
    monkeypatch.setattr(dask_times, "MAX_SAMPLE_SIZE", 1)
    times = np.arange(300)
    times[76] = 0
    result = gpureg.mean(da.from_array(Y, 76), Duration(1), time=da.from_array(times, 76))
    with pytest.raises(ValueError, match="must not decrease"):
        result.compute()


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_tensors(library):
    xp = import_library(library)
    y = xp.asarray(Y, dtype=xp.float32)
    seconds = xp.asarray((TIMES - TIMES[0]).astype("m8[s]").view(int), dtype=xp.int32)
    for win, times in ("30min", TIMES), (Duration(1800), seconds):
        result = gpureg.mean(y, win, time=times, engine="array")
        assert type(result) is type(y)
        assert_allclose(result, MEANS, 2e-7)


@pytest.mark.parametrize("win", ["30min", Decay(halflife="1h")], ids=str)
def test_torch_gradients_match_finite_differences(win):
    torch, rng = import_library("torch"), np.random.default_rng(3)
    y, times, direction = PANEL[:, :40].T, OWN_TIMES[:, :40].T, rng.normal(size=(40, 2))

    def compute_statistics(y):
        stats = ("slope", "intercept", "r2")
        fit = gpureg.regress(y, win, time=times, axis=0, stats=stats, min_periods=4, engine="array")
        return fit.slope / 1000 + fit.intercept + fit.r2

    tensor = torch.tensor(y, requires_grad=True)
    result = compute_statistics(tensor)
    assert_allclose(result.detach(), compute_statistics(y), 1e-10)
    result.nansum().backward()
    change = compute_statistics(y + 1e-6 * direction) - compute_statistics(y - 1e-6 * direction)
    assert_allclose(np.sum(tensor.grad.numpy() * direction), np.nansum(change) / 2e-6, 1e-5)


def test_jax_traces_y_but_not_the_times():
    jax = import_library("jax")

    def compute_last_mean(y, times=(0, 5, 5, 6)):
        return gpureg.mean(y, Duration(2), time=times)[-1]

    y = jax.numpy.array([1, 2, np.nan, 4])
    assert jax.jit(jax.grad(compute_last_mean))(y).tolist() == [0, 0.5, 0, 0.5]
    with pytest.raises(TypeError, match="time is traced"):
        jax.jit(compute_last_mean)(y, jax.numpy.arange(4))
