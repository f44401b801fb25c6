"""AUC and ROC curves of held-out scores. Scores are ranked only within a fold, since models differ between folds.

The AUC is the weighted Mann-Whitney U statistic, computed here because the jackknife needs each row's contribution.
"""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from kinpipe.evaluation.intervals import CHANCE_LEVEL
from kinpipe.evaluation.jackknife import Jackknife, average_statistics, draw_family_pair_noise, factorize_families
from kinpipe.models.classification_metrics import count_concordant_pairs

FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
_STEP_TOLERANCE = 1e-7  # Of a false positive rate. It exceeds rounding error, and selects the top of a vertical step.
RANK_VARIANCE = 1 / 12  # Of a rank that is uniform on [0, 1].
_MIN_BETWEEN_FRACTION = 0.02  # Of the rank variance, between family pairs. Its estimate can reach zero by chance.


def _estimate_between_fraction(rows: pd.DataFrame, family_pair_indices: np.ndarray) -> np.ndarray:
    """Return the fraction of the rank variance that lies between family pairs, for non-kin and for kin.

    More videos of the same families would not reduce this part of the variance.
    """
    ranks = rows.groupby("fold")["score"].rank(pct=True).to_numpy()
    is_kin, weights = (rows[column].to_numpy() for column in ("kin", "weight"))
    folds = pd.factorize(rows["fold"])[0]

    def compute_squared_deviations(groups: np.ndarray) -> np.ndarray:
        return (ranks - (np.bincount(groups, weights * ranks) / np.bincount(groups, weights))[groups]) ** 2

    total_variance = np.average(compute_squared_deviations(folds), weights=weights)
    within_squares = compute_squared_deviations(pd.factorize(folds * len(rows) + family_pair_indices)[0])
    within_variances = np.bincount(is_kin, weights * within_squares) / np.bincount(is_kin, weights)
    return np.maximum(1 - within_variances / max(total_variance, 1e-30), _MIN_BETWEEN_FRACTION)


