"""The GPU benchmark, and the validation run that adds the GPU tests and compute-sanitizer to it."""
