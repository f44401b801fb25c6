"""Memoizes values that are derived from large files, for as long as the files' metadata is unchanged."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from kinpipe.runtime.files import read_json, write_json
from kinpipe.runtime.hashing import hash_file, hash_files, hash_values

_IGNORED_PREFIXES = (".DS_Store", "._", "__pycache__")  # macOS and Python write these as a side effect of reading.


def _iter_tree(root: str) -> Iterator[str]:
    """Yield `root`, and every file and directory under it in sorted order, without following links to directories."""
    yield root
    for directory, directory_names, filenames in os.walk(root):
        directory_names[:] = sorted(name for name in directory_names if not name.startswith(_IGNORED_PREFIXES))
        names = sorted(name for name in [*directory_names, *filenames] if not name.startswith(_IGNORED_PREFIXES))
        yield from (f"{directory}{os.sep}{name}" for name in names)


def _read_signature(path: str) -> tuple[object, ...]:
    try:
        status = os.stat(path)  # noqa: PTH116 (several times faster than `Path.stat` over a large data set)
    except OSError as error:
        return path, error.errno
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _hash_signatures(roots: list[str]) -> str:
    return hash_values([_read_signature(path) for root in roots for path in _iter_tree(root)])


def _hash_entry(path: Path) -> str:
    """Return a file's content hash, or else a marker: the stage that reads `path` reports what is wrong with it."""
    try:
        return hash_file(path) if path.is_file() else f"directory={path.is_dir()} link={path.is_symlink()}"
    except PermissionError:
        return "unreadable"


def hash_directory(root: Path) -> str:
    """Return a hash of the relative paths and contents under `root`, including its empty directories."""
    paths = list(map(Path, _iter_tree(str(root))))
    return hash_values([path.relative_to(root).as_posix() for path in paths], hash_files(paths, _hash_entry))


class StatCache:
    """A JSON file at `path` of values, each valid until a file from which it was computed changes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stored = read_json(path) if path.is_file() else {}
        self._used: dict[str, Any] = {}

    def get_or_compute(self, key: str, list_paths: Callable[[], list[Path]], compute: Callable[[], Any]) -> Any:
        """Return the value stored under `key`, or else that of `compute`, which must be JSON-serializable.

        `list_paths` returns the files and directories that the value depends on. It is called only on a cache miss.
        """
        entry = self._used.get(key) or self._stored.get(key)
        if entry is None or entry["signature"] != _hash_signatures(entry["paths"]):
            paths = list(map(str, list_paths()))
            # The signature is taken first, so that a write during `compute` invalidates the entry.
            entry = {"paths": paths, "signature": _hash_signatures(paths), "value": compute()}
        self._used[key] = entry
        return entry["value"]

    def save(self) -> None:
        """Write the entries that were requested, and drop the others."""
        if self._used != self._stored:
            write_json(self._used, self._path)
