"""Detects the header of a delimited text file, and maps label headers to canonical column names."""

import csv
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kinpipe.datasets.names import casefold_name

EXTRA_COLUMN_PREFIX = "label."  # Marks a user-defined column, which is kept for data.where and groups.by.
DELIMITERS = (",", ";", "\t", "|")
WHITESPACE_DELIMITER = r"\s+"
NUMBER_PATTERN = re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?|nan", re.IGNORECASE)
_MAX_HEADER_LINE_COUNT = 100  # Quoted cells may contain line breaks. The limit keeps the search linear.

_ID_SUFFIX = "(id|identifier|no|nr|num|number|code|name|label|key|ref|index)?"
_PERSON = "(subject|participant|person|individual)"
_FILE = "(file|filename|path|filepath)"
# Each pattern matches a header after `normalize_header`.
_ALIAS_PATTERNS = {
    "video": f"(video|clip|recording){_FILE}?|{_FILE}",
    "photo": f"(photo|image|picture){_FILE}?|{_FILE}",
    "subject": _PERSON + _ID_SUFFIX,
    "subject_a": f"{_PERSON}(id)?[a1](id)?|p1|id1",
    "subject_b": f"{_PERSON}(id)?[b2](id)?|p2|id2",
    "relation": "(relation|relationship|kinship|kin)type|relationship|kinship",
    "family": f"(family|familie|famille|familia|fam|household|pedigree)(group)?{_ID_SUFFIX}|fid",
    "sex": "gender|(sex|gender)(mf|fm)",
    "age": "age(in)?(years|year|yrs|yr|y)|ageat(recording|visit)",
    "visit": f"(visit|session){_ID_SUFFIX}",
    "mid": "0|memberid",
    "bpm": "(hr|heartrate|pulserate)(bpm)?",
    "sensor": f"(sensor|ppg|bvp|groundtruth){_FILE}?",
    "sensor_fps": "sensor(sample|sampling)?(rate|hz|ratehz)",
    "sensor_start_s": "sensor(start|offset|offsets)",
    "fps": "framerate(fps|hz)?|framespersecond",
}


class Header(NamedTuple):
    """The position and the cells of a header row."""

    line_index: int
    delimiter: str
    names: list[str]


def _iter_header_candidates(lines: Sequence[str], delimiters: Sequence[str]) -> Iterator[Header]:
    for index, line in enumerate(lines):
        record_lines = lines[index : index + _MAX_HEADER_LINE_COUNT]
        for delimiter in delimiters:
            if delimiter == WHITESPACE_DELIMITER:
                # Prose also splits at whitespace, so a row of as many numbers must follow.
                words, next_cells = line.lstrip("#").split(), "".join(record_lines[1:2]).split()
                if len(words) == len(next_cells) and all(map(NUMBER_PATTERN.fullmatch, next_cells)):
                    yield Header(index, delimiter, words)
                continue
            try:
                names = next(csv.reader(record_lines, delimiter=delimiter, skipinitialspace=True))
            except csv.Error:  # A cell over the csv module's size limit is not a column name.
                continue
            yield Header(index, delimiter, names)


def find_header(
    lines: Sequence[str],
    score_names: Callable[[list[str]], int],
    target_score: float = math.inf,
    delimiters: Sequence[str] = DELIMITERS,
) -> Header | None:
    """Return the earliest row with the highest score, or None if every row scores 0.

    Args:
        lines: The lines to search, with their line endings. Titles or device settings may precede the header.
        score_names: Scores the cells of a row, such as by the number of recognised column names.
        target_score: The search stops at the first row that reaches this score.
        delimiters: The delimiters to try on each line, in order of precedence.
    """
    best_header, best_score = None, 0
    for header in _iter_header_candidates(lines, delimiters):
        if (score := score_names(header.names)) > best_score:
            best_header, best_score = header, score
            if score >= target_score:
                break
    return best_header


def normalize_header(header: str) -> str:
    """Return `header` casefolded, without whitespace and punctuation."""
    return re.sub(r"[\W_]+", "", casefold_name(header))


def resolve_column_names(headers: list[str], known_names: list[str]) -> list[str]:
    """Return the canonical name of each of `headers`.

    A header that matches none of `known_names` gets `EXTRA_COLUMN_PREFIX`, and an empty one stays empty. An alias
    applies only if no header has the canonical name itself.
    """
    names_by_key = {normalize_header(name): name for name in known_names}
    keys = list(map(normalize_header, headers))
    present_names = set(map(names_by_key.get, keys))
    absent_names = [name for name in known_names if name not in present_names and name in _ALIAS_PATTERNS]
    names = []
    for header, key in zip(headers, keys, strict=True):
        aliased_names = (name for name in absent_names if re.fullmatch(_ALIAS_PATTERNS[name], key))
        names.append(names_by_key.get(key) or next(aliased_names, header and EXTRA_COLUMN_PREFIX + header))
    return names


def select_extra_cells(cells: dict[str, str]) -> dict[str, str]:
    """Return the `cells` of user-defined columns."""
    return {name: cell for name, cell in cells.items() if name.startswith(EXTRA_COLUMN_PREFIX)}
