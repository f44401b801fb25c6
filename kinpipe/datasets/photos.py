"""Detects the layout of a photo data set, and lists its photos with their content hashes."""

from collections.abc import Callable
from pathlib import Path

from kinpipe.datasets.layouts.common import build_provenance, read_layout
from kinpipe.datasets.layouts.csv_files import read_csv_layout
from kinpipe.datasets.layouts.fiw import (
    FIW_MARKERS,
    KAGGLE_LINKS_FILENAME,
    parse_photograph_id,
    read_kaggle_fiw,
    read_official_fiw,
)
from kinpipe.datasets.layouts.kinfacew import KINFACEW_MARKER, read_kinfacew
from kinpipe.datasets.layouts.predefined_splits import find_split_file, read_predefined_splits, reject_split_overlap
from kinpipe.datasets.names import find_file
from kinpipe.datasets.photo_set import PhotoSet
from kinpipe.datasets.samples import DatasetProvenance
from kinpipe.runtime.hashing import hash_files
from kinpipe.runtime.registry import Registry


def _read_photos_csv(root: Path) -> PhotoSet:
    """Treat names such as party_face1.jpg and party_face2.jpg as crops of one photograph, in any directories."""
    photo_set = PhotoSet.of(read_csv_layout(root, "photo"))
    photo_set.photos["source"] = photo_set.photos["file"].map(parse_photograph_id)
    return photo_set


# The reader of each layout, by the name of the marker file or directory that identifies the layout.
PHOTO_LAYOUTS: Registry[Callable[[Path], PhotoSet]] = Registry(
    "PHOTO_LAYOUTS",
    {
        "photos.csv": _read_photos_csv,
        KAGGLE_LINKS_FILENAME: read_kaggle_fiw,
        KINFACEW_MARKER: read_kinfacew,
        **dict.fromkeys(FIW_MARKERS, read_official_fiw),
    },
)


def is_photo_dataset(root: Path) -> bool:
    """Return whether `root` has the marker of a photo layout, or a list of test pairs."""
    return any(find_file(root, marker) for marker in PHOTO_LAYOUTS) or bool(find_split_file(root, "test"))


def read_photos(root: Path) -> PhotoSet:
    """Return the labels of the photo data set in `root`, with any predefined splits."""
    if not (root.is_dir() and is_photo_dataset(root)):
        return read_layout(root, PHOTO_LAYOUTS)  # Raises an error that names the expected files.
    # Any layout may have directories that are named like FIW's, so those markers have the lowest precedence.
    markers = sorted((marker for marker in PHOTO_LAYOUTS if find_file(root, marker)), key=FIW_MARKERS.__contains__)
    if not find_split_file(root, "test"):
        return PHOTO_LAYOUTS[markers[0]](root)
    # FIW's directories need no mid.csv if the training pairs are listed.
    has_labels = markers and not (find_split_file(root, "train") and markers[0] in FIW_MARKERS)
    return read_predefined_splits(root, PHOTO_LAYOUTS[markers[0]](root) if has_labels else None)


def list_photos(root: Path, photo_set: PhotoSet | None = None) -> tuple[PhotoSet, DatasetProvenance]:
    """Return the photos in `root` with a `hash` column, and their provenance.

    Pass the result of `read_photos` as `photo_set` to avoid reading the labels again. It is modified in place.
    """
    photo_set = photo_set or read_photos(root)
    photos = photo_set.photos
    photos["hash"] = hash_files([root / file for file in photos["file"]])
    if photo_set.predefined_pairs is not None:
        test_pairs = photo_set.predefined_pairs.loc[
            photo_set.predefined_pairs["split"] == "test", ["photo_a", "photo_b"]
        ]
        is_test = photos["file"].isin(test_pairs.to_numpy().ravel())
        reject_split_overlap(photos.assign(split=is_test.map({True: "test", False: "train"})), "hash")
    return photo_set, build_provenance(root, photos, photo_set.labelled_pairs)
