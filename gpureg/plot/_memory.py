"""`plot.memory`: a decay's slope variance and weights, against those of plain windows."""

from __future__ import annotations

from collections.abc import Iterable
from math import ceil
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from gpureg._lib.typing import Array
from gpureg._lib.validation import validate_bool, validate_integer
from gpureg._types.decay import Decay
from gpureg._types.time_window import is_time_window
from gpureg.plot import _canvas
from gpureg.plot._memory_simulation import simulate_decay_variance, simulate_plain_variance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLAIN_COLOR, _MEAN_COLOR, _TREND_COLOR = "0.4", "#0072B2", "#D55E00"
_MAX_MARKED_AGE = 45  # A longer curve of weights has no markers.
_MAX_AGE_COUNT = 2000  # A longer curve of weights is sampled.


def memory(
    decay: Decay,
    *,
    simulate: bool = True,
    seed: SupportsIndex = 0,
    ax: Axes | Iterable[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Draw the plain window whose slope has the variance of a decay's, and the weights of both.

    The left axes show the variance of the slope against the length of a plain window, for
    independent noise of variance 1. The decay's variance crosses that curve at its trend memory.
    The right axes show the weight of a value in each slope, against the age of that value.

    Parameters
    ----------
    decay
        A `Decay` by position, with or without a cut-off.
    simulate
        Whether to add markers for the variance of `gpureg.slope` on simulated noise.
    seed
        The seed of that noise.
    ax
        A pair of axes, or one axes to split in two. The default is a new pyplot figure.

    Returns
    -------
    tuple of matplotlib.axes.Axes
        The axes of the variances, and those of the weights.

    Raises
    ------
    TypeError
        If `decay` is not a `Decay`, or `ax` is not Matplotlib axes.
    ValueError
        If `decay` is cut off at one position, or `seed` is negative.
    ModuleNotFoundError
        If Matplotlib is not installed.

    Examples
    --------
    ::

        left, right = gpureg.plot.memory(gpureg.Decay(lam=0.9))
    """
    _canvas.require_matplotlib()
    if not isinstance(decay, Decay):
        raise TypeError(f"decay={decay!r} is not a Decay; pass one, such as Decay(lam=0.9)")
    if is_time_window(decay):
        raise TypeError(
            f"decay={decay!r} is measured in time, so its memory depends on the spacing of the "
            "rows; pass Decay(halflife=number), with the rows in one half-life"
        )
    if decay.win == 1:
        raise ValueError(f"decay={decay!r} has no slope; cut it off at 2 positions or more")
    simulate = validate_bool("simulate", simulate)
    rng = np.random.default_rng(validate_integer("seed", seed, minimum=0))

    left, right = _canvas.get_horizontal_pair(ax)
    window_lengths = np.geomspace(max(1.5, decay.mean_memory / 4), 4 * decay.trend_memory, 200)
    _draw_variances(left, decay, window_lengths)
    if simulate:
        _draw_simulated_variances(left, decay, window_lengths[0], rng)
    left.legend(loc="upper right", fontsize="small")
    _draw_weights(right, decay)
    return left, right


def _compute_plain_variance[T: (float, Array)](window_length: T) -> T:
    """Return the variance of an unweighted window's slope, for noise of variance 1."""
    return 12 / (window_length**3 - window_length)


def _format_length(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e7 else f"{value:.3g}"


def _format_tick(value: float, _position: int) -> str:
    """Format a round number in few characters, such as 500 or 2e5."""
    return f"{value:g}" if value < 1e4 else f"{value:.0e}".replace("e+0", "e").replace("e+", "e")


def _draw_variances(axes: Axes, decay: Decay, window_lengths: Array) -> None:
    from matplotlib import ticker

    variances = _compute_plain_variance(window_lengths)
    axes.loglog(window_lengths, variances, color=_PLAIN_COLOR, label="plain window", gid="plain")
    axes.axhline(decay.slope_variance, color=_TREND_COLOR, label="decay", gid="decay")
    for name, length, color, text_offset in (
        ("mean memory", decay.mean_memory, _MEAN_COLOR, -4),
        ("trend memory", decay.trend_memory, _TREND_COLOR, 4),
    ):
        axes.axvline(length, color=color, linewidth=1, linestyle=":", gid=name)
        axes.annotate(
            f"{name}\n{_format_length(length)}",
            (length, 0.02),
            (text_offset, 0),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            ha="left" if text_offset > 0 else "right",
            va="bottom",
            color=color,
            fontsize="small",
        )
    # The limits leave space for those annotations and for the legend.
    axes.set_xlim(max(0.45, decay.mean_memory / 4), window_lengths[-1])
    axes.set_ylim(variances[-1] / 4, max(2 * variances[0], 50 * decay.slope_variance))
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(ticker.FuncFormatter(_format_tick))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    _canvas.set_xlabel(axes, "positions in a plain window")
    _canvas.set_ylabel(axes, "variance of the slope, for unit noise")
    _canvas.set_title(axes, f"As noisy as a plain window of {_format_length(decay.trend_memory)}")


def _draw_simulated_variances(
    axes: Axes, decay: Decay, min_length: float, rng: np.random.Generator
) -> None:
    # These lie on both sides of the decay's marker.
    candidates = decay.trend_memory * 2 ** np.arange(-2.5, 2)
    lengths = sorted({round(length) for length in candidates if length >= min_length})
    variances = [simulate_plain_variance(length, rng) for length in lengths]
    style: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": 5, "zorder": 3}
    axes.plot(
        lengths, variances, color=_PLAIN_COLOR, label="simulated", gid="simulated plain", **style
    )
    variance = simulate_decay_variance(decay, rng)
    axes.plot(decay.trend_memory, variance, color=_TREND_COLOR, gid="simulated decay", **style)


def _sample_slope_kernel(decay: Decay, max_age: int) -> tuple[Array, Array]:
    """Return ages up to `max_age`, sampled if they are many, and the slope's weight at each."""
    ages = np.unique(np.linspace(0, max_age, _MAX_AGE_COUNT).round())
    if decay.win is not None and decay.win <= max_age:
        ages = np.union1d(ages, [float(decay.win - 1), float(decay.win)])
    # Every weight follows from the newest, so a long memory needs no long array.
    weights = decay.slope_kernel(1) * decay.lam**ages * (1 - ages / decay.average_age)
    return ages, np.where(ages < (decay.win or np.inf), weights, 0)


def _draw_weights(axes: Axes, decay: Decay) -> None:
    length = round(decay.trend_memory)
    max_age = max(4, ceil(min(2 * decay.trend_memory, 1.25 * (decay.win or np.inf))))
    has_markers = max_age <= _MAX_MARKED_AGE
    style: dict[str, Any] = {"marker": "o" if has_markers else "", "markersize": 3}
    axes.axhline(0, color="0.75", linewidth=0.8, zorder=1)

    # A plain window's weights are piecewise linear, so four ages define them.
    ages = np.array(range(max_age + 1) if has_markers else [0, length - 1, length, max_age], float)
    weights = np.where(
        ages < length, ((length - 1) / 2 - ages) * _compute_plain_variance(length), 0
    )
    plain_label = f"plain window of {_format_length(length)}"
    axes.plot(ages, weights, color=_PLAIN_COLOR, label=plain_label, gid="plain", **style)

    ages, weights = _sample_slope_kernel(decay, max_age)
    digit_count = 3 + int(-np.log10(1 - decay.lam))
    cutoff = f", cut off at {_format_length(decay.win)}" if decay.win else ""
    decay_label = f"λ = {decay.lam:.{digit_count}g}{cutoff}"
    axes.plot(ages, weights, color=_TREND_COLOR, label=decay_label, gid="decay", **style)
    axes.axvline(
        decay.average_age,
        color=_MEAN_COLOR,
        linewidth=1,
        linestyle="--",
        label=f"average age {_format_length(decay.average_age)}",
        gid="average age",
    )
    axes.locator_params(axis="x", nbins=5, integer=True)
    axes.legend(loc="upper right", fontsize="small")
    _canvas.set_xlabel(axes, "age of the value")
    _canvas.set_ylabel(axes, "weight in the slope")
    _canvas.set_title(axes, "What each value adds to the slope")
