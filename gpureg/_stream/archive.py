"""The file of a saved stream: a NumPy archive of a JSON header and arrays, with no pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from gpureg._lib.atomic_files import replace_atomically
from gpureg._lib.typing import Array

FORMAT_NAME = "gpureg stream"

# The arrays of a state that needs others besides "state", by their names in the archive.
type Members = dict[str, Array]


def write_archive(path: Path, header: Mapping[str, object], state: Members | Array) -> None:
    """Replace the file at `path` atomically with an archive of `header` and `state`."""
    members = state if isinstance(state, dict) else {"state": state}
    header_text = json.dumps({"format": FORMAT_NAME, **header})
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, header=np.array(header_text), **members)


def read_archive(path: Path) -> tuple[dict[str, Any], Members | Array]:
    """Return the header and the state in `path`, after verifying their checksums."""
    with path.open("rb") as file:
        try:
            if damaged_member := ZipFile(file).testzip():
                raise ValueError(f"{damaged_member} fails its checksum")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header, state = json.loads(archive["header"].item()), archive["state"]
                members = {name: archive[name] for name in archive.keys() - {"header", "state"}}
            if (format_name := header.pop("format")) != FORMAT_NAME:
                raise ValueError(f"its format is {format_name!r}")
        except Exception as error:  # A damaged archive raises errors of many types.
            raise create_damaged_file_error(path, error) from error
    return header, members | {"state": state} if members else state


def create_damaged_file_error(path: Path, cause: Exception) -> ValueError:
    """Return the error for the file `path`, which cannot be loaded because of `cause`."""
    return ValueError(
        f"{str(path)!r} is damaged, or was not written by Stream.save ({cause}); "
        "use an earlier copy, or initialize a new stream with extend"
    )
