"""Controls for the visit by stratification. Heart rate depends on the day, and relatives often come together."""

import numpy as np
import pandas as pd

from kinpipe.evaluation.auc import select_two_class_folds

_SHARING_Z = 1.28  # One-sided p < 0.1. It is lenient because stratifying without need only costs some pairs.


def compare_visits(visits: pd.Series, sample_indices: np.ndarray) -> np.ndarray:
    """Return 1 where both `(2, pairs)` `sample_indices` have one of `visits`, 0 where they differ, NaN if unknown."""
    first, second = pd.factorize(visits)[0][sample_indices]
    return np.where((first < 0) | (second < 0), np.nan, first == second)


def _do_relatives_share_visits(known: pd.DataFrame) -> bool:
    """Return whether kin rows share a visit more often than the non-kin rate explains, by a binomial z-test."""
    kin, non_kin = known[known["kin"]], known[~known["kin"]]
    if kin.empty or non_kin.empty:
        return False
    kin_rate, non_kin_rate = (np.average(rows["visit"], weights=rows["weight"]) for rows in (kin, non_kin))
    standard_error = np.sqrt(non_kin_rate * (1 - non_kin_rate) / kin["family_a"].nunique())
    return bool(kin_rate - non_kin_rate > _SHARING_Z * standard_error)


def stratify_by_visit(test_rows: pd.DataFrame) -> pd.DataFrame:
    """Return the test rows that can be compared without bias from the column `visit`.

    If relatives share visits, each fold is split in two, so that a pair from one visit is ranked only against other
    such pairs. Otherwise all of `test_rows` are returned.
    """
    known = test_rows.dropna(subset="visit")
    if not _do_relatives_share_visits(known):
        return test_rows
    return select_two_class_folds(known.assign(fold=2 * known["fold"] + known["visit"].astype(int)))
