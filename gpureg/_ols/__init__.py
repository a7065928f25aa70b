"""Full-sample regression of many series at once.

`interface.OLS` declares the result. It turns each attribute and method into a `Query`, which
`ArrayOLS` computes, and which the classes in `wrappers` forward to another fit.
"""

import sys

# Pickles from version 0.1.0 name these classes by former modules. As aliases of this package, those
# resolve through `__getattr__`, so that only such a pickle imports the migration.
FORMER_CLASS_MODULES = {
    "Grouped": f"{__name__}.grouped",
    "Labelled": f"{__name__}.labelled",
    "Lazy": f"{__name__}.dask",
    "Lent": f"{__name__}.tensors",
    "Reindexed": f"{__name__}.reindexed",
}
sys.modules.update(dict.fromkeys(FORMER_CLASS_MODULES.values(), sys.modules[__name__]))


def __getattr__(name: str) -> type:
    if name not in FORMER_CLASS_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gpureg._ols.migration import get_stored_class

    return get_stored_class(name)
