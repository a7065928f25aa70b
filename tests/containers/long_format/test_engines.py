"""Long tables on every engine. Unlike the other tests of long tables, these need no polars."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpureg import Decay
from tests.support.long_tables import force_packed_blocks, make_long_table


def test_decay_counts_the_gaps_that_packing_removed(engine, monkeypatch):
    if not engine.supports_strides:
        pytest.skip("by= needs NumPy or CuPy")
    force_packed_blocks(monkeypatch)
    y, _, series, day = make_long_table(2, 0.3, day_count=300)
    result = engine("slope", y[series, day], Decay(lam=0.9), by=series, time=day, min_periods=3)
    for row in np.flatnonzero(np.isfinite(y[series, day]))[:60]:
        observed_days = np.flatnonzero(np.isfinite(y[series[row], : day[row] + 1]))
        expected = np.nan
        if len(observed_days) >= 3:
            weights = 0.9 ** ((day[row] - observed_days) / 2)
            expected = np.polyfit(observed_days, y[series[row], observed_days], 1, w=weights)[0]
        assert_allclose(result[row], expected, 1e-7)
