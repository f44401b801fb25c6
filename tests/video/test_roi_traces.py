"""The ROI means contain the simulated pulse, and ROIs outside the frame are masked."""

import numpy as np
import pytest

from kinpipe import api
from kinpipe.rppg.roi_grid import ROI_CELLS, get_cell_centers
from tests.helpers.media import BPM, make_timestamps, simulate_pulse, write_face_video

pytestmark = pytest.mark.slow


def test_extracted_pulse_correlates_with_the_simulated_pulse(reference_pulse):
    assert np.corrcoef(reference_pulse, -simulate_pulse(make_timestamps(), BPM))[0, 1] > 0.97


@pytest.fixture(scope="module")
def partial_face_reading(tmp_path_factory):
    """The reading of a face that extends past the left edge of the frame."""
    return api.pulses(
        write_face_video(tmp_path_factory.mktemp("partial") / "a.mp4", centre=lambda _: (32, 88), sway=0.5)
    )


def test_rois_outside_the_frame_are_nan_and_keep_their_index(partial_face_reading):
    is_masked = np.isnan(partial_face_reading.pulses[0][:100, 0])
    roi_x = get_cell_centers(ROI_CELLS)[:, 0]
    assert is_masked[roi_x < -0.85].all()
    assert not is_masked[roi_x > -0.4].any()


def test_partially_visible_face_has_the_true_heart_rate(partial_face_reading):
    assert partial_face_reading.bpm == pytest.approx(BPM, abs=3)
