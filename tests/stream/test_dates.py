"""A stream counts no time step twice, in any date format, and skipped dates are missing values."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from gpureg import Decay, Expanding, Stream
from tests.support.long_tables import fit_slope
from tests.support.streams import save_and_load

DAYS = pd.bdate_range("2024-01-24", periods=8, name="date")
MONTHS = pd.period_range("2023-09", periods=8, freq="M", name="date")
VALUES = np.random.default_rng(0).normal(size=(8, 2))
NOT_LATER = "this stream's latest date is"

create_stream = partial(Stream, stats="slope", min_periods=2, engine="array")


def make_frame(index):
    return pd.DataFrame(VALUES, index, ["a", "b"])


@pytest.mark.parametrize(
    "index",
    [
        DAYS.strftime("%Y-%m-%d"),
        pd.bdate_range("2024-01-15", periods=8, name="date").strftime("%m/%d/%Y"),
        DAYS.strftime("%Y%m%d"),
        DAYS.strftime("%Y%m%d").astype(int),
        MONTHS,
        pd.period_range("2023", periods=8, freq="Q").astype(str),
        pd.RangeIndex(2010, 2018, name="year"),
        pd.Index(np.arange(8) / 2, name="time"),
        DAYS - DAYS[0],
    ],
    ids=lambda index: repr(index[0]),
)
def test_series_is_dated_by_its_name(index, tmp_path):
    frame, stream = make_frame(index), create_stream(3)
    stream.extend(frame.iloc[:5])
    for row in 5, 6:
        stream = save_and_load(stream, tmp_path)
        snapshot = pickle.dumps(stream)
        for stale_row in frame.iloc[row - 1], frame.iloc[0], frame.iloc[[row - 1]]:
            with pytest.raises(ValueError, match=NOT_LATER):
                stream.update(stale_row)
        assert pickle.dumps(stream) == snapshot
        expected = (VALUES[row] - VALUES[row - 2]) / 2
        assert_allclose(stream.update(frame.iloc[row]).slope, expected)


@pytest.mark.parametrize(
    "dates",
    [DAYS.strftime("%Y-%m-%d"), DAYS.strftime("%Y%m%d").astype(int), MONTHS, DAYS.astype("i8")],
    ids=["text", "integers", "periods", "epoch"],
)
def test_repeated_date_is_rejected_in_every_container(dates):
    frame = make_frame(dates)
    appenders = [
        lambda stream, row: stream.update(frame.reset_index().iloc[[row]]),
        lambda stream, row: stream.update(xr.DataArray(frame)[row]),
        lambda stream, row: stream.extend(VALUES[row, :, None], time=list(dates[[row]])),
    ]
    if dates is not MONTHS:  # polars has no periods.
        polars_frame = pl.from_pandas(frame.reset_index())
        appenders.append(lambda stream, row: stream.update(polars_frame[row]))
    for append_row in appenders:
        stream = create_stream(3)
        append_row(stream, 0)
        append_row(stream, 1)
        with pytest.raises(ValueError, match=NOT_LATER):
            append_row(stream, 1)
        assert stream.seen == 2


def test_row_number_is_not_a_date():
    stream, frame = create_stream(3), make_frame(None)
    for row in frame.iloc[1], frame.iloc[0], make_frame(DAYS).iloc[0], frame.iloc[0].rename("2nd"):
        stream.update(row)
    stream.update(frame.iloc[0])
    assert stream.seen == 5


@pytest.mark.parametrize("win", [4, Expanding(), Decay(lam=1 - 1e-12)], ids=repr)
@pytest.mark.parametrize(
    ("index", "calendar"), [(MONTHS, None), (DAYS, DAYS)], ids=["periods", "calendar"]
)
def test_skipped_dates_are_missing_values(win, index, calendar):
    frame = make_frame(index).iloc[[0, 1, 3, 5, 7]]
    expected = frame.reindex(index).rolling(4 if win == 4 else 8, 2).apply(fit_slope, raw=True)
    stream = create_stream(win)
    assert_allclose(stream.extend(frame[:3], calendar=calendar).slope, expected.iloc[3])
    assert_allclose(stream.update(frame.iloc[3], calendar=calendar).slope, expected.iloc[5])
    assert_allclose(stream.extend(frame[4:], calendar=calendar).slope, expected.iloc[7])
    assert stream.seen == 8

    stream_on_x = create_stream(win)
    stream_on_x.extend(frame[:4], pd.Series(range(8), index), calendar=calendar)
    assert_allclose(stream_on_x.update(frame.iloc[4], 7, calendar=calendar).slope, expected.iloc[7])


def test_undated_time_step_takes_the_next_date_of_the_calendar(tmp_path):
    frame, stream = make_frame(DAYS), create_stream(Expanding())
    stream.update(VALUES[2])
    stream.update(frame.iloc[3], calendar=DAYS)
    stream.update(VALUES[4])
    slope = save_and_load(stream, tmp_path).update(frame.iloc[6], calendar=DAYS).slope
    assert_allclose(slope, np.polyfit([2, 3, 4, 6], VALUES[[2, 3, 4, 6]], 1)[0])


def test_invalid_calendars_leave_the_stream_unchanged():
    stream = Stream(6, stats="slope", engine="array")
    with pytest.raises(ValueError, match="y has no dates"):
        stream.update(VALUES[0], calendar=DAYS)
    with pytest.raises(ValueError, match="not in calendar"):
        stream.extend(make_frame(DAYS), calendar=DAYS[1:])
    with pytest.raises(ValueError, match=r"no window of 6 .* period\[D\]"):
        stream.extend(pd.Series(1.0, pd.bdate_range("2024", periods=20).to_period("D")))
    assert stream.seen == 0


@pytest.mark.parametrize("name_type", [int, str])
def test_repeated_yyyymm_name_is_rejected(name_type):
    stream = create_stream(2)
    stream.update(pd.Series({"KO": 1}, name=name_type(202312)))
    row = pd.Series({"KO": 4}, name=name_type(202401))
    assert stream.update(row).slope["KO"] == pytest.approx(3)
    with pytest.raises(ValueError, match=f"{NOT_LATER} 202401"):
        stream.update(row)


def test_row_number_that_resembles_yyyymm_is_not_a_date():
    stream = create_stream(2)
    for row_number in 200100, 200101, 0:
        stream.update(pd.Series({"KO": 1}, name=row_number))
    assert stream.seen == 3


@pytest.mark.parametrize("previous_date", [None, "2023-12-29", "31/01/2024"])
@pytest.mark.parametrize(
    "make_row",
    [
        lambda day: pd.Series({"KO": 2}, name=day),
        lambda day: pd.DataFrame({"KO": [2]}, [day]),
        lambda day: xr.DataArray([2], {"ticker": ["KO"], "date": day}, ["ticker"]),
    ],
    ids=["series", "frame", "xarray"],
)
def test_ambiguous_text_date_is_rejected(make_row, previous_date):
    stream = create_stream(2)
    if previous_date:
        stream.update(make_row(previous_date))
    snapshot = pickle.dumps(stream)
    with pytest.raises(ValueError, match=r"'01/02/2024'.*ambiguous"):
        stream.update(make_row("01/02/2024"))
    assert pickle.dumps(stream) == snapshot


def test_polars_text_date_must_be_iso():
    stream = create_stream(2)
    with pytest.raises(ValueError, match="'01/02/2024' is not in ISO 8601"):
        stream.update(pl.DataFrame({"date": ["01/02/2024"], "KO": [2]}))
    assert stream.seen == 0
