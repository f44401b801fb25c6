"""Time and memory of the stages after `rppg`, at UvA-NEMO's size and at ten times that.

    python -m benchmarks.growth

The inputs are random numbers of the real shapes. Training stops after one validation check, since its step count does
not depend on the size.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cohorts import make_uva_sized_cohort
from benchmarks.studies import measure_command, run_stages, write_params
from kinpipe.datasets.samples import Samples
from kinpipe.rppg.measures import save_measures
from kinpipe.rppg.tables import PulseWindows, WindowIndex
from kinpipe.runtime.files import write_bytes, write_json
from kinpipe.runtime.tables import write_csv, write_table
from kinpipe.study.git import run_git

_STAGES = ("pairs", "train", "evaluate", "controls", "groups", "traits", "report")
_OTHER_MODEL_NAMES = ("plda", "gru")  # `vmap` cannot run a GRU, so its models train one at a time on any device.
_LOAD_WINDOWS_COMMAND = (sys.executable, "-c", "from kinpipe import api; api.load_windows('.')")
_GRU_EXTENSION = """
from torch import nn

from kinpipe.models.catalogue import MODELS
from kinpipe.models.network import Network


class Gru(Network):
    def __init__(self, shape, params):
        super().__init__()
        self.rnn = nn.GRU(shape.channels, 32, batch_first=True)

    def trunk(self, windows, noise):
        return self.rnn(windows.mT)[0].mean(1)


MODELS["gru"] = Gru
"""
_BLOCK_WIDTHS = {
    "skin_colour": (1, 1, 1, 303),
    "roi_noise": (1, 101),
    "background_colour": (1, 1, 1),
    "background_rhythm": (34,),
    "head_motion": (4, 34),
    "age": (1,),
    "age_sex_length": (1, 1),
    "heart_rate": (1,),
}


def write_inputs(data_directory: Path, cohort_count: int) -> None:
    """Write random stage inputs to `data_directory`, for `cohort_count` cohorts of UvA-NEMO's size."""
    rng = np.random.default_rng(0)
    cohort, cohort_links = make_uva_sized_cohort(rng, videos=(3, 4))
    id_columns = ["video", "clip", "subject"]
    family_count = cohort.table["family"].max() + 1
    table = pd.concat(
        [
            cohort.table.assign(
                **(f"{n}/" + cohort.table[id_columns]), family=cohort.table["family"] + n * family_count
            )
            for n in range(cohort_count)
        ],
        ignore_index=True,
    )
    links = pd.concat(
        [cohort_links.assign(**(f"{n}/" + cohort_links[["subject_a", "subject_b"]])) for n in range(cohort_count)]
    )
    video_count = len(table)
    table = table.assign(
        age=rng.uniform(8, 70, video_count), sex="f", skin_tone=rng.random(video_count), unusable=False
    )
    videos = Samples(table, cohort.provenance)
    for name in ("clips", "outcomes"):
        videos.save(data_directory / f"{name}.parquet")
    write_table(links, data_directory / "links.parquet", {})
    measures = {
        name: [rng.standard_normal((video_count, width)) for width in widths] for name, widths in _BLOCK_WIDTHS.items()
    }
    save_measures(measures, videos, data_directory / "measures.parquet")
    window_table = table[["clip"]].assign(bpm=rng.uniform(50, 100, video_count), snr_db=rng.random(video_count))
    PulseWindows(window_table, rng.standard_normal((video_count, 100, 125), np.float32), 50).save(
        data_directory / "pulses.parquet"
    )
    WindowIndex(table[["clip"]].assign(start_s=0.0, stop_s=2.5, offset_s=0.0), 2.5).save(
        data_directory / "windows.parquet"
    )
    write_csv(
        window_table.assign(video=table["video"], confidence=1, damaged_s=0, no_rate=""), data_directory / "quality.csv"
    )
    write_csv(pd.DataFrame(columns=["video", "stage", "reason"]), data_directory / "excluded.csv")
    write_json([], data_directory / "records/fusion.json")


def main() -> None:
    """Run the benchmark, and print its results."""
    costs = {}
    for cohort_count in (1, 10):
        with tempfile.TemporaryDirectory() as directory:
            study = Path(directory)
            write_params(study, train={"max_steps": 10})
            write_inputs(study / "data", cohort_count)
            costs[cohort_count] = {stage: run_stages(study, stage) for stage in _STAGES}
            costs[cohort_count]["api.load_windows"] = measure_command(*_LOAD_WINDOWS_COMMAND, directory=study)
            run_git(study, "init")  # Extensions are loaded only from a repository.
            write_bytes(study / "extensions/__init__.py", b"")
            write_bytes(study / "extensions/gru.py", _GRU_EXTENSION.encode())
            for name in _OTHER_MODEL_NAMES:
                write_params(study, train={"max_steps": 10}, model={"name": name})
                costs[cohort_count][f"train, {name}"] = run_stages(study, "train")
    for stage in costs[1]:
        (small_s, small_mb), (large_s, large_mb) = costs[1][stage], costs[10][stage]
        large_text = f"{large_s:.1f} s ({large_s / small_s:.1f}x), {large_mb:.0f} MB"
        print(f"{stage}: {small_s:.1f} s, {small_mb:.0f} MB; ten times: {large_text}")


if __name__ == "__main__":
    main()
