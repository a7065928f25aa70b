"""Load a stored pickle of a fit of arrays from version 0.1.0, which names this module.

Nothing else imports it. New pickles name `ArrayOLS`.
"""

import sys
from typing import Any

from gpureg._math import model
from gpureg._ols.array_fit import ArrayOLS, use_sample_device
from gpureg._ols.estimates import Estimates
from gpureg._ols.queries import Prediction as Prediction  # Stored ones name this module too.
from gpureg._ols.solution import Solution
from gpureg._ols.specification import Specification

# Such a pickle names `Model` and `Column` by their former module, after it has named this one.
sys.modules["gpureg._maths.model"] = model


class OLS(ArrayOLS):
    """Becomes an `ArrayOLS` when the stored state is restored."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        sample, stored_solution = state["_sample"], state["_fit"]
        x_structure = vars(sample).pop("form")
        specification = Specification(sample.model, x_structure, state["cov"], state["lags"])
        solution = Solution(stored_solution.regressors, stored_solution.packed)
        with use_sample_device(sample):
            estimates = Estimates(sample, solution, specification.cov, specification.lags)
        ArrayOLS.__init__(self, specification, estimates)
        object.__setattr__(self, "__class__", ArrayOLS)
