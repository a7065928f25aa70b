"""Convert a stream to and from plain data, for files and pickles.

The header's keys and values are a file format, which docs/streams.md specifies. Every release must
read all earlier versions.
"""

from collections.abc import Hashable
from datetime import date, datetime, tzinfo
from typing import Any, NamedTuple

import numpy as np

from gpureg._containers.labels import index_series_labels
from gpureg._engines.interface import Job
from gpureg._lib.typing import Array, Shape
from gpureg._lib.validation import validate_integer
from gpureg._stream import timed_format
from gpureg._stream.archive import Members
from gpureg._stream.labels import LabelState, SeriesAxis, Timestamp
from gpureg._stream.layout import REGRESSOR, InputLayout, XStructure
from gpureg._stream.migration import (
    VARIATION_ROW,
    WEIGHT_PAIRS_ROW,
    add_variation_row,
    drop_inferable_rows,
    migrate_state,
)
from gpureg._stream.range_aggregator import RangeState
from gpureg._stream.saved_names import decode_column, encode_column, get_row_names
from gpureg._stream.settings import StreamSettings, validate_settings
from gpureg._stream.timestamps import TimeFormat
from gpureg._types.decay import Decay
from gpureg._types.windows import Expanding

type Header = dict[str, Any]

MAX_VERSION = 5
_VERSION_1_REGRESSION_STATS = {
    *("slope", "intercept", "fitted", "resid", "forecast", "r2", "corr", "resid_std", "stderr"),
    *("tstat", "intercept_stderr", "intercept_tstat", "nobs", "pvalue", "ci_low", "ci_high"),
}
# A `datetime` is also a `date`, so it comes first.
_DATE_TYPES: dict[str, type[date]] = {"datetime": datetime, "date": date}


class UnsupportedVersionError(ValueError):
    """The stream was saved in a format version above `MAX_VERSION`."""


class Snapshot(NamedTuple):
    """Everything that a stream needs in order to continue, on the host."""

    settings: StreamSettings
    layout: InputLayout | None  # None if the stream has had no input.
    labels: LabelState
    position_count: int
    # From the aggregator's `export_state`, without the padding of the series axis.
    state: Array | RangeState


def encode_snapshot(snapshot: Snapshot) -> tuple[Header, Members | Array]:
    """Return the header and a copy of the state, in the lowest version that can represent them."""
    settings, layout, labels, position_count, state = snapshot
    version = 5 if _needs_version_5(settings, layout) else 1
    header: Header = {"version": version, **_encode_settings(settings), "seen": position_count}
    if not layout:
        return header, np.empty(0)
    row_names = get_row_names(settings.create_job(layout))
    if version == 1 and not isinstance(state, RangeState):
        row_names, state = drop_inferable_rows(row_names, state)
        header["version"] = _choose_version(labels, row_names)
    if header["version"] > 1:
        header |= _encode_label_state(labels, position_count)
    header |= _encode_layout(layout) | {"rows": row_names}
    if isinstance(state, RangeState):
        return header | {"shared": state.is_shared}, timed_format.encode_range_state(state)
    return header, state.copy()


def decode_snapshot(header: Header, state: Members | Array) -> Snapshot:
    """Return the snapshot in `header` and `state`, after checking that they match each other."""
    if (version := validate_integer("version", header["version"], minimum=1)) > MAX_VERSION:
        raise UnsupportedVersionError(
            f"the stream has format version {version}, but this release reads up to "
            f"{MAX_VERSION}; upgrade gpureg"
        )
    settings = _decode_settings(header)
    if not (position_count := validate_integer("seen", header["seen"], minimum=0)):
        return Snapshot(settings, None, LabelState(), 0, np.empty(0))
    layout = _decode_layout(header)
    job = settings.create_job(layout)
    decoded: Array | RangeState
    if isinstance(job, Job) and not isinstance(state, dict):
        decoded = _decode_state_array(header, state, job, layout.series_count)
    elif isinstance(state, dict) and layout.time_format and header["rows"] == get_row_names(job):
        model = job.accumulator.model
        shape = (model.input_count, job.accumulator.state_size, layout.series_count)
        is_bounded = model.window != "expanding"
        decoded = timed_format.decode_range_state(state, bool(header["shared"]), is_bounded, shape)
    else:
        raise ValueError("its arrays do not match its header")
    labels = _decode_label_state(header, layout.series_shape) if version > 1 else LabelState()
    return Snapshot(settings, layout, labels, position_count, decoded)


