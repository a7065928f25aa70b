"""Column names as regressors."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import gpureg
from gpureg import Stream
from tests.support.linear_panels import (
    ARRAY_ENGINE,
)


def test_a_list_of_names_as_x():
    a, b = np.random.default_rng(0).normal(size=(2, 6))
    frame, names = pd.DataFrame({"y": 1 + 2 * a - 3 * b, "a": a, "b": b}), ["a", "b"]
    table, stream = pl.from_pandas(frame), Stream(4, stats="slope", **ARRAY_ENGINE)
    stream.extend(frame[:5], names)
    array = frame.to_xarray().set_coords(names)["y"]
    for slopes in (
        [s["y"][5] for s in gpureg.slope(frame, 4, x=names, **ARRAY_ENGINE)],
        [s["y"][5] for s in gpureg.regress(table, 4, x=names, **ARRAY_ENGINE).slope],
        [s.collect()["y"][5] for s in gpureg.slope(table.lazy(), 4, x=names, **ARRAY_ENGINE)],
        [
            table.select(s)["y"][5]
            for s in gpureg.slope(pl.col("y"), 4, x=["a", pl.col("b")], **ARRAY_ENGINE)
        ],
        [s[5] for s in gpureg.slope(array, 4, x=names, **ARRAY_ENGINE)],
        [s["y"] for s in gpureg.ols(frame, names, **ARRAY_ENGINE).slope],
        [s["y"] for s in stream.update(frame[5:], names).slope],
    ):
        assert_allclose(slopes, [2, -3])
    with pytest.raises(ValueError, match=r"x\[1\]='c' names no column"):
        gpureg.slope(frame, 4, x=["a", "c"], **ARRAY_ENGINE)
