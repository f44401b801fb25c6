"""Frame times, truncation, limits, and files that are not videos."""

from fractions import Fraction

import av
import numpy as np
import pytest

from kinpipe import api
from kinpipe.datasets.source import Source
from kinpipe.video.readers import probe_video, read_frames
from tests.helpers.media import BPM, add_audio_stream, make_timestamps, mux_silence, render_frames, write_video

TIMES_S = make_timestamps()
# The frame times, and the frame rate in the header.
TIMINGS = {
    "variable": (np.cumsum(np.r_[np.full(60, 1 / 30), np.full(30, 1 / 15), np.full(60, 1 / 60)]), None),
    "jitter": (np.cumsum(np.random.default_rng(0).uniform(0.02, 0.06, 110)), None),
    "dropped": (np.delete(make_timestamps(5, 30), [7, 8, 20, 41, 42, 43, 44, 45, 70, 90, 91, 120]), 30),
    "ntsc": (np.arange(120) * 1001 / 30000, Fraction(30000, 1001)),
    "wrong header": (make_timestamps(4, 20), 60),
    "start offset": (make_timestamps(4, 30) + 7.5, 30),
}
# Formats whose first part can be decoded without the end of the file.
STREAMABLE_FORMATS = {
    "faststart.mp4": {"muxer_options": {"movflags": "faststart"}},
    "h264.mkv": {},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p", "options": {"qmin": "1", "qmax": "1"}},
}


def write_truncated_copy(path, retained_fraction, output_directory):
    output_path = output_directory / path.name
    output_path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    return output_path


@pytest.fixture(scope="module", params=TIMINGS)
def timed_images(request):
    times_s, header_fps = TIMINGS[request.param]
    return list(render_frames(times_s)), times_s, header_fps


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_frame_times_come_from_the_timestamps(timed_images, suffix, tmp_path):
    frames, times_s, header_fps = timed_images
    reading = api.pulses(write_video(tmp_path / f"a{suffix}", frames, times_s, header_fps=header_fps))
    assert reading.bpm == pytest.approx(BPM, abs=1.5)
    assert reading.seconds == pytest.approx(np.ptp(times_s), abs=0.1)


@pytest.fixture(scope="module", params=STREAMABLE_FORMATS)
def streamable_path(request, images, tmp_path_factory):
    path = tmp_path_factory.mktemp("streamable") / request.param
    return write_video(path, images, TIMES_S, **STREAMABLE_FORMATS[request.param])


@pytest.mark.slow
def test_truncated_file_is_measured_up_to_the_truncation(streamable_path, tmp_path):
    reading = api.pulses(write_truncated_copy(streamable_path, 0.75, tmp_path))
    assert reading.bpm == pytest.approx(BPM, abs=2)
    assert reading.damaged_s == pytest.approx(1, abs=0.15)


def test_probe_reports_the_missing_duration_of_a_truncated_file(streamable_path, tmp_path):
    path = write_truncated_copy(streamable_path, 0.75, tmp_path)
    assert probe_video(Source(path)).missing_s == pytest.approx(1, abs=0.15)


def test_file_truncated_before_its_first_frame_is_rejected(streamable_path, tmp_path):
    with pytest.raises(api.Unusable, match=r"^truncated"):
        api.traces(write_truncated_copy(streamable_path, 0.002, tmp_path))


@pytest.mark.parametrize("retained_fraction", [0.75, 0.002])
def test_mp4_truncated_before_its_index_is_rejected(retained_fraction, images, tmp_path):
    path = write_video(tmp_path / "a.mp4", images, TIMES_S)
    with pytest.raises(api.Unusable, match=r"^truncated"):
        api.traces(write_truncated_copy(path, retained_fraction, tmp_path))


@pytest.mark.parametrize(
    ("content", "reason_code"),
    [
        (b"", "empty"),
        (b"video,subject\n" * 500, "not a video"),
        (b"ffconcat version 1.0\nfile real.mp4\n", "not a video"),
    ],
    ids=["empty", "csv", "playlist"],
)
def test_file_that_is_not_a_video_is_rejected(content, reason_code, images, tmp_path):
    write_video(tmp_path / "real.mp4", images, TIMES_S)
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(api.Unusable, match=f"^{reason_code}"):
        api.traces(tmp_path / "a.mp4")


def test_audio_only_file_is_rejected(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        mux_silence(container, add_audio_stream(container), 1)
    with pytest.raises(api.Unusable, match=r"^not a video"):
        api.traces(tmp_path / "a.mp4")


@pytest.mark.slow
def test_metadata_that_is_not_utf8_is_ignored(images, tmp_path):
    path = write_video(tmp_path / "a.avi", images, TIMES_S, tags={"title": "Zo__"})
    path.write_bytes(path.read_bytes().replace(b"Zo__", "Zoë ".encode("latin-1"), 1))
    assert api.pulses(path).bpm == pytest.approx(BPM, abs=2)


def test_oversized_video_is_rejected_before_its_first_frame(tmp_path):
    path = write_video(tmp_path / "a.mkv", [np.zeros((64, 8200, 3), np.uint8)] * 2, [0, 0.04])
    with pytest.raises(api.Unusable, match=r"^too large: .*8200x64.*8K"):
        next(read_frames(Source(path)))


def test_video_over_one_hour_is_rejected_before_its_first_frame(images, tmp_path):
    path = write_video(tmp_path / "a.mp4", images[:3], [0, 1900, 3800], header_fps=25)
    with pytest.raises(api.Unusable, match=r"^too long: .*one hour"):
        next(read_frames(Source(path)))
