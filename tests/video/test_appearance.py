"""An occlusion of the mouth is distinguished from a cut to another person."""

import pytest

from kinpipe import api
from kinpipe.datasets.synthetic.camera import composite_portrait
from kinpipe.datasets.synthetic.portrait import FaceAppearance, render_portrait
from kinpipe.rppg.excluded_intervals import OTHER_PERSON, TRACKING_FAILURE
from tests.helpers.media import write_face_video


def compute_rounded_exclusions(path):
    return [(round(start_s), round(stop_s), cause) for start_s, stop_s, cause in api.traces(path).losses]


@pytest.mark.parametrize("color", [(190, 140, 110), (40, 40, 50)])
def test_object_over_the_mouth_is_an_occlusion(color, tmp_path):
    def cover_mouth(image, time_s):
        if 1 <= time_s < 2:
            image[90:150, 55:137] = color

    path = write_face_video(tmp_path / "a.mp4", 3, 12, extra=cover_mouth)
    assert compute_rounded_exclusions(path) == [(1, 2, TRACKING_FAILURE)]


def test_cut_to_another_person_and_back_is_not_an_occlusion(tmp_path):
    other_portrait = render_portrait(FaceAppearance(0.1), 90)

    def replace_face(image, time_s):
        if 1 <= time_s < 2:
            composite_portrait(image, other_portrait, (96, 88, 0), 0)

    path = write_face_video(tmp_path / "a.mp4", 3, 12, extra=replace_face)
    assert compute_rounded_exclusions(path) == [(1, 2, OTHER_PERSON)]
