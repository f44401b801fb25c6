"""Reader for video files: demuxing, frame times, and detection of truncation."""

import io
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import av
from av.container import InputContainer

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.recordings import MAX_DURATION_S
from kinpipe.datasets.suffixes import MEDIA_SUFFIXES, SIGNAL_FORMAT_HINT
from kinpipe.runtime.errors import Unusable, attach_filename_to_os_error
from kinpipe.video.corruption import decode_packets
from kinpipe.video.frames import (
    DURATION_TOLERANCE_S,
    FPS_HINT,
    Frame,
    VideoInfo,
    compute_duration,
    validate_duration,
    validate_frame_size,
)
from kinpipe.video.planes import DisplayTransform, compute_display_transform
from kinpipe.video.timestamps import TimedItem, normalize_timestamps

T = TypeVar("T")
_ELEMENTARY_STREAM_FORMATS = ("h264", "hevc")
# Video formats only: FFmpeg would also open text, images, and playlists that refer to other files or hosts.
_CONTAINER_FORMATS = "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,dv,ogg,nut,ivf,yuv4mpegpipe"
_OPEN_OPTIONS = {
    "format_whitelist": ",".join([_CONTAINER_FORMATS, *_ELEMENTARY_STREAM_FORMATS]),
    "protocol_whitelist": "file",
}
_MAGIC_BYTES = (b"ftyp", b"\x1aE\xdf\xa3", b"AVI ", b"G@")  # MP4, Matroska, AVI and MPEG-TS.
_CONCATENABLE_FORMATS = ("mpegts", "mpeg")  # Files can be concatenated bytewise, and each part keeps its own clock.
_MAX_DROPOUT_S = 10.0  # In those formats, a longer forward jump in the timestamps marks a concatenation.
_MIN_SLOW_MOTION_FPS = 90  # Phones capture slow motion at 120 fps or more. A normal video can be slower than its tag.
_MAX_TIME_LAPSE_FPS = 10
_MAX_MISSING_FRAME_COUNT = 60 * MAX_DURATION_S  # A corrupt header can declare any duration.
TRUNCATED_MESSAGE = ExclusionReason.TRUNCATED.format_message("the file is incomplete or corrupt. Copy it again")


class _File(io.FileIO):
    """A file that FFmpeg reads through Python, so that an I/O error is raised as `OSError`.

    FFmpeg's own I/O reports a disk failure as corrupt data or as the end of the file.
    """

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        try:
            return super().seek(offset, whence)
        except OSError:  # A corrupt index can contain any offset.
            return -1


def _translate_ffmpeg_error(path: Path, error: av.FFmpegError) -> Exception:
    """Return the exception to raise for `error`, which occurred while reading `path`."""
    if isinstance(error, MemoryError):
        return error
    with path.open("rb") as file:
        header = file.read(12)
    if any(magic in header for magic in _MAGIC_BYTES):
        return Unusable(TRUNCATED_MESSAGE)
    hint = "" if path.suffix.lower() in MEDIA_SUFFIXES["videos"] else f". {SIGNAL_FORMAT_HINT}"
    return Unusable(ExclusionReason.NOT_A_VIDEO.format_message(f"FFmpeg cannot read it{hint}"))


