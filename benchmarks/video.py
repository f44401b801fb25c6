"""CPU time from video to pulses, against a bare decode and against pyVHR; and trace quality against pyVHR.

    python -m benchmarks.video [--face CLIP ...] [--pyvhr COMMAND]

The first CLIP, rescaled, is the footage; without one a drawn face is. COMMAND is pyVHR in an environment of
its own: `COMMAND VIDEO --traces DIR` must print a JSON line with `cpu_s`, and save `DIR/<stem>.npy`, shaped
(frames, 100, 3), from 100 patches of 30 px.
"""

import argparse
import contextlib
import importlib
import io
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np

from benchmarks.footage import FORMATS, render_video, write_dataset
from benchmarks.studies import run_stages, write_params
from kinpipe.cli import pulse
from kinpipe.datasets.source import Source
from kinpipe.rppg.filters import PULSE_BAND_HZ, apply_band_pass
from kinpipe.rppg.heart_rate import build_reading
from kinpipe.rppg.methods import ADAPTIVE
from kinpipe.rppg.projections import project_pos
from kinpipe.rppg.quality import SelectParams, assess_quality
from kinpipe.rppg.spectral import compute_snr_db
from kinpipe.video.readers import probe_video
from kinpipe.video.roi_traces import RoiParams
from kinpipe.video.single_video import VideoParams, process_video
from stages._common import read_all_params

DURATION_S = 6
VIDEO_COUNT = 4
REPEAT_COUNT = 3
PYVHR_PATCH_PX = 30


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Return the CPU time in seconds of calling `function`, with its output suppressed."""
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        function()
    return time.process_time() - start


def decode_only(videos: list[Path]) -> None:
    """Decode every frame of `videos` on one thread: the baseline."""
    for video in videos:
        with av.open(str(video)) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for _ in container.decode(video=0):
                pass


def run_video_stages(directory: Path) -> None:
    """Run the video stages of the study in `directory` with an empty cache, in this process to exclude start-up."""
    os.environ["KINPIPE_CACHE"] = tempfile.mkdtemp(dir=directory)
    read_all_params.cache_clear()
    with contextlib.chdir(directory):
        for name in ("decode", "align", "traces", "select", "rppg"):
            importlib.import_module(f"stages.{name}").main()


def run_pyvhr(command: str, video: Path, directory: Path) -> tuple[float, np.ndarray]:
    """Run pyVHR's `command` on `video`, and return its CPU seconds and the traces that it saves in `directory`."""
    process = subprocess.run([command, video, "--traces", directory], capture_output=True, check=True)
    return json.loads(process.stdout)["cpu_s"], np.load(directory / f"{video.stem}.npy")


def benchmark_speed(name: str, directory: Path, face: Path | None, command: str | None) -> None:
    """Print the CPU time per frame in the format `name` of decoding, the stages, `kinpipe pulse` and pyVHR."""
    root = write_dataset(directory / "set", render_video(directory / "clip.mp4", name, DURATION_S, face), VIDEO_COUNT)
    videos = sorted(root.glob("*.mp4"))
    frame_counts = [probe_video(Source(video)).frame_count for video in videos]
    total_frame_count = sum(frame_counts)
    write_params(directory, data={"root": str(root)}, rppg={"method": "adaptive"})
    run_stages(directory, "ingest")
    functions = (
        lambda: decode_only(videos),
        lambda: run_video_stages(directory),
        lambda: pulse.run_pulse(videos, "adaptive", True, None, False, None),
    )
    timings_ms = [
        [1000 * measure_cpu_seconds(function) / total_frame_count for function in functions]
        for _ in range(1 + REPEAT_COUNT)
    ]
    decode_ms, stages_ms, command_ms = np.median(timings_ms[1:], axis=0)
    line = f"{name}: ms a frame: bare decode {decode_ms:.2f}, stages {stages_ms:.2f} ({stages_ms / decode_ms:.2f}x), "
    line += f"kinpipe pulse {command_ms:.2f} ({command_ms / decode_ms:.2f}x)"
    if command:
        pyvhr_ms = 1000 * run_pyvhr(command, videos[0], directory)[0] / frame_counts[0]
        line += (
            f"; pyVHR {pyvhr_ms:.1f} ({pyvhr_ms / stages_ms:.1f}x the stages, {pyvhr_ms / command_ms:.1f}x the command)"
        )
    print(line, flush=True)


def benchmark_trace_quality(face: Path, directory: Path, command: str) -> None:
    """Print the median SNR of the 100 ROIs of the clip `face` under the same POS, with ROIs no larger than pyVHR's."""
    with process_video(Source(face), VideoParams()) as result:
        eyes_px = np.sqrt(np.linalg.det(result.alignment.to_frame[:, :, :2]).mean())
    size = min(RoiParams().size, PYVHR_PATCH_PX / eyes_px)
    with process_video(Source(face), VideoParams(roi=RoiParams(size))) as result:
        fps = result.traces.video_frames / result.traces.video_seconds
        rate_hz = build_reading(assess_quality(result.traces, SelectParams()), ADAPTIVE, None).bpm / 60
    medians = []
    for rgb in (result.traces.rgb[:, :100], run_pyvhr(command, face, directory)[1]):
        pulses = apply_band_pass(project_pos(rgb.swapaxes(0, 1), fps), fps, PULSE_BAND_HZ)
        snrs_db = compute_snr_db(pulses, fps, rate_hz)[pulses.std(1) > 0]
        medians.append(f"{np.median(snrs_db):.2f} dB over {len(snrs_db)} ROIs")
    print(
        f"{face.name}: kinpipe {medians[0]} of {size * eyes_px:.1f} px; pyVHR {medians[1]} of {PYVHR_PATCH_PX} px",
        flush=True,
    )


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--face", type=Path, nargs="*", default=[])
    parser.add_argument("--pyvhr")
    args = parser.parse_args()
    os.environ["KINPIPE_WORKERS"] = "1"
    print("Footage:", args.face[0].name if args.face else "synthetic")
    with tempfile.TemporaryDirectory() as scratch:
        for name in FORMATS:
            (directory := Path(scratch, name)).mkdir()
            benchmark_speed(name, directory, args.face[0] if args.face else None, args.pyvhr)
        for face in args.face if args.pyvhr else []:
            benchmark_trace_quality(face, Path(scratch), args.pyvhr)


if __name__ == "__main__":
    main()
