"""Labels of any library: what their names and values mean, and how to look them up."""

import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from gpureg._lib.typing import Array

# The labels along one axis: the name and the column of each level. A column is in any library, or
# a `range` or None if the axis has no labels.
type AxisLabels = list[tuple[Any, Any]]

YEAR_NAMES = ("year", "Year", "YEAR", "fyear", "fiscal_year")
# Integers or text with such a name are dates. Both Python and polars accept this syntax.
DATE_NAME_PATTERN = r"(?i)(^|[\W_])(date|datetime|timestamp)$"

_DATE_NAME = re.compile(DATE_NAME_PATTERN)
# The other names of numbers that are times, from the coarsest unit to the finest.
_UNIT_NAMES = ("quarter", "month", "week", "day", "period", "time")
# YYYY, YYYYMM or YYYYMMDD within a label, as in 2024, "FY2024" or "2024-W05".
_YEAR = re.compile(r"(?<![\d.])(19|20)\d\d((0[1-9]|1[0-2])([0-3]\d)?)?(?!\d)")
_TEXT_SAMPLE_SIZE = 100  # The leading labels that show whether an axis holds tickers.


def is_date_name(name: object) -> bool:
    """Return whether a column of integers or text called `name` holds dates, and not a series."""
    return isinstance(name, str) and bool(_DATE_NAME.search(name))


def is_time_name(name: object) -> bool:
    """Return whether an index, a level or a dimension called `name` is in time."""
    return is_date_name(name) or str(name).lower() in (*YEAR_NAMES, *_UNIT_NAMES)


def get_unit_rank(name: object) -> int:
    """Return a key that sorts time names from the coarsest unit to the finest."""
    unit = str(name).lower()
    return _UNIT_NAMES.index(unit) if unit in _UNIT_NAMES else -1


def has_years(labels: Iterable[object]) -> bool:
    """Return whether every one of `labels` contains a year. Such labels may be times."""
    return all(_YEAR.search(str(label)) for label in labels)


def is_time_axis_unclear(default_labels: Sequence[object], other_labels: Sequence[object]) -> bool:
    """Return whether the labels suggest that time is not the default axis, but another one.

    This applies if neither axis holds recognized dates. The other axis is not chosen silently,
    because tickers such as 2002 or 7203 cannot be told from years or step numbers.
    """
    if len(other_labels) < 2 or len(default_labels) < 2:
        return False
    if has_years(other_labels):
        return not has_years(default_labels) or _is_text(default_labels)
    return (
        _is_text(islice(default_labels, _TEXT_SAMPLE_SIZE))
        and all(isinstance(label, Real) or str(label).isdigit() for label in other_labels)
        and not has_years(islice(default_labels, _TEXT_SAMPLE_SIZE))
    )


def make_unclear_axis_error(default_axis: int, other_axis: int, other_label: object) -> ValueError:
    """Return the error for labels for which `is_time_axis_unclear` holds."""
    return ValueError(
        f"y's labels along its default axis {default_axis} are not dates, and those along axis "
        f"{other_axis}, such as {str(other_label)!r}, may be times; pass axis={other_axis} if that "
        f"is time, or else axis={default_axis}"
    )


def _is_text(labels: Iterable[object]) -> bool:
    """Return whether all `labels` are text, apart from missing ones."""
    return all(isinstance(label, str) or _is_missing(label) for label in labels)


def _is_missing(label: object) -> bool:
    value = label.item() if isinstance(label, np.generic) else label
    return value is None or (value == value) is not True  # pandas' NA compares as NA.


def list_labels(column: Iterable[object] | None) -> list[Any] | None:
    """Return one level of `AxisLabels` as Python objects, or None if it has no labels."""
    if column is None or isinstance(column, range):
        return None
    return list(column.tolist() if hasattr(column, "tolist") else column)


def format_label(label: object) -> str:
    """Return `label` as text that is the same for every type of one date."""
    if isinstance(label, tuple):
        return ", ".join(map(format_label, label))
    if isinstance(label, np.datetime64):
        label = label.astype("M8[us]").item()
    return str(label).removesuffix(" 00:00:00")


def index_series_labels(name: str, labels: Sequence[object]) -> dict[Any, int]:
    """Return the index of each label of the argument `name`. Labels must identify its series."""
    indices = dict(zip(labels, range(len(labels)), strict=True))
    if len(indices) < len(labels):
        repeated_label = Counter(labels).most_common(1)[0][0]
        raise ValueError(
            f"{name} has the label {repeated_label!r} more than once; give each series its own"
        )
    if any(_is_missing(label) for label in labels if type(label) is not str):
        raise ValueError(f"{name} has a series whose label is missing; drop it, or give it one")
    return indices


def locate_series_labels(
    name: str, source_labels: Sequence[object], target_labels: Sequence[object]
) -> tuple[Array, list[Any]]:
    """Look up `target_labels` among the `source_labels` of the argument `name`.

    Return the index of each, or -1 if it is absent, and the source labels that are no target.
    """
    source_indices = index_series_labels(name, source_labels)
    indices = np.array([source_indices.pop(label, -1) for label in target_labels])
    return indices, list(source_indices)


def is_paired(name: str, source_columns: Sequence[object], y_columns: Sequence[object]) -> bool:
    """Return whether the table `name` has a column for each of y's, as opposed to none of them."""
    source_set, y_set = set(source_columns), set(y_columns)
    if len(source_set) < len(source_columns):
        raise ValueError(f"{name} has columns of one name; rename or drop them")
    if source_set == y_set or source_set.isdisjoint(y_set):
        return source_set == y_set and bool(y_set)
    absent = [column for column in y_columns if column not in source_set]
    extra = [column for column in source_columns if column not in y_set]
    cause = f"lacks {reprlib.repr(absent)}" if absent else f"also has {reprlib.repr(extra)}"
    alternative = "a dict of columns as factors" if name == "x" else "one column"
    raise ValueError(
        f"{name} has columns of y, but {cause}; give it exactly y's columns to pair them, or pass "
        f"{alternative}"
    )


def check_factor_names(names: Sequence[object]) -> None:
    """Raise unless each of the column `names` of a table of factors can name a slope."""
    if not len(names):
        raise ValueError("x is a table with no column of numbers; pass at least one")
    if len(set(names)) < len(names):
        raise ValueError("x has columns of one name; rename or drop them")


def make_no_common_label_error(name: str, source_label: object, y_label: object) -> ValueError:
    """Return the error for an argument `name` of which alignment would leave only gaps."""
    return ValueError(
        f"{name} and y have no label in common: {name} begins with {source_label!r}, and y with "
        f"{y_label!r}; give both the same kind of label, or pass {name}'s to_numpy() if it is in "
        "y's order"
    )


def make_repeated_label_error(name: str, label: object) -> ValueError:
    """Return the error for an argument `name` in which `label` cannot be looked up."""
    return ValueError(
        f"{name} has the label {label!r} more than once, so it cannot be aligned with y; drop the "
        "repeats, or give it exactly y's labels"
    )
