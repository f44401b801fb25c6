"""Heart-rate accuracy and confidence calibration on real faces, for each method and for two other toolkits.

    python -m benchmarks.heart_rates DATA WORK [--people held-out|tuning] [--pyvhr COMMAND] [--open-rppg COMMAND]

DATA holds the repositories that real_clips.py, sensor_traces.py and ubfc_traces.py name. WORK gets the clips and the
toolkits' outputs, which are kept for the next run. Each toolkit is installed separately from the project:

- `COMMAND VIDEO... --traces DIR` must save pyVHR's `DIR/<stem>.npy`, shaped (frames, 100, 3).
- `COMMAND VIDEO... --pulses DIR` must save open-rppg's `DIR/<stem>.csv`, with `time_s` and `pulse`.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.rate_estimates import NOISE, estimate_rates
from benchmarks.still_excerpts import load_excerpt_traces, make_excerpts
from kinpipe import api
from kinpipe.datasets.source import Source
from kinpipe.rppg.confidence import PRECOMPUTED, TOLERANCE_BPM
from kinpipe.rppg.filters import PULSE_BAND_HZ, apply_band_pass
from kinpipe.rppg.methods import ADAPTIVE, extract_pulse
from kinpipe.rppg.projections import project_pos
from kinpipe.rppg.segments import extract_segment, find_contiguous_intervals, split_interval
from kinpipe.rppg.spectral import RATE_BAND_HZ, estimate_rate_hz
from kinpipe.runtime.parallel import map_parallel
from kinpipe.video.readers import probe_video

_METHODS = ("adaptive", "pos", "green", "chrom")
_CONFIDENCE_EDGES = (0, 0.5, 0.7, 0.85, 0.95, 1)


def estimate_bpm(pulse: np.ndarray, fps: float) -> float:
    """Return the median spectral peak of `pulse` at `fps` over segments of up to 12 s, with no confidence threshold.

    Every method and toolkit is compared with this one estimator.
    """
    filtered = apply_band_pass(np.nan_to_num(pulse), fps, RATE_BAND_HZ)
    time_s = np.arange(len(pulse)) / fps
    spans = [filtered[(time_s >= start) & (time_s <= stop)] for start, stop in split_interval(time_s, 1)]
    return 60 * float(np.median([estimate_rate_hz(span, fps) for span in spans]))


def _estimate_excerpt(video_path: Path) -> dict[str, float]:
    """Return the rate of `kinpipe pulse`, or NaN, as "given", and the common estimator's rate under each method."""
    traces = load_excerpt_traces(video_path)
    try:
        rates = {"given": api.pulses(traces).bpm}
    except api.Unusable:
        rates = {"given": np.nan}
    longest_interval = max(find_contiguous_intervals(traces, max_gap_s=0.35), key=len)
    segments = [extract_segment(traces, *span) for span in split_interval(longest_interval, 1)]
    for method in _METHODS:
        faces = [
            (extract_pulse(segment, method, PULSE_BAND_HZ, prefilter=False).face, segment.fps) for segment in segments
        ]
        rates[method] = float(np.median([estimate_bpm(*face) for face in faces]))
    return rates


def _run_toolkit(command: str, flag: str, videos: list[Path], output_directory: Path, suffix: str) -> list[Path]:
    files = [output_directory / f"{video.stem}{suffix}" for video in videos]
    if missing := [video for video, file in zip(videos, files, strict=True) if not file.exists()]:
        subprocess.run([command, *missing, flag, output_directory], check=True, capture_output=True)
    return files


def _estimate_pyvhr_bpm(file: Path, video: Path) -> float:
    """Return the rate of the mean POS pulse of pyVHR's patches in `file`."""
    probe = probe_video(Source(video))
    fps = probe.frame_count / probe.duration_s
    rgb = np.load(file).swapaxes(0, 1)
    return estimate_bpm(project_pos(rgb[(rgb > 0).all((1, 2))], fps).mean(0), fps)


def _estimate_open_rppg_bpm(file: Path) -> float:
    if not file.exists() or len(table := pd.read_csv(file)) < 2:
        return np.nan
    return estimate_bpm(table["pulse"].to_numpy(), 1 / table["time_s"].diff().mean())


