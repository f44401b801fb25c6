"""Decode each video once, into face crops in the artifact cache, and read each signal file."""

from pathlib import Path

from kinpipe.datasets.source import list_sources
from kinpipe.datasets.suffixes import is_signal
from kinpipe.runtime.artifacts import CROP_INDEX_ARTIFACT
from kinpipe.runtime.tables import read_table, write_table
from kinpipe.video.signal_index import build_signal_index
from stages._common import get_param, load_params, run_stage


def main() -> None:
    """Write data/crops.parquet, the index of the crops."""
    root = Path(get_param("data.root"))
    manifest, _ = read_table(Path("data/manifest.parquet"))
    included_rows = manifest[manifest["reason"] == ""]
    sources = dict(zip(included_rows["clip"], list_sources(root, included_rows), strict=True))
    signal_rows = build_signal_index(sources)
    videos = {clip: source for clip, source in sources.items() if not is_signal(source.path)}
    if not videos:
        write_table(signal_rows, Path("data/crops.parquet"), {}, CROP_INDEX_ARTIFACT)
        return
    from kinpipe.video.crop_index import decode_videos  # Imported late: signal files need no video library.
    from kinpipe.video.decode import DecodeParams

    decode_videos(videos, load_params("decode", DecodeParams), Path("data/crops.parquet"), signal_rows)


if __name__ == "__main__":
    run_stage(main)
