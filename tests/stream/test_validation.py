"""A stream rejects invalid arguments, and a rejected call leaves it unchanged."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpureg import Stream, Weights
from tests.support.series import make_random_walk


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        ("update(np.ones(4), 1)", ValueError, r"shape \(4,\), but this stream's have shape \(3,\)"),
        ("update(np.ones(3))", ValueError, "x is None, but this stream's is one regressor"),
        ("update(np.ones(3), (1, 2))", ValueError, "x is a tuple of 2"),
        ("update(np.ones(3), [1, 2])", ValueError, r"x has shape \(2,\)"),
        ("update(np.ones(3), 'a')", TypeError, "x is a str"),
        ("update(np.ones(3), np.datetime64('2024'))", TypeError, "dates, but it held numbers"),
        ("extend(np.ones((3, 9)), [0] * 8 + [2**60 + 1])", TypeError, "float64 cannot represent"),
        ("update(np.ones(3) * 1j, 1)", TypeError, "y has dtype complex"),
        ("update(xp.ones(3), 1)", TypeError, "array_api_strict array .* were numpy"),
        ("extend(np.ones((3, 9)), np.ones(8))", ValueError, "x has 8 values"),
        ("extend(np.ones((9, 3)), np.ones(3))", ValueError, r"shape \(9,\)"),
        ("extend(np.ones((3, 0)), [])", ValueError, "at least one time step"),
    ],
)
def test_rejected_arrays_leave_the_stream_unchanged(call, error_type, message):
    import array_api_strict as xp

    y, x = make_random_walk((3, 9)), make_random_walk(9, 1)
    stream, control = (Stream(4, stats="slope", engine="array") for _ in range(2))
    stream.extend(y[:, :8], x[:8])
    control.extend(y[:, :8], x[:8])
    with pytest.raises(error_type, match=message):
        eval(f"stream.{call}", {"np": np, "xp": xp, "stream": stream})
    assert_array_equal(stream.update(y[:, 8], x[8]).slope, control.update(y[:, 8], x[8]).slope)


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        ("Stream(1)", ValueError, "win=1 is too small"),
        ("Stream(Weights([1, 2]))", TypeError, "cannot be streamed"),
        ("Stream(5).update([1, 2], time=[3, 4])", TypeError, "pass one date, or use a duration"),
        ("Stream(5, stats='beta')", ValueError, "'beta', which is unknown"),
        ("Stream(5, min_periods=6)", ValueError, "min_periods=6"),
        ("Stream(5, engine='gpu')", ValueError, "engine='gpu' is unknown"),
        ("Stream(5, stats='forecast').update(1, 2)", ValueError, "x has no meaning for 'forecast'"),
        ("Stream(2).update(1, (2, 3))", ValueError, "win=2 is too small; use at least 3"),
        ("Stream(10**15).update(1)", ValueError, "over 64 GiB"),
    ],
)
def test_invalid_settings(call, error_type, message):
    with pytest.raises(error_type, match=message):
        eval(call, {"Stream": Stream, "Weights": Weights})
