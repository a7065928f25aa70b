"""Incremental updates: the statistics of the newest window, one time step at a time.

A call passes through `sources` (containers to arrays), `alignment` (labels and dates), `layout`
(validation, and conversion to float64 rows) and `aggregators` (the state, updated by an engine).
For a window in time, `timed_alignment` and `range_aggregator` take the second and the last role.
"""

# Pickles of earlier releases name `gpureg._stream.Stream`.
from gpureg._stream.stream import Stream

__all__ = ["Stream"]
