"""Wall time and peak memory of every command and Python call, on a small input and on a large one.

    python -m benchmarks.commands WORK [--photos ROOT]

WORK is a scratch directory outside the project, which a later run reuses. Videos and signals are synthetic. ROOT is a
photo data set; without it the photo commands are skipped. Commands include their start-up time, and calls do not.
"""

import argparse
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.footage import render_video, repeat_video
from benchmarks.studies import Cost, measure_command, write_params
from kinpipe import api
from kinpipe.runtime.cache import get_cache_root

TimedCase = tuple[str, Callable[[], object]]
_SIGNAL_FPS = 30
_VIDEO_MODEL_PATH = Path("data/models/model.videos.safetensors")
_PLDA_MODEL_PATH = Path("../plda.videos.safetensors")  # Outside the study, whose params select the network.


def _make_kinpipe_call(*arguments: object) -> Callable[[], Cost]:
    return partial(measure_command, "kinpipe", *arguments)


def _create_study(study: Path, photo_root: Path | None) -> None:
    """Create, run and commit a study of the demo, with final models. A PLDA model is saved at `_PLDA_MODEL_PATH`."""
    measure_command("kinpipe", "init", study, *["--upgrade"] * study.exists())
    changes = {"final": {"names": ["model"]}, "faces": {"roots": [str(photo_root)] if photo_root else []}}
    with chdir(study):
        write_params(study, model={"name": "plda"}, **changes)
        measure_command("dvc", "repro", "--quiet", "final_videos")
        shutil.copy(_VIDEO_MODEL_PATH, _PLDA_MODEL_PATH)
        write_params(study, **changes)
        measure_command("dvc", "repro", "--quiet")
        measure_command("git", "add", "--all")
        measure_command(
            "git", "-c", "user.name=benchmark", "-c", "user.email=-", "commit", "--allow-empty", "--message", "Run"
        )


def _write_signals(root: Path, person_count: int, duration_s: int) -> Path:
    """Write a data set of colour traces to `root`, each with a contact sensor's recording, and return `root`."""
    root.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    time_s = np.arange(duration_s * _SIGNAL_FPS) / _SIGNAL_FPS
    for person in range(person_count):
        pulse = np.sin(2 * np.pi * rng.uniform(1, 1.6) * time_s)
        rgb = 150 + np.outer(pulse, [0.1, 0.3, 0.15]) + rng.normal(0, 0.1, (len(pulse), 3))
        pd.DataFrame(rgb, columns=list("rgb")).assign(time_s=time_s).to_csv(root / f"{person}.csv", index=False)
        pd.DataFrame({"time_s": time_s, "pulse": pulse}).to_csv(root / f"{person}-sensor.csv", index=False)
    rows = [(f"{person}.csv", person, f"{person}-sensor.csv") for person in range(person_count)]
    pd.DataFrame(rows, columns=["video", "subject", "sensor"]).to_csv(root / "videos.csv", index=False)
    return root


def _write_pair_list(path: Path, files: list[Path], pair_count: int) -> Path:
    names = np.array(list(map(str, files)))
    first = np.random.default_rng(0).integers(len(names), size=pair_count)
    second = (first + np.random.default_rng(1).integers(1, len(names), size=pair_count)) % len(names)
    pd.DataFrame({"a": names[first], "b": names[second]}).to_csv(path, index=False)
    return path


