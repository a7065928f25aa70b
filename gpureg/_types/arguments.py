"""The static types of the public functions' arguments and results."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsIndex

import numpy as np

from gpureg._types.decay import Decay
from gpureg._types.duration import DurationLike
from gpureg._types.windows import Expanding, Weights


class SupportsShape(Protocol):
    """An array of any library, a pandas or polars Series or DataFrame, or an xarray DataArray."""

    @property
    def shape(self) -> object: ...


class SupportsPipe(Protocol):
    """A container without a shape: a polars expression or LazyFrame, or an xarray Dataset."""

    @property
    def pipe(self) -> object: ...


# An input whose results have its own type.
type Container = SupportsShape | SupportsPipe
# An input whose results are NumPy arrays.
type NumPyInput = np.ndarray[Any, Any] | Sequence[Any]
type Input = NumPyInput | Container
type FloatArray = np.ndarray[tuple[Any, ...], np.dtype[np.floating[Any]]]

type Window = SupportsIndex | Weights | Decay | Expanding | DurationLike
type Axis = SupportsIndex | str | None
type Engine = Literal["array", "cpu", "cuda"] | None
type Method = Literal["ols", "lad", "lts", "theil-sen"] | None
