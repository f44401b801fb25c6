"""Reads a list of pairs, or of father-mother-child triplets, in kinpipe's, RFIW's or Kaggle's format."""

import csv
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath

import pandas as pd

from kinpipe.datasets.columns import EXTRA_COLUMN_PREFIX, find_header, normalize_header
from kinpipe.datasets.decimals import parse_decimal
from kinpipe.datasets.labels import NA_VALUES
from kinpipe.datasets.names import casefold_name, list_files
from kinpipe.datasets.relations import KIN, normalize_relation
from kinpipe.datasets.sheets import Row, read_sheet, read_text
from kinpipe.runtime.errors import KinpipeError, raise_all
from kinpipe.runtime.tables import unescape_formula

KAGGLE_PAIR_COLUMN, KAGGLE_PREDICTION_COLUMN = "img_pair", "is_related"
_TRIPLET_COLUMNS = ["father", "mother", "child"]
_PATH_COLUMNS = [
    _TRIPLET_COLUMNS,
    ["father_img", "mother_img", "child_img"],
    ["f", "m", "c"],
    ["a", "b"],
    ["p1", "p2"],
    [KAGGLE_PAIR_COLUMN],
]
_LABEL_COLUMNS = ("kin", "label", "labels")
_RELATION_COLUMNS = ("relation", "ptype")
_WORD_LABELS = {
    **dict.fromkeys(("true", "t", "yes", "y", "kin"), True),
    **dict.fromkeys(("false", "f", "no", "n", "non-kin"), False),
}
_NUMERIC_LABELS = {1.0: True, 0.0: False, -1.0: False}
_HEADER_SEARCH_LENGTH = 2000  # Characters.
_SPLIT_NAMES = {"train", "val", "test"}
# A family and member of Families in the Wild, or a split of RFIW, are the same in any parent directory.
_FIW_SUFFIX = re.compile(r"f\d{4}/mid\d+|(train|val|test)-faces/")
_MIN_RELOCATED_COMPONENT_COUNT = 3  # With two, `visit2/anna/a.csv` would match under the root `visit1/anna`.


@dataclass
class PairList:
    """A parsed list of pairs or triplets.

    Attributes:
        raw_table: Every column of the file in its order, with every cell as text.
        pairs: One row for each pair, with the listed paths `a` and `b`, `other_parent` ("" except in a triplet),
            `kin` (NA if unlabelled), `relation`, and `where`, the file name and row number.
    """

    raw_table: pd.DataFrame
    pairs: pd.DataFrame

    @property
    def is_kaggle_format(self) -> bool:
        """Whether the file has the format of a Kaggle submission."""
        return KAGGLE_PAIR_COLUMN in self.raw_table


def _is_path(text: str) -> bool:
    is_placeholder = casefold_name(text) in NA_VALUES or text == "#DIV/0!"
    return not is_placeholder and bool(re.search(r"[/\\]|\.[a-zA-Z]\w{1,7}$", text))


@lru_cache  # A long list repeats a few labels.
def _parse_label(text: str) -> bool | None:
    """Return whether `text` means kin, or None if it is not a label. A number may be in any notation."""
    return _WORD_LABELS.get(casefold_name(text), _NUMERIC_LABELS.get(parse_decimal(text)))


_normalize_relation = lru_cache(normalize_relation)


def _split_line(line: str) -> list[str]:
    """Return the non-empty fields of one line of a list that has no header."""
    delimiter = max("\t;|,", key=line.count) if re.search("[\t;|,]", line) else " "
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return list(filter(None, map(str.strip, fields)))


def _name_fields(fields: list[str]) -> dict[str, str] | None:
    """Return `fields` by column name, or None if they match none of RFIW's line formats."""
    start = next((index for index, field in enumerate(fields) if _is_path(field)), 0)
    path_count = sum(map(_is_path, fields))
    leading, paths, trailing = fields[:start], fields[start : start + path_count], fields[start + path_count :]
    if path_count not in (2, 3) or not all(map(_is_path, paths)):
        return None
    if leading and casefold_name(leading[0]) in _SPLIT_NAMES:
        names = ["split", "kin"][: len(leading)]
    else:
        names = ["number"] if leading and re.fullmatch(r"\d[\d.,Ee+]*", leading[0]) else []
    names += ["a", "b"] if path_count == 2 else _TRIPLET_COLUMNS
    if len(trailing) == 2 and _parse_label(trailing[0]) is None:
        names += ["relation", "kin"]
    else:
        names += ["relation" if _parse_label(field) is None and field[0].isalpha() else "kin" for field in trailing]
    return dict(zip(names, fields, strict=True)) if len(set(names)) == len(names) == len(fields) else None


def _read_headerless_rows(path: Path, text: str, problems: list[str]) -> list[Row]:
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        location = f"{path.name}, row {number}"
        try:
            fields = _split_line(line)
        except csv.Error as error:
            raise KinpipeError(f"{location}: {error}.") from None
        if cells := _name_fields(fields):
            rows.append(Row(location, cells, tuple(cells.items())))
        elif fields:
            problems.append(
                f"{location}: expected two or three paths, then an optional relation and label; got {line.strip()!r}."
            )
    return rows


