"""Exact least trimmed squares.

The best line's points are a contiguous subset in the order of the residuals under its slope. That
order changes only at the pairwise slopes, by a swap, so a sweep over those slopes meets every
candidate. Two sweeps start from opposite ends, and skip the slopes that a lower bound rules out.

A subset is identified by its start index in the order, from 0 to `trimmed_count`. A sweep is
identified by its `sign`, which is 1 if it moves towards larger slopes and otherwise -1.
"""
