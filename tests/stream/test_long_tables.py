"""`extend(by=, time=)` gives the newest results of the batch call on the long table."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gpureg
from gpureg import Decay, Expanding, Stream
from tests.support.series import make_random_walk
from tests.support.streams import save_and_load

DAYS = pd.bdate_range("2024-01-01", periods=30)


def make_long_table():
    """Return shuffled rows of 25 series, with gaps and late listings. All have the last date."""
    index = pd.MultiIndex.from_product([DAYS, [f"s{i:02}" for i in range(25)]])
    table = pd.DataFrame({"close": make_random_walk(750)}, index.set_names(["date", "ticker"]))
    table, rng = table.reset_index(), np.random.default_rng(0)
    is_listed = (table.ticker < "s20") | (table.date > DAYS[22])
    is_kept = is_listed & ((rng.random(750) < 0.85) | (table.date == DAYS[-1]))
    return table[is_kept].sample(frac=1, random_state=0).reset_index(drop=True)


def select_last_results(table, results):
    return results.set_axis(table.ticker)[(table.date == DAYS[-1]).to_numpy()].sort_index()


@pytest.mark.parametrize("win", [12, Expanding(), Decay(lam=0.8)])
@pytest.mark.parametrize("calendar", [None, pd.date_range(DAYS[0], DAYS[-1])])
def test_two_long_tables_with_listings(win, calendar):
    table, market = make_long_table(), pd.Series(make_random_walk(30, 1), DAYS.rename("date"))
    options = {"stats": ("slope", "intercept"), "min_periods": 3, "engine": "array"}
    keys = {"by": "ticker", "time": "date", "calendar": calendar}
    for x in None, market:
        stream, batch = (
            Stream(win, new="add", **options),
            gpureg.regress(table, win, x=x, **keys, **options),
        )
        stream.extend(table[table.date < DAYS[20]], x, **keys)
        result = stream.extend(table[table.date >= DAYS[20]], x, **keys)
        for name, actual in vars(result).items():
            expected = select_last_results(table, getattr(batch, name).close)
            pd.testing.assert_series_equal(actual, expected.rename(name))


def test_each_container_labels_its_results():
    table = make_long_table()
    options = {"stats": "slope", "min_periods": 3, "engine": "array"}
    batch = gpureg.regress(table.close, 9, by=table.ticker, time=table.date, **options)
    expected = select_last_results(table, batch.slope)
    columns = {name: column.to_numpy() for name, column in table.items()}

    def compute_slope(y, by="ticker", time="date"):
        return Stream(9, **options).extend(y, by=by, time=time).slope

    frame = compute_slope(pl.DataFrame(columns))
    assert frame["ticker"].to_list() == list(expected.index)
    assert_allclose(frame["slope"], expected)
    coords = {name: ("row", columns[name]) for name in ("ticker", "date")}
    array = compute_slope(xr.DataArray(columns["close"], coords, "row"))
    assert_allclose(array.sel(ticker=list(expected.index)), expected)
    assert_allclose(compute_slope(*map(columns.get, ("close", "ticker", "date"))), expected)
    assert_allclose(compute_slope(table.set_index(["date", "ticker"]).close, time=None), expected)
    assert_allclose(compute_slope(table.assign(venue="X"), ["venue", "ticker"])["X"], expected)


def test_stray_dates_are_positions_only_for_their_series():
    table = make_long_table()
    table.loc[len(table)] = DAYS[24] + pd.Timedelta(days=1), "s03", 5.0
    options, keys = {"min_periods": 3, "engine": "array"}, {"by": "ticker", "time": "date"}
    batch = gpureg.regress(table, 12, **keys, **options)
    result = Stream(12, **options).extend(table, **keys)
    assert_allclose(result.intercept, select_last_results(table, batch.intercept.close))
    with pytest.raises(ValueError, match=r"under 5% .* trend's origin; pass calendar="):
        Stream(Expanding(), **options).extend(table, **keys)
    stream = Stream(12, new="add", **options)
    stream.extend(table[table.date < DAYS[20]], **keys)
    with pytest.raises(ValueError, match=r"under 5% .* after its first call"):
        stream.extend(table[table.date >= DAYS[20]], **keys)


def test_rows_without_dates_are_consecutive():
    stream = Stream(3, stats="slope", min_periods=2, engine="array")
    slope = stream.extend([0, 9, 1, 7, 3, 6], by=list("ababaa"), time=False).slope
    assert_allclose(slope, [2.5, -2])
    with pytest.raises(ValueError, match="unequal row counts"):
        stream.extend([1.0], by=["a"], time=False)


def test_update_takes_its_date_from_time():
    stream = Stream(3, stats="slope", min_periods=2, engine="array")
    stream.extend([1.0], by=["a"], time=DAYS[:1])
    assert_allclose(stream.update([5.0], time=DAYS[2], calendar=DAYS).slope, [2])
    with pytest.raises(ValueError, match="latest date is 2024-01-03"):
        stream.update([5.0], time="2024-01-03")


def test_invalid_long_tables_are_rejected():
    table, stream = make_long_table(), Stream(5, min_periods=2, engine="array")
    keys = {"by": "ticker", "time": "date"}
    with pytest.raises(ValueError, match="takes one column with by="):
        stream.extend(table.assign(open=1.0), **keys)
    with pytest.raises(ValueError, match="more than once"):
        stream.extend(pd.concat([table, table[:1]]), **keys)
    with pytest.raises(ValueError, match="by= needs each row's date"):
        stream.extend(table, by="ticker")
    stream.extend(table[table.date < DAYS[20]], **keys)
    with pytest.raises(ValueError, match="new labels"):
        stream.extend(table[table.date >= DAYS[20]], **keys)
    with pytest.raises(ValueError, match="latest date is 2024-01-26"):
        stream.extend(table[table.date == DAYS[19]], **keys)
    assert stream.seen == 20


def test_replay_of_a_shares_across_a_save_and_a_load(data_directory, tmp_path):
    table = pd.read_parquet(data_directory / "ashares_2015_2016.parquet")
    table["close"] = table.close.astype(float)
    options, keys = {"min_periods": 10}, {"by": "ticker", "time": "date"}
    batch = gpureg.regress(table, 60, **keys, **options)
    table = table.assign(**{name: frame.close for name, frame in vars(batch).items()})
    stream, is_history = Stream(60, new="add", **options), table.date < "2016-08-15"
    stream.extend(table.loc[is_history, ["date", "ticker", "close"]], **keys)
    initial_count = len(stream.labels)
    for day, rows in table[~is_history].set_index("ticker").groupby("date"):
        if day == pd.Timestamp("2016-10-10"):
            stream = save_and_load(stream, tmp_path)
        result = stream.update(rows.close.rename(day))
        indices = result.slope.index.get_indexer(rows.index)
        for name, actual in vars(result).items():
            assert_allclose(actual.to_numpy()[indices], rows[name], 1e-9, 1e-11)
    assert initial_count + 100 < len(stream.labels) == table.ticker.nunique()
