"""Heritable traits of synthetic families, and the pulse waveform that they determine."""

import numpy as np

PULSE_TRAIT_COUNT = 5  # Heart rate, and the amplitude and phase of the second and third harmonics.


def draw_correlated_traits(family_traits: np.ndarray, correlation: float, rng: np.random.Generator) -> np.ndarray:
    """Draw standard normal traits with `rng`. Any two draws from the same `family_traits` have this `correlation`."""
    return np.sqrt(correlation) * family_traits + np.sqrt(1 - correlation) * rng.standard_normal(family_traits.shape)


def simulate_pulse_waveform(
    traits: np.ndarray, time_s: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Simulate the blood volume pulse of one recording.

    Args:
        traits: The subject's standard normal traits, shape (5,).
        time_s: Sample times in seconds, shape (sample_count,).
        rng: Draws the recording's phase, respiration and deviation from the subject's heart rate.

    Returns:
        The waveform, with unit standard deviation, and its true mean heart rate in bpm.
    """
    bpm = float(np.clip(76 * np.exp(0.2 * traits[0]) + rng.normal(0, 1), 46, 150))
    respiration = 0.06 * np.sin(2 * np.pi * (rng.uniform(0.2, 0.3) * time_s + rng.random()))
    phase = 2 * np.pi * (bpm / 60 * time_s + rng.random()) + respiration
    second_harmonic = (0.42 + 0.2 * np.tanh(0.7 * traits[1])) * np.sin(2 * phase + 0.9 * traits[3])
    third_harmonic = (0.2 + 0.14 * np.tanh(0.7 * traits[2])) * np.sin(3 * phase + 0.9 * traits[4])
    waveform = np.sin(phase) + second_harmonic + third_harmonic
    respiration_bpm = float((respiration[-1] - respiration[0]) / (2 * np.pi) * 60 / np.ptp(time_s))
    return waveform / waveform.std(), bpm + respiration_bpm
