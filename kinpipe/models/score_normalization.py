"""Normalizes distances between embeddings into scores that are comparable across models."""

import numpy as np

ScoreNormalization = tuple[float, float]  # (offset, scale) in `score = (offset - distance) / scale`.
_TARGET_SAMPLE_COUNT = 300  # The pairwise distance matrix is quadratic in this count.


def fit_score_normalization(embeddings: np.ndarray, family_ids: np.ndarray) -> ScoreNormalization:
    """Return the mean and standard deviation of the Euclidean distances of non-kin pairs.

    Args:
        embeddings: Validation embeddings, shape (sample_count, dimension).
        family_ids: Family of each row of `embeddings`, shape (sample_count,).
    """
    stride = max(1, len(family_ids) // _TARGET_SAMPLE_COUNT)
    embeddings, family_ids = embeddings[::stride], family_ids[::stride]
    is_non_kin = family_ids[:, None] < family_ids
    distances = np.linalg.norm(embeddings[:, None] - embeddings, axis=-1)[is_non_kin]
    return float(distances.mean()), float(distances.std() + 1e-9)


def compute_distance_score(a: np.ndarray, b: np.ndarray, normalization: ScoreNormalization) -> np.ndarray:
    """Return the negated Euclidean distance of `a` and `b`, shape (..., dimension), z-scored with `normalization`."""
    offset, scale = normalization
    return (offset - np.linalg.norm(a - b, axis=-1)) / scale


def compute_hubness_corrected_score(a: np.ndarray, b: np.ndarray, normalization: ScoreNormalization) -> np.ndarray:
    """Return the hubness-corrected score of `a` and `b`, shape (..., dimension + 1), scaled with `normalization`.

    The last element of an embedding is its hubness penalty, which is added to the squared distance. A hub is close to
    many non-kin faces, so proximity to it is weaker evidence.
    """
    offset, scale = normalization
    squared_distances = ((a[..., :-1] - b[..., :-1]) ** 2).sum(-1)
    return (offset - np.sqrt(squared_distances + a[..., -1] + b[..., -1])) / scale