def _find_path_columns(headers: list[str]) -> list[str]:
    keys = set(map(normalize_header, headers))
    return next((names for names in _PATH_COLUMNS if set(map(normalize_header, names)) <= keys), [])


def _read_rows(path: Path, problems: list[str]) -> list[Row]:
    text = read_text(path)
    lines = [line for line in text[:_HEADER_SEARCH_LENGTH].splitlines() if line.strip(" ,;\t")]
    if header := find_header(lines, lambda names: bool(_find_path_columns(names)), target_score=1):
        optional_columns = [*_LABEL_COLUMNS, *_RELATION_COLUMNS, KAGGLE_PREDICTION_COLUMN]
        return read_sheet(path, _find_path_columns(header.names), optional_columns, problems)
    if lines and sum(map(_is_path, re.split(r'[,;|"\s]+', lines[0]))) >= 2:
        return _read_headerless_rows(path, text, problems)
    raise KinpipeError(f"{path} needs a header with the columns a and b, and optionally kin and relation.")


def _parse_pair(row: Row, problems: list[str]) -> dict[str, object]:
    cells = {name: unescape_formula(cell) for name, cell in row.cells.items()}
    paths = next([cells[name] for name in names] for names in _PATH_COLUMNS if set(names) <= cells.keys())
    if KAGGLE_PAIR_COLUMN in cells:
        match = re.fullmatch(r"(.+?\.\w+)-(.+)", paths[0])
        if not match:
            problems.append(
                f"{row.where}: {KAGGLE_PAIR_COLUMN} must be two names with a hyphen between; got {paths[0]!r}."
            )
        paths = list(match.groups()) if match else ["", ""]
    label = next((cells[name] for name in _LABEL_COLUMNS if casefold_name(cells.get(name, "")) not in NA_VALUES), "")
    is_kin = _parse_label(label)
    if label and is_kin is None:
        problems.append(f"{row.where}: kin must be 1 or 0, or empty; got {label!r}.")
    relation = next(
        (cells[name] for name in _RELATION_COLUMNS if casefold_name(cells.get(name, "")) not in NA_VALUES), KIN
    )
    return {
        "a": paths[0],
        "b": paths[-1],
        "other_parent": paths[1] if len(paths) == 3 else "",
        "kin": is_kin,
        "relation": _normalize_relation(relation),
        "where": row.where,
    }


def _tabulate_rows(rows: list[Row]) -> pd.DataFrame:
    """Return every cell of `rows`, including empty, unnamed and repeated columns."""
    headers = {tuple(name for name, _ in row.record) for row in rows}
    if len(headers) == 1:
        table = pd.DataFrame([[cell for _, cell in row.record] for row in rows], columns=headers.pop())
    else:  # Without a header, lines may differ in their fields.
        table = pd.DataFrame([row.cells for row in rows]).fillna("")
    return table.map(unescape_formula).rename(columns=lambda name: name.removeprefix(EXTRA_COLUMN_PREFIX))


def read_pair_list(path: Path) -> PairList:
    """Return the list at `path`, which may have no header, or raise one error that lists every invalid row."""
    problems: list[str] = []
    rows = _read_rows(path, problems)
    pairs = pd.DataFrame([_parse_pair(row, problems) for row in rows])
    raise_all(str(path), problems)
    if not rows:
        raise KinpipeError(f"{path} lists no pair.")
    return PairList(_tabulate_rows(rows), pairs.astype({"kin": "boolean"}))


def _split_path(path: PurePosixPath | Path) -> tuple[str, ...]:
    return tuple(map(casefold_name, path.parts))


class PathResolver:
    """Resolves the paths in a pair list to files and directories under `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def _root_parts(self) -> tuple[str, ...]:
        return _split_path(Path(os.path.normpath(self.root.absolute())))

    @cached_property
    def _paths_by_suffix(self) -> dict[tuple[str, ...], set[PurePosixPath]]:
        """Paths relative to `root`, under each suffix of their absolute path's components."""
        files = list(map(PurePosixPath, list_files(self.root)))
        paths_by_suffix = defaultdict(set)
        for path in {*files, *(file.parent for file in files)}:
            parts = self._root_parts + _split_path(path)
            for index in range(len(parts)):
                paths_by_suffix[parts[index:]].add(path)
        return paths_by_suffix

    def _is_identifying(self, suffix: tuple[str, ...]) -> bool:
        """Return whether `suffix` identifies a file or person regardless of the directories listed before it."""
        starts_at_root = suffix[0] == self._root_parts[-1] and len(suffix) >= _MIN_RELOCATED_COMPONENT_COUNT
        return starts_at_root or bool(_FIW_SUFFIX.match("/".join(suffix)))

    def resolve(self, name: str) -> Path | None:
        """Return `root / name` if it exists, else the only path that ends in `name` or an identifying suffix of it."""
        listed_path = PurePosixPath(name.replace("\\", "/"))
        if (self.root / listed_path).exists():
            return self.root / listed_path
        parts = _split_path(listed_path)
        suffixes = (parts[index:] for index in range(len(parts)) if index == 0 or self._is_identifying(parts[index:]))
        candidates = next(filter(None, map(self._paths_by_suffix.get, suffixes)), set())
        return self.root / next(iter(candidates)) if len(candidates) == 1 else None
