"""Keys get the same codes from the hash table and, if they are sorted, from their runs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpureg._engines.cpu.factorization import MIN_CAPACITY, factorize_keys


@pytest.mark.parametrize("last_key", [10**6, 5], ids=["sorted", "unsorted"])
def test_many_keys_in_short_runs_match_pandas(last_key):
    run_lengths = np.random.default_rng(0).integers(1, 4, 2 * MIN_CAPACITY)
    keys = np.append(np.arange(len(run_lengths)).repeat(run_lengths), last_key)
    groups = pd.Series(np.arange(len(keys))).groupby(keys, sort=False)
    expected = groups.ngroup(), groups.cumcount(), groups.first(), groups.size()
    for actual_field, expected_field in zip(factorize_keys(keys), expected, strict=True):
        assert_array_equal(actual_field, expected_field)
