"""Selects the usable photos of a data set, and gives a reason for each exclusion."""

from pathlib import Path

import pandas as pd

from kinpipe.datasets.duplicates import find_cross_family_duplicates
from kinpipe.datasets.photo_set import PhotoSet
from kinpipe.datasets.samples import DatasetProvenance, SampleCounts, Samples
from kinpipe.faces.detection import find_faces


def select_photos(root: Path, photo_set: PhotoSet, origin: DatasetProvenance) -> tuple[Samples, pd.DataFrame]:
    """Detect the faces of `photo_set`, whose files are under `root`.

    Returns:
        The usable photos, with their `Face` fields and `origin`, and a table of each excluded `photo` or directory
        with its `reason`.
    """
    photos = photo_set.photos
    files = [root / file for file in photos["file"]]
    photos = photos.join(find_faces(files, photos["face"].tolist(), photos["hash"].tolist()).drop(columns="hash"))
    duplicate_reasons = find_cross_family_duplicates(photos[photos["reason"] == ""])
    photos.loc[list(duplicate_reasons), "reason"] = list(duplicate_reasons.values())
    usable = photos[photos["reason"] == ""].drop(columns="thumbnail").reset_index(drop=True)
    listing = SampleCounts(
        listed={"photos": len(photos), "people": photos["subject"].nunique(), "links": photo_set.kin_link_count},
        mishaps={
            "photos_unusable": len(photos) - len(usable),
            "photos_undetected": int((~usable["detected"].astype(bool)).sum()),
            "missing_or_empty": len(photo_set.missing),
        },
    )
    excluded = pd.concat([photo_set.missing, photos.loc[photos["reason"] != "", ["photo", "reason"]]])
    return Samples(usable, origin, listing), excluded
