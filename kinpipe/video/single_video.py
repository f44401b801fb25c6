"""Trace extraction from a single video, without the cache."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from kinpipe.datasets.source import Source
from kinpipe.rppg.traces import Traces
from kinpipe.video.align import AlignParams, align_face
from kinpipe.video.alignment import Alignment
from kinpipe.video.crops import CropChunk, open_temporary_file, read_track_chunks
from kinpipe.video.decode import DecodeParams, VideoMetadata, decode_video
from kinpipe.video.roi_traces import RoiParams, compute_roi_traces


@dataclass(frozen=True)
class VideoParams:
    """The sections of params.yaml that determine a video's traces."""

    decode: DecodeParams = field(default_factory=DecodeParams)
    align: AlignParams = field(default_factory=AlignParams)
    roi: RoiParams = field(default_factory=RoiParams)


@dataclass
class ExtractionResult:
    """The traces of a video, with the intermediate results."""

    traces: Traces
    alignment: Alignment
    metadata: VideoMetadata
    _crop_file: IO[bytes]

    def read_chunks(self) -> Iterator[CropChunk]:
        """Return the crop chunks of the main track. They are readable only inside the `with` block."""
        return read_track_chunks(self._crop_file, self.metadata.main_track_id)


@contextmanager
def process_video(source: Source, params: VideoParams) -> Iterator[ExtractionResult]:
    """Decode and align `source` and extract its traces, with `params`. The crops are deleted when the context exits."""
    with open_temporary_file(Path(tempfile.gettempdir())) as crop_file:
        metadata = decode_video(source, crop_file, params.decode)
        alignment = align_face(read_track_chunks(crop_file, metadata.main_track_id), params.align)
        chunks = read_track_chunks(crop_file, metadata.main_track_id)
        yield ExtractionResult(
            compute_roi_traces(chunks, metadata, alignment, params.roi), alignment, metadata, crop_file
        )
