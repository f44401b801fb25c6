"""Reads the contact-sensor files of each supported data set."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kinpipe.datasets.exclusions import ExclusionReason
from kinpipe.datasets.recordings import MAX_DURATION_S, list_frame_files, parse_frame_numbers
from kinpipe.rppg.signal_files.reader import build_traces
from kinpipe.rppg.signal_files.table import read_signal_table
from kinpipe.rppg.traces import Traces
from kinpipe.runtime.errors import KinpipeError, Unusable

_NS_PER_S = 1e9


@dataclass
class SensorData:
    """A sensor's waveform or, if it has none, its heart rates, with the timestamps of the sensor's own clock.

    Attributes:
        waveform: The pulse waveform.
        rates: The columns `time_s` and `bpm`.
        has_sample_per_frame: Whether there is one sample for each video frame, which gives the true frame rate.
        is_aligned: Whether the times are known to count from the recording's first frame.
    """

    waveform: Traces | None = None
    rates: pd.DataFrame | None = None
    has_sample_per_frame: bool = False
    is_aligned: bool = False


@contextmanager
def _convert_read_errors(path: Path) -> Iterator[None]:
    """Raise `Unusable` for any error in reading the sensor file at `path`."""
    try:
        yield
    except KinpipeError as error:
        message = str(error).replace(str(path), "it").replace("`fps`", "`sensor_fps`")  # `fps` is the video's.
        raise ExclusionReason.NO_SENSOR.build_error(f"{path.name}: {message}") from None
    except (ValueError, LookupError, TypeError, OSError):
        raise ExclusionReason.NO_SENSOR.build_error(
            f"{path.name} is corrupt, or is not in its data set's format"
        ) from None


def _build_waveform(time_s: np.ndarray, pulse: np.ndarray) -> Traces:
    """Average the samples that share a timestamp, as loggers write them, and return the traces."""
    return build_traces(pd.DataFrame({"time_s": time_s, "pulse": pulse}).groupby("time_s", as_index=False).mean())


def read_ubfc_1(path: Path) -> SensorData:
    """Read a gtdump.xmp of UBFC-rPPG part 1, whose columns are time (ms), heart rate, SpO2 and pulse."""
    with _convert_read_errors(path):
        time_ms, _, _, pulse = pd.read_csv(path, header=None, usecols=range(4)).to_numpy(float).T
        return SensorData(_build_waveform(time_ms / 1000, pulse))


def read_ubfc_2(path: Path) -> SensorData:
    """Read a ground_truth.txt of UBFC-rPPG part 2, whose lines are pulse, heart rate and time (s) for each frame.

    The video's timestamps are uniform, while the true ones drift by up to a third of a beat. The samples are therefore
    spaced uniformly too, which keeps each aligned with its frame.
    """
    with _convert_read_errors(path):
        pulse, _, time_s = np.loadtxt(path, encoding="utf-8-sig")
        return SensorData(
            _build_waveform(np.linspace(0, np.ptp(time_s), len(time_s)), pulse), has_sample_per_frame=True
        )


def read_pure(path: Path, frame_directory: Path) -> SensorData:
    """Read a JSON file of PURE. Its timestamps, in ns, share a clock with the file names in `frame_directory`."""
    with _convert_read_errors(path):
        samples = json.loads(path.read_bytes())["/FullPackage"]
        first_frame_ns = int(min(parse_frame_numbers(list_frame_files(frame_directory)) or []))
        time_s = np.array([sample["Timestamp"] - first_frame_ns for sample in samples]) / _NS_PER_S
        return SensorData(_build_waveform(time_s, np.array([sample["Value"]["waveform"] for sample in samples], float)))


def read_cohface(path: Path) -> SensorData:
    """Read a data.hdf5 of COHFACE."""
    import h5py

    with _convert_read_errors(path), h5py.File(path) as file:
        return SensorData(_build_waveform(np.ravel(file["time"]), np.ravel(file["pulse"])))


def read_sensor_file(path: Path, fps: float | None = None, start_s: float | None = None) -> SensorData:
    """Read a signal file with a waveform or heart rates. `fps` and `start_s`, of its first row, override its times."""
    with _convert_read_errors(path):
        table = read_signal_table(path, fps).sort_values("time_s", kind="stable")
        if start_s is not None:
            table["time_s"] += start_s - table["time_s"].min()
        is_aligned = start_s is not None
        if "pulse" in table:
            return SensorData(build_traces(table[["time_s", "roi", "pulse"]]), is_aligned=is_aligned)
        if "bpm" not in table:
            raise Unusable("it needs time_s, and pulse or bpm")
        if (rates := table[["time_s", "bpm"]].dropna()).empty:
            raise Unusable("it has no row with both a time and a heart rate")
        return SensorData(rates=rates, is_aligned=is_aligned)


def build_constant_rate(bpm: float) -> SensorData:
    """Return a constant heart rate of `bpm` for the longest allowed recording."""
    return SensorData(rates=pd.DataFrame({"time_s": np.arange(MAX_DURATION_S + 1.0), "bpm": bpm}), is_aligned=True)


def raise_missing_sensor() -> SensorData:
    """Raise `Unusable`. This is the sensor reader of a recording without ground truth."""
    raise ExclusionReason.NO_SENSOR.build_error("its row has neither sensor nor bpm")
