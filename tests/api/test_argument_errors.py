"""The error for an invalid argument names the argument, its value and the remedy."""

import pickle
from datetime import date
from fractions import Fraction

import numpy as np
import pytest

import gpureg
from gpureg import Weights

Y = np.ones((3, 10))


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        ({"win": 1}, ValueError, "win=1 is too small; use at least 2"),
        ({"win": -3}, ValueError, "win=-3"),
        ({"win": 11}, ValueError, r"win=11 is longer than the 10 values .* \(3, 10\).*pad=True"),
        ({"win": 4.0}, TypeError, "win=4.0 is not an integer"),
        ({"win": True}, TypeError, "win=True"),
        ({"win": [4]}, TypeError, r"win=\[4\]"),
        ({"axis": 2}, ValueError, "axis=2 .* use -2 to 1"),
        ({"min_periods": 5}, ValueError, "min_periods=5 .* at most win=4"),
        ({"min_periods": -1}, ValueError, "min_periods=-1"),
        ({"min_periods": 0.5}, TypeError, "min_periods=0.5"),
        ({"pad": "no"}, TypeError, "pad='no' .* True or False"),
        ({"engine": "gpu"}, ValueError, "engine='gpu' is unknown; use .*'cuda'"),
        ({"engine": ["cpu"]}, ValueError, r"engine=\['cpu'\]"),
        ({"y": 3.0}, ValueError, "y is a single number"),
        ({"y": Y * 1j}, TypeError, "y has dtype complex128"),
        ({"y": Y.astype(str)}, TypeError, "y has dtype"),
        ({"y": Y.astype(object)}, TypeError, "y has dtype object"),
        ({"y": Y.astype("m8[s]")}, TypeError, "y has dtype timedelta"),
        ({"y": [[1, 2], [3]]}, ValueError, "y must be numbers, in rows of one length"),
        ({"y": [10**400] * 9}, ValueError, "y must be numbers"),
        ({"y": None}, TypeError, "y is a NoneType"),
        ({"out": [0]}, TypeError, "out is a list"),
        ({"out": np.ones((3, 10))}, ValueError, r"out has shape \(3, 10\).*\(3, 7\)"),
        ({"out": np.ones((3, 7), "f4")}, TypeError, "out has dtype float32.*float64"),
        ({"out": np.broadcast_to(0.0, (3, 7))}, ValueError, "out is read-only"),
    ],
)
def test_invalid_shared_argument(overrides, error, message):
    gpureg.slope(Y, 4)  # The cached plan of this call must not be reused for an invalid one.
    with pytest.raises(error, match=message):
        gpureg.slope(**{"y": Y, "win": 4, **overrides})


