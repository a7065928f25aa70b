"""The exponentially decaying window, and its effective lengths."""

from collections.abc import Callable
from functools import cached_property
from math import cbrt, inf, log, nan
from numbers import Real
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from gpureg._lib.typing import Array
from gpureg._lib.validation import to_nearest_float, validate_integer
from gpureg._types.duration import Duration, DurationLike, is_duration, parse_duration
from gpureg._types.read_only import ReadOnly


class DecayParameter(NamedTuple):
    """One way to specify a decay: the open interval of its values, and its conversion to `lam`."""

    lower_bound: float
    upper_bound: float
    to_lam: Callable[[float], float]


def _convert_mean_memory(length: float) -> float:
    return (length - 1) / (length + 1)


def _convert_trend_memory(length: float) -> float:
    return _convert_mean_memory(length * cbrt((1 - 1 / length / length) / 6))


# In the order of the keywords of `Decay`.
DECAY_PARAMETERS = {
    "lam": DecayParameter(0, 1, lambda lam: lam),
    "alpha": DecayParameter(0, 1, lambda alpha: 1 - alpha),
    "halflife": DecayParameter(0, inf, lambda halflife: 0.5 ** (1 / halflife)),
    "span": DecayParameter(1, inf, _convert_mean_memory),
    "com": DecayParameter(0, inf, lambda com: com / (1 + com)),
    "mean_memory": DecayParameter(1, inf, _convert_mean_memory),
    "trend_memory": DecayParameter(2, inf, _convert_trend_memory),
}
MIN_LAM = 1e-10
NEGLIGIBLE_WEIGHT = 1e-25  # Truncating at a smaller weight changes no property.
MAX_WEIGHT_COUNT = 10**7  # The properties of other truncated windows are sums over every weight.
MAX_KERNEL_LENGTH = 10**9


