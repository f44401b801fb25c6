"""A synthetic video gives its true heart rate, or the reason why it has none."""

import pytest

from kinpipe import api
from tests.helpers.media import BPM, make_timestamps, render_frames, write_face_video, write_video

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("fps", [15, 60, 240])
def test_heart_rate_does_not_depend_on_the_frame_rate(fps, tmp_path):
    assert api.pulses(write_face_video(tmp_path / "a.mp4", 3, fps)).bpm == pytest.approx(BPM, abs=1.5)


@pytest.mark.parametrize("bpm", [45, 52.3, 97, 141, 180])
def test_heart_rate_is_measured_at_the_minimum_duration(bpm, tmp_path):
    assert api.pulses(write_face_video(tmp_path / "a.mp4", 2.5, 30, bpm=bpm)).bpm == pytest.approx(bpm, abs=3)


@pytest.mark.parametrize(("tone", "illumination"), [(0, 1), (0.6, 0.2), (0, 0.4)])
def test_dark_skin_and_low_illumination_are_usable(tone, illumination, tmp_path):
    reading = api.pulses(
        write_face_video(tmp_path / "a.mp4", tone=tone, illumination=illumination, noise_std=1, depth=0.02)
    )
    assert reading.bpm == pytest.approx(BPM, abs=3)
    assert reading.roi_share > 0.95


@pytest.fixture(scope="module", params=[0, 3])
def static_images(request):
    """Frames without motion or pulse, at two levels of sensor noise."""
    return list(render_frames(make_timestamps(), sway=0, depth=0, noise_std=request.param))


@pytest.mark.parametrize(
    "encoder_options", [{"qp": "0"}, {"crf": "23", "g": "20"}, {"crf": "30", "g": "25", "preset": "medium"}]
)
def test_static_face_without_a_pulse_is_rejected_as_a_photograph(static_images, encoder_options, tmp_path):
    path = write_video(tmp_path / "a.mp4", static_images, make_timestamps(), options=encoder_options)
    with pytest.raises(api.Unusable, match="still photograph"):
        api.pulses(path)


def test_static_face_with_a_pulse_has_a_heart_rate(tmp_path):
    assert api.pulses(write_face_video(tmp_path / "a.mp4", sway=0, depth=0.004)).bpm == pytest.approx(BPM, abs=2)


def test_moving_face_without_a_pulse_has_no_heart_rate(tmp_path):
    with pytest.raises(api.Unusable, match=r"^no (clear )?pulse"):
        api.pulses(write_face_video(tmp_path / "a.mp4", depth=0))


def test_video_below_the_minimum_duration_is_rejected(tmp_path):
    with pytest.raises(api.Unusable, match=r"^too short"):
        api.pulses(write_face_video(tmp_path / "a.mp4", seconds=2.4))


def test_video_below_the_minimum_frame_rate_is_rejected(tmp_path):
    with pytest.raises(api.Unusable, match=r"^frame rate too low"):
        api.pulses(write_face_video(tmp_path / "a.mp4", fps=5))
