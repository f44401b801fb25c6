"""The heart rate and the pulses of one recording, as `kinpipe pulse` and `api.pulses` report them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kinpipe.datasets.recording_kinds import PULSE
from kinpipe.rppg import reasons
from kinpipe.rppg.confidence import MIN_CONFIDENCE, compute_confidences
from kinpipe.rppg.excluded_intervals import DAMAGED, sum_excluded_seconds
from kinpipe.rppg.filters import PULSE_BAND_HZ, apply_band_pass
from kinpipe.rppg.interference import find_dominant_interference
from kinpipe.rppg.methods import (
    ADAPTIVE,
    METHOD_NAMES,
    SegmentPulse,
    compute_projected_pulse,
    get_calibration_key,
    resolve_method,
)
from kinpipe.rppg.quality import Assessment, FittedSegment, compute_weighted_median
from kinpipe.rppg.rate_hmm import RatePosterior
from kinpipe.rppg.spectral import estimate_rate_hz
from kinpipe.runtime.artifacts import Artifact, ArtifactType
from kinpipe.runtime.errors import KinpipeError, Unusable, format_invalid_choice
from kinpipe.runtime.tables import write_arrow


@dataclass
class Rates:
    """The heart rate over time, with one entry per analysis window of about 5 s. The field names are columns."""

    time_s: np.ndarray  # The window's centre.
    bpm: np.ndarray  # The estimate, whether or not it is clear.
    confidence: np.ndarray  # The probability that there is a pulse and that `bpm` is within 7 bpm of its rate.
    clear: np.ndarray  # Whether `bpm` passes the confidence or SNR threshold, and matches no interference.

    def to_records(self) -> list[dict[str, float | None]]:
        """Return one JSON record per window. `bpm` is None where the rate is not clear."""
        return [
            {"time_s": round(time_s, 2), "bpm": round(bpm, 1) if is_clear else None, "confidence": round(confidence, 2)}
            for time_s, bpm, confidence, is_clear in zip(
                *(column.tolist() for column in vars(self).values()), strict=True
            )
        ]


@dataclass
class HeartRateEstimate:
    """The heart rate that one method gives for some segments, whether or not it is clear."""

    segments: list[FittedSegment]
    pulses: list[SegmentPulse]  # One for each of `segments`.
    rates: Rates
    reason: str  # Why no rate is clear. Empty if one is.

    @property
    def bpm(self) -> float:
        """The median of the clear rates, or NaN if there is none."""
        return np.nan if self.reason else float(np.median(self.rates.bpm[self.rates.clear]))

    @property
    def likeliest_bpm(self) -> float:
        """The median of the clear rates, or of all rates if none is clear."""
        return float(np.median(self.rates.bpm)) if self.reason else self.bpm

    @property
    def confidence(self) -> float:
        """The median confidence of the clear rates, or the maximum confidence if none is clear."""
        return float(self.rates.confidence.max() if self.reason else np.median(self.rates.confidence[self.rates.clear]))

    def get_clear_segments(self) -> list[tuple[FittedSegment, SegmentPulse]]:
        """Return each segment that has a clear rate in at least one window, with its pulse."""
        window_ends = np.cumsum([len(fitted.posteriors) for fitted in self.segments])
        by_segment = zip(self.segments, self.pulses, np.split(self.rates.clear, window_ends[:-1]), strict=True)
        return [(fitted, pulse) for fitted, pulse, is_clear in by_segment if is_clear.any()]


def _estimate_window_bpm(posterior: RatePosterior, pulse: SegmentPulse, method: str, kind: str) -> float:
    """Return one window's heart rate. For a precomputed pulse it is refined, as the posterior's grid is too coarse."""
    if method == ADAPTIVE and kind != PULSE:
        return posterior.bpm
    near_hz = posterior.bpm / 60 if kind == PULSE else None
    return 60 * estimate_rate_hz(pulse.face[posterior.fit.frames], posterior.fit.fps, near_hz)


def estimate_heart_rate(
    segments: list[FittedSegment], method: str = ADAPTIVE, min_snr_db: float | None = None
) -> HeartRateEstimate:
    """Estimate the heart rate and its confidence in each analysis window.

    A projection's rate is its own spectral peak. Its confidence uses the posterior from all ROIs, as for any method.

    Args:
        segments: At least one fitted segment of a recording, in time order.
        method: One of METHOD_NAMES.
        min_snr_db: If given, a rate is clear where its segment's SNR reaches this, whatever its confidence.
    """
    if method not in METHOD_NAMES:
        raise KinpipeError(format_invalid_choice("method", method, METHOD_NAMES))
    method = resolve_method(segments[0].segment, method)
    pulses = [
        fitted.pulse if method == ADAPTIVE else compute_projected_pulse(fitted.segment, method) for fitted in segments
    ]
    windows = [
        (posterior, pulse) for fitted, pulse in zip(segments, pulses, strict=True) for posterior in fitted.posteriors
    ]
    posteriors = [posterior for posterior, _ in windows]
    bpm = [_estimate_window_bpm(posterior, pulse, method, segments[0].segment.kind) for posterior, pulse in windows]
    confidence = compute_confidences(posteriors, bpm, get_calibration_key(segments[0].segment, method))
    if min_snr_db is None:
        is_clear = confidence >= MIN_CONFIDENCE
        reason = reasons.format_low_confidence(confidence.max(), segments[0].segment.bits_per_pixel)
    else:
        is_clear = np.array([pulse.snr_db >= min_snr_db for _, pulse in windows])
        reason = reasons.format_low_snr(max(pulse.snr_db for pulse in pulses), min_snr_db, "--min-snr")
    is_clear &= [
        not posterior.fit.is_interference(np.array(rate)) for posterior, rate in zip(posteriors, bpm, strict=True)
    ]
    if peak := find_dominant_interference([posterior.fit.interference_peaks for posterior in posteriors]):
        reason = reasons.format_interference(peak)
    rates = Rates(np.array([posterior.time_s for posterior in posteriors]), np.array(bpm), confidence, is_clear)
    return HeartRateEstimate(segments, pulses, rates, "" if is_clear.any() else reason)


@dataclass
class Reading:
    """The heart rate, quality and pulses of a recording. The names of the scalar fields are JSON keys.

    Attributes:
        bpm: Median heart rate of the windows.
        confidence: Probability that there is a pulse and that its rate is correct to 7 bpm.
        snr_db: Median SNR of the included segments: those with a clear rate, or all without `only_clear`.
        seconds: Total duration of those segments.
        face_share: Fraction of the video's frames that show the face.
        roi_share: Median fraction of the ROIs that are usable.
        damaged_s: Duration of the corrupt frames, which are excluded.
        motion_checked: False without motion signals: periodic motion is then indistinguishable from a pulse.
        rates: The heart rate in each window.
        time_s: For each included segment, uniformly spaced times, shape (frame_count,).
        pulses: For each, band-passed pulses, shape (roi_count + 1, frame_count). A masked ROI is NaN.
    """

    bpm: float
    confidence: float
    snr_db: float
    seconds: float
    face_share: float
    roi_share: float
    damaged_s: float
    motion_checked: bool
    rates: Rates
    time_s: list[np.ndarray]
    pulses: list[np.ndarray]

    def to_dict(self) -> dict[str, Any]:
        """Return the rounded scalar fields and the rates, as `kinpipe pulse --json` prints them."""
        scalars = {name: round(value, 2) for name, value in vars(self).items() if isinstance(value, float)}
        return {**scalars, "motion_checked": self.motion_checked, "rates": self.rates.to_records()}

    def save(self, path: Path) -> None:
        """Write the pulses to the Parquet file `path`, with the columns `time_s`, `roi` and `pulse`."""
        time_s = np.concatenate(self.time_s)
        pulses = np.concatenate(self.pulses, axis=1)
        rois = np.tile(np.arange(len(pulses), dtype=np.int16), len(time_s))
        columns = {"time_s": np.repeat(time_s, len(pulses)), "roi": rois, "pulse": pulses.T.ravel()}
        write_arrow(pa.table(columns), path, self.to_dict(), Artifact(ArtifactType.PULSES))


def estimate_heart_rate_in_all_segments(assessment: Assessment, method: str) -> HeartRateEstimate:
    """Estimate the heart rate by `method` in every fitted segment of `assessment`. An excluded one is never clear."""
    if not assessment.fitted_segments:
        raise Unusable(assessment.reason)
    estimate = estimate_heart_rate(assessment.fitted_segments, method)
    estimate.rates.clear &= [not fitted.reason for fitted in estimate.segments for _ in fitted.posteriors]
    if not estimate.rates.clear.any():
        segment_reasons = (fitted.reason for fitted in estimate.segments if fitted.reason)
        estimate.reason = assessment.reason or estimate.reason or next(segment_reasons)
    return estimate


def build_reading(assessment: Assessment, method: str, min_snr_db: float | None, only_clear: bool = True) -> Reading:
    """Return the heart rate, quality and pulses of a recording.

    Args:
        assessment: The recording, after quality control.
        method: One of METHOD_NAMES.
        min_snr_db: An SNR threshold that replaces the confidence threshold. It applies only with `only_clear`.
        only_clear: Whether to include only the segments that have a clear rate.

    Raises:
        Unusable: If no segment can be fitted or, with `only_clear`, if no rate is clear.
    """
    estimate = (
        estimate_heart_rate(assessment.get_usable_segments(), method, min_snr_db)
        if only_clear
        else estimate_heart_rate_in_all_segments(assessment, method)
    )
    if estimate.reason and only_clear:
        raise Unusable(estimate.reason)
    included = (
        estimate.get_clear_segments() if only_clear else list(zip(estimate.segments, estimate.pulses, strict=True))
    )
    segments = [fitted for fitted, _ in included]
    filtered = [
        np.where(fitted.segment.usable[:, None], apply_band_pass(pulse.rois, fitted.segment.fps, PULSE_BAND_HZ), np.nan)
        for fitted, pulse in included
    ]
    return Reading(
        bpm=estimate.likeliest_bpm,
        confidence=estimate.confidence,
        snr_db=compute_weighted_median(segments, [pulse.snr_db for _, pulse in included]),
        seconds=float(sum(fitted.segment.duration_s for fitted in segments)),
        face_share=assessment.face_share,
        roi_share=compute_weighted_median(segments, [fitted.roi_share for fitted in segments]),
        damaged_s=sum_excluded_seconds(assessment.excluded_intervals, DAMAGED),
        motion_checked=assessment.traces.has_motion,
        rates=estimate.rates,
        time_s=[fitted.segment.time_s for fitted in segments],
        pulses=[pulses.astype(np.float32) for pulses in filtered],
    )
