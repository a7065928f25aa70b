"""The structure of the argument `x`: None, one regressor, or a tuple or mapping of several.

These functions never inspect a regressor, so they apply to arrays, columns and names alike.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpureg._lib.typing import Array


@dataclass(frozen=True, eq=False)
class WeightedRegressors:
    """The arguments `x` and `weights`. Adapters align the weights as one more, last regressor."""

    x: object
    weights: object


def attach_weights(x: object, weights: object) -> object:
    """Return `x`, together with `weights` unless that is None."""
    return x if weights is None else WeightedRegressors(x, weights)


def strip_weights(x: object) -> object:
    """Return the `x` that was passed to `attach_weights`."""
    return x.x if isinstance(x, WeightedRegressors) else x


def split_regressors(x: object) -> list[object]:
    """Return each regressor in `x` alone, with any weights."""
    weights = x.weights if isinstance(x, WeightedRegressors) else None
    return [attach_weights(item, weights) for item in name_regressors(strip_weights(x)).values()]


def name_regressors(x: object) -> dict[str, Any]:
    """Return each regressor in `x`, keyed by its name in error messages, such as "x['mkt']"."""
    if x is None:
        return {}
    if isinstance(x, WeightedRegressors):
        return name_regressors(x.x) | {"weights": x.weights}
    if not isinstance(x, tuple | Mapping):
        return {"x": x}
    if not x:
        raise ValueError(f"x={x!r} has no regressor; pass x=None to regress on time")
    items = enumerate(x) if isinstance(x, tuple) else x.items()
    return {f"x[{key!r}]": regressor for key, regressor in items}


def count_slopes(x: object) -> int:
    """Return the number of slopes of a fit on `x`. If `x` is None, there is one, on time."""
    return len(x) if isinstance(x, (tuple, Mapping)) else 1


def pack_like_x(x: object, values: Sequence[object] | Array) -> Any:
    """Return `values`, one for each regressor, as a tuple or dict if `x` is one, or else alone."""
    if isinstance(x, Mapping):
        return dict(zip(x, values, strict=True))
    return tuple(values) if isinstance(x, tuple) else values[0]


def map_regressors(function: Callable[[str, Any], object], x: object) -> Any:
    """Return `function(name, regressor)` for each regressor, in the structure of `x`."""
    if isinstance(x, WeightedRegressors):
        return WeightedRegressors(map_regressors(function, x.x), function("weights", x.weights))
    if x is None or (isinstance(x, tuple | Mapping) and not x):
        return x
    return pack_like_x(x, [function(*item) for item in name_regressors(x).items()])
