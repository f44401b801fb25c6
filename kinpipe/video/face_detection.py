"""Face detection and 68-point landmark prediction with dlib."""

import threading
from functools import cache
from typing import NamedTuple

import dlib
import numpy as np

from kinpipe.runtime.dlib_weights import LANDMARKS_FILENAME, find_model_file

MIN_DETECTABLE_FACE_PX = 80  # Width of the smallest face that the detector finds.
_thread_local = threading.local()  # The detector is stateful during a scan, so each thread loads its own.


class FaceBox(NamedTuple):
    """A square bounding box of a face: its center (`x`, `y`) and its side `size`, in pixels."""

    x: float
    y: float
    size: float


def detect_faces_with_scores(image: np.ndarray, threshold: float) -> dict[FaceBox, float]:
    """Return the detection score of each face in `image`, in descending order.

    Args:
        image: Grayscale uint8 image, shape (height, width).
        threshold: Minimum score. A confident detection scores above 0.
    """
    if not hasattr(_thread_local, "detector"):
        _thread_local.detector = dlib.get_frontal_face_detector()
    rects, scores, _ = _thread_local.detector.run(np.ascontiguousarray(image), 0, threshold)
    boxes = [
        FaceBox((rect.left() + rect.right()) / 2, (rect.top() + rect.bottom()) / 2, rect.width()) for rect in rects
    ]
    return dict(zip(boxes, scores, strict=True))


def detect_faces(image: np.ndarray, threshold: float = 0.0) -> list[FaceBox]:
    """Return the faces in the grayscale uint8 `image` that score at least `threshold`, highest score first."""
    return list(detect_faces_with_scores(image, threshold))


@cache
def _load_landmark_predictor() -> dlib.shape_predictor:
    return dlib.shape_predictor(str(find_model_file(LANDMARKS_FILENAME)))


def predict_landmarks(image: np.ndarray, box: FaceBox) -> np.ndarray:
    """Return the (x, y) landmarks in pixels, shape (68, 2), of the face at `box` in the grayscale uint8 `image`."""
    half_size = box.size / 2
    edges = (round(edge) for edge in (box.x - half_size, box.y - half_size, box.x + half_size, box.y + half_size))
    shape = _load_landmark_predictor()(np.ascontiguousarray(image), dlib.rectangle(*edges))
    return np.array([(point.x, point.y) for point in shape.parts()], dtype=float)
