"""A synthetic face photo and its landmarks, computed on first use."""

from functools import cache

import numpy as np

from kinpipe.datasets.synthetic.portrait import FaceAppearance
from kinpipe.faces.detection import find_face
from tests.helpers.media import render_photo


@cache
def get_face_image():
    """Return a frontal synthetic face as uint8 RGB, shape (260, 260, 3). The array is shared: do not modify it."""
    return render_photo(FaceAppearance(), side_px=260, face_width_px=110)


@cache
def get_face_landmarks():
    """Return the detected landmarks of `get_face_image()`, shape (68, 2)."""
    return np.reshape(find_face(get_face_image()).landmarks, (68, 2))
