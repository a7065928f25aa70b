"""The options of a fit that are the same for all of its series."""

from collections.abc import Hashable
from typing import Literal, NamedTuple

from gpureg._math.model import Model

type Covariance = Literal["classic", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster"]
# The argument `x` with None in place of each regressor.
type XStructure = tuple[None, ...] | dict[Hashable, None] | None


class Specification(NamedTuple):
    """The regression `model`, the structure of `x`, and the other arguments of `ols`."""

    model: Model
    x_structure: XStructure
    cov: Covariance
    lags: int | None
    absorbed_count: int = 0  # The number of columns in `absorb`.

    @property
    def regressor_count(self) -> int:
        return len(self.model.regressors)

    @property
    def regressor_labels(self) -> list[Hashable]:
        """The label of each slope, in a summary and in the result of `conf_int`."""
        if self.x_structure is None:
            return ["slope"]
        if isinstance(self.x_structure, dict):
            return list(self.x_structure)
        return [f"x[{index}]" for index in range(self.regressor_count)]