class Decay(ReadOnly):
    """A window in which an observation's weight is `lam ** age`, or `0.5 ** (elapsed / halflife)`.

    Pass exactly one of the keywords from `lam` to `trend_memory`.

    Parameters
    ----------
    lam : float, optional
        The ratio of each weight to the next newer one, between 0 and 1.
    alpha, span, com : float, optional
        The decay, as pandas' `ewm` defines these.
    halflife : float, str, timedelta or Duration, optional
        The age at which the weight is 0.5: a number of positions, or a duration such as "10min".
        A decay in time has no `lam` or other property that counts positions, and its `min_periods`
        defaults to the fewest observations that determine the result.
    mean_memory, trend_memory : float, optional
        The length of the plain window whose mean, or whose slope, has the same variance.
    win : int, str, timedelta or Duration, optional
        Truncate the window to this many positions, or for a decay in time to this duration. The
        properties then describe the truncated window. Without `win`, there is one result for each
        position, which is NaN where that position's observation is missing, and `min_periods`
        defaults to the mean memory.

    Attributes
    ----------
    win : int, Duration or None
        The truncated length.

    Raises
    ------
    TypeError
        If the decay is not a real number, or only one of `halflife` and `win` is a duration.
    ValueError
        If the decay is not specified exactly once, or a value is out of range.

    Examples
    --------
    >>> import gpureg
    >>> decay = gpureg.Decay(lam=0.9)
    >>> round(decay.mean_memory, 3), round(decay.trend_memory, 3)
    (19.0, 34.535)
    """

    __module__ = "gpureg"  # Pickles then name the public path.

    win: Any  # Its type is that of the half-life: an int or a Duration. It may be None.

    def __init__(
        self,
        *,
        lam: float | None = None,
        alpha: float | None = None,
        halflife: float | DurationLike | None = None,
        span: float | None = None,
        com: float | None = None,
        mean_memory: float | None = None,
        trend_memory: float | None = None,
        win: SupportsIndex | DurationLike | None = None,
    ) -> None:
        values = (lam, alpha, halflife, span, com, mean_memory, trend_memory)
        items = [item for item in zip(DECAY_PARAMETERS, values, strict=True) if item[1] is not None]
        if len(items) != 1:
            passed = " and ".join(f"{name}={value!r}" for name, value in items) or "none"
            raise ValueError(
                f"a Decay takes exactly one of {', '.join(DECAY_PARAMETERS)}, but has {passed}"
            )
        if is_duration(halflife):
            vars(self).update(_validate_durations(halflife, win))
            return
        lam = _convert_to_lam(*items[0])
        if is_duration(win):
            raise TypeError(
                f"win={win!r} is a duration, but {items[0][0]} counts positions; pass an int as "
                "win, or a duration as halflife"
            )
        length = None if win is None else validate_integer("win", win, minimum=1)
        vars(self).update(lam=lam, win=length)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Decay) and self._get_key() == other._get_key()

    def __hash__(self) -> int:
        return hash(self._get_key())

    def __repr__(self) -> str:
        decay, win = self._get_key()
        name = "halflife" if isinstance(decay, Duration) else "lam"
        return f"Decay({name}={decay!r}{f', win={win!r}' if win else ''})"

    def _get_key(self) -> tuple[float | Duration, int | Duration | None]:
        return vars(self).get("halflife") or self.lam, self.win

    @cached_property
    def lam(self) -> float:
        """The decay per position."""
        raise TypeError(  # `__init__` stores the value, unless this is a decay in time.
            f"{self!r} decays with time, so it has no lam, memory or variance: those depend on the "
            "spacing of the rows; use Decay(halflife=number) with the rows in one half-life"
        )

    def _compute_truncated_weights(self) -> Array | None:
        """Return the normalized weights, newest first, or None if truncation has no effect."""
        max_length = log(NEGLIGIBLE_WEIGHT) / log(self.lam) + 2
        if self.win is None or self.win > max_length:
            return None
        if self.win > MAX_WEIGHT_COUNT:
            raise ValueError(
                f"win={self.win} is too long to describe; use at most {MAX_WEIGHT_COUNT}"
            )
        weights: Array = self.lam ** np.arange(self.win)
        weights /= weights.sum()
        return weights

    @property
    def halflife(self) -> Any:
        """The age at which the weight is 0.5: a float of positions, or a `Duration`."""
        return vars(self).get("halflife") or log(0.5) / log(self.lam)

    @property
    def average_age(self) -> float:
        """The lag of the mean behind a linear trend: λ / (1 - λ) without `win`."""
        if (weights := self._compute_truncated_weights()) is None:
            return self.lam / (1 - self.lam)
        return float(weights @ np.arange(len(weights)))

    @property
    def mean_variance(self) -> float:
        """The variance of the mean for independent unit noise: (1 - λ) / (1 + λ) without `win`."""
        weights = self._compute_truncated_weights()
        return (1 - self.lam) / (1 + self.lam) if weights is None else float(weights @ weights)

    @property
    def slope_variance(self) -> float:
        """The variance of the slope for that noise: 2 (1 - λ)³ / (1 + λ)³ without `win`."""
        if (weights := self._compute_truncated_weights()) is None:
            return 2 * self.mean_variance**3
        return float(np.sum(self.slope_kernel(len(weights)) ** 2))

    @property
    def mean_memory(self) -> float:
        """The length of the plain window whose mean has the same variance."""
        return 1 / self.mean_variance

    @property
    def trend_memory(self) -> float:
        """The length N of the plain window whose slope has the same variance, 12 / (N³ - N)."""
        target = 12 / self.slope_variance
        length = 1 + cbrt(target)
        for _ in range(8):  # Newton's method on N³ - N = target, starting above the root.
            length -= (length**3 - length - target) / (3 * length**2 - 1)
        return length

    def slope_kernel(self, n: SupportsIndex) -> np.ndarray[Any, np.dtype[np.float64]]:
        """Return the coefficients by which the slope multiplies the last `n` values.

        Parameters
        ----------
        n : int
            The number of coefficients.

        Returns
        -------
        numpy.ndarray
            The coefficients, newest first. Those beyond `win` are 0.

        Raises
        ------
        TypeError
            If `n` is not an integer.
        ValueError
            If `n` is negative or above 10**9.

        Examples
        --------
        >>> import gpureg
        >>> gpureg.Decay(lam=0.5).slope_kernel(3)
        array([ 0.25  ,  0.    , -0.0625])
        """
        if (count := validate_integer("n", n, minimum=0)) > MAX_KERNEL_LENGTH:
            raise ValueError(f"n={count} is too large; use at most {MAX_KERNEL_LENGTH}")
        if (weights := self._compute_truncated_weights()) is None:
            ages = np.arange(count)
            kernel: Array = (
                (1 - self.lam) ** 3 / self.lam * self.lam**ages * (self.average_age - ages)
            )
            return kernel
        centered_times = self.average_age - np.arange(len(weights))
        kernel = weights * centered_times / (weights @ centered_times**2 or nan)
        return np.pad(kernel, (0, count))[:count]


def _validate_durations(halflife: object, win: object) -> dict[str, Duration | None]:
    """Return the attributes of a decay in time."""
    half = parse_duration("halflife", halflife)
    if half.unit == "mo":
        raise ValueError(
            f"halflife={halflife!r} has no fixed length; use days, such as '30d' or '365.25d'"
        )
    if win is not None and not is_duration(win):
        raise TypeError(f"win={win!r} is not a duration, but halflife={halflife!r} is; pass one")
    length = None if win is None else parse_duration("win", win)
    if length and bool(length.unit) != bool(half.unit):
        raise TypeError(
            f"only one of halflife={halflife!r} and win={win!r} has a unit; give both a unit, or "
            "for numeric times neither"
        )
    return {"halflife": half, "win": length}


def _convert_to_lam(name: str, value: object) -> float:
    """Validate the keyword `name` of `Decay`, and return the decay per position."""
    if is_duration(value):
        raise TypeError(f"{name}={value!r} is not a number; only halflife takes a duration")
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name}={value!r} is not a number; pass a float")
    lower_bound, upper_bound, to_lam = DECAY_PARAMETERS[name]
    if value <= lower_bound or not value < upper_bound:  # NaN fails the second test.
        bounds = f"between {lower_bound} and {upper_bound}"
        if upper_bound == inf:
            bounds = f"above {lower_bound}"
        raise ValueError(f"{name}={value!r} is out of range; pass a number {bounds}")
    lam = to_lam(min(max(to_nearest_float(value), 1e-300), 1e300))
    if not MIN_LAM <= lam < 1:
        remedy = "use Expanding()" if lam >= 1 else "use a longer memory"
        raise ValueError(f"{name}={value!r} gives a decay of {lam} for each position; {remedy}")
    return lam
