"""Reads the recognised columns of a delimited text file or a Parquet file, and parses numeric cells."""

from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from kinpipe.datasets.columns import NUMBER_PATTERN, WHITESPACE_DELIMITER, Header, find_header
from kinpipe.datasets.decimals import parse_decimals
from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.suffixes import SIGNAL_FORMAT_HINT
from kinpipe.rppg.signal_files.columns import VALUE_ROLES, find_candidates
from kinpipe.runtime.errors import attach_filename_to_os_error
from kinpipe.runtime.tables import open_parquet

MAX_ROW_COUNT = 25_000_000  # An hour of 101 ROIs at 60 fps has 22 million.
_MAX_TEXT_BYTES = 2_000_000_000
_HEADER_SEARCH_LINES = 50  # Devices write their settings above the header.
_CHUNK_BYTES = 1 << 20
_DELIMITERS = (
    ";",
    "\t",
    ",",
    "|",
    WHITESPACE_DELIMITER,
)  # Semicolon first, so that one column may have decimal commas.
_IMPLIED_HEADER = Header(-1, ",", ["pulse"])  # Of a file with one number on each line.
_MISSING_VALUES = ["-", "--", "---"]  # Written by oximeters; in addition to pandas' "NA", "NaN" and others.
_MIN_EMPATICA_START_S = 1e9  # A Unix time after 2001; no sample value is this large.

Columns = dict[str, list[pd.Series]]  # The candidates for each role, named by header and indexed by row number.


def is_parquet(path: Path) -> bool:
    """Return whether the file at `path` starts with Parquet's magic bytes."""
    with attach_filename_to_os_error(path), path.open("rb") as file:
        return file.read(4) == b"PAR1"


def require_row_count(row_count: int) -> None:
    """Raise if `row_count` exceeds `MAX_ROW_COUNT`."""
    if row_count > MAX_ROW_COUNT:
        raise ExclusionReason.TOO_LARGE.build_error(
            f"its times and ROIs make more than the limit of {MAX_ROW_COUNT:,} rows"
        )


def _require_text_size(path: Path) -> None:
    """Reject an oversized file before it is parsed, in constant memory."""
    if path.stat().st_size > _MAX_TEXT_BYTES:
        raise ExclusionReason.TOO_LARGE.build_error(f"the limit of a CSV file is {_MAX_TEXT_BYTES / 1e9:g} GB")
    line_count = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            line_count += chunk.count(b"\n") or chunk.count(b"\r")
            require_row_count(line_count - _HEADER_SEARCH_LINES)


def _find_value_candidates(headers: list[str]) -> dict[str, list[int]]:
    candidates = find_candidates(headers)
    if not VALUE_ROLES & candidates.keys():
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            "it needs a header with time_s, and pulse or r, g and b, and optionally roi"
        )
    return candidates


def _find_signal_header(lines: list[str]) -> Header:
    """Return the row with the most recognised names, since a title can contain one too."""
    if all(NUMBER_PATTERN.fullmatch(line.strip()) for line in lines if line.strip()):
        return _IMPLIED_HEADER
    header = find_header(lines, lambda names: len(find_candidates(names)), delimiters=_DELIMITERS)
    return header or Header(0, ",", [])


def _read_empatica_clock(samples: pd.Series) -> Columns | None:
    """Return the columns of an Empatica export, whose first two rows are the Unix start time and the rate in Hz."""
    values = parse_numbers(samples)
    if len(values) < 3 or not values.iloc[0] > _MIN_EMPATICA_START_S > values.iloc[1] > 0:
        return None
    time_s = values.iloc[0] + np.arange(len(values) - 2) / values.iloc[1]
    return {"time_s": [pd.Series(time_s, values.index[2:], name="time_s")], "pulse": [values.iloc[2:]]}