def _decode_state_array(header: Header, state: Array, job: Job, series_count: int) -> Array:
    """Return the `state` of a window that counts positions, with the rows of this release."""
    if header["version"] < 3:
        header, state = migrate_state(header, state)
    row_names, saved_names = get_row_names(job), header["rows"]
    lacks_variation = VARIATION_ROW in row_names and VARIATION_ROW not in saved_names
    if lacks_variation and state.shape[1:2] == (len(saved_names),):
        saved_names, state = add_variation_row(saved_names, state)
    shape = (2 if job.algorithm == "scan" else job.window_length, len(row_names), series_count)
    if saved_names != row_names or state.shape != shape or state.dtype.kind != "f":
        raise ValueError("its state array does not match its header")
    return state.astype(np.float64)


def check_json_compatible(layout: InputLayout | None, labels: LabelState) -> None:
    """Raise `TypeError` for a key of `x`, a label or a time zone that JSON would not preserve."""
    zone = layout.time_format.timezone if layout and layout.time_format else None
    if isinstance(timed_format.encode_timezone(zone), tzinfo):
        raise TypeError(
            f"time has the zone {zone!r}, but a file supports only IANA names and fixed offsets; "
            "use a zoneinfo.ZoneInfo, or pickle the stream instead"
        )
    x_structure = layout.x_structure if layout else None
    if isinstance(x_structure, dict) and not all(type(key) in (str, int) for key in x_structure):
        raise TypeError(
            f"x has the keys {list(x_structure)}, but a file supports only str and int keys"
        )
    for axis in labels.axes:
        _check_label((axis.name, *(axis.labels or ())))


def _check_label(label: Hashable) -> None:
    if isinstance(label, tuple):
        for level in label:
            _check_label(level)
    elif not isinstance(_encode_label(label), str | int | float | dict | None):
        raise TypeError(
            f"y has the label {label!r}, but a file supports only text, numbers, dates and tuples "
            "of those; pickle the stream instead"
        )


def _choose_version(labels: LabelState, row_names: list[str]) -> int:
    if VARIATION_ROW in row_names:
        return 4
    latest = labels.latest_time
    if WEIGHT_PAIRS_ROW in row_names or (latest is not None and latest.dtype.kind != "M"):
        return 3
    return 2 if labels.axes or latest is not None else 1


def _needs_version_5(settings: StreamSettings, layout: InputLayout | None) -> bool:
    request, has_x = settings.request, bool(layout and layout.x_structure)
    has_earlier_stats = _VERSION_1_REGRESSION_STATS.issuperset(request.stats) or (
        {"mean", "std"}.issuperset(request.stats) and request.fit_intercept and not has_x
    )
    has_new_setting = settings.time_window or settings.adds_labels or request.ridge
    return bool(has_new_setting or (layout and layout.has_weights) or not has_earlier_stats)


def _encode_settings(settings: StreamSettings) -> Header:
    win, request = settings.win, settings.request
    header: Header = {
        "win": win if isinstance(win, int) else None,
        "lam": None,
        "stats": list(request.stats),
        "min_periods": settings.min_periods,
        "fit_intercept": request.fit_intercept,
        "level": request.confidence_level,
        "engine": settings.engine,
    }
    if window := settings.time_window:
        header["duration"] = timed_format.encode_duration(window.duration)
        header["halflife"] = timed_format.encode_duration(window.halflife)
    elif isinstance(win, Decay):
        header |= {"win": win.win, "lam": win.lam}
    if request.ridge:
        header["ridge"] = request.ridge
    return header | {"new": "add"} if settings.adds_labels else header


def _decode_settings(header: Header) -> StreamSettings:
    win = timed_format.decode_duration(header.get("duration")) or header["win"]
    if halflife := timed_format.decode_duration(header.get("halflife")):
        win = Decay(halflife=halflife, win=win)
    elif header["lam"]:
        win = Decay(lam=header["lam"], win=win)
    return validate_settings(
        win or Expanding(),
        header["stats"],
        header["min_periods"],
        header["fit_intercept"],
        header["level"] or 0.95,  # It is null if no statistic uses it, so any valid level works.
        header.get("ridge"),
        header.get("new", "error"),
        header["engine"],
    )


