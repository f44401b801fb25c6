"""Average the colour of each ROI in every frame, and add the traces of signal files."""

from pathlib import Path

from kinpipe.runtime.cache import copy_entries
from kinpipe.runtime.tables import read_table
from kinpipe.video.signal_index import cache_signal_traces
from stages._common import load_params, run_stage


def main() -> None:
    """Write data/traces."""
    index, _ = read_table(Path("data/crops.parquet"))
    entries = cache_signal_traces(index)
    if (index["decoded"] != "").any():  # Imported late: signal files need no video library.
        from kinpipe.video.cached_traces import extract_study_traces
        from kinpipe.video.roi_traces import RoiParams

        entries |= extract_study_traces(
            Path("data/crops.parquet"), Path("data/landmarks"), load_params("roi", RoiParams)
        )
    copy_entries(entries, Path("data/traces"))


if __name__ == "__main__":
    run_stage(main)
