"""The labels that identify a stream's series, and the reordering of later inputs to match them."""

import reprlib
from collections.abc import Hashable, Iterable
from math import nan, prod
from typing import NamedTuple, Self

import numpy as np

from gpureg._containers.labels import (
    AxisLabels,
    index_series_labels,
    list_labels,
    locate_series_labels,
    make_no_common_label_error,
)
from gpureg._lib.array_info import ArrayInfo, cast_to_float, get_array_info
from gpureg._lib.devices import from_host, use_device_of
from gpureg._lib.typing import Array, Shape

type Timestamp = np.datetime64 | np.timedelta64 | np.number


class SeriesAxis(NamedTuple):
    """An axis along which series lie. Its labels are independent of any table library."""

    name: Hashable
    labels: list[Hashable] | None

    @classmethod
    def from_labels(cls, axis_labels: AxisLabels) -> Self:
        """Return the axis of a table that has `axis_labels`."""
        ((name, column),) = axis_labels
        return cls(name, list_labels(column))


class LabelState(NamedTuple):
    """What a stream retains of its labelled inputs."""

    axes: tuple[SeriesAxis, ...] = ()
    latest_time: Timestamp | None = None
    dated_position_count: int = 0  # The number of positions up to and including `latest_time`.

    def count_undated(self, position_count: int) -> int:
        """Return how many of the stream's `position_count` positions follow `latest_time`."""
        return position_count - self.dated_position_count


class AxisMapping(NamedTuple):
    """The permutation and the lookups that bring an input into the stream's order.

    Attributes
    ----------
    axes
        The stream's axes, including any labels that this input is the first to provide.
    source_axes
        For each of `axes`, its index among the input's axes, or None if the input lacks it.
    indexers
        For each of `axes`, the input's index of each label, or -1 if the label is absent. An
        indexer is None if the labels are already in order.
    """

    axes: tuple[SeriesAxis, ...] = ()
    source_axes: tuple[int | None, ...] = ()
    indexers: tuple[Array | None, ...] = ()

    @property
    def is_identity(self) -> bool:
        is_unpermuted = self.source_axes == tuple(range(len(self.source_axes)))
        return is_unpermuted and all(indexer is None for indexer in self.indexers)

    def reorder_array(self, array: Array, source_shape: Shape) -> Array:
        """Return `array` in the stream's order. Time is its last axis.

        Its other axes broadcast to `source_shape`, the shape of the input's series.
        """
        if self.is_identity:
            return array
        xp = get_array_info(array).xp
        permutation = [axis for axis in self.source_axes if axis is not None]
        array = xp.permute_dims(array, (*permutation, len(source_shape)))
        for axis, source_axis in enumerate(self.source_axes):
            indexer = self.indexers[axis]
            if source_axis is None:
                array = xp.expand_dims(array, axis=axis)
            elif indexer is not None and array.shape[axis] == source_shape[source_axis]:
                array = take_or_missing(array, indexer, axis)
        return array


def map_axes(
    name: str,
    input_axes: tuple[SeriesAxis, ...],
    stream_axes: tuple[SeriesAxis, ...],
    adds_labels: bool = False,
) -> AxisMapping:
    """Return the mapping from the axes of the argument `name` to those of the stream.

    Only "y" can give labels to a stream's axis that has none. With `adds_labels`, its new labels
    follow the existing ones.
    """
    axes = list(stream_axes or (SeriesAxis(axis.name, None) for axis in input_axes))
    source_axes = _match_axis_names(
        name, [axis.name for axis in input_axes], [axis.name for axis in axes]
    )
    indexers: list[Array | None] = [None] * len(axes)
    for index, source_axis in enumerate(source_axes):
        source_labels = None if source_axis is None else input_axes[source_axis].labels
        target_labels = axes[index].labels
        if source_labels is None or source_labels == target_labels:
            continue
        if target_labels is not None:
            if adds_labels:
                target_labels = list(dict.fromkeys(target_labels + source_labels))
                axes[index] = axes[index]._replace(labels=target_labels)
            indexers[index] = _create_indexer(name, source_labels, target_labels)
        elif name == "y":
            axes[index] = axes[index]._replace(
                labels=list(index_series_labels(name, source_labels))
            )
    return AxisMapping(tuple(axes), source_axes, tuple(indexers))


