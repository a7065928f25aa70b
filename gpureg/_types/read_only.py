"""The base class of immutable windows and results."""

from typing import NoReturn


class ReadOnly:
    """An object whose attributes cannot be set or deleted."""

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"cannot set {name!r}: {type(self).__name__} is read-only")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"cannot delete {name!r}: {type(self).__name__} is read-only")
