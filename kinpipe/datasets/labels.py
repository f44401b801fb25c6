"""The common result of all layout readers, and the validation of its file rows."""

import os
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd

from kinpipe.datasets.columns import EXTRA_COLUMN_PREFIX, select_extra_cells
from kinpipe.datasets.decimals import parse_decimal
from kinpipe.datasets.links import PARENT_ROLES, read_links
from kinpipe.datasets.names import NameResolver, casefold_name, list_files
from kinpipe.datasets.recordings import get_recording_size, hash_recording, parse_fps
from kinpipe.datasets.sheets import Row
from kinpipe.runtime.errors import KinpipeError

__all__ = ["Labels", "read_files", "read_links"]  # The interface for the reader of a layout.

SYNTHETIC_MARKER_FILENAME = "synthetic.csv"  # A data set that contains this file is reported as synthetic.
OPTIONAL_COLUMNS = ("family", "sex", "age", "visit", "fps")
SEX_CODES = {
    **dict.fromkeys(("m", "male", "man", "boy"), "m"),
    **dict.fromkeys(("f", "female", "woman", "w", "girl"), "f"),
}
NA_VALUES = {"", "na", "n/a", "#n/a", "nan", "none", "null", "unknown", "?", "-", "--", "–", "—", "."}  # noqa: RUF001
_OTHER_SEX_VALUES = ("x", "other", "diverse", "non-binary", "nonbinary")  # Accepted, and stored as missing.
_MAX_AGE_YEARS = 130


@dataclass
class Labels:
    """The validated labels of a data set.

    Attributes:
        files: One row for each file and subject, with the columns `file` (a POSIX path relative to the root),
            `subject`, `family`, `sex`, `age` (years), `visit`, `fps` and `face` (1-based from the left, or 0).
        links: One row for each kinship link, with the columns `subject_a`, `subject_b` and `relation`. The parent, or
            the sister, is `subject_a`.
    """

    files: pd.DataFrame
    links: pd.DataFrame


def _parse_optional_cells(row: Row, problems: list[str]) -> dict[str, str | float | None]:
    cells = {name: text for name in OPTIONAL_COLUMNS if casefold_name(text := row.cells.get(name, "")) not in NA_VALUES}
    values: dict[str, str | float | None] = {**dict.fromkeys(OPTIONAL_COLUMNS), **cells}
    values |= {"age": float("nan"), "fps": None}
    if "sex" in cells:
        values["sex"] = SEX_CODES.get(casefold_name(cells["sex"]))
        if values["sex"] is None and casefold_name(cells["sex"]) not in _OTHER_SEX_VALUES:
            problems.append(f"{row.where}: sex must be m, f, other or empty; got {cells['sex']!r}.")
    if "age" in cells:
        values["age"] = age = parse_decimal(cells["age"])
        if not 0 <= age <= _MAX_AGE_YEARS:
            problems.append(f"{row.where}: age must be 0 to {_MAX_AGE_YEARS} years, or empty; got {cells['age']!r}.")
    if "fps" in cells:
        try:
            values["fps"] = parse_fps(cells["fps"])
        except KinpipeError as error:
            problems.append(f"{row.where}: {error}")
    face_text = row.cells.get("face", "")
    face_match = re.fullmatch(r"([1-9][0-9]?)(?:[.,]0)?", face_text)
    if not face_match and casefold_name(face_text) not in NA_VALUES:
        problems.append(f"{row.where}: face must be 1 to 99, counted from the left, or empty; got {face_text!r}.")
    return {**values, "face": int(face_match[1]) if face_match else 0, **select_extra_cells(row.cells)}


def _check_duplicate_contents(root: Path, files: pd.DataFrame, problems: list[str]) -> None:
    """Report byte-identical files of different subjects, hashing only files of equal size.

    Empty files are not duplicates: they are excluded later. One photo may serve several subjects if their `face`
    differs.
    """
    sizes = pd.Series([get_recording_size(root / file) for file in files["file"]], index=files.index, dtype=int)
    candidates = files[(sizes > 0) & (files["subject"].groupby(sizes).transform("nunique") > 1)]
    for _, duplicates in candidates.groupby([candidates["file"].map(lambda file: hash_recording(root / file)), "face"]):
        first = duplicates.iloc[0]
        for row in duplicates[duplicates["subject"] != first["subject"]].itertuples():
            problems.append(
                f"{row.where}: {row.file} of subject {row.subject!r} has the same bytes as "
                f"{first['file']} of subject {first['subject']!r} ({first['where']}). Remove the mislabelled one."
            )


