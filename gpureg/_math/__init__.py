"""The formulas, written once in plain Python. They run unchanged on arrays and on symbols."""
