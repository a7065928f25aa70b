"""Copy a fit's results to the host, for summaries and plots."""

import numpy as np

from gpureg._lib.array_info import cast_to_float, get_array_info
from gpureg._lib.devices import to_host
from gpureg._lib.typing import Array
from gpureg._lib.unwrapping import unwrap_array


def to_host_float64(values: object) -> Array:
    """Return an array or a scalar as a float64 NumPy array, with NaN for its masked values."""
    array = unwrap_array(values)
    host_array = to_host(get_array_info(array), array)
    return cast_to_float(get_array_info(host_array), host_array, np.dtype(np.float64))


def copy_result_to_host(statistic: str, values: object) -> Array:
    """Return one result of `statistic` as a NumPy array: strings for `reason`, or else float64."""
    return np.asarray(values, object) if statistic == "reason" else to_host_float64(values)
