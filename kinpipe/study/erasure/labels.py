"""Finds a subject in the labels of a study's data sets.

The stored tables do not suffice: they have no content hash for a file that the study excluded, while `kinpipe
validate` or `kinpipe verify` may have cached it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from kinpipe.datasets.layouts.common import build_provenance
from kinpipe.datasets.layouts.predefined_splits import SPLIT_NAMES
from kinpipe.datasets.layouts.uva_nemo import KINSHIP_LABELS, SUBJECT_DETAILS
from kinpipe.datasets.manifest import VIDEO_LAYOUTS, read_videos
from kinpipe.datasets.names import find_file
from kinpipe.datasets.photos import PHOTO_LAYOUTS, read_photos
from kinpipe.datasets.recordings import hash_recording
from kinpipe.runtime.artifacts import ArtifactType
from kinpipe.runtime.cache import to_content_id
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.hashing import hash_files
from kinpipe.runtime.params import look_up_param, read_params
from kinpipe.runtime.registry import find_extension_modules
from kinpipe.study.erasure.outputs import Output

_LABEL_SUFFIXES = (".csv", ".tsv", ".txt")
# The label files of the built-in layouts, besides each layout's marker file.
_OTHER_LABEL_FILES = (
    "kinship.csv",
    SUBJECT_DETAILS,
    KINSHIP_LABELS,
    *(f"{split}_pairs.*" for split in SPLIT_NAMES),
)
# Files hashed per stored table, to tell whether it is a version of the labelled data set. One unchanged file suffices.
_PROBE_FILE_COUNT = 5


def _read_video_labels(root: Path) -> pd.DataFrame:
    try:
        videos, _ = read_videos(root)
    except KinpipeError:  # The files of a subject who was erased earlier may be gone, and their rows not yet.
        videos, _ = read_videos(root, require_files=False)
    return videos.rename(columns={"video": "file"})


def read_dataset_labels(study_directory: Path) -> dict[Path, pd.DataFrame]:
    """Return the `subject` and `file` columns of each data set in params.yaml that is readable on this machine."""
    params = read_params(study_directory)
    labels = {}
    with suppress(KinpipeError):
        root = study_directory / look_up_param(params, "data.root")
        labels[root] = _read_video_labels(root)
    for name in look_up_param(params, "faces.roots"):
        with suppress(KinpipeError):
            labels[study_directory / name] = read_photos(study_directory / name).photos
    return {root: table[["subject", "file"]] for root, table in labels.items()}


def hash_labelled_files(root: Path, labels: pd.DataFrame, subject: str, outputs: list[Output]) -> Output:
    """Return `labels` as a listing, with the hashes of the files of `subject` and of a few that `outputs` list."""
    selected = labels["subject"] == subject
    for listing in (output.listing for output in outputs if output.listing is not None):
        common_files = listing.loc[listing["source"].notna() & listing["file"].isin(labels["file"]), "file"]
        selected |= labels["file"].isin(common_files[:_PROBE_FILE_COUNT])
    files = [file for file in labels.loc[selected, "file"] if (root / file).exists()]
    sources = dict(
        zip(files, map(to_content_id, hash_files([root / file for file in files], hash_recording)), strict=True)
    )
    provenance = build_provenance(root, labels, pd.DataFrame())
    return Output(
        root,
        ArtifactType.SAMPLES,
        provenance.dataset,
        str(root),
        subjects=set(labels["subject"]),
        sources=set(sources.values()),
        listing=labels.assign(source=labels["file"].map(sources)),
    )


def _list_label_files(root: Path, recordings: set[str]) -> list[Path]:
    extension_markers = [*find_extension_modules("VIDEO_LAYOUTS"), *find_extension_modules("PHOTO_LAYOUTS")]
    if any(find_file(root, marker) for marker in extension_markers):  # An extension does not say which files it reads.
        paths = {path for path in root.iterdir() if path.name not in recordings}
    else:
        patterns = [*VIDEO_LAYOUTS, *PHOTO_LAYOUTS, *_OTHER_LABEL_FILES]
        paths = {path for pattern in patterns if (path := find_file(root, pattern))}
    return sorted(path for path in paths if path.suffix.lower() in _LABEL_SUFFIXES and path.is_file())


def iter_label_rows(root: Path, subject: str, recordings: set[str]) -> Iterator[tuple[Path, list[int]]]:
    """Yield each label file in `root` that names `subject`, with the row numbers. `recordings` are never labels."""
    cell = re.compile(rf"(^|[,;\t|])[\s\"]*{re.escape(subject)}[\s\"]*($|[,;\t|])", re.IGNORECASE)
    for path in _list_label_files(root, recordings):
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
        if row_numbers := [number for number, line in enumerate(lines, 1) if cell.search(line)]:
            yield path, row_numbers
