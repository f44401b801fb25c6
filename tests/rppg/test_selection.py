"""Quality thresholds, and the selection of windows."""

import numpy as np
import pytest

from kinpipe.rppg.quality import SelectParams
from kinpipe.rppg.selection import select_windows
from kinpipe.runtime.errors import Unusable
from tests.helpers.pulse_traces import make_pulse_traces


def test_window_count_follows_the_duration():
    assert len(select_windows(make_pulse_traces(8), SelectParams()).windows) == 3


def test_long_recording_gives_max_windows_spaced_uniformly():
    starts_s = [
        start_s + offset_s for start_s, _, offset_s in select_windows(make_pulse_traces(120), SelectParams()).windows
    ]
    assert len(starts_s) == 4
    assert np.diff(starts_s).min() > 30


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"min_snr_db": 30}, "no clear pulse"),
        ({"min_face_share": 0.9}, "too little face"),
        ({"min_roi_share": 0.9}, "too few ROIs"),
    ],
)
def test_quality_threshold_excludes_the_recording(params, reason):
    recording = make_pulse_traces()
    recording.video_frames, recording.video_seconds = 150, 5
    recording.rgb[:, :20] = np.nan
    assert select_windows(recording, SelectParams()).quality["face_share"] == 0.8
    with pytest.raises(Unusable, match=reason):
        select_windows(recording, SelectParams(**params))


def test_select_records_that_motion_was_not_checked():
    assert select_windows(make_pulse_traces(), SelectParams()).quality["motion_checked"] is False
