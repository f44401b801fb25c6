"""The contents of metrics/roc.csv, faces_roc.csv and faces.json, under the keys that the manual documents."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from kinpipe.datasets.relations import RELATIONS
from kinpipe.evaluation.accuracy import estimate_accuracy
from kinpipe.evaluation.auc import FALSE_POSITIVE_RATES
from kinpipe.evaluation.breakdowns import PhotoBreakdowns
from kinpipe.evaluation.summary import EvaluationSummary, get_provenance_metrics
from kinpipe.evaluation.verdict import VerdictReport
from kinpipe.protocol.tables import Scores
from kinpipe.runtime.tables import Metadata


def build_roc_table(summary: EvaluationSummary) -> pd.DataFrame:
    """Return roc.csv for `summary`: a column of true positive rates for each relation, empty if it has no fold."""
    curves = {"fpr": FALSE_POSITIVE_RATES, **dict.fromkeys(RELATIONS, np.nan), **summary.aucs.roc_curves}
    return pd.DataFrame(curves).round(4).assign(protocol=summary.design.protocol)


def build_photo_roc_table(summaries: Iterable[EvaluationSummary]) -> pd.DataFrame:
    """Return faces_roc.csv: the mean ROC curve of each data set's summary. It has no rows if there is none."""
    rows = [
        (summary.design.dataset, summary.design.dataset_id, fpr, tpr, summary.design.protocol)
        for summary in summaries
        for fpr, tpr in zip(FALSE_POSITIVE_RATES, summary.aucs.roc_curves["mean"], strict=True)
    ]
    return pd.DataFrame(rows, columns=["dataset", "dataset_id", "fpr", "mean", "protocol"]).round(4)


def build_photo_metrics(
    test_scores: Scores, summary: EvaluationSummary, report: VerdictReport, breakdowns: PhotoBreakdowns
) -> Metadata:
    """Return one data set's entry in faces.json, from the `summary`, `report` and `breakdowns` of `test_scores`."""
    controls = {name: auc.to_metrics() for name, auc in report.aucs.items() if auc and name != "model"}
    colour_accuracy = estimate_accuracy(test_scores.table, "colour", summary.aucs.confidence)
    controls["colour"] |= colour_accuracy.to_prefixed_metrics("accuracy")
    assert summary.classification
    return {
        **summary.aucs.mean.auc.to_metrics(),
        **summary.classification.to_metrics(),
        "eer": round(summary.aucs.mean.equal_error_rate, 4),
        "tar_at_far": summary.to_metrics()["tar_at_far"],
        "confidence": summary.aucs.confidence,
        **get_provenance_metrics(test_scores.design),
        "model": test_scores.training.model,
        "weights": test_scores.training.weights,
        "verdict": report.verdict,
        **controls,
        **breakdowns.to_metrics(),
        "counts": test_scores.design.counts,
    }


def index_by_dataset(entries: list[Metadata]) -> Metadata:
    """Return faces.json: `entries` keyed by directory name, followed by the data set's id if the name is not unique."""
    names = [entry["dataset"].removesuffix(" (synthetic)") for entry in entries]
    return {
        name if names.count(name) == 1 else f"{name} {entry['dataset_id']}": entry
        for name, entry in zip(names, entries, strict=True)
    }
