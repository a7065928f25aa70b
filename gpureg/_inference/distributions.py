"""Tail probabilities and critical values, from the special functions of each array library."""

__lazy_modules__ = ["scipy"]

import numpy as np
import scipy

from gpureg._lib import cuda_runtime
from gpureg._lib.array_info import ArrayInfo
from gpureg._lib.devices import from_host, to_host
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.typing import Array

TASK_LENGTH = 1024  # The values in one thread's task. SciPy takes about 0.5 µs for each.


def _call_special(info: ArrayInfo, name: str, first: Array, *others: Array | float) -> Array:
    """Return `scipy.special.<name>(first, *others)`, with the type and device of `first`."""
    if info.library == "cupy":
        result: Array = getattr(cuda_runtime.get_special_functions(), name)(first, *others)
        return result

    host_values = (a if isinstance(a, float) else to_host(info, a) for a in (first, *others))
    arguments = np.broadcast_arrays(*host_values)
    columns = [argument.ravel() for argument in arguments]
    function, result = getattr(scipy.special, name), np.empty(len(columns[0]))

    def run_task(start: int) -> None:
        task = slice(start, start + TASK_LENGTH)
        function(*(column[task] for column in columns), out=result[task])

    thread_count = get_threads() if len(result) > TASK_LENGTH else 1
    run_parallel(run_task, range(0, len(result), TASK_LENGTH), thread_count)
    return from_host(info, result.reshape(arguments[0].shape), first)


def compute_f_pvalue(
    info: ArrayInfo, fstat: Array, numerator_dof: Array | float, denominator_dof: Array
) -> Array:
    """Return the probability of an F statistic of at least `fstat`."""
    xp, scaled = info.xp, fstat * numerator_dof
    # Below 1, dof / (dof + scaled) would round F away, so the complement is computed instead.
    is_small = fstat < 1
    a = xp.where(is_small, numerator_dof / 2, denominator_dof / 2)
    b = xp.where(is_small, denominator_dof / 2, numerator_dof / 2)
    upper_limit = xp.where(is_small, scaled, denominator_dof) / (denominator_dof + scaled)
    area = _call_special(info, "betainc", a, b, upper_limit)
    pvalue: Array = xp.where(is_small, 1 - area, area)
    return pvalue


def compute_t_pvalue(info: ArrayInfo, tstat: Array, dof: Array) -> Array:
    """Return the two-sided probability of a t statistic at least as far from 0 as `tstat`."""
    return compute_f_pvalue(info, tstat * tstat, 1.0, dof)


def compute_t_critical(info: ArrayInfo, level: float, dof: Array) -> Array:
    """Return the t whose two-sided tail probability is 1 - `level`."""
    area = _call_special(info, "betaincinv", dof / 2, 0.5, 1 - level)
    critical_value: Array = info.xp.sqrt(dof * (1 - area) / area)
    return critical_value


def compute_chi2_pvalue(info: ArrayInfo, chi2: Array, dof: Array) -> Array:
    """Return the probability of a χ² statistic of at least `chi2`."""
    if info.xp.all(dof == 1):  # The usual case, which takes a twentieth of the time.
        return _call_special(info, "erfc", info.xp.sqrt(chi2 / 2))
    return _call_special(info, "gammaincc", dof / 2, chi2 / 2)
