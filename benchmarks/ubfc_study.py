"""`kinpipe validate` and `dvc repro` on the real traces of UBFC-rPPG.

    python -m benchmarks.ubfc_study DATA WORK [--people held-out|tuning]

In the study, the two halves of one recording stand in for a kin pair. It says nothing about relatives.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.stand_in_study import run_recipes, write_stand_in_labels
from benchmarks.ubfc_traces import UbfcRecording, load_ubfc_recordings
from kinpipe.evaluation.sensor.evaluate import evaluate_against_sensor
from kinpipe.runtime.tables import write_csv

_WINDOW_S = 10
_CAMERA_FPS = 30
_MIN_FULL_RATE_FPS = 28  # Three recordings ran at 23 fps throughout, which is no stall.
_STALL_FRACTION_EDGES = (0, 0.005, 0.015, 1)
_HALF_DURATION_S = 22  # Fits the shortest recording twice. Equal lengths keep the duration from identifying a pair.
_RECIPES: list[dict[str, dict]] = [{}, {"rppg": {"method": "adaptive"}, "model": {"name": "invariant"}}]


def validate_recordings(recordings: list[UbfcRecording], root: Path) -> None:
    """Write `recordings` to `root` with their sensors, and print each method's metrics and the source of the bias."""
    rows = []
    for recording in recordings:
        name = f"subject{recording.subject}"
        write_csv(recording.to_table(), root / f"{name}.csv")
        write_csv(pd.DataFrame({"time_s": recording.time_s, "pulse": recording.sensor}), root / f"{name}.sensor.csv")
        rows.append((f"{name}.csv", name, f"{name}.sensor.csv", recording.fps))
    listing = pd.DataFrame(rows, columns=["video", "subject", "sensor", "mean_fps"])
    write_csv(listing.drop(columns="mean_fps"), root / "videos.csv")
    validation = evaluate_against_sensor(root, _WINDOW_S)
    print(pd.DataFrame(validation.metrics["methods"]).drop("intervals").T.to_string(), end="\n\n")

    # The traces have evenly spaced times, and the sensor has real ones. A stall of the camera stretches the former.
    windows = validation.windows.merge(listing[listing["mean_fps"] > _MIN_FULL_RATE_FPS])
    stall_fraction = pd.cut(1 - windows["mean_fps"] / _CAMERA_FPS, _STALL_FRACTION_EDGES)
    error_bpm = (windows["bpm"] - windows["sensor_bpm"]).groupby([stall_fraction, windows["method"]], observed=True)
    print(
        "Median error in bpm, by the fraction of time lost to stalls", error_bpm.median().unstack().round(2), sep="\n"
    )


def write_halves(recordings: list[UbfcRecording], root: Path) -> None:
    """Write the start and the end of each of `recordings` to `root`, labelled as a pair."""
    names = []
    for recording in recordings:
        frame_count = int(np.round(_HALF_DURATION_S * recording.fps))
        for half, frames in (("first", slice(frame_count)), ("second", slice(-frame_count, None))):
            names.append(f"subject{recording.subject}-{half}")
            write_csv(recording.to_table(frames), root / f"{names[-1]}.csv")
    write_stand_in_labels(names, root)


def main() -> None:
    """Run both on one group of people."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--people", choices=("held-out", "tuning"), default="held-out")
    args = parser.parse_args()
    directory = args.work.resolve() / f"ubfc-{args.people}"
    held_out = args.people == "held-out"
    recordings = [recording for recording in load_ubfc_recordings(args.data) if recording.held_out == held_out]
    validate_recordings(recordings, directory / "sensor")
    root = directory / "halves of one recording, standing in for kin"
    write_halves(recordings, root)
    run_recipes(root, directory / "study", _RECIPES)


if __name__ == "__main__":
    main()
