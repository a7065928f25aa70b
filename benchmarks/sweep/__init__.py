"""`python -m benchmarks.sweep`: time the functions, windows and interfaces on many shapes."""
