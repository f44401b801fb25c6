"""The cached face crops of one video, which are regenerated on demand if they were erased."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kinpipe.datasets.source import Source
from kinpipe.runtime.cache import CacheEntry
from kinpipe.runtime.errors import Unusable
from kinpipe.video.crops import CropChunk, copy_track, open_temporary_file, read_track_chunks
from kinpipe.video.decode import DecodeParams, VideoMetadata, decode_video


@dataclass(frozen=True)
class CachedCrops:
    """The cache entry of one video's crops, with the inputs that regenerate it."""

    clip: str  # A prefix of the video's SHA-256.
    source: Source
    params: DecodeParams
    entry: CacheEntry

    def write_entry(self) -> VideoMetadata:
        """Decode the video, cache the crops of its main track only, and return its metadata."""
        self.source.require_content(self.clip)
        with (
            self.entry.write_atomically() as temporary_path,
            open_temporary_file(temporary_path.parent) as all_tracks_file,
        ):
            metadata = decode_video(self.source, all_tracks_file, self.params)
            with temporary_path.open("wb") as main_track_file:
                copy_track(all_tracks_file, metadata.main_track_id, main_track_file)
        return metadata

    def read_chunks(self, metadata: VideoMetadata) -> Iterator[CropChunk]:
        """Yield the chunks of the main track in `metadata`. A missing or corrupt cache entry is regenerated first."""
        if not self.entry.is_intact():
            self.write_entry()
        with self.entry.path.open("rb") as file:
            yield from read_track_chunks(file, metadata.main_track_id)


def store_crops(output_path: Path, crops: CachedCrops) -> None:
    """Generate `crops`, and write the video's metadata or exclusion reason to `output_path` as JSON.

    `output_path` is a separate cache entry, so that it remains when the crops are erased.
    """
    try:
        metadata = crops.write_entry()
        record = {"reason": "", "pictures": metadata.frame_hash, "decoded": metadata.to_json()}
    except Unusable as error:
        record = {"reason": str(error), "pictures": "", "decoded": ""}
    output_path.write_text(json.dumps(record))
