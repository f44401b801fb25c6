"""Template matching on thumbnails between two face detections, so that a fast head cannot leave its crop."""

import cv2
import numpy as np

from kinpipe.video.face_detection import FaceBox
from kinpipe.video.planes import Rect, downsample_image

_TEMPLATE_SIZE_PX = 16  # Width of the face in a thumbnail.
_MAX_SHIFT = 0.15  # Face widths. The crop has a margin of 0.25.
_MIN_CORRELATION = 0.6  # With the template. Below it, the head has turned or the face is another person's.
_MAX_BRIGHTNESS_CHANGE = 0.08  # Relative, between consecutive frames. More is a shot cut or a change of lighting.


class MotionDetector:
    """Matches the face in the first crop of a chunk against each later crop.

    Args:
        luma: The first luma crop, shape (height, width).
        rect: The region of the frame that the crops cover.
        box: The face in the first frame, in frame pixels.
    """

    def __init__(self, luma: np.ndarray, rect: Rect, box: FaceBox) -> None:
        self._box = box
        self._scale = _TEMPLATE_SIZE_PX / box.size
        self._thumbnail_size = [max(1, round(side * self._scale)) for side in (rect.width, rect.height)]
        center = np.array([box.x - rect.x, box.y - rect.y]) * self._scale
        corner = np.clip(center - _TEMPLATE_SIZE_PX / 2, 0, np.subtract(self._thumbnail_size, 1))
        self._left, self._top = corner.round().astype(int).tolist()
        thumbnail = downsample_image(luma, *self._thumbnail_size)
        self._template = thumbnail[self._top :, self._left :][:_TEMPLATE_SIZE_PX, :_TEMPLATE_SIZE_PX]
        self._brightness = cv2.mean(thumbnail)[0]

    def detect_motion(self, luma: np.ndarray) -> FaceBox | None:
        """Return the face's estimated box if the next crop, `luma`, requires a new detection, and otherwise None."""
        thumbnail = downsample_image(luma, *self._thumbnail_size)
        previous_brightness = self._brightness
        self._brightness = cv2.mean(thumbnail)[0]
        correlations = cv2.matchTemplate(thumbnail, self._template, cv2.TM_CCOEFF_NORMED)
        _, correlation, _, (left, top) = cv2.minMaxLoc(correlations)
        if correlation < _MIN_CORRELATION:
            return self._box
        shift_x, shift_y = left - self._left, top - self._top
        is_brightness_jump = abs(self._brightness - previous_brightness) > _MAX_BRIGHTNESS_CHANGE * previous_brightness
        if is_brightness_jump or max(abs(shift_x), abs(shift_y)) > _MAX_SHIFT * _TEMPLATE_SIZE_PX:
            return FaceBox(self._box.x + shift_x / self._scale, self._box.y + shift_y / self._scale, self._box.size)
        return None