class _Demuxer:
    """Reads the packets of an open `container` once, and assigns times to them. `fps` overrides the timestamps."""

    def __init__(self, path: Path, container: InputContainer, fps: float | None) -> None:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise Unusable(
                ExclusionReason.NOT_A_VIDEO.format_message("the file has no video stream that FFmpeg can decode")
            )
        validate_frame_size(stream.codec_context.width, stream.codec_context.height)
        if container.format.name in _ELEMENTARY_STREAM_FORMATS and fps is None:
            raise Unusable(
                ExclusionReason.NO_FRAME_RATE.format_message(
                    f"a raw {container.format.name} stream has no timestamps. {FPS_HINT}"
                )
            )
        stream.codec_context.thread_count = 1
        self._path = path
        self._container = container
        self.stream = stream
        self._fps = fps
        self._header_fps = float(stream.average_rate or stream.guessed_rate or 25)
        # Seconds of real time per second of playback.
        self._time_scale = self._header_fps / (fps or self._get_capture_fps() or self._header_fps)
        self.frame_interval_s = self._time_scale / self._header_fps  # Nominal.
        self.missing_frame_count = 0  # Relative to the header's duration. Set when `read_packets` is exhausted.

    def _get_capture_fps(self) -> float | None:
        """Return the capture rate of an Android slow-motion or time-lapse video, or None for any other video.

        Android stores these at the playback rate, with the capture rate in a tag.
        """
        try:
            capture_fps = float(self._container.metadata.get("com.android.capture.fps", "nan"))
        except ValueError:
            return None
        is_slow_motion = max(_MIN_SLOW_MOTION_FPS, 1.5 * self._header_fps) <= capture_fps < math.inf
        is_time_lapse = 0 < capture_fps < min(_MAX_TIME_LAPSE_FPS, self._header_fps / 1.5)
        return capture_fps if is_slow_motion or is_time_lapse else None

    def _get_header_duration_s(self) -> float:
        """Return the declared duration. It may include a longer audio stream or a nonzero start time."""
        stream = self.stream
        # FFmpeg scales the duration of a truncated AVI to its file size, but not its frame count.
        if self._container.format.name == "avi" and stream.time_base:
            return float(stream.frames * stream.time_base)
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base)
        return (self._container.duration or 0) / av.time_base

    def is_header_duration_too_long(self) -> bool:
        return self._get_header_duration_s() * self._time_scale > MAX_DURATION_S

    def read_packets(self) -> Iterator[av.Packet]:
        """Yield the video packets, up to the end of the file or the first demuxing error."""
        start_s, end_s = 0.0, 0.0
        try:
            for packet in self._container.demux():
                timestamp = packet.dts if packet.pts is None else packet.pts
                if timestamp is not None and packet.time_base:
                    time_base_s = float(packet.time_base)
                    start_s = min(start_s, timestamp * time_base_s)
                    end_s = max(end_s, (timestamp + (packet.duration or 0)) * time_base_s)
                if packet.stream is self.stream and packet.size:
                    yield packet
        except av.FFmpegError as error:
            if not isinstance(translated_error := _translate_ffmpeg_error(self._path, error), Unusable):
                raise translated_error from None
        missing_s = self._get_header_duration_s() - (end_s - start_s)
        declares_duration = self._container.format.name not in (*_CONCATENABLE_FORMATS, *_ELEMENTARY_STREAM_FORMATS)
        if missing_s > DURATION_TOLERANCE_S and declares_duration:
            self.missing_frame_count = min(round(missing_s * self._header_fps), _MAX_MISSING_FRAME_COUNT)

    def assign_times(self, items: Iterable[tuple[int | None, T]]) -> Iterator[TimedItem[T]]:
        """Yield `items`, pairs of a timestamp in the stream's time base and an item, with their times in seconds."""
        timed_items: Iterator[TimedItem[T]]
        if self._fps:
            timed_items = (TimedItem(index / self._fps, item, False) for index, (_, item) in enumerate(items))
        else:
            time_base_s = float(self.stream.time_base or 0) * self._time_scale
            scaled_items = ((None if timestamp is None else timestamp * time_base_s, item) for timestamp, item in items)
            max_gap_s = _MAX_DROPOUT_S if self._container.format.name in _CONCATENABLE_FORMATS else math.inf
            timed_items = normalize_timestamps(scaled_items, self.frame_interval_s, max_gap_s)
        for timed_item in timed_items:
            validate_duration(timed_item.time_s)
            yield timed_item

    def get_timestamp(self, image: av.VideoFrame | None) -> int | None:
        if image is None:
            return None
        return image.dts if self._container.format.name == "avi" else image.pts  # AVI stores no PTS.


@contextmanager
def _open_demuxer(path: Path, fps: float | None) -> Iterator[_Demuxer]:
    if path.stat().st_size == 0:
        raise Unusable(ExclusionReason.EMPTY.format_message("the file has no bytes"))
    try:
        with (
            _File(str(path.absolute())) as file,
            av.open(file, "r", container_options=_OPEN_OPTIONS) as container,
        ):
            yield _Demuxer(path, container, fps)
    except av.FFmpegError as error:
        raise _translate_ffmpeg_error(path, error) from None
    except OSError:
        with attach_filename_to_os_error(path):
            raise


def probe_file(path: Path, fps: float | None) -> VideoInfo:
    """Return the properties of the video at `path` by demuxing it, without decoding. `fps` overrides its timestamps."""
    with _open_demuxer(path, fps) as demuxer:
        timestamps = ((packet.pts if packet.dts is None else packet.dts, None) for packet in demuxer.read_packets())
        times_s = [timed_item.time_s for timed_item in demuxer.assign_times(timestamps)]
        if not times_s:
            raise Unusable(TRUNCATED_MESSAGE)
        pixel_count = demuxer.stream.codec_context.width * demuxer.stream.codec_context.height
        missing_s = demuxer.missing_frame_count * demuxer.frame_interval_s
        return VideoInfo(compute_duration(times_s[-1], len(times_s)), len(times_s), pixel_count, missing_s)


def read_file_frames(path: Path, fps: float | None) -> Iterator[Frame]:
    """Yield the frames of the video at `path`. `fps` overrides its timestamps.

    A truncated file is padded with corrupt frames up to the duration in its header.
    """
    with _open_demuxer(path, fps) as demuxer:
        if demuxer.is_header_duration_too_long():
            probe_file(path, fps)  # Raises before any decoding if the actual duration is too long as well.
        images = (
            (demuxer.get_timestamp(image), image if is_intact else None)
            for image, is_intact in decode_packets(demuxer.stream, demuxer.read_packets())
        )
        display = DisplayTransform(0, 0)
        frame_size = None
        time_s = None
        key_frame_time_s = 0.0
        for time_s, image, is_discontinuity in demuxer.assign_times(images):
            if image is not None and frame_size != (image.width, image.height):
                validate_frame_size(image.width, image.height)
                header_aspect = demuxer.stream.sample_aspect_ratio if frame_size is None else None
                pixel_aspect = header_aspect or demuxer.stream.codec_context.sample_aspect_ratio or 1
                display = compute_display_transform(image, float(pixel_aspect), None if frame_size is None else display)
                frame_size = (image.width, image.height)
            if image is not None and image.key_frame:
                key_frame_time_s = time_s
            yield Frame(time_s, image, display, is_discontinuity, time_s - key_frame_time_s)
        if frame_size is None or time_s is None:
            raise Unusable(TRUNCATED_MESSAGE)
        for index in range(demuxer.missing_frame_count):
            yield Frame(time_s + (index + 1) * demuxer.frame_interval_s, None, display)
