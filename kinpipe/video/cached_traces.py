"""Cached extraction of the RGB traces of every aligned video of a study."""

from pathlib import Path

from kinpipe.video.alignment import Alignment
from kinpipe.video.crop_cache import CachedCrops
from kinpipe.video.crop_index import compute_per_video
from kinpipe.video.decode import VideoMetadata
from kinpipe.video.roi_traces import RoiParams, compute_roi_traces


def _write_traces(
    output_path: Path, crops: CachedCrops, metadata: VideoMetadata, alignment_path: Path, params: RoiParams
) -> Alignment:
    alignment = Alignment.load(alignment_path)
    compute_roi_traces(crops.read_chunks(metadata), metadata, alignment, params).save(output_path)
    return alignment


def extract_study_traces(index_path: Path, alignment_directory: Path, params: RoiParams) -> dict[str, Path]:
    """Extract the traces of each video, and return the cached files by clip.

    Args:
        index_path: The crop index.
        alignment_directory: Contains each video's alignment as `<clip>.parquet`.
        params: The ROI size.
    """
    directory = alignment_directory.absolute()
    return compute_per_video(
        index_path, "traces", _write_traces, lambda clip: (directory / f"{clip}.parquet", params), description="Tracing"
    )
