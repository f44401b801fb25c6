"""Select the usable windows of each video, and list the excluded videos with their reasons."""

from pathlib import Path

from kinpipe.datasets.samples import Samples
from kinpipe.rppg.quality import SelectParams
from kinpipe.rppg.selection import select_videos
from kinpipe.runtime.artifacts import ArtifactType
from kinpipe.runtime.tables import read_table, write_csv
from stages._common import load_params, run_stage

_EXCLUDED_PATH = Path("data/excluded.csv")
_QUALITY_PATH = Path("data/quality.csv")


def main() -> None:
    """Write the selected videos and windows, data/quality.csv and data/excluded.csv."""
    manifest = Samples.load(Path("data/manifest.parquet"))
    links, _ = read_table(Path("data/links.parquet"))
    crops, _ = read_table(Path("data/crops.parquet"))
    selection = select_videos(manifest, links, crops, Path("data/traces"), load_params("select", SelectParams))
    write_csv(selection.excluded, _EXCLUDED_PATH)
    selection.require_videos()
    write_csv(selection.get_quality_table(), _QUALITY_PATH)
    selection.videos.save(Path("data/clips.parquet"), ArtifactType.TRAINING_SAMPLES)
    selection.outcomes.save(Path("data/outcomes.parquet"), exports=[_EXCLUDED_PATH, _QUALITY_PATH])
    selection.windows.save(Path("data/windows.parquet"))
    print(f"Selected {len(selection.videos.table)} videos; excluded {len(selection.excluded)}, see {_EXCLUDED_PATH}")


if __name__ == "__main__":
    run_stage(main)
