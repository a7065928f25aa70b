"""Random calls on every engine, checked against exact arithmetic. `python -m tests.fuzz` runs them.

Each of the suites `moving`, `ols`, `returns` and `long_tables` defines `check_case(seed, engines)`.
"""
