"""Predicts from a data set's labels which controls its study will lack. No video is needed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kinpipe.evaluation.controls import CONTROLS, MIN_COVERAGE, describe_unknown_visits
from kinpipe.evaluation.visits import compare_visits
from kinpipe.protocol.params import PairsParams


class LabelGaps(NamedTuple):
    """The controls that the labels cannot support, and `notes` that explain each gap to the user."""

    missing: list[str]  # The controls that are expected in the verdict's `missing`.
    notes: list[str]


def _estimate_visit_coverage(videos: pd.DataFrame, params: PairsParams) -> np.ndarray:
    """Return, for each video, the probability that a fold holds another family from its visit."""
    other_family_counts = videos.groupby("visit")["family"].transform("nunique").to_numpy(float) - 1
    if params.match == "visit":
        return other_family_counts > 0
    return 1 - (1 - other_family_counts / max(videos["family"].nunique() - 1, 1)) ** params.test_families


def find_label_gaps(videos: pd.DataFrame, links: pd.DataFrame, params: PairsParams) -> LabelGaps:
    """Return the gaps in `videos` and `links`, as `read_videos` returns them, for pairs drawn with `params`."""
    videos = videos[videos["reason"] == ""].reset_index(drop=True)
    indices = videos["subject"].reset_index()
    kin = links.merge(indices.add_suffix("_a")).merge(indices.add_suffix("_b"))
    gaps = LabelGaps([], [])
    if kin.empty:
        return gaps
    pair_indices = kin[["index_a", "index_b"]].to_numpy().T

    age_coverage = videos["age"].notna().to_numpy()[pair_indices].all(0).mean()
    if age_coverage < MIN_COVERAGE:
        gaps.missing.append("age")
        gaps.notes.append(
            f"Both ages are known in {age_coverage:.0%} of kin pairs, so the verdict can be `uncontrolled` at best. "
            f"{CONTROLS['age'].remedy}"
        )
    elif age_coverage < 1:
        gaps.notes.append(f"An age is missing in {1 - age_coverage:.0%} of kin pairs, which the verdict will not use.")

    same_visit = compare_visits(videos["visit"], pair_indices)
    is_known = np.isfinite(same_visit)
    if not is_known.all():
        gaps.notes.append(describe_unknown_visits(1 - is_known.mean()))
    comparable = np.where(same_visit == 1, _estimate_visit_coverage(videos, params)[pair_indices[0]], is_known)
    if (same_visit == 1).any() and comparable.mean() < MIN_COVERAGE:
        gaps.missing.append("visit")
        gaps.notes.append(
            "Relatives share a visit that few other families share, so the verdict can be `uncontrolled` at best. "
            f"{CONTROLS['visit'].remedy}"
        )
    return gaps
