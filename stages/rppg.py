"""Project the traces to pulses, and split them into windows."""

from pathlib import Path

from kinpipe.rppg.tables import WindowIndex
from kinpipe.rppg.windowing import RppgParams, extract_study_windows
from stages._common import load_params, run_stage


def main() -> None:
    """Write data/pulses.parquet."""
    windows = WindowIndex.load(Path("data/windows.parquet"))
    extract_study_windows(windows, Path("data/traces"), load_params("rppg", RppgParams)).save(
        Path("data/pulses.parquet")
    )


if __name__ == "__main__":
    run_stage(main)
