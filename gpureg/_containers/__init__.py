"""Convert the caller's containers to arrays, and results back to the same kind of container.

`base` declares the adapter protocols, `adapters` implements and registers them, and `dispatch` runs
an operation through them. No formula is evaluated in this package.
"""

from gpureg._containers import adapters as adapters  # Importing it fills the registries.
from gpureg._containers.dispatch import apply_operation, check_eager, create_table

__all__ = ["apply_operation", "check_eager", "create_table"]
