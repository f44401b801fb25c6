"""The artifact cache: one file per unit of work, so that a rerun computes only what is new.

Each entry has a sidecar file with its CRC-32 and the content ids of its inputs. An entry is valid only if the checksum
matches, so a truncated or corrupt one is recomputed.
"""

import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from kinpipe.runtime.files import make_private, read_bytes, write_atomically, write_bytes

CROPS_KIND = "crops"  # The only kind of entry that contains face images.
_TEMPORARY_KIND = "windows"  # The directory of temporary entries, in which earlier releases left theirs too.
_ENTRY_NAME_PATTERN = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{32}\.part)*")


def get_user_cache_directory() -> Path:
    """Return kinpipe's directory in the platform's per-user cache directory."""
    from platformdirs import user_cache_path

    return user_cache_path("kinpipe", appauthor=False)


def get_cache_root() -> Path:
    """Return the absolute path of the artifact cache, which KINPIPE_CACHE overrides."""
    return Path(os.environ.get("KINPIPE_CACHE") or get_user_cache_directory() / "work").expanduser().resolve()


def _get_sidecar_path(path: Path) -> Path:
    return path.with_suffix(".crc")


def _compute_checksum(path: Path) -> bytes:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return b"%08x" % crc


def to_content_id(digest: str) -> str:
    """Return the content id of a video or photo, a prefix of its SHA-256 `digest`, as caches and tables store it."""
    return digest[:24]


@dataclass(frozen=True)
class CacheEntry:
    """One file in the cache. Its path is absolute, so it is valid in every worker."""

    path: Path
    content_ids: str  # Space-separated content ids of its inputs, by which `kinpipe forget` finds it.

    @classmethod
    def from_key(cls, kind: str, key: str, digests: Iterable[str]) -> "CacheEntry":
        """Return the entry `key` in the subdirectory `kind`, computed from the files with the SHA-256 `digests`."""
        return cls(get_cache_root() / kind / key, " ".join(sorted(set(map(to_content_id, digests)))))

    def is_intact(self) -> bool:
        """Return whether the entry exists and matches its checksum."""
        try:
            return _get_sidecar_path(self.path).read_bytes().partition(b" ")[0] == _compute_checksum(self.path)
        except FileNotFoundError:
            return False

    @contextmanager
    def write_atomically(self) -> Iterator[Path]:
        """Yield a temporary path that becomes the entry if the block succeeds."""
        make_private(self.path.parent)
        with (
            write_atomically(_get_sidecar_path(self.path)) as sidecar_path,
            write_atomically(self.path) as temporary_path,
        ):
            yield temporary_path
            sidecar_path.write_bytes(b"%s %s" % (_compute_checksum(temporary_path), self.content_ids.encode()))

    def erase(self) -> None:
        """Delete the entry and its sidecar file, if they exist."""
        for path in (self.path, _get_sidecar_path(self.path)):
            path.unlink(missing_ok=True)


@contextmanager
def create_temporary_entry(digests: Iterable[str]) -> Iterator[CacheEntry]:
    """Yield an entry that is deleted after the block or, if this process is killed, by `remove_orphaned_entries`."""
    from filelock import FileLock

    entry = CacheEntry.from_key(_TEMPORARY_KIND, uuid.uuid4().hex, digests)
    make_private(entry.path.parent)
    try:
        with FileLock(entry.path.with_suffix(".lock")):  # The system releases it however the process ends.
            yield entry
    finally:
        remove_orphaned_entries()


def remove_orphaned_entries() -> None:
    """Delete each temporary entry that no process holds locked, with its checksum, lock and partial files."""
    directory = get_cache_root() / _TEMPORARY_KIND
    for key in {path.name.partition(".")[0] for path in directory.glob("[0-9a-f]*")}:
        from filelock import FileLock, Timeout  # Imported only when needed, since every stage calls this function.

        # In a cache that is shared with a group, the files may be another user's.
        with suppress(Timeout, PermissionError), FileLock(directory / f"{key}.lock", blocking=False):
            for path in directory.glob(f"{key}*"):
                path.unlink(missing_ok=True)


def copy_entries(entries: dict[str, Path], output_directory: Path) -> None:
    """Copy each file in `entries`, a mapping from name to path, to `output_directory/<name>.parquet`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, path in entries.items():
        write_bytes(output_directory / f"{name}.parquet", read_bytes(path))


def iter_entries() -> Iterator[CacheEntry]:
    """Yield every entry. One that is partially written, or was written by release 0.1, has no content ids."""
    for path in sorted(get_cache_root().glob("*/*")):
        if _ENTRY_NAME_PATTERN.fullmatch(path.name):
            sidecar_path = _get_sidecar_path(path)
            sidecar_text = sidecar_path.read_text(errors="replace") if sidecar_path.exists() else ""
            yield CacheEntry(path, sidecar_text.partition(" ")[2])


def measure_usage() -> dict[str, tuple[int, int]]:
    """Return the entry count and the size in bytes of each kind of entry."""
    return {
        directory.name: (len(list(directory.glob("*.crc"))), sum(path.stat().st_size for path in directory.iterdir()))
        for directory in sorted(get_cache_root().glob("*/"))
    }


def erase_crops() -> None:
    """Delete every face crop, including the partial files of a killed run."""
    if (directory := get_cache_root() / CROPS_KIND).exists():
        shutil.rmtree(directory)
