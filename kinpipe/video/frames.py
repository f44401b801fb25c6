"""The records that every video reader returns, and the limits that every reader enforces."""

from typing import NamedTuple

import av

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.recordings import MAX_DURATION_S
from kinpipe.runtime.errors import Unusable
from kinpipe.video.planes import DisplayTransform

MAX_PIXEL_COUNT = 8192 * 4320
MAX_SIDE_PX = 8192
DURATION_TOLERANCE_S = 0.5  # Headers round the duration, and the streams of a file end at different times.
FPS_HINT = "Specify the frame rate with --fps or in the column `fps` of videos.csv"


class Frame(NamedTuple):
    """One decoded frame, or a placeholder for corrupt frames."""

    time_s: float  # Since the first frame.
    image: av.VideoFrame | None  # None represents one or more corrupt frames, up to the next `Frame`.
    display: DisplayTransform
    is_discontinuity: bool = False  # A concatenated recording starts at this frame.
    key_age_s: float = 0.0  # Time since the codec's last key frame.


class VideoInfo(NamedTuple):
    """The properties of a video that are available without decoding it."""

    duration_s: float
    frame_count: int
    pixel_count: int  # Per frame.
    missing_s: float = 0.0  # Of a truncated file: the header's duration minus the actual duration.


def validate_frame_size(width: int, height: int) -> None:
    """Raise `Unusable` if a frame of `width` by `height` pixels exceeds the maximum size."""
    if width * height > MAX_PIXEL_COUNT or max(width, height) > MAX_SIDE_PX:
        raise Unusable(
            ExclusionReason.TOO_LARGE.format_message(
                f"frame size {width}x{height} exceeds the maximum of 8K (8192x4320)"
            )
        )


def validate_duration(duration_s: float) -> None:
    """Raise `Unusable` if `duration_s`, the duration read so far in seconds, exceeds the maximum."""
    if duration_s > MAX_DURATION_S + DURATION_TOLERANCE_S:
        raise Unusable(
            ExclusionReason.TOO_LONG.format_message(
                f"a frame at {duration_s:.1f} s exceeds the maximum duration of one hour ({MAX_DURATION_S} s). "
                "Trim the recording"
            )
        )


def compute_duration(last_time_s: float, frame_count: int) -> float:
    """Return the total duration in seconds of `frame_count` frames that start at times from 0 to `last_time_s`."""
    return last_time_s * frame_count / (frame_count - 1) if frame_count > 1 else 0.0
