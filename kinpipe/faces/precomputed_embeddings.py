"""Reads precomputed embeddings from a table with one row for each `photo`."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from kinpipe.datasets.names import casefold_name
from kinpipe.runtime.errors import KinpipeError

_SUFFIXES = (".csv", ".parquet", ".npz")


def is_embedding_table(name: str | Path) -> bool:
    """Return whether the encoder `name` has the suffix of a table of embeddings."""
    return Path(name).suffix.lower() in _SUFFIXES


def _read_table(path: Path) -> tuple[list[str], np.ndarray]:
    if path.suffix.lower() == ".npz":
        with np.load(path) as arrays:
            return list(map(str, arrays["photo"])), arrays["embedding"].astype(np.float32)
    table = pd.read_parquet(path) if path.suffix.lower() == ".parquet" else pd.read_csv(path, encoding="utf-8-sig")
    table = table.loc[:, ~table.columns.astype(str).str.startswith("Unnamed")]  # Drop a saved pandas index.
    names = list(map(str, table.pop("photo")))
    return names, np.array(table["embedding"].tolist() if "embedding" in table else table, np.float32)


def _normalize_path_parts(path: str) -> tuple[str, ...]:
    return tuple(map(casefold_name, PurePosixPath(path.replace("\\", "/")).parts))


def load_precomputed_embeddings(path: Path, photos: list[Path]) -> np.ndarray:
    """Return the L2-normalized embeddings of `photos` from the table at `path`, shape (photo_count, dimension).

    Each photo matches the row whose `photo` is the longest suffix of its path.
    """
    try:
        names, vectors = _read_table(path)
        if vectors.ndim != 2 or len(vectors) != len(names):
            raise ValueError
    except (KeyError, ValueError, OSError, EOFError):
        raise KinpipeError(
            f"{path} must have a column `photo`, and either `embedding` or a numeric column for each dimension."
        ) from None
    rows_by_path = defaultdict(list)
    for row, name in enumerate(names):
        rows_by_path[_normalize_path_parts(name)].append(row)
    selected_rows = []
    for photo in photos:
        parts = _normalize_path_parts(photo.absolute().as_posix())
        rows = next((rows_by_path[parts[start:]] for start in range(len(parts)) if parts[start:] in rows_by_path), [])
        if len(rows) != 1:
            raise KinpipeError(f"{path} needs one row for {photo}, and has {len(rows)}.")
        selected_rows.append(rows[0])
    if len(set(selected_rows)) < len(set(photos)):
        raise KinpipeError(
            f"In {path}, one `photo` value matches files in several directories. Use paths relative to the data set."
        )
    return vectors[selected_rows] / (np.linalg.norm(vectors[selected_rows], axis=1, keepdims=True) + 1e-12)
