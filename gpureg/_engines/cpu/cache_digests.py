"""Detect damage in Numba's cache files, whose machine code it would execute unchecked.

Beside each intact file is an empty marker file, whose suffix is the digest of the file's content.
Creating a marker is atomic, so processes that share the directory need no lock.
"""

import hashlib
from contextlib import suppress
from pathlib import Path


def delete_unverified_files(directory: Path, module_name: str) -> None:
    """Delete the module's cache files that have no marker, so that Numba compiles it again."""
    for path, marker_path in _list_marker_paths(directory, module_name):
        if not marker_path.exists():
            path.unlink(missing_ok=True)


def record_digests(directory: Path, module_name: str) -> None:
    """Create the markers of the files that Numba has just written."""
    for _, marker_path in _list_marker_paths(directory, module_name):
        marker_path.touch()


def _list_marker_paths(directory: Path, module_name: str) -> list[tuple[Path, Path]]:
    pairs = []
    for path in directory.glob(f"{module_name}.*.nb[ic]"):
        with suppress(FileNotFoundError):  # Another process has deleted it.
            digest = hashlib.sha256(path.read_bytes()).hexdigest()[:32]
            pairs.append((path, path.with_name(f"{path.name}.{digest}")))
    return pairs
