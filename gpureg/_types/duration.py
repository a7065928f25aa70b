"""A length of time, and the parser of text such as "30min"."""

import re
from datetime import timedelta
from fractions import Fraction
from functools import lru_cache
from math import inf
from numbers import Integral, Real
from typing import Literal

import numpy as np

from gpureg._lib.validation import to_nearest_float
from gpureg._types.read_only import ReadOnly

# "ns" is for fixed lengths of time, "mo" for calendar months, and "" for the unit of numeric times.
type DurationUnit = Literal["ns", "mo", ""]
type DurationLike = Duration | str | timedelta | np.timedelta64

NANOSECONDS_BY_UNIT = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "min": 60 * 10**9,
    "h": 3_600 * 10**9,
    "d": 86_400 * 10**9,
    "w": 7 * 86_400 * 10**9,
}
MONTHS_BY_UNIT = {"mo": 1, "y": 12}
_UNITS_BY_PANDAS_ALIAS = {"D": "d", "W": "w"}
_NANOSECONDS_BY_NUMPY_UNIT: dict[str, int | Fraction] = {
    **NANOSECONDS_BY_UNIT,
    **{unit: Fraction(1, 1000**power) for power, unit in enumerate(("ps", "fs", "as"), 1)},
    **{unit: NANOSECONDS_BY_UNIT[name] for unit, name in _UNITS_BY_PANDAS_ALIAS.items()},
    "m": NANOSECONDS_BY_UNIT["min"],
}
_UNIT_NAMES = ", ".join([*NANOSECONDS_BY_UNIT, *MONTHS_BY_UNIT])
_TERM = r"(\d{1,30}(?:\.\d{1,30})?) ?([A-Za-z]+) ?"


class Duration(ReadOnly):
    """A window that holds the rows whose times are in `(t - length, t]`, up to the row at `t`.

    Only numeric times need this class: `win` and `halflife` take text and timedeltas directly.

    Parameters
    ----------
    length : float, str or timedelta
        A number is in the unit of numeric times. Text is one or more numbers, each with a unit, as
        in "30min" or "1h30min". The units are ns, us, ms, s, min, h, d (24 hours) and w, and the
        calendar's mo and y.

    Attributes
    ----------
    length : fractions.Fraction
        The exact length, in `unit`.
    unit : {"ns", "mo", ""}
        Nanoseconds, calendar months, or the unit of numeric times.

    Raises
    ------
    TypeError
        If `length` has another type.
    ValueError
        If `length` is not positive and finite, or has an unknown or ambiguous unit.

    Examples
    --------
    >>> import gpureg
    >>> gpureg.mean([2, 4, 9], gpureg.Duration(1.5), time=[0.0, 1.0, 2.5])
    array([2., 3., 9.])
    """

    __module__ = "gpureg"  # Pickles then name the public path.

    length: Fraction
    unit: DurationUnit

    def __init__(self, length: "float | DurationLike") -> None:
        vars(self).update(vars(parse_duration("length", length)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Duration) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.length.as_integer_ratio(), self.unit))  # A Fraction's hash is slow.

    def __str__(self) -> str:
        length, unit = self.length, ""
        if self.unit:
            units = MONTHS_BY_UNIT if self.unit == "mo" else NANOSECONDS_BY_UNIT
            whole_units = (name for name in reversed(units) if length % units[name] == 0)
            unit = next(whole_units, self.unit)
            length /= units[unit]
        is_integer = length.denominator == 1 and (unit or length < 2**64)
        return f"{int(length) if is_integer else float(length)}{unit}"

    def __repr__(self) -> str:
        return f"Duration({str(self)!r})" if self.unit else f"Duration({self})"


_DURATION_TYPES = (Duration, str, timedelta, np.timedelta64)


def is_duration(value: object) -> bool:
    """Return whether `value` has the type of a duration. It may still be invalid."""
    return isinstance(value, _DURATION_TYPES)


