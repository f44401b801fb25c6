"""A pulse model of five fixed spectral features, of which only the weights are learned.

The features are the heart rate and the waveform's second and third harmonics. A data set of UvA-NEMO's size has too
few families for a network to learn such features.
"""

import torch
from torch import Tensor, nn

from kinpipe.models.network import Network, NoParams, WindowShape, average_channels

_ZERO_PADDING_FACTOR = 8  # FFT bins per cycle per window.
# Weight of the second harmonic's power in finding the fundamental. Below 1, so that half the true rate scores lower.
_SECOND_HARMONIC_WEIGHT = 0.5
_INVERSE_TEMPERATURE = 30.0  # Only frequencies within a few percent of the peak salience get a non-negligible weight.
# Between-subject standard deviation of the log rate, and of the real and imaginary part of each harmonic.
_FEATURE_STDS = (0.2, 0.3, 0.3, 0.3, 0.3)
_INITIAL_SCALE = 0.3  # Makes the distance of a non-kin pair about equal to the margin.
_LOG_WEIGHT_GAIN = 5.0  # At the default learning rate, a weight can double in 140 steps.


class Harmonics(Network):
    """A diagonal metric on the log heart rate and the complex amplitudes of two harmonics."""

    def __init__(self, shape: WindowShape, params: NoParams) -> None:
        super().__init__()
        self.log_weights = nn.Parameter(torch.zeros(len(_FEATURE_STDS)))
        self.scale = nn.Buffer(_INITIAL_SCALE / torch.tensor(_FEATURE_STDS), persistent=False)
        self.taper = nn.Buffer(torch.hann_window(shape.samples + 2, periodic=False)[1:-1].sqrt(), persistent=False)

    def trunk(self, windows: Tensor, noise: Tensor | None) -> Tensor:
        """Return the features of `windows`, shape (window_count, 5).

        They are the log of the beats per window, then the real and imaginary parts of the second and third harmonics,
        relative to the fundamental in amplitude and phase.
        """
        fft_size = _ZERO_PADDING_FACTOR * windows.shape[-1]
        spectrum = torch.fft.fft(average_channels(windows) * self.taper, fft_size)
        bins = torch.arange(_ZERO_PADDING_FACTOR, fft_size // 4, device=windows.device)  # Candidate fundamentals.
        fundamental, second, third = (spectrum[:, order * bins] * (order * bins < fft_size // 2) for order in (1, 2, 3))
        amplitude = fundamental.abs() + 1e-9
        salience = amplitude.square() + _SECOND_HARMONIC_WEIGHT * second.abs().square()
        bin_weights = torch.softmax(_INVERSE_TEMPERATURE * salience / salience.amax(1, keepdim=True), dim=1)
        inverse_phase = fundamental.conj() / amplitude
        second = (bin_weights * second * inverse_phase * inverse_phase / amplitude).sum(1)
        third = (bin_weights * third * inverse_phase * inverse_phase * inverse_phase / amplitude).sum(1)
        log_beat_count = (bin_weights * torch.log(bins / _ZERO_PADDING_FACTOR)).sum(1)
        return torch.stack([log_beat_count, second.real, second.imag, third.real, third.imag], dim=1)

    def head(self, features: Tensor, noise: Tensor | None) -> Tensor:
        """Multiply each of `features` by its learned weight."""
        return features * self.scale * torch.exp(_LOG_WEIGHT_GAIN * self.log_weights)