def drop_labels(
    axes: tuple[SeriesAxis, ...], labels: object, axis_name: Hashable
) -> tuple[SeriesAxis, ...]:
    """Return a stream's `axes` without `labels`. The last two are the arguments of `drop`."""
    candidates = [
        axis for axis in axes if axis.labels is not None and axis_name in (None, axis.name)
    ]
    if len(candidates) != 1:
        names = [axis.name for axis in axes if axis.labels is not None]
        remedy = "pass one of those names" if names else "drop needs a labelled input first"
        raise ValueError(f"axis={axis_name!r}, but this stream has labels along {names}; {remedy}")
    (axis,) = candidates
    if not isinstance(labels, Iterable) or isinstance(labels, str | bytes | tuple):
        labels = [labels]
    dropped = dict.fromkeys(labels if isinstance(labels, range) else list_labels(labels) or ())
    known = dict.fromkeys(axis.labels or ())
    if unknown := [label for label in dropped if label not in known]:
        raise ValueError(
            f"labels has {reprlib.repr(unknown)}, but this stream's series are "
            f"{reprlib.repr(axis.labels)}; pass a list of those"
        )
    if not (kept := [label for label in known if label not in dropped]):
        raise ValueError("labels has all series of this stream; keep one, or create a new stream")
    return tuple(axis._replace(labels=kept) if other is axis else other for other in axes)


def locate_series(
    shape: Shape, old_axes: tuple[SeriesAxis, ...], new_axes: tuple[SeriesAxis, ...]
) -> Array:
    """Return each series' flat index in `shape`, which has `old_axes`, or -1 if the series is new.

    The result has the shape of `new_axes`.
    """
    indices = np.arange(prod(shape)).reshape(shape)
    for axis, (old, new) in enumerate(zip(old_axes, new_axes, strict=True)):
        if old.labels is not None and new.labels is not None:
            indexer, _ = locate_series_labels("the stream", old.labels, new.labels)
            indices = np.ma.filled(take_or_missing(indices, indexer, axis), -1)
    return indices


def take_or_missing(array: Array, indexer: Array, axis: int) -> Array:
    """Return the elements of `array` at `indexer` along `axis`, with a missing value for -1."""
    info = get_array_info(array)
    shape = (*array.shape[:axis], len(indexer), *array.shape[axis + 1 :])
    with use_device_of(info, array):
        if not array.shape[axis]:
            array = info.xp.full(shape, nan, dtype=info.dtype, device=array.device)
        else:
            array = info.xp.take(array, from_host(info, indexer.clip(0), array), axis=axis)
            if indexer.min() < 0:
                trailing_axes = (1,) * (array.ndim - axis - 1)
                array = _mark_missing(info, array, np.reshape(indexer < 0, (-1, *trailing_axes)))
    return array


def _mark_missing(info: ArrayInfo, array: Array, is_missing: Array) -> Array:
    """Return `array` with a missing value wherever the host array `is_missing` is true."""
    if info.library == "numpy":  # Unlike NaN, a mask keeps 64-bit integers exact.
        return np.ma.array(array, mask=np.broadcast_to(is_missing, array.shape).copy())
    floats = cast_to_float(info, array, info.dtype)
    marked: Array = info.xp.where(from_host(info, is_missing, array), nan, floats)
    return marked


def _match_axis_names(
    name: str, source_names: list[Hashable], target_names: list[Hashable]
) -> tuple[int | None, ...]:
    """Return the index of each of `target_names` in `source_names`, or None if it is absent."""
    if len(source_names) == len(target_names) == 1:  # Each library names a single axis differently.
        return (0,)
    lacks_axes = name == "y" and len(source_names) < len(target_names)
    if lacks_axes or not set(source_names) <= set(target_names):
        raise ValueError(
            f"{name} has series along {tuple(source_names)}, but this stream's lie along "
            f"{tuple(target_names)}; pass one time step to update, or a history to extend, with "
            "its time dimension in axis="
        )
    return tuple(
        source_names.index(axis) if axis in source_names else None for axis in target_names
    )


def _create_indexer(
    name: str, source_labels: list[Hashable], target_labels: list[Hashable]
) -> Array:
    indexer, new_labels = locate_series_labels(name, source_labels, target_labels)
    if new_labels and name == "y":
        raise ValueError(
            f"y has the new labels {reprlib.repr(new_labels)}, but this stream's series are "
            f"{reprlib.repr(target_labels)}; omit them, or create the stream with new='add'"
        )
    if source_labels and indexer.max() < 0:
        raise make_no_common_label_error(name, source_labels[0], target_labels[0])
    return indexer
