"""The cache keeps no face crop of a person other than the subject."""

import json

import pandas as pd
import pyarrow as pa

from kinpipe.datasets.source import Source
from kinpipe.datasets.synthetic.camera import composite_portrait
from kinpipe.datasets.synthetic.portrait import FaceAppearance, render_portrait
from kinpipe.runtime.hashing import hash_file
from kinpipe.video.align import AlignParams
from kinpipe.video.cached_alignment import align_videos
from kinpipe.video.crop_index import decode_videos
from kinpipe.video.decode import DecodeParams
from tests.helpers.media import write_face_video

SUBJECT_X = 96


def decode_video_with_bystander(directory, bystander_x):
    """Decode a 5 s video in which a bystander replaces the subject after 3 s, and return the crop index's path."""
    bystander = render_portrait(FaceAppearance(0.1), 90)
    scene_options = {
        "centre": lambda time_s: (SUBJECT_X, 88) if time_s < 3 else None,
        "extra": lambda image, time_s: time_s >= 3 and composite_portrait(image, bystander, (bystander_x, 88, 0), 0),
    }
    video = write_face_video(directory / "a.mp4", 5, size=(400, 176), **scene_options)
    decode_videos({hash_file(video): Source(video)}, DecodeParams(), directory / "index")
    return directory / "index"


def read_cached_track_ids(cache_directory):
    """Return the sorted track ids in each cached crop file."""
    tables = [pa.ipc.open_stream(path.with_suffix("")).read_all() for path in (cache_directory / "crops").glob("*.crc")]
    return [sorted({json.loads(header)[0] for header in table["header"].to_pylist()}) for table in tables]


def test_crops_of_a_separate_track_are_not_cached(tmp_path, artifact_cache):
    index_path = decode_video_with_bystander(tmp_path, bystander_x=300)
    assert "another person" in pd.read_parquet(index_path)["decoded"][0]
    align_videos(index_path, AlignParams())
    assert read_cached_track_ids(artifact_cache) == [[0]]


def test_alignment_erases_crops_of_a_track_that_includes_a_bystander(tmp_path, artifact_cache):
    index_path = decode_video_with_bystander(tmp_path, bystander_x=SUBJECT_X)
    assert read_cached_track_ids(artifact_cache) == [[0]]
    align_videos(index_path, AlignParams())
    assert read_cached_track_ids(artifact_cache) == []
