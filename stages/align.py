"""Estimate the landmarks, and the transform from the canonical face to each frame."""

from pathlib import Path

from kinpipe.runtime.cache import copy_entries
from kinpipe.runtime.files import write_bytes
from kinpipe.runtime.tables import read_table
from stages._common import load_params, run_stage


def main() -> None:
    """Write data/landmarks."""
    index, _ = read_table(Path("data/crops.parquet"))
    if (index["decoded"] == "").all():  # DVC would warn of an empty output directory on every run.
        write_bytes(Path("data/landmarks/README.txt"), b"This study has no video with a face.\n")
        return
    from kinpipe.video.align import AlignParams  # Imported late: signal files need no video library.
    from kinpipe.video.cached_alignment import align_videos

    copy_entries(align_videos(Path("data/crops.parquet"), load_params("align", AlignParams)), Path("data/landmarks"))


if __name__ == "__main__":
    run_stage(main)
