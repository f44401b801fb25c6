"""Hashes of files and of values."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kinpipe.runtime.console import track_progress
from kinpipe.runtime.errors import attach_filename_to_os_error

_READER_THREAD_COUNT = 4  # More threads would only wait for the disk.


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`."""
    with attach_filename_to_os_error(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_md5(path: Path) -> str:
    """Return the hash by which DVC's cache names the file at `path`."""
    with attach_filename_to_os_error(path), path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def hash_files(paths: list[Path], hash_function: Callable[[Path], str] = hash_file) -> list[str]:
    """Return `hash_function` of each of `paths`, in order, reading several files concurrently."""
    with ThreadPoolExecutor(_READER_THREAD_COUNT) as executor:
        return list(track_progress(executor.map(hash_function, paths), len(paths), description="Hashing"))


def hash_values(*parts: object) -> str:
    """Return a 128-bit hash of `parts`, whose `repr` must be complete: text, numbers, bytes, lists and params."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
