"""Find the adapter of a container, without importing a library to test for its types.

`adapters/__init__.py` fills the registries. This module imports no adapter, so adapters can use it
to convert the columns of another library.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpureg._containers.base import ArrayAdapter, CompositeAdapter, TableAdapter, TensorAdapter

# The type of their objects decides `isinstance`. That of a JAX tracer or of a proxy does not.
_CACHED_LIBRARIES = frozenset(("builtins", "numpy", "pandas", "polars", "xarray"))


class Registry[Adapter]:
    """The adapters of one protocol, each with the library and the class names that it accepts."""

    def __init__(self) -> None:
        self._entries: list[tuple[str, tuple[str, ...], Callable[[], Adapter]]] = []
        self._adapters_by_type: dict[type, Adapter | None] = {}

    def register(
        self, library: str, *class_names: str
    ) -> Callable[[Callable[[], Adapter]], Callable[[], Adapter]]:
        """Return a decorator for a function that imports and returns an adapter.

        The function is first called when `find` meets an instance of one of the classes
        `class_names` of the module `library`.
        """

        def add_entry(load_adapter: Callable[[], Adapter]) -> Callable[[], Adapter]:
            self._entries.append((library, class_names, cache(load_adapter)))
            self._adapters_by_type.clear()
            return load_adapter

        return add_entry

    def find(self, value: object) -> Adapter | None:
        """Return the adapter that accepts `value`, or None."""
        value_type = type(value)
        if value_type in self._adapters_by_type:
            return self._adapters_by_type[value_type]
        adapter = self._search_entries(value)
        library = value_type.__module__.partition(".")[0]
        # A library that is being imported may lack a class, so its own types may match later.
        if library in _CACHED_LIBRARIES and (adapter or not self._is_library_incomplete(library)):
            self._adapters_by_type[value_type] = adapter
        return adapter

    def _is_library_incomplete(self, library: str) -> bool:
        return any(
            not hasattr(sys.modules.get(module_name), class_name)
            for module_name, class_names, _ in self._entries
            for class_name in class_names
            if module_name.partition(".")[0] == library
        )

    def _search_entries(self, value: object) -> Adapter | None:
        for library, class_names, load_adapter in self._entries:
            if module := sys.modules.get(library):
                for class_name in class_names:
                    # A library that another thread is importing may still lack the class.
                    if isinstance(value, getattr(module, class_name, ())):
                        return load_adapter()
        return None

    def get(self, value: object) -> Adapter:
        """Return the adapter that accepts `value`, or raise TypeError."""
        if (adapter := self.find(value)) is None:
            raise TypeError(f"no adapter accepts an object of type {type(value).__name__}")
        return adapter


# Containers with labels, or with named columns.
TABLE_ADAPTERS: "Registry[TableAdapter[Any]]" = Registry()
# Any object, as an array without labels. This is the fallback of `get_table_adapter`.
UNLABELED_ADAPTERS: "Registry[TableAdapter[Any]]" = Registry()
# Expressions, lazy frames and datasets, which evaluate to or consist of tables.
COMPOSITE_ADAPTERS: "Registry[CompositeAdapter[Any]]" = Registry()
# Arrays that no engine reads directly: Dask arrays, and all tensors.
ARRAY_ADAPTERS: "Registry[ArrayAdapter]" = Registry()
# The arrays among those whose memory can be exported to NumPy or CuPy.
TENSOR_ADAPTERS: "Registry[TensorAdapter]" = Registry()


def get_table_adapter(value: object) -> "TableAdapter[Any]":
    """Return the adapter of a table or a column, which may be an unlabelled array or a list."""
    return TABLE_ADAPTERS.find(value) or UNLABELED_ADAPTERS.get(value)


def find_container_adapter(value: object) -> "TableAdapter[Any] | CompositeAdapter[Any] | None":
    """Return the adapter of a labelled or composite container, or None for any other `value`."""
    return TABLE_ADAPTERS.find(value) or COMPOSITE_ADAPTERS.find(value)
