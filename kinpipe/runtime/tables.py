"""Parquet tables with versioned metadata, and CSV files that are safe to open in a spreadsheet."""

import dataclasses
import json
import operator
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from kinpipe.runtime.artifacts import Artifact
from kinpipe.runtime.errors import KinpipeError, attach_filename_to_os_error, require_file
from kinpipe.runtime.files import write_atomically, write_bytes

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
FORMAT_VERSION = 3
_FORMULA_PREFIXES = ("=", "+", "-", "@")
_NEGATIVE_NUMBER_PATTERN = re.compile(r"-[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")
Metadata = dict[str, Any]
_ARTIFACT_KEYS = ("artifact_type", "subject_columns", "source_column", "file_column", "export_md5s")


def encode_metadata(metadata: Metadata, artifact: Artifact | None = None) -> dict[str, str]:
    """Return file metadata that holds `metadata`, the non-empty fields of `artifact`, and the format version."""
    declared = {key: getattr(artifact, key) for key in _ARTIFACT_KEYS if artifact and getattr(artifact, key)}
    return {"kinpipe": json.dumps({**metadata, **declared, "format_version": FORMAT_VERSION}, allow_nan=False)}


def decode_artifact(text: str | bytes) -> Artifact | None:
    """Return the artifact in the encoded metadata `text`. Format versions 1 and 2 have none."""
    stored = {key: value for key, value in json.loads(text).items() if key in _ARTIFACT_KEYS}
    fields: Metadata = {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
    return Artifact(**fields) if "artifact_type" in fields else None


def decode_metadata(text: str | bytes | None, path: Path) -> tuple[Metadata, int]:
    """Return the metadata and the format version encoded in `text`, which was read from `path`."""
    if text is None:
        raise KinpipeError(f"{path} was not written by kinpipe.")
    try:
        metadata: Metadata = dict(json.loads(text))
        version = operator.index(metadata.pop("format_version"))
    except (ValueError, KeyError, TypeError):
        raise build_corrupt_file_error(path) from None
    if version > FORMAT_VERSION:
        raise KinpipeError(f"{path} has format version {version}, newer than this kinpipe reads. Upgrade kinpipe.")
    return {key: value for key, value in metadata.items() if key not in _ARTIFACT_KEYS}, version


def build_corrupt_file_error(path: Path) -> KinpipeError:
    """Return the error for a file at `path` that cannot be parsed."""
    return KinpipeError(f"{path} is damaged or has another format. Copy it again, or delete and regenerate it.")


def decode_record(record_type: type[T], metadata: Metadata, path: Path) -> T:
    """Return the dataclass `record_type`, filled from the matching keys of the `metadata` of `path`."""
    names = {field.name for field in dataclasses.fields(record_type)}  # type: ignore[arg-type]
    try:
        return record_type(**{name: value for name, value in metadata.items() if name in names})
    except TypeError:
        raise build_corrupt_file_error(path) from None


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """Open the Parquet file at `path` with checksum verification. Parse errors become `KinpipeError`."""
    require_file(path)
    try:
        with attach_filename_to_os_error(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):  # A system error, not corruption.
            raise
        raise build_corrupt_file_error(path) from None


def read_metadata(file: pq.ParquetFile, path: Path) -> Metadata:
    """Return kinpipe's metadata in `file`, which was opened from `path`."""
    return decode_metadata((file.metadata.metadata or {}).get(b"kinpipe"), path)[0]


def read_arrow(path: Path) -> tuple[pa.Table, Metadata]:
    """Return the Arrow table and the metadata of the Parquet file at `path`."""
    with open_parquet(path) as file:
        table = file.read(use_threads=False)
        table.validate(full=True)  # Files of format version 1 have no checksums.
        return table, read_metadata(file, path)


def write_arrow(
    table: pa.Table, path: Path, metadata: Metadata, artifact: Artifact | None = None, /, **write_options: Any
) -> None:
    """Write `table` to `path` as Parquet, with `metadata` and `artifact`. `write_options` are passed to pyarrow."""
    if artifact and (missing := set(artifact.columns) - set(table.column_names)):
        raise ValueError(f"{artifact} declares the columns {sorted(missing)}, which the table for {path} lacks.")
    table = table.replace_schema_metadata(encode_metadata(metadata, artifact))
    with write_atomically(path) as temporary_path:
        pq.write_table(table, temporary_path, write_page_checksum=True, **write_options)


def read_table(path: Path) -> tuple["pd.DataFrame", Metadata]:
    """Return the data frame and the metadata of the Parquet file at `path`."""
    table, metadata = read_arrow(path)
    return table.to_pandas(), metadata


def write_table(frame: "pd.DataFrame", path: Path, metadata: Metadata, artifact: Artifact | None = None) -> None:
    """Write `frame`, without its index, to `path` as Parquet, with `metadata` and `artifact`."""
    write_arrow(pa.Table.from_pandas(frame, preserve_index=False), path, metadata, artifact)


def _escape_formula(cell: object) -> object:
    is_formula = (
        isinstance(cell, str)
        and cell.lstrip().startswith(_FORMULA_PREFIXES)
        and not _NEGATIVE_NUMBER_PATTERN.fullmatch(cell)
    )
    return f"'{cell}" if is_formula else cell


def unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that `write_csv` puts before a formula."""
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_PREFIXES) else cell


def read_csv(path: Path) -> "pd.DataFrame":
    """Return the table that `write_csv` wrote to `path`, with every cell as unescaped text."""
    import pandas as pd

    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    return frame.map(unescape_formula)


def format_csv(frame: "pd.DataFrame") -> str:
    """Return `frame` as CSV. Text that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    return frame.map(_escape_formula).to_csv(index=False, lineterminator="\n")


def write_csv(frame: "pd.DataFrame", path: Path) -> None:
    """Write `frame` to `path` as UTF-8 CSV, with formulas escaped."""
    write_bytes(path, format_csv(frame).encode())
