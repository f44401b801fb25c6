"""The heart rate of a recording, from traces with a known pulse."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kinpipe.rppg import METHODS
from kinpipe.rppg.traces import Traces
from kinpipe.runtime.errors import KinpipeError, Unusable
from tests.helpers.pulse_traces import make_pulse_traces, read_pulse


@given(st.floats(45, 180), st.floats(0, 6.28), st.sampled_from([15, 24, 30, 50, 120]))
def test_rate_is_accurate_in_the_shortest_clip(bpm, phase, fps):
    assert read_pulse(make_pulse_traces(2.5, fps, bpm, phase)).bpm == pytest.approx(bpm, abs=3)


def test_lighting_step_splits_the_recording():
    recording = make_pulse_traces(8)
    recording.rgb[100:] *= [1.3, 1.1, 0.9]
    reading = read_pulse(recording)
    assert [len(time_s) for time_s in reading.time_s] == [100, 140]
    assert reading.bpm == pytest.approx(70, abs=1)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([2.6, 5, 30]))
def test_noise_gets_no_rate(seed, seconds):
    recording = make_pulse_traces(seconds, bpm=0, noise=0)
    recording.rgb += np.random.default_rng(seed).normal(0, 0.5, recording.rgb.shape)
    with pytest.raises(Unusable, match=r"no pulse|no clear pulse"):
        read_pulse(recording)


def test_motion_is_checked_only_with_motion_signals():
    recording = make_pulse_traces()
    assert not read_pulse(recording).motion_checked
    recording.surroundings = np.zeros((len(recording.time_s), 11))
    assert read_pulse(recording).motion_checked


def test_min_snr_replaces_the_confidence_threshold():
    with pytest.raises(Unusable, match="--min-snr requires 40 dB"):
        read_pulse(make_pulse_traces(), min_snr_db=40)


def test_version_1_traces_give_their_rate():
    recording = Traces.load(Path(__file__).parents[1] / "version1/traces.parquet")
    assert recording.rgb.shape == (26, 101, 3)
    assert recording.video_frames == 26
    assert recording.movement == 0.05
    assert recording.losses == []
    assert read_pulse(recording).bpm == pytest.approx(70, abs=2)


@pytest.mark.parametrize(
    ("projection", "message"),
    [(lambda rgb, fps: rgb, r"returned shape \(101, 120, 3\)"), (lambda rgb, fps: rgb[..., 1] * np.nan, "are NaN")],
)
def test_invalid_output_of_a_projection_raises(projection, message, monkeypatch):
    monkeypatch.setitem(METHODS, "pos", projection)
    with pytest.raises(KinpipeError, match=message):
        read_pulse(make_pulse_traces(), "pos")
