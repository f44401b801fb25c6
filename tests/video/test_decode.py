"""Videos without a face in color, and the stored form of a video's metadata."""

import json

import pytest

from kinpipe import api
from kinpipe.video.decode import VideoMetadata
from tests.helpers.media import make_timestamps, to_grayscale, write_face_video, write_video


def test_video_without_a_face_is_rejected(tmp_path):
    with pytest.raises(api.Unusable, match=r"^no face"):
        api.traces(write_face_video(tmp_path / "a.mp4", seconds=1, centre=lambda _: None))


@pytest.mark.parametrize(("codec", "pix_fmt"), [("libx264", "yuv420p"), ("ffv1", "gray"), ("ffv1", "bgr0")])
def test_grayscale_video_is_rejected(codec, pix_fmt, images, tmp_path):
    path = write_video(tmp_path / "a.mkv", map(to_grayscale, images[:25]), make_timestamps(1), codec, pix_fmt)
    with pytest.raises(api.Unusable, match=r"^greyscale"):
        api.traces(path)


def test_metadata_round_trips_with_the_released_json_keys():
    text = json.dumps(
        {
            "frames": 100,
            "seconds": 4.0,
            "track": 1,
            "size": [192, 176],
            "bits_per_pixel": 0.5,
            "losses": [[0.0, 1.0, "no face in view"]],
            "pictures": "0123",
        }
    )
    metadata = VideoMetadata.from_json(text)
    assert metadata.frame_count == 100
    assert metadata.excluded_intervals[0].stop_s == 1.0
    assert metadata.to_json() == text
