"""Public whole-face colour traces with a simultaneous contact sensor. They have no ROIs, motion or background.

    python -m benchmarks.sensor_traces DATA DIRECTORY

writes them to DIRECTORY as signal files, for `kinpipe validate DIRECTORY`.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

from kinpipe.evaluation.sensor.readers import read_ubfc_2
from kinpipe.rppg.filters import PULSE_BAND_HZ, apply_band_pass
from kinpipe.rppg.projections import METHODS
from kinpipe.runtime.tables import write_csv

_ECG = "RB-PRO/ssa/docs/MatLab/endh"
_TOOLBOX = "BeCuriousS/ippg-toolbox/ippgtoolbox/benchmark/tests/assets"
_TUNING = ("P1",)  # "ubfc" is subject 10 of UBFC-rPPG, whose even numbers are held out.
SETTLING_S = 5.0  # Before this, the camera is adjusting its exposure and the ECG may not have started.
_OFFSETS_S = np.arange(0, 20, 0.05)  # Candidates for how much earlier than the camera the ECG started.


@dataclass
class Recording:
    """One person's colour trace, and the beats that a sensor counted on the camera's clock."""

    person: str
    rgb: np.ndarray  # (frames, 3)
    fps: float
    sensor_s: np.ndarray
    beats: np.ndarray  # The cumulative beat count at each of `sensor_s`.

    @property
    def held_out(self) -> bool:
        """Whether the person was excluded from tuning."""
        return self.person not in _TUNING

    def get_reference_bpm(self, start_s: float, stop_s: float) -> float:
        """Return the sensor's mean rate from `start_s` to `stop_s`, or NaN before SETTLING_S."""
        if start_s < SETTLING_S:
            return np.nan
        return float(60 * np.ptp(np.interp([start_s, stop_s], self.sensor_s, self.beats)) / (stop_s - start_s))


def _estimate_ecg_offset_s(rgb: np.ndarray, fps: float, beat_s: np.ndarray) -> float:
    """Return the offset that maximises the phase locking of GREEN, POS and CHROM to the ECG's beat times `beat_s`."""
    pulses = np.array(
        [apply_band_pass(METHODS[name](rgb, fps), fps, PULSE_BAND_HZ) for name in ("green", "pos", "chrom")]
    )
    phases = np.interp(np.arange(len(rgb)) / fps + _OFFSETS_S[:, None], beat_s, np.arange(len(beat_s)))
    return float(_OFFSETS_S[np.abs(np.exp(2j * np.pi * phases) @ np.sign(pulses).T).sum(1).argmax()])


def load_sensor_recordings(data_directory: Path) -> Iterator[Recording]:
    """Yield the recordings under `data_directory`."""
    for file in sorted((data_directory / _ECG).glob("*/*_nc_RGB.txt")):
        rgb = np.loadtxt(file, delimiter=";")
        beat_s = np.loadtxt(next(file.parent.glob("*.rr")))[:, 0]
        if np.isfinite(rgb).all():
            yield Recording(
                file.name[:2], rgb, 30, beat_s - _estimate_ecg_offset_s(rgb, 30, beat_s), np.arange(len(beat_s))
            )
    _, bpm, time_s = np.loadtxt(data_directory / _TOOLBOX / "ubfc_example/ground_truth.txt")
    rgb = loadmat(data_directory / _TOOLBOX / "ubfc_example/mean_rgb.mat")["mean_rgb"]
    yield Recording("ubfc", rgb, (len(rgb) - 1) / time_s[-1], time_s, np.cumsum(bpm / 60 * np.gradient(time_s)))
    bpm = np.loadtxt(data_directory / _TOOLBOX / "bp4d_example/Pulse Rate_BPM.txt")  # at 1 kHz
    rgb = loadmat(data_directory / _TOOLBOX / "bp4d_example/mean_rgb.mat")["mean_rgb"]
    yield Recording("bp4d", rgb, 25, np.arange(len(bpm)) / 1000, np.cumsum(bpm / 60 / 1000))


def _make_sensor_table(recording: Recording, data_directory: Path) -> pd.DataFrame:
    """Return the sensor file of `recording`: a waveform for UBFC-rPPG, and otherwise the rate in each second."""
    if recording.person == "ubfc":
        wave = read_ubfc_2(data_directory / _TOOLBOX / "ubfc_example/ground_truth.txt").waveform
        assert wave
        return pd.DataFrame({"time_s": wave.time_s, "pulse": wave.rgb[:, -1, 0]})
    edges_s = np.arange(max(0, np.ceil(recording.sensor_s[0])), recording.sensor_s[-1])
    beats = np.interp(edges_s, recording.sensor_s, recording.beats)
    return pd.DataFrame({"time_s": edges_s[:-1] + 0.5, "bpm": 60 * np.diff(beats)})


def main() -> None:
    """Write the signal files, the sensor files and videos.csv."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("directory", type=Path)
    args = parser.parse_args()
    rows = []
    for index, recording in enumerate(load_sensor_recordings(args.data)):
        name = f"{recording.person}-{index}"
        colours = pd.DataFrame(recording.rgb, columns=list("rgb"))
        write_csv(colours.assign(time_s=colours.index / recording.fps), args.directory / f"{name}.csv")
        write_csv(_make_sensor_table(recording, args.data), args.directory / f"{name}.sensor.csv")
        rows.append((f"{name}.csv", recording.person, f"{name}.sensor.csv"))
    write_csv(pd.DataFrame(rows, columns=["video", "subject", "sensor"]), args.directory / "videos.csv")


if __name__ == "__main__":
    main()
