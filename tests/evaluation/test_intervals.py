"""Confidence intervals and tests, against known answers and in simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from kinpipe.evaluation.accuracy import compute_accuracy
from kinpipe.evaluation.auc import compute_mean_auc
from kinpipe.evaluation.intervals import (
    compute_wilson_interval,
    estimate_difference_interval,
    estimate_proportion_interval,
)
from tests.helpers.scores import make_synthetic_scores


def compute_binomial_accuracy(success_count, trial_count):
    """Return the accuracy of independent trials, one for each family."""
    family_ids = np.arange(trial_count)
    score = np.where(family_ids < success_count, 1.0, -1.0)
    return compute_accuracy(pd.DataFrame({"score": score, "kin": True, "family_a": family_ids, "family_b": family_ids}))


def test_wilson_interval_of_8_in_10():
    assert compute_wilson_interval(0.8, 1.96 / (2 * np.sqrt(10))) == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_independent_trials_have_the_binomial_variance():
    statistic = compute_binomial_accuracy(320, 400)
    assert statistic.variance == pytest.approx(0.8 * 0.2 / 399, rel=0.02)
    assert statistic.degrees_of_freedom == pytest.approx(399, rel=0.2)


def test_independent_trials_have_the_wilson_interval():
    estimate = estimate_proportion_interval(compute_binomial_accuracy(320, 400))
    assert estimate.low == pytest.approx(0.758, abs=0.001)
    assert estimate.high == pytest.approx(0.836, abs=0.001)


def test_perfect_accuracy_has_a_nonzero_interval():
    assert estimate_proportion_interval(compute_binomial_accuracy(8, 8)).low == pytest.approx(
        0.66, abs=0.02
    )  # Wilson's is 0.676.


@pytest.mark.parametrize(("comparison_count", "critical_t"), [(1, 1.966), (5, 2.588)])
def test_paired_difference_has_the_bonferroni_corrected_t_interval(comparison_count, critical_t):
    difference = compute_binomial_accuracy(320, 400) - compute_binomial_accuracy(280, 400)
    expected = 0.1 + critical_t * np.sqrt(0.1 * 0.9 / 399)
    assert estimate_difference_interval(difference, comparison_count).high == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize(("shift", "min_rejection_rate", "max_rejection_rate"), [(0, 0, 0.065), (0.5, 0.851, 1)])
def test_auc_inference_is_calibrated_in_simulation(shift, min_rejection_rate, max_rejection_rate):
    rng = np.random.default_rng(1)
    tables = [make_synthetic_scores(shift, rng).table for _ in range(120)]
    estimates = pd.DataFrame([vars(estimate_proportion_interval(compute_mean_auc(rows))) for rows in tables])
    true_auc = ndtr(shift / np.sqrt(2))
    assert estimates["value"].mean() == pytest.approx(true_auc, abs=0.01)
    # These scores are not learned, so the inflation of 1.2 for cross-validation appears as excess width.
    relative_width = (estimates["high"] - estimates["low"]).mean() / (2 * 1.96 * estimates["value"].std())
    assert relative_width == pytest.approx(1.2, abs=0.15)
    assert ((estimates["low"] <= true_auc) & (true_auc <= estimates["high"])).mean() >= 0.92
    assert min_rejection_rate <= (estimates["p_value"] < 0.05).mean() <= max_rejection_rate