def _read_text(path: Path) -> Columns:
    _require_text_size(path)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(islice(iter(partial(file.readline, _CHUNK_BYTES), ""), _HEADER_SEARCH_LINES))
    if not lines:
        raise ExclusionReason.EMPTY.build_error("the file has no bytes")
    if "\0" in "".join(lines):
        raise ExclusionReason.NOT_A_SIGNAL.build_error(f"it is not UTF-8 text. {SIGNAL_FORMAT_HINT}")
    header = _find_signal_header(lines)
    candidates = _find_value_candidates(header.names)
    skipped_count = header.line_index + 1
    data_lines = lines[skipped_count:]
    try:
        table = pd.read_csv(
            path,
            sep=header.delimiter,
            skiprows=skipped_count,
            names=range(len(header.names) + 1),  # The extra column detects rows with too many cells.
            skipinitialspace=True,
            skip_blank_lines=False,
            na_values=_MISSING_VALUES,
            decimal="," if header.delimiter != "," and "," in "".join(data_lines) else ".",
            encoding_errors="replace",
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise ExclusionReason.NOT_A_SIGNAL.build_error(f"{str(error).strip()}") from None
    if not isinstance(table.index, pd.RangeIndex) or table[len(header.names)].notna().any():
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            "its rows have more cells than its header. Decimal commas need semicolons"
        )
    table.index += skipped_count + 1
    if len(header.names) > sum(len(candidates.get(role, [])) for role in VALUE_ROLES):
        table = table.dropna(how="all")  # A missing sample would still have its time, index or label.
    elif not "".join(lines[skipped_count or 1 :: 2]).strip():  # Doubled line endings, from csv.writer on Windows.
        table = table.iloc[min(skipped_count, 1) :: 2]
    columns = {
        role: [table[i].rename(header.names[i].strip()) for i in indices] for role, indices in candidates.items()
    }
    return columns if skipped_count else _read_empatica_clock(columns["pulse"][0]) or columns


def _read_parquet(path: Path) -> Columns:
    with open_parquet(path) as file:
        headers = file.schema_arrow.names
        names = {role: [headers[i] for i in indices] for role, indices in _find_value_candidates(headers).items()}
        require_row_count(file.metadata.num_rows)
        table = file.read([name for role_names in names.values() for name in role_names])
    rows = pd.RangeIndex(1, len(table) + 1)
    return {
        role: [pd.Series(table[name].to_numpy(), rows, name=name) for name in role_names]
        for role, role_names in names.items()
    }


def read_columns(path: Path) -> Columns:
    """Return the candidate columns for each role in the delimited text or Parquet file at `path`."""
    return _read_parquet(path) if is_parquet(path) else _read_text(path)


def get_texts(column: pd.Series) -> pd.Series:
    """Return the non-empty cells of `column` as stripped strings."""
    texts = column.dropna().astype(str).str.strip()
    return texts[texts != ""]


def require_parsed(texts: pd.Series, values: pd.Series, expected: str) -> None:
    """Raise for the first of `texts` whose parsed value is NaN."""
    if len(invalid := texts[values.isna()]):
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            f"{texts.name} in row {invalid.index[0]} is {invalid.iloc[0]!r}; expected {expected}"
        )


def _reject_thousands_separators(texts: pd.Series) -> None:
    """In a column that also has a plain 985, the cell 1,020 could be 1.02 or 1020."""
    texts_with_separator = texts[texts.str.contains("[.,]")]
    if (
        len(texts_with_separator)
        and texts_with_separator.str.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}").all()
        and texts.str.fullmatch(r"-?\d{3}").any()
    ):
        raise ExclusionReason.NOT_A_SIGNAL.build_error(
            f"{texts.name} in row {texts_with_separator.index[0]} is {texts_with_separator.iloc[0]!r}. "
            "Save it without separators for thousands"
        )


def parse_numbers(column: pd.Series) -> pd.Series:
    """Return `column` as floats, with NaN for an empty or infinite cell."""
    if column.dtype.kind not in "fiu":
        texts = get_texts(column)
        _reject_thousands_separators(texts)
        numbers = parse_decimals(texts)
        require_parsed(texts, numbers, "a number")
        column = numbers.reindex(column.index)
    return column.astype(float).replace([np.inf, -np.inf], np.nan)
