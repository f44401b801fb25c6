"""The adaptive method, on traces with a known pulse."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinpipe.rppg.traces import Traces
from kinpipe.runtime.errors import Unusable
from tests.helpers.pulse_traces import SKIN_RGB, compute_waveform, make_pulse_traces, read_pulse


def correlate_with_true_pulse(reading, bpm):
    return np.corrcoef(reading.pulses[0][-1], compute_waveform(2 * np.pi * bpm / 60 * reading.time_s[0]))[0, 1]


@pytest.fixture(scope="module")
def chewing_traces():
    """Return a pulse of 70 bpm under a stronger artifact at 114 per minute, whose gain differs between ROIs."""
    recording = make_pulse_traces(6, noise=0.3)
    gains = 0.5 + np.random.default_rng(1).normal(size=(101, 1))
    recording.rgb += 3 * np.sin(2 * np.pi * 1.9 * recording.time_s)[:, None, None] * gains * [0.5, 1, 0.5]
    return recording


def test_adaptive_rate_ignores_artifact_that_differs_between_rois(chewing_traces):
    assert read_pulse(chewing_traces).bpm == pytest.approx(70, abs=1)


def test_adaptive_waveform_is_more_accurate_than_pos_under_artifact(chewing_traces):
    adaptive = read_pulse(chewing_traces)
    projected = read_pulse(chewing_traces, "pos", min_snr_db=-99)
    assert correlate_with_true_pulse(adaptive, 70) > correlate_with_true_pulse(projected, 70) + 0.1


def test_pos_rate_that_follows_artifact_is_withheld(chewing_traces):
    assert read_pulse(chewing_traces, "pos", min_snr_db=-99).bpm == pytest.approx(114, abs=3)
    with pytest.raises(Unusable, match="no clear pulse"):
        read_pulse(chewing_traces, "pos")


def test_each_roi_keeps_its_pulse_amplitude():
    recording = make_pulse_traces()
    recording.rgb[:, 5] = SKIN_RGB + 0.3 * (recording.rgb[:, 5] - SKIN_RGB)
    amplitudes = read_pulse(recording).pulses[0].std(1)
    assert amplitudes[5] / amplitudes[6] == pytest.approx(0.3, abs=0.05)


def test_changing_rate_is_tracked():
    recording = make_pulse_traces(60, bpm=0, noise=0.5)
    beats = np.cumsum(60 + recording.time_s / 2) / 60 / 30
    recording.rgb += 0.5 * np.cos(2 * np.pi * beats)[:, None, None] * [0.5, 1, 0.5]
    rates = read_pulse(recording).rates
    assert rates.clear.all()
    assert rates.bpm == pytest.approx(60 + rates.time_s / 2, abs=2)


def make_drifting_traces(bpm, roi_count, seed):
    """Return 2.6 s of a pulse under a random walk in brightness and colour, as another tool would export it."""
    rng = np.random.default_rng(seed)
    time_s = np.arange(78) / 30
    pulse = 0.003 * np.cos(2 * np.pi * (bpm / 60 * time_s + rng.random()))[:, None, None] * [0.35, 1, 0.55]
    drift = rng.normal(0, 1e-3, (78, 1, 1)).cumsum(0) + rng.normal(0, 2e-4, (78, 1, 3)).cumsum(0)
    rgb = SKIN_RGB * (1 + pulse + drift + rng.normal(0, 5e-4, (78, roi_count, 3)))
    with_mean = np.concatenate([rgb, rgb.mean(1, keepdims=True)], axis=1).astype(np.float32)
    return Traces(time_s, with_mean, np.zeros(78, int), 78, 2.6, 0.05, kind="colours")


@settings(max_examples=40)
@given(st.floats(42, 208), st.sampled_from([1, 3, 100]), st.integers(0, 999))
def test_drift_does_not_halve_the_rate_of_a_short_clip(bpm, roi_count, seed):
    reading = read_pulse(make_drifting_traces(bpm, roi_count, seed), only_clear=False)
    assert reading.bpm == pytest.approx(bpm, abs=7)


@pytest.mark.parametrize("bpm", [45, 60, 90])
def test_strong_second_harmonic_does_not_double_the_rate(bpm):
    recording = make_pulse_traces(5, bpm=0, noise=0.3)
    phase = 2 * np.pi * bpm / 60 * recording.time_s
    recording.rgb += 0.5 * (np.cos(phase) + 0.7 * np.cos(2 * phase + 1))[:, None, None] * [0.5, 1, 0.4]
    assert read_pulse(recording).bpm == pytest.approx(bpm, abs=2)


@pytest.mark.parametrize("bpm", [48, 59, 75, 110])
def test_contact_pulse_with_strong_third_harmonic_gives_its_rate(bpm):
    time_s = np.arange(1500) / 100
    pulse = sum(np.cos(harmonic * 2 * np.pi * bpm / 60 * time_s) for harmonic in (1, 2, 3))
    rgb = np.tile(pulse[:, None, None], (1, 2, 1)).astype(np.float32)
    recording = Traces(time_s, rgb, np.zeros(1500, int), 1500, 15.0, 0.05, kind="pulse")
    assert read_pulse(recording).bpm == pytest.approx(bpm, abs=0.5)


def test_rate_has_no_bias():
    rates_bpm = np.linspace(50, 190, 30)
    errors = [
        read_pulse(make_drifting_traces(bpm, 3, seed), only_clear=False).bpm - bpm for seed, bpm in enumerate(rates_bpm)
    ]
    assert np.mean(errors) == pytest.approx(0, abs=0.4)
