"""`by=` and `time=`: each row gets what it would get in the wide table."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpureg
from gpureg import Decay, Expanding, Weights
from gpureg._engines.cpu import factorization
from tests.support.long_tables import make_long_table

ARRAY_ENGINE = {"engine": "array"}


WINDOWS = [5, 70, Weights([1, 0, 2, 4, 3]), Decay(lam=0.8, win=6), Decay(lam=0.8), Expanding()]
STATS = ("slope", "intercept", "fitted", "r2", "pvalue", "nobs")


@pytest.mark.parametrize("win", WINDOWS, ids=repr)
@given(
    seed=st.integers(0, 999),
    density=st.sampled_from([0.1, 0.9]),
    min_periods=st.sampled_from([4, None]),
)
def test_results_equal_those_of_the_wide_table(block_layout, win, seed, density, min_periods):
    y, x, series, day = make_long_table(seed, density)
    options = {"stats": STATS, "min_periods": min_periods, **ARRAY_ENGINE}
    wide_x, long_x = (x, x[series, day]) if seed % 2 else (None, None)
    wide = gpureg.regress(y, win, x=wide_x, pad=True, **options)
    # One more series has every date, so that some window always has a result.
    days = np.arange(y.shape[1])
    keys = {"by": np.r_[series, np.full(len(days), -1)], "time": 3 * np.r_[day, days]}
    long_x = None if long_x is None else np.r_[long_x, days]
    long = gpureg.regress(np.r_[y[series, day], days], win, x=long_x, **keys, **options)
    for name in STATS:
        result = getattr(long, name)[: len(day)]
        assert_allclose(result, getattr(wide, name)[series, day], 1e-7, 1e-9)


@pytest.mark.parametrize(
    ("function", "arguments", "options"),
    [
        ("mean", [Decay(lam=0.9999)], {"min_periods": 1, **ARRAY_ENGINE}),
        ("std", [4], {"min_periods": 2, **ARRAY_ENGINE}),
        ("rise_over_run", [Expanding()], ARRAY_ENGINE),
        ("polyfit", [Decay(lam=0.9), 3], {"min_periods": 5, **ARRAY_ENGINE}),
        ("polyfit", [9, 2], {"min_periods": 4, **ARRAY_ENGINE}),
        ("slope", [7], {"min_periods": 3, "method": "theil-sen"}),
    ],
)
def test_every_function_equals_its_wide_result(block_layout, function, arguments, options):
    y, _, series, day = make_long_table(1, 0.5)
    call = getattr(gpureg, function)
    expected = call(y, *arguments, pad=True, **options)[series, day]
    assert np.isfinite(expected).mean() > 0.3
    result = call(y[series, day], *arguments, by=series, time=day, **options)
    assert_allclose(result, expected, 1e-8, 1e-10)


def test_returns_do_not_bridge_a_gap(block_layout):
    result = gpureg.returns([10, 5, 11, 6, 22, 3], by=list("ababab"), time=[1, 1, 2, 3, 3, 4])
    assert_allclose(result, [np.nan, np.nan, 0.1, np.nan, 1, -0.5])


def test_rows_that_are_declared_consecutive(block_layout):
    rng = np.random.default_rng(0)
    by = rng.choice(5, 200, p=[0.8, 0.1, 0.05, 0.04, 0.01])
    y = rng.normal(size=(200, 2)).astype(np.float32)
    for win in (4, Decay(lam=0.7)):
        options = {"stats": "intercept", "min_periods": 2, "axis": 0, **ARRAY_ENGINE}
        result = gpureg.regress(y, win, by=by, time=False, **options).intercept
        assert result.dtype == np.float32
        for label in range(5):
            single_series = gpureg.regress(y[by == label], win, pad=True, **options).intercept
            assert_allclose(result[by == label], single_series, 1e-5, 1e-6)


def test_integers_and_datetimes_keep_their_digits(block_layout):
    ticks = np.datetime64("2024-01-01", "ns") + np.array([0, 1, 3, 4, 7])
    y = 2**60 + np.array([0, 5, 6, 11, 14])
    options = {"by": [0, 1, 0, 1, 0], "time": ticks, "min_periods": 2, **ARRAY_ENGINE}
    assert_allclose(gpureg.slope(y, 5, x=ticks, **options)[2:] / 86_400e9, 2)


@pytest.mark.parametrize("win", [20, Decay(halflife=5000), Expanding()], ids=repr)
def test_few_shared_timestamps_need_no_dense_block(win):
    rng = np.random.default_rng(0)
    by, y = rng.integers(2000, size=100_000), rng.normal(size=100_000)  # One block is 1.6 GB.
    times = np.arange(len(y))
    options = {"by": by, "time": times, "calendar": times, "min_periods": 2, **ARRAY_ENGINE}
    gpureg.mean(y[:3], 2, by=by[:3], time=False, **ARRAY_ENGINE)
    tracemalloc.start()
    result = gpureg.slope(y, win, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    rows = np.flatnonzero(by == by[np.flatnonzero(np.isfinite(result))[-1]])
    single_series = np.where(by == by[rows[0]], y, np.nan)
    expected = gpureg.slope(single_series, win, min_periods=2, pad=True, **ARRAY_ENGINE)
    assert_allclose(result[rows], expected[rows], 1e-7)


def test_suspensions_in_the_a_share_file(data_directory):
    table = pd.read_parquet(data_directory / "ashares_2015_2016.parquet")
    day, code, close = (table[name] for name in ("date", "ticker", "close"))
    wide = gpureg.slope(table.pivot(index="date", columns="ticker", values="close"), 60)
    expected = wide.to_numpy()[wide.index.get_indexer(day), wide.columns.get_indexer(code)]
    assert_array_equal(gpureg.slope(close, 60, by=code, time=day), expected)
    lazy = pl.scan_parquet(data_directory / "ashares_2015_2016.parquet")
    query = lazy.select(gpureg.slope(pl.col("close"), 60, by="ticker", time="date"))
    assert_array_equal(query.collect()["close"].to_numpy(), expected)
    by_rows = gpureg.slope(close, 60, by=code, time=False)
    assert 0.2 < np.isnan(expected[by_rows.notna()]).mean() < 0.3


DAYS = pd.to_datetime(["2024-01-10", "2024-01-02", "2024-01-09", "2024-01-02", "2024-01-10"])
Y, BY, SLOPES = [4.0, 1, 2, 7, 3], list("aaabb"), [2, np.nan, 1, np.nan, np.nan]


@pytest.mark.parametrize(
    "time",
    [
        DAYS,
        DAYS.to_numpy(),
        DAYS.tz_localize("Asia/Shanghai"),
        pd.PeriodIndex(["2024-03", "2024-01", "2024-02", "2024-01", "2024-03"], freq="M"),
        list(DAYS.date),
        list(DAYS.strftime("%Y-%m-%d")),
        pd.Series(DAYS.strftime("%Y%m%d")),
        pd.Series(DAYS).astype("date32[pyarrow]"),
        pd.Series(DAYS).astype(pd.CategoricalDtype(DAYS.unique())),
        ["10", "2", "9", "2", "10"],
        [10.5, -2.0, 0.0, -2.0, 10.5],
        pl.Series(list(DAYS.date)),
        pl.Series(list(DAYS.strftime("%Y-%m-%d"))).cast(pl.Categorical),
    ],
    ids=lambda time: str(getattr(time, "dtype", type(time[0]))),
)
def test_every_type_of_time(time):
    assert_allclose(gpureg.slope(Y, 2, by=BY, time=time, **ARRAY_ENGINE), SLOPES)


@pytest.mark.parametrize(
    "by",
    [
        np.array(BY),
        [1, 1, 1, "1", "1"],
        np.array([2**64 - 1] * 3 + [2**63] * 2, np.uint64),
        [0.0, -0.0, 0.0, 0.5, 0.5],
        [True] * 3 + [False] * 2,
        pd.Series(BY, dtype=pd.CategoricalDtype(list("zba"))),
        pd.Series(BY, dtype="string[pyarrow]"),
        pl.Series(BY),
        pl.Series(BY, dtype=pl.Enum(list("zba"))),
        [np.zeros(5), pd.Series(BY)],
    ],
    ids=lambda by: str(getattr(by, "dtype", type(by[0]))),
)
def test_every_type_of_by(by):
    assert_allclose(gpureg.slope(Y, 2, by=by, time=DAYS, **ARRAY_ENGINE), SLOPES)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": None}, "by= needs each row's date.*time=False"),
        ({"time": DAYS[[0, 1, 0, 3, 4]]}, "series 'a' has 2024-01-10 more than once, as in row 2"),
        ({"time": DAYS.strftime("%d/%m/%Y")}, "time must be dates.*parse it first"),
        ({"time": ["", *DAYS[1:].strftime("%F")]}, "time must be dates.*some are blank"),
        ({"time": DAYS.where([True, False] + [True] * 3)}, "row 1 has no value in time"),
        ({"by": ["a", "a", None, "b", "b"]}, "row 2 has no value in by"),
        ({"by": pl.Series(["a", "a", None, "b", "b"])}, "row 2 has no value in by"),
        ({"by": pd.Series(["a", "a", None, "b", "b"])}, "row 2 has no value in by"),
        (
            {"by": np.array(["a", "a", np.nan, "b", "b"], np.dtypes.StringDType(na_object=np.nan))},
            "row 2 has no value in by",
        ),
        ({"by": BY[1:]}, r"by has shape \(4,\), but y has 5 values"),
        ({"by": "ticker"}, "by='ticker' names no column"),
        ({"by": None}, "time must increase, but row 1 has 2024-01-02 after 2024-01-10"),
        ({"win": 1}, "win=1 is too small"),
        ({"x": [1, 2, 3]}, "x has 3 values, but y has 5"),
    ],
)
def test_invalid_keys_raise(block_layout, change, message):
    with pytest.raises(ValueError, match=message):
        gpureg.slope(**{"y": Y, "win": 2, "by": BY, "time": DAYS, **ARRAY_ENGINE} | change)


def test_empty_table_and_out_argument(block_layout):
    assert gpureg.slope([], 3, by=[], time=[], **ARRAY_ENGINE).shape == (0,)
    out = np.empty(5)
    assert gpureg.slope(np.array(Y), 2, by=BY, time=DAYS, out=out, **ARRAY_ENGINE) is out
    assert_allclose(out, SLOPES)


def test_factorization_grows_its_hash_table(monkeypatch):
    monkeypatch.setattr(factorization, "CHUNK_LENGTH", 50)
    monkeypatch.setattr(factorization, "MIN_CAPACITY", 2)
    column = np.random.default_rng(0).integers(-900, 900, 4000) * 2**50
    result, frame = factorization.factorize_keys(column), pd.Series(column)
    assert_array_equal(result.codes, frame.factorize()[0])
    assert_array_equal(result.group_ranks, frame.groupby(column).cumcount())
    assert_array_equal(result.first_indices, frame.drop_duplicates().index)
    assert_array_equal(result.counts, np.bincount(result.codes))


@pytest.mark.parametrize("cov", ["classic", "HAC"])
def test_ols_by_group_equals_ols_of_the_wide_table(block_layout, cov):
    y, x, series, day = make_long_table(3, 0.5)
    wide = gpureg.ols(y, {"a": x}, weights=x, cov=cov, **ARRAY_ENGINE)
    x = x[series, day]
    long = gpureg.ols(
        y[series, day], {"a": x}, weights=x, cov=cov, by=series, time=day, **ARRAY_ENGINE
    )
    assert_allclose(long.stderr["a"], wide.stderr["a"])
    assert_allclose(long.durbin_watson, wide.durbin_watson)
    assert_allclose(long.conf_int(0.9), wide.conf_int(0.9))
    assert_allclose(long.breusch_pagan().f, wide.breusch_pagan().f)
    assert_allclose(long.resid, wide.resid[series, day])
    assert_allclose(long.predict({"a": [1, 2]}).pi_low, wide.predict({"a": [1, 2]}).pi_low)
    assert str(long.summary()) == str(wide.summary())


def test_ols_of_a_group_too_small_to_fit(block_layout):
    fit = gpureg.ols([1, 3, 5, 9], [0, 1, 2, 7], by=list("bbba"), **ARRAY_ENGINE)
    assert_allclose(fit.slope, [np.nan, 2])
    assert list(fit.reason) == ["too few observations", ""]


@pytest.mark.parametrize("library", [pd, pl])
def test_text_keys_in_long_runs(library):
    by = np.repeat(list("abacb"), [3000, 33, 2000, 1, 64])
    counts = gpureg.regress(
        np.ones(len(by)),
        Expanding(),
        stats="nobs",
        by=library.Series(by),
        time=False,
        **ARRAY_ENGINE,
    ).nobs
    assert_array_equal(np.nan_to_num(counts, nan=1), pd.Series(by).groupby(by).cumcount() + 1)
