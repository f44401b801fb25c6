"""Alignment of faces to the ArcFace template."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinpipe.faces.alignment import crop_arcface_chip, get_arcface_template
from tests.helpers.faces import get_face_image, get_face_landmarks


@pytest.mark.parametrize(
    ("height", "width", "left_eye"),
    [
        (112, 112, (38.29, 51.70)),
        (224, 224, (76.58, 103.40)),
        (128, 128, (46.29, 51.70)),
        (256, 256, (92.58, 103.40)),
        (112, 96, (30.29, 51.70)),
    ],
)
def test_template_matches_insightface(height, width, left_eye):
    assert get_arcface_template(height, width)[0] == pytest.approx(left_eye)


@given(st.integers(32, 512), st.integers(32, 512))
def test_template_centers_nose_horizontally(height, width):
    assert get_arcface_template(height, width)[2, 0] == pytest.approx(width / 2, abs=0.2)


def test_chip_has_pupil_at_template_position():
    chip = crop_arcface_chip(get_face_image(), get_face_landmarks(), 112)
    assert chip[52, 38].sum() < 0.6 * chip[70, 35].sum()  # The pupil is darker than the cheek.
