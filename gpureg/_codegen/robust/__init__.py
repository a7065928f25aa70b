"""The robust fits, one window at a time. Numba and cupyx.jit both compile this source text.

A worker has a float and an integer scratch array, which it accesses through `load` and `store`.
Each starts with blocks of `win` values, and may end with a value for each pair of points. A missing
observation is NaN in y. The source must use no `break`, annotated assignment, tuple variable or
local array, since one of the compilers would reject it.

Each method defines `fit_windows`. For each of one series' windows from `first` to `stop`, it writes
the number of observations, the slope, and the x and y of a point on the line.
"""

from gpureg._codegen.module import read_source

# The files of each method, after those of all methods. A name is defined before it is used.
_COMMON_FILES = ("common.py", "median.py")
_METHOD_FILES = {
    "lad": ("lad.py",),
    "theil-sen": ("theil_sen.py",),
    "lts": (
        "lts/layout.py",
        "lts/pair_slopes.py",
        "lts/subsets.py",
        "lts/sweep.py",
        "lts/search.py",
    ),
}


def read_robust_source(method: str) -> str:
    """Return the routines of `method`. The engine must first define the names in `worker.pyi`."""
    return "\n".join(read_source(__name__, name) for name in _COMMON_FILES + _METHOD_FILES[method])
