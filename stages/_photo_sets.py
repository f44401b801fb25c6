"""Output paths of the photo stages.

DVC can name the output of a `foreach` item only by that item, which here would be a path. So each photo stage
processes all data sets, and owns one directory.
"""

import re
from pathlib import Path

from kinpipe.datasets.names import get_directory_name
from kinpipe.runtime.files import write_json
from stages._common import get_param

PHOTOS_DIRECTORY = Path("data/faces/photos")
PSEUDONYMS_DIRECTORY = Path("data/faces/pseudonyms")
PAIRS_DIRECTORY = Path("data/faces/pairs")
SCORES_DIRECTORY = Path("data/faces/scores")
REPORTS_DIRECTORY = Path("data/faces/reports")


def prepare_photo_sets(output_directory: Path) -> dict[str, Path]:
    """Return each of faces.roots by a portable name, such as `1-fiw`, and list the names in `output_directory`."""
    numbered_roots = enumerate(map(Path, dict.fromkeys(get_param("faces.roots"))), 1)
    roots = {re.sub(r"\W", "-", f"{number}-{get_directory_name(root)}"): root for number, root in numbered_roots}
    write_json(list(roots), output_directory / "sets.json")
    return roots
