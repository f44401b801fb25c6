"""The adaptive method: the minimum mean-square-error linear estimate of the pulse, given each window's own noise.

The face's mean colour is modelled as a pulse along the blood-volume signature, plus the noise of
`kinpipe.rppg.noise_model`. The same model gives the likelihood of each heart rate. The filter is tuned to no rate and
favours no waveform.
"""

from dataclasses import dataclass

import numpy as np

from kinpipe.datasets.recording_kinds import VIDEO
from kinpipe.rppg.dct import DctWindow, transform_windows
from kinpipe.rppg.interference import InterferencePeak, find_interference_peaks
from kinpipe.rppg.matched_filter import MatchedFilter, make_harmonic_basis
from kinpipe.rppg.noise_model import estimate_external_noise, estimate_skin_noise
from kinpipe.rppg.segments import Segment
from kinpipe.rppg.spectral import RATES_BPM

DEFAULT_MAX_HZ = 6.0  # The highest modelled frequency. The part above the pulse band helps to estimate the noise.
_CHROMINANCE_PROJECTION = np.array([-1.0, 1.0, 0.0])  # Shows the pulse, and ignores brightness and noisy blue.
_JAW_ROIS = slice(80, 100)  # Beside and under the mouth: they move with speech.
_PEAK_WIDTH_BPM = 10.0  # One window cannot resolve two rates that are closer.
_ROI_PULSE_VARIANCE = 0.25  # Of a ROI's pulse about the face's, relative to the variance of the face's.

# Fitted together with the constants of `kinpipe.rppg.noise_model`.
_PBV_SIGNATURE = np.array([0.32, 1.0, 0.5])  # Relative amplitude of the pulse in R, G and B.
_JAW_WEIGHT = 0.05
# Prior standard deviations of the first two harmonics, in per mille. The second fades as the rate rises. A larger
# one lets drift at half the true rate claim the pulse as its second harmonic.
_HARMONIC_AMPLITUDES = 3.1 * np.column_stack([np.ones_like(RATES_BPM), 15 / RATES_BPM])
# The fraction of the residual's variance that counts as noise, in each of the three fits.
_INITIAL_NOISE_FRACTION = 0.07  # The residual still includes the whole pulse.
_RATE_NOISE_FRACTION = 0.65
_WAVEFORM_NOISE_FRACTION = 0.16  # The residual includes the pulse's upper harmonics, which the waveform must keep.
_LIKELIHOOD_EXPONENT = 1.2


@dataclass
class WindowFit:
    """The adaptive method's result for one analysis window."""

    frames: slice  # Within its segment.
    fps: float
    log_bayes_factors: np.ndarray  # For each of RATES_BPM, against no pulse.
    interference_peaks: list[InterferencePeak]
    roi_correlation: float | None  # Mean over pairs of ROIs, in chrominance. None if there is only one trace.
    pulses: np.ndarray  # (usable ROIs, frames), as fractions of green. The last is the whole face's.

    @property
    def duration_s(self) -> float:
        """The duration of the window."""
        return self.pulses.shape[1] / self.fps

    def is_interference(self, bpm: np.ndarray) -> np.ndarray:
        """Return whether each of `bpm` is the rate of flicker or head motion, or half or double that rate."""
        is_near = [
            np.abs(bpm - multiple * peak.bpm) < _PEAK_WIDTH_BPM * min(multiple, 1)
            for peak in self.interference_peaks
            for multiple in (0.5, 1, 2)
        ]
        return np.any([np.zeros_like(bpm), *is_near], axis=0)


def _compute_roi_weights(window: DctWindow, segment: Segment) -> np.ndarray:
    """Return weights that sum to 1, without the whole-skin ROI: lower for ROIs that deviate from the rest."""
    rois = window.rois[:-1]
    noise = ((rois - rois.mean(0)) ** 2 / window.channel_gains[:, None] * window.in_band * window.hz).mean(
        (1, 2)
    ) + 1e-4
    prior_weights = np.ones(len(segment.usable) - 1)
    if segment.kind == VIDEO:  # The positions of another tool's ROIs are unknown.
        prior_weights[_JAW_ROIS] = _JAW_WEIGHT
    weights = prior_weights[segment.usable[:-1]] / (1 + noise / np.median(noise)) ** 2
    return weights / weights.sum()


