"""Quality control: which segments of a recording are usable, and why the others are not. No method changes this."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from kinpipe.datasets.exclusions import ExclusionReason, get_reason_code
from kinpipe.datasets.recording_kinds import VIDEO
from kinpipe.rppg import reasons
from kinpipe.rppg.adaptive import WindowFit
from kinpipe.rppg.confidence import MIN_CONFIDENCE, compute_confidences
from kinpipe.rppg.excluded_intervals import DAMAGED, ExcludedInterval, sum_excluded_seconds
from kinpipe.rppg.interference import find_dominant_interference
from kinpipe.rppg.methods import (
    ADAPTIVE,
    SegmentPulse,
    build_adaptive_pulse,
    compute_projected_pulse,
    fit_windows,
    get_calibration_key,
    get_window_spans_s,
)
from kinpipe.rppg.rate_hmm import RatePosterior, run_forward_backward
from kinpipe.rppg.segments import Segment, extract_segment, find_contiguous_intervals, get_duration_s, split_interval
from kinpipe.rppg.traces import Traces
from kinpipe.runtime.errors import Unusable

_MIN_FPS = 9.5  # The documented minimum of 10, less a margin for rounded timestamps.
_TIMESTAMP_RESOLUTION_S = 1e-3  # Containers round timestamps to this.
_MIN_TRACK_DURATION_S = 0.5  # A shorter face track is as likely to be a false detection.
_MIN_SKIN_RANGE = 1e-3  # Peak-to-peak change of the whole skin in 8-bit levels. Any camera's noise exceeds it.
_MIN_HEAD_SPEED = 0.003  # Of `Traces.movement`. A person who sits as still as possible reaches 0.005.
# A study keeps a noisy segment, but not one without evidence of a pulse. Reaching any one of these is such evidence.
_MIN_PULSE_CONFIDENCE = 0.3  # Far below MIN_CONFIDENCE, since a model can learn from a pulse of uncertain rate.
_MIN_GREEN_SNR_DB = 3.0  # For a moving face: twice the power of the rest of the band.
_MIN_ROI_CORRELATION = 0.035  # For a moving face. Sensor noise gives less.
_MIN_LOG_BAYES_FACTOR_UNDER_FLICKER = 5.0  # Of any rate, with the flicker modelled as noise. Noise gives about -3.


@dataclass(frozen=True)
class SelectParams:
    """The `select` section of params.yaml.

    Attributes:
        seconds: Duration of a model's input window.
        max_gap_s: Longest gap between frames that is interpolated. A longer one splits the recording.
        min_snr_db: Minimum SNR of a segment, or None for no threshold.
        min_face_share: Minimum fraction of a video's frames that show the face.
        min_roi_share: Minimum fraction of a segment's ROIs that are usable.
        max_windows: Maximum number of windows per video.
        max_videos: Maximum number of videos per subject. Those with the highest SNR are kept.
    """

    seconds: float = field(default=2.5, metadata={"ge": 1.5, "le": 60})
    max_gap_s: float = field(default=0.35, metadata={"ge": 0.11, "le": 1})
    min_snr_db: float | None = None
    min_face_share: float = field(default=0.0, metadata={"ge": 0, "le": 1})
    min_roi_share: float = field(default=0.5, metadata={"gt": 0, "le": 1})
    max_windows: int = field(default=4, metadata={"ge": 1})
    max_videos: int = field(default=4, metadata={"ge": 1})


@dataclass
class FittedSegment:
    """A segment with its adaptive pulse, and the heart-rate posterior of each of its analysis windows."""

    segment: Segment
    pulse: SegmentPulse
    posteriors: list[RatePosterior]
    reason: str = ""  # Why the segment is excluded. Empty if it is usable.

    @property
    def roi_share(self) -> float:
        """The fraction of the ROIs that are usable."""
        return float(self.segment.usable[:-1].mean())


@dataclass
class Assessment:
    """The result of quality control for one recording."""

    traces: Traces
    fitted_segments: list[FittedSegment] = field(default_factory=list)  # Every fitted segment, usable or not.
    excluded_intervals: list[ExcludedInterval] = field(
        default_factory=list
    )  # The excluded intervals of `traces`, plus those found here.
    reason: str = ""  # Why no segment is usable. Empty if one is.

    def get_usable_segments(self) -> list[FittedSegment]:
        """Return the usable segments, or raise `Unusable` if there is none."""
        if self.reason:
            raise Unusable(self.reason)
        return [fitted for fitted in self.fitted_segments if not fitted.reason]

    @property
    def face_share(self) -> float:
        """The fraction of the video's frames that show the face."""
        return len(self.traces.time_s) / self.traces.video_frames


