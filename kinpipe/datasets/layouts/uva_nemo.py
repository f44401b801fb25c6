"""The UvA-NEMO Smile Database as distributed. Its label files begin with prose, so rows are matched by pattern."""

import re
from collections.abc import Iterator
from pathlib import Path

from kinpipe.datasets.columns import EXTRA_COLUMN_PREFIX
from kinpipe.datasets.labels import Labels, read_files, read_links
from kinpipe.datasets.names import find_file
from kinpipe.datasets.sheets import Row, read_text
from kinpipe.runtime.errors import KinpipeError, raise_all

FILE_DETAILS, SUBJECT_DETAILS, KINSHIP_LABELS = (
    f"UvA-NEMO_Smile_Database_{name}.txt" for name in ("File_Details", "Subject_Details", "Kinship_Labels")
)
SMILE_COLUMN = "smile"  # The label column whose values are "spontaneous" and "deliberate".
_SUBJECT_PATTERN = r"(?P<subject>\d+)\W+(?P<sex>(?:fe)?male)\W+(?P<age>\d+)"
_ROW_PATTERNS = {
    FILE_DETAILS: rf"(?P<video>\d+_\w+\.mp4)\W+{_SUBJECT_PATTERN}",
    SUBJECT_DETAILS: _SUBJECT_PATTERN,
    KINSHIP_LABELS: r"(?P<subject_a>\d+)[\W_]+(?P<subject_b>\d+)\W+(?P<relation>[a-z].*)",
}


def _iter_rows(root: Path, filename: str, problems: list[str]) -> Iterator[Row]:
    if (path := find_file(root, filename)) is None:
        raise KinpipeError(f"{root} looks like UvA-NEMO, but {filename} is missing.")
    has_rows = False
    for row_number, line in enumerate(read_text(path).splitlines(), 1):
        location = f"{filename}, row {row_number}"
        if match := re.match(_ROW_PATTERNS[filename], line.strip(), re.IGNORECASE):
            has_rows = True
            fields = match.groupdict().items()
            yield Row(location, {name: text.zfill(3) if name.startswith("subject") else text for name, text in fields})
        elif has_rows and line.strip()[:1].isdigit():
            problems.append(f"{location}: {line.strip()!r} does not match the format of the rows above it.")
    if not has_rows:
        problems.append(f"{filename}: no row has the expected format.")


def is_uva_nemo(root: Path) -> bool:
    """Return whether `root` contains the marker file of UvA-NEMO."""
    return find_file(root, FILE_DETAILS) is not None


def read_uva_nemo(root: Path) -> Labels:
    """Return the labels in `root`, with each video's smile type as a user-defined column."""
    problems: list[str] = []
    file_rows = list(_iter_rows(root, FILE_DETAILS, problems))
    for row in file_rows:
        if smile_match := re.search("spontaneous|deliberate", row.cells["video"].lower()):
            row.cells[EXTRA_COLUMN_PREFIX + SMILE_COLUMN] = smile_match[0]
        row.cells["video"] = f"videos/{row.cells['video']}"
    subjects = [row.cells["subject"] for row in [*file_rows, *_iter_rows(root, SUBJECT_DETAILS, problems)]]
    files = read_files(root, file_rows, "video", problems)
    links = read_links(list(_iter_rows(root, KINSHIP_LABELS, problems)), subjects, files, problems, ordered=False)
    raise_all(str(root), problems)
    return Labels(files, links)
