"""Render the HTML report."""

from pathlib import Path

from kinpipe.evaluation.baseline_comparison import BaselineResult
from kinpipe.evaluation.fusion import FusionResult
from kinpipe.evaluation.subgroups import SubgroupResult
from kinpipe.evaluation.summary import EvaluationSummary
from kinpipe.evaluation.traits.summary import TraitReport
from kinpipe.evaluation.verdict import VerdictReport
from kinpipe.models.records import TrainingSummary
from kinpipe.protocol.tables import Scores
from kinpipe.reporting.baseline import build_baseline_section
from kinpipe.reporting.pulse_quality import build_quality_section
from kinpipe.reporting.sections import build_fusion_section, build_groups_section, build_settings_section
from kinpipe.reporting.study_report import write_report
from kinpipe.reporting.training_section import build_training_section
from kinpipe.reporting.traits_section import build_traits_section
from kinpipe.rppg.tables import PulseWindows
from kinpipe.runtime.records import load_record
from kinpipe.runtime.tables import read_csv
from stages._common import get_param, load_fingerprint, run_stage

_REPORTED_SECTIONS = ("decode", "align", "roi", "select", "rppg", "pairs", "model", "train", "evaluate")


def main() -> None:
    """Write data/report.html."""
    fusion_sections = map(build_fusion_section, load_record(list[FusionResult], Path("data/records/fusion.json")))
    test_scores = Scores.load(Path("data/scores.parquet"))
    pulses = PulseWindows.load(Path("data/pulses.parquet"))
    quality = build_quality_section(pulses, read_csv(Path("data/quality.csv")), test_scores.design.kinds)
    training = load_record(TrainingSummary, Path("data/records/training.json"))
    write_report(
        Path("data/report.html"),
        test_scores=test_scores,
        summary=load_record(EvaluationSummary, Path("data/records/evaluation.json")),
        verdict_report=load_record(VerdictReport, Path("data/records/verdict.json")),
        excluded=read_csv(Path("data/excluded.csv")),
        settings=build_settings_section(
            {section: get_param(section) for section in _REPORTED_SECTIONS}, load_fingerprint("report").libraries
        ),
        extra_sections=[
            build_training_section(training, read_csv(Path("metrics/training.csv"))),
            build_baseline_section(
                load_record(BaselineResult, Path("data/records/baseline.json")), get_param("model.name")
            ),
            build_traits_section(load_record(TraitReport, Path("data/records/traits.json"))),
            *fusion_sections,
            build_groups_section(load_record(list[SubgroupResult], Path("data/records/groups.json"))),
            quality,
        ],
        configuration=f"rPPG method {get_param('rppg.method')}, model {get_param('model.name')}",
    )


if __name__ == "__main__":
    run_stage(main)
