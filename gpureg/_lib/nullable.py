"""The array for a sequence whose dtype cannot represent its missing values.

It has its own module because it imports `numpy.ma`, which is slow.
"""

import numpy as np


class NullableArray(np.ma.MaskedArray):
    """A masked array that the caller did not pass as one, so its results are not masked."""

    has_masked_results = False
