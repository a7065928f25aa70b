"""Resolve the argument `series`, a label or an index, among the series of an `ols` result."""

import reprlib
from numbers import Integral

from gpureg._containers.labels import AxisLabels, format_label, list_labels
from gpureg._lib.typing import Shape
from gpureg._lib.validation import validate_integer
from gpureg._ols.labels import SeriesLabels, format_name

# The label at each index of an axis, or None if it has none. Several levels give tuples.
type LabelList = list[object] | None


def locate_series(
    series: object, shape: Shape, labels: SeriesLabels | None
) -> tuple[tuple[int, ...], str | None]:
    """Return the index of `series` among fits of `shape`, and its name if it has one."""
    if labels is None:
        return _resolve_index(series, shape, [None] * len(shape)), None
    axes = [_combine_levels(levels) for levels in labels.axes]
    index = _resolve_index(series, shape, axes)
    names = [] if labels.y_name in (None, "") else [labels.y_name]
    names += [format_label(axis[i]) for axis, i in zip(axes, index, strict=True) if axis]
    return index, ", ".join(map(format_name, names)) or None


def _combine_levels(levels: AxisLabels) -> LabelList:
    columns = [labels for _, column in levels if (labels := list_labels(column)) is not None]
    if len(columns) < len(levels):
        return None
    return list(zip(*columns, strict=True) if len(columns) > 1 else columns[0])


def _to_literal(label: object) -> object:
    """Return a value whose repr is what a caller would pass to select `label`."""
    if isinstance(label, tuple):
        return tuple(map(_to_literal, label))
    return int(label) if isinstance(label, Integral) else format_label(label)


def _resolve_index(series: object, shape: Shape, axes: list[LabelList]) -> tuple[int, ...]:
    """Return the non-negative index that `series` selects along each axis."""
    if 0 in shape:
        raise ValueError(f"the fit has shape {shape}, so it has no series to draw")
    if series is None and max(shape, default=1) == 1:
        return (0,) * len(shape)
    if not shape:
        raise ValueError(f"series={series!r}, but the fit is of one series; omit it")
    has_tuple_labels = len(shape) == 1 and axes[0] and isinstance(axes[0][0], tuple)
    selectors = series if isinstance(series, tuple) and not has_tuple_labels else (series,)
    if series is None or len(selectors) != len(shape):
        example = tuple(_to_literal(labels[0]) if labels else 0 for labels in axes)
        raise ValueError(
            f"series={series!r}, but the fits have shape {shape}; select one, as with "
            f"series={example if len(shape) > 1 else example[0]!r}"
        )
    index = [_resolve_selector(*pair) for pair in zip(selectors, axes, strict=True)]
    if not all(-size <= i < size for i, size in zip(index, shape, strict=True)):
        raise ValueError(f"series={series!r} is outside the fits' shape, {shape}; count from 0")
    return tuple(i % size for i, size in zip(index, shape, strict=True))


def _resolve_selector(selector: object, labels: LabelList) -> int:
    """Return the index of `selector`. An integer is an index, unless a label is an integer too."""
    if not labels or (
        isinstance(selector, Integral) and not any(isinstance(label, Integral) for label in labels)
    ):
        remedy = "pass its index, since these fits have no labels"
        return validate_integer("series", selector, remedy=remedy)
    text = format_label(selector)
    matches = [index for index, label in enumerate(labels) if format_label(label) == text]
    if len(matches) != 1:
        raise ValueError(
            f"series={selector!r} is the label of {len(matches) or 'none'} of the fits; select one "
            f"of {reprlib.repr([_to_literal(label) for label in labels[:7]])}"
        )
    return matches[0]
