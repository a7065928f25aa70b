"""The GPU kernels, as Python that `expansion.py` runs on symbols. The formulas are not here."""
