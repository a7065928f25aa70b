"""Panels that are linear in time, so that a wrong axis or row order gives another slope."""

import numpy as np
import pandas as pd

from gpureg import Stream

ARRAY_ENGINE = {"engine": "array"}
DAYS = pd.bdate_range("2024-01-29", periods=6)
# Prices rise by 1 a day, and by 20 from one ticker to the next.
WIDE = pd.DataFrame(np.add.outer(np.arange(6.0), [0, 20, 40, 60]), DAYS, list("abcd"))
SLOPES = np.broadcast_to([[np.nan], [np.nan], [1], [1], [1], [1]], (6, 4))


def extend_stream(y, x=None, **options):
    return Stream(3, stats="slope", **ARRAY_ENGINE).extend(y, x, **options).slope


FIRMS, YEARS = np.repeat([10, 11], 3), np.tile([2000, 2001, 2002], 2)
SALES = np.array([1.0, 2, 3, 100, 101, 102])