def validate_duration(duration_s: float, frame_count: int, params: SelectParams) -> float:
    """Return the shortest duration in seconds that fills a window of `params.seconds`, to the nearest frame.

    Raises:
        Unusable: If a recording of `duration_s` and `frame_count` is shorter, or its frame rate is too low.
    """
    min_duration_s = params.seconds - 0.5 * duration_s / max(frame_count, 1) - _TIMESTAMP_RESOLUTION_S
    if duration_s < min_duration_s:
        detail = f"it lasts {duration_s:.2f} s, and select.seconds requires {params.seconds:g} s"
        raise Unusable(ExclusionReason.TOO_SHORT.format_message(detail))
    if frame_count / duration_s < 1 / params.max_gap_s:
        raise Unusable(reasons.format_low_frame_rate(frame_count / duration_s))
    return min_duration_s


def _get_no_interval_reason(traces: Traces, longest_s: float, params: SelectParams) -> str:
    """Return the reason for `traces` whose longest contiguous interval, `longest_s`, is shorter than a window."""
    shortfall = f"{longest_s:.2f} s, and select.seconds requires {params.seconds:g} s"
    if damaged_s := sum_excluded_seconds(traces.losses, DAMAGED):
        return ExclusionReason.DAMAGED.format_message(
            f"{damaged_s:.1f} s cannot be decoded. The longest intact interval lasts {shortfall}. Copy the file again"
        )
    if traces.kind != VIDEO:
        return ExclusionReason.TOO_SHORT.format_message(
            f"the longest contiguous interval lasts {shortfall}. "
            "An interval ends at a step in colour, or a gap over select.max_gap_s"
        )
    if longest_s < _MIN_TRACK_DURATION_S:
        return ExclusionReason.NO_FACE.format_message(f"no face is tracked for at least {_MIN_TRACK_DURATION_S:g} s")
    return ExclusionReason.TOO_SHORT.format_message(
        f"the longest face track lasts {shortfall}. "
        "A track ends at a cut, a change of lighting, or a gap over select.max_gap_s"
    )


def _find_segment_spans(assessment: Assessment, params: SelectParams) -> list[tuple[float, float]]:
    """Return the start and stop time of each segment, and record in `assessment` the intervals that are too short."""
    traces = assessment.traces
    min_duration_s = validate_duration(traces.video_seconds, traces.video_frames, params)
    if assessment.face_share < params.min_face_share:
        detail = (
            f"the face is in {assessment.face_share:.0%} of the frames, "
            f"and select.min_face_share requires {params.min_face_share:.0%}"
        )
        raise Unusable(ExclusionReason.TOO_LITTLE_FACE.format_message(detail))
    intervals = find_contiguous_intervals(traces, params.max_gap_s)
    spans = []
    for time_s in intervals:
        if (duration_s := get_duration_s(time_s)) < min_duration_s:
            assessment.excluded_intervals.append(
                ExcludedInterval(time_s[0], time_s[0] + duration_s, reasons.SHORT_INTERVAL)
            )
        else:
            spans += split_interval(time_s, params.seconds)
    if not spans:
        raise Unusable(_get_no_interval_reason(traces, max(map(get_duration_s, intervals), default=0), params))
    return spans


def _get_unfittable_reason(segment: Segment, head_speed: float, params: SelectParams) -> str:
    """Return why no pulse can be fitted to `segment`, or an empty string."""
    usable_fraction = segment.usable[:-1].mean()
    visible_fraction = np.isfinite(segment.rgb[:-1]).all((1, 2)).mean()
    motionless_reason = reasons.format_motionless_face(segment.bits_per_pixel)
    if np.ptp(segment.rgb[-1], axis=0).max() < _MIN_SKIN_RANGE:
        return motionless_reason if segment.kind == VIDEO else reasons.CONSTANT_SIGNAL
    if segment.fps < _MIN_FPS:
        return reasons.format_low_frame_rate(segment.fps)
    if usable_fraction >= params.min_roi_share:
        return ""
    if head_speed < _MIN_HEAD_SPEED and visible_fraction >= params.min_roi_share:
        return motionless_reason
    return ExclusionReason.TOO_FEW_ROIS.format_message(
        f"{usable_fraction:.0%} are visible and lit, and select.min_roi_share requires {params.min_roi_share:.0%}"
    )


