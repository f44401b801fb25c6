"""What the tables and figures show of one run: a variant of the paper's sweep, a commit or an experiment."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kinpipe.evaluation.controls import CONTROLS
from kinpipe.evaluation.intervals import Estimate
from kinpipe.evaluation.summary import LEAKAGE_WARNING, evaluate_scores
from kinpipe.evaluation.verdict import compute_verdict
from kinpipe.protocol.tables import ProtocolMetadata, Scores

# The column headings of the counts of a video study, by their key in metrics/auc.json.
VIDEO_COUNT_LABELS = {
    "families": "Families",
    "pairs": "Kin pairs",
    "non_kin_pairs": "Non-kin pairs",
    "kin_rows": "Kin video pairs",
}


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """The results of one run on one data set. None marks a value that was not measured or not stored.

    Attributes:
        design: The data set and the protocol.
        model_name: The value of `model.name`, or of `faces.model`.
        is_video: False for photos, whose `auc` is not the mean of `relation_aucs`.
        confidence: The level of every interval.
        accuracy: The balanced accuracy of videos, or the accuracy of photos.
        true_accept_rates: Keyed by false accept rate.
        counts: The numbers of families and pairs, by relation and then by column heading.
        roc_curve: The mean true positive rate at each of `FALSE_POSITIVE_RATES`.
    """

    design: ProtocolMetadata
    model_name: str
    is_video: bool
    confidence: float
    auc: Estimate
    relation_aucs: dict[str, Estimate]
    accuracy: Estimate | None
    equal_error_rate: float | None
    true_accept_rates: dict[float, float | None]
    verdict: str | None
    adjusted_auc: Estimate | None
    control_aucs: dict[str, Estimate | None]
    counts: dict[str, dict[str, int]]
    roc_curve: np.ndarray | None


def evaluate_variant(test_scores: Scores, model_name: str, confidence: float) -> RunResult:
    """Return the results of the video model `model_name`, from its `test_scores` and their controls."""
    summary = evaluate_scores(test_scores, confidence)
    report = compute_verdict(test_scores, confidence)
    mean, relations = summary.aucs.mean, summary.aucs.relations
    return RunResult(
        design=test_scores.design,
        model_name=model_name,
        is_video=True,
        confidence=confidence,
        auc=mean.auc,
        relation_aucs={name: result.auc for name, result in relations.items()},
        accuracy=mean.balanced_accuracy,
        equal_error_rate=mean.equal_error_rate,
        true_accept_rates=summary.true_accept_rates,
        verdict=report.verdict,
        adjusted_auc=report.aucs.get("adjusted"),
        control_aucs={name: auc for name, auc in report.aucs.items() if name in CONTROLS},
        counts={name: label_counts(result.to_metrics(), VIDEO_COUNT_LABELS) for name, result in relations.items()},
        roc_curve=np.array(summary.aucs.roc_curves["mean"]),
    )


def label_counts(entry: Mapping[str, int], labels: Mapping[str, str]) -> dict[str, int]:
    """Return the counts that one relation's metrics `entry` has, under the `labels` of their keys."""
    return {label: entry[key] for key, label in labels.items() if key in entry}


def group_labels(values: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the labels of the runs that have each of `values`, which is keyed by label."""
    labels_by_value: dict[str, list[str]] = {}
    for label, value in values.items():
        labels_by_value.setdefault(value, []).append(label)
    return labels_by_value


def describe_by_run(values: Mapping[str, str]) -> str:
    """Return the one value that all runs have, or else each of `values` followed by the labels of its runs."""
    labels_by_value = group_labels(values)
    if len(labels_by_value) == 1:
        return next(iter(labels_by_value))
    return "; ".join(f"{value} for {', '.join(labels)}" for value, labels in labels_by_value.items())


def describe_provenance(results: Mapping[str, RunResult]) -> str:
    """Return the sentences that name the model, the data set and the protocol of each of `results`."""
    designs = {label: result.design for label, result in results.items()}
    has_several_ids = len({design.dataset_id for design in designs.values()}) > 1

    def describe_data(design: ProtocolMetadata) -> str:
        subset = f", only {design.subset}" if design.subset else ""
        return design.dataset + f" (id {design.dataset_id})" * has_several_ids + subset

    model = describe_by_run({label: result.model_name for label, result in results.items()})
    data = describe_by_run({label: describe_data(design) for label, design in designs.items()})
    protocol = describe_by_run({label: design.protocol for label, design in designs.items()})
    leaky_labels = [label for label, design in designs.items() if design.is_leaky]
    scope = f", in {', '.join(leaky_labels)}" if len(leaky_labels) < len(designs) else ""
    warning = f" {LEAKAGE_WARNING}{scope}." if leaky_labels else ""
    return f"Model: {model}. Data: {data}. Protocol: {protocol}.{warning}"
