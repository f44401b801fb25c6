"""Samples class-balanced batches of window pairs, with one random generator for each model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

NOISE_OFFSET_COUNT = 1 << 20  # Each step reads its noise from a shared table, at a random offset below this.
# Candidates for each negative pair. If a batch has half of all subjects, 99% of draws find one with both in the batch.
_NEGATIVE_CANDIDATE_COUNT = 16
_NO_WINDOW = -1


@dataclass
class PairSet:
    """Pairs of videos. The windows of a video have consecutive indices.

    Attributes:
        first_windows: Index of each video's first window, shape (2, pair_count).
        window_counts: Number of windows of each video, shape (2, pair_count).
        subject_ids: Subject of each video, shape (2, pair_count).
        family_ids: Family of each video, shape (2, pair_count).
        is_kin: Boolean label, shape (pair_count,).
        weights: Sampling weight, shape (pair_count,).
    """

    first_windows: np.ndarray
    window_counts: np.ndarray
    subject_ids: np.ndarray
    family_ids: np.ndarray
    is_kin: np.ndarray
    weights: np.ndarray

    def select_pairs(self, pair_indices: np.ndarray) -> "PairSet":
        """Return the pairs at `pair_indices`."""
        return PairSet(*(array[..., pair_indices] for array in vars(self).values()))


@dataclass
class TrainingTask:
    """The training pairs, validation pairs and seed of one model."""

    train: PairSet
    val: PairSet
    seed: int


class Batches(NamedTuple):
    """Batches of several models, shape (step_count, model_count, 2 * batch_size) unless noted.

    The last axis lists the first video of every pair, then the second. Within each half, kin pairs come first.

    Attributes:
        unique_windows: Indices of the batch's distinct windows, padded with its first, so never with a test window.
        inverse_indices: For each video, the position of its window in `unique_windows`.
        family_ids: Family of each video.
        noise_offsets: Offset into the noise table, shape (step_count, model_count, 1).
    """

    unique_windows: np.ndarray
    inverse_indices: np.ndarray
    family_ids: np.ndarray
    noise_offsets: np.ndarray


def make_batch_labels(batch_size: int) -> np.ndarray:
    """Return the labels that every batch has, shape (batch_size,): True for the first half, rounded up."""
    return np.arange(batch_size) < (batch_size + 1) // 2


class PairSampler:
    """Draws pairs in proportion to their weight within each class, and one window of each video uniformly.

    With `reuse_windows`, negative pairs are preferably drawn among the subjects of the batch's kin pairs, and use the
    same windows, which nearly halves the number to embed. Every drawn pair is still one of `pairs`.
    """

    def __init__(self, pairs: PairSet, seed: int, reuse_windows: bool = False) -> None:
        self._pairs = PairSet(*map(np.ascontiguousarray, vars(pairs).values()))  # Otherwise each `take` copies them.
        self._rng = np.random.default_rng(seed)
        self._reuse_windows = reuse_windows
        self._subject_count = pairs.subject_ids.max() + 1
        self._order = np.argsort(pairs.is_kin, kind="stable")
        probabilities = pairs.weights / np.bincount(pairs.is_kin, pairs.weights)[pairs.is_kin.astype(int)]
        # Negative pairs cover [0, 1), and kin pairs [1, 2).
        self._cumulative_probabilities = np.cumsum(probabilities[self._order])[:-1]

    def _select_pairs(self, uniform: np.ndarray, is_kin: np.ndarray | bool) -> np.ndarray:
        """Map `uniform` variates to indices of pairs of class `is_kin`, by inverse transform sampling."""
        return self._order[np.searchsorted(self._cumulative_probabilities, uniform + is_kin)]

    def _select_windows(self, uniform: np.ndarray, pair_indices: np.ndarray) -> np.ndarray:
        """Map `uniform` variates to a window index for both videos of each pair."""
        offsets = (uniform * self._pairs.window_counts.take(pair_indices, 1)).astype(int)
        return self._pairs.first_windows.take(pair_indices, 1) + offsets

    def _draw_in_batch_negatives(
        self, kin_pair_indices: np.ndarray, kin_windows: np.ndarray, negative_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the pair indices and window indices of `negative_count` negative pairs for each step.

        Args:
            kin_pair_indices: Shape (step_count, kin_count).
            kin_windows: The windows drawn for those pairs, shape (2, step_count, kin_count).
            negative_count: Negative pairs in a batch.
        """
        step_count = len(kin_pair_indices)
        step_offsets = self._subject_count * np.arange(step_count)[:, None]
        subject_ids = self._pairs.subject_ids
        # The window of each step and subject. `take` on a flat table is much faster than indexing two axes.
        window_table = np.full(step_count * self._subject_count, _NO_WINDOW)
        window_table[step_offsets + subject_ids.take(kin_pair_indices, 1)] = kin_windows
        uniform = self._rng.random((_NEGATIVE_CANDIDATE_COUNT, step_count, negative_count))
        candidates = self._select_pairs(uniform, is_kin=False)
        in_batch_counts = (window_table.take(step_offsets + subject_ids.take(candidates, 1)) != _NO_WINDOW).sum(0)
        pair_indices = np.take_along_axis(candidates, in_batch_counts.argmax(0)[None], 0)[0]
        reused_windows = window_table.take(step_offsets + subject_ids.take(pair_indices, 1))
        new_windows = self._select_windows(self._rng.random(reused_windows.shape), pair_indices)
        return pair_indices, np.where(reused_windows == _NO_WINDOW, new_windows, reused_windows)

    def draw(self, step_count: int, batch_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw `step_count` batches of `batch_size` pairs.

        Returns:
            Window indices and family ids, each of shape (step_count, 2 * batch_size), and noise offsets, shape
            (step_count, 1).
        """
        is_kin = make_batch_labels(batch_size)
        uniform = self._rng.random((3, step_count, batch_size))
        pair_indices = self._select_pairs(uniform[2], is_kin)
        windows = self._select_windows(uniform[:2], pair_indices)
        if self._reuse_windows:
            pair_indices[:, ~is_kin], windows[..., ~is_kin] = self._draw_in_batch_negatives(
                pair_indices[:, is_kin], windows[..., is_kin], (~is_kin).sum()
            )
        noise_offsets = self._rng.integers(NOISE_OFFSET_COUNT, size=(step_count, 1))
        return np.hstack(list(windows)), np.hstack(list(self._pairs.family_ids[:, pair_indices])), noise_offsets


def draw_batches(samplers: list[PairSampler], step_count: int, batch_size: int) -> Batches:
    """Draw `step_count` batches of `batch_size` pairs from each of `samplers`, and deduplicate their windows."""
    fields = zip(*(sampler.draw(step_count, batch_size) for sampler in samplers), strict=True)
    windows, family_ids, noise_offsets = (np.stack(arrays, axis=1) for arrays in fields)
    # `np.unique(..., return_inverse=True)` along the last axis.
    order = np.argsort(windows, axis=-1)
    sorted_windows = np.take_along_axis(windows, order, -1)
    ranks = np.cumsum(np.diff(sorted_windows, prepend=-1) != 0, axis=-1) - 1
    unique_windows = sorted_windows[..., :1].repeat(windows.shape[-1], -1)
    inverse_indices = np.empty_like(windows)
    np.put_along_axis(unique_windows, ranks, sorted_windows, -1)
    np.put_along_axis(inverse_indices, order, ranks, -1)
    return Batches(unique_windows, inverse_indices, family_ids, noise_offsets)
