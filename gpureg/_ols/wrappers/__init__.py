"""Fits that delegate the computation to other fits, and convert the inputs and the results."""
