"""Detects a recording or a photo that is listed twice, even if the two files differ in their bytes."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.runtime.errors import raise_all

DUPLICATE_VIDEO_REASON = ExclusionReason.DUPLICATE.format_message(
    "its subject has another video with the same pictures"
)
_MAX_THUMBNAIL_DIFFERENCE = 3  # In 8-bit levels. Re-encoding or resizing changes no thumbnail pixel by more.


def find_duplicate_videos(videos: pd.DataFrame) -> pd.Index:
    """Return the index of each row of `videos` whose decoded frames equal those of an earlier row.

    Args:
        videos: Has the columns `video`, `subject` and `pictures`, the digest of the decoded frames.

    Raises:
        KinpipeError: If the two rows have different subjects.
    """
    decoded = videos[videos["pictures"].fillna("") != ""]
    first_rows = decoded.groupby("pictures")[["video", "subject"]].transform("first")
    conflicts = decoded.join(first_rows.add_suffix("_first")).query("subject != subject_first")
    problems = [
        f"{row.video} of subject {row.subject!r} is the same recording as {row.video_first} of subject "
        f"{row.subject_first!r}. Remove the mislabelled one."
        for row in conflicts.itertuples()
    ]
    raise_all("the labels", problems)
    return decoded.index[decoded.duplicated("pictures")]


def find_cross_family_duplicates(photos: pd.DataFrame) -> dict[int, str]:
    """Return the exclusion reason, by row index, of each photo that another family has too.

    Args:
        photos: Has the columns `photo`, `family` and `thumbnail`, a flat array of 8-bit levels.
    """
    if photos.empty:
        return {}
    tree = KDTree(np.stack(photos["thumbnail"]))
    index_pairs = tree.query_pairs(_MAX_THUMBNAIL_DIFFERENCE, p=np.inf, output_type="ndarray")
    family_ids, names = photos["family"].to_numpy(), photos["photo"].to_numpy()
    return {
        photos.index[i]: ExclusionReason.DUPLICATE.format_message(f"another family has the same photo, {names[j]}")
        for i, j in sorted([*index_pairs.tolist(), *index_pairs[:, ::-1].tolist()])
        if family_ids[i] != family_ids[j]
    }
