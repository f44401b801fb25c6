"""Codes of the reasons for which a recording, a photo or a heart-rate estimate is excluded.

A reason is stored and displayed as `"<code>: <detail>"`. The codes are part of the public interface. The detail is
free text, so compare reasons by their code.
"""

from enum import StrEnum

from kinpipe.runtime.errors import Unusable


class ExclusionReason(StrEnum):
    """The code of an exclusion reason. docs/data.md describes those of videos."""

    # Labels.
    NO_KIN = "no kin"
    NOT_CHOSEN = "not chosen"
    DUPLICATE = "duplicate"
    MISSING_FILE = "missing file"
    MISSING_DIRECTORY = "missing folder"
    EMPTY_DIRECTORY = "empty folder"

    # File contents.
    MISSING = "missing"
    EMPTY = "empty"
    NOT_A_VIDEO = "not a video"
    NOT_A_SIGNAL = "not a signal"
    UNREADABLE = "unreadable"
    TRUNCATED = "truncated"
    DAMAGED = "damaged"
    NO_FRAME_RATE = "no frame rate"
    FRAME_RATE_TOO_LOW = "frame rate too low"
    TOO_LARGE = "too large"
    TOO_LONG = "too long"
    TOO_SHORT = "too short"

    # Face detection and tracking.
    NO_FACE = "no face"
    SEVERAL_FACES = "several faces"
    TOO_LITTLE_FACE = "too little face"
    TOO_FEW_ROIS = "too few ROIs"
    GREYSCALE = "greyscale"

    # Pulse quality.
    STILL_PHOTOGRAPH = "still photograph"
    NO_PULSE = "no pulse"
    NO_CLEAR_PULSE = "no clear pulse"
    TOO_COMPRESSED = "too compressed"
    FLICKER = "flicker"
    HEAD_MOTION = "head motion"

    # Sample selection.
    OVER_THE_CAP = "over the cap"
    NO_PARTNER = "no partner"

    # Comparison with a contact sensor.
    NO_SENSOR = "no sensor"

    def format_message(self, detail: str) -> str:
        """Return the stored form of this reason, `"<code>: <detail>"`."""
        return f"{self.value}: {detail}"

    def build_error(self, detail: str) -> Unusable:
        """Return the exception that excludes one file for this reason, with `detail` in its message."""
        return Unusable(self.format_message(detail))


def get_reason_code(message: str) -> str:
    """Return the code of a stored reason `message`, which compares equal to its `ExclusionReason`.

    The result is a plain string, since `message` is empty for a usable sample, and a stored table may hold a code
    that this release does not define.
    """
    return message.partition(":")[0]
