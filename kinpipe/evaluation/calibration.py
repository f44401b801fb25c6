"""Fits the map from held-out scores to likelihood ratios, and measures its cost. docs/verify.md has the method.

Each table of `scores` has the columns score, kin, weight, family_a and family_b.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from kinpipe.evaluation.jackknife import factorize_families
from kinpipe.evaluation.likelihood import Calibration, compute_cllr

_BOOTSTRAP_COUNT = 200
_CROSS_VALIDATION_FOLD_COUNT = 10
_SCORE_RANGE_QUANTILES = (0.01, 0.99)
# Platt's label smoothing uses 1. A small study that passes the test against chance has often overestimated its
# separation, and 3 keeps most such simulated studies under a Cllr of 1, at a cost of 0.02 to a strong signal.
_PSEUDO_FAMILY_COUNT = 3


def count_kin_families(scores: pd.DataFrame) -> int:
    """Return the number of families that have a kin pair in `scores`."""
    return int(scores.loc[scores["kin"], "family_a"].nunique())


def _fit_log_ratio(score: np.ndarray, kin: np.ndarray, weight: np.ndarray, family_count: int) -> np.ndarray:
    """Return the slope and intercept of the log likelihood ratio, which are 0 if a class has no weight.

    This is unpenalized logistic regression with equal class weights. Labels are smoothed by an amount that falls with
    `family_count`, which keeps the slope finite for separable scores and does not depend on the scores' unit.
    """
    class_weights = np.bincount(kin, weight, minlength=2)
    if not class_weights.all() or not np.ptp(score):
        return np.zeros(2)
    balanced_weight = weight / class_weights[kin.astype(int)]
    smoothing = _PSEUDO_FAMILY_COUNT / (family_count + 2 * _PSEUDO_FAMILY_COUNT)
    mean, std = score.mean(), score.std()
    regression = LogisticRegression(C=np.inf, tol=1e-6).fit(
        np.tile((score - mean) / std, 2)[:, None],
        np.concatenate([kin, ~kin]),
        np.concatenate([(1 - smoothing) * balanced_weight, smoothing * balanced_weight]),
    )
    slope = regression.coef_[0, 0] / std
    return np.array([slope, regression.intercept_[0] - slope * mean])


def _get_arrays(scores: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return scores["score"].to_numpy(float), scores["kin"].to_numpy(bool), scores["weight"].to_numpy(float)


def fit_calibration(scores: pd.DataFrame, bootstrap_count: int = _BOOTSTRAP_COUNT) -> Calibration:
    """Fit a calibration to `scores`, and to `bootstrap_count` resamples of their families for its interval."""
    family_count, a, b = factorize_families(scores)
    score, kin, weight = _get_arrays(scores)
    rng = np.random.default_rng(0)
    resamples = rng.multinomial(family_count, np.full(family_count, 1 / family_count), bootstrap_count)
    kin_family_count = count_kin_families(scores)
    coefficients = [
        _fit_log_ratio(score, kin, weight * multiplicity[a] * np.where(a == b, 1, multiplicity[b]), kin_family_count)
        for multiplicity in (np.ones(family_count), *resamples)
    ]
    return Calibration(np.array(coefficients), np.quantile(score, _SCORE_RANGE_QUANTILES))


def cross_validate_cllr(scores: pd.DataFrame) -> float:
    """Return the Cllr of `scores`, with each pair's ratio from a calibration that excludes its first family."""
    _, a, b = factorize_families(scores)
    score, kin, weight = _get_arrays(scores)
    fold_a, fold_b = a % _CROSS_VALIDATION_FOLD_COUNT, b % _CROSS_VALIDATION_FOLD_COUNT
    log_ratios = np.zeros(len(scores))
    for fold in np.unique(fold_a):
        training = scores[(fold_a != fold) & (fold_b != fold)]
        if len(training):
            calibration = fit_calibration(training, bootstrap_count=0)
            log_ratios[fold_a == fold] = calibration.compute_log_ratios(score[fold_a == fold])
    return compute_cllr(log_ratios, kin, weight)
