"""Compute the features of the controls for each video. They do not depend on the rPPG method."""

from pathlib import Path

from kinpipe.datasets.samples import Samples
from kinpipe.rppg.control_features import measure_controls
from kinpipe.rppg.measures import save_measures
from kinpipe.rppg.tables import WindowIndex
from stages._common import run_stage


def main() -> None:
    """Write data/measures.parquet."""
    videos = Samples.load(Path("data/clips.parquet"))
    windows = WindowIndex.load(Path("data/windows.parquet"))
    measures = measure_controls(videos, windows, Path("data/traces"))
    save_measures(measures, videos, Path("data/measures.parquet"))


if __name__ == "__main__":
    run_stage(main)