def parse_duration(name: str, value: object) -> Duration:
    """Return `value` as a `Duration`. Errors call the argument `name`."""
    if isinstance(value, Duration):
        return value
    argument = f"{name}={value!r}"
    if isinstance(value, str):
        length, unit = _parse_text(argument, value.strip())
    elif isinstance(value, timedelta | np.timedelta64):
        length, unit = _convert_timedelta(argument, value)
    else:
        length, unit = _convert_number(argument, value), ""
    if length <= 0:
        raise ValueError(f"{argument} is not positive; pass a duration above 0")
    return create_duration(length, unit)


def create_duration(length: Fraction, unit: DurationUnit) -> Duration:
    """Return the `Duration` that has these attributes, which must be valid."""
    duration = object.__new__(Duration)
    vars(duration).update(length=length, unit=unit)
    return duration


def get_tick_nanoseconds(dtype: np.dtype[np.datetime64 | np.timedelta64]) -> Fraction:
    """Return the length of one tick of a datetime64 or timedelta64 `dtype`, a week or shorter."""
    unit, count = np.datetime_data(dtype)
    return Fraction(count) * _NANOSECONDS_BY_NUMPY_UNIT[unit]


def _convert_number(argument: str, value: object) -> Fraction:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{argument} is not a duration; pass a number, a timedelta or '30min'")
    if not -inf < (number := to_nearest_float(value)) < inf:
        raise ValueError(f"{argument} is not finite; pass a duration above 0")
    return Fraction(int(value) if isinstance(value, Integral) else number)


def _convert_timedelta(
    argument: str, value: timedelta | np.timedelta64
) -> tuple[Fraction, DurationUnit]:
    if isinstance(value, timedelta):  # pandas' subclass has nanoseconds too.
        seconds = 86_400 * value.days + value.seconds
        nanoseconds = 10**9 * seconds + 1000 * value.microseconds + getattr(value, "nanoseconds", 0)
        return Fraction(nanoseconds), "ns"
    unit, count = np.datetime_data(value.dtype)
    if np.isnat(value) or unit == "generic":
        raise ValueError(f"{argument} is NaT or has no unit; pass a duration such as '30min'")
    tick_count = Fraction(int(value.astype(np.int64)))
    if unit in ("M", "Y"):
        return tick_count * count * (12 if unit == "Y" else 1), "mo"
    return tick_count * get_tick_nanoseconds(value.dtype), "ns"


@lru_cache(256)
def _parse_text(argument: str, text: str) -> tuple[Fraction, DurationUnit]:
    if re.search(r"(?<![A-Za-z])[mM](?![A-Za-z])", text):
        raise ValueError(
            f"{argument} has an ambiguous unit; use 'min' for minutes or 'mo' for months"
        )
    if not re.fullmatch(f"-?(?:{_TERM})+", text):
        raise ValueError(
            f"{argument} is not a duration; pass a number and a unit, such as '30min', or for a "
            "number of positions an int"
        )
    lengths: dict[DurationUnit, Fraction] = {}
    for number, written_unit in re.findall(_TERM, text):
        name = _UNITS_BY_PANDAS_ALIAS.get(written_unit, written_unit)
        if not (factor := NANOSECONDS_BY_UNIT.get(name) or MONTHS_BY_UNIT.get(name)):
            raise ValueError(f"{argument} has the unknown unit {name!r}; use {_UNIT_NAMES}")
        unit: DurationUnit = "mo" if name in MONTHS_BY_UNIT else "ns"
        lengths[unit] = lengths.get(unit, 0) + Fraction(number) * factor
    if len(lengths) > 1:
        raise ValueError(f"{argument} mixes calendar units with fixed ones; use only one kind")
    if lengths.get("mo", 0) % 1:
        raise ValueError(f"{argument} is not a whole number of months; use 'd' for a fixed length")
    ((unit, length),) = lengths.items()
    return -length if text.startswith("-") else length, unit
