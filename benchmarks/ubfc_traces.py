"""Colour traces of the 42 subjects of UBFC-rPPG (Bobbia et al., 2019), with 3 ROIs and a finger sensor.

Odd subject numbers are for tuning. Even ones are held out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

from kinpipe.rppg.filters import apply_band_pass

_TRACES_PATH = "RafsanJany-44/Project_rPPG_FNN/Dataset/3_ROI/UBFC_RAW"
_BEAT_BAND_HZ = (0.7, 6.0)
_MIN_PEAK_PROMINENCE = 0.5  # Relative to the 75th percentile of all prominences. A dicrotic wave stays below it.
_MAX_INTERVAL_RATIO = 1.3  # Longest to shortest beat interval of a clip. More means a missed beat or a sensor gap.


@dataclass
class UbfcRecording:
    """One subject's traces and sensor waveform, sampled at the same frame times."""

    subject: int
    time_s: np.ndarray  # (frames,)
    rgb: np.ndarray  # (frames, 3, 3): forehead, left cheek and right cheek
    sensor: np.ndarray  # (frames,)

    @property
    def held_out(self) -> bool:
        """Whether the subject was excluded from tuning."""
        return self.subject % 2 == 0

    @property
    def fps(self) -> float:
        """The mean frame rate."""
        return float(1 / np.diff(self.time_s).mean())

    @cached_property
    def beat_times_s(self) -> np.ndarray:
        """Times of the sensor's systolic peaks, refined by parabolic interpolation."""
        wave = apply_band_pass(self.sensor.astype(float), self.fps, _BEAT_BAND_HZ)
        peaks, properties = signal.find_peaks(wave, prominence=0)
        prominences = properties["prominences"]
        peaks = peaks[prominences > _MIN_PEAK_PROMINENCE * np.quantile(prominences, 0.75)]
        before, at, after = wave[peaks - 1], wave[peaks], wave[peaks + 1]
        return self.time_s[peaks] + 0.5 * (after - before) / (2 * at - before - after) / self.fps

    def get_reference_bpm(self, start_s: float, stop_s: float) -> float:
        """Return the rate of the mean beat interval from `start_s` to `stop_s`, or NaN if the sensor is irregular."""
        first, last = np.searchsorted(self.beat_times_s, [start_s, stop_s])
        intervals_s = np.diff(self.beat_times_s[max(first - 1, 0) : last + 1])  # All that overlap the clip.
        if last - first < 2 or intervals_s.max() > _MAX_INTERVAL_RATIO * intervals_s.min():
            return np.nan
        return float(60 / np.diff(self.beat_times_s[first:last]).mean())

    def to_table(self, frames: slice = slice(None)) -> pd.DataFrame:
        """Return `frames` as a signal file: `time_s`, `roi`, `r`, `g` and `b`."""
        time_s, rgb = self.time_s[frames], self.rgb[frames]
        keys = {"time_s": np.repeat(time_s, rgb.shape[1]), "roi": np.tile(np.arange(rgb.shape[1]), len(time_s))}
        return pd.DataFrame({**keys, **dict(zip("rgb", rgb.reshape(-1, 3).T, strict=True))})


def load_ubfc_recordings(data_directory: Path) -> Iterator[UbfcRecording]:
    """Yield the recordings under `data_directory`, in the order of their subject numbers."""
    paths = {int(path.stem.removeprefix("vid_")): path for path in (data_directory / _TRACES_PATH).glob("vid_*.npz")}
    for subject, path in sorted(paths.items()):
        with np.load(path) as arrays:
            yield UbfcRecording(subject, arrays["t"], arrays["X"].reshape(-1, 3, 3), arrays["Y"])
