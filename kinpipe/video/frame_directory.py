"""Reader for a video that is stored as a directory of images."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import av
import cv2
import numpy as np

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.names import find_file
from kinpipe.datasets.recordings import FRAME_NUMBER_PATTERN, TIMESTAMPS_FILENAME, list_frame_files, parse_frame_numbers
from kinpipe.runtime.errors import Unusable
from kinpipe.runtime.files import read_bytes
from kinpipe.video.frames import FPS_HINT, Frame, VideoInfo, compute_duration, validate_duration, validate_frame_size
from kinpipe.video.planes import DisplayTransform, compute_display_transform

_UNIX_TIME_RANGE_S = (5e8, 4e9)  # The years 1985 to 2096. A number in this range, in one of the units, is a Unix time.
_TICKS_PER_SECOND = (1, 10**3, 10**6, 10**9)


def _list_numbered_images(directory: Path) -> tuple[list[Decimal], list[Path]]:
    """Return the number that varies between the file names in `directory`, and the paths, both sorted by it."""
    paths = list_frame_files(directory)
    if len(paths) < 2:
        raise Unusable(
            ExclusionReason.NOT_A_VIDEO.format_message(
                f"a directory of frames needs at least 2 images, got {len(paths)}"
            )
        )
    if (numbers := parse_frame_numbers(paths)) is None:
        raise Unusable(
            ExclusionReason.NOT_A_VIDEO.format_message(
                "the file names in a directory of frames must differ in one number only, "
                f"got {paths[0].name} to {paths[-1].name}"
            )
        )
    return sorted(numbers), [path for _, path in sorted(zip(numbers, paths, strict=True))]


def _infer_ticks_per_second(timestamp: Decimal) -> int | None:
    """Return the resolution at which `timestamp` is a plausible Unix time, or None if there is none."""
    min_time_s, max_time_s = _UNIX_TIME_RANGE_S
    return next((ticks for ticks in _TICKS_PER_SECOND if min_time_s < timestamp / ticks < max_time_s), None)


def _read_timestamps(path: Path, frame_count: int) -> list[Decimal]:
    tokens = path.read_text("utf-8-sig", errors="replace").replace(",", " ").split()
    timestamps = [Decimal(token) for token in tokens if FRAME_NUMBER_PATTERN.fullmatch(token)]
    if len(timestamps) != frame_count or len(tokens) != frame_count or timestamps != sorted(set(timestamps)):
        raise Unusable(
            ExclusionReason.NO_FRAME_RATE.format_message(
                f"{path.name} must contain {frame_count} strictly increasing timestamps, one per frame"
            )
        )
    return timestamps


def _list_timed_images(directory: Path, fps: float | None) -> tuple[np.ndarray, list[Path]]:
    """Return each frame's time in seconds and its path.

    The times come from the first available of `fps`, a timestamps file and Unix times in the file names.
    """
    numbers, paths = _list_numbered_images(directory)
    ticks_per_second = _infer_ticks_per_second(numbers[0])
    if fps:
        increments = np.diff([float(number - numbers[0]) for number in numbers])
        frame_steps = np.maximum(1, np.round(increments / np.median(increments)))  # A missing number is a gap.
        time_s = np.append(0, frame_steps.cumsum()) / fps
    else:
        if timestamps_path := find_file(directory, TIMESTAMPS_FILENAME):
            numbers = _read_timestamps(timestamps_path, len(paths))
            ticks_per_second = _infer_ticks_per_second(numbers[0]) or 1
        if ticks_per_second is None:
            raise Unusable(
                ExclusionReason.NO_FRAME_RATE.format_message(
                    f"the file names of the frames contain no timestamps. {FPS_HINT}"
                )
            )
        time_s = np.array([float((number - numbers[0]) / ticks_per_second) for number in numbers])
    validate_duration(time_s[-1])
    return time_s, paths


def _read_image(path: Path) -> av.VideoFrame | None:
    """Return the image at `path`, or None if it cannot be decoded."""
    data = np.frombuffer(read_bytes(path), np.uint8)
    pixels = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
    if pixels is None:
        return None
    validate_frame_size(pixels.shape[1], pixels.shape[0])
    return av.VideoFrame.from_ndarray(pixels, "bgr24")


def probe_directory(directory: Path, fps: float | None) -> VideoInfo:
    """Return the properties of the video in `directory`, decoding one image. `fps` overrides its timestamps."""
    time_s, paths = _list_timed_images(directory, fps)
    first_image = next(filter(None, map(_read_image, paths)), None)
    pixel_count = first_image.width * first_image.height if first_image else 0
    return VideoInfo(compute_duration(time_s[-1], len(paths)), len(paths), pixel_count)


def read_directory_frames(directory: Path, fps: float | None) -> Iterator[Frame]:
    """Yield the images in `directory` as frames. `fps` overrides their timestamps."""
    display = DisplayTransform(0, 0)
    for time_s, path in zip(*_list_timed_images(directory, fps), strict=True):
        if image := _read_image(path):
            display = compute_display_transform(image, 1, display if display.width else None)
        yield Frame(float(time_s), image, display)
