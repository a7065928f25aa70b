"""pandas' indexes, which xarray uses too: find the dates in one, and align one with another."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from gpureg._containers import dates, labels
from gpureg._containers.alignment import check_near_matches
from gpureg._containers.keys import Key
from gpureg._lib.typing import Array

_KEY_NAME = "y's dates"
_DATE_OBJECT_TYPES = ("date", "datetime")  # Results of `infer_dtype`.
_QUARTER = r"\d{4}Q[1-4]"
_YYYYMM = r"[12]\d{3}[01]\d"


def locate_labels(name: str, source: pd.Index, target: pd.Index) -> Array | None:
    """Return the index in `source`, which labels the argument `name`, of each label of `target`.

    An absent label gets -1. The result is None if both indexes are equal.
    """
    if (
        source.names != target.names
        and source.nlevels > 1
        and set(source.names) == set(target.names) - {None}
    ):
        source = source.reorder_levels(target.names)
    if source.equals(target):
        return None
    if not source.is_unique:
        raise labels.make_repeated_label_error(name, source[source.duplicated()][0])
    rows = np.full(len(target), -1)
    if source.nlevels == target.nlevels:
        parsed_source, parsed_target = make_comparable(name, source, target)
        rows = parsed_source.get_indexer(parsed_target)
    if len(target) and len(source):
        if rows.max() < 0:
            raise labels.make_no_common_label_error(name, source[0], target[0])
        if rows.min() < 0:
            _check_near_dates(name, source, target, rows)
    return rows


def _check_near_dates(name: str, x_index: pd.Index, y_index: pd.Index, rows: Array) -> None:
    """`rows` is the result of `locate_labels`, which saves hashing the labels of y that match."""
    is_matched = np.zeros(len(x_index) + 1, bool)
    is_matched[rows] = True
    unmatched = y_index[rows < 0]
    for level in range(x_index.nlevels):
        x_labels = x_index.levels[level] if x_index.nlevels > 1 else x_index
        if _find_flat_dates(x_labels) is None:
            continue
        indexes = x_index, x_index[is_matched[:-1]], unmatched
        keys = [_find_flat_dates(index.unique(level).rename(x_labels.name)) for index in indexes]
        if all(
            key and not key.ambiguous_text and key.column.dtype.kind not in "OU" for key in keys
        ):
            x_dates, *y_parts = (key.to_timestamps() for key in keys if key)
            check_near_matches(name, x_dates, np.concat(y_parts))


def make_comparable(name: str, x_index: pd.Index, y_index: pd.Index) -> list[pd.Index]:
    """Return the indexes of the argument `name` and of y, parsed if their date formats differ."""
    if x_index.dtype == y_index.dtype:
        return [x_index, y_index]
    parsed = []
    for owner, index in (name, x_index), ("y", y_index):
        if key := _parse_dates(index):
            key._replace(name=f"{owner}'s dates").check_unambiguous()
        parsed.append(key.column if key else index)
    return parsed


def is_date_dtype(dtype: object) -> bool:
    """Return whether `dtype` is that of datetimes or of periods."""
    return getattr(dtype, "kind", None) == "M" or isinstance(dtype, pd.PeriodDtype)


def find_date_columns(frame: pd.DataFrame) -> list[int]:
    """Return the indices of the columns of `frame` that hold dates."""
    dtypes = frame.dtypes.tolist()
    if all(dtype.kind == "f" for dtype in set(dtypes)):
        return []
    return [
        index
        for index, (name, dtype) in enumerate(zip(frame.columns, dtypes, strict=True))
        if is_date_dtype(dtype)
        or (dtype.kind in "iuOU" and labels.is_date_name(name))
        or (
            types.is_object_dtype(dtype)
            and types.infer_dtype(frame.iloc[:, index]) in _DATE_OBJECT_TYPES
        )
    ]


def has_dates(index: pd.Index) -> bool:
    """Return whether a flat index holds dates in any format, such as 20240131 or "1/31/2024"."""
    return _parse_dates(index) is not None


def find_dates(index: pd.Index, excluded_names: Sequence[object] = ()) -> Key | None:
    """Return the times in `index`, or in its levels that are not in `excluded_names`."""
    if not isinstance(index, pd.MultiIndex):
        return _find_flat_dates(index)
    levels = [
        (level, codes)
        for level, codes in zip(index.levels, index.codes, strict=True)
        if level.name is None or level.name not in excluded_names
    ]
    # An identifier such as 20010101 only looks like a date, so a dtype of dates comes first.
    for level, codes in sorted(levels, key=lambda pair: not is_date_dtype(pair[0].dtype)):
        if key := _parse_dates(level):
            return key._replace(column=key.column.take(codes, fill_value=np.nan))
    names = [level.name for level, _ in levels if _find_flat_dates(level)]
    columns = [index.get_level_values(name) for name in sorted(names, key=labels.get_unit_rank)]
    if len(columns) > 1:
        return _combine_units(columns)
    return Key(_KEY_NAME, columns[0], names[0]) if columns else None


def find_series_level(index: pd.Index, time: Key | None) -> str | None:
    """Describe the part of `index` that labels several series. `time` is y's dates, if any."""
    if not isinstance(index, pd.MultiIndex):
        is_text = index.dtype.kind in "OU" and index.name is not None and time is None
        is_panel = is_text and 1 < index.nunique() < len(index)
        return f"the index {index.name!r}" if is_panel else None
    varying = [
        f"the index level {number if level.name is None else level.name!r}"
        for number, (level, codes) in enumerate(zip(index.levels, index.codes, strict=True))
        if (codes != codes[:1]).any() and not _find_flat_dates(level)
    ]
    return varying[0] if varying else None


