"""The arguments of `residualize` that may name or compute columns of a query."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpureg._containers import keys
from gpureg._types.x_structure import map_regressors

# `apply_eager(y, *inputs)` returns a result in the shape and container of the in-memory `y`.
type ApplyCrossSections = Callable[[object, object, object, object, object], Any]


class CrossSectionInputs(NamedTuple):
    """The caller's arguments. `absorb` and `by` may be lists of several columns."""

    x: object
    absorb: object
    weights: object
    by: object

    def map_columns(self, function: Callable[[str, Any], object]) -> "CrossSectionInputs":
        """Return the inputs with `function(argument_name, column)` in place of each column."""

        def map_labels(name: str, argument: object) -> object:
            if isinstance(argument, list | tuple) and not argument:
                return argument
            return keys.map_keys(
                lambda key: function(name, key), argument, lambda key: isinstance(key, str)
            )

        return CrossSectionInputs(
            map_regressors(function, self.x),
            map_labels("absorb", self.absorb),
            None if self.weights is None else function("weights", self.weights),
            map_labels("by", self.by),
        )
