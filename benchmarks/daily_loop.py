"""Wall time of a change of method on the demo, and of the paper's sweep at UvA-NEMO's size, against release 0.2.

    python -m benchmarks.daily_loop WORK [--only method|paper] [--passes 3]

WORK is a scratch directory outside the project, which a later run reuses. The release and HEAD each run a complete
`dvc exp run` on synthetic videos, in the environment of their own `make install`, with cached traces and no model.
HEAD changes the method twice: with the paper's network, and with PLDA. The release always trains the network.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.cohorts import make_uva_sized_cohort
from benchmarks.studies import CHECKOUT
from kinpipe.datasets.labels import SYNTHETIC_MARKER_FILENAME
from kinpipe.datasets.synthetic.cohort import DemoParams, render_face_video
from kinpipe.runtime.parallel import map_parallel
from kinpipe.runtime.tables import write_csv

_RELEASE_COMMIT = "eefc1b3"
_RUN_CACHE_PATH = Path(".dvc/cache/runs")
# The param overrides of each experiment at HEAD. The release runs only the first of each benchmark.
_EXPERIMENTS = {
    "method": [["rppg.method=chrom"], ["rppg.method=chrom", "model.name=plda"]],
    "paper": [["paper.names=[main]"]],
}


def _render_uva_sized_dataset(root: Path) -> None:
    videos, links = make_uva_sized_cohort(np.random.default_rng(0), videos=(3, 4))
    table = videos.table.assign(video=videos.table["video"] + ".mp4")
    member_indices = table["subject"].str.partition("-")[2].astype(int)
    video_indices = table.groupby("subject").cumcount()
    jobs = [
        (root / video, DemoParams(), *indices)
        for video, *indices in zip(table["video"], table["family"], member_indices, video_indices, strict=True)
    ]
    root.mkdir(parents=True, exist_ok=True)
    rates = map_parallel(render_face_video, jobs, description="Rendering")
    write_csv(table[["video", "subject", "age"]], root / "videos.csv")
    write_csv(links, root / "kinship.csv")
    write_csv(table[["video"]].assign(bpm=rates), root / SYNTHETIC_MARKER_FILENAME)


def _run_command(study: Path, *command: str) -> str:
    environment = {**os.environ, "KINPIPE_CACHE": f"{study}.cache", "KINPIPE_DEVICE": "cpu", "DVC_NO_ANALYTICS": "1"}
    environment.pop("PYTHONPATH", None)  # Each clone imports its own kinpipe.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    environment["PATH"] = f"{study}/.venv/bin{os.pathsep}{environment['PATH']}"
    return subprocess.run(command, cwd=study, env=environment, check=True, text=True, stdout=subprocess.PIPE).stdout


def _prepare_clone(study: Path, revision: str, data_root: Path | None) -> None:
    """Clone the project to `study` at `revision`, install it, and run the pipeline."""
    if not study.exists():
        _run_command(CHECKOUT, "git", "clone", "--quiet", str(CHECKOUT), str(study))
        _run_command(study, "git", "config", "user.name", "benchmark")
        _run_command(study, "git", "config", "user.email", "benchmark@example.org")
    _run_command(study, "git", "fetch", "--quiet")
    _run_command(study, "git", "checkout", "--quiet", "--force", "--detach", revision)
    if data_root:
        params = study / "params.yaml"
        params.write_text(params.read_text().replace("root: data/demo", f"root: {data_root}"))
    _run_command(study, "make", "install")
    shutil.rmtree(study / _RUN_CACHE_PATH, ignore_errors=True)  # DVC would restore an earlier experiment from it.
    _run_command(study, "dvc", "repro")
    _run_command(study, "git", "commit", "--quiet", "--all", "--allow-empty", "--message", "Run")


def _time_experiment(study: Path, overrides: list[str]) -> float:
    """Return the seconds of an experiment with the param `overrides`, then restore the study and its caches."""
    run_cache = study / _RUN_CACHE_PATH
    previous_runs = set(run_cache.glob("*/*"))
    shutil.rmtree(f"{study}.cache/train", ignore_errors=True)
    start = time.perf_counter()
    _run_command(study, "dvc", "exp", "run", *(f"--set-param={override}" for override in overrides))
    elapsed_s = time.perf_counter() - start
    for run in set(run_cache.glob("*/*")) - previous_runs:
        shutil.rmtree(run)
    _run_command(study, "git", "reset", "--quiet", "--hard")
    _run_command(study, "dvc", "repro")
    return elapsed_s


def main() -> None:
    """Run the benchmark, and print its results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", choices=_EXPERIMENTS)
    parser.add_argument("--passes", type=int, default=3)
    args = parser.parse_args()
    revisions = {"release": _RELEASE_COMMIT, "head": _run_command(CHECKOUT, "git", "rev-parse", "HEAD").strip()}
    studies = [args.work / label for label in revisions]
    for name in [args.only] if args.only else _EXPERIMENTS:
        data_root = args.work / "videos" if name == "paper" else None
        if data_root and not (data_root / SYNTHETIC_MARKER_FILENAME).exists():
            _render_uva_sized_dataset(data_root)
        for study, revision in zip(studies, revisions.values(), strict=True):
            _prepare_clone(study, revision, data_root)
        release_study, head_study = studies
        experiments = _EXPERIMENTS[name]
        runs = [(release_study, experiments[0]), *((head_study, overrides) for overrides in experiments)]
        timings_s = [[_time_experiment(*run) for run in runs] for _ in range(args.passes)]
        release_s, *head_timings_s = map(statistics.median, zip(*timings_s, strict=True))
        for overrides, head_s in zip(experiments, head_timings_s, strict=True):
            ratio = head_s / release_s
            print(f"{' '.join(overrides)}: release {release_s:.1f} s, HEAD {head_s:.1f} s, {ratio:.2f}x", flush=True)


if __name__ == "__main__":
    main()
