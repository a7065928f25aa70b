"""Kernel source that the builders read as text, complete and compile with Numba.

`build.py` concatenates a header, some of these files and the generated formulas into one module.
So a template imports from `generated.pyi` and from other templates only under `TYPE_CHECKING`, and
its annotations use no such name. The entry point of a module is its function `run_kernel`.

The templates use `while` loops and raw pointers, which Numba compiles faster than `range` and
array indexing. Nothing here checks bounds.
"""
