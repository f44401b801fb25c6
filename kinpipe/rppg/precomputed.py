"""The Bayes factor of each heart rate in a precomputed pulse, from a contact sensor or another extractor.

The waveform is passed on unchanged. Only the pulse band is modelled, since the file may already be band-passed.
"""

import numpy as np
from scipy import special

from kinpipe.rppg.adaptive import DEFAULT_MAX_HZ, WindowFit
from kinpipe.rppg.dct import compute_dct, get_dct_frequencies, is_in_band, split_into_windows
from kinpipe.rppg.filters import apply_band_pass
from kinpipe.rppg.matched_filter import MatchedFilter, make_harmonic_basis
from kinpipe.rppg.segments import Segment
from kinpipe.rppg.spectral import RATE_BAND_HZ

# Prior standard deviations of four harmonics, relative to the noise: a face's smooth pulse, and a finger's sharp one.
_HARMONIC_AMPLITUDES = np.array([[2.3, 0.7, 0.4, 0.2], [2.3, 2.3, 2.3, 1.2]])
_SHAPE_PRIOR = np.array([[0.9], [0.1]])  # Drift at a fraction of the true rate could otherwise pass for a sharp pulse.
_NORMALIZED_STD = 4.0  # Of the coefficients. A pulse has no unit, and this sets how clean one can count as.


def _compute_log_bayes_factors(pulse: np.ndarray, fps: float) -> np.ndarray:
    hz = get_dct_frequencies(len(pulse), fps, DEFAULT_MAX_HZ)
    in_band = is_in_band(hz)
    coefficients = compute_dct(pulse, fps, len(hz))[in_band]
    normalized = _NORMALIZED_STD * coefficients / (coefficients.std() + 1e-30)
    noise = np.diag(1 + hz[in_band] ** -2)  # White noise plus a random walk.
    basis = make_harmonic_basis(len(pulse), fps, len(hz), _HARMONIC_AMPLITUDES.shape[1])[..., in_band]
    by_shape = [
        MatchedFilter(normalized[None], noise, basis * amplitudes[:, None, None], np.ones(1)).log_bayes_factors
        for amplitudes in _HARMONIC_AMPLITUDES
    ]
    return special.logsumexp(by_shape, axis=0, b=_SHAPE_PRIOR)


def fit_pulse_windows(segment: Segment) -> list[WindowFit]:
    """Fit each analysis window of a `segment` that holds pulses in place of colours."""
    channels = segment.rgb[segment.usable, :, 0]
    mean = apply_band_pass(channels[-1].astype(float), segment.fps, RATE_BAND_HZ)
    fps = segment.fps
    return [
        WindowFit(frames, fps, _compute_log_bayes_factors(mean[frames], fps), [], None, channels[:, frames])
        for frames in split_into_windows(len(mean), fps)
    ]
