"""The linear metric on face embeddings."""

import numpy as np
import pandas as pd
import pytest

from kinpipe.evaluation.accuracy import compute_accuracy
from kinpipe.evaluation.auc import compute_mean_auc
from kinpipe.models.photo.cross_validation import add_row_indices
from kinpipe.models.photo.metric_learning import LinearMetric, MetricParams, fit_metric
from tests.helpers.photo_training import make_photo_cohort


def test_metric_learns_heritable_directions_without_test_photos():
    photos, pairs = make_photo_cohort(200)
    rng = np.random.default_rng(0)
    vectors = rng.normal(0, [0.3] * 4 + [3] * 12, (len(photos.table), 16))
    vectors[:, :4] += rng.standard_normal((200, 4))[photos.table["family"]]
    rows = add_row_indices(pairs.table.query("model == 0"), photos)
    test_rows = rows[rows["split"] == "test"]
    masked_vectors = vectors.copy()
    masked_vectors[np.r_[test_rows["a"], test_rows["b"]]] = np.nan
    metric = fit_metric(masked_vectors, rows, MetricParams())
    scores = test_rows.assign(score=metric.score_pairs(vectors, test_rows))
    dot_product_scores = test_rows.assign(score=(vectors[test_rows["a"]] * vectors[test_rows["b"]]).sum(1))
    assert compute_mean_auc(dot_product_scores).value < 0.62
    assert compute_mean_auc(scores).value > 0.8
    assert compute_accuracy(scores).value > 0.72


@pytest.mark.parametrize(
    ("name", "values"), [("shrinkage", (1.0, 0.0)), ("shrinkage", ()), ("emphasis", (-1.0,)), ("crowding", ())]
)
def test_invalid_grid_error_names_parameter_and_values(name, values):
    with pytest.raises(ValueError, match=f"^{name} must be") as raised:
        MetricParams(**{name: values})
    assert str(raised.value).endswith(f"got {list(values)}")


def test_hubness_penalty_is_weighted_rms_of_cohort_cosines():
    cohort = np.array([[1.0, 0], [-1, 0], [1, 0], [0, 1]])
    metric = LinearMetric(np.zeros(2), np.eye(2)).fit_hubness_penalty(cohort, 2)
    scores = metric.score_pairs(cohort, pd.DataFrame({"a": [0, 3], "b": [0, 3]}))
    assert scores == pytest.approx(-np.sqrt([4 * np.sqrt(3 / 4), 4 * np.sqrt(1 / 4)]))
