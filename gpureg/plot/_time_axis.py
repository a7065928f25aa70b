"""The horizontal axis of `plot.trend`: validate `time`, and resolve `at` to indices on it."""

from datetime import date, tzinfo
from typing import NamedTuple

import numpy as np

from gpureg._containers import registry
from gpureg._containers.dates import convert_to_utc, parse_datetime
from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import to_host
from gpureg._lib.sequences import is_masked
from gpureg._lib.typing import Array
from gpureg._lib.unwrapping import unwrap_array
from gpureg._lib.validation import validate_integer


class TimeAxis(NamedTuple):
    """The horizontal coordinate of each value. Dates that had a `timezone` are in UTC."""

    values: Array
    timezone: tzinfo | None = None

    @property
    def has_dates(self) -> bool:
        return bool(self.values.dtype.kind == "M")


def create_time_axis(time: object, length: int) -> TimeAxis:
    """Return `time` as `length` increasing dates or numbers, or the indices if it is None."""
    if time is None:
        return TimeAxis(np.arange(length))
    timezone = None
    if adapter := registry.TABLE_ADAPTERS.find(time):
        timezone = adapter.get_timezone(time)
        time = adapter.to_numpy(time)
    values = _to_host_array("time", time)
    if values.shape != (length,):
        raise ValueError(
            f"time has shape {values.shape}, but y has {length} values; pass one time for each"
        )
    if values.dtype.kind in "OU":
        datetimes = [parse_datetime("time", value) for value in values.tolist()]
        timezone = getattr(values[0], "tzinfo", datetimes[0].tzinfo)
        values = np.array([convert_to_utc(value, timezone) for value in datetimes])
    elif values.dtype.kind not in "Miuf":
        raise TypeError(f"time has dtype {values.dtype}; pass dates or real numbers")
    if (missing := np.flatnonzero(~np.isfinite(values))).size:
        raise ValueError(f"time[{missing[0]}] is {values[missing[0]]}; give every value a time")
    if (unordered := np.flatnonzero(values[1:] <= values[:-1]) + 1).size:
        index = unordered[0]
        raise ValueError(
            f"time[{index}] is {values[index]}, after {values[index - 1]}; "
            "sort the series oldest first, with each time once"
        )
    return TimeAxis(values, timezone)


def resolve_indices(at: object, time_axis: TimeAxis) -> list[int]:
    """Return the non-negative index that each integer or date in `at` names."""
    items = at if isinstance(at, list | tuple) else _to_host_array("at", at).ravel()
    return [_resolve_index(item, time_axis) for item in items]


def _resolve_index(item: object, time_axis: TimeAxis) -> int:
    """A date names the last value at or before it."""
    values, length = time_axis.values, len(time_axis.values)
    if not isinstance(item, str | date | np.datetime64):
        index = validate_integer("at", item, remedy="pass positions in y, or dates")
        if not -length <= index < length:
            raise ValueError(f"at has {index}, which is outside y; use 0 to {length - 1}")
        return index % length
    if not time_axis.has_dates:
        raise TypeError(f"at has '{item}', but y has no dates; pass positions, or dates in time=")
    if isinstance(item, np.datetime64) and time_axis.timezone is None:
        timestamp = item
    else:
        timestamp = convert_to_utc(parse_datetime("at", item), time_axis.timezone)
    if not values[0] <= timestamp <= values[-1]:
        raise ValueError(f"at has '{item}', which is outside time; use {values[0]} to {values[-1]}")
    return int(np.flatnonzero(values <= timestamp)[-1])


def _to_host_array(name: str, value: object) -> Array:
    """Return the argument `name` in NumPy, from any library's array, index or column, or a list."""
    if hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray):
        array = unwrap_array(value, name)
        return to_host(get_array_info(array, name), array)
    if is_masked(value) and (masked := np.flatnonzero(value.mask)).size:
        raise ValueError(f"{name}[{masked[0]}] is masked; pass {name} with no missing values")
    try:
        return np.asarray(value)
    except ValueError:  # The rows have unequal lengths, which the caller rejects.
        return np.array(value, object)
