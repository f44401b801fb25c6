"""The main face is tracked through changes of size, position and visibility, and among other faces."""

import cv2
import numpy as np
import pytest

from kinpipe import api
from kinpipe.datasets.source import Source
from kinpipe.datasets.synthetic.camera import composite_portrait
from kinpipe.datasets.synthetic.portrait import FaceAppearance, render_portrait
from kinpipe.video.face_tracking import FaceTracker
from kinpipe.video.planes import PlanarFrame
from kinpipe.video.readers import read_frames
from tests.helpers.media import BPM, make_timestamps, render_frames, simulate_pulse, write_face_video, write_video

pytestmark = pytest.mark.slow


def test_face_of_the_minimum_width_is_tracked(tmp_path):
    path = write_face_video(tmp_path / "a.mp4", size=(640, 360), face_width_px=50)
    assert api.pulses(path).bpm == pytest.approx(BPM, abs=3)


def test_face_in_a_4k_video_is_tracked(tmp_path):
    times_s = make_timestamps(2.6, 15)
    upscaled_images = (cv2.resize(image, (3840, 2160)) for image in render_frames(times_s, size=(320, 180)))
    assert api.pulses(write_video(tmp_path / "a.mp4", upscaled_images, times_s)).bpm == pytest.approx(BPM, abs=3)


def test_face_that_crosses_the_frame_is_tracked_throughout(tmp_path):
    reading = api.pulses(
        write_face_video(tmp_path / "a.mp4", size=(400, 176), centre=lambda time_s: (70 + 60 * time_s, 88))
    )
    assert reading.bpm == pytest.approx(BPM, abs=3)
    assert reading.face_share == 1


@pytest.mark.parametrize(
    ("other_width_px", "start_s", "stop_s"),
    [(70, -1, 8), (70, -1, 4), (70, 2, 8), (105, -1, 4.5)],
    ids=["subject stays", "subject leaves", "subject arrives", "subject leaves a face of similar size"],
)
def test_tracker_does_not_switch_to_a_second_face(other_width_px, start_s, stop_s, tmp_path):
    other_portrait = render_portrait(FaceAppearance(0.8), other_width_px)

    def draw_second_face(image, time_s):
        composite_portrait(image, other_portrait, (310 + np.sin(time_s), 110, 0), float(simulate_pulse(time_s, 110)))

    path = write_face_video(
        tmp_path / "a.mp4",
        seconds=8,
        fps=15,
        size=(400, 240),
        face_width_px=120,
        centre=lambda time_s: (120, 120) if start_s < time_s < stop_s else None,
        extra=draw_second_face,
    )
    traces = api.traces(path)
    assert api.pulses(traces).bpm == pytest.approx(BPM, abs=2)
    assert traces.time_s.min() > start_s
    assert traces.time_s.max() < stop_s
    assert np.ptp(traces.rgb[:, -1, 0]) < 8  # The second face is 25 levels lighter.


def occlude_face(image, time_s):
    if 3.3 <= time_s < 4.1:
        cv2.ellipse(image, (96, 90), (48, 60), 0, 0, 360, (170, 130, 110), -1)


@pytest.mark.parametrize(
    ("scene_options", "start_s", "stop_s"),
    [
        ({"centre": lambda time_s: (96, 88) if time_s >= 2.1 else None}, 0, 2.1),
        ({"centre": lambda time_s: (96, 88) if time_s < 5.1 else None}, 5.1, 8),
        ({"extra": occlude_face}, 3.3, 4.1),
    ],
    ids=["arrives", "leaves", "occluded"],
)
def test_interval_without_a_visible_face_is_excluded(scene_options, start_s, stop_s, tmp_path):
    traces = api.traces(write_face_video(tmp_path / "a.mp4", seconds=8, **scene_options))
    reading = api.pulses(traces)
    assert not ((traces.time_s >= start_s) & (traces.time_s < stop_s)).any()
    assert traces.rgb.min() > 20
    assert reading.bpm == pytest.approx(BPM, abs=2)
    assert reading.seconds == pytest.approx(8 - (stop_s - start_s), abs=0.5)
    assert reading.face_share == pytest.approx(reading.seconds / 8, abs=0.02)


def test_face_keeps_its_track_after_a_wrong_prediction(tmp_path):
    frame = next(
        read_frames(Source(write_face_video(tmp_path / "a.mp4", 0.2, size=(400, 176), centre=lambda _: (96, 88))))
    )
    image = PlanarFrame(frame.image, frame.display)
    tracker = FaceTracker()
    box = tracker.update_tracks(image, 0).box
    tracker.update_tracks(image, 1, predicted_box=box._replace(x=box.x + 2 * box.size))
    assert [track.detection_time_s for track in tracker.tracks] == [1]