def is_time_axis_unclear(default_index: pd.Index, other_index: pd.Index) -> bool:
    """Return whether `labels.is_time_axis_unclear` holds for any levels of the two indexes."""
    return any(
        labels.is_time_axis_unclear(default_level, other_level)
        for default_level in _list_levels(default_index)
        for other_level in _list_levels(other_index)
    ) and not any(map(labels.is_time_name, default_index.names))


def _list_levels(index: pd.Index) -> list[pd.Index]:
    return list(index.levels) if index.nlevels > 1 else [index]


def _find_flat_dates(index: pd.Index) -> Key | None:
    """An index with a name such as "year" holds times if its labels are numbers, as YYYYMM do."""
    if (key := _parse_dates(index)) or not (labels.is_time_name(index.name) or _is_months(index)):
        return key
    is_numeric = index.dtype.kind in "iuf" or (
        index.inferred_type == "string" and index.str.isdigit().all()
    )
    # Text that is named "date" but has no known format raises an error when it is used.
    is_time = is_numeric or labels.is_date_name(index.name)
    return Key(_KEY_NAME, index, index.name) if is_time else None


def _is_months(index: pd.Index) -> bool:
    """Return whether `index` holds YYYYMM. A few such integers may be row numbers."""
    if not len(index) or not re.fullmatch(_YYYYMM, str(index[0])) or index.hasnans:
        return False
    if index.dtype.kind in "iu":
        return dates.is_yyyymm(index.to_numpy()) and bool(index.nunique() > 12)
    is_digits = index.inferred_type == "string" and index.str.fullmatch(_YYYYMM).all()
    return bool(is_digits) and dates.is_yyyymm(np.asarray(index, np.int64))


def _combine_units(columns: list[pd.Index]) -> Key:
    """Return levels such as year and month, coarsest first, as numbers such as 202401."""
    combined = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        numbers = np.asarray(pd.to_numeric(column))
        digit_count = max(2, len(f"{np.nanmax(numbers, initial=0):.0f}"))
        combined = combined * 10**digit_count + numbers
    return Key(_KEY_NAME, pd.Index(combined))


def _parse_dates(index: pd.Index) -> Key | None:
    """Return `index` as dates, or None if it holds other labels."""
    if is_date_dtype(index.dtype) or index.dtype.kind == "m":
        return Key(_KEY_NAME, index, index.name)
    if isinstance(index, pd.RangeIndex | pd.MultiIndex) or not len(index):
        return None
    if isinstance(index, pd.CategoricalIndex):
        return _parse_dates(pd.Index(np.asarray(index), name=index.name))
    first = index[0]
    if index.dtype.kind in "iu":
        min_date, max_date = dates.MIN_YEAR * 10_000, dates.MAX_YEAR * 10_000
        if index.hasnans or index.min() < min_date or index.max() > max_date:
            return None
        first = str(first)
    elif index.inferred_type in _DATE_OBJECT_TYPES:
        return _parse_dates(pd.to_datetime(index, utc=getattr(first, "tzinfo", None) is not None))
    elif index.inferred_type == "period":
        return _parse_dates(pd.PeriodIndex(index))
    if not isinstance(first, str):
        return None
    if re.fullmatch(_QUARTER, first) and index.str.fullmatch(_QUARTER).all():
        return _parse_dates(pd.PeriodIndex(index, freq="Q"))
    formats = dates.list_formats(first)
    return _parse_text(index, formats) if formats else None


def _parse_text(index: pd.Index, formats: list[str]) -> Key | None:
    """Return `index` as dates if any of `formats` fits. Those that fit must agree, as in `Key`."""
    codes, texts = index.factorize()
    if not (candidates := dates.parse_with_formats(texts.astype(str), formats)):
        return None
    first, *others = candidates
    ambiguous_texts = (str(text) for other in others for text in texts[other != first][:1])
    is_order_known = all(np.array_equal(other.argsort(), first.argsort()) for other in others)
    column = first.take(codes, fill_value=pd.NaT).rename(index.name) if is_order_known else index
    return Key(_KEY_NAME, column, index.name, next(ambiguous_texts, None))
