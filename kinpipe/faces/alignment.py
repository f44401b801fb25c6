"""Face alignment. A chip is a face crop, rotated and scaled to the template on which an encoder was trained."""

import cv2
import dlib
import numpy as np

DLIB_CHIP_PX, ARCFACE_CHIP_PX = 150, 112
_PADDED_CHIP_PX = 128  # InsightFace's second input size.
_DLIB_PADDING = 0.25
_DLIB_LANDMARK_INDICES = [45, 42, 36, 39, 33]  # The corners of the eyes and the base of the nose.
# ArcFace's (x, y) positions of the eyes, the nose tip and the corners of the mouth.
_ARCFACE_TEMPLATE = np.array([[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]])
_CHIP_BLUR_SIGMA_PX = 0.4  # The anti-aliasing Gaussian, in chip pixels.
_MIN_PHOTO_BLUR_SIGMA_PX = 0.8  # In photo pixels. Below this, the face is downscaled too little to alias.


def crop_dlib_chip(rgb: np.ndarray, landmarks: np.ndarray, side: int) -> np.ndarray:
    """Return the face with these 68 `landmarks` in `rgb`, aligned to dlib's template, shape (side, side, 3)."""
    points = dlib.points([dlib.point(round(x), round(y)) for x, y in landmarks[_DLIB_LANDMARK_INDICES].tolist()])
    return dlib.get_face_chip(np.array(rgb), dlib.full_object_detection(dlib.rectangle(), points), side, _DLIB_PADDING)


def get_arcface_template(height: int, width: int) -> np.ndarray:
    """Return the positions of the five landmarks in a chip of `height` x `width` pixels, shape (5, 2).

    As in InsightFace, a height that is a multiple of 128 but not of 112 adds a margin around the 112 px template.
    The template is centered horizontally, which for 112 x 96 gives the original, narrower template.
    """
    has_margin = height % _PADDED_CHIP_PX == 0 and height % ARCFACE_CHIP_PX != 0
    scale = height / (_PADDED_CHIP_PX if has_margin else ARCFACE_CHIP_PX)
    return _ARCFACE_TEMPLATE * scale + [(width - ARCFACE_CHIP_PX * scale) / 2, 0]


def _warp_to_template(
    rgb: np.ndarray, landmarks: np.ndarray, template: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Return the chip of `size`, (width, height), in which five of the 68 `landmarks` best fit `template`."""
    points = np.array([landmarks[36:42].mean(0), landmarks[42:48].mean(0), *landmarks[[30, 48, 54]]])
    matrix, _ = cv2.estimateAffinePartial2D(points, template, ransacReprojThreshold=1e3)
    sigma_px = _CHIP_BLUR_SIGMA_PX / np.hypot(*matrix[0, :2])
    smoothed = cv2.GaussianBlur(rgb, (0, 0), sigma_px) if sigma_px > _MIN_PHOTO_BLUR_SIGMA_PX else rgb
    return cv2.warpAffine(smoothed, matrix, size)


def crop_arcface_chip(rgb: np.ndarray, landmarks: np.ndarray, side: int, width: int | None = None) -> np.ndarray:
    """Return the face aligned to InsightFace's template, `side` pixels high and `width` (default `side`) wide."""
    width = width or side
    return _warp_to_template(rgb, landmarks, get_arcface_template(side, width), (width, side))


def crop_without_margin(rgb: np.ndarray, landmarks: np.ndarray, side: int) -> np.ndarray:
    """Return the face aligned to the 112 px template scaled to `side`, as models stored by 0.2 and earlier expect."""
    return _warp_to_template(rgb, landmarks, _ARCFACE_TEMPLATE * side / ARCFACE_CHIP_PX, (side, side))
