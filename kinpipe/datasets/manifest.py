"""Builds the manifest of a video data set: each labelled video, with its content hash or its exclusion reason."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.families import assign_families
from kinpipe.datasets.labels import Labels
from kinpipe.datasets.layouts.common import build_provenance, read_layout
from kinpipe.datasets.layouts.csv_files import read_csv_layout
from kinpipe.datasets.layouts.uva_nemo import FILE_DETAILS, read_uva_nemo
from kinpipe.datasets.names import find_file
from kinpipe.datasets.recordings import hash_recording
from kinpipe.datasets.relations import RELATIONS
from kinpipe.datasets.samples import SampleCounts, Samples
from kinpipe.datasets.subsets import LabelFilter, format_label_filter, select_subset
from kinpipe.runtime.cache import to_content_id
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.hashing import hash_files
from kinpipe.runtime.registry import Registry

# The reader of each layout, by the name of the marker file that identifies the layout.
VIDEO_LAYOUTS: Registry[Callable[[Path], Labels]] = Registry(
    "VIDEO_LAYOUTS", {"videos.csv": partial(read_csv_layout, column="video"), FILE_DETAILS: read_uva_nemo}
)
# `dataset_id` hashes the manifest as CSV, so these messages and the column names are part of the stored format.
NO_KIN_REASON = ExclusionReason.NO_KIN.format_message("its subject is in no scored relation")
NOT_CHOSEN_REASON = ExclusionReason.NOT_CHOSEN.format_message("its labels do not fit data.where")
_SAME_BYTES_REASON = ExclusionReason.DUPLICATE.format_message("its subject has another video with the same bytes")


def read_videos(
    root: Path, require_files: bool = True, where: LabelFilter | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read the labels of a video data set, without hashing every file.

    Args:
        root: The data set's directory, in any of `VIDEO_LAYOUTS`.
        require_files: Whether the files that a videos.csv names must exist.
        where: The label filter from `data.where`.

    Returns:
        The videos, with a `family` index and a `reason` that is empty for each video that a pair can use; and the
        links that have a scored relation between two selected subjects.
    """
    is_planned = not require_files and root.is_dir() and find_file(root, "videos.csv")
    labels = read_csv_layout(root, "video", require_files=False) if is_planned else read_layout(root, VIDEO_LAYOUTS)
    videos = labels.files.rename(columns={"file": "video"}).drop(columns="face", errors="ignore")
    videos["fps"] = videos.get("fps", float("nan"))  # An extension's layout may omit the column.
    videos["sex"] = videos.groupby("subject")["sex"].transform("first")  # One row of each subject suffices.
    video_mask, link_mask = select_subset(where or {}, videos, labels.links)
    has_videos = labels.links[["subject_a", "subject_b"]].isin(set(videos.loc[video_mask, "subject"])).all(axis=1)
    scored_links = labels.links[labels.links["relation"].isin(RELATIONS) & has_videos & link_mask]
    has_kin = videos["subject"].isin({*scored_links["subject_a"], *scored_links["subject_b"]})
    videos["family"] = videos["subject"].map(assign_families(labels))
    reasons = has_kin.map({True: "", False: NO_KIN_REASON}).where(video_mask, NOT_CHOSEN_REASON)
    return videos.assign(reason=reasons), scored_links.reset_index(drop=True)


def add_content_ids(root: Path, videos: pd.DataFrame) -> pd.DataFrame:
    """Return `videos` with `clip`, the truncated SHA-256 of each included file, excluding a subject's duplicates."""
    included = videos[videos["reason"] == ""]
    digests = hash_files([root / video for video in included["video"]], hash_recording)
    videos = videos.assign(clip=pd.Series(list(map(to_content_id, digests)), index=included.index, dtype=str))
    videos.loc[videos["clip"].notna() & videos.duplicated(["subject", "clip"]), "reason"] = _SAME_BYTES_REASON
    return videos


def list_videos(root: Path, where: LabelFilter) -> tuple[Samples, pd.DataFrame]:
    """Return the manifest and the scored links of the data set in `root`, under the label filter `where`."""
    videos, links = read_videos(root, where=where)
    if links.empty and where:
        raise KinpipeError(f"No kin pair is left with only {format_label_filter(where)}. Widen data.where.")
    if links.empty:
        raise KinpipeError(
            f"{root} has no scored kin pair. List parents with children, or siblings, who both have a video."
        )
    videos = add_content_ids(root, videos)
    counts = {"videos": len(videos), "people": videos["subject"].nunique(), "pairs": len(links)}
    provenance = replace(build_provenance(root, videos, links), subset=format_label_filter(where))
    return Samples(videos, provenance, SampleCounts(listed=counts)), links
