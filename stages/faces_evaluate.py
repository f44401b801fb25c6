"""Compute the metrics, the verdict and the report of each photo data set."""

from pathlib import Path

from kinpipe.evaluation.breakdowns import evaluate_photo_breakdowns
from kinpipe.evaluation.metrics_files import build_photo_metrics, build_photo_roc_table, index_by_dataset
from kinpipe.evaluation.paired import build_paired_record
from kinpipe.evaluation.summary import EvaluateParams, EvaluationSummary, evaluate_scores
from kinpipe.evaluation.verdict import compute_verdict
from kinpipe.protocol.tables import Scores
from kinpipe.runtime.files import write_json
from kinpipe.runtime.tables import Metadata, read_csv, write_csv
from stages._common import get_param, load_fingerprint, load_params, run_stage
from stages._photo_sets import PHOTOS_DIRECTORY, REPORTS_DIRECTORY, SCORES_DIRECTORY, prepare_photo_sets


def _collect_settings(test_scores: Scores) -> Metadata:
    """Return the params of the model in use, without any path."""
    model_sections = ("onnx", "metric") if test_scores.training.model == "embedding" else ("vgg",)
    settings = {f"faces.{key}": dict(get_param(f"faces.{key}")) for key in ("pairs", *model_sections)}
    settings.get("faces.vgg", {}).pop("weights", None)
    return {"faces": {"model": test_scores.training.model, "weights": test_scores.training.weights}, **settings}


def _report_photo_set(name: str, test_scores: Scores, summary: EvaluationSummary) -> Metadata:
    """Write the report of the data set `name`, and return its entry in faces.json."""
    from kinpipe.reporting.sections import build_breakdowns_section, build_settings_section
    from kinpipe.reporting.study_report import write_report

    confidence = summary.aucs.confidence
    verdict_report = compute_verdict(test_scores, confidence)
    settings = build_settings_section(_collect_settings(test_scores), load_fingerprint("faces_evaluate").libraries)
    path = REPORTS_DIRECTORY / f"{name}.html"
    breakdowns = evaluate_photo_breakdowns(test_scores.table, confidence)
    excluded = read_csv(PHOTOS_DIRECTORY / name / "excluded.csv")
    configuration = f"Model {test_scores.training.model}, with the weights {test_scores.training.weights}"
    sections = [build_breakdowns_section(breakdowns)]
    write_report(path, test_scores, summary, verdict_report, excluded, settings, sections, configuration)
    design, auc = summary.design, summary.aucs.mean.auc
    print(f"{design.dataset} ({design.protocol}): AUC {auc.value:.4f}, {verdict_report.verdict}. See {path}")
    return build_photo_metrics(test_scores, summary, verdict_report, breakdowns)


def main() -> None:
    """Write data/faces/reports, metrics/faces.json, faces_roc.csv and the records for `kinpipe compare`."""
    scores = {name: Scores.load(SCORES_DIRECTORY / f"{name}.parquet") for name in prepare_photo_sets(REPORTS_DIRECTORY)}
    confidence = load_params("evaluate", EvaluateParams).confidence
    summaries = {name: evaluate_scores(test_scores, confidence) for name, test_scores in scores.items()}
    entries = [_report_photo_set(name, scores[name], summary) for name, summary in summaries.items()]
    write_csv(build_photo_roc_table(summaries.values()), Path("metrics/faces_roc.csv"))
    write_json(index_by_dataset(entries), Path("metrics/faces.json"))
    write_json(list(map(build_paired_record, scores.values())), Path("metrics/paired/photos.json"))


if __name__ == "__main__":
    run_stage(main)
