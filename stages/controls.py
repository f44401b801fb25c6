"""Score the controls and the PLDA baseline on the model's folds, and compute the verdict."""

from pathlib import Path

from kinpipe.datasets.samples import Samples
from kinpipe.evaluation.adjustment import add_control_scores, estimate_same_person_auc
from kinpipe.evaluation.baseline import score_baseline
from kinpipe.evaluation.baseline_comparison import compare_with_baseline
from kinpipe.evaluation.summary import EvaluateParams, get_provenance_metrics
from kinpipe.evaluation.verdict import compute_verdict, format_control_names
from kinpipe.protocol.tables import Scores
from kinpipe.rppg.measures import compute_log_heart_rates, load_measures
from kinpipe.rppg.tables import PulseWindows
from kinpipe.runtime.files import write_json
from kinpipe.runtime.records import save_record
from stages._common import load_params, run_stage


def main() -> None:
    """Write the controls' scores, metrics/controls.json and the records for the report."""
    videos = Samples.load(Path("data/clips.parquet"))
    scores = Scores.load(Path("data/scores.parquet"), Path("data/validation_scores.parquet"))
    pulses = PulseWindows.load(Path("data/pulses.parquet"))
    measures = load_measures(Path("data/measures.parquet"))
    test_scores = add_control_scores(scores, videos, measures)
    confidence = load_params("evaluate", EvaluateParams).confidence
    verdict_report = compute_verdict(test_scores, confidence)
    verdict_report.aucs["same_person"] = estimate_same_person_auc(
        test_scores.table, videos, compute_log_heart_rates(videos, pulses.table), confidence
    )
    test_scores.save(Path("data/comparisons/controls.parquet"))
    save_record(verdict_report, Path("data/records/verdict.json"))
    write_json(get_provenance_metrics(test_scores.design) | verdict_report.to_metrics(), Path("metrics/controls.json"))
    baseline = compare_with_baseline(test_scores.table, score_baseline(scores, pulses, videos), confidence)
    save_record(baseline, Path("data/records/baseline.json"))
    print(f"Verdict on {test_scores.design.dataset}, protocol {test_scores.design.protocol}: {verdict_report.verdict}")
    if verdict_report.confounders:
        print(f"Confounders: {format_control_names(verdict_report.confounders)}.")
    for caveat in filter(None, [verdict_report.missing_controls_caveat, *verdict_report.notes]):
        print(caveat)


if __name__ == "__main__":
    run_stage(main)
