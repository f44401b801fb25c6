"""The embeddings of a directory's files under one model, kept in the artifact cache so that each is computed once."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.recordings import hash_recording
from kinpipe.inference.model_file import TrainedModel
from kinpipe.inference.preprocessing_record import list_extensions
from kinpipe.inference.verification import embed_files
from kinpipe.runtime.cache import CacheEntry, get_cache_root, iter_entries, to_content_id
from kinpipe.runtime.fingerprint import compute_fingerprint
from kinpipe.runtime.hashing import hash_values
from kinpipe.runtime.tables import Metadata, read_arrow, write_arrow

_INDEX_KIND = "galleries"
_PER_PHOTO_KINDS = ("faces", "embeddings")  # The cache entries that embedding one photo creates.
_HALF_KEY_LENGTH = 16  # An index's key is a hash of the directory followed by a hash of the model.
_SCHEMA = pa.schema(
    {
        "path": pa.binary(),
        "face_number": pa.int32(),
        "state": pa.string(),
        "hash": pa.string(),
        "problem": pa.string(),
        "vector": pa.binary(),
        "face": pa.binary(),
    }
)


def _hash_file_state(path: Path) -> str:
    """Return a hash that changes when `path` does. Hashing the content of 10,000 photos would dominate a query."""
    if path.is_dir():  # The timestamps of a directory of frames do not change with those of the frames.
        return hash_recording(path)
    stat = path.stat()
    return hash_values(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def _pack_vector(vector: np.ndarray | None, dtype: type) -> bytes | None:
    return None if vector is None else vector.astype(dtype).tobytes()


def unpack_vectors(rows: list[Metadata], column: str, dtype: type) -> np.ndarray:
    """Return `column` of the index `rows` as float32, shape (row_count, dimension)."""
    return np.frombuffer(b"".join(row[column] for row in rows), dtype).reshape(len(rows), -1).astype(np.float32)


def _write_index(key: str, rows: list[Metadata]) -> None:
    with CacheEntry.from_key(_INDEX_KIND, key, [row["hash"] for row in rows]).write_atomically() as output_path:
        write_arrow(pa.Table.from_pylist(rows, _SCHEMA), output_path, {})


def _is_current(row: Metadata) -> bool:
    with suppress(OSError):
        return bool(_hash_file_state(Path(os.fsdecode(row["path"]))) == row["state"])
    return False


def _prune_index(key: str) -> tuple[list[Metadata], set[str]]:
    """Remove the rows of deleted and changed files from index `key`. Return the other rows and the removed hashes."""
    entry = CacheEntry.from_key(_INDEX_KIND, key, [])
    rows = read_arrow(entry.path)[0].to_pylist() if entry.is_intact() else []
    current_rows, removed_hashes = [], set()
    for row in rows:
        if _is_current(row):
            current_rows.append(row)
        else:
            removed_hashes.add(row["hash"])
    if removed_hashes:
        _write_index(key, current_rows)
    return current_rows, removed_hashes


def _erase_photo_entries(hashes: set[str]) -> None:
    sources = set(map(to_content_id, hashes))
    for entry in iter_entries() if sources else ():
        if entry.path.parent.name in _PER_PHOTO_KINDS and entry.content_ids in sources:
            entry.erase()


def _hash_model(model: TrainedModel) -> str:
    weights = [array.tobytes() for _, array in sorted(model.weights.items())]
    code = compute_fingerprint(__name__, *list_extensions(model.kind, model.preprocessing))
    return hash_values(weights, model.preprocessing, code)


def update_index(model: TrainedModel, directory: Path, face_numbers: dict[Path, int]) -> dict[Path, Metadata]:
    """Return a row of `_SCHEMA` for each file in `face_numbers`, embedding only those that the index lacks.

    Deleted and changed files leave every model's index of `directory`, and their per-photo cache entries are erased.
    An unreadable file is not indexed, so the next call retries it.

    Args:
        model: The model whose embeddings the index holds.
        directory: The gallery or root that the index belongs to.
        face_numbers: For each file, its face counted from the left, or 0 for the main face.
    """
    prefix = hash_values(directory.resolve())[:_HALF_KEY_LENGTH]
    key = prefix + _hash_model(model)[:_HALF_KEY_LENGTH]
    indexed_rows, removed_hashes = _prune_index(key)
    for path in (get_cache_root() / _INDEX_KIND).glob(prefix + "?" * _HALF_KEY_LENGTH):
        if path.name != key:
            removed_hashes |= _prune_index(path.name)[1]
    indexed = {(row["path"], row["face_number"]): row for row in indexed_rows}
    rows: dict[Path, Metadata] = {}
    unreadable = {}
    for file, face_number in face_numbers.items():
        encoded_path = os.fsencode(file.absolute())
        try:
            rows[file] = indexed.get((encoded_path, face_number)) or {
                "path": encoded_path,
                "face_number": face_number,
                "state": _hash_file_state(file),
                "hash": hash_recording(file),
            }
        except OSError as error:
            cause = "it is a broken link" if file.is_symlink() and not file.exists() else error.strerror
            unreadable[file] = {"problem": ExclusionReason.UNREADABLE.format_message(str(cause)), "vector": None}
    _erase_photo_entries(removed_hashes - {row["hash"] for row in (*indexed_rows, *rows.values())})
    if new_rows := {file: row for file, row in rows.items() if "vector" not in row}:
        hashes = [row["hash"] for row in new_rows.values()]
        results = embed_files(model, list(new_rows), [face_numbers[file] for file in new_rows], hashes)
        for row, result in zip(new_rows.values(), results, strict=True):
            row["problem"] = result.problem
            row["vector"] = _pack_vector(result.vector, np.float32)
            row["face"] = _pack_vector(result.identity_vector, np.float16)
        _write_index(key, [*indexed_rows, *new_rows.values()])
    return rows | unreadable
