"""Cllr, the calibration's fit, and the final model's threshold on unseen families."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.final_model import evaluate_model, train_photo_model, train_video_model
from kinpipe.evaluation.calibration import cross_validate_cllr, fit_calibration
from kinpipe.evaluation.likelihood import compute_cllr


def simulate_scores(family_count, separation, seed=0):
    """Return one kin and one non-kin pair for each family, with unit variance and means `separation` apart."""
    families = np.arange(family_count)
    kin = np.repeat([True, False], family_count)
    score = np.random.default_rng(seed).standard_normal(len(kin)) + separation * kin
    family_b = np.concatenate([families, np.roll(families, 1)])
    return pd.DataFrame(
        {"score": score, "kin": kin, "weight": 1.0, "family_a": np.tile(families, 2), "family_b": family_b}
    )


@pytest.fixture(scope="module")
def gaussian_calibration():
    """A calibration on enough families for label smoothing to be negligible."""
    return fit_calibration(simulate_scores(4000, 1), bootstrap_count=40)


@pytest.mark.parametrize(("ratio", "expected"), [(1, 1), (3, np.log2(4 / 3)), (1 / 3, 2)])
def test_cllr_of_constant_ratios(ratio, expected):
    kin = np.array([True, False, False])
    assert compute_cllr(np.where(kin, 1, -1) * np.log(ratio), kin, np.ones(3)) == pytest.approx(expected)


def test_cllr_weights_classes_equally():
    kin = np.arange(10) < 1
    assert compute_cllr(np.full(10, np.log(3)), kin, np.ones(10)) == pytest.approx((np.log2(4 / 3) + 2) / 2)


def test_separable_scores_give_the_smoothed_ratio():
    scores = simulate_scores(12, 0).assign(score=lambda table: table["kin"].astype(float))
    ratios = np.exp(fit_calibration(scores, bootstrap_count=0).compute_log_ratios(np.array([0.0, 1.0])))
    assert ratios == pytest.approx([3 / 15, 15 / 3], rel=1e-3)


@pytest.mark.parametrize("score", [-1, 0.5, 2])
def test_ratio_of_gaussian_scores_is_the_true_one(score, gaussian_calibration):
    ratio, low, high = gaussian_calibration.compute_likelihood_ratio(score)
    assert ratio == pytest.approx(np.exp(score - 0.5), rel=0.12)
    assert low < ratio < high < 1.5 * low


def test_ratio_is_constant_beyond_the_held_out_scores(gaussian_calibration):
    assert gaussian_calibration.compute_likelihood_ratio(50) == gaussian_calibration.compute_likelihood_ratio(5)


def test_constant_scores_give_a_ratio_of_1():
    assert fit_calibration(simulate_scores(12, 0).assign(score=0.0)).compute_likelihood_ratio(5) == (1, 1, 1)


@settings(max_examples=15)
@given(st.floats(-100, 100), st.floats(1e-3, 1e3), st.integers(0, 99))
def test_ratios_do_not_depend_on_the_unit_of_scores(offset, unit, seed):
    scores = simulate_scores(12, 2, seed)
    rescaled_scores = scores.assign(score=(scores["score"] - offset) / unit)
    expected, actual = (
        fit_calibration(table, bootstrap_count=0).compute_log_ratios(table["score"].to_numpy())
        for table in (scores, rescaled_scores)
    )
    assert actual == pytest.approx(expected, abs=1e-3)


def test_held_out_cllr_of_gaussian_scores():
    # The true ratio of unit-variance Gaussians 2 apart has a Cllr of 0.514.
    assert cross_validate_cllr(simulate_scores(3000, 2)) == pytest.approx(0.514, abs=0.03)


def test_held_out_cllr_without_signal_exceeds_1_on_average():
    assert np.mean([cross_validate_cllr(simulate_scores(10, 0, seed)) for seed in range(8)]) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "train_model",
    [lambda rng: train_video_model(14, 0.99, rng, "harmonics"), lambda rng: train_photo_model(12, 0.85, rng)],
    ids=["videos", "photos"],
)
def test_final_model_of_a_small_study_is_calibrated_on_unseen_families(train_model):
    metrics = evaluate_model(*train_model(np.random.default_rng(0)))
    assert metrics["accuracy_loss"] < 0.05
    assert metrics["cllr"] < 0.8
