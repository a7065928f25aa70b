"""Validate the argument `weights` of a moving call."""

from math import inf, prod

import numpy as np

from gpureg._engines.chunking import iter_chunk_slices
from gpureg._lib.array_info import get_array_info
from gpureg._lib.devices import use_device_of
from gpureg._lib.sequences import drop_broadcast_copies
from gpureg._lib.threads import get_threads, run_parallel
from gpureg._lib.tracing import is_tracked
from gpureg._lib.typing import Array

CHUNK_SIZE = 2**16  # The second reduction then reads its chunk from the cache.


def validate_sample_weights(weights: Array) -> Array:
    """Return `weights`, or raise ValueError if one is negative or infinite.

    A traced tensor has no values to raise for. If it has such a weight, all of it becomes 0, so
    that no window has an observation.
    """
    info = get_array_info(weights, "weights")
    xp = info.xp
    if info.library == "numpy":
        _check_host_weights(weights)
        return weights
    if not prod(weights.shape) or xp.isdtype(weights.dtype, ("bool", "unsigned integer")):
        return weights
    with use_device_of(info, weights):
        is_invalid = (weights < 0) | xp.isinf(weights)
        if is_tracked(weights) or is_tracked(is_invalid):
            cleared: Array = xp.where(xp.any(is_invalid), 0, weights)
            return cleared
        if xp.any(is_invalid):
            raise _make_error(float(xp.min(weights[is_invalid])))
    return weights


def _check_host_weights(weights: Array) -> None:
    def check_chunk(chunk: Array) -> None:
        chunk = np.ma.filled(chunk, 0)
        if (minimum := np.fmin.reduce(chunk, None)) < 0:
            raise _make_error(float(minimum))
        if chunk.dtype.kind == "f" and np.fmax.reduce(chunk, None) == inf:
            raise _make_error(inf)

    if weights.size <= CHUNK_SIZE:
        if weights.size:
            check_chunk(weights)
        return
    if type(weights) is np.ndarray:
        weights = drop_broadcast_copies(weights)
    slices = iter_chunk_slices(weights, 0, len(weights), CHUNK_SIZE, 0)
    run_parallel(check_chunk, (weights[index] for index in slices), get_threads())


def _make_error(weight: float) -> ValueError:
    return ValueError(
        f"weights has {weight}; pass inverse variances, which are finite and not negative, with 0 "
        "or NaN to drop an observation"
    )
