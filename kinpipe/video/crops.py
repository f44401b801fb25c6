"""Lossless storage of face crops, as an Arrow IPC stream with one row per chunk of frames."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from kinpipe.runtime.errors import attach_filename_to_os_error
from kinpipe.video.face_detection import FaceBox
from kinpipe.video.planes import TILES_PER_SIDE, Rect

_CODEC = pa.Codec("lz4_raw")
_SCHEMA = pa.schema([("header", pa.binary()), ("tiles", pa.binary()), ("pixels", pa.binary())])


@dataclass
class CropChunk:
    """The face crops of the frames from one detector invocation to the next. They share one crop rectangle."""

    track_id: int
    rect: Rect
    box: FaceBox | None  # The face in the first frame, or None if it was not detected there.
    is_discontinuity: bool  # A concatenated recording starts at the first frame.
    to_rgb: np.ndarray  # (3, 4), the affine transform from plane values to RGB.
    time_s: np.ndarray  # (frame_count,)
    key_age_s: np.ndarray  # (frame_count,), the time since the codec's last key frame.
    tile_means: np.ndarray  # (frame_count, TILES_PER_SIDE, TILES_PER_SIDE, 3), plane values over the whole frame.
    planes: list[np.ndarray]  # Three uint8 arrays of shape (frame_count, height, width). The first is luma.

    @cached_property
    def frame_to_plane(self) -> list[np.ndarray]:
        """For each plane, the transform from pixels of the full frame to pixels of the crop, shape (3, 3)."""
        transforms = []
        for plane in self.planes:
            stride = self.rect.width / plane.shape[2]
            offset_x, offset_y = ((0.5 - edge) / stride - 0.5 for edge in self.rect[:2])
            transforms.append(np.array([[1 / stride, 0, offset_x], [0, 1 / stride, offset_y], [0, 0, 1]]))
        return transforms

    def convert_to_rgb(self, plane_values: np.ndarray) -> np.ndarray:
        """Convert `plane_values`, shape (..., 3), to RGB of the same shape, on a scale of 0 to 255."""
        return plane_values @ self.to_rgb[:, :3].T + self.to_rgb[:, 3]


def _to_binary_array(data: pa.Buffer) -> pa.Array:
    """Wrap `data` in a binary array of length 1, without copying it."""
    offsets = pa.py_buffer(np.array([0, data.size], np.int32))
    return pa.Array.from_buffers(pa.binary(), 1, [None, offsets, data])


def write_chunks(chunks: Iterable[CropChunk], file: IO[bytes]) -> None:
    """Write `chunks` to `file`. Frames are delta-encoded modulo 256, which halves their compressed size."""
    with pa.ipc.new_stream(file, _SCHEMA) as writer:
        for chunk in chunks:
            shapes = [plane.shape[1:] for plane in chunk.planes]
            arrays = [array.tolist() for array in (chunk.to_rgb, chunk.time_s, chunk.key_age_s)]
            header = json.dumps([chunk.track_id, chunk.rect, chunk.box, chunk.is_discontinuity, shapes, *arrays])
            pixels = np.concatenate([plane.reshape(len(plane), -1) for plane in chunk.planes], axis=1)
            for frame_index in range(len(pixels) - 1, 0, -1):
                pixels[frame_index] -= pixels[frame_index - 1]
            buffers = [
                pa.py_buffer(header.encode()),
                pa.py_buffer(chunk.tile_means.tobytes()),
                _CODEC.compress(pixels.ravel()),
            ]
            writer.write_batch(pa.RecordBatch.from_arrays(list(map(_to_binary_array, buffers)), schema=_SCHEMA))


def _iter_track_rows(file: IO[bytes], track_id: int) -> Iterator[pa.RecordBatch]:
    file.seek(0)
    return (row for row in pa.ipc.open_stream(file) if json.loads(row["header"][0].as_py())[0] == track_id)


def copy_track(input_file: IO[bytes], track_id: int, output_file: IO[bytes]) -> None:
    """Copy the chunks of track `track_id` from `input_file` to `output_file`, without decompressing them."""
    with pa.ipc.new_stream(output_file, _SCHEMA) as writer:
        for row in _iter_track_rows(input_file, track_id):
            writer.write_batch(row)


def read_track_chunks(file: IO[bytes], track_id: int) -> Iterator[CropChunk]:
    """Yield the chunks of track `track_id`, from the start of `file`."""
    for row in _iter_track_rows(file, track_id):
        _, rect, box, is_discontinuity, shapes, *arrays = json.loads(row["header"][0].as_py())
        to_rgb, time_s, key_age_s = map(np.array, arrays)
        plane_stops = np.cumsum([height * width for height, width in shapes])
        deltas = _CODEC.decompress(row["pixels"][0].as_buffer(), int(plane_stops[-1]) * len(time_s))
        pixels = np.frombuffer(deltas, np.int8).view(np.uint8).reshape(len(time_s), -1)
        for frame_index in range(1, len(pixels)):
            pixels[frame_index] += pixels[frame_index - 1]
        flat_planes = np.split(pixels, plane_stops[:-1], axis=1)
        planes = [plane.reshape(-1, *shape) for plane, shape in zip(flat_planes, shapes, strict=True)]
        tiles = np.frombuffer(row["tiles"][0].as_buffer(), np.float32).reshape(-1, TILES_PER_SIDE, TILES_PER_SIDE, 3)
        yield CropChunk(
            track_id, Rect(*rect), box and FaceBox(*box), is_discontinuity, to_rgb, time_s, key_age_s, tiles, planes
        )


@contextmanager
def open_temporary_file(directory: Path) -> Iterator[IO[bytes]]:
    """Open an anonymous file in `directory`, for crops that must not outlive the process even if it is killed."""
    with attach_filename_to_os_error(directory), tempfile.TemporaryFile(dir=directory) as file:
        yield file
