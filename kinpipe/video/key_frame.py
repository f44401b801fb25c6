"""Extraction of one RGB image of the face from a video's crops."""

from collections.abc import Iterable

import cv2
import numpy as np

from kinpipe.video.alignment import Alignment
from kinpipe.video.crops import CropChunk


def extract_key_frame(chunks: Iterable[CropChunk], alignment: Alignment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the crop in `chunks` at the middle key frame of `alignment`.

    Returns:
        The uint8 RGB image, shape (height, width, 3); the transform from canonical coordinates to its pixels, shape
        (2, 3); and the landmarks in its pixels, shape (68, 2).
    """
    key_index = len(alignment.key_time_s) // 2
    time_s = alignment.key_time_s[key_index]
    chunk = next(chunk for chunk in chunks if chunk.time_s[0] == time_s)
    _, height, width = chunk.planes[0].shape
    planes = [cv2.resize(plane[0].astype(np.float32), (width, height)) for plane in chunk.planes]
    image = chunk.convert_to_rgb(np.stack(planes, axis=-1)).round().clip(0, 255).astype(np.uint8)
    frame_to_image = chunk.frame_to_plane[0][:2]
    pose = np.vstack([alignment.to_frame[np.searchsorted(alignment.time_s, time_s)], [0, 0, 1]])
    points = alignment.landmarks[key_index] @ frame_to_image[:, :2].T + frame_to_image[:, 2]
    return image, frame_to_image @ pose, points
