"""Metrics at one threshold: the balanced accuracy, and the true accept rate (TAR) at fixed false accept rates (FAR)."""

from dataclasses import replace

import numpy as np
import pandas as pd

from kinpipe.evaluation.auc import balance_classes, compute_relation_aucs
from kinpipe.evaluation.jackknife import Jackknife
from kinpipe.models.classification_metrics import select_threshold
from kinpipe.protocol.tables import Scores

DECISION_COLUMN = "predicted_kin"
FALSE_ACCEPT_RATES = (0.1, 0.01, 0.001)
# A FAR is supported if it allows this many false accepts. The true rate then has a standard error of about a third.
_MIN_FALSE_ACCEPT_COUNT = 10


def _select_threshold_by_rank(scores: np.ndarray, is_kin: np.ndarray, weights: np.ndarray) -> float:
    """Apply `select_threshold` to the weighted ranks of `scores`, and return the score at the selected rank.

    Its kernel scales with the standard deviation, which the long tail of log-likelihood ratios would inflate.
    """
    levels, level_indices = np.unique(scores, return_inverse=True)
    level_weights = np.bincount(level_indices, weights)
    ranks = np.cumsum(level_weights) - level_weights / 2
    return float(np.interp(select_threshold(ranks[level_indices], is_kin, weights), ranks, levels))


def add_decisions(scores: Scores) -> Scores:
    """Return `scores` with `DECISION_COLUMN`: whether a row exceeds the threshold of its model.

    That threshold maximizes the balanced accuracy of the model's validation rows. No test row affects it.
    """
    rows = scores.table
    validation_rows = rows[rows["split"] == "val"]
    values, is_kin = (validation_rows[column].to_numpy() for column in ("score", "kin"))
    weights = balance_classes(validation_rows, ["model"]).to_numpy()
    thresholds = {
        model: _select_threshold_by_rank(values[indices], is_kin[indices], weights[indices])
        for model, indices in validation_rows.groupby("model").indices.items()
    }
    is_accepted = rows["score"] > rows["model"].map(thresholds.__getitem__)
    return replace(scores, table=rows.assign(**{DECISION_COLUMN: is_accepted}))


def compute_balanced_accuracies(test_rows: pd.DataFrame) -> dict[str, Jackknife]:
    """Return each relation's mean of sensitivity and specificity in `test_rows`, averaged over folds.

    It is computed as the AUC of the binary `DECISION_COLUMN`, which it equals.
    """
    return compute_relation_aucs(test_rows.astype({DECISION_COLUMN: float}), DECISION_COLUMN)


def compute_true_accept_rates(test_rows: pd.DataFrame) -> dict[float, float | None]:
    """Return the highest TAR of `test_rows` within each of `FALSE_ACCEPT_RATES`, or None if too few pairs support it.

    One fold has too few non-kin pairs, so the folds are pooled. Each model's scores are already normalized without
    its test pairs. As in the mean AUC, the relations have equal weight, and so have the folds of one relation.
    """
    from sklearn.metrics import roc_curve  # Slow to import, and `check`, `plan` and `score` need no curve.

    fold_counts = test_rows.groupby("relation")["fold"].transform("nunique").astype(float)
    rows = test_rows.assign(weight=balance_classes(test_rows, ["relation", "fold"]) / fold_counts)
    pair_weights = rows[~rows["kin"]].groupby(["subject_a", "subject_b"])["weight"].sum()
    effective_count = pair_weights.sum() ** 2 / (pair_weights**2).sum()  # Kish's effective sample size.
    fpr, tpr, _ = roc_curve(rows["kin"], rows["score"], sample_weight=rows["weight"], drop_intermediate=False)
    return {
        far: float(tpr[np.searchsorted(fpr, far + 1e-9) - 1])
        if far * effective_count + 1e-9 >= _MIN_FALSE_ACCEPT_COUNT
        else None
        for far in FALSE_ACCEPT_RATES
    }
