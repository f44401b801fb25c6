"""Atomic file writes, JSON files, and private directories."""

import json
import re
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kinpipe.runtime.errors import attach_filename_to_os_error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.{uuid.uuid4().hex}.part")
    try:
        with attach_filename_to_os_error(path):
            yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def is_partial_file(path: Path) -> bool:
    """Return whether `path` is the temporary file of an atomic write, which a killed process leaves behind."""
    return re.fullmatch(r".*\.[0-9a-f]{32}\.part", path.name) is not None


def write_bytes(path: Path, data: bytes) -> None:
    """Write `data` to `path` atomically, creating its parent directories."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def read_bytes(path: Path) -> bytes:
    """Return the contents of `path`. Any `OSError` names the file."""
    with attach_filename_to_os_error(path):
        return path.read_bytes()


def write_json(values: object, path: Path) -> None:
    """Write `values` to `path` atomically as indented UTF-8 JSON. NaN is an error."""
    write_bytes(path, (json.dumps(values, indent=2, allow_nan=False, ensure_ascii=False) + "\n").encode())


def read_json(path: Path) -> Any:
    """Return the parsed contents of the JSON file at `path`."""
    return json.loads(read_bytes(path))


def make_private(directory: Path) -> None:
    """Create `directory`, and restrict it to its owner, and to its group too if the setgid bit is set."""
    directory.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(directory.stat().st_mode)
    denied_bits = stat.S_IRWXO if mode & stat.S_ISGID else stat.S_IRWXO | stat.S_IRWXG
    if mode & denied_bits:
        with suppress(PermissionError):  # Another user owns it, or its file system has no permissions.
            directory.chmod(mode & ~denied_bits)
