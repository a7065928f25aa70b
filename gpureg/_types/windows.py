"""The expanding window, and the window with explicit weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpureg._lib.array_info import cast_to_float, get_array_info
from gpureg._lib.devices import to_host
from gpureg._lib.unwrapping import unwrap_array


@dataclass(frozen=True)
class Expanding:
    """A window that holds every position from the start of the series.

    There is one result for each position. It is NaN where that position's observation is missing.

    Examples
    --------
    >>> import gpureg
    >>> gpureg.mean([2, 4, 9], gpureg.Expanding())
    array([2., 3., 5.])
    """

    __module__ = "gpureg"  # Pickles then name the public path.


class Weights:
    """A window with one weight for each position.

    Only the ratios of the weights matter. They express recency and not precision: standard errors
    assume equal noise in every observation. The time per window is proportional to its length.

    Parameters
    ----------
    weights : array_like
        The weights, oldest first. A Series or a DataArray is read in its own order.

    Raises
    ------
    TypeError
        If `weights` does not hold real numbers.
    ValueError
        If `weights` is not one-dimensional, has a negative or non-finite value, has no positive
        value, or has a date index that does not increase.

    Examples
    --------
    >>> import gpureg
    >>> gpureg.mean([4, 8, 16], gpureg.Weights([1, 3]))
    array([ 7., 14.])
    """

    __module__ = "gpureg"  # Pickles then name the public path.
    __slots__ = ("_bytes",)  # Pickles hold this name.

    def __init__(self, weights: object) -> None:
        array = unwrap_array(_drop_labels(weights), "weights")
        info = get_array_info(array, "weights")
        values = to_host(info, cast_to_float(info, array, info.xp.float64))
        if values.ndim != 1 or not values.size:
            raise ValueError(f"weights has shape {values.shape}; pass one weight for each position")
        if (invalid_indices := np.flatnonzero(~np.isfinite(values) | (values < 0))).size:
            index = invalid_indices[0]
            raise ValueError(f"weights[{index}] is {values[index]}; pass finite weights, 0 or more")
        if not values.any():
            raise ValueError("weights are all 0; make at least one positive")
        self._bytes = (values + 0).tobytes()  # Adding 0 turns -0.0 into 0.0.

    @property
    def values(self) -> np.ndarray[Any, np.dtype[np.float64]]:
        """The weights, oldest first, as a read-only float64 array."""
        return np.frombuffer(self._bytes)

    def __len__(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weights) and self._bytes == other._bytes

    def __hash__(self) -> int:
        return hash(self._bytes)

    def __repr__(self) -> str:
        return f"Weights({np.array2string(self.values, separator=', ', threshold=12)})"


def _drop_labels(weights: Any) -> object:
    """Return the values of a Series, an Index or a DataArray, and any other `weights` unchanged."""
    if not hasattr(type(weights), "to_numpy"):
        return weights
    index: Any = getattr(weights, "index", None)
    if not getattr(index, "is_monotonic_increasing", True) and index.dtype.kind == "M":
        raise ValueError("weights has dates that do not increase; sort it with sort_index()")
    return weights.to_numpy()
