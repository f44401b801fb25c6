"""Stacking: linear combinations of scores, fitted after training on the held-out rows of other families."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

_MAX_FIT_ROW_COUNT = 40_000  # Ample for a few coefficients, and more than a study of UvA-NEMO's size has.
_RIDGE = 1e-3  # Relative to a z-score's variance. It regularizes nearly collinear scores.


def iter_stacking_masks(rows: pd.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each model, a mask of its test `rows` and a mask of the rows that share no family with them.

    One model's validation families are too few to fit on, so the second mask includes the other models' validation
    and test rows.
    """
    a, b, models, is_kin = (rows[column].to_numpy() for column in ("family_a", "family_b", "model", "kin"))
    is_test_split = (rows["split"] == "test").to_numpy()
    uniform_draws = np.random.default_rng(0).random(len(rows))
    for model in np.unique(models[is_test_split]):
        is_test = is_test_split & (models == model)
        test_families = np.union1d(a[is_test], b[is_test])
        is_fit = ~np.isin(a, test_families) & ~np.isin(b, test_families)
        is_fit &= uniform_draws * is_fit.sum() < _MAX_FIT_ROW_COUNT
        has_both_classes = 0 < is_kin[is_fit].sum() < is_fit.sum()  # False only under a leaky protocol.
        yield is_test, is_fit if has_both_classes else ~is_test_split & (models == model)


def combine_with_lda(scores: np.ndarray, is_kin: np.ndarray, is_fit: np.ndarray) -> np.ndarray:
    """Return the projection of `scores` on Fisher's linear discriminant (LDA), with equal class weights.

    Args:
        scores: Shape (row_count, score_count).
        is_kin: Class of each row, shape (row_count,).
        is_fit: Mask of the rows on which the discriminant is fitted, shape (row_count,).
    """
    scaled = scores / (scores[is_fit].std(0) + 1e-9)
    kin, non_kin = (scaled[is_fit & mask] for mask in (is_kin, ~is_kin))
    covariance = (np.cov(kin.T, bias=True) + np.cov(non_kin.T, bias=True)) / 2
    return scaled @ np.linalg.solve(covariance + _RIDGE * np.eye(len(covariance)), kin.mean(0) - non_kin.mean(0))
