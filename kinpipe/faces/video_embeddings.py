"""A face embedding for each video of a study, from one of its stored key frames."""

from pathlib import Path

import numpy as np

from kinpipe.faces.batch_encoding import encode_missing
from kinpipe.faces.encoders import Encoder
from kinpipe.runtime.hashing import hash_values
from kinpipe.video.alignment import Alignment
from kinpipe.video.crop_cache import CachedCrops
from kinpipe.video.crop_index import erase_if_other_person, list_video_jobs
from kinpipe.video.decode import VideoMetadata
from kinpipe.video.key_frame import extract_key_frame


def _load_video_face(
    crops: CachedCrops, decoded: VideoMetadata, alignment_path: Path, _encoder_key: str
) -> tuple[np.ndarray, np.ndarray]:
    alignment = Alignment.load(alignment_path)
    image, _, landmarks = extract_key_frame(crops.read_chunks(decoded), alignment)
    erase_if_other_person(crops, alignment)
    return image, landmarks


def encode_videos(index: Path, alignments: Path, clips: list[str], encoder: Encoder) -> np.ndarray:
    """Return the face embedding of each video, shape (clip_count, dimension).

    Args:
        index: The crop index file.
        alignments: The directory of each clip's landmarks.
        clips: Content ids of the videos.
        encoder: The face encoder.
    """
    directory = alignments.absolute()
    encoder_key = hash_values(encoder)
    jobs = list_video_jobs(index, "embeddings", __name__, lambda clip: (directory / f"{clip}.parquet", encoder_key))
    return encoder.load_cached_embeddings(encode_missing(encoder, _load_video_face, [jobs[clip] for clip in clips]))