def evaluate_still_faces(
    data_directory: Path, work_directory: Path, held_out: bool, pyvhr: str | None, open_rppg: str | None
) -> pd.DataFrame:
    """Return the reference and estimated rates of each excerpt of the `held_out` people, or of the tuning people.

    `pyvhr` and `open_rppg` are optional commands.
    """
    table = make_excerpts(data_directory, work_directory / "pieces")
    table = table[table["held_out"] == held_out].reset_index(drop=True)
    videos = [work_directory / "pieces" / video for video in table["video"]]
    table = table.join(
        pd.DataFrame(map_parallel(_estimate_excerpt, [(video,) for video in videos], description="Measuring"))
    )
    if pyvhr:
        files = _run_toolkit(pyvhr, "--traces", videos, work_directory / "pyvhr", ".npy")
        table["pyVHR"] = list(map(_estimate_pyvhr_bpm, files, videos))
    if open_rppg:
        files = _run_toolkit(open_rppg, "--pulses", videos, work_directory / "open-rppg", ".csv")
        table["open-rppg"] = list(map(_estimate_open_rppg_bpm, files))
    return table


def count_outcomes(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Count the outcomes of `kinpipe pulse` and each method's errors without a threshold, by `column` and in all."""
    tools = [name for name in (*_METHODS, "pyVHR", "open-rppg") if name in table]
    is_correct = table[["given", *tools]].sub(table["bpm"], axis=0).abs() <= TOLERANCE_BPM
    is_withheld = table["given"].isna()
    outcomes = {
        "excerpts": 1,
        "correct": is_correct["given"],
        "wrong": ~is_correct["given"] & ~is_withheld,
        "withheld": is_withheld,
    }
    counts = pd.DataFrame(outcomes).join(~is_correct[tools]).groupby(table[column]).sum()
    return pd.concat([counts, counts.sum().to_frame("all").T])


def summarize_accuracy(windows: pd.DataFrame) -> pd.DataFrame:
    """Return, by source, ROI count and duration, the default method's answers and each method's misses and MAE."""
    windows = windows[(windows["method"] != PRECOMPUTED) & (windows["source"] != NOISE)]
    keys = ["source", "roi_count", "duration_s"]
    flagged = windows.assign(
        windows=1,
        correct=windows["clear"] & windows["is_correct"],
        wrong=windows["clear"] & ~windows["is_correct"],
        misses=~windows["is_correct"],
        mae=windows["error_bpm"].abs(),
    )
    answers = flagged[flagged["method"] == ADAPTIVE].groupby(keys)[["windows", "correct", "wrong"]].sum()
    misses = flagged.pivot_table("misses", keys, "method", "sum")
    return answers.join(misses).join(flagged.pivot_table("mae", keys, "method").round(2).add_prefix("mae "))


def summarize_calibration(windows: pd.DataFrame) -> pd.DataFrame:
    """Return, by method and interval of confidence, the count, the mean confidence and the fraction correct."""
    groups = windows.groupby(["method", pd.cut(windows["confidence"], _CONFIDENCE_EDGES)], observed=True)
    return groups.agg(count=("bpm", "size"), confidence=("confidence", "mean"), correct=("is_correct", "mean")).round(3)


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--people", choices=("held-out", "tuning"), default="held-out")
    parser.add_argument("--pyvhr")
    parser.add_argument("--open-rppg")
    args = parser.parse_args()
    held_out = args.people == "held-out"
    faces = evaluate_still_faces(args.data.resolve(), args.work.resolve(), held_out, args.pyvhr, args.open_rppg)
    faces.to_csv(args.work / "still_faces.csv", index=False)
    print("Still faces: rates given, then misses with none withheld")
    for column in ("length", "quality"):
        print(count_outcomes(faces, column).to_string(), end="\n\n", flush=True)
    windows = estimate_rates(args.data.resolve(), args.work.resolve(), held_out)
    windows.drop(columns="features").to_csv(args.work / f"{args.people}.csv", index=False)
    print(f"Windows of the {args.people} people", summarize_accuracy(windows).to_string(), sep="\n", end="\n\n")
    print("Calibration", summarize_calibration(windows).to_string(), sep="\n", end="\n\n")
    print("Rates given for noise", windows[windows["source"] == NOISE].groupby("method")["clear"].agg(["sum", "size"]))


if __name__ == "__main__":
    main()
