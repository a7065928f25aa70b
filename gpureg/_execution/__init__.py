"""Validate a call on unlabelled arrays, and run it. `pipeline.run_moving` is the entry point."""