def _get_no_pulse_reason(segment: Segment, fits: list[WindowFit], confidence: float, head_speed: float) -> str:
    """Return why `segment` shows no evidence of a pulse, or an empty string. `confidence` is its best window's."""
    is_motionless = head_speed < _MIN_HEAD_SPEED
    # A motionless face is most likely a photograph, whose codec noise can resemble a weak pulse.
    if confidence >= (MIN_CONFIDENCE if is_motionless else _MIN_PULSE_CONFIDENCE):
        return ""
    peak = find_dominant_interference([fit.interference_peaks for fit in fits])
    max_log_bayes_factor = max(fit.log_bayes_factors.max() for fit in fits)
    if peak and peak.cause == ExclusionReason.FLICKER and max_log_bayes_factor < _MIN_LOG_BAYES_FACTOR_UNDER_FLICKER:
        return reasons.format_interference(peak)
    if is_motionless:
        return reasons.format_interference(peak) if peak else reasons.format_motionless_face(segment.bits_per_pixel)
    if any(fit.roi_correlation is None or fit.roi_correlation >= _MIN_ROI_CORRELATION for fit in fits):
        return ""
    if peak:
        return reasons.format_interference(peak)
    if compute_projected_pulse(segment, "green").snr_db >= _MIN_GREEN_SNR_DB:
        return ""
    return reasons.format_no_pulse(confidence, _MIN_PULSE_CONFIDENCE, segment.bits_per_pixel)


def _fit_segments(segments: list[Segment], head_speed: float, params: SelectParams) -> list[FittedSegment]:
    """Fit the adaptive method to `segments`, track the heart rate across all of them, and test each for a pulse."""
    segment_fits = [(segment, fit_windows(segment)) for segment in segments]
    spans_s = np.concatenate([get_window_spans_s(segment, fits) for segment, fits in segment_fits])
    posteriors = run_forward_backward([fit for _, fits in segment_fits for fit in fits], spans_s)
    calibration_key = get_calibration_key(segments[0], ADAPTIVE)
    confidences = compute_confidences(posteriors, [posterior.bpm for posterior in posteriors], calibration_key)
    fitted_segments = []
    start = 0
    for segment, fits in segment_fits:
        windows = slice(start, start + len(fits))
        pulse = build_adaptive_pulse(segment, posteriors[windows])
        reason = _get_no_pulse_reason(segment, fits, confidences[windows].max(), head_speed)
        if not reason and params.min_snr_db is not None and pulse.snr_db < params.min_snr_db:
            reason = reasons.format_low_snr(pulse.snr_db, params.min_snr_db, "select.min_snr_db")
        fitted_segments.append(FittedSegment(segment, pulse, posteriors[windows], reason))
        start = windows.stop
    return fitted_segments


def assess_quality(traces: Traces, params: SelectParams) -> Assessment:
    """Split `traces` into segments, and test each against `params` and for evidence of a pulse.

    An unusable recording raises nothing: the result's `reason` is then that of most of its segments.
    """
    assessment = Assessment(traces, excluded_intervals=list(traces.losses))
    try:
        spans = _find_segment_spans(assessment, params)
    except Unusable as error:
        assessment.reason = str(error)
        return assessment
    fittable = []
    excluded = []
    for segment in (extract_segment(traces, *span) for span in spans):
        if reason := _get_unfittable_reason(segment, traces.movement, params):
            excluded.append((segment, reason))
        else:
            fittable.append(segment)
    if fittable:
        assessment.fitted_segments = _fit_segments(fittable, traces.movement, params)
        excluded += [(fitted.segment, fitted.reason) for fitted in assessment.fitted_segments if fitted.reason]
    assessment.excluded_intervals += [
        ExcludedInterval(segment.start_s, segment.start_s + segment.duration_s, get_reason_code(reason))
        for segment, reason in excluded
    ]
    if len(excluded) == len(spans):
        codes = [get_reason_code(reason) for _, reason in excluded]
        most_frequent_code = Counter(codes).most_common(1)[0][0]
        _, assessment.reason = excluded[codes.index(most_frequent_code)]
    return assessment


def compute_weighted_median(segments: list[FittedSegment], values: list[float]) -> float:
    """Return the median of `values`, one for each of `segments`, weighted by the segments' durations."""
    durations_s = [fitted.segment.duration_s for fitted in segments]
    return float(np.quantile(values, 0.5, weights=durations_s, method="inverted_cdf"))
