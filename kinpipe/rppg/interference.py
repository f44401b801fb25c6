"""Detection of periodic interference: changes of skin colour that the background or the head's motion explains."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.rppg.dct import DctWindow
from kinpipe.rppg.spectral import compute_snr_db, find_peak_hz

_MIN_EXPLAINED_FRACTION = 0.5  # Of the variance of the face's colour in the pulse band.
_CHANCE_COEFFICIENT_COUNT = 3.0  # Any source explains about this many DCT coefficients by chance.
# The minimum amplitude of a source, relative to its effect on the skin. Auto-exposure copies a little of the pulse into
# the background, and each beat moves the head slightly. Neither may count as interference.
_MIN_LIGHT_RATIO = 0.3
_MIN_MOTION_RATIO = 5.0
_MIN_PERIODIC_SNR_DB = 3.0  # A source below this is a transient or a drift, which the noise model covers.


class InterferencePeak(NamedTuple):
    """The source of a periodic interference, FLICKER or HEAD_MOTION, and its rate in cycles per minute."""

    cause: ExclusionReason
    bpm: float


def _find_interference_bpm(window: DctWindow, face: np.ndarray, source: np.ndarray, min_ratio: float) -> float | None:
    """Return the rate of `source` if it is periodic and explains `face`. A source of one row acts on all colours."""
    source = np.broadcast_to(source * window.in_band, face.shape)
    face = face[:, window.in_band]
    in_band = source[:, window.in_band]
    explained = ((face * in_band).sum(1) ** 2 / ((in_band**2).sum(1) + 1e-12)).sum()
    min_fraction = _MIN_EXPLAINED_FRACTION + _CHANCE_COEFFICIENT_COUNT / face.shape[1]
    if explained <= min_fraction * (face**2).sum() or np.linalg.norm(in_band) < min_ratio * np.sqrt(explained):
        return None
    signal = window.invert_dct(source[np.linalg.norm(source, axis=1).argmax()])
    rate_hz = find_peak_hz(signal, window.fps)
    return 60 * rate_hz if compute_snr_db(signal, window.fps, rate_hz) > _MIN_PERIODIC_SNR_DB else None


def find_interference_peaks(window: DctWindow, face: np.ndarray) -> list[InterferencePeak]:
    """Return the interference in `face`, the mean colour of `window`, shape (3, coefficient_count). Flicker leads."""
    sources = [(ExclusionReason.FLICKER, colours, _MIN_LIGHT_RATIO) for colours in np.split(window.background, 2)]
    sources += [(ExclusionReason.HEAD_MOTION, axis[None], _MIN_MOTION_RATIO) for axis in window.motion]
    return [
        InterferencePeak(cause, bpm)
        for cause, source, min_ratio in sources
        if (bpm := _find_interference_bpm(window, face, source, min_ratio))
    ]


def find_dominant_interference(peaks_by_window: list[list[InterferencePeak]]) -> InterferencePeak | None:
    """Return a peak of the most frequent cause in `peaks_by_window`, or None if under half of the windows have any."""
    first_peaks = [peaks[0] for peaks in peaks_by_window if peaks]
    if 2 * len(first_peaks) < len(peaks_by_window):
        return None
    cause = Counter(peak.cause for peak in first_peaks).most_common(1)[0][0]
    return next(peak for peak in first_peaks if peak.cause == cause)
