"""Cached face alignment of every decoded video of a study."""

from pathlib import Path

from kinpipe.runtime.dlib_weights import LANDMARKS_FILENAME, find_model_file
from kinpipe.video.align import AlignParams, align_face
from kinpipe.video.alignment import Alignment
from kinpipe.video.crop_cache import CachedCrops
from kinpipe.video.crop_index import compute_per_video
from kinpipe.video.decode import VideoMetadata


def _write_alignment(output_path: Path, crops: CachedCrops, metadata: VideoMetadata, params: AlignParams) -> Alignment:
    alignment = align_face(crops.read_chunks(metadata), params)
    alignment.save(output_path)
    return alignment


def align_videos(index_path: Path, params: AlignParams) -> dict[str, Path]:
    """Align each video in the crop index at `index_path` with `params`, and return the cached files by clip.

    The cache key covers dlib's landmark model, because its SHA-256 is a constant in the fingerprinted code.
    """
    find_model_file(LANDMARKS_FILENAME)  # Download it once here, not in every worker.
    return compute_per_video(index_path, "align", _write_alignment, lambda clip: (params,), description="Aligning")
