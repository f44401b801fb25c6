"""Aligns a contact sensor with a recording in time, and correlates their waveforms."""

import numpy as np
from scipy import fft, signal

from kinpipe.rppg.filters import interpolate_cubic
from kinpipe.rppg.heart_rate import HeartRateEstimate
from kinpipe.rppg.signal_files.times import SECONDS_PER_DAY, is_unix_time, is_wall_clock

SAMPLE_RATE_HZ = 50
_MAX_LAG_S = 1.0  # The pulse reaches a finger 0.1 to 0.2 s after the face. The remainder allows for device latency.
_HARMONIC_CUTOFF_RATIO = 1.5  # To the heart rate: midway between the fundamental and the second harmonic.


def compute_sensor_start(sensor_clock_s: float, recording_clock_s: float) -> float | None:
    """Return the time of the sensor's first sample relative to the recording's first frame.

    Args:
        sensor_clock_s: The timestamp of the sensor's first sample.
        recording_clock_s: The timestamp of the recording's first frame; 0 for a video.

    Returns:
        Seconds, or None if only the sensor has a wall clock, which leaves the offset unknown.
    """
    if is_wall_clock(sensor_clock_s) != is_wall_clock(recording_clock_s):
        return None if is_wall_clock(sensor_clock_s) else sensor_clock_s
    start_s = sensor_clock_s - recording_clock_s
    if is_unix_time(sensor_clock_s) and is_unix_time(recording_clock_s):
        return start_s
    return (start_s + SECONDS_PER_DAY / 2) % SECONDS_PER_DAY - SECONDS_PER_DAY / 2  # A time of day has no date.


def is_covered(time_s: np.ndarray, sample_time_s: np.ndarray, radius_s: float) -> np.ndarray:
    """Return whether each of `time_s` is within `radius_s` of one of the sorted `sample_time_s`."""
    first = np.searchsorted(sample_time_s, time_s - radius_s, "left")
    return first < np.searchsorted(sample_time_s, time_s + radius_s, "right")


def resample_pulse(estimate: HeartRateEstimate, sample_count: int, shift_s: float = 0.0) -> np.ndarray:
    """Return the band-passed whole-face pulse of `estimate` at `SAMPLE_RATE_HZ`, delayed by `shift_s`.

    Returns:
        Shape (sample_count,). Each segment has unit standard deviation, and the gaps between segments are zero.
    """
    time_s = np.arange(sample_count) / SAMPLE_RATE_HZ - shift_s
    waveform = np.zeros(sample_count)
    for assessed_segment, pulse in zip(estimate.segments, estimate.pulses, strict=True):
        segment = assessed_segment.segment
        span = slice(*np.searchsorted(time_s, [segment.start_s, segment.start_s + segment.duration_s]))
        frame_positions = (time_s[span] - segment.start_s) * segment.fps
        waveform[span] = interpolate_cubic(pulse.face, frame_positions) / (pulse.face.std() + 1e-30)
    return waveform


def shift_to_best_lag(reference: np.ndarray, pulse: np.ndarray) -> np.ndarray:
    """Return the `reference` waveform, shifted by the one lag that maximizes its cross-correlation with `pulse`."""
    lags = signal.correlation_lags(len(pulse), len(reference))
    is_allowed = np.abs(lags) <= _MAX_LAG_S * SAMPLE_RATE_HZ
    best_lag = lags[is_allowed][signal.correlate(pulse, reference)[is_allowed].argmax()]
    indices = np.arange(len(reference))
    return np.interp(indices - best_lag, indices, reference, left=0, right=0)


def _extract_harmonics(waveform: np.ndarray, heart_rate_hz: float) -> np.ndarray:
    """Return `waveform` high-pass filtered above its fundamental frequency."""
    spectrum = fft.rfft(waveform * signal.windows.tukey(len(waveform)))
    is_passband = fft.rfftfreq(len(waveform), 1 / SAMPLE_RATE_HZ) > _HARMONIC_CUTOFF_RATIO * heart_rate_hz
    return fft.irfft(spectrum * is_passband, len(waveform))


def compute_correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Return Pearson's r of `a` and `b`, or NaN if either is constant."""
    return float(np.corrcoef(a, b)[0, 1]) if len(a) > 1 and np.ptp(a) > 0 and np.ptp(b) > 0 else np.nan


def correlate_waveforms(pulse: np.ndarray, reference: np.ndarray, heart_rate_hz: float) -> tuple[float, float]:
    """Return `wave_r`, the correlation of two aligned waveforms, and `shape_r`, that of their higher harmonics.

    Samples at which either is zero are gaps, and are ignored. Any two waveforms of one heart rate correlate well, so
    only `shape_r` shows whether the morphology was recovered.
    """
    is_valid = (pulse != 0) & (reference != 0)
    harmonics = [_extract_harmonics(waveform * is_valid, heart_rate_hz)[is_valid] for waveform in (pulse, reference)]
    return compute_correlation(pulse[is_valid], reference[is_valid]), compute_correlation(*harmonics)
