"""Random values and memory layouts, which all suites use."""

import numpy as np

from gpureg._lib.sequences import drop_broadcast_copies

# So many consecutive seeds share their kernels, since one compilation takes as long as many cases.
SEEDS_PER_KERNEL = 50


def choose_one(rng, *options):
    return options[rng.integers(len(options))]


def draw_values(rng, shape, dtype, is_well_scaled):
    """Return random walks along the last axis, with constant ranges and missing values.

    Unless `is_well_scaled`, they also have a random offset, a random scale and outliers.
    """
    dtype = np.dtype(dtype)
    steps = rng.normal(size=shape).round(choose_one(rng, 1, 9))
    values = (steps * (rng.random(shape) < choose_one(rng, 1, 1, 0.3))).cumsum(axis=-1)
    if dtype.kind == "i":  # Integers cannot be missing.
        return (100 * values).astype(dtype) + (2**61 + 1 if dtype.itemsize == 8 else 0)
    if not is_well_scaled and dtype.itemsize > 2:
        offset = choose_one(rng, 0, 50, -1e9 if dtype.itemsize == 8 else -1e3)
        values = offset + values * 2.0 ** rng.integers(-20, 20)
        outlier = choose_one(rng, 1e17, -1e6, 0)
        values[rng.random(shape) < choose_one(rng, 0, 0, 0, 0.01)] = outlier
    for _ in range(choose_one(rng, 0, 1, 1, 2)):
        missing_value = choose_one(rng, np.nan, np.nan, np.inf, -np.inf)
        values[rng.random(shape) < choose_one(rng, 0.002, 0.02, 0.3, 0.8)] = missing_value
    if rng.random() < 0.2:  # Each series has one range of missing values, as in a trading halt.
        start, stop = np.sort(rng.integers(0, shape[-1], (2, *shape[:-1], 1)), axis=0)
        values[(start <= np.arange(shape[-1])) & (np.arange(shape[-1]) < stop)] = np.nan
    return values.astype(dtype)


def draw_sample_weights(rng, shape):
    """Return weights of a random scale and spread, some of which may be 0 or missing."""
    spread, scale = choose_one(rng, 0, 1, 1, 4, 12), choose_one(rng, 1, 1, 1e-30, 1e30)
    weights = scale * 10 ** (spread * rng.random(shape))
    for missing_value in 0, np.nan:
        weights[rng.random(shape) < choose_one(rng, 0, 0, 0.02, 0.3)] = missing_value
    return weights


def allocate_random_layout(rng, shape, dtype):
    """Return an array with a random axis order and random strides. It may be unaligned."""
    axis_order, dtype = rng.permutation(len(shape)), np.dtype(dtype)
    steps = [choose_one(rng, 1, 1, 1, 1, 1, -1, 2, -3) for _ in shape]
    base_shape = [(shape[axis] - 1) * abs(steps[axis]) + 1 for axis in axis_order]
    byte_offset = int(rng.random() < 0.05)
    memory = np.empty(byte_offset + np.prod(base_shape) * dtype.itemsize, np.uint8)[byte_offset:]
    base = memory.view(dtype).reshape(base_shape).transpose(np.argsort(axis_order))
    return base[tuple(slice(None, None, step) for step in steps)]


def copy_to_random_layout(rng, values):
    """Return a read-only copy of `values` in a random layout, or at times a masked array.

    In the read-only copy, broadcast axes stay broadcast.
    """
    distinct_values = drop_broadcast_copies(values)
    array = allocate_random_layout(rng, distinct_values.shape, values.dtype)
    array[...] = distinct_values
    if values.dtype.kind == "f" and rng.random() < 0.05:
        is_missing = np.broadcast_to(np.isnan(array), values.shape)
        return np.ma.array(np.where(is_missing, 7, array), mask=is_missing, dtype=values.dtype)
    return np.broadcast_to(array, values.shape)
