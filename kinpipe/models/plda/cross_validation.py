"""Fits a PLDA model to the training pairs of each model in a table of pairs, and scores the others."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from kinpipe.datasets.samples import Samples
from kinpipe.models.classification_metrics import compute_weighted_auc
from kinpipe.models.plda.fitting import fit_plda
from kinpipe.models.plda.model import Plda
from kinpipe.models.records import CrossValidation, TrainingRecord, tabulate_embeddings
from kinpipe.protocol.tables import Pairs, Scores
from kinpipe.rppg.feature_pooling import FeatureMixtures, RecordingFits, fit_clips
from kinpipe.rppg.tables import PulseWindows
from kinpipe.runtime.memory_budget import compute_max_workers
from kinpipe.runtime.parallel import map_parallel

# Non-kin training pairs serve only the training AUC, whose sampling error at this count is under 0.01.
_MAX_NON_KIN_TRAINING_COUNT = 1000
_VIDEOS_PER_WORKER = 10_000  # Summed over the models. They take about three times as long as a worker's start-up.
_JOB_BYTES_PER_EVIDENCE_BYTE = 8  # A job's measured peak memory, relative to its largest array.


class FittedFold(NamedTuple):
    """One model of a table of pairs.

    Attributes:
        model: The model that its training kin pairs give.
        rows: Its rows of the table, each with its `score`.
        video_indices: The row in the videos' table of each video in `rows`, shape (video_count,).
        mixtures: The features of those videos.
        pair_indices: The two videos of each of `rows`, as indices of `mixtures`, shape (2, row_count).
    """

    model: Plda
    rows: pd.DataFrame
    video_indices: np.ndarray
    mixtures: FeatureMixtures
    pair_indices: np.ndarray


def _fit_and_score(
    fits: RecordingFits,
    mixtures: FeatureMixtures,
    video_indices: np.ndarray,
    pair_indices: np.ndarray,
    is_fitted: np.ndarray,
    weights: np.ndarray,
) -> tuple[Plda, FeatureMixtures, np.ndarray]:
    """Return one model, the features of its videos, and the score of each of its pairs.

    Args:
        fits: Every video of the study.
        mixtures: Their features, measured without a prior.
        video_indices: The model's videos, as indices of `fits`.
        pair_indices: The two videos of each of its pairs, as indices of `video_indices`, shape (2, pair_count).
        is_fitted: Whether each pair is a training kin pair.
        weights: The weight of each pair.
    """
    model, mixtures = fit_plda(
        fits.select(video_indices), mixtures.select(video_indices), pair_indices[:, is_fitted], weights[is_fitted]
    )
    return model, mixtures, model.score_pairs(mixtures, pair_indices)


def fit_folds(pulses: PulseWindows, videos: Samples, pairs: pd.DataFrame) -> list[FittedFold]:
    """Fit each `model` of `pairs` to its kin pairs of the split `train`, on the `pulses` of `videos`."""
    fits = fit_clips(pulses, videos.table["clip"])
    mixtures = fits.pool_features()
    indices = videos.get_row_indices(pairs)
    is_training_kin = (pairs["kin"] & (pairs["split"] == "train")).to_numpy()
    weights = pairs["weight"].to_numpy()
    rows_by_model = [rows for _, rows in sorted(pairs.groupby("model").indices.items())]
    videos_by_model = [np.unique(indices[:, rows], return_inverse=True) for rows in rows_by_model]
    jobs = [
        (fits, mixtures, *model_videos, is_training_kin[rows], weights[rows])
        for rows, model_videos in zip(rows_by_model, videos_by_model, strict=True)
    ]
    worker_count = min(
        1 + sum(len(video_indices) for video_indices, _ in videos_by_model) // _VIDEOS_PER_WORKER,
        compute_max_workers(_JOB_BYTES_PER_EVIDENCE_BYTE * fits.harmonics.evidence.nbytes),
    )
    results = map_parallel(_fit_and_score, jobs, description="Fitting PLDA", max_workers=worker_count)
    return [
        FittedFold(model, pairs.iloc[rows].assign(score=scores), video_indices, features, pair_indices)
        for rows, (video_indices, pair_indices), (model, features, scores) in zip(
            rows_by_model, videos_by_model, results, strict=True
        )
    ]


def _compute_split_auc(rows: pd.DataFrame, split: str) -> float:
    is_in_split = (rows["split"] == split).to_numpy()
    return compute_weighted_auc(*(rows[column].to_numpy()[is_in_split] for column in ("score", "kin", "weight")))


def _subsample_non_kin_training_pairs(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return `pairs` with a random `_MAX_NON_KIN_TRAINING_COUNT` of each model's non-kin training rows, in order."""
    is_optional = (~pairs["kin"] & (pairs["split"] == "train")).to_numpy()
    priorities = pd.Series(np.random.default_rng(0).random(len(pairs)))
    ranks = priorities.groupby([pairs["model"].to_numpy(), is_optional]).rank().to_numpy()
    return pairs[~is_optional | (ranks <= _MAX_NON_KIN_TRAINING_COUNT)]


def cross_validate_plda(pulses: PulseWindows, videos: Samples, pairs: Pairs, seed: int = 0) -> CrossValidation:
    """Fit every model of `pairs` on the `pulses` of `videos`, and score its held-out rows. `seed` is only a label."""
    held_out_rows, records, embeddings = [], [], []
    for fold in fit_folds(pulses, videos, _subsample_non_kin_training_pairs(pairs.table)):
        rows = fold.rows
        model_id = int(rows["model"].iloc[0])
        held_out_rows.append(rows[rows["split"] != "train"])
        train_auc, val_auc = (_compute_split_auc(rows, split) for split in ("train", "val"))
        records.append(TrainingRecord(model_id, seed, train_auc, val_auc))
        test_indices = np.unique(fold.pair_indices[:, rows["split"] == "test"])
        vectors = fold.model.embed(fold.mixtures.select(test_indices))
        embeddings.append(tabulate_embeddings(videos, fold.video_indices[test_indices], vectors, model_id, seed))
    scores = Scores(pd.concat(held_out_rows, ignore_index=True), pairs.design)
    return CrossValidation(scores, records, pd.concat(embeddings, ignore_index=True))
