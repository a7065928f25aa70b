"""Benchmarks of gpureg against its peers. `python -m benchmarks` runs the CPU benchmark.

- `cases.py` is the table of what is measured, and says how to add a case.
- `implementations/` holds the timed code, and says how to add a peer.
- `measure.py` compares each result with `reference.py`, and then times it.
- `report.py` renders the results through `templates/` and `charts.py`.
- `merging.py` merges the cases that `--case` names into an existing report.
- `sweep.py` and `gpu/` are separate commands that share those modules.
"""