def _sum_by_class_and_group(
    groups: np.ndarray, is_kin: np.ndarray, weights: np.ndarray, family_pair_indices: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return the row count, total weight and weighted noise sums of non-kin and of kin in each group.

    The shape is (2, group_count, 2 + SIMULATION_COUNT). Rows with zero weight are not counted.
    """
    group_count = groups.max() + 1
    bins = is_kin * group_count + groups
    sums = [np.bincount(bins, values, 2 * group_count) for values in (weights > 0, weights)]
    weight_matrix = coo_array((weights.astype(noise.dtype), (bins, family_pair_indices)), (2 * group_count, len(noise)))
    return np.column_stack([*sums, weight_matrix.tocsr() @ noise]).reshape(2, group_count, -1)


def _compute_group_statistics(totals: np.ndarray, u_statistics: np.ndarray) -> np.ndarray:
    """Return, for each group: 1, its AUC minus 0.5, and the kin minus non-kin mean of each noise simulation.

    `totals` are from `_sum_by_class_and_group`. The row of a group that lacks a class is all zeros.
    """
    has_both_classes = totals[..., 0].min(0) > 0
    class_weights = np.where(has_both_classes, totals[..., 1], 1)
    non_kin_noise, kin_noise = totals[..., 2:] / class_weights[..., None]
    excess_aucs = u_statistics / class_weights.prod(0) - CHANCE_LEVEL
    return has_both_classes[:, None] * np.column_stack([has_both_classes, excess_aucs, kin_noise - non_kin_noise])


def _compute_relation_auc(relation: str, rows: pd.DataFrame, family_count: int) -> Jackknife:
    """Return the mean AUC over the folds of one `relation`. `rows` has its family indices in the columns a and b.

    A cell is the rows of one fold that involve one family. Leaving a family out subtracts its cells from their folds'
    totals, so the cost is linear in the row count.
    """
    a, b, scores, is_kin, weights = (rows[column].to_numpy() for column in ("a", "b", "score", "kin", "weight"))
    family_pair_indices, noise = draw_family_pair_noise(a, b, relation)
    folds = pd.factorize(rows["fold"])[0]
    row_u = weights * count_concordant_pairs(folds, scores, is_kin, weights)
    fold_u = np.bincount(folds, row_u * is_kin)
    fold_totals = _sum_by_class_and_group(folds, is_kin, weights, family_pair_indices, noise)
    fold_statistics = _compute_group_statistics(fold_totals, fold_u)

    cell_rows = np.concatenate(
        [np.arange(len(rows)), np.flatnonzero(a != b)]
    )  # Each row once for each of its families.
    cell_keys, cells = np.unique(folds[cell_rows] * family_count + np.append(a, b[a != b]), return_inverse=True)
    cell_folds, cell_families = np.divmod(cell_keys, family_count)
    cell_is_kin, cell_weights = is_kin[cell_rows], weights[cell_rows]
    within_cell_counts = count_concordant_pairs(cells, scores[cell_rows], cell_is_kin, cell_weights)
    double_counted_u = cell_weights * cell_is_kin * within_cell_counts
    cell_u = np.bincount(cells, row_u[cell_rows] - double_counted_u)
    cell_totals = _sum_by_class_and_group(cells, cell_is_kin, cell_weights, family_pair_indices[cell_rows], noise)
    without_cell = _compute_group_statistics(fold_totals[:, cell_folds] - cell_totals, fold_u[cell_folds] - cell_u)
    cell_count = len(cell_keys)
    incidence = coo_array((np.ones(cell_count), (cell_families, np.arange(cell_count))), (family_count, cell_count))
    sum_deltas = incidence @ (without_cell - fold_statistics[cell_folds])

    sums = fold_statistics.sum(0)
    class_weights = fold_totals[is_kin.astype(int), folds, 1]
    contrast = fold_statistics[folds, 0] * weights / np.maximum(class_weights, 1e-30)
    fold_count = max(sums[0], 1)
    means = sums[1:] / fold_count
    leave_one_out_means = (sums + sum_deltas)[:, 1:] / np.maximum(sums[0] + sum_deltas[:, :1], 1)
    noise_variances = np.array(
        [(np.bincount(family_pair_indices, contrast * mask / fold_count) ** 2).sum() for mask in (~is_kin, is_kin)]
    )
    return Jackknife(
        value=CHANCE_LEVEL + float(means[0]),
        deltas=leave_one_out_means[:, 0] - means[0],
        noise_deltas=leave_one_out_means[:, 1:] - means[1:],
        noise_variance=float(noise_variances.sum()),
        null_variance=float(RANK_VARIANCE * noise_variances @ _estimate_between_fraction(rows, family_pair_indices)),
        is_cross_validated=len(fold_statistics) > 1,
    )


def select_two_class_folds(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `scores` whose fold has both kin and non-kin pairs, and so has an AUC."""
    return scores[scores.groupby("fold")["kin"].transform("nunique") == 2]


def compute_relation_aucs(scores: pd.DataFrame, column: str = "score") -> dict[str, Jackknife]:
    """Return each relation's AUC of `column` in `scores`. The jackknife drops a family's kin and non-kin pairs."""
    family_count, a, b = factorize_families(scores)
    table = scores[["relation", "fold", "kin", "weight"]].assign(score=scores[column], a=a, b=b)
    return {name: _compute_relation_auc(str(name), rows, family_count) for name, rows in table.groupby("relation")}


def compute_mean_auc(scores: pd.DataFrame, column: str = "score") -> Jackknife:
    """Return the unweighted mean over relations of the AUC of `column` in `scores`. Higher is better."""
    return average_statistics(list(compute_relation_aucs(scores, column).values()))


def balance_classes(rows: pd.DataFrame, group_columns: list[str]) -> pd.Series:
    """Return the weights of `rows`, scaled to sum to 1 in each class of each group."""
    return rows["weight"] / rows.groupby([*group_columns, "kin"])["weight"].transform("sum")


def _compute_mean_roc_curve(rows: pd.DataFrame, column: str) -> np.ndarray:
    """Return the ROC curve of `column`, averaged over the folds of `rows`, each of which has both classes.

    scikit-learn takes milliseconds to validate a call, and a study has thousands of folds. So one call gets all folds,
    each ranked below the one before and with equal class weights. Its curve is then the folds' curves in succession.
    """
    from sklearn.metrics import roc_curve  # Slow to import, and `check`, `plan` and `score` need no curve.

    folds, fold_labels = pd.factorize(rows["fold"])
    ranks = rows[column].rank(method="dense") - folds * len(rows)
    fpr, tpr, _ = roc_curve(rows["kin"], ranks, sample_weight=balance_classes(rows, ["fold"]), drop_intermediate=False)
    fold_count = len(fold_labels)
    offsets = np.arange(fold_count)[:, None]
    positions = offsets + FALSE_POSITIVE_RATES + _STEP_TOLERANCE
    return np.clip(np.interp(positions, fold_count * fpr, fold_count * tpr) - offsets, 0, 1).mean(0)


def compute_roc_curves(scores: pd.DataFrame, column: str = "score") -> dict[str, np.ndarray]:
    """Return the ROC curve of `column` in `scores` for each relation, and their `mean`.

    A curve is the true positive rate at each of `FALSE_POSITIVE_RATES`, averaged over the folds with both classes.
    """
    table = scores.loc[scores["weight"] > 0, ["relation", "fold", "kin", "weight", column]]
    curves = {
        str(relation): _compute_mean_roc_curve(select_two_class_folds(rows), column)
        for relation, rows in table.groupby("relation")
    }
    return {**curves, "mean": np.mean(list(curves.values()), axis=0)}


def compute_equal_error_rate(tpr: np.ndarray) -> float:
    """Return the equal error rate of the ROC curve `tpr`, sampled at `FALSE_POSITIVE_RATES`. Lower is better."""
    return float(np.interp(0, tpr + FALSE_POSITIVE_RATES - 1, FALSE_POSITIVE_RATES))
