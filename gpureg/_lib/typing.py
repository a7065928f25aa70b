"""The static types of arrays, inside the package."""

__lazy_modules__ = ["numpy"]

from types import ModuleType
from typing import Any

import numpy as np

# An array of NumPy, CuPy or another library that follows the array API standard. mypy checks it
# against NumPy's annotations, which cover the standard; the tests on array-api-strict reject a
# method that the standard lacks.
type Array = np.ndarray[Any, Any]
type DType = np.dtype[Any]
# An array library's functions, as `array_api_compat.array_namespace` returns them.
type Namespace = ModuleType
type Shape = tuple[int, ...]
