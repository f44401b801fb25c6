"""Spectral estimates from a uniformly sampled pulse: heart rate, signal-to-noise ratio and beat phase."""

import numpy as np
from scipy import fft, special

from kinpipe.rppg.filters import PULSE_BAND_HZ

RATE_RANGE_HZ = (40 / 60, 210 / 60)
RATE_BAND_HZ = (0.5, 5.0)  # A passband wider than RATE_RANGE_HZ, so that the filter favours no rate.
RATES_BPM = np.arange(40.0, 211.0, 2.0)
# A wide prior that covers resting adults and children: its mode is 82 bpm, and it is halved at 48 and at 139 bpm.
LOG_RATE_PRIOR = special.log_softmax(-0.5 * (np.log(RATES_BPM / 82) / 0.45) ** 2)


def compute_power_spectrum(pulse: np.ndarray, fps: float, taper: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Return the frequencies in Hz and the periodogram of `pulse`, shape (..., frame_count), sampled at `fps`.

    Zero padding gives a spacing of at most 0.025 Hz. `taper` applies a Hann window.
    """
    fft_length = fft.next_fast_len(max(round(40 * fps), 2 * pulse.shape[-1]), real=True)
    centred = pulse - pulse.mean(-1, keepdims=True)
    tapered = centred * np.hanning(pulse.shape[-1]) if taper else centred
    return fft.rfftfreq(fft_length, 1 / fps), np.abs(fft.rfft(tapered, fft_length)) ** 2


def _fit_harmonics(pulse: np.ndarray, fps: float, hz: np.ndarray, harmonic_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Regress `pulse` on a linear trend and the harmonics of each of `hz`, by weighted least squares.

    Returns:
        For each of `hz`, the explained energy, and the coefficients of the cosines, the sines and the trend.
    """
    time_s = np.arange(len(pulse)) / fps
    waves = np.exp(2j * np.pi * hz[:, None, None] * time_s) ** np.arange(1, harmonic_count + 1)[:, None]
    trend = np.broadcast_to([np.ones_like(time_s), time_s], (len(hz), 2, len(pulse)))
    basis = np.concatenate([waves.real, waves.imag, trend], axis=1)
    weighted = basis * np.sqrt(np.hanning(len(pulse) + 2)[1:-1])  # Filtering distorts both ends.
    moments = weighted @ pulse
    gram = weighted @ basis.swapaxes(1, 2) + 1e-6 * np.eye(basis.shape[1])
    coefficients = np.linalg.solve(gram, moments[..., None])[..., 0]
    return (coefficients * moments).sum(1), coefficients


def find_peak_hz(pulse: np.ndarray, fps: float) -> float:
    """Return the frequency of the highest spectral peak within RATE_RANGE_HZ of the 1-D `pulse`, sampled at `fps`."""
    hz, power = compute_power_spectrum(pulse, fps, taper=False)
    in_range = (hz >= RATE_RANGE_HZ[0]) & (hz <= min(RATE_RANGE_HZ[1], 0.45 * fps))
    is_local_maximum = (power >= np.roll(power, 1)) & (
        power >= np.roll(power, -1)
    )  # Excludes the spectral slope of a slow drift.
    return float(hz[in_range][(power * is_local_maximum)[in_range].argmax()])


def estimate_rate_hz(pulse: np.ndarray, fps: float, near_hz: float | None = None) -> float:
    """Return the heart rate of the 1-D `pulse`, sampled at `fps`.

    The estimate starts from `near_hz`, or else from the spectral peak. A fit of two harmonics refines it, since the
    peak of a signal of only a few beats is biased.
    """
    initial_hz = near_hz or find_peak_hz(pulse, fps)
    candidates_hz = initial_hz + np.linspace(-0.3, 0.3, 9) * fps / len(pulse)
    explained, _ = _fit_harmonics(pulse, fps, candidates_hz, harmonic_count=2 if 2 * initial_hz < 0.45 * fps else 1)
    best_index = int(np.clip(explained.argmax(), 1, len(candidates_hz) - 2))
    before, at, after = explained[best_index - 1 : best_index + 2]
    shift = np.clip(0.5 * (after - before) / max(2 * at - before - after, 1e-30), -1, 1)
    return float(np.clip(candidates_hz[best_index] + shift * (candidates_hz[1] - candidates_hz[0]), *RATE_RANGE_HZ))


def compute_snr_db(pulse: np.ndarray, fps: float, rate_hz: float) -> np.ndarray:
    """Return the SNR of `pulse`, shape (..., frame_count) at `fps`, with shape (...). Higher is better.

    The signal is the power near `rate_hz` and its second harmonic, and the noise is the rest of the pulse band. Near
    means within 0.15 Hz, or within 0.6 / duration for a short pulse, whose peak is wider.
    """
    hz, power = compute_power_spectrum(pulse, fps, taper=False)
    half_width_hz = max(0.15, 0.6 * fps / pulse.shape[-1])
    is_signal = (np.abs(hz - rate_hz) <= half_width_hz) | (np.abs(hz - 2 * rate_hz) <= half_width_hz)
    in_band = (hz >= min(PULSE_BAND_HZ[0], rate_hz - half_width_hz)) & (hz <= PULSE_BAND_HZ[1])
    return 10 * np.log10(
        (power[..., in_band & is_signal].sum(-1) + 1e-30) / (power[..., in_band & ~is_signal].sum(-1) + 1e-30)
    )


def find_next_beat_s(pulse: np.ndarray, fps: float, rate_hz: float, after_s: float) -> float:
    """Return the time of the first maximum of the fundamental `rate_hz` in `pulse`, at `fps`, from `after_s` on.

    That is the end of diastole, when the skin reflects the most light.
    """
    length = min(len(pulse), round(2.5 * fps / rate_hz))
    start = int(np.clip(round(after_s * fps), 0, len(pulse) - length))
    _, coefficients = _fit_harmonics(pulse[start : start + length], fps, np.array([rate_hz]), harmonic_count=1)
    maximum_s = start / fps + np.arctan2(coefficients[0, 1], coefficients[0, 0]) / (2 * np.pi * rate_hz)
    return float(after_s + (maximum_s - after_s) % (1 / rate_hz))
