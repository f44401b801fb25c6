"""The covariance of a face's mean colour in the absence of a pulse, estimated from one analysis window.

Signals are DCT coefficients in per mille of the mean colour, as in `DctWindow`. A covariance has shape
(3 * coefficient_count, 3 * coefficient_count), in the order red, green, blue.

The variances were fitted jointly on the tuning people of `benchmarks/rate_clips.py`, and rounded. The objective was
the posterior probability of the reference rate, plus the correlation with the waveform of each synthetic pulse.
"""

import numpy as np
from scipy import fft

from kinpipe.rppg.dct import DctWindow

# White noise and drift that all ROIs share, so that no difference between ROIs reveals them.
_LUMA_VARIANCE = 1.3
_CHROMA_VARIANCE = 3.0  # At `_REFERENCE_BITS_PER_PIXEL`. It is inversely proportional: codecs discard chroma first.
_LUMA_DRIFT_AT_1_HZ = 0.8  # Drift variances fall as the cube of frequency.
_CHROMA_DRIFT_AT_1_HZ = 0.15
_REFERENCE_BRIGHTNESS = 130  # In 8-bit levels.
_REFERENCE_BITS_PER_PIXEL = 0.05
_BITS_PER_PIXEL_RANGE = (0.003, 0.5)  # The range of the tuning clips.

_KEY_FRAME_VARIANCE = 3.0  # Of the colour ramp that repeats with a codec's key frames.
# The largest plausible gain from the background, and from a shift by one inter-eye distance, to the skin's colour.
_MAX_LIGHT_GAIN = 1.0
_MAX_MOTION_GAIN = 0.04

_ROI_VARIANCE_GAIN = 1.6  # On the squared standard error of the mean: ROIs are not independent.
_SHADING_FRACTION = 0.5  # Of the ROIs' variance in luma about their mean, which the mean has too.
_SHADING_PRIOR_ROI_COUNT = 30  # A covariance over time from fewer ROIs than this is mostly sampling error.
_VOLATILITY_SMOOTHING_S = 0.1  # A blink or a head jerk lasts about this long.
_STATIONARY_FRACTION = 0.15  # Of the random walk's step variance, which is constant in time.

_LUMA_COVARIANCE = np.ones((3, 3))


def _compute_gram(rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows


def _compute_chroma_covariance(window: DctWindow) -> np.ndarray:
    """Return the colour covariance of noise that is equal in 8-bit levels in each channel and leaves luma unchanged."""
    return _compute_gram(((np.eye(3) - window.luma_fractions) * window.channel_gains).T)


def _estimate_interference(window: DctWindow, face: np.ndarray, sources: np.ndarray, max_gain: float) -> np.ndarray:
    """Return the covariance of the effect of `sources`, shape (source_count, coefficient_count), on `face`.

    Each source is regressed on the face, and weighted by the cube of its R² and by the plausibility of its gain.
    """
    sources_in_band = sources * window.in_band
    face_in_band = face * window.in_band
    energies = (sources_in_band**2).sum(1) + 1e-6
    gains = sources_in_band @ face_in_band.T / energies[:, None]
    r_squared = (gains**2).sum(1) * energies / ((face_in_band**2).sum() + 1e-12)
    plausibility = max_gain**2 / (max_gain**2 + (gains**2).mean(1))
    effects = (gains[:, :, None] * sources[:, None]).reshape(len(sources), -1)
    return _compute_gram(effects * np.sqrt(r_squared**3 * plausibility)[:, None])


def estimate_external_noise(window: DctWindow, face: np.ndarray) -> np.ndarray:
    """Return the covariance due to camera, codec, lighting and head motion. `face` has shape (3, coefficient_count)."""
    chroma = _compute_chroma_covariance(window)
    compression = _REFERENCE_BITS_PER_PIXEL / np.clip(window.bits_per_pixel, *_BITS_PER_PIXEL_RANGE)
    white = _LUMA_VARIANCE * _LUMA_COVARIANCE + _CHROMA_VARIANCE * compression * chroma
    drift = _LUMA_DRIFT_AT_1_HZ * _LUMA_COVARIANCE + _CHROMA_DRIFT_AT_1_HZ * chroma
    return (
        np.kron(white * np.sqrt(_REFERENCE_BRIGHTNESS / window.brightness), np.eye(len(window.hz)))
        + np.kron(drift, np.diag(window.hz**-3))
        + np.kron(np.diag(window.channel_gains**2), _KEY_FRAME_VARIANCE * _compute_gram(window.key_frame_drifts))
        + _estimate_interference(window, face, window.background, _MAX_LIGHT_GAIN)
        + _estimate_interference(window, face, window.motion, _MAX_MOTION_GAIN)
    )


def _fit_random_walk(samples: np.ndarray, hz: np.ndarray) -> np.ndarray:
    """Return the covariance of a random walk in colour whose step variance changes over time.

    Args:
        samples: Noise, shape (sample_count, 3, coefficient_count). Their second moments are summed.
        hz: Frequency of each coefficient.
    """
    count = len(hz)
    sine_basis = fft.dst(np.eye(count), type=1, norm="ortho")  # The time derivative of a cosine series.
    steps = (samples * hz) @ sine_basis
    colour = np.tensordot(steps, steps, ([0, 2], [0, 2])) / count
    volatility = (steps * (np.linalg.inv(colour + 1e-3 * np.eye(3)) @ steps)).sum((0, 1)) / 3
    time_s = np.arange(count) / (2 * hz[0] * (count + 1))
    kernel = np.exp(-0.5 * ((time_s[:, None] - time_s) / _VOLATILITY_SMOOTHING_S) ** 2)
    step_variance = _STATIONARY_FRACTION + (1 - _STATIONARY_FRACTION) * kernel @ volatility / kernel.sum(1)
    return np.kron(colour, _compute_gram(np.sqrt(step_variance)[:, None] * sine_basis / hz))


def estimate_skin_noise(
    window: DctWindow, residual: np.ndarray, deviations: np.ndarray, roi_count: float
) -> np.ndarray:
    """Return the covariance of the noise that the traces themselves reveal, with any number of ROIs.

    Args:
        window: The analysis window.
        residual: The part of the ROIs' weighted mean that counts as noise, shape (3, coefficient_count).
        deviations: Each ROI minus that mean, times the root of its weight; shape (ROIs, 3, coefficient_count).
        roi_count: Effective number of ROIs in that mean.
    """
    samples = [residual[None], np.sqrt(_ROI_VARIANCE_GAIN / roi_count) * deviations]
    # A blink, a smile or a codec's blocks shade the ROIs unevenly, and disturb their mean with the same time course.
    shading = np.kron(
        _LUMA_COVARIANCE + _compute_chroma_covariance(window), _compute_gram(window.luma_fractions @ deviations)
    )
    reliability = roi_count / (roi_count + _SHADING_PRIOR_ROI_COUNT)
    return _fit_random_walk(np.concatenate(samples), window.hz) + _SHADING_FRACTION * reliability * shading
