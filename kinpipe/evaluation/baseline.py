"""PLDA as a baseline for a study's model, on the same test pairs. It has no part in the verdict."""

import pandas as pd

from kinpipe.datasets.samples import Samples
from kinpipe.models.plda.cross_validation import fit_folds
from kinpipe.protocol.tables import Scores
from kinpipe.rppg.tables import PulseWindows

_MAX_HELD_OUT_FRACTION = 0.25  # Of the families: as many as the study's model loses to validation by default.


def _assign_baseline_models(scores: Scores, family_count: int) -> tuple[dict[int, int], list[set[int]]]:
    """Return the baseline's model for each `model` of the test `scores`, and the families that each holds out.

    Models share one fit while it holds out few of the `family_count` families, which bounds the number of fits.
    """
    # The leaky protocol trains on the families of its non-kin pairs, and so does its baseline.
    rows = scores.table[scores.table["kin"]] if scores.design.is_leaky else scores.table
    assignments: dict[int, int] = {}
    held_out: list[set[int]] = []
    for model, model_rows in rows.groupby("model"):
        families = {*model_rows["family_a"], *model_rows["family_b"]}
        limit = max(len(families), _MAX_HELD_OUT_FRACTION * family_count)
        fitting = [index for index, others in enumerate(held_out) if len(others | families) <= limit]
        index = min(fitting, key=lambda index: len(families - held_out[index]), default=len(held_out))
        if not fitting:
            held_out.append(set())
        held_out[index] |= families
        assignments[model] = index
    return assignments, held_out


def score_baseline(scores: Scores, pulses: PulseWindows, videos: Samples) -> pd.DataFrame:
    """Return the test rows of `scores` with the `score` of PLDA, fitted on other families' kin pairs of any relation.

    Args:
        scores: The test and validation pairs of the study's model. Their own scores are not read.
        pulses: The windows of every video.
        videos: The videos that `scores` refers to.
    """
    test_scores = scores.select_split("test")
    test_rows = test_scores.table.reset_index(drop=True)
    kin_pairs = scores.table[scores.table["kin"]].drop_duplicates(["video_a", "video_b"]).assign(split="train")
    assignments, held_out = _assign_baseline_models(test_scores, kin_pairs["family_a"].nunique())
    training_rows = [
        kin_pairs[~kin_pairs["family_a"].isin(families)].assign(model=index) for index, families in enumerate(held_out)
    ]
    pairs = pd.concat([test_rows.assign(model=test_rows["model"].map(assignments)), *training_rows], ignore_index=True)
    return test_rows.assign(score=pd.concat(fold.rows["score"] for fold in fit_folds(pulses, videos, pairs)))
