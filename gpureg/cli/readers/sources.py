"""Expand the files, directories and glob patterns of a command into the sources to read."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_PARQUET_SUFFIXES = (".parquet", ".pq")
DATA_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".csv.gz"),
    *(*_PARQUET_SUFFIXES, ".feather", ".arrow", ".xlsx"),
)
_SKIPPED_PREFIXES = (".", "~$", "_delta_log")  # Hidden files, Excel's locks and Delta Lake's log.


class Source(NamedTuple):
    """One table: a file, or the root directory and the `files` of partitioned Parquet."""

    path: Path
    files: list[Path]

    @property
    def default_ticker(self) -> str:
        """The file's stem, which is the ticker of a table that has no ticker column."""
        path = self.path.absolute()
        return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def expand_paths(arguments: Iterable[str]) -> tuple[list[Path], list[Path]]:
    """Return the distinct files that `arguments` name, and the skipped entries of directories."""
    files_by_target: dict[Path, Path] = {}
    skipped: list[Path] = []
    for argument in arguments:
        path = Path(argument).expanduser()  # Windows shells do not expand patterns.
        matches = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        if not matches:
            raise ValueError(f"{argument}: No such file or directory")
        files = [file for match in sorted(matches) for file in _list_files(Path(match), skipped)]
        if not files:
            raise ValueError(f"{argument} has no {', '.join(DATA_SUFFIXES)} file; name the files")
        for file in files:
            files_by_target.setdefault(file.resolve(), file)
    unread = [path for path in dict.fromkeys(skipped) if path.resolve() not in files_by_target]
    return list(files_by_target.values()), unread


def _list_files(path: Path, skipped: list[Path]) -> Iterator[Path]:
    """Yield the data files at or below `path`, and append the other entries to `skipped`."""
    if path.is_file():
        yield path
        return
    if not path.is_dir():
        raise ValueError(f"{path} is not a regular file, so it cannot be read twice; save it first")
    for entry in sorted(path.iterdir()):
        is_data = entry.is_dir() or entry.name.lower().endswith(DATA_SUFFIXES)
        is_cycle = entry.is_symlink() and entry.resolve() in map(Path.resolve, entry.parents)
        if is_data and not is_cycle and not entry.name.startswith(_SKIPPED_PREFIXES):
            yield from _list_files(entry, skipped)
        else:
            skipped.append(entry)


def group_partitions(files: Iterable[Path]) -> list[Source]:
    """Return a source for each of `files`. Parquet below `key=value` directories shares one."""
    files_by_root: dict[Path, list[Path]] = {}
    for file in files:
        root = file
        if file.suffix.lower() in _PARQUET_SUFFIXES and "=" in file.parent.name:
            root = next(parent for parent in file.parents if "=" not in parent.name)
        files_by_root.setdefault(root, []).append(file)
    return [Source(*group) for group in files_by_root.items()]
