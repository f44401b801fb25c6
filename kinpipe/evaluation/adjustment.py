"""Scores the pairs by each control, and adjusts the model's score for the controls that confound it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from kinpipe.datasets.samples import Samples
from kinpipe.evaluation.auc import compute_mean_auc
from kinpipe.evaluation.confounding import adjust_scores
from kinpipe.evaluation.controls import COVARIATE_CONTROLS, MIN_COVERAGE, find_unmeasurable_controls, select_known_rows
from kinpipe.evaluation.intervals import Estimate, estimate_proportion_interval
from kinpipe.evaluation.stacking import combine_with_lda, iter_stacking_masks
from kinpipe.evaluation.visits import compare_visits
from kinpipe.protocol.tables import Scores
from kinpipe.rppg.measures import Measures

_PAIR_CHUNK_SIZE = 2000  # Keeps the differences of the widest feature block within 5 MB, and so in a processor's cache.
_MIN_SQUARED_DIFFERENCE = 1e-20  # A smaller mean squared difference is rounding error in a constant block.


def _compute_mean_squared_differences(sample_indices: np.ndarray, blocks: list[np.ndarray]) -> np.ndarray:
    """Return each pair's mean squared difference in each block, over the features that both samples have.

    Args:
        sample_indices: Row of each pair's two samples in the blocks, shape (2, pair_count).
        blocks: Feature matrices, each of shape (sample_count, feature_count), with NaN for missing values.

    Returns:
        An array of shape (pair_count, block_count).
    """
    sample_count = len(blocks[0])
    unique_pairs, inverse = np.unique(sample_indices[0] * sample_count + sample_indices[1], return_inverse=True)
    a, b = np.divmod(unique_pairs, sample_count)
    chunks = np.array_split(np.arange(len(a)), 1 + len(a) // _PAIR_CHUNK_SIZE)
    means = [
        np.concatenate([pd.DataFrame((block[a[chunk]] - block[b[chunk]]) ** 2).mean(axis=1) for chunk in chunks])
        for block in blocks
    ]
    return np.column_stack(means)[inverse]


def _compute_similarity(squared_differences: np.ndarray, is_non_kin: np.ndarray) -> np.ndarray:
    """Return a score for each row of `squared_differences`, shape (pair_count, block_count), z-scored on non-kin.

    The blocks have equal weight. The score is NaN where any block is missing, so that a control is never passed on a
    subset of its features.
    """
    is_reference = is_non_kin & np.isfinite(squared_differences).all(1)
    if not is_reference.any():
        return np.full(len(squared_differences), np.nan)
    block_means = squared_differences[is_reference].mean(0)
    block_scales = np.where(block_means > _MIN_SQUARED_DIFFERENCE, block_means, 1)
    score = -np.sqrt((squared_differences / block_scales).mean(1)).round(9)
    return (score - score[is_reference].mean()) / (score[is_reference].std() or 1)


def _combine_with_heart_rate(rows: pd.DataFrame) -> np.ndarray:
    """Return, for the test rows, the LDA combination of `score` and `heart_rate`, fitted on other families."""
    features = rows[["score", "heart_rate"]].to_numpy()
    is_kin = rows["kin"].to_numpy()
    combined = np.zeros(len(rows))
    for is_test, is_fit in iter_stacking_masks(rows):
        is_used = is_test | is_fit
        combined[is_test] = combine_with_lda(features[is_used], is_kin[is_used], is_fit[is_used])[is_test[is_used]]
    return combined


def add_control_scores(scores: Scores, samples: Samples, measures: Measures) -> Scores:
    """Return the test rows of `scores`, with a column for each control and the column `adjusted`.

    `adjusted` ignores the controls under `MIN_COVERAGE`, and is NaN in a row that lacks any other. If heart rate is
    among the controls, the column `with_heart_rate` is its linear combination with the model's score.

    Args:
        scores: The test and validation rows.
        samples: The recordings to which the rows refer.
        measures: Each control's feature blocks, with one row for each of `samples`.
    """
    sample_indices = samples.get_row_indices(scores.table)
    is_non_kin = ~scores.table["kin"].to_numpy()
    columns = {
        name: _compute_similarity(_compute_mean_squared_differences(sample_indices, blocks), is_non_kin)
        for name, blocks in measures.items()
    }
    columns |= dict.fromkeys(find_unmeasurable_controls(scores.design.kinds), np.full(len(is_non_kin), np.nan))
    if "visit" in samples.table and samples.table["visit"].notna().any():
        columns["visit"] = compare_visits(samples.table["visit"], sample_indices)
    rows = scores.table.assign(**columns)
    test_rows = rows[rows["split"] == "test"]
    covariates = {
        name: columns[name]
        for name in COVARIATE_CONTROLS
        if name in columns and select_known_rows(test_rows, name)[1] >= MIN_COVERAGE
    }
    rows["adjusted"], adjustment = adjust_scores(rows, covariates)
    if "heart_rate" in columns:
        rows["with_heart_rate"] = _combine_with_heart_rate(rows)
    return replace(scores, table=rows, adjustment=adjustment).select_split("test")


def estimate_same_person_auc(
    test_rows: pd.DataFrame, videos: Samples, heart_rate: list[np.ndarray], confidence: float
) -> Estimate | None:
    """Return the positive control: the AUC of heart rate for same-subject pairs against the folds' non-kin pairs.

    Args:
        test_rows: The test pairs.
        videos: The recordings to which the pairs refer.
        heart_rate: One feature block, with a row for each of `videos`.
        confidence: Confidence level of the interval.

    Returns:
        None if fewer than two families have a tested subject with two videos.
    """
    kin_rows = test_rows[test_rows["kin"]]
    subjects = pd.concat(kin_rows[["fold", "relation"]].assign(subject=kin_rows[f"subject_{side}"]) for side in "ab")
    labels = videos.table[["subject", "video", "family"]]
    same_subject_pairs = labels.merge(labels, on="subject", suffixes=("_a", "_b")).query("video_a < video_b")
    positives = subjects.drop_duplicates().merge(same_subject_pairs)
    if positives["family_a"].nunique() < 2:
        return None
    pair_counts = positives.groupby(["fold", "subject"])["video_a"].transform("size")
    negatives = test_rows[~test_rows["kin"] & test_rows["fold"].isin(positives["fold"])]
    rows = pd.concat([positives.assign(kin=True, weight=1 / pair_counts), negatives], join="inner")
    score = -_compute_mean_squared_differences(videos.get_row_indices(rows), heart_rate)[:, 0]
    return estimate_proportion_interval(compute_mean_auc(rows.assign(score=score)), confidence)
