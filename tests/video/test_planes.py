"""Traces do not depend on the codec, pixel format, color space or display transform."""

from fractions import Fraction

import cv2
import numpy as np
import pytest

from kinpipe import api
from kinpipe.datasets.source import Source
from kinpipe.video.readers import probe_video, read_frames
from tests.helpers.media import BPM, make_timestamps, write_video

pytestmark = pytest.mark.slow

TIMES_S = make_timestamps()
LOSSLESS_HEVC = {"codec": "libx265", "options": {"preset": "ultrafast", "x265-params": "lossless=1:log-level=0"}}
FORMATS = {
    "h264.mp4": {},
    "b-frames.avi": {"options": {"preset": "veryfast", "bf": "3"}},
    "full-range.mp4": {"is_full_range": True},
    "bt709.mp4": {"color_space": "ITU709"},
    "bt709-full.mkv": {"color_space": "ITU709", "is_full_range": True},
    "hevc.mov": LOSSLESS_HEVC,
    "hevc-10-bit.mp4": {**LOSSLESS_HEVC, "pix_fmt": "yuv420p10le"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"lossless": "1", "deadline": "realtime", "cpu-used": "8"}},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p", "options": {"qmin": "1", "qmax": "1"}},
    "ffv1.mkv": {"codec": "ffv1", "pix_fmt": "yuv444p"},
    "raw-rgb.avi": {"codec": "rawvideo", "pix_fmt": "bgr24"},
    "raw-packed.avi": {"codec": "rawvideo", "pix_fmt": "yuyv422"},
    "interlaced.ts": {"options": {"x264-params": "tff=1"}},
    "longer-audio.mp4": {"audio_duration_s": 6},
    "longer-audio.mkv": {"audio_duration_s": 6},
    "Ünï cödé: 名.MP4": {},
}


@pytest.fixture
def assert_matches_reference(reference_traces, reference_pulse):
    def assert_matches(path):
        traces = api.traces(path)
        reading = api.pulses(traces)
        assert np.abs(traces.rgb[:, -1].mean(0) - reference_traces.rgb[:, -1].mean(0)).max() < 2
        assert reading.bpm == pytest.approx(BPM, abs=1.5)
        assert np.corrcoef(reading.pulses[0][-1], reference_pulse)[0, 1] > 0.93

    return assert_matches


@pytest.fixture(scope="module", params=FORMATS)
def encoded_path(request, images, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("format") / request.param, images, TIMES_S, **FORMATS[request.param])


def test_every_format_gives_the_reference_pulse(encoded_path, assert_matches_reference):
    assert_matches_reference(encoded_path)


def test_every_format_is_probed_with_the_true_length(encoded_path):
    duration_s, frame_count, *_ = probe_video(Source(encoded_path))
    assert duration_s == pytest.approx(4, abs=0.1)
    assert frame_count == 100


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_metadata_is_applied(degrees, images, assert_matches_reference, tmp_path):
    stored_images = [np.rot90(image, -degrees // 90) for image in images]
    assert_matches_reference(write_video(tmp_path / "a.mp4", stored_images, TIMES_S, rotation_degrees=degrees))


@pytest.mark.parametrize("degrees", [0, 90])
def test_odd_frame_size_gives_the_reference_pulse(degrees, images, assert_matches_reference, tmp_path):
    stored_images = [np.rot90(image[:175, :189], -degrees // 90) for image in images]
    assert_matches_reference(write_video(tmp_path / "a.mkv", stored_images, TIMES_S, "ffv1", rotation_degrees=degrees))


@pytest.fixture(scope="module")
def anamorphic_images(images):
    return [cv2.resize(image, (144, 176)) for image in images]


@pytest.mark.parametrize(("pixel_aspect", "expected_width"), [(None, 144), (Fraction(4, 3), 192)])
def test_pixel_aspect_ratio_scales_the_display_width(pixel_aspect, expected_width, anamorphic_images, tmp_path):
    path = write_video(tmp_path / "a.mp4", anamorphic_images[:2], TIMES_S[:2], pixel_aspect=pixel_aspect)
    assert [frame.display[:2] for frame in read_frames(Source(path))] == [(expected_width, 176)] * 2


def test_non_square_pixels_give_the_reference_pulse(anamorphic_images, assert_matches_reference, tmp_path):
    assert_matches_reference(write_video(tmp_path / "a.mp4", anamorphic_images, TIMES_S, pixel_aspect=Fraction(4, 3)))


def test_non_square_pixels_without_metadata_give_the_true_heart_rate(anamorphic_images, tmp_path):
    assert api.pulses(write_video(tmp_path / "a.mp4", anamorphic_images, TIMES_S)).bpm == pytest.approx(BPM, abs=1.5)
