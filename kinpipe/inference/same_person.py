"""Detects two photos of the same person, by the encoder's embeddings. The kinship metric scores them as kin."""

import numpy as np

from kinpipe.inference.model_file import TrainedModel

_KIN_QUANTILE = 0.98  # The fraction of training kin pairs that must fall below the threshold.
_MAX_THRESHOLD = 0.9999  # So that identical images always exceed it.


def fit_same_person_threshold(embeddings_a: np.ndarray, embeddings_b: np.ndarray) -> float:
    """Return the cosine threshold, from both sides of the kin pairs as unit vectors, shape (pair_count, dimension)."""
    cosines = (embeddings_a * embeddings_b).sum(1)
    return min(float(np.quantile(cosines, _KIN_QUANTILE)), _MAX_THRESHOLD)


def match_identities(model: TrainedModel, embeddings_a: np.ndarray, embeddings_b: np.ndarray) -> np.ndarray:
    """Return whether each pair of faces is more similar than relatives are, shape (count_a, count_b).

    Args:
        model: A photo model, which holds the threshold.
        embeddings_a: The encoder's unit vectors, shape (count_a, dimension).
        embeddings_b: The encoder's unit vectors, shape (count_b, dimension).
    """
    return embeddings_a @ embeddings_b.T > model.preprocessing["same_person_cosine"]
