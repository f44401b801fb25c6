"""`kinpipe validate`."""

import json
from pathlib import Path

from kinpipe.evaluation.sensor.evaluate import SensorEvaluation, evaluate_against_sensor
from kinpipe.reporting.sensor_text import format_metric_tables, format_summary
from kinpipe.runtime.files import make_private, write_bytes, write_json
from kinpipe.runtime.study_root import find_study_root
from kinpipe.runtime.tables import write_csv

_REPORT_FILENAME = "validation.html"


def _create_output_directory(directory: Path) -> None:
    """Create `directory` private to the user and ignored by git, since heart rates are health data."""
    if not directory.is_dir():
        make_private(directory)
        write_bytes(directory / ".gitignore", b"*\n")


def _write_outputs(evaluation: SensorEvaluation, directory: Path) -> None:
    from kinpipe.reporting.sensor_report import write_sensor_report  # Imports Matplotlib, which is slow.

    write_json(evaluation.metrics, directory / "validation.json")
    write_csv(evaluation.windows.round(3), directory / "windows.csv")
    write_sensor_report(evaluation, directory / _REPORT_FILENAME)


def run(root: Path, window_s: float, as_json: bool, output_directory: Path | None) -> None:
    """Print the accuracy of each method on the data set in `root`, and write a report to any `output_directory`."""
    if output_directory:
        _create_output_directory(output_directory)
    evaluation = evaluate_against_sensor(root, window_s)
    metrics = evaluation.metrics
    if output_directory:
        _write_outputs(evaluation, output_directory)
    if as_json:
        print(json.dumps(metrics, ensure_ascii=False))
        return
    print(format_summary(metrics))
    if find_study_root():
        print("The default params were used, not those in the study's params.yaml.")
    for table in format_metric_tables(metrics):
        print(f"\n{table.to_markdown(index=False, tablefmt='simple', disable_numparse=True)}")
    print()
    for exclusion in metrics["unusable"]:
        print(f"Not compared: {exclusion['video']}: {exclusion['reason']}")
    if output_directory:
        print(f"The plots are in {output_directory / _REPORT_FILENAME}")
    else:
        print("Add --out DIR for a page of plots.")
