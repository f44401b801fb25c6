"""Photo metrics whose scores are relative scores, as `kinpipe.inference.relative_scores` defines them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from kinpipe.inference.relative_scores import compute_reference_distance
from kinpipe.models.photo.metric_learning import LinearMetric, MetricParams, fit_metric


def fit_relative_metric(
    vectors: np.ndarray, rows: pd.DataFrame, reference_pairs: pd.DataFrame, params: MetricParams
) -> LinearMetric:
    """Fit a metric to one model's `rows`, whose `a` and `b` index `vectors`. Its scale is (0, reference distance)."""
    metric = replace(fit_metric(vectors, rows, params), scale=(0.0, 1.0))
    distances = -metric.score_pairs(vectors, reference_pairs)
    return replace(metric, scale=(0.0, compute_reference_distance(distances, reference_pairs)))


def fit_fold_metrics(
    vectors: np.ndarray, pairs: pd.DataFrame, reference_pairs: pd.DataFrame, params: MetricParams
) -> Iterator[tuple[LinearMetric, pd.DataFrame]]:
    """Yield the relative metric and the test rows of each model in `pairs`."""
    for _, rows in pairs.groupby("model"):
        yield fit_relative_metric(vectors, rows, reference_pairs, params), rows[rows["split"] == "test"]
