"""The AUC, the ROC curve, the accuracy and their jackknife, against known answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score, roc_curve

from kinpipe import api
from kinpipe.evaluation.accuracy import compute_accuracy
from kinpipe.evaluation.auc import FALSE_POSITIVE_RATES, compute_mean_auc, compute_roc_curves
from kinpipe.evaluation.intervals import index_intervals
from kinpipe.models.classification_metrics import select_threshold
from kinpipe.runtime.errors import KinpipeError
from tests.helpers.scores import draw_family_traits, make_gaussian_scores, score_by_features


@pytest.fixture(scope="module")
def scored_rows():
    return score_by_features(draw_family_traits(0.7, np.random.default_rng(0))).table.query("split == 'test'")


def compute_reference_auc(rows):
    folds = [fold for _, fold in rows.groupby("fold") if fold["kin"].nunique() == 2]
    aucs = [roc_auc_score(fold["kin"], fold["score"], sample_weight=fold["weight"]) for fold in folds]
    return pd.Series(aucs).groupby([fold["relation"].iloc[0] for fold in folds]).mean().mean()


def test_mean_auc_matches_brute_force_and_ignores_the_scale_of_each_fold(scored_rows):
    folds = scored_rows["fold"]
    auc = compute_mean_auc(scored_rows.assign(score=scored_rows["score"] * (1 + folds) + 9 * folds))
    assert auc.value == pytest.approx(compute_reference_auc(scored_rows))


@pytest.mark.parametrize("family", [0, 31])
def test_auc_jackknife_matches_brute_force(family, scored_rows):
    folds = scored_rows["fold"]
    auc = compute_mean_auc(scored_rows.assign(score=scored_rows["score"] * (1 + folds) + 9 * folds))
    expected = compute_reference_auc(scored_rows.query("family_a != @family and family_b != @family"))
    assert auc.value + auc.deltas[family] == pytest.approx(expected)


def test_interval_of_a_relation_ignores_other_relations_and_row_order(scored_rows):
    all_metrics = api.metrics(scored_rows)
    brother_metrics = api.metrics(scored_rows.query("relation == 'B-B'").sample(frac=1, random_state=0))
    for bound in ("ci_low", "ci_high"):
        assert index_intervals(all_metrics)["B-B"][bound] == brother_metrics[bound]
        assert index_intervals(brother_metrics)["B-B"][bound] == brother_metrics[bound]


def test_roc_curve_has_weighted_steps_and_interpolates_ties():
    rows = pd.DataFrame({"score": [3, 2, 2, 1], "kin": [True, True, False, False], "weight": [1.0, 3, 1, 1]})
    curve = compute_roc_curves(rows.assign(relation="F-S", fold=0))["mean"]
    assert curve[[0, 25, 50, 100]] == pytest.approx([0.25, 0.625, 1, 1])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), fold_count=st.integers(1, 12), decimals=st.integers(0, 3), is_weighted=st.booleans())
def test_roc_curve_is_the_mean_of_the_curves_of_the_folds(seed, fold_count, decimals, is_weighted):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"fold": np.repeat(7 * np.arange(fold_count), 20), "kin": [True, False] * 10 * fold_count})
    rows["score"] = rng.normal(rows["kin"]).round(decimals)
    rows["weight"] = rng.uniform(0.1, 2, len(rows)) if is_weighted else 1.0
    expected_curves = []
    for _, fold in rows.groupby("fold"):
        fpr, tpr, _ = roc_curve(fold["kin"], fold["score"], sample_weight=fold["weight"])
        expected_curves.append(np.interp(FALSE_POSITIVE_RATES + 1e-12, fpr, tpr))
    curve = compute_roc_curves(rows.sample(frac=1, random_state=seed).assign(relation="F-S"))["mean"]
    assert curve == pytest.approx(np.mean(expected_curves, axis=0), abs=1e-5)


@pytest.mark.parametrize(("weight", "message"), [(-1, "got -1"), (np.inf, "got inf"), (0, "needs both")])
def test_metrics_rejects_invalid_weights(weight, message):
    rows = make_gaussian_scores()
    with pytest.raises(KinpipeError, match=message):
        api.metrics(rows.assign(weight=np.where(rows["kin"], weight, 1)))


def test_auc_interval_of_gaussian_scores_has_the_hanley_mcneil_width():
    metrics = api.metrics(make_gaussian_scores())
    assert metrics["ci_low"] < ndtr(1 / np.sqrt(2)) < metrics["ci_high"]
    # The pairs are independent, so their standard error of 0.0067 holds, within the jackknife's own noise.
    assert metrics["ci_high"] - metrics["ci_low"] == pytest.approx(2 * 1.97 * 0.0067, rel=0.12)


def test_equal_error_rate_of_gaussian_scores():
    assert index_intervals(api.metrics(make_gaussian_scores()))["mean"]["eer"] == pytest.approx(ndtr(-0.5), abs=0.015)


def test_untested_relation_has_no_auc():
    assert api.metrics(make_gaussian_scores())["F-S"] is None


@pytest.fixture
def thresholded_rows():
    rows = make_gaussian_scores().head(4000)
    return rows.assign(score=rows["score"] - select_threshold(rows["score"].to_numpy(), rows["kin"].to_numpy()))


def test_accuracy_of_gaussian_scores(thresholded_rows):
    assert compute_accuracy(thresholded_rows).value == pytest.approx(ndtr(0.5), abs=0.02)


def test_accuracy_jackknife_matches_brute_force(thresholded_rows):
    statistic = compute_accuracy(thresholded_rows)
    expected = compute_accuracy(thresholded_rows.query("family_a != 3 and family_b != 3")).value
    assert statistic.value + statistic.deltas[3] == pytest.approx(expected)
