"""The features of the controls detect their confounder, and do not depend on the pulse."""

import numpy as np
import pandas as pd
import pytest

from kinpipe.datasets.recording_kinds import COLOURS
from kinpipe.datasets.samples import DatasetProvenance, Samples
from kinpipe.datasets.synthetic.camera import BLOOD_ABSORPTION_RGB
from kinpipe.rppg.control_features import measure_controls
from kinpipe.rppg.measures import load_measures, save_measures
from kinpipe.rppg.tables import WindowIndex
from kinpipe.rppg.traces import Traces

FPS = 20
TIME_S = np.arange(9 * FPS) / FPS
VIDEOS = Samples(
    pd.DataFrame({"clip": ["a"], "age": 30, "video_seconds": 9, "likeliest_bpm": 70}),
    DatasetProvenance(dataset="synthetic"),
)
BACKGROUND = np.s_[:, :3]
VERTICAL_POSITION = np.s_[:, 7]


def make_traces(bpm=70, roi_count=101):
    """Return a still face whose pulse also moves the head and leaks into the background. The noise is fixed."""
    rng = np.random.default_rng(0)
    phase = 2 * np.pi * bpm / 60 * TIME_S
    pulse = np.sin(phase) + 0.4 * np.sin(2 * phase) + 0.2 * np.sin(3 * phase)
    relative_change = 0.009 * pulse[:, None] * BLOOD_ABSORPTION_RGB
    rgb = [180, 130, 100] * (1 + relative_change[:, None]) + rng.normal(0, 0.03, (len(TIME_S), roi_count, 3))
    surroundings = np.zeros((len(TIME_S), 11))
    surroundings[BACKGROUND] = 100 * (1 + 0.1 * relative_change) + rng.normal(0, 0.005, relative_change.shape)
    surroundings[VERTICAL_POSITION] = 0.005 * pulse
    return Traces(TIME_S, rgb.astype(np.float32), np.zeros(len(TIME_S), int), len(TIME_S), 9, 0.01, surroundings)


@pytest.fixture
def measure_features(tmp_path):
    def measure_traces(traces, segments=((0, 4),)):
        traces.save(tmp_path / "a.parquet")
        rows = [("a", *segment, 0) for segment in segments]
        windows = WindowIndex(pd.DataFrame(rows, columns=["clip", "start_s", "stop_s", "offset_s"]), 2.5)
        return measure_controls(VIDEOS, windows, tmp_path)

    return measure_traces


@pytest.mark.parametrize(
    ("control", "tolerance"),
    [
        ("head_motion", 1e-9),
        ("background_rhythm", 1e-9),
        ("background_colour", 1e-3),
        ("skin_colour", 3e-3),
        ("roi_noise", 0.15),
    ],
)
def test_control_does_not_depend_on_heart_rate(control, tolerance, measure_features):
    slow, fast = (measure_features(make_traces(bpm))[control] for bpm in (55, 130))
    for slow_block, fast_block in zip(slow, fast, strict=True):
        assert np.abs(slow_block - fast_block).mean() < tolerance


def test_roi_noise_detects_a_noisy_roi(measure_features):
    traces = make_traces()
    traces.rgb[:, 7] += np.random.default_rng(1).normal(0, 0.2, (len(TIME_S), 3))
    assert measure_features(traces)["roi_noise"][1].argmax() == 7


def test_head_motion_peaks_at_the_frequency_of_a_nod(measure_features):
    def measure_nod(hz):
        traces = make_traces()
        traces.surroundings[VERTICAL_POSITION] += 0.03 * np.sin(2 * np.pi * hz * TIME_S)
        return measure_features(traces)["head_motion"][1].argmax()

    assert measure_nod(1.55) - measure_nod(1.05) == 5  # The bins are 0.1 Hz apart.


def test_background_rhythm_detects_flicker_in_any_window(measure_features):
    traces = make_traces()
    traces.surroundings[BACKGROUND] += (0.4 * np.sin(2 * np.pi * 2 * TIME_S) * (TIME_S > 6))[:, None]
    assert measure_features(traces, [(0, 3)])["background_rhythm"][0].max() == 0
    assert measure_features(traces, [(0, 3), (6, 9)])["background_rhythm"][0].max() > 0.1


def test_skin_pattern_is_measured_in_a_signal_files_own_rois(measure_features):
    traces = make_traces(roi_count=4)
    traces.kind = COLOURS
    measures = measure_features(traces)
    assert all(np.isfinite(block).all() for block in measures["skin_colour"] + measures["roi_noise"])


def test_measures_round_trip(measure_features, tmp_path):
    measures = measure_features(make_traces())
    save_measures(measures, VIDEOS, tmp_path / "measures.parquet")
    np.testing.assert_equal(load_measures(tmp_path / "measures.parquet"), measures)
