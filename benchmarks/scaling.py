"""Scaling of time and memory with workers, clip count and clip duration; the rppg stage at scale; and start-up time.

python -m benchmarks.scaling
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.footage import render_video, repeat_video, write_dataset
from benchmarks.studies import run_stages, write_params
from kinpipe.rppg.methods import METHOD_NAMES
from kinpipe.runtime.tables import read_table, write_table

VIDEO_STAGES = ("decode", "align", "traces", "select", "rppg")


def time_video_stages(directory: Path, video: Path, video_count: int, worker_count: int) -> tuple[float, float, Path]:
    """Run the video stages on `video_count` copies of `video`, in a new study under `directory`.

    Returns:
        The wall time in seconds including start-up, the peak memory of any one process in MB, and the study's path.
    """
    study = Path(tempfile.mkdtemp(dir=directory))
    write_params(study, data={"root": str(write_dataset(study / "set", video, video_count))})
    run_stages(study, "ingest")
    elapsed_s, peak_mb = run_stages(study, *VIDEO_STAGES, workers=worker_count)
    for name in ("set", "cache"):
        shutil.rmtree(study / name)
    return elapsed_s, peak_mb, study


def time_rppg_stage(study: Path, clip_count: int = 1240) -> None:
    """Print the time of the rppg stage under each method, on `clip_count` copies of the first traces of `study`."""
    windows, metadata = read_table(study / "data/windows.parquet")
    first_clip_windows = windows[windows["clip"] == windows["clip"].iloc[0]]
    for index in range(clip_count):
        shutil.copy(
            study / f"data/traces/{first_clip_windows['clip'].iloc[0]}.parquet", study / f"data/traces/{index}.parquet"
        )
    write_table(
        pd.concat(first_clip_windows.assign(clip=str(n)) for n in range(clip_count)),
        study / "data/windows.parquet",
        metadata,
    )
    for method in METHOD_NAMES:
        write_params(study, rppg={"method": method})
        print(
            f"rppg stage, {clip_count} clips of 6 s, {method}: {run_stages(study, 'rppg', workers=2)[0]:.1f} s",
            flush=True,
        )


def time_command(*arguments: str | Path) -> float:
    """Return the median wall time in seconds of five runs of `kinpipe` with `arguments`."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("kinpipe"), *arguments], capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def main() -> None:
    """Run the benchmark, and print its results."""
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        webcam = render_video(directory / "webcam.mp4", "720p30", 3)
        clip = render_video(directory / "clip.mp4", "1080p50", 6)
        print(f"kinpipe --help: {time_command('--help'):.2f} s")
        print(f"kinpipe pulse, 3 s of 720p30: {time_command('pulse', webcam):.2f} s", flush=True)
        runs = {
            "6 clips of 6 s": (clip, 6, 2),
            "60 clips of 6 s": (clip, 60, 2),
            "6 clips of 6 s, one worker": (clip, 6, 1),
            "60 clips of 6 s, one worker": (clip, 60, 1),
        }
        runs |= {
            f"2 clips of {6 * times} s": (repeat_video(clip, directory / f"{times}.mp4", times), 2, 2)
            for times in (1, 10, 100)
        }
        results = {}
        for name, settings in runs.items():
            elapsed_s, peak_mb, _ = results[name] = time_video_stages(directory, *settings)
            print(f"1080p50, {name}: {elapsed_s:.1f} s, peak {peak_mb:.0f} MB", flush=True)
        small_s, large_s, small_serial_s, large_serial_s = (elapsed_s for elapsed_s, _, _ in list(results.values())[:4])
        print(f"Two workers against one: {large_serial_s / large_s:.2f}x")
        print(f"The same, excluding start-up: {(large_serial_s - small_serial_s) / (large_s - small_s):.2f}x")
        time_rppg_stage(results["6 clips of 6 s"][2])


if __name__ == "__main__":
    main()
