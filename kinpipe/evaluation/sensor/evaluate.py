"""Evaluates every rPPG method on a data set with contact-sensor ground truth. Each recording is read once."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.layouts.common import build_provenance
from kinpipe.datasets.recordings import MAX_DURATION_S, hash_recording
from kinpipe.datasets.samples import DatasetProvenance
from kinpipe.evaluation.sensor.comparison import MIN_WINDOW_S, POLARITIES, RecordingComparison, compare_recording
from kinpipe.evaluation.sensor.datasets import Recording, list_recordings
from kinpipe.evaluation.sensor.metrics import compute_method_metrics
from kinpipe.rppg.traces import estimate_worker_count
from kinpipe.runtime.cache import to_content_id
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.hashing import hash_files
from kinpipe.runtime.parallel import map_parallel
from kinpipe.runtime.tables import Metadata
from kinpipe.video.extraction import extract_traces
from kinpipe.video.trace_cache import cache_traces

_CORRELATION_COLUMNS = ("wave_r", "shape_r")
_MAX_LISTED_REASONS = 5  # In an error message.
_FILES_PER_WORKER = 20  # The number of small files that one process compares in the time that another takes to start.


@dataclass
class SensorEvaluation:
    """The result of `kinpipe validate`.

    Attributes:
        provenance: The identity of the data set.
        metrics: The contents of validation.json.
        windows: One row for each recording, method and window.
        excerpts: The pulse and the aligned reference, shape (2, sample_count), by recording and method.
    """

    provenance: DatasetProvenance
    metrics: Metadata
    windows: pd.DataFrame
    excerpts: dict[tuple[str, str], np.ndarray]


def _compare_recordings(
    recordings: list[Recording], window_s: float
) -> tuple[dict[str, RecordingComparison], list[str]]:
    """Return the comparison of each recording, by name, and the content ids of the recordings that exist."""
    missing_reason = ExclusionReason.MISSING.format_message("there is no such video")
    comparisons = {recording.name: RecordingComparison(reason=missing_reason) for recording in recordings}
    existing_recordings = [recording for recording in recordings if recording.source.path.exists()]
    sources = [recording.source for recording in existing_recordings]
    content_ids = list(map(to_content_id, hash_files([source.path for source in sources], hash_recording)))
    cached_traces = cache_traces(list(zip(content_ids, sources, strict=True)), extract_traces)
    jobs = []
    for recording, cached in zip(existing_recordings, cached_traces, strict=True):
        comparisons[recording.name].reason = cached.reason
        if not cached.reason:
            jobs.append((recording, cached.path, window_s))
    worker_count = estimate_worker_count([path for _, path, _ in jobs]) + len(jobs) // _FILES_PER_WORKER
    results = map_parallel(compare_recording, jobs, description="Comparing", max_workers=worker_count)
    comparisons |= {recording.name: result for (recording, _, _), result in zip(jobs, results, strict=True)}
    return comparisons, content_ids


def _select_polarity(windows: pd.DataFrame) -> str:
    """Return the better polarity over all `windows` of a method. Sensors differ in the sign of blood volume."""
    return max(POLARITIES, key=lambda polarity: windows[f"wave_r.{polarity}"].sum())


def evaluate_against_sensor(root: Path, window_s: float) -> SensorEvaluation:
    """Evaluate the data set in `root`, in windows of `window_s` seconds, or on whole recordings if that is 0."""
    if window_s != 0 and not MIN_WINDOW_S <= window_s <= MAX_DURATION_S:
        raise KinpipeError(f"The window must be from {MIN_WINDOW_S} to {MAX_DURATION_S} s, or 0; got {window_s:g}.")
    recordings = list_recordings(root.absolute())
    comparisons, content_ids = _compare_recordings(recordings, window_s)
    exclusions = [{"video": name, "reason": result.reason} for name, result in comparisons.items() if result.reason]
    table = pd.DataFrame(
        {"video": recording.name, "subject": recording.subject, **row}
        for recording in recordings
        for row in comparisons[recording.name].rows
    )
    if table.empty:
        lines = "".join(f"\n  - {row['video']}: {row['reason']}" for row in exclusions[:_MAX_LISTED_REASONS])
        raise KinpipeError(f"None of the {len(recordings)} recordings can be compared with its sensor:{lines}")
    signed_columns = [f"{name}.{polarity}" for name in _CORRELATION_COLUMNS for polarity in POLARITIES]
    table = table.assign(**{name: np.nan for name in signed_columns if name not in table})
    windows_by_method = {}
    excerpts: dict[tuple[str, str], np.ndarray] = {}
    for method, windows in table.groupby("method", sort=False):
        polarity = _select_polarity(windows)
        correlations = {name: windows[f"{name}.{polarity}"] for name in _CORRELATION_COLUMNS}
        windows_by_method[method] = windows.assign(**correlations).drop(columns=signed_columns)
        excerpts |= {
            (name, method): result.excerpts[method, polarity]
            for name, result in comparisons.items()
            if (method, polarity) in result.excerpts
        }
    provenance = build_provenance(root, pd.DataFrame(content_ids), table[["video", "subject", "sensor_bpm"]].round())
    metrics = {
        "dataset": provenance.dataset,
        "window_s": window_s,
        "recordings": table["video"].nunique(),
        "people": table["subject"].nunique(),
        "methods": {method: compute_method_metrics(windows) for method, windows in windows_by_method.items()},
        "windows_without_truth": sum(result.unreferenced_window_count for result in comparisons.values()),
        "assumed_sensor_start": [name for name, result in comparisons.items() if result.is_start_assumed],
        "motion_checked": all(result.motion_checked for result in comparisons.values()),
        "unusable": exclusions,
    }
    return SensorEvaluation(provenance, metrics, pd.concat(windows_by_method.values()), excerpts)
