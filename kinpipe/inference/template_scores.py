"""The mean score of the file pairs of two people, or of two parents and a child, for many comparisons at once."""

from collections.abc import Callable
from functools import partial

import numpy as np

from kinpipe.inference.model_file import TrainedModel
from kinpipe.models.score_normalization import compute_hubness_corrected_score

_BATCH_SIZE = 4096  # File pairs. It limits their gathered vectors to a few megabytes, whatever the templates' sizes.


def _score_file_pairs(model: TrainedModel, vectors: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the score by `model` of each pair of rows of `vectors` in `indices`, shape (2, pair_count)."""
    if not model.is_plda:
        return compute_hubness_corrected_score(vectors[indices[0]], vectors[indices[1]], model.scale)
    from kinpipe.models.plda.model import Plda  # Scoring photos needs no SciPy.
    from kinpipe.rppg.feature_pooling import FeatureMixtures

    used_indices, pair_indices = np.unique(indices, return_inverse=True)
    mixtures = FeatureMixtures.from_vectors(vectors[used_indices])
    offset, scale = model.scale
    return (offset + Plda.from_arrays(model.weights).score_pairs(mixtures, pair_indices)) / scale


def average_file_scores(
    score_file_pairs: Callable[[np.ndarray], np.ndarray], file_counts: np.ndarray, comparisons: np.ndarray
) -> np.ndarray:
    """Return the mean score of each comparison's last template against each of its others, which have equal weight.

    Args:
        score_file_pairs: Scores file indices of shape (2, pair_count). The files of one template are consecutive.
        file_counts: The number of files of each template, shape (template_count,).
        comparisons: Template indices, shape (comparison_count, 2 or 3).
    """
    template_pairs = np.array(np.broadcast_arrays(comparisons[:, :-1], comparisons[:, -1:])).reshape(2, -1)
    first_files = np.cumsum(file_counts) - file_counts
    pair_counts = file_counts[template_pairs].prod(0)
    first_pairs = np.cumsum(pair_counts) - pair_counts
    total_pair_count = pair_counts.sum()
    sums = np.zeros(len(pair_counts))
    for start in range(0, total_pair_count, _BATCH_SIZE):
        positions = np.arange(start, min(start + _BATCH_SIZE, total_pair_count))
        rows = np.searchsorted(first_pairs, positions, "right") - 1
        file_offsets = np.divmod(positions - first_pairs[rows], file_counts[template_pairs[1, rows]])
        np.add.at(sums, rows, score_file_pairs(first_files[template_pairs[:, rows]] + file_offsets))
    return (sums / pair_counts).reshape(len(comparisons), -1).mean(1)


def compute_template_scores(
    model: TrainedModel, vectors: np.ndarray, file_counts: np.ndarray, comparisons: np.ndarray
) -> np.ndarray:
    """Return `average_file_scores` by `model`, where `vectors` has the `FileEmbedding.vector` of every file."""
    return average_file_scores(partial(_score_file_pairs, model, vectors), file_counts, comparisons)
