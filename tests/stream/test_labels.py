"""A stream accepts tables and tensors, and assigns each value to the series of its label."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gpureg
from gpureg import Stream
from tests.support.series import make_random_walk
from tests.support.streams import save_and_load

TICKERS = ["KO", "PEP", "GS", "MAR"]
DAYS = pd.bdate_range("2024-01-01", periods=12, name="date")
Y, X = (pd.DataFrame(make_random_walk((12, 4), seed), DAYS, TICKERS) for seed in (0, 1))
FACTORS = pd.DataFrame(make_random_walk((12, 2), 2), DAYS, ["mkt", "smb"])

create_stream = partial(Stream, 6, stats="slope", min_periods=4, engine="array")


def compute_batch_slope(y, x=None):
    return gpureg.regress(y, 6, x=x, stats="slope", min_periods=4, engine="array").slope


def to_polars(frame):
    columns = {name: frame[name].to_numpy() for name in frame}
    return pl.DataFrame({"date": frame.index.to_numpy()} | columns)


def to_xarray(frame):
    return xr.DataArray(frame.to_numpy().T, {"ticker": list(frame), "date": frame.index.to_numpy()})


def unpack_pandas(slope):
    return slope.index, slope.to_numpy()


def unpack_polars(slope):
    return slope["series"], slope["slope"].to_numpy()


def unpack_xarray(slope):
    return slope.ticker.data, slope.data


class Container(NamedTuple):
    to_history: Callable  # Converts a DataFrame to an argument of `extend`.
    to_time_step: Callable  # Converts a DataFrame of one row to an argument of `update`.
    unpack_result: Callable  # Returns the labels and the values of a slope.


CONTAINERS = {
    "series": Container(pd.DataFrame, lambda frame: frame.iloc[0], unpack_pandas),
    "frame": Container(pd.DataFrame, pd.DataFrame, unpack_pandas),
    "polars": Container(to_polars, to_polars, unpack_polars),
    "xarray": Container(to_xarray, lambda frame: to_xarray(frame)[:, 0], unpack_xarray),
    "xarray slice": Container(to_xarray, lambda frame: to_xarray(frame).T, unpack_xarray),
}
parametrize_containers = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)


@pytest.mark.parametrize("regressor", ["time", "per series", "market"])
@parametrize_containers
def test_values_are_aligned_by_label(container, regressor, tmp_path):
    y = Y.copy()
    y.loc[DAYS[[6, 7, 9]], "PEP"] = np.nan
    market = pd.DataFrame(dict.fromkeys(TICKERS, FACTORS.mkt))
    x = {"time": None, "per series": X, "market": market}[regressor]
    expected, stream = compute_batch_slope(y, x), create_stream()

    def assert_expected(result, index):
        labels, values = container.unpack_result(result.slope)
        assert list(labels) == TICKERS
        assert_allclose(values, expected.iloc[index], rtol=1e-9)

    for rows, tickers in (slice(6), TICKERS), (slice(6, 8), ["MAR", "KO", "GS"]):
        # x has more dates than y, and its tickers are in another order.
        x_history = None if x is None else container.to_history(x[sorted(tickers)])
        result = stream.extend(container.to_history(y[tickers][rows]), x_history)
        assert_expected(result, rows.stop - 1)
    for index in range(8, 12):
        uses_file = index % 2
        stream = (
            save_and_load(stream, tmp_path) if uses_file else pickle.loads(pickle.dumps(stream))
        )
        y_row = y.iloc[[index], np.roll(range(4), index)].dropna(axis=1)
        x_row = {
            "time": None,
            "per series": container.to_time_step(X.iloc[[index], ::-1]),
            "market": market.iloc[index, 0],
        }[regressor]
        assert_expected(stream.update(container.to_time_step(y_row), x_row), index)


@parametrize_containers
def test_table_of_factors(container):
    stream, expected = create_stream(), compute_batch_slope(Y, FACTORS)
    factors = container.to_history(FACTORS)
    if isinstance(factors, xr.DataArray):
        factors = factors.to_dataset("ticker")
    stream.extend(container.to_history(Y[:11]), factors)
    y_row, x_row = (container.to_time_step(frame.iloc[11:, ::-1]) for frame in (Y, FACTORS))
    slopes = stream.update(y_row, x_row).slope
    for name in FACTORS:
        _, values = container.unpack_result(slopes[name])
        assert_allclose(values, expected[name].iloc[-1], rtol=1e-9)


def test_unlabeled_values_follow_the_order_of_y_or_of_the_stream():
    stream, expected = create_stream(), compute_batch_slope(Y, X).to_numpy()
    stream.extend(Y[:6].to_numpy(), X[:6].to_numpy(), axis=0)
    stream.update(Y.iloc[6], X.iloc[6])  # This sets the stream's labels.
    assert_allclose(stream.update(Y.iloc[7, ::-1], X.to_numpy()[7, ::-1]).slope, expected[7])
    array = stream.update(Y.to_numpy()[8], X.iloc[8, ::-1]).slope
    assert type(array) is np.ndarray
    assert_allclose(array, expected[8])
    column = stream.update(pl.Series(Y.to_numpy()[9]), pl.Series(X.to_numpy()[9])).slope
    assert type(column) is pl.Series
    assert_allclose(column, expected[9])


def test_regressor_indexed_by_date():
    stream, expected = create_stream(), compute_batch_slope(Y.KO, FACTORS.mkt)
    assert_allclose(stream.extend(Y.KO[:9], FACTORS.mkt[::-1]).slope, expected.iloc[8])
    assert_allclose(stream.update(Y.KO.iloc[9], FACTORS.mkt[9:10]).slope, expected.iloc[9])
    slope = stream.update(to_xarray(Y)[0, 10], to_xarray(FACTORS)[0, 10]).slope
    assert_allclose(slope.item(), expected.iloc[10])
    stream = create_stream()
    stream.extend(Y[:11], FACTORS.mkt)
    assert_allclose(stream.update(Y[11:], FACTORS.mkt[11:]).slope.KO, expected.iloc[11])


def test_dimensions_are_matched_by_name():
    coords = {"date": DAYS, "field": ["bid", "ask"], "ticker": TICKERS}
    y = xr.DataArray(make_random_walk((12, 2, 4)), coords).assign_coords(
        sector=("ticker", list("aabc"))
    )
    x, stream = to_xarray(X), create_stream()
    expected = gpureg.slope(y, 6, x=x, axis="date", engine="array")
    assert list(stream.extend(y[:11], x, axis="date").slope.sector) == list("aabc")
    slope = stream.update(y[11, ::-1, ::-1].T, x[[1, 2, 3, 0], 11]).slope
    xr.testing.assert_allclose(slope, expected[11].drop_vars(["date", "sector"]))


def test_stacked_dimension():
    index = pd.MultiIndex.from_product([["CL", "NG"], [1, 2]], names=["root", "month"])
    row, stream = xr.DataArray(pd.Series(range(4), index)), Stream(2, stats="slope", engine="array")
    stream.update(row)
    slope = stream.update(2 * row[::-1]).slope
    assert (slope.data.tolist(), slope.month.data.tolist()) == ([0, 1, 2, 3], [1, 2, 1, 2])


def test_absent_labels_preserve_dtype_and_precision():
    stream = Stream(3, stats="slope", min_periods=2, engine="array")
    stream.extend(pd.DataFrame({"a": [2**60, 2**60 + 1], "b": [0, 2]}))
    assert stream.update(pd.Series({"a": 2**60 + 2})).slope.to_dict() == {"a": 1, "b": 2}
    assert stream.update(pd.Series({"b": 6}, dtype="f4")).slope.dtype == np.float32
    assert stream.update(pd.Series(dtype=float)).slope.isna().all()


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        ("update(row.rename({'KO': 'COKE'}), 1)", ValueError, r"new labels \['COKE'\], but"),
        ("extend(Y[10:].assign(IPO=1), [1, 2])", ValueError, r"new labels \['IPO'\], but"),
        ("update(row.rename({'KO': 'GS'}), 1)", ValueError, "'GS' more than once"),
        ("update(row.rename({'KO': None}), 1)", ValueError, "label is missing"),
        ("update(row.reset_index(drop=True), 1)", ValueError, r"new labels \[0, 1, 2, 3\]"),
        ("update(row, row.reset_index(drop=True))", ValueError, "no label in common"),
        ("update(row[:3], np.ones(4))", ValueError, r"x has shape \(4,\), but y has \(3,\)"),
        ("update(row)", ValueError, "x is None"),
        ("update(Y[10:], 1)", ValueError, "y has 2 rows"),
        ("update(Y.iloc[9], 1)", ValueError, "date 2024-01-12, but .* latest date is 2024-01-12"),
        ("update(to_polars(Y)[3], 1)", ValueError, "latest date is"),
        ("update(to_xarray(Y)[:, 3], 1)", ValueError, "latest date is"),
        ("extend(Y[9:], X)", ValueError, "latest date is"),
        ("extend(Y[10:][::-1], X)", ValueError, "dates must increase"),
        ("extend(Y[:0], X)", ValueError, r"shape \(0, 4\)"),
        ("extend(row, row)", ValueError, r"series of shape \(\)"),
        ("update(to_xarray(Y), 1)", ValueError, r"along \('ticker', 'date'\)"),
        ("update(pl.col('KO'), 1)", TypeError, "lazy Expr"),
        ("update(row, pl.col('KO'))", TypeError, "x is a lazy Expr"),
        ("extend(to_polars(Y).lazy(), 1)", TypeError, "lazy LazyFrame.*collect"),
        ("extend(to_xarray(Y).to_dataset('ticker'))", TypeError, "y is a Dataset"),
    ],
)
def test_rejected_tables_leave_the_stream_unchanged(call, error_type, message):
    stream = create_stream()
    stream.extend(Y[:10], X)
    snapshot = pickle.dumps(stream)
    with pytest.raises(error_type, match=message):
        eval(f"stream.{call}", {**globals(), "stream": stream, "row": Y.iloc[10]})
    assert pickle.dumps(stream) == snapshot


def test_rejected_first_call_sets_no_labels():
    stream = create_stream()
    with pytest.raises(ValueError, match="x has shape"):
        stream.update(Y.iloc[5], [1, 2])
    assert list(stream.update(Y.iloc[0, :2]).slope.index) == TICKERS[:2]


def test_time_false_allows_repeated_dates():
    stream, ticks = create_stream(), Y.set_axis([DAYS[0]] * 12)
    stream.extend(ticks[:6], time=False)
    assert_allclose(stream.extend(ticks[6:], time=False).slope, compute_batch_slope(Y).iloc[-1])


def test_dask_arrays_are_rejected():
    array = pytest.importorskip("dask.array").ones((4, 3))
    for y in array, xr.DataArray(array):
        for method in create_stream().update, create_stream().extend:
            with pytest.raises(TypeError, match=r"y is a lazy .* compute it first"):
                method(y)


@pytest.mark.parametrize("module_name", ["torch", "jax.numpy"])
def test_tensors_give_tensor_results(module_name):
    xp, stream = pytest.importorskip(module_name), create_stream()
    y, x = (xp.asarray(np.array(frame.T, "f4")) for frame in (Y, X))
    slopes = stream.extend(y[:, :11], x[:, :11]).slope, stream.update(y[:, 11], x[:, 11]).slope
    for slope, expected in zip(slopes, compute_batch_slope(Y, X).to_numpy()[10:], strict=True):
        assert (type(slope), slope.dtype, slope.device) == (type(y), y.dtype, y.device)
        assert_allclose(np.asarray(slope), expected, atol=1e-3)
    assert type(create_stream().update(y[0, 0]).slope) is type(y)
    if module_name == "torch":
        with pytest.raises(TypeError, match="traced or differentiated"):
            stream.update(y[:, 11].requires_grad_(), x[:, 11])
