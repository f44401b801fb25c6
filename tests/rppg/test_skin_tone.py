"""The individual typology angle (ITA)."""

import numpy as np
import pytest

from kinpipe.rppg.skin_tone import compute_skin_tone
from tests.helpers.pulse_traces import make_pulse_traces


def test_typology_angle_of_a_known_colour():
    """The light skin of a ColorChecker: sRGB (194, 150, 130), which is L* 65.7 and b* 17.1."""
    skin_traces = make_pulse_traces(noise=0)
    skin_traces.rgb[:] = [194, 150, 130]
    assert compute_skin_tone(skin_traces) == pytest.approx(np.degrees(np.arctan(15.7 / 17.1)), abs=1)
