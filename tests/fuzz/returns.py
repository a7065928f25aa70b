"""Random calls of `returns` on arrays of any layout and dtype, against exact arithmetic."""

from collections import Counter
from decimal import Decimal, localcontext

import numpy as np

import gpureg
from tests.fuzz.limits import draw_constants, override_limits
from tests.fuzz.random_arrays import (
    choose_one,
    copy_to_random_layout,
    draw_values,
)

MAX_ERROR_ULPS = 4


def compute_exact_returns(prices, log):
    """Return the returns of the one series `prices`, rounded to float64."""
    results = np.full(len(prices), np.nan)
    values = [Decimal(price) for price in prices.tolist()]
    with localcontext(prec=50):
        for index in range(1, len(values)):
            earlier, later = values[index - 1 : index + 1]
            if not (earlier.is_finite() and later.is_finite()):
                continue
            if earlier > 0 < later if log else earlier != 0:
                results[index] = (later / earlier).ln() if log else later / earlier - 1
    return results


def check_case(seed, engines):
    """Raise if a return is wrong. `returns` has no engine, so `engines` is ignored."""
    rng = np.random.default_rng([seed, 3])
    dtype = choose_one(rng, "f8", "f8", "f8", "f4", "f4", ">f8", "f2", "i4", "i8")
    shape = (
        *choose_one(rng, (), (1,), (3,), (17,), (2, 5)),
        int(rng.integers(1, choose_one(rng, 4, 120))),
    )
    prices, log = draw_values(rng, shape, dtype, is_well_scaled=False), bool(rng.integers(2))
    axis = int(rng.integers(len(shape)))
    description = f"Seed {seed}: {dtype} of shape {shape}, axis={axis}, log={log}"
    with override_limits(draw_constants(rng), choose_one(rng, 1, 3), "cpu", seed):
        strided_prices = copy_to_random_layout(rng, np.moveaxis(prices, -1, axis))
        results = gpureg.returns(strided_prices, log=log, axis=axis)
    results = np.moveaxis(np.ma.getdata(results), axis, -1)
    assert results.dtype == ("f4" if dtype in ("f2", "f4") else "f8"), description
    expected = np.apply_along_axis(compute_exact_returns, -1, prices, log)
    tolerance = MAX_ERROR_ULPS * np.finfo(results.dtype).eps
    np.testing.assert_allclose(results, expected, tolerance, err_msg=description)
    return Counter({("array", "cases"): 1, ("array", "values checked"): results.size})
