"""The weighted AUC, the decision threshold and the confusion matrix."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinpipe.models.classification_metrics import compute_confusion_matrix, compute_weighted_auc, select_threshold
from tests.helpers.scores import make_gaussian_scores


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.floats(0.1, 3)), max_size=30))
def test_auc_is_the_weighted_fraction_of_concordant_pairs(rows):
    scores, is_kin, weights = map(np.array, zip(*rows, (2, True, 1.0), (2, False, 1.0), strict=True))
    concordance = (1 + np.sign(scores[is_kin, None] - scores[~is_kin])) / 2
    expected = np.average(concordance, weights=np.outer(weights[is_kin], weights[~is_kin]))
    assert compute_weighted_auc(scores * 1.0, is_kin, weights) == pytest.approx(expected)


def test_threshold_of_gaussian_scores_is_midway_between_the_classes():
    balanced = make_gaussian_scores().head(4000)
    assert select_threshold(balanced["score"].to_numpy(), balanced["kin"].to_numpy()) == pytest.approx(0.5, abs=0.15)


def test_confusion_matrix_predicts_kin_above_zero():
    scores = pd.DataFrame({"kin": [True] * 3 + [False] * 7, "score": [1, 0, -1, 1, 1, 1, 0, -1, -1, -1]})
    assert compute_confusion_matrix(scores) == {
        "kin_as_kin": 1,
        "kin_as_non_kin": 2,
        "non_kin_as_kin": 3,
        "non_kin_as_non_kin": 4,
    }
