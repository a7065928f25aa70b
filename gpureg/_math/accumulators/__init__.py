"""The accumulators: how observations are combined into a state, and states into statistics."""
