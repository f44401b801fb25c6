"""Selection of a study's videos and of the windows in them, with a reason for every excluded video."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from kinpipe.datasets.duplicates import DUPLICATE_VIDEO_REASON, find_duplicate_videos
from kinpipe.datasets.exclusions import ExclusionReason, get_reason_code
from kinpipe.datasets.relations import RELATIONS
from kinpipe.datasets.samples import Samples
from kinpipe.rppg.excluded_intervals import DAMAGED, sum_excluded_seconds
from kinpipe.rppg.heart_rate import estimate_heart_rate
from kinpipe.rppg.quality import FittedSegment, SelectParams, assess_quality, compute_weighted_median
from kinpipe.rppg.skin_tone import compute_skin_tone
from kinpipe.rppg.tables import Span, WindowIndex
from kinpipe.rppg.traces import RecordingFormat, Traces, estimate_worker_count
from kinpipe.runtime.errors import KinpipeError, Unusable
from kinpipe.runtime.parallel import map_parallel


@dataclass
class WindowSelection:
    """The quality measures and the selected windows of one recording."""

    quality: dict[str, float]  # By column name.
    no_rate_reason: str  # Why `quality["bpm"]` is NaN. Empty if it is not.
    likeliest_bpm: float  # The estimate, whether or not it is clear.
    recording_format: RecordingFormat
    windows: list[Span]


def list_window_spans(segments: list[FittedSegment], params: SelectParams) -> list[Span]:
    """Return the positions of the windows of a recording's usable `segments`.

    Each segment gives as many windows as fit, plus an overlapping one if at least half a window remains. They are then
    subsampled uniformly to `params.max_windows`.
    """
    spans = []
    for segment in (fitted.segment for fitted in segments):
        window_count = max(1, int(segment.duration_s / params.seconds + 0.5))
        offsets_s = np.linspace(0, max(0, segment.duration_s - params.seconds), window_count).tolist()
        spans += [(segment.start_s, segment.stop_s, offset_s) for offset_s in offsets_s]
    indices = np.linspace(0, len(spans) - 1, min(len(spans), params.max_windows)).round().astype(int)
    return [spans[index] for index in indices]


def select_windows(traces: Traces, params: SelectParams) -> WindowSelection:
    """Select the windows of `traces`, or raise `Unusable` if no segment passes the thresholds of `params`."""
    assessment = assess_quality(traces, params)
    segments = assessment.get_usable_segments()
    estimate = estimate_heart_rate(segments)
    quality = {
        "bpm": estimate.bpm,
        "confidence": estimate.confidence,
        "snr_db": compute_weighted_median(segments, [fitted.pulse.snr_db for fitted in segments]),
        "face_share": assessment.face_share,
        "roi_share": compute_weighted_median(segments, [fitted.roi_share for fitted in segments]),
        "seconds": sum(fitted.segment.duration_s for fitted in segments),
        "damaged_s": sum_excluded_seconds(traces.losses, DAMAGED),
        "motion_checked": traces.has_motion,
        "video_seconds": traces.video_seconds,
    }
    return WindowSelection(
        quality,
        estimate.reason,
        estimate.likeliest_bpm,
        traces.recording_format,
        list_window_spans(segments, params),
    )


def _process_traces_file(path: Path, params: SelectParams) -> tuple[WindowSelection | str, float]:
    """Return the windows or the exclusion reason of the traces at `path`, and in either case their skin tone."""
    traces = Traces.load(path)
    try:
        return select_windows(traces, params), compute_skin_tone(traces)
    except Unusable as error:
        return str(error), compute_skin_tone(traces)


@dataclass
class Selection:
    """The outputs of the `select` stage."""

    videos: Samples  # The manifest's rows of the selected videos, with their quality measures.
    windows: WindowIndex
    excluded: pd.DataFrame  # Columns: video, stage, reason.
    outcomes: Samples  # The manifest's rows of all processed videos, with `unusable` and `compute_skin_tone`.

    def require_videos(self) -> None:
        """Raise `KinpipeError`, with a count and an example for each reason code, if no video is selected."""
        if self.videos.table.empty:
            groups = self.excluded.groupby(self.excluded["reason"].map(get_reason_code))
            examples = [(len(rows), rows.iloc[0]) for _, rows in groups]
            lines = "".join(f"\n  - {count}, such as {row['video']}: {row['reason']}" for count, row in examples)
            raise KinpipeError(f"No kin pair has usable videos. All {len(self.excluded)} were excluded:{lines}")

    def get_quality_table(self) -> pd.DataFrame:
        """Return the table of quality.csv, with one row per selected video."""
        columns = ["bpm", "snr_db", "face_share", "roi_share", "seconds", "confidence", "damaged_s", "no_rate"]
        return self.videos.table[["video", "subject", *columns, "motion_checked"]].round(2)


def _add_decode_reasons(manifest: pd.DataFrame, crops: pd.DataFrame) -> pd.DataFrame:
    """Return `manifest` with the `stage` and `reason` of each exclusion up to and including `decode`."""
    is_included = manifest["reason"] == ""
    decoded = manifest[["video", "subject", "clip"]].join(crops.set_index("clip")[["reason", "pictures"]], on="clip")
    decoded.loc[find_duplicate_videos(decoded[is_included]), "reason"] = DUPLICATE_VIDEO_REASON
    return manifest.assign(
        stage=np.where(is_included, "decode", "ingest"), reason=decoded["reason"].where(is_included, manifest["reason"])
    )


def select_videos(
    manifest: Samples, links: pd.DataFrame, crops: pd.DataFrame, traces_directory: Path, params: SelectParams
) -> Selection:
    """Select the videos and windows of a study.

    Args:
        manifest: All listed videos.
        links: The kinship links between subjects.
        crops: The crop index, with the `reason` of each video that `decode` excluded.
        traces_directory: Has `<clip>.parquet` for each of the other videos.
        params: Quality thresholds, and the limits on windows and videos.
    """
    videos = _add_decode_reasons(manifest.table, crops)

    def exclude_rows(rows: pd.Index, reason: str | list[str]) -> None:
        videos.loc[rows, "stage"] = "select"
        videos.loc[rows, "reason"] = reason

    def get_selected() -> pd.DataFrame:
        return videos[videos["reason"] == ""]

    jobs = [(traces_directory.absolute() / f"{clip}.parquet", params) for clip in get_selected()["clip"]]
    max_workers = estimate_worker_count([job[0] for job in jobs])
    file_results = map_parallel(_process_traces_file, jobs, description="Selecting", max_workers=max_workers)
    results = {row: result for row, (result, _) in zip(get_selected().index, file_results, strict=True)}
    skin_tones = pd.Series([tone for _, tone in file_results], get_selected().index, float)
    selections = {row: result for row, result in results.items() if isinstance(result, WindowSelection)}
    reasons = {row: result for row, result in results.items() if isinstance(result, str)}
    exclude_rows(pd.Index(reasons, dtype=int), list(reasons.values()))
    processed = videos[(videos["stage"] != "ingest") & (videos["reason"] != DUPLICATE_VIDEO_REASON)]
    outcomes = processed.assign(unusable=processed["reason"] != "", skin_tone=skin_tones).drop(
        columns=["stage", "reason"]
    )
    if selections:
        qualities = [
            {
                **selection.quality,
                "no_rate": selection.no_rate_reason,
                "likeliest_bpm": selection.likeliest_bpm,
                **selection.recording_format._asdict(),
            }
            for selection in selections.values()
        ]
        videos = videos.join(pd.DataFrame(qualities, index=list(selections)))
        rank = get_selected().groupby("subject")["snr_db"].rank(method="first", ascending=False)
        exclude_rows(
            rank.index[rank > params.max_videos],
            ExclusionReason.OVER_THE_CAP.format_message(
                f"its subject has select.max_videos={params.max_videos} videos with a higher SNR"
            ),
        )
        usable_links = links[
            links["relation"].isin(RELATIONS)
            & links[["subject_a", "subject_b"]].isin(set(get_selected()["subject"])).all(axis=1)
        ]
        has_partner = get_selected()["subject"].isin({*usable_links["subject_a"], *usable_links["subject_b"]})
        exclude_rows(
            has_partner.index[~has_partner],
            ExclusionReason.NO_PARTNER.format_message("no scored relative of its subject has a usable video"),
        )
    windows = [(clip, *window) for row, clip in get_selected()["clip"].items() for window in selections[row].windows]
    provenance = replace(
        manifest.provenance, kinds=dict(Counter(selections[row].recording_format.kind for row in get_selected().index))
    )
    return Selection(
        Samples(get_selected().drop(columns=["stage", "reason"]).reset_index(drop=True), provenance, manifest.counts),
        WindowIndex(pd.DataFrame(windows, columns=["clip", "start_s", "stop_s", "offset_s"]), params.seconds),
        videos.loc[videos["reason"] != "", ["video", "stage", "reason"]],
        Samples(outcomes, manifest.provenance),
    )