def _check_consistent_column(files: pd.DataFrame, key: str, column: str, problems: list[str]) -> None:
    """Report each row whose non-empty `column` differs from that of the first row with the same `key`."""
    rows = files.dropna(subset=column)
    distinct_rows = rows[
        ~rows.assign(casefolded=rows[column].map(str).map(casefold_name)).duplicated([key, "casefolded"])
    ]
    first_rows = distinct_rows.groupby(key)[[column, "where"]].transform("first")
    for row in distinct_rows.join(first_rows.add_suffix("_first"))[distinct_rows.duplicated(key)].to_dict("records"):
        problems.append(
            f"{row['where']}: {key} {row[key]!r} has another {column}, {row[column]!r}, than in "
            f"{row['where_first']}, {row[f'{column}_first']!r}. All rows of a {key} must agree."
        )


def parse_path_cell(cell: str) -> Path:
    """Return the normalized path in `cell`, which may have Windows separators."""
    return Path(os.path.normpath(cell.replace("\\", "/")))


def read_files(root: Path, rows: list[Row], column: str, problems: list[str], filmed: bool = True) -> pd.DataFrame:
    """Validate the rows that name a file and its subject, and return them as `Labels.files`.

    Args:
        root: The data set's directory, to which paths are relative.
        rows: Each has the cells `column` and `subject`, and any of `OPTIONAL_COLUMNS`.
        column: The column that holds the path, "video" or "photo".
        problems: Receives one message for each error.
        filmed: Whether the files must exist. False validates the labels of recordings that are only planned.
    """
    existing_files = list_files(root)
    directories = {name.rpartition("/")[0] for name in existing_files if "/" in name}
    resolver = NameResolver([*existing_files, *directories])
    records = []
    for row in rows:
        cell = row.cells[column]
        path = parse_path_cell(cell)
        relative_path = (path.relative_to(root.absolute()) if path.is_relative_to(root.absolute()) else path).as_posix()
        values = _parse_optional_cells(row, problems)
        file = resolver.resolve(relative_path) if filmed else relative_path
        if file in directories and column != "video":  # A video may be a directory of frames.
            problems.append(f"{row.where}: {cell!r} is a directory. List each {column} in its own row.")
        elif file and (not filmed or file in directories or (root / file).is_file()):
            records.append({"file": file, "subject": row.cells["subject"], "where": row.where, **values})
        else:
            hint = resolver.suggest_match(relative_path)
            problems.append(f"{row.where}: the {column} {cell!r} is missing from the data set's directory.{hint}")
    columns = dict.fromkeys(["file", "subject", "where", *OPTIONAL_COLUMNS, "face", *chain.from_iterable(records)])
    files = pd.DataFrame(records, columns=list(columns)).astype({"age": float, "fps": float, "face": int})
    for key, dependent_column in (("subject", "sex"), ("subject", "family"), ("file", "fps")):
        _check_consistent_column(files, key, dependent_column, problems)
    files = files.drop_duplicates(["file", "subject"])
    if filmed:
        _check_duplicate_contents(root, files, problems)
    return files.drop(columns="where").sort_values(["file", "face"], ignore_index=True)


def collect_label_warnings(files: pd.DataFrame, links: pd.DataFrame) -> list[str]:
    """Return warnings about valid but suspicious labels: unrecognised columns, and parents no older than a child."""
    warnings = []
    extra_columns = (name for name in [*files, *links] if name.startswith(EXTRA_COLUMN_PREFIX))
    if extra_names := dict.fromkeys(name.removeprefix(EXTRA_COLUMN_PREFIX) for name in extra_columns):
        warnings.append(f"These columns are kept for data.where and groups.by: {', '.join(extra_names)}.")
    if "age" in files:
        mean_ages = files.groupby("subject")["age"].mean()
        parent_links = links[links["relation"].isin(PARENT_ROLES)]
        parent_ages, child_ages = (mean_ages.reindex(parent_links[f"subject_{side}"]).to_numpy() for side in "ab")
        suspect_links = parent_links[parent_ages <= child_ages]
        warnings += [
            f"The parent {parent!r} was recorded at no greater age than the child {child!r}. Check their order."
            for parent, child in zip(suspect_links["subject_a"], suspect_links["subject_b"], strict=True)
        ]
    return warnings
