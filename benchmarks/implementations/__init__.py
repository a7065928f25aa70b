"""The timed implementations: gpureg and its peers.

To add a peer:

1. Write a function from a `Problem` to a list of `Variant`. It imports the peer's library, so that
   a missing one is reported as "not installed", and converts the input to the peer's own format,
   which is not timed. If the peer has no threads, add a variant that uses `parallel.py`.
   `talib.py` is a short example.
2. Give the function a name in the report: `PEER = Implementation("name", make_variants)`.
3. List `PEER` in a case of `benchmarks/cases.py` or `benchmarks/gpu/cases.py`.
4. Add its package to `PACKAGES` in `benchmarks/machine.py`, and to the `bench` dependency group.
"""