@pytest.mark.parametrize(
    ("function_name", "overrides", "error", "message"),
    [
        ("slope", {"x": np.ones(9)}, ValueError, "x has 9 values, but y has 10 along axis 1"),
        ("slope", {"x": np.ones(3)}, ValueError, "x has 3 values"),
        ("slope", {"x": np.ones((10, 3))}, ValueError, r"x has shape \(10, 3\).*tuple or dict"),
        ("slope", {"x": np.ones((2, 3, 10))}, ValueError, "does not broadcast to y's"),
        ("slope", {"x": np.ones((3, 1))}, ValueError, "constant along axis 1"),
        ("slope", {"x": tuple(range(10))}, ValueError, r"x\[0\] is a single number"),
        ("slope", {"x": {"a": Y, "b": Y * 1j}}, TypeError, r"x\['b'\] has dtype complex128"),
        ("slope", {"x": ()}, ValueError, "has no regressor"),
        ("slope", {"x": (Y,) * 4}, ValueError, "win=4 is too small; use at least 5"),
        ("slope", {"x": (Y,), "out": Y}, TypeError, "out holds one slope"),
        ("slope", {"min_r2": 1.5}, ValueError, "min_r2=1.5 is out of range"),
        ("slope", {"min_r2": 10**400}, ValueError, "min_r2=10+ is out of range"),
        ("regress", {"level": -(10**400)}, ValueError, "level=-10+ is out of range"),
        ("slope", {"min_r2": np.nan}, ValueError, "min_r2=nan"),
        ("slope", {"min_r2": "0.5"}, TypeError, "min_r2='0.5' is not a number"),
        ("slope", {"fit_intercept": 0}, TypeError, "fit_intercept=0"),
        ("slope", {"win": [1, 2]}, TypeError, r"pass an int, Weights\(\[...\]\), Decay"),
        ("slope", {"win": Weights([0, 0, 1])}, ValueError, "has 1 positive weights; it needs 2"),
        ("slope", {"win": Weights(np.ones(11))}, ValueError, "win=11 is longer"),
        ("std", {"win": 1}, ValueError, "win=1 is too small"),
        ("rise_over_run", {"win": Weights([1, 2])}, TypeError, "no meaning for rise_over_run"),
        (
            "regress",
            {"stats": ("slope", "beta")},
            ValueError,
            "'beta', which is unknown; use slope",
        ),
        ("regress", {"stats": ()}, ValueError, "is empty"),
        ("regress", {"stats": None}, TypeError, "stats=None"),
        ("regress", {"stats": "forecast", "x": Y}, ValueError, "the next x is unknown"),
        (
            "regress",
            {"stats": "intercept_tstat", "fit_intercept": False},
            ValueError,
            "omit either",
        ),
        ("regress", {"level": 95}, ValueError, "level=95 is out of range"),
        ("polyfit", {"deg": 4}, ValueError, "deg=4 is too high for win=4; use at most 3"),
        ("polyfit", {"deg": 10**20, "win": gpureg.Expanding()}, ValueError, "use at most 200"),
        (
            "slope",
            {"x": (Y,) * 65, "win": 99, "pad": True},
            ValueError,
            "65 regressors; use at most 64",
        ),
        ("slope", {"x": [date(2024, 1, 1), 5] * 5}, ValueError, "both times and numbers"),
        ("polyfit", {"deg": -1}, ValueError, "deg=-1"),
        ("polyfit", {"deg": 2.0}, TypeError, "deg=2.0"),
    ],
)
def test_invalid_function_specific_argument(function_name, overrides, error, message):
    with pytest.raises(error, match=message):
        getattr(gpureg, function_name)(**{"y": Y, "win": 4, **overrides})


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([], r"shape \(0,\)"),
        (Y, r"shape \(3, 10\)"),
        ([1, -2], r"weights\[1\] is -2"),
        ([None, 1], r"weights\[0\] is nan"),
        ([0, 0], "all 0"),
    ],
)
def test_invalid_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        Weights(weights)


@pytest.mark.parametrize("name", ["halflife", "com", "span", "trend_memory"])
@pytest.mark.parametrize("huge_value", [10**400, Fraction(10**400), np.finfo("g").max], ids=type)
def test_decay_memory_above_the_float_range(name, huge_value):
    with pytest.raises(ValueError, match=r"a decay of 1\.0 for each position; use Expanding"):
        gpureg.Decay(**{name: huge_value})


def test_decay_memory_below_the_float_range():
    with pytest.raises(ValueError, match="use a longer memory"):
        gpureg.Decay(halflife=Fraction(1, 10**400))


def test_weights_copy_their_input():
    values = np.array([1.0, 3.0])
    weights = Weights(values)
    values[0] = 99
    assert pickle.loads(pickle.dumps(weights)) == Weights([1, 3]) != Weights(values)


def test_numpy_integers_are_accepted():
    assert gpureg.slope(Y, np.uint8(4), axis=np.int64(1), min_periods=np.array(2)).shape == (3, 7)


@pytest.mark.parametrize("engine_name", ["cpu", "cuda"])
def test_engine_that_does_not_support_the_library(engine_name):
    import array_api_strict as xp

    with pytest.raises(
        ValueError, match=f"engine='{engine_name}' cannot run on array_api_strict arrays"
    ):
        gpureg.slope(xp.asarray(Y), 4, engine=engine_name)


def test_windows_and_returns_validate_their_arguments():
    with pytest.raises(ValueError, match="win=11 is longer"):
        gpureg.windows(Y, 11)
    with pytest.raises(ValueError, match="win=0"):
        gpureg.windows(Y, 0)
    with pytest.raises(ValueError, match="axis=3 is not an axis of prices"):
        gpureg.returns(Y, axis=3)
    with pytest.raises(TypeError, match="log='yes'"):
        gpureg.returns(Y, log="yes")
