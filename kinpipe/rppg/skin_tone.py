"""The apparent skin tone of a recording, which depends on the lighting and the camera too."""

import numpy as np

from kinpipe.datasets.recording_kinds import PULSE
from kinpipe.rppg.traces import Traces

# From linear sRGB to CIE Y and Z, each relative to the D65 white point.
_RGB_TO_YZ = np.array([[0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]])


def compute_skin_tone(traces: Traces) -> float:
    """Return the individual typology angle (ITA) of `traces` in degrees, arctan((L* - 50) / b*). Higher is lighter.

    It is NaN for a precomputed pulse, and if no frame shows skin.
    """
    skin = traces.rgb[:, -1]
    skin = skin[np.isfinite(skin).all(1)]
    if not len(skin) or traces.kind == PULSE:
        return np.nan
    srgb = np.clip(np.median(skin, axis=0) / 255, 0, 1)
    linear = np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
    relative_yz = _RGB_TO_YZ @ linear
    y, z = np.where(relative_yz > (6 / 29) ** 3, np.cbrt(relative_yz), relative_yz / (3 * (6 / 29) ** 2) + 4 / 29)
    lightness = 116 * y - 16
    yellowness = 200 * (y - z)
    return float(np.degrees(np.arctan2(lightness - 50, max(yellowness, 1e-6))))
