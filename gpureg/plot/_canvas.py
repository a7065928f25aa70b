"""Create or validate the axes of a plot, and label them. Matplotlib is imported on first use."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import tzinfo
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEIGHT_RATIOS = (5, 2)  # Of an upper and a lower axes.


def require_matplotlib() -> None:
    """Raise an error that names the extra to install, if Matplotlib is missing."""
    try:
        import matplotlib  # noqa: F401
    except ModuleNotFoundError as error:
        if error.name != "matplotlib":
            raise
        raise ModuleNotFoundError(
            "gpureg.plot needs Matplotlib; run: pip install 'gpureg[plot]'", name=error.name
        ) from None


def validate_label(name: str, label: object) -> None:
    """Raise unless `label`, the argument called `name`, is a string or None."""
    if not isinstance(label, str | None):
        raise TypeError(f"{name} must be a str, got {label!r}")


def get_single_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure if it is None."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=(6.4, 4.8), layout="constrained").subplots()
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes, or None for a new figure, got {ax!r}")
    return ax


def get_vertical_pair(ax: Axes | Iterable[Axes] | None) -> tuple[Axes, Axes]:
    """Return an upper and a lower axes.

    `ax` is such a pair, one axes to split, or None for a new pyplot figure.
    """
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(9, 5), layout="constrained")
        upper, lower = figure.subplots(2, sharex=True, height_ratios=_HEIGHT_RATIOS)
        return upper, lower
    if isinstance(ax, Axes):
        return ax, _split_vertically(ax)
    return _validate_pair(ax, "upper, lower")


def get_horizontal_pair(ax: Axes | Iterable[Axes] | None) -> tuple[Axes, Axes]:
    """Return a left and a right axes that share no axis.

    `ax` is such a pair, one axes to split, or None for a new pyplot figure.
    """
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        left, right = pyplot.figure(figsize=(10, 4), layout="constrained").subplots(1, 2)
        return left, right
    if isinstance(ax, Axes):
        return ax, _split_horizontally(ax)
    return _validate_pair(ax, "left, right")


def _validate_pair(ax: Iterable[Axes], order: str) -> tuple[Axes, Axes]:
    """Return the two axes in `ax`. `order` names them in the error message."""
    from matplotlib.axes import Axes

    items = list(np.ravel(ax) if isinstance(ax, np.ndarray) else ax) if np.iterable(ax) else []
    if not items or not all(isinstance(item, Axes) for item in items):
        raise TypeError(f"ax must be Matplotlib axes, or a pair of them ({order}), got {ax!r}")
    if len(items) != 2 or items[0] is items[1]:
        raise ValueError(f"ax holds {len(set(items))} axes; pass one alone, or two different ones")
    return items[0], items[1]


def _split_vertically(upper: Axes) -> Axes:
    """Shrink `upper`, and return a new axes in the area below it."""
    figure = upper.figure
    if subplot_spec := upper.get_subplotspec():
        rows = subplot_spec.subgridspec(2, 1, height_ratios=_HEIGHT_RATIOS)
        upper.set_subplotspec(rows[0])
        lower = figure.add_subplot(rows[1], sharex=upper)
    else:
        left, bottom, width, height = upper.get_position().bounds
        upper.set_position((left, bottom + 0.32 * height, width, 0.68 * height))
        lower = figure.add_axes((left, bottom, width, 0.27 * height), sharex=upper)
    upper.tick_params(labelbottom=False)
    upper.xaxis.get_offset_text().set_visible(False)
    return lower


def _split_horizontally(left: Axes) -> Axes:
    """Shrink `left`, and return a new axes in the area to its right."""
    figure = left.figure
    if subplot_spec := left.get_subplotspec():
        # Constrained layout computes the space for the labels between the axes itself.
        spacing = None if figure.get_constrained_layout() else 0.35
        columns = subplot_spec.subgridspec(1, 2, wspace=spacing)
        left.set_subplotspec(columns[0])
        return figure.add_subplot(columns[1])
    start, bottom, width, height = left.get_position().bounds
    left.set_position((start, bottom, 0.42 * width, height))
    return figure.add_axes((start + 0.58 * width, bottom, 0.42 * width, height))


def set_date_ticks(axes: Axes, timezone: tzinfo | None) -> None:
    """Label the horizontal axis with dates in `timezone`, in a format that does not overlap."""
    from matplotlib import dates

    locator = dates.AutoDateLocator(timezone)  # type: ignore[no-untyped-call]
    formatter = dates.ConciseDateFormatter(locator, timezone)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(formatter)


def set_xlabel(axes: Axes, text: str) -> None:
    """Label the horizontal axis with literal `text`, in which "$" starts no formula."""
    axes.set_xlabel(text, parse_math=False, usetex=False)


def set_ylabel(axes: Axes, text: str) -> None:
    """Label the vertical axis with literal `text`."""
    axes.set_ylabel(text, parse_math=False, usetex=False)


def set_title(axes: Axes, text: str) -> None:
    """Set the title to literal `text`."""
    axes.set_title(text, fontsize="medium", parse_math=False, usetex=False)
