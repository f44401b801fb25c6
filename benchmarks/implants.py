"""Adds a synthetic pulse of known rate and waveform to the skin in a real face video."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks.real_clips import read_clip
from kinpipe.datasets.synthetic.camera import BLOOD_ABSORPTION_RGB
from kinpipe.video.face_detection import detect_faces

_DETECTION_INTERVAL = 10  # In frames.
_DOWNSAMPLING_FACTOR = 4  # Frame pixels per pixel of a skin map.
_HEAD_RADII = (0.62, 0.85)  # Horizontal and vertical, in face widths.
_CHROMATICITY_TOLERANCE = 0.22  # Of log(red / green) and log(blue / green) over one face's skin.
_AMPLITUDE_STD = 0.3  # Of the pulse amplitude over a face, relative to its mean: real pulses are not uniform.


@dataclass
class TalkingFace:
    """A decoded video of a talking face."""

    images: list[np.ndarray]
    fps: Fraction
    skin: list[np.ndarray]  # For each frame, a downsampled map of each pixel's relative pulse amplitude.


def _track_face(images: list[np.ndarray]) -> np.ndarray:
    """Return the face's smoothed centre and width, shape (frame_count, 3), independently of kinpipe's tracker."""
    boxes_by_frame: dict[int, np.ndarray] = {}
    for frame_index in range(0, len(images), _DETECTION_INTERVAL):
        grey = cv2.cvtColor(images[frame_index], cv2.COLOR_RGB2GRAY)
        if boxes := detect_faces(grey):
            boxes_by_frame[frame_index] = np.array(boxes[0])
        elif boxes := detect_faces(cv2.resize(grey, None, fx=2, fy=2)):
            boxes_by_frame[frame_index] = np.array(boxes[0]) / 2
    columns = [
        np.interp(range(len(images)), list(boxes_by_frame), column)
        for column in np.array(list(boxes_by_frame.values())).T
    ]
    return cv2.blur(np.column_stack(columns), (1, _DETECTION_INTERVAL + 1))


def _compute_skin_map(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return a soft mask of the head's pixels that have the chromaticity of its centre, and are not much darker."""
    log_rgb = np.log(
        cv2.resize(image, None, fx=1 / _DOWNSAMPLING_FACTOR, fy=1 / _DOWNSAMPLING_FACTOR, interpolation=cv2.INTER_AREA)
        + 4.0
    )
    x, y, size = box / _DOWNSAMPLING_FACTOR
    y_offset, x_offset = np.indices(log_rgb.shape[:2])
    x_offset, y_offset = (x_offset - x) / size, (y_offset - y) / size + 0.1
    centre_colour = np.median(log_rgb[np.hypot(x_offset, y_offset) < 0.3], axis=0)
    red, green, blue = np.moveaxis(log_rgb - centre_colour, -1, 0)
    colour_weight = np.exp(-((np.hypot(red - green, blue - green) / _CHROMATICITY_TOLERANCE) ** 4))
    brightness_weight = np.clip(2 + 2 * green, 0, 1)
    position_weight = np.clip(10 * (1 - np.hypot(x_offset / _HEAD_RADII[0], y_offset / _HEAD_RADII[1])), 0, 1)
    amplitude = 1 + 2 * _AMPLITUDE_STD * np.cos(9 * x_offset + 1) * np.cos(7 * y_offset + 2)
    return (colour_weight * brightness_weight * position_weight * amplitude).astype(np.float32)


@cache
def load_talking_face(path: Path) -> TalkingFace:
    """Decode the video at `path`, and compute the skin map of each frame."""
    images, fps = read_clip(path)
    return TalkingFace(
        images, fps, [_compute_skin_map(image, box) for image, box in zip(images, _track_face(images), strict=True)]
    )


def implant_pulse(
    source: TalkingFace, start_frame: int, absorption: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the frames of `source` from `start_frame` on, with the skin's green reduced by `absorption`.

    `absorption` has one fraction per frame. Dither from `rng` preserves the pulse through 8-bit quantisation.
    """
    size = source.images[0].size
    dither = rng.random(2 * size, np.float32) - 0.5
    for image, skin, absorbed in zip(
        source.images[start_frame:], source.skin[start_frame:], absorption.tolist(), strict=False
    ):
        gain = cv2.resize(1 - absorbed * skin[..., None] * BLOOD_ABSORPTION_RGB, image.shape[1::-1])
        noise = dither[rng.integers(size) :][:size].reshape(image.shape)
        yield cv2.add(image * gain, noise, dtype=cv2.CV_8U)