def _regress_out(signals: np.ndarray, regressor: np.ndarray, in_band: np.ndarray) -> np.ndarray:
    """Subtract from each of `signals` its least-squares multiple of `regressor`, fitted where `in_band`."""
    masked = (regressor * in_band).ravel()
    slopes = signals.reshape(len(signals), -1) @ masked / (masked @ masked + 1e-3)
    return signals - np.multiply.outer(slopes, regressor)


def _compute_roi_correlation(window: DctWindow) -> float | None:
    chrominance = _CHROMINANCE_PROJECTION @ window.rois[:-1, :, window.in_band]
    if np.ptp(chrominance, axis=0).max() < 1e-9:
        return None
    normalized = chrominance / (np.linalg.norm(chrominance, axis=1, keepdims=True) + 1e-12)
    roi_count = len(normalized)
    return float(((normalized.sum(0) ** 2).sum() - roi_count) / (roi_count * (roi_count - 1)))


def _fit_window(window: DctWindow, segment: Segment) -> WindowFit:
    weights = _compute_roi_weights(window, segment)
    face = np.tensordot(weights, window.rois[:-1], 1)
    deviations = window.rois[:-1] - face
    weighted_deviations = deviations * np.sqrt(weights)[:, None, None]
    external_noise = estimate_external_noise(window, face)
    basis = make_harmonic_basis(window.length, window.fps, len(window.hz), 2) * _HARMONIC_AMPLITUDES[..., None, None]

    def fit_filter(known_pulse: np.ndarray, noise_fraction: float) -> MatchedFilter:
        """Estimate the noise from what `known_pulse`, shape (3, coefficient_count), leaves, and fit every rate."""
        roi_noise = _regress_out(weighted_deviations, known_pulse, window.in_band)
        residual = np.sqrt(noise_fraction) * (face - known_pulse)
        skin_noise = estimate_skin_noise(window, residual, roi_noise, 1 / (weights @ weights))
        return MatchedFilter(face, external_noise + skin_noise, basis, _PBV_SIGNATURE)

    initial_pulse = np.outer(_PBV_SIGNATURE, fit_filter(np.zeros_like(face), _INITIAL_NOISE_FRACTION).periodic_part)
    wiener_filter = fit_filter(initial_pulse, _WAVEFORM_NOISE_FRACTION).compute_wiener_filter(window.hz)
    pulse = wiener_filter @ face.ravel()
    roi_offsets = deviations.reshape(len(deviations), -1) @ wiener_filter.T
    prior_energy = _ROI_PULSE_VARIANCE * (pulse @ pulse) + 1e-12
    shrinkage = prior_energy / (prior_energy + (_regress_out(roi_offsets, pulse, window.in_band) ** 2).sum(1))
    return WindowFit(
        frames=window.frames,
        fps=window.fps,
        log_bayes_factors=_LIKELIHOOD_EXPONENT * fit_filter(initial_pulse, _RATE_NOISE_FRACTION).log_bayes_factors,
        interference_peaks=find_interference_peaks(window, face),
        roi_correlation=_compute_roi_correlation(window),
        pulses=window.invert_dct(np.vstack([pulse + shrinkage[:, None] * roi_offsets, pulse])).astype(np.float32),
    )


def fit_colour_windows(segment: Segment, max_hz: float) -> list[WindowFit]:
    """Fit each analysis window of `segment`, modelling frequencies up to `max_hz`."""
    return [_fit_window(window, segment) for window in transform_windows(segment, max_hz)]


def overlap_add_windows(segment: Segment, fits: list[WindowFit]) -> np.ndarray:
    """Return the pulses of `segment`, shape (ROIs + 1, frames). A masked ROI is zero."""
    pulses = np.zeros(segment.rgb.shape[:2])
    coverage = np.zeros(segment.rgb.shape[1])
    for fit in fits:
        taper = np.hanning(fit.pulses.shape[1] + 2)[1:-1]
        pulses[segment.usable, fit.frames] += taper * fit.pulses
        coverage[fit.frames] += taper
    return pulses / coverage
