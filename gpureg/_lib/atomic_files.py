"""Replace a file atomically, so that neither a reader nor a failure sees a partial write."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PRIVATE_MODE = 0o600


@contextmanager
def replace_atomically(
    path: Path, *, new_file_mode: int = 0o666, temporary_directory: Path | None = None
) -> Iterator[Path]:
    """Yield the path of an empty temporary file, which replaces `path` if the block succeeds.

    The file is flushed to disk before the rename. If the block raises, the file is deleted and
    `path` is unchanged.

    Parameters
    ----------
    path
        The destination. A symbolic link is followed. An existing file keeps its permissions, and
        its new content is private until it is complete.
    new_file_mode
        The permissions, less the umask, if `path` does not exist.
    temporary_directory
        The directory for the temporary file, on the destination's file system. By default it is
        the destination's directory.

    Raises
    ------
    OSError
        If a system call fails, here or in the block. Its `filename` is the destination.
    """
    destination = path.resolve()
    temporary_path = (temporary_directory or destination.parent) / f".{os.urandom(8).hex()}.gpureg"
    try:
        initial_mode = PRIVATE_MODE if destination.exists() else new_file_mode
        temporary_path.touch(initial_mode, exist_ok=False)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(destination, temporary_path)
        temporary_path.replace(destination)
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(error.errno, error.strerror, str(destination)) from error
    finally:
        with suppress(OSError):  # It has been renamed, or could not be created.
            temporary_path.unlink()
