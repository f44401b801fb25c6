"""kinpipe's own layout: videos.csv or photos.csv, with kinship.csv."""

from pathlib import Path

from kinpipe.datasets.labels import OPTIONAL_COLUMNS, Labels, read_files, read_links
from kinpipe.datasets.names import find_file
from kinpipe.datasets.sheets import read_sheet, reject_other_format
from kinpipe.runtime.errors import KinpipeError, raise_all


def read_csv_layout(root: Path, column: str, require_files: bool = True) -> Labels:
    """Return the labels in `root`, or raise one error that lists every invalid row.

    Args:
        root: The data set's directory.
        column: "video" or "photo".
        require_files: Whether the listed files must exist.
    """
    files_path, links_path = find_file(root, f"{column}s.csv"), find_file(root, "kinship.csv")
    if files_path is None or links_path is None:
        reject_other_format(root, "kinship.csv")
        raise KinpipeError(f"{root} needs {column}s.csv and kinship.csv, which has subject_a, subject_b and relation.")
    problems: list[str] = []
    optional_columns = [*OPTIONAL_COLUMNS, "face"] if column == "photo" else OPTIONAL_COLUMNS
    file_rows = read_sheet(files_path, [column, "subject"], optional_columns, problems)
    files = read_files(root, file_rows, column, problems, require_files)
    link_rows = read_sheet(links_path, ["subject_a", "subject_b", "relation"], [], problems)
    links = read_links(link_rows, (row.cells["subject"] for row in file_rows), files, problems)
    raise_all(str(root), problems)
    return Labels(files, links)
