"""Compares a study's model with the PLDA baseline, on the same test pairs."""

from dataclasses import dataclass

import pandas as pd

from kinpipe.evaluation.auc import compute_mean_auc
from kinpipe.evaluation.intervals import Estimate, estimate_difference_interval, estimate_proportion_interval


@dataclass(frozen=True)
class BaselineResult:
    """Mean AUCs on the test pairs, with intervals at the level `confidence`.

    Attributes:
        model: That of the study's model.
        baseline: That of PLDA.
        difference: The model's minus PLDA's, with its paired interval.
    """

    model: Estimate
    baseline: Estimate
    difference: Estimate
    confidence: float


def compare_with_baseline(test_rows: pd.DataFrame, baseline_rows: pd.DataFrame, confidence: float) -> BaselineResult:
    """Compare the scores of `test_rows` with `baseline_rows`, which are the same pairs, at the level `confidence`."""
    model, baseline = compute_mean_auc(test_rows), compute_mean_auc(baseline_rows)
    return BaselineResult(
        estimate_proportion_interval(model, confidence),
        estimate_proportion_interval(baseline, confidence),
        estimate_difference_interval(model - baseline, confidence=confidence),
        confidence,
    )