def _encode_layout(layout: InputLayout) -> Header:
    keys = None
    match layout.x_structure:
        case None:
            x_kind = "time"
        case tuple():
            x_kind = "tuple"
        case dict():
            x_kind, keys = "dict", list(layout.x_structure)
        case _:
            x_kind = "one"
    columns = [encode_column(column) for column in layout.columns]
    header: Header = {
        "shape": list(layout.series_shape),
        "x": x_kind,
        "keys": keys,
        "columns": columns,
    }
    if layout.has_weights:
        header["weights"] = True
    if time_format := layout.time_format:
        header |= {
            "times": time_format.dtype,
            "zone": timed_format.encode_timezone(time_format.timezone),
        }
        if time_format.is_naive:
            header["naive"] = True
    return header


def _decode_layout(header: Header) -> InputLayout:
    columns = tuple(decode_column(column) for column in header["columns"])
    has_weights, time_format = bool(header.get("weights")), None
    if "times" in header:
        timezone = timed_format.decode_timezone(header["zone"])
        time_format = TimeFormat(header["times"], timezone, bool(header.get("naive")))
    structures: dict[str, XStructure] = {
        "time": None,
        "one": REGRESSOR,
        "tuple": (REGRESSOR,) * (len(columns) - 1 - has_weights),
    }
    is_dict = header["x"] == "dict"
    x_structure = dict.fromkeys(header["keys"], REGRESSOR) if is_dict else structures[header["x"]]
    return InputLayout(tuple(header["shape"]), x_structure, columns, has_weights, time_format)


def _encode_label_state(labels: LabelState, position_count: int) -> Header:
    axes = [
        {
            "name": _encode_label(axis.name),
            "labels": axis.labels and [_encode_label(label) for label in axis.labels],
        }
        for axis in labels.axes
    ]
    if labels.latest_time is None:
        return {"axes": axes, "latest": None}
    header: Header = {"axes": axes, "latest": _encode_timestamp(labels.latest_time)}
    if undated_count := labels.count_undated(position_count):
        header["undated"] = undated_count
    return header


def _decode_label_state(header: Header, series_shape: Shape) -> LabelState:
    axes = tuple(
        SeriesAxis(
            _decode_label(axis["name"]),
            axis["labels"] and [_decode_label(label) for label in axis["labels"]],
        )
        for axis in header["axes"]
    )
    for axis, size in zip(axes, series_shape if axes else (), strict=True):
        if axis.labels is not None and len(index_series_labels("the header", axis.labels)) != size:
            raise ValueError("its labels do not match its shape")
    if header["latest"] is None:
        return LabelState(axes)
    dated_count = header["seen"] - header.get("undated", 0)
    return LabelState(axes, _decode_timestamp(header["latest"]), dated_count)


def _encode_timestamp(timestamp: Timestamp) -> str | Header:
    if timestamp.dtype.kind == "M":
        return str(timestamp)
    number = timestamp.astype(np.int64) if timestamp.dtype.kind == "m" else timestamp
    return {"dtype": timestamp.dtype.name, "value": number.item()}


def _decode_timestamp(encoded: str | Header) -> Timestamp:
    if not isinstance(encoded, dict):
        return np.datetime64(encoded)
    timestamp: Timestamp = np.array([encoded["value"]], encoded["dtype"])[0]
    return timestamp


def _encode_label(label: Hashable) -> object:
    """Return `label` as JSON data. Any other label is unchanged, which a pickle allows."""
    if isinstance(label, tuple):
        return [_encode_label(level) for level in label]
    for key, date_type in _DATE_TYPES.items():
        if isinstance(label, date_type) and date_type.fromisoformat(label.isoformat()) == label:
            return {key: label.isoformat()}
    return label.item() if isinstance(label, np.number | np.bool) else label


def _decode_label(encoded: object) -> Hashable:
    if isinstance(encoded, dict):
        ((key, text),) = encoded.items()
        return _DATE_TYPES[key].fromisoformat(text)
    return tuple(map(_decode_label, encoded)) if isinstance(encoded, list) else encoded
