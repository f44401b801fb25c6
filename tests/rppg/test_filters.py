"""Band-pass filtering and resampling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from kinpipe.rppg.filters import apply_band_pass, interpolate_cubic, resample_uniformly


@given(st.integers(2, 200), st.sampled_from([(), (3,), (2, 3)]))
def test_band_pass_equals_sosfiltfilt(frame_count, leading_shape):
    x = np.random.default_rng(0).normal(100, 1, (*leading_shape, frame_count))
    sections = signal.butter(2, (0.65, 4), "bandpass", fs=30, output="sos")
    expected = signal.sosfiltfilt(sections, x, padtype="even", padlen=min(frame_count - 1, 45))
    np.testing.assert_array_equal(apply_band_pass(x, 30, (0.65, 4)), expected)


@given(st.floats(1, 8))
def test_cubic_interpolation_is_exact_for_a_parabola(position):
    assert interpolate_cubic(np.arange(10.0) ** 2, np.array([position])) == pytest.approx([position**2])


def test_resampling_interpolates_dropped_frames():
    time_s = np.delete(np.arange(30), [4, 17]) / 30
    resampled, fps = resample_uniformly(time_s, 2 * time_s)
    assert fps == pytest.approx(30)
    assert resampled == pytest.approx(2 * np.arange(30) / 30)


@pytest.mark.parametrize("fps", [30, 240])
def test_band_pass_removes_drift_and_hum_without_phase_shift(fps):
    time_s = np.arange(20 * fps) / fps
    pulse = np.sin(2 * np.pi * 1.6 * time_s)
    filtered = apply_band_pass(pulse + 100 + time_s + np.sin(2 * np.pi * 14 * time_s), fps, (0.65, 4))
    interior = slice(5 * fps, 15 * fps)
    assert filtered[interior] == pytest.approx(pulse[interior], abs=0.01)