def _make_random_scores(pair_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    kin = np.arange(pair_count) % 2 == 0
    a, b = rng.integers(pair_count // 100, size=(2, pair_count))
    return pd.DataFrame({"score": rng.normal(kin), "kin": kin, "family_a": a, "family_b": np.where(kin, a, b)})


def _extract_windows(signal: Path) -> np.ndarray:
    return api.pulses(signal, params={"rppg.method": "chrom"}).windows


def _iter_pulse_cases(work_directory: Path) -> Iterator[TimedCase]:
    short_video = render_video(work_directory / "short.mp4", "720p30", 3)
    for label, video in (("3 s", short_video), ("5 min", repeat_video(short_video, work_directory / "long.mp4", 100))):
        yield f"pulse, {label} of 720p", _make_kinpipe_call("pulse", video)
        yield f"api.pulses, {label} of 720p", partial(api.pulses, video)
    for label, video in (("3 s", short_video), ("30 s", repeat_video(short_video, work_directory / "medium.mp4", 10))):
        yield (
            f"pulse --overlay, {label} of 720p",
            _make_kinpipe_call("pulse", video, "--overlay", "--out", work_directory / "plots"),
        )
    for label, duration_s in (("1 min", 60), ("1 h", 3600)):
        signal = _write_signals(work_directory / f"signal-{duration_s}", 1, duration_s) / "0.csv"
        yield (
            f"pulse --plot, {label} of a signal",
            _make_kinpipe_call("pulse", signal, "--plot", "--out", work_directory / "plots"),
        )
        yield f"api.rates, {label} of a signal", partial(api.rates, signal)
        yield f"api.pulses with params and windows, {label} of a signal", partial(_extract_windows, signal)
    for person_count in (4, 100):
        root = _write_signals(work_directory / f"sensors-{person_count}", person_count, 60)
        yield (
            f"validate, {person_count} signals of 1 min",
            _make_kinpipe_call("validate", root, "--out", work_directory / "validation"),
        )
        yield f"api.validate, {person_count} signals of 1 min", partial(api.validate, root)


def _iter_study_cases(work_directory: Path) -> Iterator[TimedCase]:
    yield "--help", _make_kinpipe_call("--help")
    shutil.rmtree(work_directory / "new", ignore_errors=True)
    yield "init", _make_kinpipe_call("init", work_directory / "new")
    yield "init --upgrade", _make_kinpipe_call("init", work_directory / "new", "--upgrade")
    yield "dvc repro, with nothing to do", partial(measure_command, "dvc", "repro")
    yield "cache", _make_kinpipe_call("cache")
    yield "compare", _make_kinpipe_call("compare")
    for run_count in (3, 30):
        labels = [f"--label=run {index}" for index in range(run_count)]
        arguments = [*["HEAD"] * run_count, *labels, "--out", work_directory / "tables"]
        yield f"table, {run_count} runs", _make_kinpipe_call("table", *arguments)
    yield "api.load_windows, the demo", partial(api.load_windows, ".")
    yield "plan", _make_kinpipe_call("plan")
    yield "plan --correlation", _make_kinpipe_call("plan", "--correlation", 0.2)
    yield "plan, the demo", _make_kinpipe_call("plan", "data/demo")
    yield "check --quick, the demo", _make_kinpipe_call("check", "data/demo", "--quick")
    yield "check --deep, the demo", _make_kinpipe_call("check", "data/demo", "--deep")
    for pair_count in (10_000, 200_000):
        yield (
            f"api.metrics, {pair_count:,} pairs of {pair_count // 100:,} families",
            partial(api.metrics, _make_random_scores(pair_count)),
        )


def _embed_files(model: Path, files: list[Path]) -> None:
    loaded_model = api.load_model(model)
    for file in files:
        loaded_model.embed(file)


def _iter_model_cases(
    work_directory: Path, media_type: str, gallery_directory: Path, files: list[Path], model: Path
) -> Iterator[TimedCase]:
    a, b = files[0], files[-1]
    yield f"verify, two {media_type}", _make_kinpipe_call("verify", a, b, "--model", model)
    yield f"api.verify, two {media_type}", partial(api.verify, a, b, model)
    for file_count in (2, 20):
        yield f"api.load_model and embed, {file_count} {media_type}", partial(_embed_files, model, files[:file_count])
    for label_suffix in ("", ", again"):
        yield (
            f"rank, {len(files):,} {media_type}{label_suffix}",
            _make_kinpipe_call("rank", a, gallery_directory, "--model", model),
        )
    for pair_count in (10, 100_000):
        pair_list_path = _write_pair_list(work_directory / "pairs.csv", files, pair_count)
        yield (
            f"score, {pair_count:,} pairs of {media_type}",
            _make_kinpipe_call("score", pair_list_path, "--model", model),
        )
        yield f"api.score, {pair_count:,} pairs of {media_type}", partial(api.score, pair_list_path, model)


def _iter_cases(work_directory: Path, photo_root: Path | None) -> Iterator[TimedCase]:
    yield from _iter_pulse_cases(work_directory)
    yield from _iter_study_cases(work_directory)
    videos = Path("data/demo/videos").absolute()
    for label, model in (("videos", _VIDEO_MODEL_PATH), ("videos by PLDA", _PLDA_MODEL_PATH)):
        yield from _iter_model_cases(work_directory, label, videos, sorted(videos.iterdir()), model)
    if photo_root:
        files = [
            photo_root / file for file in pd.read_parquet(next(Path("data/faces").rglob("photos.parquet")))["file"]
        ]
        (model,) = Path("data/models").rglob("*.photos.safetensors")
        yield "check, the photos", _make_kinpipe_call("check", photo_root)
        yield from _iter_model_cases(work_directory, "photos", Path(os.path.commonpath(files)), files, model)
    yield "forget", _make_kinpipe_call("forget", "f01-son1", "--yes")


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("--photos", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", default="", help="Time just the cases with this in their name.")
    args = parser.parse_args()
    os.environ["KINPIPE_CACHE"] = str(args.work / "commands.cache")
    _create_study(args.work / "commands", args.photos)
    shutil.rmtree(get_cache_root() / "galleries", ignore_errors=True)
    with chdir(args.work / "commands"):
        for name, case in _iter_cases(args.work, args.photos):
            if args.only in name:
                start = time.perf_counter()
                result = case()
                if isinstance(result, Cost):
                    print(f"{name}: {result.elapsed_s:.1f} s, {result.peak_mb:.0f} MB", flush=True)
                else:
                    print(f"{name}: {time.perf_counter() - start:.1f} s", flush=True)


if __name__ == "__main__":
    main()
