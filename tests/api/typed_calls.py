"""Typical calls and their static types. The lint step runs mypy on this file.

mypy reports an unused `type: ignore`, so each one asserts that the call is rejected.
"""

from typing import Any, assert_type

import numpy as np
import numpy.typing as npt
import polars as pl

import gpureg

type FloatArray = npt.NDArray[np.floating[Any]]


class DeviceArray:
    """An array of another library, such as CuPy or torch."""

    shape: tuple[int, ...]


def call_with_numpy(prices: npt.NDArray[np.int64], market: npt.NDArray[np.float64]) -> None:
    assert_type(gpureg.slope(prices, 20), FloatArray)
    assert_type(gpureg.slope([1.0, 2.0], np.int64(2), x=[3, 4], method="lad"), FloatArray)
    assert_type(gpureg.slope(prices, 20, x=market, out=market), FloatArray)
    assert_type(gpureg.slope(prices, 20, x=(market, market)), tuple[FloatArray, ...])
    assert_type(gpureg.slope(prices, 20, x={"mkt": market}), dict[str, FloatArray])
    assert_type(gpureg.mean(prices, gpureg.Decay(halflife=10), min_periods=1), FloatArray)
    assert_type(gpureg.std(range(9), gpureg.Weights([1, 2]), pad=True), FloatArray)
    assert_type(gpureg.rise_over_run(prices, gpureg.Expanding(), axis=0), FloatArray)
    assert_type(gpureg.polyfit(prices, 20, 2, engine="cpu"), FloatArray)
    assert_type(gpureg.returns(prices, log=True), FloatArray)
    assert_type(gpureg.regress(prices, 20, stats=["slope"]), gpureg.Regression)


def call_with_containers(array: DeviceArray, table: pl.DataFrame) -> None:
    assert_type(gpureg.slope(array, 20), DeviceArray)
    assert_type(gpureg.slope(table, 20, by="ticker", time="date"), pl.DataFrame)
    assert_type(gpureg.mean(table.lazy(), 20), pl.LazyFrame)
    assert_type(gpureg.std(table["close"], 20), pl.Series)
    assert_type(gpureg.returns(pl.col("close"), by="ticker", time=False), pl.Expr)
    assert_type(gpureg.slope(table["close"], 20, x=table), Any)


def call_incorrectly(prices: npt.NDArray[np.float64]) -> None:
    gpureg.slope(3.0, 20)  # type: ignore[call-overload]
    gpureg.slope(prices, 20.0)  # type: ignore[call-overload]
    gpureg.slope(prices, 20, method="huber")  # type: ignore[call-overload]
    gpureg.mean(prices, 20, min_period=5)  # type: ignore[call-overload]
    gpureg.regress(prices, 20, engine="gpu")  # type: ignore[arg-type]
