"""The public moving functions: their signatures, their docstrings, and the dispatch of a call."""
