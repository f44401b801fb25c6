"""The Bayes factor of each heart rate in one window, given its noise covariance, and the resulting Wiener filter."""

from functools import lru_cache

import numpy as np
from scipy import linalg, special

from kinpipe.rppg.dct import compute_dct
from kinpipe.rppg.spectral import LOG_RATE_PRIOR, RATES_BPM

_MIN_NOISE_ENERGY = 1.0  # Bounds the Bayes factor of a window without noise.
_PERIODIC_TEMPERATURE = 3.0  # The periodic part averages over rates, so that a wrong one cannot confirm itself.
_PULSE_CORNERS_HZ = (0.65, 1.5)  # The high-pass and low-pass corners of the prior spectrum of a pulse.
_PULSE_POWER_MARGIN = 2.7  # On the prior spectrum, so that the filter errs toward leaving the waveform unchanged.


@lru_cache(maxsize=16)
def make_harmonic_basis(frame_count: int, fps: float, coefficient_count: int, harmonic_count: int) -> np.ndarray:
    """Return the DCT of the cosine and sine of each harmonic of RATES_BPM. Those above Nyquist are zero.

    The shape is (rate_count, harmonic_count, 2, coefficient_count).
    """
    hz = np.outer(RATES_BPM / 60, np.arange(1, harmonic_count + 1))[..., None]
    phase = 2 * np.pi * hz * np.arange(frame_count) / fps
    waves = np.stack([np.cos(phase), np.sin(phase)], axis=2) * (hz < fps / 2)[..., None]
    return compute_dct(waves, fps, coefficient_count)


class MatchedFilter:
    """A Bayesian linear regression of one window on the harmonics of each rate, with the noise scale marginalised.

    Attributes:
        log_bayes_factors: For each of RATES_BPM, against no pulse.
        periodic_part: Posterior mean of the fitted harmonics, shape (coefficient_count,).
    """

    def __init__(self, signal: np.ndarray, noise: np.ndarray, basis: np.ndarray, colour: np.ndarray) -> None:
        """Fit every rate.

        Args:
            signal: Shape (channel_count, coefficient_count).
            noise: Covariance of the flattened `signal`, up to a scale factor.
            basis: From `make_harmonic_basis`, multiplied by each harmonic's prior standard deviation.
            colour: Relative amplitude of a pulse in each channel.
        """
        coefficient_count = signal.shape[1]
        waves = basis.reshape(len(basis), -1, coefficient_count)
        mixing = np.kron(colour[:, None], np.eye(coefficient_count))
        factor = linalg.cho_factor(noise + np.diag(1e-4 * noise.diagonal()), check_finite=False)
        solved = linalg.cho_solve(factor, np.column_stack([mixing, signal.ravel()]), check_finite=False)
        self._unmixing = solved[:, :-1].T
        self._precision = self._unmixing @ mixing
        energy = signal.ravel() @ solved[:, -1]

        moments = waves @ (self._unmixing @ signal.ravel())
        weighted = (waves.reshape(-1, coefficient_count) @ self._precision).reshape(waves.shape)
        gram = weighted @ waves.swapaxes(1, 2) + np.eye(waves.shape[1])
        amplitudes = np.linalg.solve(gram, moments[..., None])
        explained = (amplitudes[..., 0] * moments).sum(1)
        residual_fraction = np.maximum(1 - explained / (energy + _MIN_NOISE_ENERGY), 1e-4)
        self.log_bayes_factors = -0.5 * (signal.size * np.log(residual_fraction) + np.linalg.slogdet(gram).logabsdet)

        probabilities = special.softmax(self.log_bayes_factors / _PERIODIC_TEMPERATURE + LOG_RATE_PRIOR)
        self.periodic_part = probabilities @ (amplitudes * waves).sum(1)
        self._noise_scale = max(energy - probabilities @ explained, 1e-9) / signal.size

    def compute_wiener_filter(self, hz: np.ndarray) -> np.ndarray:
        """Return the linear map from the flattened signal to the pulse's coefficients at frequencies `hz`."""
        low_hz, high_hz = _PULSE_CORNERS_HZ
        shape = 1 / (1 + (low_hz / hz) ** 8) / (1 + (hz / high_hz) ** 2)
        power = _PULSE_POWER_MARGIN * (np.mean(self.periodic_part**2) + 1e-3) * shape
        return np.linalg.solve(self._precision + np.diag(self._noise_scale / power), self._unmixing)
